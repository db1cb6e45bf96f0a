"""Small square crops of objects and of their surroundings, on which quick decisions about a data set are made."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset
from edge_export.run import Run
from edge_runtime.boxes import area, iou
from edge_runtime.native import kernels

from .views import jitter

BACKGROUND = -1
CELLS = 8
PATCH = 64  # pixels a side, of which the box is the middle half
MOST_PICTURES = 300
OBJECTS_PER_PICTURE = 6


@dataclass(frozen=True, eq=False)
class Crops:
    """Boxes stretched to squares, in random order."""

    patches: NDArray[np.uint8]  # (n, PATCH, PATCH, 3)
    class_id: NDArray[np.int64]  # (n,), or BACKGROUND

    def first(self, count: int, of_background: bool = False) -> Crops:
        """Return at most `count` objects, or backgrounds."""
        rows = np.flatnonzero((self.class_id == BACKGROUND) == of_background)[:count]
        return Crops(self.patches[rows], self.class_id[rows])

    def features(self, turns: int = 0, mirror: bool = False) -> NDArray[np.float32]:
        """Return (n, features): the channels of each box after quarter turns and a mirroring."""
        detect, count = kernels("detect"), len(self.patches)
        changed = np.rot90(self.patches[:, :, ::-1] if mirror else self.patches, turns, axes=(1, 2))
        image, box = detect.Image(), [PATCH / 4] * 2 + [3 * PATCH / 4] * 2
        cells = np.empty((count, CELLS, CELLS, 10), np.float32)
        for row, patch in enumerate(changed):
            image.load(patch)
            cells[row] = detect.crops(image, box, CELLS, CELLS, 0)[0]
        # Layout should count for more than overall brightness and tint.
        return (cells - cells.mean(axis=(1, 2), keepdims=True) / 2).reshape(count, CELLS * CELLS * 10)


def sample_crops(dataset: Dataset, run: Run) -> Crops:
    """Crop some objects from some pictures, rare classes first, and as many boxes that miss them."""
    counts = dataset.box_counts()
    samples = [sample for sample in dataset.samples if not sample.difficult.all()]
    samples = [samples[index] for index in run.random("crops").permutation(len(samples))[:MOST_PICTURES]]

    def cut(index: int) -> tuple[NDArray[np.uint8], NDArray[np.int64]]:
        sample, rng = samples[index], run.random("crop", index)
        rows = np.flatnonzero(~sample.difficult)
        rows = rows[np.argsort(counts[sample.class_id[rows]], kind="stable")[:OBJECTS_PER_PICTURE]]
        objects = sample.xyxy[rows]
        misses = jitter(objects, rng.normal(0, 0.7, (len(rows), 2)), rng.normal(-0.2, 0.4, (len(rows), 1)))
        misses = misses[iou(misses, sample.xyxy).max(axis=1) < 0.35]
        pixels = sample.read(math.ceil(max(sample.width, sample.height) * PATCH / area(objects).min() ** 0.5))
        boxes = np.vstack([objects, misses]) * (pixels.shape[1] / sample.width)
        class_id = np.append(sample.class_id[rows], np.full(len(misses), BACKGROUND))
        return np.stack([_patch(pixels, box) for box in boxes]), class_id

    patches, class_id = map(np.concatenate, zip(*run.map(cut, range(len(samples))), strict=True))
    order = run.random("crop order").permutation(len(patches))
    return Crops(patches[order], class_id[order])


def _patch(pixels: NDArray[np.uint8], box: NDArray[np.floating]) -> NDArray[np.uint8]:
    size = np.maximum(np.rint(2 * (box[2:] - box[:2])), 1).astype(int)
    centre = np.clip((box[:2] + box[2:]) / 2 - 0.5, 0, np.array(pixels.shape[1::-1]) - 1)
    around = cv2.getRectSubPix(pixels, size.tolist(), centre.tolist())
    return np.asarray(cv2.resize(around, (PATCH, PATCH), interpolation=cv2.INTER_AREA))
