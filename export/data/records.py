"""Labels as a file states them, before they are matched to pictures and repaired."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from edge_export.data.notes import Kind, Notes
from edge_runtime.errors import EdgeError

Shape = TypeVar("Shape")

DEFAULT_CLASS = "object"  # for formats that name no class
UNNAMED = frozenset({DEFAULT_CLASS, "0"})  # "0" is YOLO's first class without a list of names
MAX_FRACTION = 1.5  # a box may hang over the edge, but past this it is in pixels or percent


class Box(NamedTuple):
    """0-based, half-open corners, possibly out of order."""

    name: str
    x0: float
    y0: float
    x1: float
    y1: float
    line: int = 0
    difficult: bool = False
    crowd: bool = False
    truncated: bool = False
    pose: str = ""


@dataclass(slots=True, eq=False)
class Record:
    """What one label file says about one picture."""

    reference: str  # the picture's name or path, as written
    boxes: list[Box] = field(default_factory=list)
    size: tuple[float, float] | None = None  # the declared width and height
    line: int = 0
    fractions: bool = False  # the corners are fractions of the picture's sides
    refused: bool = False  # some label could not be read, so the picture is not even a background
    split: str = ""
    embedded: bool = False  # the label file holds the picture too


@dataclass(slots=True, eq=False)
class LabelFile:
    """One parsed file."""

    path: str
    notes: Notes
    format: str = ""
    records: list[Record] = field(default_factory=list)
    classes: tuple[str, ...] | None = None  # the declared list, where the format has one
    per_picture: bool = False  # the file is named after its one picture
    is_draft: bool = False  # a model made it, and nobody has corrected it
    scored: bool = False  # its boxes have scores, as a model's detections do

    def add_record(
        self,
        reference: object,
        shapes: Iterable[Shape] = (),
        to_box: Callable[[Shape], Box | None] = lambda _: None,
        line: int = 0,
    ) -> Record:
        """Add and return a picture's record, with a box for each of its shapes."""
        if not isinstance(reference, str):
            raise EdgeError("an entry names no picture")
        record = Record(reference, line=line)
        self.records.append(record)
        for shape in shapes:
            self.add_box(record, shape, to_box, line)
        return record

    def add_box(self, record: Record, shape: Shape, to_box: Callable[[Shape], Box | None], line: int = 0) -> None:
        """Add a shape's box. `to_box` returns None for a shape without area, and raises for a faulty one."""
        try:
            box = to_box(shape)
        except EdgeError as error:
            self.refuse(record, line, error)
            return
        if box is None:
            self.note(Kind.NOT_A_BOX, line, record.reference)
        else:
            record.boxes.append(box._replace(line=line) if line else box)

    def refuse(self, record: Record, line: int, problem: object) -> None:
        """Leave a picture out because one of its labels cannot be read."""
        record.refused = True
        where = "" if self.per_picture else f"{record.reference}: "
        self.notes.add(Kind.REFUSED_ROW, self.path, line, f"{where}{problem}")

    def detect_fractions(self) -> None:
        """Read a whole file as fractions of the pictures if no box in it reaches past the first pixel."""
        boxes = (box for record in self.records for box in record.boxes)
        if any(record.boxes for record in self.records) and all(max(box[1:5]) <= MAX_FRACTION for box in boxes):
            self.note(Kind.ASSUMED, 0, "no box reaches past 1, so they are read as fractions of the picture")
            for record in self.records:
                record.fractions = True

    def note(self, kind: Kind, line: int = 0, detail: str = "") -> None:
        """Record an event in this file."""
        self.notes.add(kind, self.path, line, detail)


def enclose(name: str, xs: Sequence[float], ys: Sequence[float], line: int = 0) -> Box:
    """Return the box around points."""
    return Box(name, min(xs), min(ys), max(xs), max(ys), line)
