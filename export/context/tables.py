"""Counts which classes appear together, and where and how large, and smooths the counts into tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_runtime.context.evidence import Doubles
from edge_runtime.model.context import COINCIDENT, PLACES, SIZES, TABLE_UNIT
from edge_runtime.native import kernels

SMOOTHING = 8.0  # imaginary pairs that follow the overall frequencies: more suits rare classes, and blurs all
MOST_ANCHORS = 100  # of one picture; the pairs of a crowd would otherwise grow with its square
# Two classes really overlap if this fraction of the rarer one's boxes, and at least so many, coincide with the other's.
OVERLAP_FRACTION, LEAST_OVERLAPS = 0.05, 3


@dataclass(frozen=True, eq=False)
class Tables:
    """Weighted counts of ordered pairs of boxes in one picture, by the first's class, relation and second's class."""

    places: Doubles  # (classes, PLACES, classes)
    sizes: Doubles  # (classes, SIZES, classes)
    chances: Doubles  # (classes, classes): the weight of a class's pairs in the pictures that label the other
    coincident: Doubles  # (classes, classes), not weighted
    boxes: Doubles  # (classes,), not weighted

    @classmethod
    def count(cls, samples: Sequence[Sample], classes: int) -> Tables:
        """Count the pairs. Each weighs one over the root of a box's partners, so that crowds do not drown the rest."""
        shapes = [(classes, PLACES, classes), (classes, SIZES, classes), (classes,) * 2, (classes,) * 2, (classes,)]
        places, sizes, chances, coincident, boxes = map(np.zeros, shapes)
        for sample in samples:
            xyxy, class_id = sample.xyxy[~sample.crowd], sample.class_id[~sample.crowd]
            np.add.at(boxes, class_id, 1)
            if len(xyxy) < 2:
                continue
            anchors = np.arange(0, len(xyxy), -(-len(xyxy) // MOST_ANCHORS))
            others = anchors[:, None] != np.arange(len(xyxy))
            place, size = kernels("context").relate(xyxy[anchors], xyxy)[:, others]
            first, second = (each[others] for each in np.broadcast_arrays(class_id[anchors, None], class_id))
            stands_for = len(xyxy) / len(anchors)
            weight = stands_for / np.sqrt(len(xyxy) - 1)
            np.add.at(places, (first, place, second), weight)
            np.add.at(sizes, (first, size, second), weight)
            np.add.at(coincident, (first[place == COINCIDENT], second[place == COINCIDENT]), stands_for)
            chances += np.outer(
                weight * np.bincount(first, minlength=classes), list(map(sample.labels, range(classes)))
            )
        return cls(places, sizes, chances, coincident, boxes)

    def prior(self) -> Doubles:
        """Return P(class) of a box's partner."""
        fractions = (self.places.sum(axis=(0, 1)) + 0.5) / (self.chances.sum(axis=0) + 0.5 * len(self.boxes))
        return fractions / fractions.sum()

    def cooccurrence(self) -> Doubles:
        """Return P(class | label), a row per label. A picture whose set does not label a class says nothing of it."""
        fractions = (self.places.sum(axis=1) + SMOOTHING * self.prior()) / (self.chances + SMOOTHING)
        return fractions / fractions.sum(axis=1, keepdims=True)

    def rivals(self) -> NDArray[np.uint8]:
        """Return 1 for each two classes that do not share one spot, as a rider and a bicycle may."""
        needed = np.maximum(OVERLAP_FRACTION * np.minimum.outer(self.boxes, self.boxes), LEAST_OVERLAPS)
        apart = np.maximum(self.coincident, self.coincident.T) < needed
        return (apart & ~np.eye(len(self.boxes), dtype=bool)).astype(np.uint8)


def log_ratios(counts: Doubles, of_any_class: bool) -> Doubles:
    """Return log P(relation | label, class) - log P(relation | class), or - log P(relation) if `of_any_class`.

    The first is what a label adds when the box's own geometry has been weighed already.
    """
    by_class = counts.sum(axis=0) + 0.5
    usual = by_class / by_class.sum(axis=0)
    smoothed = (counts + SMOOTHING * usual) / (counts.sum(axis=1, keepdims=True) + SMOOTHING)
    return np.log(smoothed / (by_class.sum(axis=1, keepdims=True) / by_class.sum() if of_any_class else usual))


def quantised(nats: Doubles) -> NDArray[np.int8]:
    """Return a table as the model stores it."""
    return np.rint(nats * TABLE_UNIT).clip(-127, 127).astype(np.int8, order="C")
