"""YOLO text labels, and the yaml or text files that name their classes."""

from __future__ import annotations

import re
import reprlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import yaml

from edge_export.data.formats.text_rows import numbered_class
from edge_export.data.parsing import class_name, decode, number, text_lines
from edge_export.data.records import MAX_FRACTION, Box, LabelFile, Record, enclose
from edge_export.data.splits import canonical
from edge_runtime.errors import EdgeError

MAX_SETTINGS_BYTES = 2**20
_MAX_YAML_DEPTH = 32
_YOLO_ROW = re.compile(r"\d(?:[-+.\de\s,;]|nan|inf)*|\S+(?:[\s,;]+[01]?\.\d+){4}", re.IGNORECASE)
_SEPARATORS = re.compile(r"[\s,;]+")
_NUMBERED_NAME = re.compile(r"(\d{1,6})\s*[:\s]\s*(.+)")


@dataclass(frozen=True)
class NameList:
    """What a data.yaml or a list of names says."""

    names: Mapping[int, str]
    path: str = ""  # the folder that the splits are relative to
    splits: Mapping[str, list[str]] = field(default_factory=dict)  # folders or list files
    keypoints: bool = False

    @cached_property
    def classes(self) -> tuple[str, ...]:
        """The names in the order of their numbers."""
        return tuple(dict.fromkeys(self.names.values()))


def is_yolo(lines: list[tuple[int, str]]) -> bool:
    """Whether a picture's text file is empty, or has a row of numbers or of a name and fractions."""
    rows = _rows(lines)
    return not rows or any(_YOLO_ROW.fullmatch(text) for _, text in rows)


def read(lines: list[tuple[int, str]], file: LabelFile, settings: NameList | None) -> None:
    """Read one picture's rows: `class x y width height` or `class x1 y1 x2 y2 x3 y3 ...`, as fractions."""
    file.format, file.per_picture = "YOLO", True
    record = Record("", fractions=True)
    file.records.append(record)
    for line, text in _rows(lines):
        try:
            record.boxes.append(_box(text, line, settings))
        except EdgeError as error:
            file.refuse(record, line, error)


def _rows(lines: list[tuple[int, str]]) -> list[tuple[int, str]]:
    return [(line, text) for line, text in lines if text[0] != "#" and text.strip(",; \t")]


def _fields(text: str) -> list[str]:
    fields = text.split()
    if "," not in text and ";" not in text:
        return fields
    # Five fields without the commas' help mean that the commas inside them are decimal.
    fields = [field.strip(",") for field in text.replace(";", " ").split() if field.strip(",")]
    return (
        fields
        if len(fields) >= 5 and all(f.count(",") <= 1 for f in fields[1:]) and _decimal(fields)
        else [field for field in _SEPARATORS.split(text) if field]
    )


def _decimal(fields: list[str]) -> bool:
    """Tell "0 0,5 0,25 ..." from a polygon written as "0 0.5,0.25 ..."."""
    return not any("," in field and "." in field for field in fields)


def _box(text: str, line: int, settings: NameList | None) -> Box:
    first, *rest = _fields(text)
    try:
        class_id = number(first)
        values = [number(value) for value in rest]
    except EdgeError:
        raise EdgeError(
            f"{reprlib.repr(text)} is not a class number followed by finite numbers; correct or delete the row"
        ) from None
    if len(values) > 4 and ((settings and settings.keypoints) or _has_visibilities(values)):
        values = values[:4]
    if max(values[: len(values) // 2 * 2], default=0) > MAX_FRACTION:
        raise EdgeError(
            f"{max(values):g} is no fraction, so this is an unknown format, or YOLO in pixels; "
            "for YOLO, divide x and width by the picture's width, y and height by its height"
        )
    if class_id < 0 or not class_id.is_integer():
        raise EdgeError(f"the class number is {first}; it must be a whole number from 0")
    name = numbered_class(int(class_id), settings.names if settings else None)
    if len(values) < 4 or len(values) % 2:
        raise EdgeError(
            f"the row has {len(values) + 1} values; write `class x y width height` or polygon points, "
            "with no confidence or track number"
        )
    if len(values) > 4:
        return enclose(name, values[0::2], values[1::2], line)
    x, y, width, height = values
    return Box(name, x - width / 2, y - height / 2, x + width / 2, y + height / 2, line)


def _has_visibilities(values: list[float]) -> bool:
    """Whether a box is followed by (x, y, visibility) key points. No polygon has a coordinate of 2."""
    return len(values) % 3 == 1 and 2 in values[6::3] and set(values[6::3]) <= {0, 1, 2} and max(values[:4]) < 2


def read_names(data: bytes) -> NameList:
    """Read one name a line, as in classes.txt or obj.names, or `number name` lines."""
    lines = [text for _, text in text_lines(data)]
    numbered = [match for match in map(_NUMBERED_NAME.fullmatch, lines) if match]
    if len(lines) > 1 and [int(match[1]) for match in numbered] == list(range(len(lines))):
        lines = [match[2] for match in numbered]
    return NameList(dict(enumerate(map(class_name, lines))))


def read_yaml(data: bytes) -> NameList | None:
    """Read an Ultralytics data.yaml; None for a yaml file that is about something else."""
    document = _load_yaml(decode(data))
    if not isinstance(document, dict):
        return None
    document = {str(key).lower(): value for key, value in document.items()}
    if "names" not in document and not ("nc" in document and "train" in document):
        return None
    names = document.get("names") or []
    if isinstance(names, dict) and all(re.fullmatch(r"\d{1,9}", key) for key in names):
        by_id = {int(key): _listed_name(name) for key, name in names.items()}
    elif isinstance(names, list):
        by_id = dict(enumerate(map(_listed_name, names)))
    else:
        raise EdgeError('"names" must be a list, or map class numbers to names')
    splits = {}
    for key, value in document.items():
        entries = value if isinstance(value, list) else [value]
        if canonical(key) in ("train", "val", "test"):
            splits[canonical(key)] = [e for e in entries if isinstance(e, str) and e not in ("", "null", "~")]
    path = document.get("path")
    return NameList(dict(sorted(by_id.items())), path if isinstance(path, str) else "", splits, "kpt_shape" in document)


def _listed_name(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise EdgeError('an entry of "names" is empty or is not plain text')
    return class_name(value)


def _load_yaml(text: str) -> Any:
    """Load every scalar as text, so that classes named `no`, `on` or `007` keep their names."""
    try:
        depth = 0
        for event in yaml.parse(text, yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            if depth > _MAX_YAML_DEPTH:
                raise EdgeError("the YAML is nested too deeply")
        return yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError) as error:
        raise EdgeError(f"not valid YAML: {' '.join(str(error).split())}") from None
