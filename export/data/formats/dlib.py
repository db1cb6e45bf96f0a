"""The XML of dlib's imglab."""

from __future__ import annotations

from edge_export.data.parsing import Element, class_name, declared_size, flag, number
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record
from edge_runtime.errors import EdgeError


def read(root: Element, file: LabelFile) -> None:
    """Read a <dataset> element. A listed picture with no box is a background."""
    file.format = "dlib"
    for image in root.iterfind("images/image"):
        size = declared_size(image.get("width"), image.get("height"))
        record = Record(_as_typed(image.get("file", "")), size=size, line=image.sourceline or 0)
        file.records.append(record)
        for element in image.iterchildren("box"):
            try:
                record.boxes.append(_box(element))
            except EdgeError as error:
                file.refuse(record, element.sourceline or 0, error)


def _box(element: Element) -> Box:
    x, y, width, height = (number(element.get(key), key) for key in ("left", "top", "width", "height"))
    name = class_name(_as_typed(element.findtext("label") or "").strip() or DEFAULT_CLASS)
    difficult = flag(element.get("ignore")) or flag(element.get("difficult"))
    line = element.sourceline or 0
    return Box(name, x, y, x + width, y + height, line, difficult, False, flag(element.get("truncated")))


def _as_typed(text: str) -> str:
    """dlib always declares ISO-8859-1, and then writes the user's bytes, which are UTF-8, unchanged."""
    try:
        return text.encode("latin-1").decode()
    except UnicodeError:
        return text
