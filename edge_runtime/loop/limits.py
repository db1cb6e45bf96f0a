"""Noticing when the frames do not allow a right count."""

from __future__ import annotations

import logging
import math
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

from .results import Event
from .triggers import beyond_edge

if TYPE_CHECKING:
    from .._kernels.tracking import Track

logger = logging.getLogger(__name__)

# Brief tracks are mostly false alarms, which recur in one place. They are worth a word when their places outnumber
# the confirmed tracks by this much.
_BRIEF_PER_CONFIRMED, _LEAST_BRIEF = 4, 5
# A row that moves 0.8 of its spacing a frame looks like one that moves 0.2 the other way. Lower warns more often.
_DOUBTFUL_STEP = 0.15
_EVEN = 0.15  # gaps that differ by less than this fraction are alike
_REMEDY = "raise the frame rate (see --fps, --size and --effort)"


class Limits:
    """Logs each kind of trouble once.

    Attributes:
        warnings: What has been logged.
    """

    def __init__(self, confirm: int) -> None:
        self._confirm = confirm
        self._brief: set[tuple[int, int]] = set()
        self._given: dict[str, str] = {}
        self.warnings: tuple[str, ...] = ()

    def check_brief(self, ended: list[Track], confirmed: int, width: int, height: int) -> None:
        """Look for objects that were gone before they could be confirmed."""
        for track in ended:
            if not track.id and track.strong_hits and track.hits < self._confirm:
                self._brief.add((round(2 * track.x / track.size), round(2 * track.y / track.size)))
                is_usual = len(self._brief) >= max(_LEAST_BRIEF, _BRIEF_PER_CONFIRMED * confirmed)
                if is_usual or _went_right_across(track, width, height):
                    seen = f"objects that are seen in fewer than {self._confirm} frames are not counted"
                    self._warn("brief", f"{seen}, and some pass that fast: {_REMEDY}, or lower --confirm")

    def check_aliasing(self, events: Sequence[Event], tracks: list[Track]) -> None:
        """Look for an evenly spaced row at a line, whose direction the frames may not show."""
        for event in events:
            if event.line is None or "aliasing" in self._given:
                continue
            track = next((track for track in tracks if track.id == event.track_id), None)
            spacing = track and _even_spacing(track, tracks)
            if track and spacing and (track.step >= _DOUBTFUL_STEP * spacing or event.direction == "backward"):
                self._warn(
                    "aliasing",
                    f"objects at line {event.line!r} are evenly spaced. If they move over half their spacing a "
                    f"frame, they can seem slower or to go backward: if the count is wrong, {_REMEDY}",
                )

    def _warn(self, kind: str, message: str) -> None:
        if kind not in self._given:
            self._given[kind] = message
            self.warnings = tuple(self._given.values())
            logger.warning("%s", message)


def _went_right_across(track: Track, width: int, height: int) -> bool:
    first, last = track.path[0], track.path[-1]
    dx, dy = last[0] - first[0], last[1] - first[1]
    return track.step > track.size and all(
        beyond_edge(box, box[:2], course, track.step, width, height)
        for box, course in ((first, (-dx, -dy)), (last, (dx, dy)))
    )


def _even_spacing(track: Track, tracks: list[Track]) -> float | None:
    """Return the gap between the objects in line with a track, if there are several and all gaps are alike."""
    dx, dy = track.heading
    length = math.hypot(dx, dy)
    if not length:
        return None
    offsets = [(other.x - track.x, other.y - track.y) for other in tracks if other.strong_run]
    along = sorted((x * dx + y * dy) / length for x, y in offsets if abs(x * dy - y * dx) < track.size * length / 2)
    gaps = [far - near for near, far in pairwise(along)]
    return max(gaps) if len(gaps) > 1 and min(gaps) > (1 - _EVEN) * max(gaps) else None
