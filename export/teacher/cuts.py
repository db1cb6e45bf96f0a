"""From a teacher's scores to objects, doubtful boxes and background.

Scores are rescaled so that 1 is the cut for every name. A box from DOUBTFUL to 1 is neither object nor background.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edge_runtime import Detections
from edge_runtime.boxes import area, intersection, iou

DOUBTFUL = 1 / 3  # lower keeps more faint objects out of the background, but also more of the hard negatives

_RELATIVE_CUT = 0.45  # of a typical object's score: higher gives fewer and cleaner labels
_WEAKEST_PICTURE = 0.5  # of a typical score: lower finds more in dull pictures, and invents more in empty ones
_WITNESSES = 3  # pictures that must show a name: more pass over more flukes, and over more rare objects
_SAME_NAME_IOU, _OTHER_NAME_IOU = 0.5, 0.7  # lower drops more second boxes, and more objects that overlap
_NESTED = 0.9  # of a box's area, inside a better one: it is a part of that object or another behind it
_FARTHEST_STEP = 0.75  # box sides between frames: more follows faster objects, and confuses nearer ones


class Cuts(Protocol):
    """What a teacher's scores mean."""

    @property
    def scores(self) -> NDArray[np.float32]:
        """The (names,) scores at the cut in a typical picture; infinite for a name that was never found."""

    def rescale(self, proposals: Detections) -> NDArray[np.float32]:
        """Return one picture's scores as multiples of their cuts."""


@dataclass(frozen=True)
class FixedCuts:
    """The same cuts in every picture."""

    scores: NDArray[np.float32]

    def rescale(self, proposals: Detections) -> NDArray[np.float32]:
        """Divide by the cuts."""
        return proposals.confidence / self.scores[proposals.class_id].clip(1e-6)


@dataclass(frozen=True)
class RelativeCuts:
    """Cuts that follow each picture's best score halfway: a zero-shot detector's scores rise and fall together."""

    scores: NDArray[np.float32]

    @classmethod
    def of(cls, proposals: Sequence[Detections], name_count: int, floor: float) -> RelativeCuts:
        """Set each cut from the best scores of those pictures that seem to show the name."""
        best = np.sort([best_scores(found, name_count) for found in proposals], axis=0)
        witness = best[-min(_WITNESSES, math.ceil(len(best) / 10))]
        typical = [
            np.median(own[own >= top / 3]) if top >= floor else np.inf for own, top in zip(best.T, witness, strict=True)
        ]
        return cls(_RELATIVE_CUT * np.array(typical, np.float32))

    def rescale(self, proposals: Detections) -> NDArray[np.float32]:
        """Divide by the cuts of this picture."""
        strength = _RELATIVE_CUT * best_scores(proposals, len(self.scores)) / self.scores
        return proposals.confidence / (self.scores * np.sqrt(strength.clip(_WEAKEST_PICTURE)))[proposals.class_id]


def best_scores(proposals: Detections, name_count: int) -> NDArray[np.float32]:
    """Return the (names,) highest scores in one picture."""
    best = np.zeros(name_count, np.float32)
    np.maximum.at(best, proposals.class_id, proposals.confidence)
    return best


def select(proposals: Detections, cuts: Cuts) -> Detections:
    """Return one box for each object or doubtful place, best first, with rescaled scores."""
    found = replace(proposals, confidence=cuts.rescale(proposals))
    found = found[np.argsort(-found.confidence, kind="stable")]
    found = found[found.confidence >= DOUBTFUL]
    same_name = found.class_id[:, None] == found.class_id
    repeats = iou(found.xyxy, found.xyxy) > np.where(same_name, _SAME_NAME_IOU, _OTHER_NAME_IOU)
    inside = same_name & (intersection(found.xyxy, found.xyxy) > _NESTED * area(found.xyxy)[:, None])
    kept: list[int] = []
    for row in range(len(found)):
        is_nested = inside[row, kept].any()
        if not repeats[row, kept].any() and not (is_nested and found.confidence[row] < 1):
            kept.append(row)
            found.confidence[row] = DOUBTFUL if is_nested else found.confidence[row]
    return found[kept]


def agree(first: Detections, second: Detections) -> bool:
    """Whether two neighbouring frames have the same objects."""
    first, second = first[first.confidence >= 1], second[second.confidence >= 1]
    return len(first) == len(second) and bool((_partners(first, second) >= 0).all())


def steady(before: Detections, own: Detections, after: Detections) -> Detections:
    """Give each box the median of its scores in three frames, which drops flickers and fills gaps."""
    earlier, later = _partners(own, before), _partners(own, after)
    scores = np.append(before.confidence, 0)[earlier], own.confidence, np.append(after.confidence, 0)[later]
    voted = replace(own, confidence=np.median(scores, axis=0).astype(np.float32))
    first, last = (
        before[np.delete(np.arange(len(before)), earlier[earlier >= 0])],
        after[np.delete(np.arange(len(after)), later[later >= 0])],
    )
    partner = _partners(first, last)
    first, last = first[partner >= 0], last[partner[partner >= 0]]
    gaps = Detections((first.xyxy + last.xyxy) / 2, np.minimum(first.confidence, last.confidence), first.class_id)
    return select(
        Detections.merge([voted, gaps]), FixedCuts(np.ones(max([0, *own.class_id, *gaps.class_id]) + 1, np.float32))
    )


def _partners(found: Detections, others: Detections) -> NDArray[np.int64]:
    """Return, for each box, the row of the same object in a neighbouring frame; -1 for none. The best choose first."""
    sides = np.maximum((found.xyxy[:, 2:] - found.xyxy[:, :2])[:, None], others.xyxy[:, 2:] - others.xyxy[:, :2])
    steps = (np.abs(found.xyxy[:, None] - others.xyxy) / np.tile(sides, 2)).max(axis=2)
    steps[found.class_id[:, None] != others.class_id] = np.inf
    partners = np.full(len(found), -1)
    for row in range(len(found) if len(others) else 0):
        if steps[row].min() <= _FARTHEST_STEP:
            partners[row] = steps[row].argmin()
            steps[:, partners[row]] = np.inf
    return partners
