"""Turn a labelled set into a fair test of one model: the model's classes, and none of its training pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_export.data.class_names import match_names
from edge_export.data.dataset import Dataset, Sample
from edge_export.data.identity import fingerprints, seen_before
from edge_export.data.records import UNNAMED
from edge_runtime.detector import Detector
from edge_runtime.errors import EdgeError


@dataclass(frozen=True)
class FairTest:
    """Pictures whose class ids are a model's."""

    dataset: Dataset
    left_out: int | None  # training pictures that were removed; None if the model does not record them
    other_classes: tuple[str, ...]  # labelled, but unknown to the model


def fair_test(detector: Detector, dataset: Dataset) -> FairTest:
    """Match classes by name and remove the pictures that `detector` trained on; none may remain."""
    classes = tuple(detector.classes)
    ids = _class_ids(dataset.classes, classes)
    left_out = None
    if len(detector.trained_on):
        seen = seen_before(fingerprints(dataset), np.asarray(detector.trained_on, np.uint64))
        dataset, left_out = dataset.subset(np.flatnonzero(~seen).tolist()), int(seen.sum())
    samples = tuple(_renumbered(sample, ids, len(classes)) for sample in dataset.samples)
    others = tuple(name for name, index in zip(dataset.classes, ids, strict=True) if index < 0)
    return FairTest(replace(dataset, classes=classes, samples=samples), left_out, others)


def _class_ids(names: Sequence[str], classes: Sequence[str]) -> list[int]:
    ids = match_names(names, classes)
    if max(ids, default=-1) >= 0:
        return ids
    if len(names) == len(classes) == 1 and {names[0], classes[0]} & UNNAMED:
        return [0]  # one side comes from a format that names no class
    raise EdgeError(f"the model knows {', '.join(classes)}, but the data has only {', '.join(names)}")


def _renumbered(sample: Sample, ids: list[int], class_count: int) -> Sample:
    class_id = np.array(ids, np.int64)[sample.class_id]
    keep = class_id >= 0
    labelled = frozenset(new for old, new in enumerate(ids) if new >= 0 and sample.labels(old))
    return replace(
        sample,
        xyxy=sample.xyxy[keep],
        class_id=class_id[keep],
        difficult=sample.difficult[keep],
        crowd=sample.crowd[keep],
        truncated=sample.truncated[keep],
        pose=tuple(pose for pose, kept in zip(sample.pose, keep, strict=True) if kept),
        labelled=None if len(labelled) == class_count else labelled,
    )
