"""Bar and line plots as SVG text: a device has no plotting library."""

import math
from collections.abc import Sequence
from html import escape

_WIDTH = 380  # about a phone's screen, so that the text keeps its size there
_RIGHT = _WIDTH - 20
_BAR_PITCH = 22


def bar_plot(bars: Sequence[tuple[str, float, float]], unit: str) -> str:
    """Draw (label, value, whisker) rows."""
    left, bottom = 84, _BAR_PITCH * len(bars) + 6
    ticks = _ticks(max(max(value, whisker) for _, value, whisker in bars))
    scale = (_RIGHT - left) / ticks[-1]
    shapes = []
    for tick in ticks:
        x = left + tick * scale
        shapes += [_line(x, 0, x, bottom, "grid"), _text(x, bottom + 14, f"{tick:g}", "middle")]
    for row, (label, value, whisker) in enumerate(bars):
        y, end = _BAR_PITCH * row + 14, left + whisker * scale
        shapes += [
            _text(left - 8, y + 4, label, "end"),
            f'<rect class="bar" x="{left}" y="{y - 8}" width="{value * scale:.1f}" height="16"/>',
            _line(left + value * scale, y, end, y, "whisker"),
            _line(end, y - 4, end, y + 4, "whisker"),
        ]
    return _svg([*shapes, _text((left + _RIGHT) / 2, bottom + 30, unit, "middle")], bottom + 36, unit)


def time_plot(points: Sequence[tuple[float, float, bool]], title: str) -> str:
    """Draw (seconds, value, flagged) points from zero, marking the flagged ones."""
    left, top, bottom = 50, 26, 150
    across, up = _ticks(points[-1][0]), _ticks(max(value for _, value, _ in points))
    x_scale, y_scale = (_RIGHT - left) / across[-1], (bottom - top) / up[-1]
    shapes = [_text(left, 14, title, "start"), _text((left + _RIGHT) / 2, bottom + 32, "seconds", "middle")]
    for tick in up:
        y = bottom - tick * y_scale
        shapes += [_line(left, y, _RIGHT, y, "grid"), _text(left - 6, y + 4, f"{tick:g}", "end")]
    shapes += [_text(left + tick * x_scale, bottom + 16, f"{tick:g}", "middle") for tick in across]
    placed = [(left + seconds * x_scale, bottom - value * y_scale, flagged) for seconds, value, flagged in points]
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y, _ in placed)
    shapes.append(f'<polyline class="curve" points="{path}"/>')
    shapes += [f'<circle class="flag" cx="{x:.1f}" cy="{y:.1f}" r="3"/>' for x, y, flagged in placed if flagged]
    return _svg(shapes, bottom + 38, title)


def _ticks(largest: float) -> list[float]:
    """Round numbers from 0 to at least `largest`."""
    largest = max(largest, 1e-6)
    power = 10 ** math.floor(math.log10(largest / 6))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 6 >= largest)
    return [step * index for index in range(math.ceil(largest / step) + 1)]


def _line(x1: float, y1: float, x2: float, y2: float, kind: str) -> str:
    return f'<line class="{kind}" x1="{x1:.1f}" y1="{y1:.1f}" x2="{x2:.1f}" y2="{y2:.1f}"/>'


def _text(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(shapes: list[str], height: int, label: str) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img" aria-label="{escape(label)}">{"".join(shapes)}</svg>'
