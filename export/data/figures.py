"""What all plots and contact sheets share: figures that show names as typed, and crops around boxes."""

from __future__ import annotations

import io
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import cv2
import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.font_manager import fontManager
from numpy.typing import NDArray

from edge_export.data.dataset import Sample

_WIDE_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "Arial Unicode MS", "Malgun Gothic", "Microsoft YaHei")
_MARGIN = 0.25
_OUTSIDE = (235, 235, 235)
_LONGEST_TITLE = 24


@contextmanager
def figure(width: float, height: float) -> Iterator[Figure]:
    """Yield a figure of this size in inches; draw and `render` it inside the block."""
    installed = {font.name for font in fontManager.ttflist}
    style: Any = {
        "font.family": ["DejaVu Sans", *(name for name in _WIDE_FONTS if name in installed)],
        "font.size": 9,
        "text.parse_math": False,
        "axes.spines.top": False,
        "axes.spines.right": False,
        "svg.fonttype": "none",  # the browser sets the text, in any script
    }
    with matplotlib.rc_context(style), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        yield Figure((width, height), dpi=110, layout="constrained")


def render(drawing: Figure, file_format: str) -> bytes:
    """Return a figure as "png" or "svg"."""
    buffer = io.BytesIO()
    drawing.savefig(buffer, format=file_format)
    return buffer.getvalue()


def short(name: str) -> str:
    """Return a class name that fits a plot."""
    return name if len(name) <= _LONGEST_TITLE else name[: _LONGEST_TITLE - 1] + "…"


def crop(
    sample: Sample,
    xyxy: NDArray[np.float32],
    side: int,
    outlines: list[tuple[NDArray[np.float32], tuple[int, int, int]]],
) -> NDArray[np.uint8]:
    """Return a (side, side, 3) BGR square around a box, with (box, colour) `outlines` drawn on it."""
    reach = max(float((xyxy[2:] - xyxy[:2]).max()) * (1 + 2 * _MARGIN), 8)
    origin = (xyxy[:2] + xyxy[2:]) / 2 - reach / 2
    pixels = sample.read(math.ceil(max(sample.width, sample.height) * side / reach))
    scale = pixels.shape[1] / sample.width
    corners = np.concatenate([origin, origin + reach])
    left, top, right, bottom = np.rint(corners * scale).astype(int).clip(0, pixels.shape[1::-1] * 2)
    x0, y0, x1, y1 = (
        np.rint((np.array([left, top, right, bottom]) / scale - np.tile(origin, 2)) * side / reach)
        .astype(int)
        .clip(0, side)
    )
    tile = np.full((side, side, 3), _OUTSIDE, np.uint8)
    if right > left and bottom > top and x1 > x0 and y1 > y0:
        tile[y0:y1, x0:x1] = cv2.resize(
            pixels[top:bottom, left:right], (x1 - x0, y1 - y0), interpolation=cv2.INTER_AREA
        )
    for box, colour in outlines:
        ends = np.rint((box.reshape(2, 2) - origin) * side / reach).astype(int).tolist()
        cv2.rectangle(tile, ends[0], ends[1], colour, 1 + side // 128)
    return tile
