"""Annotated frames, encoded once for the recording and the clips."""

from collections import deque
from contextlib import ExitStack

from ..encoding import Encoder, tick_for
from ..results import FrameResult
from ..settings import Settings
from ..source import FrameSource, RateLimit
from .annotate import annotate
from .clips import Clips
from .output import Output
from .recording import Recording
from .snapshots import event_note

_LONGEST_PAUSE = 2.0  # seconds of an outage that are kept, as a still picture


class Video(Output):
    """Encodes a file frame for frame, and a camera at its true speed, at the size of the first frame."""

    def __init__(self, settings: Settings, source: FrameSource) -> None:
        super().__init__(" and ".join(str(path) for path in (settings.record, settings.clips) if path), capacity=4)
        cap = settings.storage_cap(source.live)
        self._recording = Recording(settings.record, cap, source.live) if settings.record else None
        self._clips = Clips(settings.clips, cap) if settings.clips else None
        self._fps, self._tick = source.fps, tick_for(settings.record, source.fps)
        self._limit = RateLimit(source.fps if source.live else None)
        self._events: deque[tuple[float, str]] = deque(maxlen=64)  # apart from the frames, which may be dropped
        self._encoder: Encoder | None = None
        self._previous: tuple[float, int] | None = None  # the last frame's time and session
        self._cut = 0.0  # seconds of outages that are left out

    def on_frame(self, result: FrameResult) -> None:
        """Note the frame's event, and queue it unless the camera is ahead of the video's rate."""
        if note := event_note(result):
            self._events.append((result.frame.time, note))
        if self._limit.admits(result.frame.time) or note:
            self.submit(result)

    def write(self, item: FrameResult) -> None:
        """Encode the frame at its own time, and hand it on."""
        frame, note = item.frame, None
        while self._events and self._events[0][0] <= frame.time:
            note = self._events.popleft()[1]
        if self._previous and frame.session != self._previous[1]:
            self._cut += max(frame.time - self._previous[0] - _LONGEST_PAUSE, 0)
        self._previous = frame.time, frame.session
        image = annotate(item)
        if self._encoder is None:
            self._encoder = Encoder(image.shape[1::-1], self._fps, self._tick)
        is_key = self._recording is not None and self._recording.needs_new_file()
        encoded = self._encoder.encode(image, frame.time - self._cut, is_key)
        try:
            if self._recording:
                self._recording.add(self._encoder, encoded, is_key)
        finally:  # one may fail while the other can still be written
            if self._clips:
                self._clips.add(self._encoder, encoded, note)

    def release(self) -> None:
        """Close the files."""
        with ExitStack() as closing:
            for part in (self._recording, self._clips):
                if part:
                    closing.callback(part.close)
