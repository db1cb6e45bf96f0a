"""Apple's CreateML JSON, as Roboflow, labelImg and RectLabel write it."""

from __future__ import annotations

from edge_export.data.parsing import Json, class_name, json_numbers, json_objects
from edge_export.data.records import Box, LabelFile

_PICTURE_KEYS = ("image", "imagefilename", "imageFilename", "path")


def is_entry(item: object) -> bool:
    """Whether a JSON value is one picture's entry."""
    return isinstance(item, dict) and bool(_picture(item)) and isinstance(_annotations(item), list)


def read(entries: list[Json], file: LabelFile) -> None:
    """Read a list of pictures."""
    file.format = "CreateML"
    for entry in entries:
        file.add_record(_picture(entry), json_objects(_annotations(entry), "annotations"), _box)
    file.detect_fractions()


def _picture(entry: Json) -> str:
    return next((entry[key] for key in _PICTURE_KEYS if isinstance(entry.get(key), str)), "")


def _annotations(entry: Json) -> object:
    return entry.get("annotations", entry.get("annotation"))


def _box(annotation: Json) -> Box:
    x, y, width, height = json_numbers(annotation.get("coordinates"), "x", "y", "width", "height")
    return Box(class_name(annotation.get("label")), x - width / 2, y - height / 2, x + width / 2, y + height / 2)
