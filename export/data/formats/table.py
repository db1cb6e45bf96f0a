"""CSV with one box a row, as spreadsheets, TensorFlow scripts, Roboflow, VoTT and makesense.ai save it."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator
from itertools import islice

from edge_export.data.formats import label_studio, via
from edge_export.data.formats.table_columns import (
    Columns,
    cell_kind,
    choose_class_field,
    from_headings,
    from_values,
    names_a_class,
)
from edge_export.data.notes import Kind
from edge_export.data.parsing import class_name, declared_size, decode, flag, number
from edge_export.data.records import DEFAULT_CLASS, Box, LabelFile, Record
from edge_export.data.splits import split_of_name
from edge_runtime.errors import EdgeError

_DELIMITERS = ",;\t|"
_ROWS_BEFORE_HEADINGS = 30
_COORDINATES = ("x0", "y0", "x1", "y1", "x", "y", "centre_x", "centre_y", "box_width", "box_height", "bbox")
_GROUPED = re.compile(r"-?[1-9]\d?([.,])\d{3}")

Row = dict[str, str]


def read(data: bytes, file: LabelFile) -> None:
    """Read a table; `file.format` stays empty if it has no columns for a picture and a box."""
    text = decode(data)
    start = text[: 2**16]
    heads = [(d, line, cells) for d in _DELIMITERS for line, cells in islice(_rows(start, d), _ROWS_BEFORE_HEADINGS)]
    for delimiter, line, cells in heads:
        headings = [cell.lower() for cell in cells]
        is_label_studio = {"annotation_id", "annotator"} <= set(headings) and not from_headings(cells)
        if is_label_studio or via.SHAPE_COLUMN in headings:
            named = (dict(zip(headings, row, strict=False)) for at, row in _rows(text, delimiter) if at > line)
            (label_studio if is_label_studio else via).read_rows(named, file)
            return
    if layout := _find_layout(heads):
        _read_boxes(text, *layout, file)


def _read_boxes(text: str, delimiter: str, columns: Columns, first_line: int, file: LabelFile) -> None:
    file.format = "CSV"
    if "label" not in columns:
        columns |= _class_column(
            [cells for line, cells in _rows(text, delimiter) if line >= first_line - 1], columns, file
        )
    rows = [
        (line, {role: cells[index] if index < len(cells) else "" for role, index in columns.items()}, cells)
        for line, cells in _rows(text, delimiter)
        if line >= first_line
    ]
    file.scored = any(re.match(r"0[.,]0*[1-9]", row.get("score", "")) for _, row, _ in rows)
    doubtful = _thousands_marks([row for _, row, _ in rows], delimiter)
    records: dict[str, Record] = {}
    for line, row, cells in rows:
        if not row["picture"] and not any(row.get(role) for role in _COORDINATES):
            continue
        if not row["picture"]:
            raise EdgeError(f"line {line} has a box but names no picture; fill in the name on every row")
        if not any(cell[:1].isdigit() for cell in cells) and from_headings(cells):  # tables joined end to end
            continue
        if row["picture"] not in records:
            size = declared_size(row.get("picture_width"), row.get("picture_height"))
            if doubtful and any(_GROUPED.fullmatch(row.get(role, "")) for role in ("picture_width", "picture_height")):
                size = None
            split = split_of_name(row.get("split", ""))
            records[row["picture"]] = Record(row["picture"], size=size, line=line, split=split)
        record = records[row["picture"]]
        try:
            if any(row.get(role, "") not in ("", "[]") for role in _COORDINATES):
                record.boxes.append(_box(row, line, doubtful))
            elif row.get("label"):
                raise EdgeError("the row has a class but no box; fill in the box, or clear the class for a background")
        except EdgeError as error:
            file.refuse(record, line, error)
    file.records += records.values()
    file.detect_fractions()
    if "bbox" in columns and "x0" not in columns:
        file.note(Kind.ASSUMED, 0, "bbox is read as [left, top, width, height]")


def _class_column(table: list[list[str]], columns: Columns, file: LabelFile) -> Columns:
    """Look for the class among the columns whose headings are not known. `table` starts with the headings."""
    headings, *rows = table
    unknown = [
        heading
        for index, heading in enumerate(headings)
        if index not in columns.values()
        and (
            names_a_class(heading)
            or any(cell and cell_kind(cell) == "t" for row in rows for cell in row[index : index + 1])
        )
    ]
    if heading := choose_class_field(unknown, "column"):
        file.note(Kind.ASSUMED, 0, f"the column {heading!r} is read as the class")
        return {"label": headings.index(heading)}
    file.note(Kind.ASSUMED, 0, f'no column is headed "class" or "label", so every box is an {DEFAULT_CLASS!r}')
    return {}


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield reader.line_num, cells
    except csv.Error as error:
        raise EdgeError(f"line {reader.line_num} is not valid CSV: {error}") from None


def _find_layout(heads: list[tuple[str, int, list[str]]]) -> tuple[str, Columns, int] | None:
    """Return the delimiter, the columns and the first line of boxes. Titles above the table are passed over."""
    for delimiter, line, cells in heads:
        if columns := from_headings(cells):
            return delimiter, columns, line + 1
    for delimiter, line, cells in heads:
        if columns := from_values(cells):
            # Rows above are backgrounds, or else headings that are not understood, whose order may be any.
            above = [other for d, at, other in heads if d == delimiter and at < line]
            if not any(sum(map(bool, other)) > 1 + ("split" in columns) for other in above):
                return delimiter, columns, 0
    return None


def _thousands_marks(rows: list[Row], delimiter: str) -> str:
    """Return the marks that may group thousands, as in 1,024, since nothing in the table shows them decimal."""
    marks = {","} if delimiter == "," else {",", "."}
    for row in rows:
        for role in _COORDINATES[:-1]:
            cell = row.get(role, "")
            if not cell.isdigit() and not _GROUPED.fullmatch(cell):
                marks -= set(cell)
    return "".join(marks)


def _box(row: Row, line: int, doubtful: str) -> Box:
    def value(*roles: str) -> float:
        cell = next(row[role] for role in roles if role in row)
        if doubtful and not cell.isdigit() and (match := _GROUPED.fullmatch(cell)) and match[1] in doubtful:
            raise EdgeError(f"{cell} may be a fraction or thousands; save numbers without thousands separators")
        return number(cell)

    if {"x0", "y0", "x1", "y1"} <= row.keys():
        x0, y0, x1, y1 = value("x0"), value("y0"), value("x1"), value("y1")
    else:
        if "bbox" in row:
            parts = row["bbox"].strip("[]()").replace(",", " ").split()
            if len(parts) != 4:
                raise EdgeError("bbox is not [left, top, width, height]")
            x0, y0, width, height = map(number, parts)
        else:
            width, height = value("box_width"), value("box_height")
            if "centre_x" in row and "centre_y" in row:
                x0, y0 = value("centre_x") - width / 2, value("centre_y") - height / 2
            else:
                x0, y0 = value("x0", "x"), value("y0", "y")
        x1, y1 = x0 + width, y0 + height
    crowd = flag(row.get("crowd"))
    name = class_name(row.get("label", DEFAULT_CLASS))
    return Box(name, x0, y0, x1, y1, line, crowd or flag(row.get("difficult")), crowd, flag(row.get("truncated")))
