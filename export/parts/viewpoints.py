"""Sorting a class's boxes into viewpoints: by their poses where given, else by shape and facing."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.orientation import AS_IT_IS, MIRRORED, Orientation, orientations
from edge_export.parts.bases import label_basis
from edge_export.parts.examples import Example
from edge_runtime.model.parts import LABELS, OBJECT_SIZE, Plane
from edge_runtime.parts.matching import Floats
from edge_runtime.parts.pyramid import box_frames

# More viewpoints fit their objects better, but each has fewer examples and costs a search as much again.
FEWEST_POSED = 15  # boxes that give a pose a viewpoint
FEWEST_APART = 40  # boxes that keep front and rear apart, or give unposed boxes a viewpoint
MOST_CLUSTERS = 3
ASPECT_SPAN = 0.55  # the range of log aspect ratios that one viewpoint covers
MAX_LOG_ASPECT = math.log(8)
NEARLY_SQUARE = 0.15  # in log aspect: such a box does not show which way its object lies
MOST_COMPARED = 600  # oriented examples, whose likenesses are one square matrix

Member = tuple[Example, Orientation]


@dataclass(frozen=True, eq=False)
class Viewpoint:
    """Examples that look alike. One star is learned from them; its copies serve the other orientations."""

    name: str
    opposite: str | None  # the name of its mirror image; None where it is its own
    members: list[Member]
    posed: bool  # its members were chosen by their labelled poses

    @cached_property
    def log_aspect(self) -> float:
        typical = np.median([log_aspect_of(member) for member in self.members])
        return float(np.clip(typical, -MAX_LOG_ASPECT, MAX_LOG_ASPECT))

    @property
    def size(self) -> Floats:
        """The box's width and height in model pixels."""
        return OBJECT_SIZE * np.exp(np.array([0.5, -0.5]) * self.log_aspect)

    def copies(self, symmetry: Symmetry) -> dict[Orientation, str]:
        """Return the name of this viewpoint in each orientation that needs a star."""
        return {
            each: name + (f", turned {90 * each.turns}" if each.turns else "")
            for each in orientations(symmetry)
            if (name := self.opposite if each.flip else self.name)
        }


def log_aspect_of(member: Member) -> float:
    """Return the log of an oriented example's width over its height."""
    example, orientation = member
    return -example.log_aspect if orientation.turns % 2 else example.log_aspect


def _edge_map(member: Member, size: Floats) -> Floats:
    block = 4  # cells
    columns, rows = np.maximum(np.rint(size / (2 * block)), 2).astype(int) + 1
    labeller, box = member[0].seen(member[1])
    centres, steps = box_frames(box)
    corners = centres - np.array([columns, rows]) * block * steps
    labels = labeller.windows(corners, steps, (rows * block, columns * block), (Plane.FINE_EDGES,))[0, 0]
    return label_basis(Plane.FINE_EDGES)[labels].reshape(rows, block, columns, block, LABELS).sum(axis=(1, 3)).ravel()


def _facing_alike(members: list[Member], symmetry: Symmetry) -> Viewpoint:
    """Make all examples face one way: first along their main axis of difference, then each like the rest."""
    typical, choices = Viewpoint("", None, members, False), orientations(symmetry)
    options = [[(example, each) for each in choices] for example, _ in members]
    maps = np.array([[_edge_map(option, typical.size) for option in row] for row in options])
    maps -= maps.mean(axis=1, keepdims=True)
    barred = np.array(
        [[symmetry.rotate and log_aspect_of(option) < -NEARLY_SQUARE for option in row] for row in options]
    )

    some = maps[:: maps[..., 0].size // MOST_COMPARED + 1].reshape(-1, maps.shape[2])
    owners = np.arange(len(some)) // len(choices)
    others = np.linalg.eigh(some @ some.T * (owners[:, None] != owners))[1][:, -1] @ some
    for _ in range(4):
        best = np.where(barred, -np.inf, (maps @ others[..., None])[..., 0]).argmax(axis=1)
        chosen = maps[np.arange(len(maps)), best]
        others = chosen.sum(axis=0) - chosen * (len(maps) > 2)  # two would swap for ever
    name = f"{math.exp(typical.log_aspect):.1f}:1"
    return Viewpoint(name, f"{name} mirrored", [row[index] for row, index in zip(options, best, strict=True)], False)


def _cluster(examples: list[Example], symmetry: Symmetry) -> list[Viewpoint]:
    """Split by shape. Objects that may be turned are all laid on their long side first."""
    members = [(example, Orientation(turns=int(symmetry.rotate and example.log_aspect < 0))) for example in examples]
    members.sort(key=log_aspect_of)
    low, high = np.quantile([log_aspect_of(member) for member in members], [0.05, 0.95])
    count = int(np.clip(min(math.ceil((high - low) / ASPECT_SPAN), len(members) // FEWEST_APART), 1, MOST_CLUSTERS))
    bounds = np.linspace(0, len(members), count + 1).astype(int)
    return [_facing_alike(members[start:stop], symmetry) for start, stop in pairwise(bounds)]


def _by_pose(examples: list[Example], flip: bool) -> list[Viewpoint]:
    def posed(*poses: str, seen: tuple[Orientation, ...] = (AS_IT_IS,)) -> list[Member]:
        return [(example, each) for example in examples if example.pose in poses for each in seen]

    seen = (AS_IT_IS, MIRRORED) if flip else (AS_IT_IS,)
    sides = [("left", "right", posed("left") + posed("right", seen=(MIRRORED,)))]
    if not flip:
        sides = [("left", "right", posed("left")), ("right", "left", posed("right"))]
    viewpoints = [Viewpoint(*side, True) for side in sides if len(side[2]) >= FEWEST_POSED]
    if min(len(posed("frontal")), len(posed("rear"))) >= FEWEST_APART:
        viewpoints += [Viewpoint(pose, None, posed(pose, seen=seen), True) for pose in ("frontal", "rear")]
    elif len(posed("frontal", "rear")) >= FEWEST_POSED:
        viewpoints.append(Viewpoint("frontal or rear", None, posed("frontal", "rear", seen=seen), True))
    return viewpoints


def find_viewpoints(examples: list[Example], symmetry: Symmetry) -> list[Viewpoint]:
    """Sort the examples of one class. Truncated ones are left out, unless there is little else."""
    whole = [example for example in examples if example.whole]
    if len(whole) < min(FEWEST_POSED, len(examples) / 2):
        whole = examples
    viewpoints = [] if symmetry.rotate else _by_pose(whole, symmetry.flip)  # a pose does not say which way is up
    posed = {id(example) for viewpoint in viewpoints for example, _ in viewpoint.members}
    rest = [example for example in whole if id(example) not in posed]
    # A few boxes without a pose wait to join the viewpoint whose star scores them best.
    if len(rest) >= (FEWEST_APART if viewpoints else 1):
        viewpoints += _cluster(rest, symmetry)
    return viewpoints
