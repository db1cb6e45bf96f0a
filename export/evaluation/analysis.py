"""Where a model goes wrong: calibration, confusions, object sizes, and the worst single errors."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_export.evaluation.metrics import Verdicts, best_overlaps
from edge_runtime.boxes import area

_CALIBRATION_BINS = 10
_SIZE_BINS = 5
_MATCH_IOU = 0.5
_NEAR_IOU = 0.1


class SizeBand(NamedTuple):
    """Accuracy among objects whose size, the square root of the area, is in a range of pixels."""

    low: float
    high: float
    boxes: int
    recall: float
    precision: float  # NaN where nothing of this size was reported


class Mistake(NamedTuple):
    """A false alarm or a miss."""

    image_index: int
    xyxy: NDArray[np.float32]
    class_id: int
    confidence: float  # for a miss, of the detection that would have found it; 0 for none
    rival_id: int  # the class of the label under a false alarm; -1 for none
    overlap: float  # the IoU with that label


def calibration(verdicts: Verdicts) -> tuple[NDArray[np.float64], NDArray[np.float64], NDArray[np.int64]]:
    """Return the mean confidence, the share that is true and the count in each tenth of confidence that has any."""
    confidence, is_true = verdicts.confidence[verdicts.counts], verdicts.truth_index[verdicts.counts] >= 0
    bins = (confidence * _CALIBRATION_BINS).astype(int).clip(0, _CALIBRATION_BINS - 1)
    counts = np.bincount(bins)
    filled = counts > 0
    means = (np.bincount(bins, values)[filled] / counts[filled] for values in (confidence, is_true))
    return next(means), next(means), counts[filled]


def _reported(verdicts: Verdicts, threshold: float) -> NDArray[np.bool_]:
    return verdicts.counts & (verdicts.confidence >= np.float32(threshold))


def _finder_confidence(verdicts: Verdicts) -> NDArray[np.float32]:
    """Return, for each label, the confidence of the detection that found it; -1 for none."""
    confidence = np.full(len(verdicts.truths.xyxy), -1, np.float32)
    is_true = verdicts.truth_index >= 0
    confidence[verdicts.truth_index[is_true]] = verdicts.confidence[is_true]
    return confidence


def _false_alarms(
    verdicts: Verdicts, threshold: float
) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Return the rows of the false alarms, best first, with the label of any class that each overlaps most."""
    rows = np.flatnonzero(_reported(verdicts, threshold) & (verdicts.truth_index < 0))
    truths = verdicts.truths
    nearest, overlap, _ = best_overlaps(verdicts.xyxy[rows], verdicts.image_index[rows], truths, truths.image_index)
    return rows, nearest, overlap


def confusion_matrix(verdicts: Verdicts, threshold: float, class_count: int) -> NDArray[np.int64]:
    """Return (K + 1, K + 1) counts, labels down and detections across; the last of each stands for nothing.

    Each label counts once: as found, else as the class of the best detection on it, else as missed.
    """
    truths = verdicts.truths
    outcome = np.where(_finder_confidence(verdicts) >= np.float32(threshold), truths.class_id, class_count)
    matrix = np.zeros((class_count + 1, class_count + 1), np.int64)
    for row, label, overlap in zip(*_false_alarms(verdicts, threshold), strict=True):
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


def by_size(verdicts: Verdicts, threshold: float) -> list[SizeBand]:
    """Return recall and precision in up to five bands that each hold about as many labels."""
    scored = ~verdicts.truths.difficult
    size = verdicts.truths.size[scored]
    if not len(size):
        return []
    edges = np.unique(np.percentile(size, np.linspace(0, 100, _SIZE_BINS + 1)).round())
    edges = edges.repeat(2) if len(edges) == 1 else edges
    band = np.digitize(size, edges[1:-1])
    is_found = _finder_confidence(verdicts)[scored] >= np.float32(threshold)
    false_rows = _false_alarms(verdicts, threshold)[0]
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


def worst_false_alarms(verdicts: Verdicts, threshold: float, count: int) -> list[Mistake]:
    """Return the most confident false detections."""
    return [
        Mistake(
            int(verdicts.image_index[row]),
            verdicts.xyxy[row],
            int(verdicts.class_id[row]),
            float(verdicts.confidence[row]),
            int(verdicts.truths.class_id[label]) if overlap >= _NEAR_IOU else -1,
            float(overlap),
        )
        for row, label, overlap in zip(*(values[:count] for values in _false_alarms(verdicts, threshold)), strict=True)
    ]


def worst_misses(verdicts: Verdicts, threshold: float, count: int) -> list[Mistake]:
    """Return the missed labels with the least confidence; among equals the largest, which should be easiest."""
    truths, confidence = verdicts.truths, _finder_confidence(verdicts)
    missed = np.flatnonzero((confidence < np.float32(threshold)) & ~truths.difficult)
    return [
        Mistake(
            int(truths.image_index[i]), truths.xyxy[i], int(truths.class_id[i]), max(float(confidence[i]), 0), -1, 0
        )
        for i in missed[np.lexsort((-truths.size[missed], confidence[missed]))][:count]
    ]
