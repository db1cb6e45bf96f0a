"""Zones and lines, in fractions of the frame, so that they outlast a change of size."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import TYPE_CHECKING, Self

import numpy as np

from ..errors import EdgeError
from ..native import kernels

if TYPE_CHECKING:
    from .._kernels.tracking import Polygon

Point = tuple[float, float]


def parse_numbers(text: str) -> tuple[float, ...]:
    """Read numbers separated by commas, semicolons or spaces."""
    try:
        return tuple(float(part) for part in re.split(r"[,;\s]+", text.strip()))
    except ValueError:
        raise EdgeError(f"expected numbers such as 0.5,0,0.5,1, not {text!r}") from None


@dataclass(frozen=True)
class Shape:
    """Named points (x, y), from (0, 0) at the top left to (1, 1) at the bottom right."""

    name: str
    points: tuple[Point, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "points", tuple((float(x), float(y)) for x, y in self.points))
        if not all(0 <= value <= 1 for point in self.points for value in point):
            raise EdgeError(f"{self.name!r}: give fractions of the frame from 0 to 1, not pixels")

    @classmethod
    def parse(cls, text: str, default_name: str = "") -> Self:
        """Read `[NAME=]x,y,x,y...`."""
        name, _, numbers = text.rpartition("=")
        values = parse_numbers(numbers)
        if len(values) % 2:
            raise EdgeError(f"{text!r} has an x without its y")
        points = tuple(zip(values[::2], values[1::2], strict=True))
        return cls(name or default_name or cls.__name__.lower(), points)


@dataclass(frozen=True)
class Zone(Shape):
    """A polygon, or a rectangle given by two opposite corners."""

    def __post_init__(self) -> None:
        super().__post_init__()
        spokes = (self.outline - self.outline[:1]).tolist()
        if not any(abs(x0 * y1 - x1 * y0) > 1e-9 for (x0, y0), (x1, y1) in pairwise(spokes)):
            raise EdgeError(f"{self.name!r} encloses nothing: give two corners, or a polygon")

    @cached_property
    def outline(self) -> np.ndarray:
        """(n, 2) corners."""
        if len(self.points) != 2:
            return np.array(self.points)
        (left, top), (right, bottom) = self.points
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)])

    def polygon(self, width: int, height: int) -> Polygon:
        """Return the outline in the pixels of a frame."""
        return kernels("tracking").Polygon(self.outline * (width, height))


@dataclass(frozen=True)
class Line(Shape):
    """A segment. Forward is left to right if it is drawn downwards, and down if drawn leftwards."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise EdgeError(f"line {self.name!r} needs two different points: x,y,x,y")


@dataclass(frozen=True)
class Shapes:
    """All that is drawn on one camera's picture."""

    zones: tuple[Zone, ...] = ()
    lines: tuple[Line, ...] = ()
    masks: tuple[Zone, ...] = ()

    def __post_init__(self) -> None:
        for kind, shapes in vars(self).items():
            names = [shape.name for shape in shapes]
            if len(set(names)) < len(names):
                raise EdgeError(f"two {kind} have the same name: {', '.join(names)}")

    def to_points(self) -> dict[tuple[str, str], tuple[Point, ...]]:
        """Return each shape's points by its kind ("zone", "line" or "mask") and name."""
        return {(kind[:-1], shape.name): shape.points for kind, shapes in vars(self).items() for shape in shapes}

    @classmethod
    def from_points(cls, points: Mapping[tuple[str, str], tuple[Point, ...]]) -> Self:
        """Undo `to_points`."""
        if not all(kind in ("zone", "line", "mask") and isinstance(name, str) for kind, name in points):
            raise EdgeError("a shape must be a zone, a line or a mask, and have a name")
        return cls(
            tuple(Zone(name, corners) for (kind, name), corners in points.items() if kind == "zone"),
            tuple(Line(name, ends) for (kind, name), ends in points.items() if kind == "line"),
            tuple(Zone(name, corners) for (kind, name), corners in points.items() if kind == "mask"),
        )
