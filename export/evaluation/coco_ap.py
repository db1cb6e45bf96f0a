"""Average precision by the COCO rules, for all areas and 100 detections a picture and class.

Unlike VOC, a detection whose best box is taken may fall back on its next best.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.evaluation.metrics import interpolated_precision
from edge_runtime.boxes import area, intersection, iou
from edge_runtime.detections import Detections

# As pycocotools makes them: its figures depend on the last bit of these steps.
IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
_RECALLS = np.linspace(0, 1, 101)
_MOST_DETECTIONS = 100
_FALSE, _TRUE, _IGNORED = 0, 1, 2


def coco_ap(found: Sequence[Detections], dataset: Dataset) -> NDArray[np.float64]:
    """Return (classes, 10) average precisions, one for each of IOU_THRESHOLDS; NaN for a class with no boxes."""
    confidences: list[list[NDArray[np.float32]]] = [[np.empty(0, np.float32)] for _ in dataset.classes]
    outcomes = [[np.empty((len(IOU_THRESHOLDS), 0), np.int8)] for _ in dataset.classes]
    for detections, sample in zip(found, dataset.samples, strict=True):
        order = np.argsort(-detections.confidence, kind="stable")
        for class_id in filter(sample.labels, np.unique(detections.class_id).tolist()):
            rows = order[detections.class_id[order] == class_id][:_MOST_DETECTIONS]
            confidences[class_id].append(detections.confidence[rows])
            outcomes[class_id].append(_match(detections.xyxy[rows], sample, class_id))
    result = np.full((len(dataset.classes), len(IOU_THRESHOLDS)), np.nan)
    for class_id, n_truth in enumerate(dataset.box_counts().tolist()):
        order = np.argsort(-np.concatenate(confidences[class_id]), kind="stable")
        for step, outcome in enumerate(np.hstack(outcomes[class_id])[:, order] if n_truth else ()):
            is_true = outcome[outcome != _IGNORED] == _TRUE
            result[class_id, step] = interpolated_precision(is_true, n_truth, _RECALLS).mean()
    return result


def _match(xyxy: NDArray[np.float32], sample: Sample, class_id: int) -> NDArray[np.int8]:
    """Return the (10, n) outcomes of one picture's detections of one class, best first."""
    outcome = np.full((len(IOU_THRESHOLDS), len(xyxy)), _FALSE, np.int8)
    own = np.flatnonzero(sample.class_id == class_id)[::-1]  # reversed, since the last box wins a tie
    if not len(own):
        return outcome
    boxes, truths = xyxy.astype(np.float64), sample.xyxy[own].astype(np.float64)
    crowd, ignored = sample.crowd[own], sample.difficult[own]
    inside = intersection(boxes, truths) / np.maximum(area(boxes), 1e-12)[:, None]
    overlap = np.where(crowd, inside, iou(boxes, truths))
    free = np.ones((len(IOU_THRESHOLDS), len(own)), bool)
    for row in np.flatnonzero(overlap.max(axis=1) >= IOU_THRESHOLDS[0]):
        eligible = free & (overlap[row] >= IOU_THRESHOLDS[:, None])
        steps = np.flatnonzero(eligible.any(axis=1))
        best = np.where(eligible[steps], overlap[row] + ~ignored, -1).argmax(axis=1)  # a regular box goes first
        outcome[steps, row] = np.where(ignored[best], _IGNORED, _TRUE)
        free[steps, best] = crowd[best]
    return outcome
