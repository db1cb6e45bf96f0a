"""Bring a record's boxes into the upright picture's pixels, and drop or clip the faulty ones."""

from __future__ import annotations

from collections.abc import Iterable

from edge_export.data.notes import Kind
from edge_export.data.records import Box, LabelFile, Record
from edge_runtime.images import Header

Corners = tuple[str, float, float, float, float]  # after the class

_ROUNDING = 1.0  # pixels by which tools overshoot the edge through rounding alone
_ASPECT_TOLERANCE = 0.02
_SAME_BOX_SLACK = (
    0.04  # of its side, at each edge: more drops more boxes drawn twice, but also objects that hide another
)
_MOST_COMPARED = 300  # boxes in a picture, past which only exact repeats are looked for


def has_other_size(record: Record, header: Header) -> bool:
    """Whether the declared size is neither the stored nor the upright one."""
    return record.size is not None and record.size != header[:2] and record.size != header.upright


def resize_evidence(pairs: Iterable[tuple[Record, Header]]) -> int:
    """Return above 0 if a set's pictures were resized after labelling, below 0 if its sizes are just wrong.

    One picture often cannot tell, since its boxes fit both sizes; the set as a whole can.
    """
    return sum(
        _fits(record, record.size) - _fits(record, header.upright)
        for record, header in pairs
        if record.size and not record.fractions and has_other_size(record, header)
    )


def _fits(record: Record, size: tuple[float, float]) -> bool:
    width, height = size[0] + _ROUNDING, size[1] + _ROUNDING
    return all(max(box.x0, box.x1) <= width and max(box.y0, box.y1) <= height for box in record.boxes)


def upright_boxes(record: Record, file: LabelFile, header: Header, picture: str, evidence: int) -> list[Box] | None:
    """Return the record's repaired boxes, or None if they cannot be placed. `evidence` is `resize_evidence`."""
    if not record.boxes:
        return []
    width, height = header.upright
    as_stored = (width, height) != header[:2] and record.size == header[:2]
    if header.orientation > 1:
        if as_stored:
            file.note(Kind.STORED_ORIENTATION, record.line, picture)
        elif record.size != (width, height) or (width, height) == header[:2]:
            file.note(Kind.ASSUMED_UPRIGHT, record.line, picture)

    scale: tuple[float, float] = (1, 1)
    if record.size and has_other_size(record, header):
        detail = f"{picture} is {width}x{height}, not {record.size[0]:g}x{record.size[1]:g}"
        same_shape = abs(record.size[0] * height / (record.size[1] * width) - 1) < _ASPECT_TOLERANCE
        if record.size == (height, width) and evidence >= 0:
            file.note(Kind.TURNED_PICTURE, record.line, f"{detail}; turn it back or label it again")
            return None
        resized = evidence > 0 or (evidence == 0 and same_shape)
        file.note(Kind.RESCALED if resized else Kind.WRONG_SIZE, record.line, detail)
        if resized:
            scale = width / record.size[0], height / record.size[1]
    if record.fractions:
        scale = header[:2] if as_stored else (width, height)

    kept: dict[Corners, Box] = {}
    scale_x, scale_y = scale
    for box in record.boxes:
        x0, y0, x1, y1 = box.x0 * scale_x, box.y0 * scale_y, box.x1 * scale_x, box.y1 * scale_y
        if x0 > x1 or y0 > y1:
            _note(file, Kind.REORDERED_BOX, box, picture)
            (x0, x1), (y0, y1) = sorted((x0, x1)), sorted((y0, y1))
        if as_stored:
            x0, y0, x1, y1 = _turn_upright(x0, y0, x1, y1, header)
        overshoot = 0.0
        if x0 < 0 or y0 < 0 or x1 > width or y1 > height:
            overshoot = max(-x0, -y0, x1 - width, y1 - height)
            x0, y0, x1, y1 = max(x0, 0), max(y0, 0), min(x1, width), min(y1, height)
        key = box.name, x0, y0, x1, y1
        if x1 - x0 < 0.01 or y1 - y0 < 0.01:
            _note(file, Kind.EMPTY_BOX, box, picture)
        elif key in kept or (len(record.boxes) <= _MOST_COMPARED and any(_nearly_equal(key, other) for other in kept)):
            _note(file, Kind.REPEATED_BOX, box, picture)
        else:
            if overshoot > _ROUNDING:
                _note(file, Kind.CLIPPED_BOX, box, picture)
                box = box._replace(truncated=True)
            kept[key] = box if key == box[:5] else Box(*key, *box[5:])
    return list(kept.values())


def _nearly_equal(first: Corners, second: Corners) -> bool:
    name, x0, y0, x1, y1 = first
    across = _SAME_BOX_SLACK * (x1 - x0)
    if abs(second[1] - x0) > across or abs(second[3] - x1) > across or second[0] != name:
        return False
    return max(abs(second[2] - y0), abs(second[4] - y1)) <= _SAME_BOX_SLACK * (y1 - y0)


def _note(file: LabelFile, kind: Kind, box: Box, picture: str) -> None:
    file.note(kind, box.line, f"{box.name} in {picture}")


def _turn_upright(x0: float, y0: float, x1: float, y1: float, header: Header) -> tuple[float, float, float, float]:
    """EXIF orientations 5 to 8 transpose the stored picture, then mirror none, x, both or y."""
    x0, y0, x1, y1 = y0, x0, y1, x1
    if header.orientation in (6, 7):
        x0, x1 = header.height - x1, header.height - x0
    if header.orientation in (7, 8):
        y0, y1 = header.width - y1, header.width - y0
    return x0, y0, x1, y1
