"""Says in words which labels the context changed, and why."""

from __future__ import annotations

from collections.abc import Sequence

from ..detections import Detections
from ..errors import EdgeError


def explain(labelled: Detections, classes: Sequence[str]) -> list[str]:
    """Return a line for each box whose label the others changed, given the whole result of `Detector.classify`."""
    if "changed_by" not in labelled.data or (labelled.data["changed_by"] >= len(labelled)).any():
        raise EdgeError("explain needs the whole result of classify, with no box taken out")
    names, lines = [classes[class_id] for class_id in labelled.class_id], []
    for row, (alone, causes) in enumerate(
        zip(labelled.data["class_id_alone"], labelled.data["changed_by"], strict=True)
    ):
        if alone != labelled.class_id[row]:
            because = ", ".join(f"{names[cause]} (box {cause})" for cause in causes if cause >= 0)
            lines.append(f"box {row}: {classes[alone]} -> {names[row]}, because of {because or 'all the others'}")
    return lines
