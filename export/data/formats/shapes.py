"""Upright boxes around the other shapes that labelling tools draw."""

from __future__ import annotations

import math
from collections.abc import Sequence

from edge_export.data.parsing import number
from edge_export.data.records import Box, enclose


def turned_box(name: str, xywh: tuple[float, float, float, float], angle: float, pivot: tuple[float, float]) -> Box:
    """Return the box around a rectangle turned clockwise by `angle` radians about `pivot`."""
    x, y, width, height = xywh
    if not angle:
        return Box(name, x, y, x + width, y + height)
    cos, sin = math.cos(angle), math.sin(angle)
    offsets = [(x + dx - pivot[0], y + dy - pivot[1]) for dx in (0, width) for dy in (0, height)]
    xs = [pivot[0] + dx * cos - dy * sin for dx, dy in offsets]
    ys = [pivot[1] + dx * sin + dy * cos for dx, dy in offsets]
    return enclose(name, xs, ys)


def cvat_box(name: str, xywh: Sequence[float], degrees: object) -> Box:
    """Return the box around one of CVAT's, whose exports all keep the unturned box and a turn about its centre."""
    x, y, width, height = xywh
    angle = math.radians(number(degrees or 0, "rotation"))
    return turned_box(name, (x, y, width, height), angle, (x + width / 2, y + height / 2))


def turned_ellipse(name: str, centre: tuple[float, float], radii: tuple[float, float], angle: float = 0) -> Box:
    """Return the box around an ellipse turned by `angle` radians about its centre."""
    cos, sin = math.cos(angle), math.sin(angle)
    reach_x, reach_y = math.hypot(radii[0] * cos, radii[1] * sin), math.hypot(radii[0] * sin, radii[1] * cos)
    return Box(name, centre[0] - reach_x, centre[1] - reach_y, centre[0] + reach_x, centre[1] + reach_y)
