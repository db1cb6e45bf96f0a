"""The models that can label pictures: any that `edge_runtime.load` opens, and zero-shot detectors."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from edge_export.data.class_names import match_names
from edge_export.teacher.cuts import DOUBTFUL, Cuts, FixedCuts
from edge_runtime import Detections, Detector, EdgeError, load
from edge_runtime.detector import BUNDLED

# OWLv2 and Grounding DINO score higher in their papers, but need several times the arithmetic for a picture.
DEFAULT_TEACHER = "google/owlvit-base-patch32"


class Teacher(Protocol):
    """Proposes boxes for some names. Several threads may share one."""

    def propose(self, pixels: NDArray[np.uint8]) -> Detections:
        """Return the likely and the doubtful boxes in a BGR picture. Class ids count the names."""

    def choose_cuts(self, proposals: Sequence[Detections]) -> Cuts:
        """Return what its scores mean for each name, given its proposals in all pictures."""


class DetectorTeacher:
    """A trained detector. Its confidences are calibrated, so its own thresholds are the cuts."""

    def __init__(self, detector: Detector, names: Sequence[str]) -> None:
        self._detector, self._ids = detector, match_names(names, detector.classes)
        if -1 in self._ids:
            missing = names[self._ids.index(-1)]
            raise EdgeError(f"the teacher has no class {missing!r}; its classes are {', '.join(detector.classes)}")
        self._thresholds = detector.thresholds()[self._ids]

    def propose(self, pixels: NDArray[np.uint8]) -> Detections:
        """Search at the best effort."""
        found = self._detector.detect(pixels, DOUBTFUL * float(self._thresholds.min()), effort="best")
        rows, name_ids = np.nonzero(found.class_id[:, None] == self._ids)
        return Detections(found.xyxy[rows], found.confidence[rows], name_ids)

    def choose_cuts(self, proposals: Sequence[Detections]) -> Cuts:
        """Return the detector's thresholds."""
        return FixedCuts(self._thresholds)


def open_teacher(teacher: str | Detector, names: Sequence[str]) -> Teacher:
    """Open a detector, a model file, a bundled model, a folder that transformers saved, or a model of the hub."""
    if not isinstance(teacher, str):
        return DetectorTeacher(teacher, names)
    if (
        teacher.lower().endswith((".edge", ".onnx"))
        or Path(teacher).is_file()
        or (BUNDLED / f"{teacher}.edge").is_file()
    ):
        return DetectorTeacher(load(teacher), names)
    from edge_export.teacher.zero_shot import ZeroShotTeacher

    return ZeroShotTeacher(teacher, names)
