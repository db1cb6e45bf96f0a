"""labelme JSON, one file a picture, as AnyLabeling and X-AnyLabeling also write it."""

from __future__ import annotations

import math

from edge_export.data.formats.shapes import turned_ellipse
from edge_export.data.notes import Kind
from edge_export.data.parsing import Json, class_name, declared_size, flag, json_objects, json_points
from edge_export.data.records import Box, LabelFile, Record, enclose
from edge_runtime.errors import EdgeError
from edge_runtime.label_writers import is_draft

CLASSES_KEY = "labelledClasses"  # `train --find` adds the names that it looked for, and labelme keeps them
_WITHOUT_AREA = ("point", "points", "line", "linestrip")
_RESERVED_LABELS = ("__ignore__", "_background_")  # labelme's segmentation examples paint these


def read(document: Json, file: LabelFile) -> None:
    """Read a document with "shapes"."""
    file.format, file.per_picture = "labelme", True
    reference = document.get("imagePath")
    size = declared_size(document.get("imageWidth"), document.get("imageHeight"))
    record = Record(
        reference if isinstance(reference, str) else "", size=size, embedded=bool(document.get("imageData"))
    )
    file.records.append(record)
    file.is_draft = is_draft(document)
    groups: dict[tuple[str, int], int] = {}
    for position, shape in enumerate(json_objects(document["shapes"], "shapes"), 1):
        kind = shape.get("shape_type") or "polygon"
        if kind in _WITHOUT_AREA or shape.get("label") in _RESERVED_LABELS:
            file.note(Kind.NOT_A_BOX, 0, f"shape {position}")
            continue
        try:
            box = _box(shape, kind)
        except EdgeError as error:
            file.refuse(record, 0, f"shape {position}: {error}")
            continue
        # Polygons with one label and group are the visible pieces of one object.
        group, index = shape.get("group_id"), len(record.boxes)
        if kind == "polygon" and isinstance(group, int):
            index = groups.setdefault((box.name, group), index)
        if index == len(record.boxes):
            record.boxes.append(box)
        else:
            piece = record.boxes[index]
            xs, ys = (box.x0, box.x1, piece.x0, piece.x1), (box.y0, box.y1, piece.y0, piece.y1)
            record.boxes[index] = enclose(box.name, xs, ys)
    if isinstance(declared := document.get(CLASSES_KEY), list):
        file.classes = tuple(dict.fromkeys([*map(class_name, declared), *(box.name for box in record.boxes)]))


def _box(shape: Json, kind: object) -> Box:
    name = class_name(shape.get("label"))
    xs, ys = json_points(shape.get("points"))
    if kind == "circle" and len(xs) == 2:  # the centre and a point on the rim
        radius = math.hypot(xs[1] - xs[0], ys[1] - ys[0])
        box = turned_ellipse(name, (xs[0], ys[0]), (radius, radius))
    else:
        box = enclose(name, xs, ys)
    flags = shape.get("flags")
    return box._replace(difficult=flag(shape.get("difficult") or (isinstance(flags, dict) and flags.get("difficult"))))
