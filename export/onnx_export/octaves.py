"""Colour conversion and octaves, bit for bit as in colour.pxd."""

from __future__ import annotations

import numpy as np

from .graph import Tensor

OCTAVES = 16  # enough to halve any frame down to one pixel, which further halving leaves as it is


class Octaves:
    """A frame's Y at every octave, with Cb and Cr from the second on, plane after plane in one vector."""

    def __init__(self, image: Tensor) -> None:
        graph = self.graph = image.graph
        self.height, self.width = image.shape[0], image.shape[1]
        colours, shape = image.reshape(-1, 3).transpose(1, 0), (1, 1, self.height, self.width)
        luma = mix(graph.tensor([[15, 75, 38]], np.uint8), colours, 128).reshape(*shape)
        half, blue, red = (
            _halved(plane.reshape(*shape).astype(np.float32)) for plane in (luma, colours[0], colours[2])
        )
        chroma = [
            ((colour - half) * (gain / 8192) + 128).rounded().clip(0, 255)
            for colour, gain in ((blue, 4623), (red, 5843))
        ]
        coarser = [graph.concatenate([half.rounded(), *chroma], axis=1)]
        while len(coarser) < OCTAVES - 1:
            coarser.append(_halved(coarser[-1]).rounded())
        self.pixels = graph.concatenate([octave.astype(np.uint8).reshape(-1) for octave in (luma, *coarser)])
        self.floats = self.pixels.astype(np.float32)  # single elements are fetched faster from these

        self.scales = graph.tensor(2 ** np.arange(OCTAVES))
        self.widths, self.heights = ((self.scales - 1 + side) / self.scales for side in (self.width, self.height))
        lengths = self.widths * self.heights * np.where(np.arange(OCTAVES), 3, 1)
        self.starts = graph.add("CumSum", lengths, 0, exclusive=1)


def mix(weights: Tensor, pixels: Tensor, total: int) -> Tensor:
    """Return (weights @ pixels + total / 2) // total for bytes, where each row of weights sums to `total`."""
    plain = np.float32(1), np.uint8(0)
    # The operator rounds halves to even. A slightly smaller divisor lifts them, and moves nothing else.
    divisor = np.float32(total * (1 - 2**-17))
    return weights.graph.add("QLinearMatMul", weights, *plain, pixels, *plain, divisor, np.uint8(0))


def _halved(planes: Tensor) -> Tensor:
    """Return 2x2 means. Leaving the padding out of the mean is the same as repeating an odd last row or column."""
    return planes.apply("AveragePool", kernel_shape=(2, 2), strides=(2, 2), pads=(0, 0, 1, 1))
