"""Which parts of a frame the network sees, and at what size."""

from __future__ import annotations

import math
from functools import lru_cache
from typing import NamedTuple

from ..model.network import NetworkModel

MOST_ZOOM = 4.0
# A large min_size shrinks the input until such objects are this many times the smallest that the network finds at all.
# Less is faster, and misses many of them.
EASY_SIZE = 4.0
LEVEL_SLACK = 0.3  # octaves by which objects may be off the scale that it learned, before another level is added
SIDE_MULTIPLE = 16  # a frame is stretched a little, so that it ends where a cell does
# A larger input is cut into tiles, which bounds the memory. More overlap costs time, and finds larger objects whole.
LARGEST_TILE, TILE_OVERLAP = 768, 128
_UNIT = 65536
_EVERYWHERE = 1e9


class Window(NamedTuple):
    """One input of the network."""

    columns: int
    rows: int
    grid: tuple[int, int, int, int]  # its corner and the size of its pixels, in 65536ths of the frame's
    core: tuple[float, float, float, float]  # the part of the frame whose cells it answers for


def choose_zooms(model: NetworkModel, width: int, height: int, effort: int, min_size: float | None) -> list[float]:
    """Return the input pixels for each of the frame's, finest first.

    A frame of another size may show the same scene, or more or less of it at the same scale. Where the objects leave
    that open, there is a level every octave or so between the two.
    """
    trained = model.input_sizes[effort] / model.picture_size
    whole = min(model.input_sizes[effort] / math.sqrt(width * height), max(model.most_zoom, trained))
    coarsest, finest = (whole, whole) if model.fits_frame else sorted((whole, trained))
    if min_size:
        finest = min(max(finest, model.smallest / min_size), EASY_SIZE * model.smallest / min_size)
    finest = min(finest, MOST_ZOOM)
    steps = max(math.ceil(math.log2(finest / coarsest) - LEVEL_SLACK), 0)
    return [finest * (coarsest / finest) ** (step / max(steps, 1)) for step in range(steps + 1)]


@lru_cache(maxsize=64)
def cut_windows(width: int, height: int, zoom: float) -> tuple[Window, ...]:
    """Return the windows that cover a frame at one zoom."""
    return tuple(
        Window(columns, rows, (x, y, step_x, step_y), (left, top, right, bottom))
        for rows, y, step_y, top, bottom in _cut_side(height, zoom)
        for columns, x, step_x, left, right in _cut_side(width, zoom)
    )


def input_side(length: int, zoom: float) -> int:
    """Return the input pixels along one side of a frame."""
    return max(round(length * zoom / SIDE_MULTIPLE), 1) * SIDE_MULTIPLE


def _cut_side(length: int, zoom: float) -> list[tuple[int, int, int, float, float]]:
    """Return each tile's pixels, start, step, and the two ends of its core."""
    pixels = input_side(length, zoom)
    step = max(round(_UNIT * length / pixels), 1)
    count = max(math.ceil((pixels - TILE_OVERLAP) / (LARGEST_TILE - TILE_OVERLAP)), 1)
    pitch = 32 * math.ceil((pixels - TILE_OVERLAP) / count / 32)  # so that all tiles' cells line up
    seams = [
        -_EVERYWHERE,
        *((index * pitch + TILE_OVERLAP / 2) * step / _UNIT for index in range(1, count)),
        _EVERYWHERE,
    ]
    sides = [pitch + TILE_OVERLAP] * (count - 1) + [pixels - (count - 1) * pitch]
    return [(side, index * pitch * step, step, seams[index], seams[index + 1]) for index, side in enumerate(sides)]
