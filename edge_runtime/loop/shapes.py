"""Zones and lines, in fractions of the frame, so that they outlast a change of size."""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import cv2
import numpy as np

from ..errors import EdgeError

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
        if len(self.points) < 2 or cv2.contourArea(cv2.convexHull(self.outline)) == 0:
            raise EdgeError(f"{self.name!r} encloses nothing: give two corners, or a polygon")

    @cached_property
    def outline(self) -> np.ndarray:
        """(n, 2) float32 corners."""
        if len(self.points) != 2:
            return np.array(self.points, np.float32)
        (left, top), (right, bottom) = self.points
        return np.array([(left, top), (right, top), (right, bottom), (left, bottom)], np.float32)

    def contains(self, x: float, y: float) -> bool:
        """Return whether a point, in fractions, is inside or on the edge."""
        return cv2.pointPolygonTest(self.outline, (x, y), False) >= 0


@dataclass(frozen=True)
class Line(Shape):
    """A segment. Forward is left to right if it is drawn downwards, and down if drawn leftwards."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.points) != 2 or self.points[0] == self.points[1]:
            raise EdgeError(f"line {self.name!r} needs two different points: x,y,x,y")

    def locate(self, x: float, y: float, width: int, height: int) -> Point:
        """Return a pixel's place along the line (0 to 1) and how many pixels forward of it."""
        (x0, y0), (x1, y1) = self.points
        run, rise = (x1 - x0) * width, (y1 - y0) * height
        x, y = x - x0 * width, y - y0 * height
        length = math.hypot(run, rise)
        return (x * run + y * rise) / length**2, (x * rise - y * run) / length
