"""What a data set lacks, and what to add."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from edge_export.data.box_table import BoxTable
from edge_export.data.dataset import Dataset
from edge_export.data.notes import Kind
from edge_runtime.boxes import area

# Where advice starts: stricter limits catch more weak sets, and nag about more sound ones.
FEW_TEST_BOXES = 20
_FEW_TRAINING_BOXES = 50
_SMALL_SIDE = 12
_CROP_FRACTION = 0.7


def advise(dataset: Dataset, boxes: BoxTable) -> list[str]:
    """Return sentences that each name a weakness and its remedy."""
    advice = []
    samples, notes = dataset.samples, dataset.notes
    test_split = "test" if any("test" in sample.splits for sample in samples) else "val"
    tests = np.array([test_split in sample.splits for sample in samples])
    trains = ~tests | np.array(["train" in sample.splits for sample in samples])

    def scarce(pictures: np.ndarray, floor: int) -> str:
        ids = boxes.class_id[pictures[boxes.image_index] & ~boxes.difficult]
        counts = np.bincount(ids, minlength=len(dataset.classes))
        return _some(f"{name} ({count})" for name, count in zip(dataset.classes, counts, strict=True) if count < floor)

    if trains.any() and (names := scarce(trains, _FEW_TRAINING_BOXES)):
        advice.append(f"Under {_FEW_TRAINING_BOXES} training boxes: {names}. Label more, in varied places and light.")
    if tests.any() and (names := scarce(tests, FEW_TEST_BOXES)):
        advice.append(f"Under {FEW_TEST_BOXES} {test_split} boxes: {names}. Their AP will be rough; label more.")
    if not tests.any() and not dataset.split:
        advice.append(
            "There is no test split. `train` reports accuracy on pictures that it holds back; for an "
            "independent figure, put pictures from another day in a folder named test."
        )
    if notes.of(Kind.LEAK):
        advice.append("Some test pictures are also training pictures. `eval` leaves them out; replace them.")
    if len(notes.of(Kind.UNLABELLED_BACKGROUND)) > 0.2 * len(samples):
        advice.append(
            "Many pictures have no label file, which YOLO takes as having no objects. "
            "If they are simply not labelled yet, move them out of the set."
        )
    if notes.of(Kind.ASSUMED_UPRIGHT):
        advice.append("Some photos carry an EXIF rotation. Check with --draw that their boxes frame the objects.")

    picture_area = np.array([sample.width * sample.height for sample in samples], np.float64)
    covered = np.bincount(boxes.image_index, area(boxes.xyxy), len(samples)) / picture_area
    largest = np.zeros(len(samples))
    np.maximum.at(largest, boxes.image_index, area(boxes.xyxy))
    if np.mean(largest / picture_area > _CROP_FRACTION) > 0.9:
        advice.append(
            "Objects fill their pictures. Add whole scenes, or pictures without them in a folder named negatives."
        )
    elif (covered > 0).all() and len(samples) < 300:
        advice.append(
            "Every picture has an object. Pictures of the same places without any, in a folder named "
            "negatives, reduce false alarms."
        )
    sides = (boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]).min(axis=1)
    if len(sides) and (small := np.mean(sides < _SMALL_SIDE)) > 0.05:
        advice.append(
            f"{small:.0%} of the boxes have a side under {_SMALL_SIDE} pixels. Move closer or use larger pictures."
        )
    return advice


def _some(items: Iterable[str], most: int = 10) -> str:
    listed = list(items)
    return ", ".join(listed[:most]) + (f" and {len(listed) - most} more" if len(listed) > most else "")
