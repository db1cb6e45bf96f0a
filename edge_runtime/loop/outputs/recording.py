"""An annotated video, in segments under a size cap."""

import time
from contextlib import suppress
from pathlib import Path

import numpy as np

from ..encoding import VideoWriter, check_video_name
from ..results import FrameResult
from ..settings import Settings
from ..source import FrameSource, RateLimit
from .annotate import annotate
from .output import Output
from .storage import RollingFile, require_space

_RETRY_SECONDS = 5.0
_LONGEST_PAUSE = 2.0  # seconds of an outage that are kept, as a still picture


class Recording(Output):
    """Records a file frame for frame, and a camera at its true speed."""

    def __init__(self, path: Path, settings: Settings, source: FrameSource) -> None:
        super().__init__(str(path), capacity=4)
        check_video_name(path)
        self._settings, self._fps, self._live = settings, source.fps, source.live
        self._limit = RateLimit(source.fps if source.live else None)
        self._file = RollingFile(path.absolute(), settings.storage_cap(source.live))
        self._writer: VideoWriter | None = None
        self._keep_existing = source.live
        self._retry_at = 0.0
        self._previous: tuple[float, int] | None = None  # the last frame's time and session
        self._cut = 0.0  # seconds of outages that are left out

    def on_frame(self, result: FrameResult) -> None:
        """Queue the frame, unless the camera is ahead of the recording's rate."""
        if self._limit.admits(result.frame.time):
            self.submit(result)

    def write(self, item: FrameResult) -> None:
        """Append the frame at its own time."""
        frame = item.frame
        if self._previous and frame.session != self._previous[1]:
            self._cut += max(frame.time - self._previous[0] - _LONGEST_PAUSE, 0)
        self._previous = frame.time, frame.session
        if self._writer is None and time.monotonic() < self._retry_at:
            self.lost += 1
            return
        try:
            self._append(annotate(item, self._settings), frame.time - self._cut)
        except OSError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            with suppress(OSError):
                self.release()
            raise

    def release(self) -> None:
        """Close the segment."""
        writer, self._writer = self._writer, None
        if writer:
            try:
                writer.close()
            finally:
                self._file.claim()  # closing rewrites the header

    def _append(self, image: np.ndarray, seconds: float) -> None:
        path = self._file.path
        if self._writer and path.stat().st_size >= self._file.limit:
            self.release()
        if self._writer:
            require_space(path.parent)
            self._writer.add(image, seconds)
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        require_space(path.parent)
        if self._keep_existing:
            self._file.roll()
        writer = VideoWriter.create(path, image.shape[1::-1], self._fps)
        writer.add(image, seconds)
        self._writer, self._keep_existing = writer, True
        self._file.claim()
