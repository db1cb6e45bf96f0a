"""Colour conversion, octaves and resampling, bit for bit as in colour.pyx and image.pyx."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from .graph import Tensor

OCTAVES = 16  # enough to halve any frame down to one pixel, which further halving leaves as it is
UNIT = 65536  # positions and steps, per pixel
LUMA, CHROMA = range(1), range(1, 3)  # planes that are sampled together


@dataclass(frozen=True)
class Grids:
    """Where n pictures lie in the frame: each field is an (n, 1) int64 tensor, in UNITs."""

    x: Tensor
    y: Tensor
    step_x: Tensor
    step_y: Tensor


@dataclass(frozen=True)
class _Taps:
    """The two source pixels of each output along one axis, and the second one's share. All are (n, outputs)."""

    first: Tensor
    second: Tensor
    share: Tensor


class Octaves:
    """A frame's Y at every octave, with Cb and Cr from the second on, plane after plane in one vector of bytes."""

    def __init__(self, image: Tensor) -> None:
        graph = self.graph = image.graph
        self.height, self.width = image.shape[0], image.shape[1]
        colours = image.reshape(-1, 3).transpose(1, 0).reshape(1, 3, self.height, self.width)
        blue, green, red = (colours[:, index : index + 1].astype(np.float32) for index in range(3))
        luma = (blue * (15 / 128) + green * (75 / 128) + red * (38 / 128)).rounded()
        half = _halved(luma)
        chroma = [
            ((_halved(colour) - half) * (gain / 8192) + 128).rounded().clip(0, 255)
            for colour, gain in ((blue, 4623), (red, 5843))
        ]
        octaves = [luma, graph.concatenate([half.rounded(), *chroma], axis=1)]
        while len(octaves) < OCTAVES:
            octaves.append(_halved(octaves[-1]).rounded())
        self.pixels = graph.concatenate([octave.astype(np.uint8).reshape(-1) for octave in octaves])
        self.floats = self.pixels.astype(np.float32)  # single elements are fetched faster from these

        self.scales = graph.tensor(2 ** np.arange(OCTAVES))
        self.widths, self.heights = ((self.scales - 1 + side) / self.scales for side in (self.width, self.height))
        lengths = self.widths * self.heights * np.where(np.arange(OCTAVES), 3, 1)
        self.starts = graph.add("CumSum", lengths, 0, exclusive=1)


class Sampler:
    """Resamples some planes on n grids, each of at most columns x rows pixels."""

    def __init__(self, octaves: Octaves, planes: range, grids: Grids, columns: Tensor, rows: Tensor) -> None:
        # The finest octave in which a step is under two pixels across and under four down.
        step = grids.step_x.maximum(grids.step_y / 2)
        octave = (step >= UNIT << np.arange(1, OCTAVES)).astype(np.int64).reduce("Sum", 1, keepdims=True)
        if planes is CHROMA:
            octave = octave.maximum(1)
        scale, self._width, height = octaves.scales[octave], octaves.widths[octave], octaves.heights[octave]
        self._across = _taps(grids.x, grids.step_x, columns, scale, self._width)
        self._down = _taps(grids.y, grids.step_y, rows, scale, height)
        self._graph, self._octaves = octaves.graph, octaves
        # (n, planes + 1): where each plane starts, and where the last one ends.
        self._bounds = octaves.starts[octave] + self._width * height * np.arange(planes.start, planes.stop + 1)
        self._shape = self._graph.concatenate([height * 0 + len(planes), height, self._width], 1)

        # What `one` needs is made here, and so once for all the levels, not in the loop over them.
        self._pairs = [
            (self._stacked(taps.first, taps.second), self._stacked(1 - taps.share, taps.share)[:, :, None])
            for taps in (self._down, self._across)
        ]

    def one(self, index: Tensor, columns: Tensor, rows: Tensor) -> Tensor:
        """Return (1, planes, rows, columns) for one large grid, by blending whole rows and then whole columns."""
        bounds = self._bounds[index]
        pixels = self._graph.add("Reshape", self._octaves.pixels[bounds[0] : bounds[-1]], self._shape[index])
        for (pairs, shares), count in zip(self._pairs, (rows, columns), strict=True):
            blended = shares[index][:count] @ pixels[:, pairs[index][:count]].astype(np.float32)
            pixels = (blended + 0.5).astype(np.uint8).reshape(0, 0, -1).transpose(0, 2, 1)
        return pixels[None].astype(np.float32)

    def all(self) -> Tensor:
        """Return (n, planes, rows, columns) for many small grids, by fetching four pixels for each."""
        across, down, starts = self._across, self._down, self._bounds[:, :-1, None, None]
        lines = [(starts + (row * self._width)[:, None, :, None]).astype(np.int32) for row in (down.first, down.second)]
        sides = []
        for column in (across.first, across.second):
            above, below = (self._octaves.floats.take(line + column.astype(np.int32)[:, None, None]) for line in lines)
            sides.append(_blend(above, below, down.share[:, None, :, None]))
        return _blend(sides[0], sides[1], across.share[:, None, None])

    def _stacked(self, first: Tensor, second: Tensor) -> Tensor:
        return self._graph.concatenate([first[:, :, None], second[:, :, None]], 2)


def _taps(start: Tensor, step: Tensor, count: Tensor, scale: Tensor, size: Tensor) -> _Taps:
    centres = start.graph.arange(count) * step + (start + step / 2 - scale * (UNIT // 2 - 512))
    positions = (centres / (scale * 1024)).maximum(0).minimum((size - 1) * 64)  # in 64ths of a source pixel
    return _Taps(positions / 64, (positions + 63) / 64, (positions & 63).astype(np.float32) * (1 / 64))


def _blend(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    return (first + (second - first) * share).rounded()


def _halved(planes: Tensor) -> Tensor:
    """Return 2x2 means. Leaving the padding out of the mean is the same as repeating an odd last row or column."""
    return planes.apply("AveragePool", kernel_shape=(2, 2), strides=(2, 2), pads=(0, 0, 1, 1))
