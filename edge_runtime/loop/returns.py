"""Objects that a zone has counted already, and that may come back into view without having moved."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

from .appearance import Appearance
from .shapes import Zone
from .totals import ENTRIES, Tally

if TYPE_CHECKING:
    from .._kernels.tracking import Track

# Longer memories count fewer objects twice, and take more newcomers for old ones.
_MEMORY_PER_SECOND_PARKED = 2.0
_LONGEST_MEMORY = 3600.0  # times `linger`
_AFTER_RESTART_SECONDS = 10.0
_AFTER_DARKNESS_SECONDS = 3.0
_SAME_PLACE = 0.5  # object sizes
_MOST_REMEMBERED = 4096


class _Parked(NamedTuple):
    zone: Zone
    x: float
    y: float
    until: float


@dataclass(slots=True)
class _Occupants:
    """Of a zone that could not be watched, because the loop was down or the picture dark."""

    number: int
    until: float
    is_guess: bool = False  # the number is only a bound


class Returns:
    """Remembers parked objects by their place, and a zone's occupants by their number."""

    def __init__(self, linger: float, appearance: Appearance) -> None:
        self._longest, self._appearance = _LONGEST_MEMORY * linger, appearance
        self._parked: deque[_Parked] = deque(maxlen=_MOST_REMEMBERED)
        self._occupants: dict[Zone, _Occupants] = {}
        self._is_starting = True

    @property
    def is_waiting(self) -> bool:
        """Whether `advance` is needed on every frame."""
        return bool(self._occupants)

    def expect(self, zone: Zone, saved: Tally, time: float = 0.0) -> None:
        """Wait for the objects that were in a zone when its totals were saved."""
        if saved.inside is None:
            self._occupants[zone] = _Occupants(saved.total(ENTRIES), time, is_guess=True)
        elif saved.inside:
            self._occupants[zone] = _Occupants(saved.inside, time + _AFTER_RESTART_SECONDS)

    def awaited(self, zone: Zone) -> int:
        """Return how many of a zone's occupants have yet to be seen again."""
        occupants = self._occupants.get(zone)
        return occupants.number if occupants and not occupants.is_guess else 0

    def remember(self, track: Track, zones: list[Zone], time: float) -> None:
        """Take a track that has ended within these zones."""
        for zone in zones:
            if self._appearance.has_lost_light(track):
                self._occupants[zone] = _Occupants(self.awaited(zone) + 1, time + _AFTER_DARKNESS_SECONDS)
            if track.is_parked():
                until = time + min(_MEMORY_PER_SECOND_PARKED * track.parked_for, self._longest)
                self._parked.append(_Parked(zone, track.parked_x, track.parked_y, until))

    def advance(self, time: float, is_starting: bool) -> bool:
        """Begin a frame. Return whether the wait for some occupants has ended."""
        self._is_starting = is_starting
        if not self._occupants:
            return False
        is_dark, before = self._appearance.is_dark(), len(self._occupants)
        for occupants in self._occupants.values() if is_dark else ():
            occupants.until = max(occupants.until, time + _AFTER_DARKNESS_SECONDS)
        self._occupants = {
            zone: occupants
            for zone, occupants in self._occupants.items()
            if occupants.number and (is_starting or time <= occupants.until)
        }
        return len(self._occupants) < before

    def was_counted(self, track: Track, zone: Zone, time: float) -> bool:
        """Return whether a track that enters a zone is one of those remembered, and forget that one."""
        if track.has_moved and not self._is_starting:
            return False
        parked = next((old for old in self._parked if old.zone == zone and _is_same(old, track, time)), None)
        if parked:
            self._parked.remove(parked)
        occupants = self._occupants.get(zone)
        if occupants and occupants.number:
            occupants.number -= 1
            return True
        return parked is not None


def _is_same(parked: _Parked, track: Track, time: float) -> bool:
    return time <= parked.until and math.hypot(track.x - parked.x, track.y - parked.y) < _SAME_PLACE * track.size
