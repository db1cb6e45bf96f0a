"""From tracks to events: entering and leaving the picture and its zones, and crossing lines."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ..detections import Detections
from ..native import kernels
from .results import Counts, Event, Totals
from .settings import Settings
from .shapes import Line, Point
from .source import CapturedFrame

Track = Any  # the class of that name in cython_ext/tracking.pyx

# A centre must get this far past a line, in object sizes, so that a trembling box counts once.
_LINE_MARGIN = 0.15
# A camera that has just come back may show a dark or grey picture at first.
_GRACE_SECONDS = 3.0


@dataclass(slots=True)
class _Visit:
    """What is known of one track."""

    counted_before: bool
    label: str | None = None  # set when its arrival is announced
    zones: set[str] = field(default_factory=set)
    doubts: dict[str, int] = field(default_factory=dict)  # frames in a row that contradict `zones`
    sides: dict[str, Point] = field(default_factory=dict)  # last clear place, as `Line.locate`


class Counter:
    """Tracks detections and counts them.

    Attributes:
        counts: Replaced, never changed, after every event, so that other threads may keep it.
    """

    def __init__(self, classes: Sequence[str], settings: Settings, saved: Totals | None) -> None:
        self._classes, self._settings = classes, settings
        self._has_shapes = bool(settings.zones or settings.lines)
        self._tracker = kernels("tracking").Tracker(settings.confirm, settings.linger)
        old = saved or Totals(zones={}, lines={})
        none_yet = {"forward": 0, "backward": 0}
        self._counts = Counts(
            present=dict.fromkeys(classes, 0),
            occupancy={zone.name: 0 for zone in settings.zones},
            zones={zone.name: old["zones"].get(zone.name, 0) for zone in settings.zones},
            lines={line.name: none_yet | old["lines"].get(line.name, {}) for line in settings.lines},
        )
        self.counts = self._copy_counts()
        # What stands in a zone just after a restart is in the saved totals already.
        self._restart_frames = settings.confirm if saved else 0
        self._size = (1, 1)
        self._time = 0.0
        self._index = 0
        self._events: list[Event] = []
        self._last_found = self._tracked = Detections.empty()
        self._undecided = False

    @property
    def objects(self) -> int:
        """Tracks confirmed so far."""
        return int(self._tracker.confirmed)

    def resume(self, frame: CapturedFrame, size: tuple[int, int]) -> None:
        """Pick up at `frame` after an outage or a change of size, as if no time had passed."""
        self._tracker.resume(size[0] / self._size[0], size[1] / self._size[1], _GRACE_SECONDS)
        self._size, self._time = size, frame.time
        for track in self._tracker.tracks:
            if track.state:
                track.state.sides.clear()  # nobody saw what crossed meanwhile

    def update(self, frame: CapturedFrame, found: Detections) -> tuple[Detections, Sequence[Event]]:
        """Return the detections with their track ids, and the frame's events."""
        elapsed, self._time = frame.time - self._time, frame.time
        tracker = self._tracker
        if found is self._last_found and tracker.settled and not self._undecided:
            tracker.rest()
            return self._tracked, ()
        ids = tracker.update(found.xyxy, found.confidence, found.class_id, elapsed)
        self._last_found = found
        self._tracked = Detections(found.xyxy, found.confidence, found.class_id, ids, found.data)
        self._index, self._events, self._undecided = frame.index, [], self._restart_frames > 0
        for track in tracker.ended:
            self._leave(track)
        for track in tracker.tracks:
            if not track.misses:
                self._follow(track)
        self._restart_frames = max(self._restart_frames - 1, 0)
        if self._events:
            self.counts = self._copy_counts()
        return self._tracked, self._events

    def _copy_counts(self) -> Counts:
        counts = self._counts
        return Counts(
            present=dict(counts["present"]),
            occupancy=dict(counts["occupancy"]),
            zones=dict(counts["zones"]),
            lines={name: dict(totals) for name, totals in counts["lines"].items()},
        )

    def _follow(self, track: Track) -> None:
        visit = track.state
        if visit is None:
            visit = track.state = _Visit(self._restart_frames > 0)
        if visit.label is None and track.id:
            visit.label = self._classes[track.class_id]
            self._counts["present"][visit.label] += 1
            self._emit("enter", track)
        if self._has_shapes:
            self._check_zones(track, visit)
            for line in self._settings.lines:
                self._check_line(track, visit, line)

    def _check_zones(self, track: Track, visit: _Visit) -> None:
        for zone in self._settings.zones:
            name = zone.name
            inside = zone.contains(track.x / self._size[0], track.y / self._size[1])
            if inside == (name in visit.zones):
                visit.doubts.pop(name, None)
                continue
            visit.doubts[name] = visit.doubts.get(name, 0) + 1
            if visit.doubts[name] < self._settings.confirm or not track.id:
                self._undecided = True
                continue
            del visit.doubts[name]
            if inside:
                visit.zones.add(name)
                self._counts["occupancy"][name] += 1
                self._counts["zones"][name] += not visit.counted_before
                self._emit("enter", track, zone=name, total=self._counts["zones"][name])
            else:
                self._leave_zone(track, name)
        if track.id:
            visit.counted_before = False

    def _check_line(self, track: Track, visit: _Visit, line: Line) -> None:
        along, forward = place = line.locate(track.x, track.y, *self._size)
        was_along, was_forward = visit.sides.setdefault(line.name, place)
        if (forward > 0) != (was_forward > 0):
            if not track.id or abs(forward) < _LINE_MARGIN * track.size:
                return
            meets = was_along + (along - was_along) * was_forward / (was_forward - forward)
            if 0 <= meets <= 1:
                direction = "forward" if forward > 0 else "backward"
                totals = self._counts["lines"][line.name]
                totals[direction] += 1
                self._emit("cross", track, line=line.name, direction=direction, total=totals[direction])
        visit.sides[line.name] = place

    def _leave_zone(self, track: Track, name: str) -> None:
        track.state.zones.remove(name)
        self._counts["occupancy"][name] -= 1
        self._emit("leave", track, zone=name)

    def _leave(self, track: Track) -> None:
        for name in sorted(track.state.zones):
            self._leave_zone(track, name)
        self._counts["present"][track.state.label] -= 1
        self._emit("leave", track)

    def _emit(self, kind: str, track: Track, **details: Any) -> None:
        left, top = track.x - track.width / 2, track.y - track.height / 2
        box = tuple(round(v, 1) for v in (left, top, left + track.width, top + track.height))
        self._events.append(Event(kind, self._index, track.id, track.state.label, box, **details))
