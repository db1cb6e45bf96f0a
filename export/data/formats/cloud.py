"""Roboflow's exports for hosted services: IBM Cloud Annotations, SageMaker manifests, PaliGemma and Florence-2."""

from __future__ import annotations

import re
from functools import partial

from edge_export.data.parsing import Json, class_name, json_numbers, json_objects
from edge_export.data.records import Box, LabelFile

_PALIGEMMA_BOX = re.compile(r"<loc(\d{4})><loc(\d{4})><loc(\d{4})><loc(\d{4})>([^;<]*)")
_FLORENCE_BOX = re.compile(r"([^<>]{0,999})<loc_(\d{1,4})><loc_(\d{1,4})><loc_(\d{1,4})><loc_(\d{1,4})>")


def is_cloud_annotations(document: Json) -> bool:
    """Whether a JSON object is IBM's _annotations.json."""
    return document.get("type") == "localization" and isinstance(document.get("annotations"), dict)


def read_cloud_annotations(document: Json, file: LabelFile) -> None:
    """Read corners as fractions, by picture."""
    file.format = "Cloud Annotations"

    def box(item: Json) -> Box:
        x0, y0, x1, y1 = json_numbers(item, "x", "y", "x2", "y2")
        return Box(class_name(item.get("label")), x0, y0, x1, y1)

    for picture, boxes in document["annotations"].items():
        file.add_record(picture, json_objects(boxes, picture), box).fractions = True


def read_lines(entries: list[Json], file: LabelFile) -> None:
    """Read JSON lines of one picture each; `file.format` stays empty for those about something else."""
    for entry in entries:
        prompt = str(entry.get("prefix"))
        if "source-ref" in entry:
            _read_manifest_entry(entry, file)
        elif prompt == "<OD>" or prompt.startswith("detect "):
            file.format = "JSON lines"
            pattern, box = (_FLORENCE_BOX, _florence_box) if prompt == "<OD>" else (_PALIGEMMA_BOX, _paligemma_box)
            file.add_record(entry.get("image"), pattern.findall(str(entry.get("suffix"))), box).fractions = True


def _read_manifest_entry(entry: Json, file: LabelFile) -> None:
    """The boxes are under the labelling job's name, and their class names under that name and "-metadata"."""
    for job, labels in entry.items():
        metadata = entry.get(f"{job}-metadata")
        names = metadata.get("class-map") if isinstance(metadata, dict) else None
        if isinstance(labels, dict) and "annotations" in labels and isinstance(names, dict):
            file.format = "JSON lines"
            boxes = json_objects(labels["annotations"], "annotations")
            file.add_record(entry["source-ref"], boxes, partial(_manifest_box, names))


def _manifest_box(names: Json, item: Json) -> Box:
    x, y, width, height = json_numbers(item, "left", "top", "width", "height")
    return Box(class_name(names.get(str(item.get("class_id")))), x, y, x + width, y + height)


def _paligemma_box(fields: tuple[str, ...]) -> Box:
    y0, x0, y1, x1 = (int(field) / 1024 for field in fields[:4])
    return Box(class_name(fields[4]), x0, y0, x1, y1)


def _florence_box(fields: tuple[str, ...]) -> Box:
    x0, y0, x1, y1 = (int(field) / 1000 for field in fields[1:])
    return Box(class_name(fields[0]), x0, y0, x1, y1)
