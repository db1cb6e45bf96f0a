"""The info.txt of OpenCV's cascade tools: `picture count x y width height ...` on each line."""

from __future__ import annotations

import re

from edge_export.data.parsing import number, text_lines
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record
from edge_runtime.errors import EdgeError
from edge_runtime.images import IMAGE_SUFFIXES

_SUFFIX = "(?:" + "|".join(map(re.escape, sorted(IMAGE_SUFFIXES))) + ")"
_END_OF_NAME = re.compile(_SUFFIX + r"(?=\"?(\s|$))", re.IGNORECASE)
_ROW = re.compile((_SUFFIX + r"\"?[ \t]+\d+([ \t]+-?[\d.]+){4}").encode(), re.IGNORECASE)


def is_info(data: bytes) -> bool:
    """Whether a text file has a row of this format near its start."""
    return _ROW.search(data, 0, 2**16) is not None


def read(data: bytes, file: LabelFile) -> None:
    """Read the rows. The format names no class."""
    file.format = "OpenCV"
    for line, text in text_lines(data):
        if text[0] == "#":
            continue
        # OpenCV stops a name at the first space, but opencv_annotation writes such names anyway.
        end = match.end() if (match := _END_OF_NAME.search(text)) else len(text.split()[0])
        record = Record(text[:end].strip('"'), line=line)
        file.records.append(record)
        try:
            count, *values = [number(value) for value in text[end:].strip('"').split()] or [-1]
            if len(values) % 4 or len(values) // 4 != count:
                raise EdgeError("the row must give a count and then four numbers for each box")
        except EdgeError as error:
            file.refuse(record, line, error)
            continue
        for start in range(0, len(values), 4):
            x, y, width, height = values[start : start + 4]
            record.boxes.append(Box(DEFAULT_CLASS, x, y, x + width, y + height, line))
