"""From tracks to events: entering and leaving the picture and its zones, and crossing lines."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..detector import Detector
from .appearance import Appearance
from .results import Counts, Event
from .returns import Returns
from .settings import Settings
from .shapes import Line, Point, Shapes, Zone
from .totals import ENTRIES, NOTHING, Tallies, key_of, sum_up
from .triggers import ENTERED, LEFT, Box, LineTrigger, ZoneTrigger, beyond_edge

if TYPE_CHECKING:
    from .._kernels.tracking import Track

_COURSE_AFTER = 0.5  # object sizes from its first place: shorter knows a course sooner, and less surely
_GONE_AFTER = 3  # frames that an object must be missing at an edge to have left by it
_TURNED_BACK = 0.3  # object sizes that it must come back in, if it is seen there again


@dataclass(slots=True)
class _Visit:
    """What is known of one confirmed track."""

    label: str
    first: Box | None  # until its course is known
    came_in: bool  # it was not there from the start
    zones: dict[Zone, ZoneTrigger] = field(default_factory=dict)
    lines: dict[Line, LineTrigger] = field(default_factory=dict)
    gone_to: Point | None = None  # beyond the edge by which it seems to have left
    gone_by: float = 0.0  # its distance from there, when last seen


class Bookkeeper:
    """Turns the tracks of each frame into events and counts.

    Attributes:
        counts: Replaced, never changed, so that other threads may keep it.
        tallies: Likewise. It holds the totals of shapes that are no longer in use too.
        is_undecided: The same tracks again may raise an event.
    """

    def __init__(
        self, detector: Detector, settings: Settings, shapes: Shapes, tallies: Tallies, appearance: Appearance
    ) -> None:
        self._classes, self._confirm, self._at_foot = detector.classes, settings.confirm, settings.anchor == "foot"
        thresholds = detector.thresholds(settings.threshold, settings.classes)
        self._labels = [name for name, lowest in zip(self._classes, thresholds, strict=True) if lowest < math.inf]
        self._returns = Returns(settings.linger, appearance)
        self.shapes, self._tallies = shapes, dict(tallies)
        for zone in shapes.zones:
            self._returns.expect(zone, tallies.get(key_of(zone), NOTHING))
        self._size = (1, 1)
        self._index = self._frames = 0
        self._time = 0.0
        self._events: list[Event] = []
        self._has_changed = self.is_undecided = False
        self._publish([])

    def resume(self, tracks: list[Track], size: tuple[int, int]) -> None:
        """Pick up after an outage or a change of size. Nobody saw what crossed meanwhile."""
        self._size, self._frames = size, 0
        for track in tracks:
            visit = track.state
            visit.first = visit.gone_to = None
            visit.lines = {line: LineTrigger(line, *size) for line in self.shapes.lines}
            visit.zones = {zone: self._zone_trigger(zone, old.is_inside) for zone, old in visit.zones.items()}

    def reshape(self, tracks: list[Track], shapes: Shapes) -> None:
        """Go on with other shapes. One that is only renamed keeps its totals and its occupants."""
        before: list[Any] = [*self.shapes.zones, *self.shapes.lines]
        after: list[Any] = [*shapes.zones, *shapes.lines]
        gone = {(type(shape), shape.points): shape for shape in before if shape not in after}
        was = {shape: shape if shape in before else gone.get((type(shape), shape.points)) for shape in after}
        for shape, old in was.items():
            if old and key_of(old) in self._tallies:
                self._tallies[key_of(shape)] = self._tallies[key_of(old)]
            elif isinstance(shape, Zone) and not old:
                self._returns.expect(shape, self._tallies.get(key_of(shape), NOTHING), self._time)
        for visit in (track.state for track in tracks if track.state):
            visit.zones = {zone: visit.zones.get(was[zone]) or self._zone_trigger(zone) for zone in shapes.zones}
            visit.lines = {line: visit.lines.get(was[line]) or LineTrigger(line, *self._size) for line in shapes.lines}
        self.shapes, self.is_undecided = shapes, True
        self._publish(tracks)

    def update(self, tracks: list[Track], ended: list[Track], index: int, time: float) -> Sequence[Event]:
        """Return the events of a frame."""
        self._index, self._time, self._events = index, time, []
        self._frames += 1
        self._has_changed = self._returns.advance(time, self._frames <= self._confirm)
        self.is_undecided = self._returns.is_waiting or self._frames <= self._confirm
        for track in ended:
            if track.state:
                self._end(track)
        for track in tracks:
            if not track.id:
                continue
            if not track.misses:
                self._follow(track)
            elif track.misses == _GONE_AFTER:
                self._suppose_exit(track)
        if self._events or self._has_changed:
            self._publish(tracks)
        return self._events

    def _follow(self, track: Track) -> None:
        label, visit = self._classes[track.class_id], track.state
        if visit is None:
            visit = track.state = _Visit(label, track.path[0], came_in=self._frames > track.hits)
            visit.zones = {zone: self._zone_trigger(zone) for zone in self.shapes.zones}
            visit.lines = {line: LineTrigger(line, *self._size) for line in self.shapes.lines}
            self._emit("enter", track)
            path = track.path
        else:
            if label != visit.label:
                visit.label, self._has_changed = label, True
            if not (visit.zones or visit.lines):
                return
            path = [track.box]
        if visit.first and math.dist(visit.first[:2], (track.x, track.y)) > _COURSE_AFTER * track.size:
            self._suppose_entry(track, visit.first)
        for box in path:
            place = self._place(box)
            if visit.gone_to is None or math.dist(place, visit.gone_to) > visit.gone_by + _TURNED_BACK * track.size:
                visit.gone_to = None
                self._move(track, place)

    def _move(self, track: Track, place: Point) -> None:
        for zone, trigger in track.state.zones.items():
            for kind in trigger.move(place, track.size, track.seen_at - track.still_since):
                self._pass_border(kind, track, zone)
            self.is_undecided |= trigger.is_undecided
        for line, trigger in track.state.lines.items():
            if direction := trigger.move(place, track.size):
                self._cross(track, line, direction)

    def _suppose_entry(self, track: Track, first: Box) -> None:
        """Count what lay between the picture's edge and the first sighting."""
        track.state.first, place = None, self._place(first)
        outside = beyond_edge(first, place, (first[0] - track.x, first[1] - track.y), track.step, *self._size)
        if not (outside and track.state.came_in):
            return
        for zone, trigger in track.state.zones.items():
            if not trigger.is_inside and trigger.lies_between(outside, place):
                self._pass_border(ENTERED, track, zone)
                self._pass_border(LEFT, track, zone)
        for line in track.state.lines:
            fresh = LineTrigger(line, *self._size)
            if direction := fresh.move(outside, 0) or fresh.move(place, 0):
                self._cross(track, line, direction)

    def _suppose_exit(self, track: Track) -> None:
        """Count what lies between the last sighting and the picture's edge."""
        visit, place = track.state, self._place(track.box)
        if visit.first or visit.gone_to or not (visit.zones or visit.lines) or track.is_parked():
            return
        if outside := beyond_edge(track.box, place, track.heading, track.step, *self._size):
            visit.gone_to, visit.gone_by = outside, math.dist(place, outside)
            self._move(track, outside)

    def _end(self, track: Track) -> None:
        zones = track.state.zones
        self._returns.remember(track, [zone for zone in zones if zones[zone].is_inside], self._time)
        for zone, trigger in zones.items():
            for kind in trigger.end():
                self._pass_border(kind, track, zone)
        self._emit("leave", track)

    def _pass_border(self, kind: str, track: Track, zone: Zone) -> None:
        if kind == LEFT:
            self._emit(kind, track, zone=zone.name)
            return
        key = key_of(zone)
        if not self._returns.was_counted(track, zone, self._time):
            self._tallies[key] = self._tallies.get(key, NOTHING).plus_one(ENTRIES, track.state.label)
        self._emit(kind, track, zone=zone.name, total=self._tallies.get(key, NOTHING).total(ENTRIES))

    def _cross(self, track: Track, line: Line, direction: str) -> None:
        key = key_of(line)
        tally = self._tallies[key] = self._tallies.get(key, NOTHING).plus_one(direction, track.state.label)
        self._emit("cross", track, line=line.name, direction=direction, total=tally.total(direction))

    def _place(self, box: Box) -> Point:
        # A foot on the picture's last row must still lie within a zone that is drawn down to it.
        return box[0], min(box[1] + box[3] / 2, self._size[1] - 1) if self._at_foot else box[1]

    def _zone_trigger(self, zone: Zone, is_inside: bool = False) -> ZoneTrigger:
        return ZoneTrigger(zone, *self._size, self._confirm, is_inside)

    def _emit(self, kind: str, track: Track, **details: Any) -> None:
        left, top = track.x - track.width / 2, track.y - track.height / 2
        box = tuple(round(v, 1) for v in (left, top, left + track.width, top + track.height))
        self._events.append(Event(kind, self._index, track.id, track.state.label, box, **details))

    def _publish(self, tracks: list[Track]) -> None:
        visits = [track.state for track in tracks if track.state]
        present = dict.fromkeys(self._labels, 0)
        for visit in visits:
            present[visit.label] += 1
        occupancy = {}
        for zone in self.shapes.zones:
            occupancy[zone.name] = sum(visit.zones[zone].is_inside for visit in visits)
            tally, inside = self._tallies.get(key_of(zone)), occupancy[zone.name] + self._returns.awaited(zone)
            if tally and tally.inside != inside:
                self._tallies[key_of(zone)] = tally._replace(inside=inside)
        self.tallies = dict(self._tallies)
        totals, *by_class = sum_up(self._tallies, self.shapes, [None, *self._labels])
        self.counts = Counts(
            present=present, occupancy=occupancy, **totals, by_class=dict(zip(self._labels, by_class, strict=True))
        )
