"""What the loop hands to outputs and callbacks."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, TypedDict

from ..detections import Detections
from .shapes import Shapes
from .source import CapturedFrame


class Totals(TypedDict):
    """Entries per zone, and crossings per line and direction ("forward", "backward")."""

    zones: dict[str, int]
    lines: dict[str, dict[str, int]]


class Counts(Totals):
    """The totals, also class by class, and what is there now: objects per class and per zone."""

    present: dict[str, int]
    occupancy: dict[str, int]
    by_class: dict[str, Totals]


@dataclass(frozen=True, slots=True)
class Event:
    """Something that happened. Fields that do not apply are None.

    Attributes:
        type: "enter" or "leave" (the picture, or `zone`), "cross", "outage" or "recovery".
        total: The zone's or the line direction's count, this event included.
        timestamp: Wall-clock seconds. It is only reported; nothing is timed by it.
    """

    type: str
    frame: int | None = None
    track_id: int | None = None
    label: str | None = None
    xyxy: tuple[float, ...] | None = None
    zone: str | None = None
    line: str | None = None
    direction: str | None = None
    total: int | None = None
    reason: str | None = None
    timestamp: float = field(default_factory=lambda: time.time())

    def to_record(self) -> dict[str, Any]:
        """Return the event as JSON types."""
        record = {name: getattr(self, name) for name in self.__dataclass_fields__}
        moment = datetime.fromtimestamp(self.timestamp, UTC)
        record["timestamp"] = moment.isoformat(timespec="milliseconds")
        return {name: value for name, value in record.items() if value is not None}


@dataclass(slots=True)  # not frozen, which would triple the cost of making one per frame
class FrameResult:
    """One processed frame. Outputs share it, so treat it and its arrays as read-only.

    Attributes:
        detections: With `tracker_id`, which is -1 until a track is confirmed.
        events: All events since the previous frame.
        fps: Frames processed per second, lately.
        latency: Seconds from the frame's arrival to this result.
        dropped: Frames of a live source that were passed over, in all.
        weak: Boxes under the threshold. Those with a `tracker_id` above 0 carry a track on.
        shapes: Those that `counts` refers to. The preview can change them.
    """

    frame: CapturedFrame
    detections: Detections
    classes: Sequence[str]
    events: Sequence[Event]
    counts: Counts
    fps: float
    latency: float
    dropped: int
    weak: Detections = field(default_factory=Detections.empty)
    shapes: Shapes = field(default_factory=Shapes)

    def to_record(self) -> dict[str, Any]:
        """Return the line that `--jsonl` writes."""
        return json.loads(f"{{{self.timing_json()}, {self.content_json()}}}")

    def timing_json(self) -> str:
        """Return the JSON members that differ in every frame."""
        return (
            f'"frame": {self.frame.index}, "time": {self.frame.time:.3f}, '
            f'"latency_ms": {self.latency * 1000:.2f}, "dropped": {self.dropped}'
        )

    def content_json(self) -> str:
        """Return the other JSON members, which a still scene repeats."""
        record: dict[str, Any] = {
            "detections": self.detections.to_records(self.classes),
            "events": [event.to_record() for event in self.events],
        }
        if self.frame.file:
            record["file"] = self.frame.file
        if self.counts["zones"] or self.counts["lines"]:
            record["counts"] = self.counts
        return json.dumps(record)[1:-1]


@dataclass(frozen=True)
class Summary:
    """A finished run.

    Attributes:
        objects: Confirmed tracks.
        unwritten: For each output that failed or fell behind, the items that it lost.
        by_class: `totals`, for each class.
        finished: Whether a video or folder was read to its end.
    """

    frames: int
    seconds: float
    dropped: int
    outages: int
    objects: int
    totals: Totals
    unwritten: dict[str, int]
    by_class: dict[str, Totals]
    finished: bool

    @property
    def fps(self) -> float:
        """Frames per second over the whole run."""
        return self.frames / self.seconds if self.seconds else 0.0
