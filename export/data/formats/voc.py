"""PASCAL VOC XML, as the devkit, labelImg, CVAT, Label Studio and Roboflow write it, and the XML of MIT's LabelMe."""

from __future__ import annotations

from edge_export.data.formats.shapes import cvat_box, turned_box
from edge_export.data.parsing import Element, class_name, declared_size, flag, number
from edge_export.data.records import Box, LabelFile, Record, enclose
from edge_runtime.errors import EdgeError


def read(root: Element, file: LabelFile) -> None:
    """Read an <annotation> element."""
    file.format, file.per_picture = "VOC", True
    record = Record("")
    file.records.append(record)
    counts_from_0 = root.findtext("owner/name") == "Label Studio"
    for element in root:
        tag = str(element.tag).lower()
        if tag in ("object", "objects"):
            wrapped = element.findall("object") if tag == "objects" else []
            for item in wrapped or ([element] if len(element) else []):
                try:
                    record.boxes += _boxes(item, counts_from_0)
                except EdgeError as error:
                    file.refuse(record, item.sourceline or 0, error)
        elif tag == "filename" or (tag == "path" and not record.reference):
            record.reference = (element.text or "").strip()
        elif tag == "size":
            size = _texts(element)
            record.size = declared_size(size.get("width"), size.get("height"))


def _texts(element: Element) -> dict[str, str | None]:
    return {str(child.tag).lower(): child.text for child in element}


def _boxes(element: Element, counts_from_0: bool) -> list[Box]:
    # Direct children only: a person's <part> elements have names and boxes of their own.
    texts, shape, rotation = {}, None, None
    for child in element:
        tag = str(child.tag).lower()
        if tag == "bndbox" or (tag in ("robndbox", "polygon", "segm") and shape is None):
            shape = child
        elif tag == "attributes":
            rotation = child.findtext("attribute[name='rotation']/value")
        else:
            texts[tag] = child.text
    if flag(texts.get("deleted")):
        return []
    if shape is None:
        raise EdgeError("an <object> has no <bndbox>; draw its box or delete it")
    name, pose = class_name(texts.get("name")), (texts.get("pose") or "").strip().lower()
    x0, y0, x1, y1 = _corners(shape, counts_from_0 or rotation is not None)  # CVAT gives every box a rotation
    if rotation:
        x0, y0, x1, y1 = cvat_box(name, (x0, y0, x1 - x0, y1 - y0), rotation)[1:5]
    flags = flag(texts.get("difficult")), False, flag(texts.get("truncated"))
    return [Box(name, x0, y0, x1, y1, element.sourceline or 0, *flags, "" if pose == "unspecified" else pose)]


def _corners(shape: Element, counts_from_0: bool) -> tuple[float, float, float, float]:
    values = _texts(shape)
    if "cx" in values:  # roLabelImg: a centre, a size and radians
        x, y, width, height, angle = (number(values.get(key), key) for key in ("cx", "cy", "w", "h", "angle"))
        return turned_box("", (x - width / 2, y - height / 2, width, height), angle, (x, y))[1:5]
    if "box" in values:  # the box of a LabelMe mask
        return _corners(next(child for child in shape if str(child.tag).lower() == "box"), True)
    if str(shape.tag).lower() == "polygon":
        xs, ys = (
            [number(point.findtext(axis)) for point in shape.iterchildren("pt")]
            or [number(text) for key, text in values.items() if key[0] == axis]
            for axis in "xy"
        )
        if not xs or len(xs) != len(ys):
            raise EdgeError("a <polygon> has no x1, y1, x2, y2 ... points; export VOC with boxes")
        return enclose("", xs, ys)[1:5]
    x0, y0 = number(values.get("xmin"), "xmin"), number(values.get("ymin"), "ymin")
    x1, y1 = number(values.get("xmax"), "xmax"), number(values.get("ymax"), "ymax")
    if not counts_from_0:
        (x0, x1), (y0, y1) = _half_open(x0, x1), _half_open(y0, y1)
    return x0, y0, x1, y1


def _half_open(start: float, end: float) -> tuple[float, float]:
    """VOC counts from 1 and includes both ends. Many tools write 0 for the edge; equal ends are a stray click."""
    if start < end:
        return (0 if 0 <= start < 1 else start - 1), end
    return (start, end) if start == end else _half_open(end, start)[::-1]
