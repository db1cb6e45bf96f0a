"""Learns how far the boxes of different objects overlap, so that `detect` can tell when two boxes are one object."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge_runtime.boxes import area, intersection, iou
from edge_runtime.native import kernels

from .data import Dataset

# Lower limits count fewer objects twice, and lose more of those that really overlap.
QUANTILE = 0.99  # of a class's boxes, whose overlaps are taken to be real; the rest may be slips in the labels
MARGIN = 0.1003  # above that, since found boxes fit less well than labels. Not round: boxes on a grid would tie.
LEAST_IOU, LEAST_INSIDE = 0.4503, 0.7503
MOST_BOXES = 1000  # of a picture, which bounds the time


def learn_duplicate_limits(dataset: Dataset) -> NDArray[np.float32]:
    """Return Model.duplicate_limits."""
    classes, most_ratio = len(dataset.classes), kernels("detect").CONSTANTS["nested_sides"]
    labelled_together = np.eye(classes, dtype=bool)
    by_class: list[list[NDArray[np.float32]]] = [[np.zeros((1, classes), np.float32)] for _ in range(classes)]
    for sample in dataset.samples:
        labelled = np.array([sample.labels(class_id) for class_id in range(classes)])
        labelled_together |= labelled[:, None] & labelled
        boxes, ids = sample.xyxy[~sample.difficult][:MOST_BOXES], sample.class_id[~sample.difficult][:MOST_BOXES]
        sides = boxes[:, 2:] - boxes[:, :2]
        is_like = (sides[:, None] <= most_ratio * sides).all(axis=2)
        inside = intersection(boxes, boxes) / np.minimum.outer(area(boxes), area(boxes)) * (is_like & is_like.T)
        overlaps = np.where(ids[:, None] == ids, inside, iou(boxes, boxes))
        overlaps[(ids[:, None] == ids) & np.tri(len(ids), dtype=bool)] = 0  # each pair of a class counts once
        highest = np.zeros((classes, len(ids)), np.float32)  # of each box with any box of each class
        np.maximum.at(highest, ids, overlaps)
        for class_id in np.unique(ids):
            by_class[class_id].append(highest.T[ids == class_id])
    usual = np.array([np.quantile(np.concatenate(rows), QUANTILE, axis=0) for rows in by_class])
    limits = np.clip(np.maximum(usual, usual.T) + MARGIN, np.where(np.eye(classes), LEAST_INSIDE, LEAST_IOU), 1)
    # Where no set labels both classes, nothing says that an object cannot be both.
    return np.where(labelled_together & (limits < 0.9), limits, 1).astype(np.float32)
