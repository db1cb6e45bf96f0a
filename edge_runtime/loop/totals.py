"""Running totals, by shape and class."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from .results import Totals
from .shapes import Line, Point, Shape, Shapes

UNKNOWN_CLASS = ""  # of totals that were saved without one
DIRECTIONS = ("forward", "backward")
ENTRIES = "entries"


class ShapeKey(NamedTuple):
    """A line that has been moved counts something else, so its points are part of what a total belongs to."""

    kind: str
    name: str
    points: tuple[Point, ...] | None  # None if they were not saved


class Tally(NamedTuple):
    """One shape's totals. It is replaced, never changed, so that other threads may keep it."""

    numbers: Mapping[tuple[str, str], int] = {}  # by class, and by ENTRIES or direction
    inside: int | None = 0  # objects in a zone that are counted already; None if that was not saved

    def total(self, what: str, label: str | None = None) -> int:
        """Return the entries or crossings of one class, or of all."""
        if label is not None:
            return self.numbers.get((label, what), 0)
        return sum(number for (_, counted), number in self.numbers.items() if counted == what)

    def plus_one(self, what: str, label: str) -> "Tally":
        """Return the tally after one more entry or crossing."""
        return self._replace(numbers={**self.numbers, (label, what): self.total(what, label) + 1})


Tallies = dict[ShapeKey, Tally]
NOTHING = Tally()


def key_of(shape: Shape) -> ShapeKey:
    """Return what a shape's totals are filed under."""
    return ShapeKey("line" if isinstance(shape, Line) else "zone", shape.name, shape.points)


def sum_up(tallies: Tallies, shapes: Shapes, labels: Iterable[str | None]) -> list[Totals]:
    """Return the totals of these shapes for each class; None stands for all classes."""
    zones = [(zone.name, tallies.get(key_of(zone), NOTHING)) for zone in shapes.zones]
    lines = [(line.name, tallies.get(key_of(line), NOTHING)) for line in shapes.lines]
    return [
        Totals(
            zones={name: tally.total(ENTRIES, label) for name, tally in zones},
            lines={name: {way: tally.total(way, label) for way in DIRECTIONS} for name, tally in lines},
        )
        for label in labels
    ]
