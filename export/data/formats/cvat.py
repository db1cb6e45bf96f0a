"""CVAT XML 1.1, for images and for video."""

from __future__ import annotations

import math

from edge_export.data.formats.shapes import cvat_box, turned_ellipse
from edge_export.data.notes import Kind
from edge_export.data.parsing import Element, class_name, declared_size, flag, number
from edge_export.data.records import Box, LabelFile, Record, enclose
from edge_export.data.splits import split_of_name
from edge_runtime.errors import EdgeError

_WITH_AREA = ("box", "polygon", "ellipse", "mask", "cuboid")


def read(root: Element, file: LabelFile) -> None:
    """Read an <annotations> element."""
    file.format = "CVAT"
    for image in root.iterchildren("image"):
        subset = image.get("subset", "")
        # A project's export files each subset's pictures under images/SUBSET/, where names may repeat.
        reference = "/".join(filter(None, (subset, image.get("name"))))
        size = declared_size(image.get("width"), image.get("height"))
        record = Record(reference, size=size, line=image.sourceline or 0, split=split_of_name(subset))
        file.records.append(record)
        for shape in image:
            _add(shape, shape.get("label"), record, file)

    frames: dict[str, Record] = {}
    size = declared_size(root.findtext("meta//original_size/width"), root.findtext("meta//original_size/height"))
    for track in root.iterchildren("track"):
        for shape in track:
            if shape.get("frame") is not None and not flag(shape.get("outside")):
                name = "frame_" + shape.get("frame", "").zfill(6)
                record = frames.setdefault(name, Record(name, size=size, line=shape.sourceline or 0))
                _add(shape, track.get("label"), record, file)
    file.records += frames.values()

    declared = [class_name(name.text) for name in root.iterfind("meta//labels/label/name")]
    used = [box.name for record in file.records for box in record.boxes]
    file.classes = tuple(dict.fromkeys(declared + used)) if declared else None


def _add(shape: Element, label: str | None, record: Record, file: LabelFile) -> None:
    line = shape.sourceline or 0
    if shape.tag not in _WITH_AREA:
        if shape.tag != "tag":
            file.note(Kind.NOT_A_BOX, line, f"<{shape.tag!s}>")
        return
    try:
        box = _box(shape, class_name(label))
    except EdgeError as error:
        file.refuse(record, line, error)
        return
    marks = {item.get("name", "").lower() for item in shape.iterchildren("attribute") if flag(item.text)}
    crowd = not marks.isdisjoint(("is_crowd", "iscrowd"))
    record.boxes.append(Box(*box[:5], line, crowd or "difficult" in marks, crowd, "truncated" in marks))


def _box(shape: Element, name: str) -> Box:
    def values(*keys: str) -> list[float]:
        return [number(shape.get(key), key) for key in keys]

    if shape.tag == "box":
        x0, y0, x1, y1 = values("xtl", "ytl", "xbr", "ybr")
        return cvat_box(name, (x0, y0, x1 - x0, y1 - y0), shape.get("rotation"))
    if shape.tag == "ellipse":
        x, y, radius_x, radius_y = values("cx", "cy", "rx", "ry")
        return turned_ellipse(name, (x, y), (radius_x, radius_y), math.radians(number(shape.get("rotation") or 0)))
    if shape.tag == "mask":
        x, y, width, height = values("left", "top", "width", "height")
        return Box(name, x, y, x + width, y + height)
    if shape.tag == "cuboid":
        corners = [f"{corner}{face}" for corner in ("tl", "bl", "tr", "br") for face in (1, 2)]
        return enclose(name, values(*("x" + c for c in corners)), values(*("y" + c for c in corners)))
    points = [number(value) for value in shape.get("points", "").replace(";", ",").split(",")]
    if len(points) % 2:
        raise EdgeError('"points" is not a list of x,y pairs; correct or delete this shape')
    return enclose(name, points[0::2], points[1::2])
