"""The loop itself."""

import logging
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path

from ..detector import Detector
from ..frames import frame_size
from ..guard import check_outputs
from .lighting_check import LightingCheck
from .object_counter import ObjectCounter
from .outputs import Outputs
from .outputs.storage import paths_at_risk
from .pacing import Pacer
from .results import Counts, Event, FrameResult, Summary, Totals
from .service import Notifier
from .settings import Settings
from .sources import CapturedFrame, FrameSource, open_source, source_files
from .state import StateFile, camera_key

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.1


class CameraLoop:
    """Detects, tracks and reports until the source ends or `stop` is called. It runs once.

    Args:
        detector: From `edge_runtime.load`.
        source: What `open_source` takes, or an open `FrameSource`, which the loop closes.
        settings: Picture, zones and outputs.
    """

    def __init__(
        self,
        detector: Detector,
        source: str | int | Path | FrameSource,
        settings: Settings | None = None,
    ) -> None:
        self._detector, self._spec, self._settings = detector, source, settings or Settings()
        self._classes = detector.classes
        self._stop_asked = False
        self._notifier = Notifier()
        self._session = 0
        self._shape: tuple[int, ...] | None = None  # of the frames being followed
        self._counts: Counts | None = None  # as last passed on
        self._outage: str | None = None
        self._unreported: deque[Event] = deque(maxlen=16)  # outages that no frame has carried yet
        self._frames = self._outages = 0
        self._fps, self._fps_since, self._fps_frames = 0.0, 0.0, 0

    def stop(self) -> None:
        """Ask the loop to end. Safe from a callback, another thread or a signal handler."""
        self._stop_asked = True

    def run(
        self,
        callback: Callable[[FrameResult], object] | None = None,
        on_event: Callable[[Event], object] | None = None,
    ) -> Summary:
        """Run on this thread. An exception in a callback ends the loop, with its outputs closed.

        Args:
            callback: Gets every processed frame.
            on_event: Gets every event at once, outages included.
        """
        started = self._fps_since = time.monotonic()
        self._on_event = on_event
        with self._open_source() as source:
            self._source = source
            camera = camera_key(self._spec, source, self._classes, self._settings)
            state = self._state = StateFile(self._settings, camera, source.live)
            self._counter = ObjectCounter(self._detector, self._settings, state.shapes, state.tallies)
            self._outputs = Outputs(lambda: self._stop_asked)
            try:
                self._outputs.open(self._settings, source, self._counter, state, self._classes)
                self._pass_on_counts()
                self._notifier.send("READY=1")
                self._turn(callback)
                finished = source.finished and not (source.live or self._stop_asked)
            except BaseException:
                self.stop()
                raise
            finally:
                self._notifier.send("STOPPING=1")
                self._outputs.close()
        counts = self._counter.counts
        return Summary(
            frames=self._frames,
            seconds=time.monotonic() - started,
            dropped=source.dropped,
            outages=self._outages,
            objects=self._counter.objects,
            totals=Totals(zones=counts["zones"], lines=counts["lines"]),
            unwritten=self._outputs.unwritten(),
            by_class=counts["by_class"],
            finished=finished,
        )

    def _open_source(self) -> FrameSource:
        if isinstance(self._spec, FrameSource):
            return self._spec
        check_outputs(paths_at_risk(self._settings), source_files(self._spec))
        return open_source(self._spec, self._settings.picture, self._settings.timeout)

    def _turn(self, callback: Callable[[FrameResult], object] | None) -> None:
        source = self._source
        lighting = LightingCheck(self._detector.provenance, source.live)
        is_paced = self._settings.preview is not None and not source.live
        pacer = Pacer(self._outputs.is_watched, lambda: self._stop_asked) if is_paced else None
        while not (self._stop_asked or source.finished):
            frame = source.read(_POLL_SECONDS)
            if self._state.shapes is not self._counter.shapes:
                self._counter.shapes = self._state.shapes
                self._pass_on_counts()
            if frame is None:
                self._notifier.beat(time.monotonic())
                if reason := source.outage:
                    self._note_outage(reason)
                continue
            if pacer:
                pacer.wait(frame)
            result = self._process(frame)
            lighting.see(frame)
            self._outputs.on_frame(result)
            if callback:
                callback(result)

    def _process(self, frame: CapturedFrame) -> FrameResult:
        counter = self._counter
        if frame.session != self._session or self._outage:
            self._recover(frame)
        found, events = counter.update(frame.image, frame.time, frame.index)
        if frame.image.shape != self._shape:
            self._note_size(frame)
        if counter.counts is not self._counts:
            self._pass_on_counts()
        for event in events:
            self._announce(event)
        if self._unreported:
            events = [*self._unreported, *events]
            self._unreported.clear()
        self._frames += 1
        now = time.monotonic()
        self._notifier.beat(now)
        if now - self._fps_since >= 1 or self._fps_frames == 0:
            self._measure_rate(now)
        return FrameResult(
            frame,
            found,
            self._classes,
            events,
            counter.counts,
            self._fps,
            now - frame.captured,
            self._source.dropped,
            counter.weak,
            counter.shapes,
        )

    def _pass_on_counts(self) -> None:
        self._counts, self._state.tallies = self._counter.counts, self._counter.tallies
        self._outputs.on_counts(self._counts)

    def _measure_rate(self, now: float) -> None:
        if self._fps_frames:
            self._fps = (self._frames - self._fps_frames) / (now - self._fps_since)
        self._fps_since, self._fps_frames = now, self._frames

    def _recover(self, frame: CapturedFrame) -> None:
        """Go on with the first frame after an outage."""
        if self._shape and frame.session != self._session and not self._outage:
            self._note_outage("was interrupted")  # it came and went during one slow detection
        if self._outage:
            self._outage, self._fps_frames = None, 0
            logger.info("%s is back", self._source.name)
            self._announce_source(Event("recovery", frame.index), "running")
        self._counter.interrupt()
        self._session = frame.session

    def _note_size(self, frame: CapturedFrame) -> None:
        if self._source.live or not self._shape:
            sizes = _describe_sizes(self._counter.size_range)
            logger.info("%s: %dx%d; %s", self._source.name, *frame_size(frame.image), sizes)
        self._shape = frame.image.shape

    def _note_outage(self, reason: str) -> None:
        if reason != self._outage:
            logger.warning("%s %s; retrying", self._source.name, reason)
        if not self._outage:
            self._outages += 1
            self._announce_source(Event("outage", reason=reason), f"the camera {reason}")
        self._outage = reason

    def _announce_source(self, event: Event, status: str) -> None:
        self._notifier.send(f"STATUS={status}")
        self._unreported.append(event)
        self._announce(event)

    def _announce(self, event: Event) -> None:
        self._outputs.on_event(event, self._counter.counts)
        if self._on_event:
            self._on_event(event)


def _describe_sizes(size_range: tuple[float, float] | None) -> str:
    if size_range is None:
        return "the whole frame is searched"
    smallest, largest = size_range
    if not largest:
        return "no object fits a picture this small: raise --size, or lower --min-size"
    return f"finds objects of {smallest:.0f} to {largest:.0f} pixels"
