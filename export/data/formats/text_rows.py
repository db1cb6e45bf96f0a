"""Text formats in pixels: DOTA and KITTI, a file a picture; YOLO Keras, MOT and WIDER FACE, a file a set."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

from edge_export.data.parsing import class_name, flag, number, text_lines
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record, enclose
from edge_runtime.errors import EdgeError

_NUMBER = r"-?\d[\d.]*(?:e[-+]?\d+)?"
_NAME = r"(?=\S*[^\s\d.,+e-])\S.*?"  # its first word is no number
_DOTA_ROW = re.compile(rf"((?:{_NUMBER}\s+){{8}})({_NAME})(?:\s+(\d))?")
_DOTA_HEADINGS = ("imagesource:", "gsd:")
_KITTI_ROW = re.compile(rf"({_NAME})((?:\s+{_NUMBER}){{14}})(?:\s+{_NUMBER})?")
_KERAS_BOX = re.compile(rf"\s({_NUMBER}),({_NUMBER}),({_NUMBER}),({_NUMBER}),(\d{{1,6}})(?=\s|$)")
_WIDER_START = re.compile(rb"[^\r\n]+\.[A-Za-z]{3,4}\s*\n\d+\s*\n(-?[\d.]+ +){4}")
_LONGEST_ROW = 400  # of DOTA and KITTI; their patterns are slow on much longer ones


def read_picture_rows(lines: list[tuple[int, str]], file: LabelFile) -> None:
    """Read one picture's rows; `file.format` stays empty unless the first is DOTA's or KITTI's."""
    lines = [(line, text[:_LONGEST_ROW]) for line, text in lines if not text.startswith(_DOTA_HEADINGS)]
    for name, pattern, box in (("DOTA", _DOTA_ROW, _dota_box), ("KITTI", _KITTI_ROW, _kitti_box)):
        if lines and pattern.fullmatch(lines[0][1]):
            file.format, file.per_picture = name, True
            record = file.add_record("")
            for line, text in lines:
                if match := pattern.fullmatch(text):
                    file.add_box(record, match, box, line)
                else:
                    file.refuse(record, line, f"the row is not {name}'s, as the first is; correct or delete it")
            return


def _dota_box(row: re.Match[str]) -> Box:
    points = list(map(number, row[1].split()))
    return enclose(class_name(row[2]), points[0::2], points[1::2])._replace(difficult=flag(row[3]))


def _kitti_box(row: re.Match[str]) -> Box | None:
    x0, y0, x1, y1 = map(number, row[2].split()[3:7])
    return None if row[1] == "DontCare" else Box(class_name(row[1]), x0, y0, x1, y1)


def is_keras(data: bytes) -> bool:
    """Whether a text file has a row `picture x0,y0,x1,y1,class ...` near its start."""
    return (
        _KERAS_BOX.search(data[: 2**16].decode(errors="replace")) is not None
        and re.match(rb"[\d.,\s]+\n", data) is None
    )


def read_keras(data: bytes, file: LabelFile, names: Mapping[int, str] | None) -> None:
    """Read the rows of Roboflow's _annotations.txt for YOLO v3 Keras and YOLO v4 PyTorch."""
    file.format = "YOLO Keras"

    def box(field: str) -> Box:
        if not (match := _KERAS_BOX.fullmatch(" " + field)):
            raise EdgeError("a box is not x0,y0,x1,y1,class; correct or delete it")
        x0, y0, x1, y1 = map(number, match.groups()[:4])
        return Box(numbered_class(int(match[5]), names), x0, y0, x1, y1)

    for line, text in text_lines(data):
        end = first.start() if (first := re.search(r"\s-?[\d.]+,", text)) else len(text)
        file.add_record(text[:end].strip(), text[end:].split(), box, line)


def read_mot(data: bytes, file: LabelFile, names: Mapping[int, str] | None) -> None:
    """Read gt/gt.txt: `frame, track, x, y, width, height, counts, class, visibility`. Frames are in img1/."""
    file.format = "MOT"

    def box(fields: list[str]) -> Box:
        if len(fields) < 8:
            raise EdgeError("the row has under eight values; correct or delete it")
        x, y, width, height, counts, class_id = map(number, fields[2:8])
        name = numbered_class(int(class_id) - 1, names) if class_id > 0 else DEFAULT_CLASS
        return Box(name, x, y, x + width, y + height, difficult=not counts)

    frames = defaultdict(list)
    for line, text in text_lines(data):
        fields = text.split(",")
        frames[fields[0].strip()].append((line, fields))
    for frame, rows in frames.items():
        record = file.add_record(f"img1/{frame.zfill(6)}")
        for line, fields in rows:
            file.add_box(record, fields, box, line)


def is_wider(data: bytes) -> bool:
    """Whether a text file starts with a picture's name, a count and a box, each on its own line."""
    return (
        _WIDER_START.match(data, 0, 2**12) is not None
        or re.match(rb"[^\r\n]+\.(?i:jpe?g|png)\s*\n0\s*\n", data) is not None
    )


def read_wider(data: bytes, file: LabelFile) -> None:
    """Read WIDER FACE's blocks. CVAT adds the class after the six attributes."""
    file.format = "WIDER FACE"

    def box(fields: list[str]) -> Box:
        x, y, width, height = map(number, fields[:4])
        name = class_name(" ".join(fields[10:]) or "face")
        return Box(name, x, y, x + width, y + height, difficult=fields[7:8] == ["1"])

    record = Record("")
    for line, text in text_lines(data):
        fields = text.split()
        if not re.fullmatch(_NUMBER, fields[0]) or re.search(r"\.(?i:jpe?g|png|bmp)$", text):
            record = file.add_record(text, line=line)
        elif len(fields) >= 4 and set(fields) != {"0"}:  # a row of zeros stands for no box
            file.add_box(record, fields, box, line)


def numbered_class(class_id: int, names: Mapping[int, str] | None) -> str:
    """Return the name of a class number; the number itself if there is no list of names."""
    if names is not None and class_id not in names:
        raise EdgeError(f"class {class_id} is past the list of names; add its name or correct the row")
    return str(class_id) if names is None else names[class_id]
