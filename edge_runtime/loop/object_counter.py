"""Detecting, tracking and counting, one frame at a time."""

import time as clock
from collections.abc import Sequence

from ..detections import Detections
from ..detector import Detector
from ..frames import Frame, frame_size
from ..native import kernels
from .appearance import Appearance
from .counting import Bookkeeper
from .limits import Limits
from .motion_gate import MotionGate
from .results import Counts, Event
from .settings import Settings
from .shapes import Shapes
from .totals import Tallies

# A camera that has just come back may show a dark or grey picture at first. Longer delays the leaves of an outage.
_GRACE_SECONDS = 3.0


class ObjectCounter:
    """Follows the objects in one camera's frames. It opens no source and writes no output.

    Args:
        detector: From `edge_runtime.load`.
        settings: Those for detection and counting apply.
        shapes: In place of those in `settings`.
        tallies: Totals to go on from.

    Attributes:
        weak: The last frame's boxes under the threshold. Those with a `tracker_id` above 0 carry a track on.
    """

    def __init__(
        self,
        detector: Detector,
        settings: Settings | None = None,
        shapes: Shapes | None = None,
        tallies: Tallies | None = None,
    ) -> None:
        self._detector = detector
        self._settings = settings = settings or Settings()
        self._appearance, self._limits = Appearance(), Limits(settings.confirm)
        # A model that has learned which classes coincide gives one box an object. A YOLO may give one for each class.
        merges_classes = detector.duplicate_limits is None and len(detector.classes) > 1
        self._tracker = kernels("tracking").Tracker(settings.confirm, settings.linger, merges_classes, self._appearance)
        self._books = Bookkeeper(detector, settings, shapes or settings.shapes, tallies or {}, self._appearance)
        self._frame_shape: tuple[int, ...] | None = None
        self._size = (0, 0)
        self._index, self._now, self._last_time = -1, 0.0, 0.0
        self._last_boxes: Detections | None = None
        self._again: Sequence[int] = ()
        self._found = self.weak = self._none = Detections.empty()

    @property
    def counts(self) -> Counts:
        """As in the JSON lines. It is replaced when it changes, so it may be kept."""
        return self._books.counts

    @property
    def tallies(self) -> Tallies:
        """The totals in the form that is saved."""
        return self._books.tallies

    @property
    def objects(self) -> int:
        """Tracks confirmed so far."""
        return self._tracker.confirmed

    @property
    def warnings(self) -> tuple[str, ...]:
        """Why the counts may be wrong. Each has been logged too."""
        return self._limits.warnings

    @property
    def size_range(self) -> tuple[float, float] | None:
        """After a frame: the smallest and largest findable object in pixels, if the detector can tell."""
        return self._gate.size_range

    @property
    def shapes(self) -> Shapes:
        """The zones, lines and masks. They may be set between frames."""
        return self._books.shapes

    @shapes.setter
    def shapes(self, shapes: Shapes) -> None:
        has_other_masks = shapes.masks != self.shapes.masks
        self._books.reshape(self._tracker.tracks, shapes)
        if has_other_masks and self._frame_shape:
            self._open_gate()
            for track in self._tracker.tracks:
                track.keep(None)  # a masked object looks as it did, and must go all the same

    def interrupt(self) -> None:
        """Say that frames were lost. Tracks wait, as if no time passed until the next frame."""
        self._frame_shape = None

    def update(
        self, image: Frame, time: float | None = None, index: int | None = None
    ) -> tuple[Detections, Sequence[Event]]:
        """Return a frame's detections, with `tracker_id`, and its events.

        Args:
            image: As for `detect`. The caller may reuse it afterwards.
            time: Its time in seconds, on any clock. By default it is the present, which suits only a live camera.
            index: Its number in events. By default frames are numbered from 0.
        """
        time = clock.monotonic() if time is None else time
        self._index = self._index + 1 if index is None else index
        if getattr(image, "shape", ()) != self._frame_shape:
            self._resume(image, time)
        now = self._now = self._now + max(time - self._last_time, 0)
        self._last_time = time
        tracker, boxes = self._tracker, self._gate.detect(image, self._again)
        self._appearance.look(image, now)
        events: Sequence[Event] = ()
        if boxes is self._last_boxes and tracker.settled and not self._books.is_undecided:
            tracker.rest(now)
        else:
            events = self._track(boxes)
        self._appearance.keep(tracker.tracks)
        return self._found, events

    def _track(self, boxes: Detections) -> Sequence[Event]:
        tracker, strong = self._tracker, self._gate.strong
        ids = tracker.update(boxes.xyxy, boxes.confidence, boxes.class_id, strong, self._now)
        self._last_boxes, self._again = boxes, tracker.unsure
        tracked = Detections(boxes.xyxy, boxes.confidence, boxes.class_id, ids, boxes.data, boxes.classes)
        self._found, self.weak = (tracked, self._none) if strong == len(ids) else (tracked[:strong], tracked[strong:])
        events = self._books.update(tracker.tracks, tracker.ended, self._index, self._now)
        if (events or tracker.ended) and (self.shapes.zones or self.shapes.lines):
            self._limits.check_brief(tracker.ended, tracker.confirmed, *self._size)
            self._limits.check_aliasing(events, tracker.tracks)
        return events

    def _resume(self, image: Frame, time: float) -> None:
        self._size, self._frame_shape, self._last_time = frame_size(image), image.shape, time
        self._tracker.resume(*self._size, _GRACE_SECONDS)
        self._books.resume(self._tracker.tracks, self._size)
        self._open_gate()

    def _open_gate(self) -> None:
        self._gate = MotionGate(self._detector, self._settings, self.shapes.masks, *self._size)
        self._again = ()
        self._appearance.restart(self._now)
