"""Matching of detections to labels by the PASCAL VOC rules, and average precision.

Each detection is paired with the box of its class that it overlaps most, even a difficult or a taken
one. A difficult box makes it count neither way, a free one true, a taken one false. A detection
that lies mostly inside a crowd box counts neither way, nor does one on a picture whose set does not
label its class.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_export.data.box_table import BoxTable
from edge_export.data.dataset import Dataset, Sample
from edge_runtime.boxes import area
from edge_runtime.detections import Detections

_CROWD_FRACTION = 0.5
_PAIRS_PER_STEP = 2**18


class Matches(NamedTuple):
    """The detections of one class that count, best first."""

    confidence: NDArray[np.float32]
    is_true: NDArray[np.bool_]
    image_index: NDArray[np.int64]
    n_truth: int


@dataclass(frozen=True)
class Verdicts:
    """The detections of all pictures as parallel arrays, best first, each with its outcome."""

    xyxy: NDArray[np.float32]
    confidence: NDArray[np.float32]
    class_id: NDArray[np.int64]
    image_index: NDArray[np.int64]
    row: NDArray[np.int64]  # the position in the pictures' detections laid end to end
    truth_index: NDArray[np.int64]  # the box that a true detection found, else -1
    counts: NDArray[np.bool_]  # False for those that count neither way
    is_unlabelled: NDArray[np.bool_]  # of a class that its picture's set does not label
    truths: BoxTable

    def matches(self, class_id: int) -> Matches:
        """Return the detections of one class that count."""
        keep = self.counts & (self.class_id == class_id)
        n_truth = np.count_nonzero((self.truths.class_id == class_id) & ~self.truths.difficult)
        return Matches(self.confidence[keep], self.truth_index[keep] >= 0, self.image_index[keep], int(n_truth))


def judge(found: Sequence[Detections], samples: Sequence[Sample], iou: float = 0.5) -> Verdicts:
    """Match all classes at once. `found[i]` is on `samples[i]`, with the same class ids and pixels."""
    if len(found) != len(samples):
        raise ValueError(f"{len(found)} sets of detections for {len(samples)} pictures")
    truths = BoxTable.of(samples)
    confidence = np.concatenate([np.empty(0, np.float32), *(f.confidence for f in found)])
    row = np.argsort(-confidence, kind="stable")
    xyxy = np.concatenate([np.empty((0, 4), np.float32), *(f.xyxy for f in found)])[row]
    class_id = np.concatenate([np.empty(0, np.int64), *(f.class_id for f in found)])[row]
    image_index = np.repeat(np.arange(len(found)), [len(f) for f in found])[row]

    stride = max(class_id.max(initial=0), truths.class_id.max(initial=0)) + 1
    nearest, overlap, in_crowd = best_overlaps(
        xyxy, image_index * stride + class_id, truths, truths.image_index * stride + truths.class_id
    )
    hits = np.flatnonzero((overlap >= iou) & (nearest >= 0))
    on_difficult = truths.difficult[nearest[hits]]
    claims = hits[~on_difficult]
    winners = claims[np.unique(nearest[claims], return_index=True)[1]]
    truth_index = np.full(len(row), -1)
    truth_index[winners] = nearest[winners]

    counts = ~in_crowd
    counts[hits[on_difficult]] = False
    is_unlabelled = np.zeros(len(row), bool)
    if any(sample.labelled is not None for sample in samples):
        labelled = np.array([[sample.labels(k) for k in range(stride)] for sample in samples])
        is_unlabelled = ~labelled[image_index, class_id] & (truth_index < 0)
    counts &= ~is_unlabelled
    counts[winners] = True
    return Verdicts(xyxy, confidence[row], class_id, image_index, row, truth_index, counts, is_unlabelled, truths)


def best_overlaps(
    xyxy: NDArray[np.float32], keys: NDArray[np.int64], truths: BoxTable, truth_keys: NDArray[np.int64]
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.bool_]]:
    """Compare (n, 4) boxes with the truths that have the same key.

    Returns (n,) arrays: the truth with the highest IoU (-1 for none), that IoU, and whether the box
    lies mostly in a crowd.
    """
    by_key = np.argsort(truth_keys, kind="stable")
    first = np.searchsorted(truth_keys[by_key], keys, "left")
    number = np.searchsorted(truth_keys[by_key], keys, "right") - first
    nearest, overlap, in_crowd = np.full(len(keys), -1), np.zeros(len(keys)), np.zeros(len(keys), bool)
    active = np.flatnonzero(number)
    for rows in np.array_split(active, int(number.sum()) // _PAIRS_PER_STEP + 1):
        if not len(rows):
            continue
        starts = np.cumsum(number[rows]) - number[rows]
        owner = np.repeat(np.arange(len(rows)), number[rows])
        other = by_key[first[rows][owner] + np.arange(len(owner)) - starts[owner]]
        a, b = xyxy[rows][owner].astype(np.float64), truths.xyxy[other].astype(np.float64)
        sides = (np.minimum(a[:, 2:], b[:, 2:]) - np.maximum(a[:, :2], b[:, :2])).clip(0)
        shared, own, crowd = sides[:, 0] * sides[:, 1], area(a), truths.crowd[other]
        ratio = np.where(crowd, 0, shared / np.maximum(own + area(b) - shared, 1e-12))
        overlap[rows] = np.maximum.reduceat(ratio, starts)
        best = np.where(ratio == overlap[rows][owner], np.arange(len(owner)), len(owner))
        nearest[rows] = other[np.minimum.reduceat(best, starts)]
        in_crowd[rows] = np.logical_or.reduceat(crowd & (shared >= _CROWD_FRACTION * own) & (shared > 0), starts)
    return nearest, overlap, in_crowd


def match(found: Sequence[Detections], samples: Sequence[Sample], class_id: int, iou: float = 0.5) -> Matches:
    """Match one class. For several, call `judge` once and then its `matches`."""
    return judge(found, samples, iou).matches(class_id)


def precision_recall(is_true: NDArray[np.bool_], n_truth: int) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return the (n,) precision and recall after each detection, best first."""
    hits = np.cumsum(is_true)
    return hits / np.arange(1, len(hits) + 1), hits / max(n_truth, 1)


def interpolated_precision(
    is_true: NDArray[np.bool_], n_truth: int, recalls: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the best precision at each of `recalls` or above; 0 where it is never reached."""
    precision, recall = precision_recall(is_true, n_truth)
    envelope = np.maximum.accumulate(np.append(precision, 0)[::-1])[::-1]
    return envelope[np.searchsorted(recall, recalls)]


def average_precision(matches: Matches, eleven_point: bool = False) -> float:
    """Return the area under the precision envelope, or VOC 2007's 11-point mean; NaN with no boxes."""
    if not matches.n_truth:
        return float("nan")
    recalls = np.arange(11) / 10 if eleven_point else np.arange(1, matches.n_truth + 1) / matches.n_truth
    return float(interpolated_precision(matches.is_true, matches.n_truth, recalls).mean())


def class_aps(
    found: Sequence[Detections], dataset: Dataset, iou: float = 0.5, eleven_point: bool = False
) -> NDArray[np.float64]:
    """Return the (classes,) average precisions; NaN for a class with no boxes."""
    verdicts = judge(found, dataset.samples, iou)
    return np.array([average_precision(verdicts.matches(k), eleven_point) for k in range(len(dataset.classes))])


def mean_ap(found: Sequence[Detections], dataset: Dataset, iou: float = 0.5, eleven_point: bool = False) -> float:
    """Return the mean average precision over the classes that have boxes; 0 if none has."""
    aps = class_aps(found, dataset, iou, eleven_point)
    return 0.0 if np.isnan(aps).all() else float(np.nanmean(aps))
