"""What each threshold would give, by box and by picture, and the threshold for a wanted recall."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset
from edge_export.evaluation.metrics import Verdicts

HEADINGS = ("threshold", "precision", "recall", "false boxes", "bad flagged", "good flagged")
STEPS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)


class OperatingPoint(NamedTuple):
    """The figures of all classes together at one threshold; NaN where there is nothing to count."""

    threshold: float
    precision: float
    recall: float
    false_boxes: int
    bad_flagged: float  # the fraction of the pictures with an object that have any detection
    good_flagged: float  # and of those without

    @property
    def f1(self) -> float:
        """The harmonic mean of precision and recall; 0 if either is unknown."""
        total = self.precision + self.recall
        return 2 * self.precision * self.recall / total if total > 0 else 0.0

    def cells(self) -> list[str]:
        """Return the text under HEADINGS."""
        fractions = [self.precision, self.recall, self.bad_flagged, self.good_flagged]
        precision, recall, bad, good = ("-" if math.isnan(value) else f"{value:.1%}" for value in fractions)
        return [f"{self.threshold:g}", precision, recall, str(self.false_boxes), bad, good]


class ThresholdSweep:
    """The verdicts on a test set, seen from any threshold."""

    def __init__(self, verdicts: Verdicts, dataset: Dataset) -> None:
        self._verdicts, self._classes = verdicts, dataset.classes
        self.is_bad = np.array([not sample.difficult.all() for sample in dataset.samples], bool)
        self.is_good = np.array([not len(sample.xyxy) for sample in dataset.samples], bool)

    def at(self, threshold: float | NDArray[np.float32]) -> OperatingPoint:
        """Return the figures at one threshold, or at one for each class."""
        verdicts, lowest = self._verdicts, np.broadcast_to(np.float32(threshold), len(self._classes))
        reported = verdicts.confidence >= lowest[verdicts.class_id]
        is_true = verdicts.truth_index[reported & verdicts.counts] >= 0
        flagged = np.bincount(verdicts.image_index[reported], minlength=len(self.is_bad)) > 0
        return OperatingPoint(
            round(float(lowest.min()), 6),
            _fraction(is_true.sum(), len(is_true)),
            _fraction(is_true.sum(), np.count_nonzero(~verdicts.truths.difficult)),
            int((~is_true).sum()),
            _fraction(flagged[self.is_bad].sum(), self.is_bad.sum()),
            _fraction(flagged[self.is_good].sum(), self.is_good.sum()),
        )

    def table(self, also: Iterable[float | None] = ()) -> list[OperatingPoint]:
        """Return the figures at STEPS and at some further thresholds, in rising order."""
        return [self.at(step) for step in sorted({*STEPS, *(round(value, 6) for value in also if value is not None)})]

    def for_recall(self, recall: float, class_id: int | None = None) -> float | None:
        """Return the highest threshold that finds this fraction of the boxes, of one class or all, if any does."""
        verdicts, truths = self._verdicts, self._verdicts.truths
        found, scored = verdicts.truth_index >= 0, ~truths.difficult
        if class_id is not None:
            found, scored = found & (verdicts.class_id == class_id), scored & (truths.class_id == class_id)
        return _highest(verdicts.confidence[found], recall, int(scored.sum()))

    def for_picture_recall(self, recall: float) -> float | None:
        """Return the highest threshold that flags this fraction of the bad pictures; None if none does."""
        verdicts = self._verdicts
        pictures, best = np.unique(verdicts.image_index, return_index=True)
        return _highest(verdicts.confidence[np.sort(best[self.is_bad[pictures]])], recall, int(self.is_bad.sum()))


def _highest(descending: NDArray[np.float32], recall: float, total: int) -> float | None:
    """Rounded down to three decimals, so that typing it loses no detection."""
    needed = math.ceil(recall * total - 1e-9)
    return math.floor(float(descending[needed - 1]) * 1000) / 1000 if 0 < needed <= len(descending) else None


def _fraction(part: int | np.integer, whole: int | np.integer) -> float:
    return float(part / whole) if whole else math.nan
