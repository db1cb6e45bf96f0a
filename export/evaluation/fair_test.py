"""Turn a labelled set into a fair test of one model: the model's classes, and none of its training pictures."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from edge_export.data.class_names import match_names
from edge_export.data.dataset import Dataset, Sample
from edge_export.data.identity import seen_before
from edge_export.data.records import UNNAMED
from edge_runtime.detector import Detector
from edge_runtime.errors import EdgeError


@dataclass(frozen=True)
class FairTest:
    """Pictures whose class ids are a model's."""

    dataset: Dataset
    training_pictures: tuple[str, ...] | None  # those that were removed; None if the model does not record them
    other_classes: tuple[str, ...]  # labelled, but unknown to the model
    names: tuple[str, ...]  # of the remaining pictures: their paths from the folder that holds them all

    @property
    def left_out(self) -> int | None:
        """How many training pictures were removed."""
        return None if self.training_pictures is None else len(self.training_pictures)


def fair_test(detector: Detector, dataset: Dataset) -> FairTest:
    """Match classes by name and remove the pictures that `detector` trained on; none may remain."""
    classes = tuple(detector.classes)
    ids = _class_ids(dataset.classes, classes)
    others = tuple(name for name, index in zip(dataset.classes, ids, strict=True) if index < 0)
    samples = tuple(_renumbered(sample, ids, len(classes)) for sample in dataset.samples if sample.is_readable())
    dataset = replace(dataset, classes=classes, samples=samples)
    names = _names(dataset)
    if not len(detector.trained_on):
        return FairTest(dataset, None, others, tuple(names))
    seen = seen_before(dataset, np.asarray(detector.trained_on, np.uint64))
    kept = dataset.subset(np.flatnonzero(~seen).tolist())
    return FairTest(kept, tuple(compress(names, seen)), others, tuple(compress(names, ~seen)))


def _names(dataset: Dataset) -> list[str]:
    paths = [sample.source for sample in dataset.samples if isinstance(sample.source, Path)]
    home = os.path.commonpath([*dataset.notes.folders, *(path.parent for path in paths)]) if paths else ""
    return [
        sample.source.relative_to(home).as_posix() if isinstance(sample.source, Path) else f"picture {index}"
        for index, sample in enumerate(dataset.samples)
    ]


def _class_ids(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    ids = match_names(names, classes)
    if not ids or max(ids) >= 0:
        return ids
    if len(names) == len(classes) == 1 and {names[0], classes[0]} & UNNAMED:
        return [0]  # one side comes from a format that names no class
    raise EdgeError(f"the model knows {', '.join(classes)}, but the data has only {', '.join(names)}")


def _renumbered(sample: Sample, ids: list[int], class_count: int) -> Sample:
    class_id = np.array(ids, np.int64)[sample.class_id]
    keep = class_id >= 0
    labelled = frozenset(new for old, new in enumerate(ids) if new >= 0 and sample.labels(old))
    renumbered = replace(
        sample,
        xyxy=sample.xyxy[keep],
        class_id=class_id[keep],
        difficult=sample.difficult[keep],
        crowd=sample.crowd[keep],
        truncated=sample.truncated[keep],
        pose=tuple(pose for pose, kept in zip(sample.pose, keep, strict=True) if kept),
        labelled=None if len(labelled) == class_count or not ids else labelled,
    )
    vars(renumbered)["thumbnail"] = sample.thumbnail  # decoded already
    return renumbered
