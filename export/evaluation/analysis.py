"""Where a model goes wrong: calibration, confusions, object sizes, and the worst single errors."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_export.evaluation.metrics import Verdicts, best_overlaps
from edge_runtime.boxes import area, intersection

_CALIBRATION_BINS = 10
_SIZE_BINS = 5
_MATCH_IOU = 0.5
_NEAR_IOU = 0.1  # more calls fewer detections loose boxes, and more of them false alarms
_NESTED = 0.8  # of the smaller box: less calls more false alarms beside an object second boxes

Thresholds = NDArray[np.float32]  # by class


class SizeBand(NamedTuple):
    """Accuracy among objects whose size, the square root of the area, is in a range of pixels."""

    low: float
    high: float
    boxes: int
    recall: float
    precision: float  # NaN where nothing of this size was reported


class Cause(Enum):
    """Why a detection is false or a label is missed."""

    FALSE_ALARM = auto()  # none of the following
    WRONG_CLASS = auto()  # it fits a label of another class
    LOOSE_BOX = auto()  # it overlaps a label of its class too little, which is therefore missed
    DUPLICATE = auto()  # it fits, holds or lies in a label that a better detection took
    MISS = auto()  # a label with no true detection


class Mistake(NamedTuple):
    """A false detection or a miss."""

    cause: Cause
    image_index: int
    xyxy: NDArray[np.float32]
    class_id: int
    confidence: float  # for a miss, of the detection that would have found it; 0 for none
    label: int  # the row in `Verdicts.truths` of the label under a false detection, or of the missed one; -1 for none
    overlap: float  # the IoU with that label


def calibration(verdicts: Verdicts) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
    """Return the mean confidence, the fraction that is true and the count in each tenth of confidence that has any."""
    confidence, is_true = verdicts.confidence[verdicts.counts], verdicts.truth_index[verdicts.counts] >= 0
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(0, _CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    filled = counts > 0
    means = (np.bincount(bins, values)[filled] / counts[filled] for values in (confidence, is_true))
    return next(means), next(means), counts[filled]


def _is_found(verdicts: Verdicts, thresholds: Thresholds) -> NDArray[np.bool_]:
    return _finder_confidence(verdicts) >= thresholds[verdicts.truths.class_id]


def _finder_confidence(verdicts: Verdicts) -> NDArray[np.float32]:
    """Return, for each label, the confidence of the detection that found it; -1 for none."""
    confidence = np.full(len(verdicts.truths.xyxy), -1, np.float32)
    is_true = verdicts.truth_index >= 0
    confidence[verdicts.truth_index[is_true]] = verdicts.confidence[is_true]
    return confidence


def _false_rows(
    verdicts: Verdicts, thresholds: Thresholds
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return the rows of the false detections, best first, with the label of any class that each overlaps most."""
    rows = np.flatnonzero(
        verdicts.counts & (verdicts.confidence >= thresholds[verdicts.class_id]) & (verdicts.truth_index < 0)
    )
    truths = verdicts.truths
    nearest, overlap, _ = best_overlaps(verdicts.xyxy[rows], verdicts.image_index[rows], truths, truths.image_index)
    return rows, nearest, overlap


def confusion_matrix(verdicts: Verdicts, thresholds: Thresholds, class_count: int) -> NDArray[np.int64]:
    """Return (K + 1, K + 1) counts, labels down and detections across; the last of each stands for nothing.

    Each label counts once: as found, else as the class of the best detection on it, else as missed.
    """
    truths = verdicts.truths
    outcome = np.where(_is_found(verdicts, thresholds), truths.class_id, class_count)
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for row, label, overlap in zip(*_false_rows(verdicts, thresholds), strict=True):
        if (
            overlap >= _MATCH_IOU
            and outcome[label] == class_count
            and not truths.difficult[label]
            and truths.class_id[label] != verdicts.class_id[row]
        ):
            outcome[label] = verdicts.class_id[row]
        else:
            matrix[class_count, verdicts.class_id[row]] += 1
    np.add.at(matrix, (truths.class_id[~truths.difficult], outcome[~truths.difficult]), 1)
    return matrix


def by_size(verdicts: Verdicts, thresholds: Thresholds) -> list[SizeBand]:
    """Return recall and precision in up to five bands that each hold about as many labels."""
    scored = ~verdicts.truths.difficult
    size = verdicts.truths.size[scored]
    if not len(size):
        return []
    edges = np.unique(np.percentile(size, np.linspace(0, 100, _SIZE_BINS + 1)).round())
    edges = edges.repeat(2) if len(edges) == 1 else edges
    band = np.digitize(size, edges[1:-1])
    is_found = _is_found(verdicts, thresholds)[scored]
    false_rows = _false_rows(verdicts, thresholds)[0]
    false_band = np.digitize(np.sqrt(area(verdicts.xyxy[false_rows])), edges[1:-1])
    bands = []
    for index in np.unique(band).tolist():
        boxes, hits, false = (
            int((band == index).sum()),
            int(is_found[band == index].sum()),
            int((false_band == index).sum()),
        )
        precision = hits / (hits + false) if hits + false else float("nan")
        bands.append(SizeBand(float(edges[index]), float(edges[index + 1]), boxes, hits / boxes, precision))
    return bands


def false_detections(verdicts: Verdicts, thresholds: Thresholds) -> list[Mistake]:
    """Return every false detection with its cause, the most confident first."""
    truths, (rows, nearest, overlap) = verdicts.truths, _false_rows(verdicts, thresholds)
    stride = len(thresholds)
    own_keys = verdicts.image_index[rows] * stride + verdicts.class_id[rows]
    own, own_overlap, _ = best_overlaps(
        verdicts.xyxy[rows], own_keys, truths, truths.image_index * stride + truths.class_id
    )
    is_found, mistakes = _is_found(verdicts, thresholds), []
    for index, row in enumerate(rows.tolist()):
        is_taken = own[index] >= 0 and is_found[own[index]]
        if own_overlap[index] >= _MATCH_IOU or (is_taken and _are_nested(verdicts.xyxy[row], truths.xyxy[own[index]])):
            cause, label, iou = Cause.DUPLICATE, own[index], own_overlap[index]
        elif overlap[index] >= _MATCH_IOU:
            cause, label, iou = Cause.WRONG_CLASS, nearest[index], overlap[index]
        elif own_overlap[index] >= _NEAR_IOU and not is_taken:
            cause, label, iou = Cause.LOOSE_BOX, own[index], own_overlap[index]
        else:
            cause, label, iou = Cause.FALSE_ALARM, nearest[index] if overlap[index] >= _NEAR_IOU else -1, overlap[index]
        place = int(verdicts.image_index[row]), verdicts.xyxy[row]
        mistakes.append(
            Mistake(cause, *place, int(verdicts.class_id[row]), float(verdicts.confidence[row]), int(label), float(iou))
        )
    return mistakes


def _are_nested(first: NDArray[np.float32], second: NDArray[np.float32]) -> bool:
    return bool(intersection(first[None], second[None])[0, 0] >= _NESTED * area(np.stack([first, second])).min())


def misses(verdicts: Verdicts, thresholds: Thresholds) -> list[Mistake]:
    """Return every missed label, the least confident first; among equals the largest, which should be easiest."""
    truths, confidence = verdicts.truths, _finder_confidence(verdicts)
    missed = np.flatnonzero(~_is_found(verdicts, thresholds) & ~truths.difficult)
    return [
        Mistake(
            Cause.MISS,
            int(truths.image_index[i]),
            truths.xyxy[i],
            int(truths.class_id[i]),
            max(float(confidence[i]), 0),
            i,
            0,
        )
        for i in missed[np.lexsort((-truths.size[missed], confidence[missed]))].tolist()
    ]
