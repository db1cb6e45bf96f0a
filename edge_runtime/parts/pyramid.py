"""The dense half of the search: peaks of every viewpoint's root posterior, at every scale."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_runtime.errors import EdgeError
from edge_runtime.model.parts import NAT, OBJECT_SIZE, ObjectModel
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Floats, Matcher

INSIDE = 0.35  # a box's centre stays this fraction of its sides from the frame's edge, so little of it sticks out
MAX_LEVEL_PIXELS = 100_000_000


@dataclass(frozen=True, eq=False)
class Peaks:
    """Local maxima of root posteriors."""

    view: NDArray[np.int64]  # (n,)
    centres: Floats  # (n, 2) x, y in the frame
    steps: Floats  # (n,) frame pixels per model pixel
    scores: Floats  # (n,) marginal scores


def level_steps(smallest: float, largest: float, per_octave: float, count: int | None = None) -> Floats:
    """Return the steps at which objects of these sizes fit the models: `count`, or so many per octave."""
    largest = max(largest, smallest)
    count = count or 1 + math.ceil(math.log2(largest / smallest) * per_octave - 1e-6)
    # Rounding hides the last bits of the power function, which differ between platforms.
    return np.maximum(np.rint(np.geomspace(smallest, largest, count) / OBJECT_SIZE * 256), 1) / 256


def view_boxes(sizes: NDArray[np.floating], centres: Floats, steps: Floats) -> Floats:
    """Return the (n, 4) boxes of viewpoints with (n, 2) or (2,) model sizes."""
    half = sizes * steps[:, None] / 2
    return np.concatenate([centres - half, centres + half], axis=1)


def box_frames(xyxy: NDArray[np.floating]) -> tuple[Floats, Floats]:
    """Return the (n, 2) centres of boxes, and the (n,) steps that give them the models' area."""
    boxes = xyxy.astype(np.float64)
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1)
    return (boxes[:, :2] + boxes[:, 2:]) / 2, np.sqrt(sides[:, 0] * sides[:, 1]) / OBJECT_SIZE


def scan_level(
    labeller: Labeller,
    views: Sequence[tuple[int, ObjectModel, Matcher]],
    step: float,
    area: tuple[float, float, float, float],
    floor: float | None = None,
) -> NDArray[np.float64]:
    """Return (n, 5) rows of view index, x, y, step and score for the peaks in the xyxy `area` of the frame.

    All the matchers read the same planes. Peaks must exceed `floor`, by default each star's own.
    """
    first = views[0][2]
    unit = first.pitch * step
    pad_x = pad_y = 0
    for _, view, matcher in views:
        above, left, below, right = matcher.margins
        pad_x = max(pad_x, max(left, right) - int(INSIDE * view.width / first.pitch))
        pad_y = max(pad_y, max(above, below) - int(INSIDE * view.height / first.pitch))
    rows = math.ceil((area[3] - area[1]) / unit) + 2 * pad_y + 1
    columns = math.ceil((area[2] - area[0]) / unit) + 2 * pad_x + 1
    if rows * columns * first.pitch**2 > MAX_LEVEL_PIXELS or max(rows, columns) > 30_000:
        raise EdgeError(
            f"searching a {labeller.width}x{labeller.height} frame for objects of {step * OBJECT_SIZE:.0f} pixels "
            "needs too large an image: raise min_size or reduce the frame"
        )
    corner = np.array([area[0] - pad_x * unit, area[1] - pad_y * unit])
    stride = first.star.stride
    grid = first.grid(labeller.windows(corner[None], np.array([step]), (rows * stride, columns * stride), first.planes))

    found = [np.empty((0, 5))]
    for index, _, matcher in views:
        star, (above, left, below, right) = matcher.star, matcher.margins
        if rows <= above + below or columns <= left + right:
            continue
        least = star.floor if floor is None else floor
        lowest = (least - star.marginal_bias) / star.temperature * NAT
        peaks = matcher.native.find_peaks(matcher.kernel.root_posterior(grid)[0], int(min(max(lowest, -2e9), 2e9)))
        if len(peaks):
            table = np.empty((len(peaks), 5))
            table[:, 0], table[:, 3] = index, step
            table[:, 1:3] = corner + (peaks[:, 1::-1] + (left, above)) * unit
            table[:, 4] = peaks[:, 2] * (star.temperature / NAT) + star.marginal_bias
            if star.background is not None:
                table[:, 4] -= matcher.kernel.local_gains(grid, peaks[:, :2])
                table = table[table[:, 4] > least]
            found.append(table)
    return np.concatenate(found)


def best_first(levels: Sequence[NDArray[np.float64]]) -> Peaks:
    """Join the results of `scan_level`."""
    table = np.concatenate([np.empty((0, 5)), *levels])
    table = table[np.argsort(-table[:, 4], kind="stable")]
    return Peaks(table[:, 0].astype(np.int64), table[:, 1:3], table[:, 3], table[:, 4])
