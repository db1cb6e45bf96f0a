"""Edge Impulse's bounding_boxes.labels and info.labels."""

from __future__ import annotations

from edge_export.data.parsing import Json, class_name, json_numbers, json_objects
from edge_export.data.records import Box, LabelFile
from edge_export.data.splits import split_of_name


def is_document(document: Json) -> bool:
    """Whether a JSON object is either file."""
    files = document.get("files")
    listed = isinstance(files, list) and any(isinstance(entry, dict) and "boundingBoxes" in entry for entry in files)
    return listed or isinstance(document.get("boundingBoxes"), dict)


def read(document: Json, file: LabelFile) -> None:
    """Read either file."""
    file.format = "Edge Impulse"
    if isinstance(by_picture := document.get("boundingBoxes"), dict):
        for picture, boxes in by_picture.items():
            file.add_record(picture, json_objects(boxes, picture), _box)
        return
    for entry in json_objects(document["files"], "files"):
        if "boundingBoxes" in entry:
            record = file.add_record(entry.get("path"), json_objects(entry["boundingBoxes"], "boundingBoxes"), _box)
            record.split = split_of_name(str(entry.get("category")))


def _box(item: Json) -> Box:
    x, y, width, height = json_numbers(item, "x", "y", "width", "height")
    return Box(class_name(item.get("label")), x, y, x + width, y + height)
