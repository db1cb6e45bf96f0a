"""Bilinear resampling of the octaves, bit for bit as in octaves.pxd: down first, then across, rounding after each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .graph import Tensor
from .octaves import OCTAVES, Octaves, mix

UNIT = 65536  # positions and steps, per pixel
LUMA, CHROMA = range(1), range(1, 3)  # planes that are sampled together
_SUBPIXELS = 64
_BLOCK = 4  # outputs that a level makes together


@dataclass(frozen=True)
class Grids:
    """Where n pictures lie in the frame. Each field is an (n, 2) int64 tensor, x first, in UNITs."""

    origins: Tensor
    steps: Tensor


class _Sampler:
    """Finds the octave that each grid reads."""

    def __init__(self, octaves: Octaves, planes: range, grids: Grids) -> None:
        # The finest octave in which a step is under two pixels across and under four down.
        step = (grids.steps / [1, 2]).reduce("Max", 1, keepdims=True)
        octave = (step >= UNIT << np.arange(1, OCTAVES)).astype(np.int64).reduce("Sum", 1, keepdims=True)
        if planes is CHROMA:
            octave = octave.maximum(1)
        self._graph, self._octaves, self._steps = octaves.graph, octaves, grids.steps
        self._sides = octaves.widths[octave], octaves.heights[octave]
        area, self._scale = self._sides[0] * self._sides[1], octaves.scales[octave]
        # (n, planes + 1): where each plane starts, and where the last one ends.
        self._bounds = octaves.starts[octave] + area * np.arange(planes.start, planes.stop + 1)
        self._firsts = grids.origins + grids.steps / 2 - self._scale * (UNIT // 2 - UNIT // _SUBPIXELS // 2)

    def _positions(self, axis: int, count: Tensor | int) -> Tensor:
        """Return (n, count): where the outputs' centres fall along x (0) or y (1), in _SUBPIXELS of their octave."""
        centres = self._graph.arange(count) * self._steps[:, axis, None] + self._firsts[:, axis, None]
        positions = centres / (self._scale * (UNIT // _SUBPIXELS))
        return positions.maximum(0).minimum((self._sides[axis] - 1) * _SUBPIXELS).astype(np.int32)


class LevelSampler(_Sampler):
    """For large grids, one at a time: blends whole rows, and then whole columns."""

    def __init__(self, octaves: Octaves, planes: range, grids: Grids, sizes: Tensor, is_square: bool = True) -> None:
        """Prepare all the grids at once, so that the loop over them has few operators. `sizes` is (n, 2), x first."""
        super().__init__(octaves, planes, grids)
        self._lines = 2 * _BLOCK, (2 if is_square else 4) * _BLOCK  # that a block may read, across and down
        width, height = self._sides
        self._shapes = self._graph.concatenate([height * 0 + len(planes), height, width], 1)
        self._starts, self._stops = self._bounds[:, :1], self._bounds[:, -1:]
        blocks = (sizes + (_BLOCK - 1)) / _BLOCK
        self._passes = [self._plan_pass(axis, blocks[:, axis, None]) for axis in (1, 0)]

    def sample(self, index: Tensor) -> Tensor:
        """Return one grid's (1, planes, rows, columns) samples, with both sides rounded up to whole blocks."""
        graph = self._graph
        pixels = graph.add("Slice", self._octaves.pixels, self._starts[index], self._stops[index])
        pixels = graph.add("Reshape", pixels, self._shapes[index])
        for blocks, *tables in self._passes:
            lines, weights = (graph.add("Slice", table[index], [0], blocks[index]) for table in tables)
            pixels = mix(weights, pixels[:, lines], _SUBPIXELS).transpose(0, 3, 1, 2).reshape(0, 0, -1)
        return pixels[None].astype(np.float32)

    def _plan_pass(self, axis: int, blocks: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `blocks`, each block's (n, ., lines) source lines, and their (n, ., _BLOCK, lines) weights."""
        most = self._graph.concatenate([blocks.reshape(-1), self._graph.vector(1)]).reduce("Max", 0)
        positions = self._positions(axis, most * _BLOCK).reshape(-1, most, _BLOCK)
        first, offsets = positions[:, :, :1] / _SUBPIXELS, np.arange(self._lines[axis])
        # The weights for every position within a block's lines: a tent one pixel wide on each side.
        tents = _SUBPIXELS - np.abs(np.arange(len(offsets) * _SUBPIXELS)[:, None] - _SUBPIXELS * offsets)
        weights = self._graph.tensor(tents.clip(0), np.uint8)[positions - first * _SUBPIXELS]
        return blocks, (first + offsets).minimum((self._sides[axis] - 1).astype(np.int32)[:, :, None]), weights


class BoxSampler(_Sampler):
    """For many small grids of one size, all at once: fetches four pixels for each sample."""

    def sample(self, columns: int, rows: int) -> Tensor:
        """Return (n, planes, rows, columns) samples."""
        across, down = self._positions(0, columns)[:, None, None], self._positions(1, rows)[:, None, :, None]
        starts, width = (part.astype(np.int32)[:, :, None, None] for part in (self._bounds[:, :-1], self._sides[0]))
        lines = [starts + row * width for row in _neighbours(down)]
        sides = []
        for column in _neighbours(across):
            above, below = (self._octaves.floats.take(line + column) for line in lines)
            sides.append(_blend(above, below, down))
        return _blend(sides[0], sides[1], across)


def _neighbours(positions: Tensor) -> tuple[Tensor, Tensor]:
    return positions / _SUBPIXELS, (positions + (_SUBPIXELS - 1)) / _SUBPIXELS


def _blend(first: Tensor, second: Tensor, position: Tensor) -> Tensor:
    fraction = (position & _SUBPIXELS - 1).astype(np.float32) * (1 / _SUBPIXELS)
    return (first + (second - first) * fraction).rounded()
