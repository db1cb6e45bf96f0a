"""The ten channels of levels and of boxes, bit for bit as in channels.pyx."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from operator import add

import numpy as np

from edge_runtime.model.boost import CELL

from .graph import Graph, Tensor
from .octaves import CHROMA, LUMA, UNIT, Grids, Octaves, Sampler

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

    def of_levels(self, grids: Grids, columns: Tensor, rows: Tensor) -> Callable[[Tensor, Tensor, Tensor], Tensor]:
        """Prepare grids of at most columns x rows cells.

        Returns a function from one's index, columns and rows to its (CHANNELS, rows, columns) uint8 cells.
        """
        luma, chroma, fine = self._samplers(grids, columns, rows)

        def of_level(index: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
            pixels = fine.one(index, columns * CELL + 2 * _RIM, rows * CELL + 2 * _RIM)
            cells = self._compute(luma.one(index, columns, rows), chroma.one(index, columns, rows), pixels)
            return self.graph.add("Squeeze", cells, [0])

        return of_level

    def of_boxes(self, boxes: Tensor, columns: int, rows: int, margin: int) -> Tensor:
        """Warp (n, 4) boxes to columns x rows cells, add the margin, and return (n, CHANNELS, ., .) uint8."""
        corners = boxes * (UNIT // BOX_UNIT)
        steps = (corners[:, 2:] - corners[:, :2]) / [CELL * columns, CELL * rows]
        origins = corners[:, :2] - steps * (CELL * margin)
        grids = Grids(origins[:, :1], origins[:, 1:], steps[:, :1], steps[:, 1:])
        sides = self.graph.tensor(columns + 2 * margin), self.graph.tensor(rows + 2 * margin)
        luma, chroma, fine = self._samplers(grids, *sides)
        return self._compute(luma.all(), chroma.all(), fine.all())

    def _samplers(self, grids: Grids, columns: Tensor, rows: Tensor) -> tuple[Sampler, Sampler, Sampler]:
        """Return the samplers of Y and of chroma, once per cell, and of the pixels whose gradients are pooled."""
        cells = Grids(grids.x, grids.y, grids.step_x * CELL, grids.step_y * CELL)
        wider = Grids(grids.x - grids.step_x * _RIM, grids.y - grids.step_y * _RIM, grids.step_x, grids.step_y)
        return (
            Sampler(self.octaves, LUMA, cells, columns, rows),
            Sampler(self.octaves, CHROMA, cells, columns, rows),
            Sampler(self.octaves, LUMA, wider, columns * CELL + 2 * _RIM, rows * CELL + 2 * _RIM),
        )

    def _compute(self, luma: Tensor, chroma: Tensor, pixels: Tensor) -> Tensor:
        """Take (n, planes, ., .) samples to (n, CHANNELS, rows, columns) cells."""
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
