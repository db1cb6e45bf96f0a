"""How finely the boost trainer keeps its pictures."""

from __future__ import annotations

import math

import numpy as np

from edge_export.data.dataset import Dataset, Sample
from edge_export.pictures import TILE_SIDE, Picture, load_pictures
from edge_export.run import Run
from edge_runtime.boxes import area

from .shapes import class_boxes

FINEST_OBJECT = 64  # pixels of object size that the verifier can use
USUAL_SIDE = 640  # pictures are not reduced below this


def working_scale(dataset: Dataset) -> float:
    """Return the reduction that still leaves nearly every object of each class as fine as the verifier sees it."""
    classes = np.flatnonzero(dataset.box_counts()).tolist()
    small = min(np.quantile(np.sqrt(area(class_boxes(dataset, class_id))), 0.05) for class_id in classes)
    side = np.median([max(sample.width, sample.height) for sample in dataset.samples if len(sample.xyxy)])
    return float(min(1, max(FINEST_OBJECT / small, USUAL_SIDE / side)))


def working_pictures(dataset: Dataset, scale: float, run: Run) -> list[Picture]:
    """Return the pictures at about the working scale."""
    return load_pictures(dataset.samples, [_own_scale(sample, scale) for sample in dataset.samples], run)


def _own_scale(sample: Sample, scale: float) -> float:
    """A picture much larger than the rest is reduced further if its own objects allow it, or would not fit a tile."""
    boxes, scale = sample.xyxy[~sample.difficult], max(scale, min(1, USUAL_SIDE / max(sample.width, sample.height)))
    if not len(boxes):
        return scale
    fits = TILE_SIDE / max(sample.width, sample.height)
    largest = float((boxes[:, 2:] - boxes[:, :2]).max())
    return min(scale, max(fits, min(FINEST_OBJECT / math.sqrt(area(boxes).min()), 0.8 * TILE_SIDE / largest)))
