"""A short annotated video around each arrival and crossing, under a size cap."""

from collections import deque
from pathlib import Path
from typing import Any

from ..encoding import Encoder, VideoWriter
from ..results import FrameResult
from ..settings import Settings
from ..source import FrameSource, RateLimit
from .annotate import annotate
from .output import Output
from .snapshots import event_note
from .storage import CLIP_NAMES, NumberedFiles, require_space

BEFORE = AFTER = 3.0  # seconds, at least
LONGEST = 20.0  # seconds from a clip's first event, after which a further one starts its own


class Clips(Output):
    """Writes `clip-<number>-<type>-<class>.mp4`. An event during a clip makes that clip longer.

    Every frame is encoded as it comes, since the last few seconds would not fit a small board as pixels.
    """

    def __init__(self, folder: Path, settings: Settings, source: FrameSource) -> None:
        super().__init__(str(folder), capacity=4)
        self._folder, self._settings, self._fps = folder, settings, source.fps
        self._cap = settings.storage_cap(source.live)
        self._limit = RateLimit(source.fps if source.live else None)
        self._events: deque[tuple[float, str]] = deque(maxlen=64)  # apart from the frames, which may be dropped
        self._files: NumberedFiles | None = None
        self._encoder: Encoder | None = None
        self._scene: tuple[int, tuple[int, ...]] | None = None  # the encoder's session and shape
        self._recent: deque[list[tuple[Any, int]]] = deque()  # packets and their pts, in runs from a key frame
        self._open: tuple[VideoWriter, Path] | None = None
        self._began = self._ends = 0.0

    def on_frame(self, result: FrameResult) -> None:
        """Queue the frame, and note its event."""
        if note := event_note(result):
            self._events.append((result.frame.time, note))
        if self._limit.admits(result.frame.time) or note:
            self.submit(result)

    def write(self, item: FrameResult) -> None:
        """Add the frame to the recent ones, and to the clip if one is open or now begins."""
        frame, note = item.frame, None
        while self._events and self._events[0][0] <= frame.time:
            note = self._events.popleft()[1]
        if not self._encoder or self._scene != (frame.session, frame.image.shape):
            self._scene, self._encoder = (
                (frame.session, frame.image.shape),
                Encoder(frame.image.shape[1::-1], self._fps),
            )
            self._recent.clear()
            self.release()
        packets = self._encode(self._encoder, item)
        if self._open and (frame.time > self._began + LONGEST if note else frame.time > self._ends):
            self.release()
        if note:
            self._ends = frame.time + AFTER
            if not self._open:
                self._begin(self._encoder, note, frame.time)
                packets = [packet for run in self._recent for packet in run]
        if self._open:
            try:
                require_space(self._folder)
                for packet, pts in packets:
                    self._open[0].add_packet(packet, pts)
            except OSError:
                self.release()
                raise
            if note and self._files:
                self._files.claim(self._open[1])

    def release(self) -> None:
        """Finish the open clip."""
        clip, self._open = self._open, None
        if clip and self._files:
            try:
                clip[0].close()
            finally:
                self._files.add(clip[1])

    def _encode(self, encoder: Encoder, result: FrameResult) -> list[tuple[Any, int]]:
        seconds, recent = result.frame.time, self._recent
        packets = [(packet, packet.pts) for packet in encoder.encode(annotate(result, self._settings), seconds)]
        for packet, pts in packets:
            if packet.is_keyframe:
                recent.append([])
            recent[-1].append((packet, pts))
        while len(recent) > 1 and recent[1][0][1] * encoder.tick <= seconds - BEFORE:
            recent.popleft()
        return packets

    def _begin(self, encoder: Encoder, note: str, seconds: float) -> None:
        self._files = self._files or NumberedFiles(self._folder, *CLIP_NAMES, self._cap)
        self._folder.mkdir(parents=True, exist_ok=True)
        require_space(self._folder)
        path = self._files.next_path(note)
        self._open, self._began = (VideoWriter(path, encoder), path), seconds
