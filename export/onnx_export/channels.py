"""The ten channels of levels and of boxes, bit for bit as in channels.pxd."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from edge_runtime.model.boost import CELL

from .graph import Graph, Tensor
from .octaves import Octaves
from .sampling import CHROMA, LUMA, UNIT, BoxSampler, Grids, LevelSampler

BOX_UNIT = 16  # boxes are whole 16ths of a pixel
_ORIENTATIONS = 6
_FIELD_BITS = 10  # a cell's sum is at most 16 * 63
_DIFFERENCES = 511  # from -255 to 255
_GAINS = 516096 // (16 * np.arange(568) + 368)  # in 1024ths, for a sixteenth of the magnitude in 3x3 cells
_RIM = CELL + 1  # pixels around a grid that its gradients need: a cell for the local mean, and one more


class Channels:
    """Computes cells anywhere in one frame."""

    def __init__(self, image: Tensor) -> None:
        self.graph = image.graph
        self.octaves = Octaves(image)
        self._votes = _vote_table(self.graph)

    def of_levels(self, grids: Grids, sizes: Tensor) -> Callable[[Tensor], Tensor]:
        """Return a function from a grid's index to its (CHANNELS, rows, columns) cells. `sizes` is (n, 2), x first."""
        luma, chroma = (LevelSampler(self.octaves, planes, _of_cells(grids), sizes) for planes in (LUMA, CHROMA))
        fine = LevelSampler(self.octaves, LUMA, _with_rim(grids), sizes * CELL + 2 * _RIM)

        def of_level(index: Tensor) -> Tensor:
            colours = (
                self.graph.add("Slice", sampler.sample(index), [0, 0], sizes[index], [3, 2])
                for sampler in (luma, chroma)
            )
            return self.graph.add("Squeeze", self._compute(fine.sample(index), *colours), [0])

        return of_level

    def of_boxes(self, boxes: Tensor, columns: int, rows: int, margin: int) -> Tensor:
        """Warp (n, 4) boxes to columns x rows cells, add the margin, and return (n, CHANNELS, ., .) cells."""
        corners = boxes * (UNIT // BOX_UNIT)
        steps = (corners[:, 2:] - corners[:, :2]) / [CELL * columns, CELL * rows]
        grids = Grids(corners[:, :2] - steps * (CELL * margin), steps)
        columns, rows = columns + 2 * margin, rows + 2 * margin
        colours = (
            BoxSampler(self.octaves, planes, _of_cells(grids)).sample(columns, rows) for planes in (LUMA, CHROMA)
        )
        fine = BoxSampler(self.octaves, LUMA, _with_rim(grids))
        return self._compute(fine.sample(columns * CELL + 2 * _RIM, rows * CELL + 2 * _RIM), *colours)

    def _compute(self, pixels: Tensor, luma: Tensor, chroma: Tensor) -> Tensor:
        """Return (n, CHANNELS, ., .) uint8 cells from samples of Y by pixel, and of Y and chroma by cell."""
        chroma = _seven_bits((_seven_bits(chroma * 0.5).astype(np.float32) + (chroma - 64).clip(0, 127)) * 0.5)
        gradients = _normalise_gradients(self._pool_gradients(pixels))
        return self.graph.concatenate([_seven_bits(luma * 0.5), chroma, *gradients], axis=1)

    def _pool_gradients(self, pixels: Tensor) -> Tensor:
        """Return each orientation's summed magnitude, as (n, orientations, rows, columns)."""
        kernels = np.zeros((CELL, CELL, CELL + 2, CELL + 2))  # one for each pixel of a cell
        for y, x in np.ndindex(CELL, CELL):
            kernels[y, x, y : y + 3, x : x + 3] = [[0, -_DIFFERENCES, 0], [-1, 0, 1], [0, _DIFFERENCES, 0]]
        codes = pixels.apply("Conv", kernels.reshape(-1, 1, CELL + 2, CELL + 2), strides=(CELL, CELL)).astype(np.int32)
        # Added one by one, because onnxruntime's ReduceSum rounds integers to 53 bits.
        columns = reduce(add, map(self._votes.take, codes.split(CELL, axis=1)))
        sums = reduce(add, columns.split(CELL, axis=1)).astype(np.uint64)
        shifts = _FIELD_BITS * np.arange(_ORIENTATIONS)[:, None, None]
        fields = sums.apply("BitShift", shifts, direction="RIGHT").astype(np.int32)
        return (fields & (1 << _FIELD_BITS) - 1).astype(np.float32)


def _of_cells(grids: Grids) -> Grids:
    return Grids(grids.origins, grids.steps * CELL)


def _with_rim(grids: Grids) -> Grids:
    return Grids(grids.origins - grids.steps * _RIM, grids.steps)


def _vote_table(graph: Graph) -> Tensor:
    """Return, for dy * 511 + dx, a pixel's magnitude shifted into its orientation's bit field of one int64.

    One look-up and one sum then replace some forty passes over the pixels. Negative indices count from the end. The
    table is an expression, not data: it adds nothing to the file, and the runtime works it out once, on loading.
    """
    entries = _DIFFERENCES**2
    codes = (graph.arange(entries) + entries // 2) % entries
    dx, dy = codes % _DIFFERENCES - 255, codes / _DIFFERENCES - 255
    across, down = dx.apply("Abs"), dy.apply("Abs")
    larger, smaller = across.maximum(down), across.minimum(down)
    magnitude = (larger + smaller / 4).minimum(larger / 4 + 20).minimum(63)
    is_axial, is_steep, is_falling = larger / 4 >= smaller, down >= across, (dx >= 0).apply("Xor", dy >= 0)
    case = is_axial.astype(np.int64) * 4 + is_falling.astype(np.int64) * 2 + is_steep.astype(np.int64)
    return magnitude * graph.tensor(1 << _FIELD_BITS * np.array([1, 2, 5, 4, 0, 3, 0, 3])).take(case)


def _normalise_gradients(sums: Tensor) -> tuple[Tensor, Tensor]:
    """Return the magnitude and orientation channels, without the rim of one cell."""
    total = sums.graph.add("Sum", *sums.split(_ORIENTATIONS, axis=1))
    around = total[:, :, :-2] + total[:, :, 1:-1] + total[:, :, 2:]
    around = around[:, :, :, :-2] + around[:, :, :, 1:-1] + around[:, :, :, 2:]
    gains = sums.graph.tensor(_GAINS / 1024, np.float32).take((around * (1 / 16) + 0.5).astype(np.int32))
    return _seven_bits(total[:, :, 1:-1, 1:-1] * 0.25), _seven_bits(sums[:, :, 1:-1, 1:-1] * gains)


def _seven_bits(values: Tensor) -> Tensor:
    return (values + 0.5).clip(0, 127).astype(np.uint8)
