"""Datumaro JSON, as CVAT exports it."""

from __future__ import annotations

from edge_export.data.formats.shapes import cvat_box
from edge_export.data.parsing import Json, class_name, json_objects, number
from edge_export.data.records import Box, LabelFile, enclose
from edge_runtime.errors import EdgeError


def is_document(document: Json) -> bool:
    """Whether a JSON object is of this format."""
    return "items" in document and isinstance(document.get("categories"), dict)


def read(document: Json, file: LabelFile) -> None:
    """Read boxes and polygons."""
    file.format = "Datumaro"
    listed = document["categories"].get("label")
    labels = json_objects(listed.get("labels") if isinstance(listed, dict) else None, "labels")
    names = {str(index): class_name(label.get("name")) for index, label in enumerate(labels)}
    file.classes = tuple(dict.fromkeys(names.values()))
    for item in json_objects(document["items"], "items"):
        shapes = [
            shape for shape in json_objects(item.get("annotations"), "annotations") if shape.get("type") != "label"
        ]
        file.add_record(str(item.get("id")), shapes, lambda shape: _box(shape, names))


def _box(shape: Json, names: dict[str, str]) -> Box | None:
    if shape.get("type") not in ("bbox", "polygon", "mask"):
        return None
    name, given = class_name(names.get(str(shape.get("label_id")))), shape.get("bbox") or shape.get("points")
    values = list(map(number, given)) if isinstance(given, list) else []
    if shape["type"] == "polygon" and len(values) > 1:
        return enclose(name, values[0::2], values[1::2])
    if len(values) != 4:
        raise EdgeError('a shape has no "bbox"; export masks as COCO or CVAT XML')
    attributes = shape.get("attributes")
    return cvat_box(name, values, attributes.get("rotation") if isinstance(attributes, dict) else 0)
