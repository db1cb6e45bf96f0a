"""The brightness and tint of a model's training pictures, and how a frame differs from them."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from ..frames import Frame, Yuv420, bgr_matrix
from .provenance import Lighting

_SAMPLES_A_SIDE = 32
_DARK_FLOOR = 8.0  # grey levels added to each channel, so that noise in the dark is no tint
_USUAL = (5, 95)  # percentiles: a wider range warns less often, and misses more
# How far past that range is far. Models bear half the brightness and casts of a tenth in red and blue.
_BRIGHTNESS_FACTOR = 2.2
_TINT_MARGIN = 0.25
_SWAP_MARGIN = 0.12  # less will do where the tint is just what swapped channels would give


def measure(frame: Frame) -> tuple[float, float, float]:
    """Return the mean grey level, the log of red over blue, and the log of green over both."""
    if isinstance(frame, Yuv420):
        mean = (bgr_matrix(frame) * [*(_mean(plane) for plane in (frame.y, frame.u, frame.v)), 1]).sum(axis=1)
    else:
        mean = np.broadcast_to(_mean(np.atleast_3d(frame))[:3], 3)
    blue, green, red = (np.clip(mean, 0, 255) + _DARK_FLOOR).tolist()
    brightness = 0.114 * blue + 0.587 * green + 0.299 * red - _DARK_FLOOR
    return brightness, math.log(red / blue), math.log(green / math.sqrt(red * blue))


def summarise(pictures: Iterable[Frame]) -> Lighting:
    """Return the usual range of each measure."""
    ranges = np.percentile([measure(picture) for picture in pictures], _USUAL, axis=0)
    brightness, warmth, greenness = ranges.T.round(3).tolist()
    return Lighting(brightness=brightness, warmth=warmth, greenness=greenness)


def difference(usual: Lighting, frame: Frame) -> str | None:
    """Say how the frame is far from the training pictures, in words that follow "the frames are"; None if it is not."""
    brightness, warmth, greenness = measure(frame)
    low, high = usual["brightness"]
    if not low / _BRIGHTNESS_FACTOR <= brightness <= high * _BRIGHTNESS_FACTOR + _DARK_FLOOR:
        word = "darker" if brightness < low else "brighter"
        return f"much {word} than the training pictures (grey level {brightness:.0f}, against {low:.0f} to {high:.0f})"
    warmer, greener = _excess(warmth, usual["warmth"]), _excess(greenness, usual["greenness"])
    word = "redder" if warmer > 0 else "bluer"
    if abs(warmer) > _SWAP_MARGIN and abs(_excess(-warmth, usual["warmth"])) < abs(warmer) / 4:
        return f"{word} than the training pictures, as if red and blue were swapped (RGB for BGR)"
    if max(abs(warmer), abs(greener)) <= _TINT_MARGIN:
        return None
    if max(abs(warmth), abs(greenness)) < 0.02:
        return "grey, and the training pictures were in colour"
    if abs(greener) > abs(warmer):
        word = "greener" if greener > 0 else "more purple"
    return f"much {word} than the training pictures"


def _mean(pixels: NDArray[np.uint8]) -> NDArray[np.float64]:
    rows, columns = (max(side // _SAMPLES_A_SIDE, 1) for side in pixels.shape[:2])
    return pixels[rows // 2 :: rows, columns // 2 :: columns].mean(axis=(0, 1))


def _excess(value: float, usual: list[float]) -> float:
    low, high = usual
    return value - min(max(value, low), high)
