"""Training pictures and boxes, in the forms that the learners read."""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.orientation import AS_IT_IS, Orientation
from edge_runtime.boxes import area, intersection, iou
from edge_runtime.model.parts import OBJECT_SIZE, SurfaceClassifier
from edge_runtime.native import kernels
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Floats

MOST_BOXES = 1200  # of a class: time and memory against variety
SMALLEST_BOX = 4  # pixels a side


def labeller_of(
    pixels: NDArray[np.uint8], orientation: Orientation = AS_IT_IS, surfaces: SurfaceClassifier | None = None
) -> Labeller:
    """Load a picture into the runtime's own kernels."""
    return Labeller(kernels("detect").Image(orientation.array(pixels)), surfaces)


def read_for(sample: Sample, size: float, wanted: float = OBJECT_SIZE) -> tuple[NDArray[np.uint8], float]:
    """Return a picture in which objects of `size` keep `wanted` pixels, and its pixels per original pixel."""
    pixels = sample.read(math.ceil(max(sample.width, sample.height) * min(1, wanted / size)))
    return pixels, pixels.shape[1] / sample.width


def usable(sample: Sample) -> NDArray[np.bool_]:
    """Which of a picture's boxes can be learned from."""
    return ~sample.difficult & ((sample.xyxy[:, 2:] - sample.xyxy[:, :2]).min(axis=1) >= SMALLEST_BOX)


def best_overlap(sample: Sample, xyxy: NDArray[np.floating], class_id: int, counted: bool = False) -> Floats:
    """Return each box's highest IoU with a truth of the class. It is 1 where nobody knows what is there.

    With `counted`, only truths that are scored take part, and nothing is unknown.
    """
    own = sample.class_id == class_id
    overlap = iou(xyxy, sample.xyxy[own & ~(sample.difficult & counted)]).max(axis=1, initial=0)
    if counted:
        return overlap
    in_crowd = intersection(xyxy, sample.xyxy[own & sample.crowd]).max(axis=1, initial=0) > area(xyxy) / 2
    return np.where(in_crowd | (not sample.labels(class_id)), 1.0, overlap)


@dataclass(frozen=True, eq=False)
class Example:
    """One object, cut out in grey with enough surroundings for any window on it."""

    class_id: int
    pixels: NDArray[np.uint8]
    xyxy: Floats  # (1, 4) in `pixels`
    pose: str
    whole: bool  # not truncated

    @property
    def log_aspect(self) -> float:
        left, top, right, bottom = self.xyxy[0]
        return math.log((right - left) / (bottom - top))

    def seen(self, orientation: Orientation) -> tuple[Labeller, Floats]:
        """Return the cut-out in this orientation, and the (1, 4) box in it."""
        return labeller_of(self.pixels, orientation), orientation.boxes(self.xyxy, *self.pixels.shape[::-1])


def choose_boxes(dataset: Dataset, rng: np.random.Generator) -> list[tuple[Sample, NDArray[np.int64]]]:
    """Return the pictures to learn from, each with its rows to learn: at most MOST_BOXES of a class."""
    taken = np.zeros(len(dataset.classes), int)
    fraction = MOST_BOXES / np.maximum(dataset.box_counts(), 1)
    chosen = []
    for index in rng.permutation(len(dataset.samples)):
        sample = dataset.samples[index]
        lucky = rng.random(len(sample.class_id)) < fraction[sample.class_id]
        rows = np.flatnonzero(usable(sample) & (lucky | (taken[sample.class_id] == 0)))
        if len(rows):
            np.add.at(taken, sample.class_id[rows], 1)
            chosen.append((sample, rows))
    return chosen


def cut_examples(sample: Sample, rows: NDArray[np.int64]) -> list[Example]:
    """Cut these boxes out of their picture."""
    pixels, zoom = read_for(sample, math.sqrt(area(sample.xyxy[rows]).min()))
    octaves = [cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY)]
    examples = []
    for row in rows:
        box = sample.xyxy[row].astype(np.float64) * zoom
        octave = 0
        while math.sqrt(area(box[None])[0]) >= 2.2 * OBJECT_SIZE and min(octaves[octave].shape) >= 4:
            if len(octaves) == octave + 1:
                octaves.append(cv2.resize(octaves[-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA))
            octave, box = octave + 1, box / 2
        margin = 0.65 * math.sqrt(area(box[None])[0]) + 0.15 * (box[2:] - box[:2])
        height, width = octaves[octave].shape
        left, top = np.clip(box[:2] - margin, 0, (width - 1, height - 1)).astype(int)
        right, bottom = np.ceil(box[2:] + margin).astype(int)
        cut = np.array(octaves[octave][top:bottom, left:right], np.uint8)
        box_in_cut = box[None] - (left, top, left, top)
        examples.append(
            Example(int(sample.class_id[row]), cut, box_in_cut, sample.pose[row], not sample.truncated[row])
        )
    return examples
