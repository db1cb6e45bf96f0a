"""Sorting a class's boxes into viewpoints: by their poses where given, else by shape and facing."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from edge_export.parts.examples import Example
from edge_export.parts.refit import label_basis
from edge_export.parts.tables import mirrored_labels
from edge_runtime.model.parts import LABELS, OBJECT_SIZE, Plane
from edge_runtime.parts.matching import Floats
from edge_runtime.parts.pyramid import box_frames

FEWEST_POSED = 15  # boxes that give a pose a viewpoint
FEWEST_APART = 40  # boxes that keep front and rear apart, or give unposed boxes a viewpoint
MOST_CLUSTERS = 3
ASPECT_SPAN = 0.55  # the range of log aspect ratios that one viewpoint covers
MAX_LOG_ASPECT = math.log(8)

Member = tuple[Example, bool]  # with whether it is mirrored


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Examples that look alike. One star is learned from them; its mirror image serves the opposite side."""

    name: str
    opposite: str | None  # None where the view is its own mirror image
    members: list[Member]
    log_aspect: float
    posed: bool  # its members were chosen by their labelled poses

    @property
    def size(self) -> Floats:
        """The box's width and height in model pixels."""
        return OBJECT_SIZE * np.exp(np.array([0.5, -0.5]) * self.log_aspect)


def _viewpoint(name: str, opposite: str | None, members: list[Member], posed: bool = True) -> Viewpoint:
    typical = np.median([example.log_aspect for example, _ in members])
    return Viewpoint(name, opposite, members, float(np.clip(typical, -MAX_LOG_ASPECT, MAX_LOG_ASPECT)), posed)


def _both_ways(examples: list[Example]) -> list[Member]:
    return [(example, flip) for example in examples for flip in (False, True)]


def lopsidedness(examples: list[Example], size: Floats) -> Floats:
    """Return (n, d) coarse edge maps less those of the mirror images: flipping an example negates its row."""
    block = 4  # cells
    columns, rows = np.maximum(np.rint(size / (2 * block)), 2).astype(int) + 1
    codes, mirror = label_basis(Plane.FINE_EDGES), mirrored_labels(Plane.FINE_EDGES)
    maps = []
    for example in examples:
        labeller, box = example.seen(False)
        centres, steps = box_frames(box)
        corners = centres - np.array([columns, rows]) * block * steps
        labels = labeller.windows(corners, steps, (rows * block, columns * block), (Plane.FINE_EDGES,))[0, 0]
        counts = np.eye(LABELS)[labels].reshape(rows, block, columns, block, LABELS).sum(axis=(1, 3))
        maps.append(((counts - counts[:, ::-1, mirror]) @ codes).ravel())
    return np.array(maps)


def _facing_alike(examples: list[Example]) -> Viewpoint:
    """Mirror some examples so that all face one way: two-means, with the two means each other's mirror image."""
    viewpoint = _viewpoint("", "", [(example, False) for example in examples])
    rows = lopsidedness(examples, viewpoint.size)
    likeness = rows @ rows.T
    np.fill_diagonal(likeness, 0)
    flips = np.linalg.eigh(likeness)[1][:, -1] < 0
    if flips.mean() > 0.5:
        flips = ~flips
    name = f"{math.exp(viewpoint.log_aspect):.1f}:1"
    return _viewpoint(name, f"{name} mirrored", list(zip(examples, flips.tolist(), strict=True)), posed=False)


def _cluster(examples: list[Example]) -> list[Viewpoint]:
    ordered = sorted(examples, key=lambda example: example.log_aspect)
    low, high = np.quantile([example.log_aspect for example in ordered], [0.05, 0.95])
    count = int(np.clip(min(math.ceil((high - low) / ASPECT_SPAN), len(ordered) // FEWEST_APART), 1, MOST_CLUSTERS))
    bounds = np.linspace(0, len(ordered), count + 1).astype(int)
    return [_facing_alike(ordered[start:stop]) for start, stop in pairwise(bounds)]


def find_viewpoints(examples: list[Example]) -> list[Viewpoint]:
    """Sort the examples of one class. Truncated ones are left out, unless there is little else."""
    whole = [example for example in examples if example.whole]
    if len(whole) < min(FEWEST_POSED, len(examples) / 2):
        whole = examples
    side, front, rear = (
        [example for example in whole if example.pose in poses]
        for poses in (("left", "right"), ("frontal",), ("rear",))
    )
    viewpoints = []
    if len(side) >= FEWEST_POSED:
        viewpoints.append(_viewpoint("left", "right", [(example, example.pose == "right") for example in side]))
    if min(len(front), len(rear)) >= FEWEST_APART:
        viewpoints += [_viewpoint("frontal", None, _both_ways(front)), _viewpoint("rear", None, _both_ways(rear))]
    elif len(front + rear) >= FEWEST_POSED:
        viewpoints.append(_viewpoint("frontal or rear", None, _both_ways(front + rear)))
    posed = {id(example) for viewpoint in viewpoints for example, _ in viewpoint.members}
    rest = [example for example in whole if id(example) not in posed]
    # A few boxes without a pose wait to join the viewpoint whose star scores them best.
    if len(rest) >= (FEWEST_APART if viewpoints else 1):
        viewpoints += _cluster(rest)
    return viewpoints
