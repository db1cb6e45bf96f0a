"""An annotated video, in segments under a size cap."""

import time
from pathlib import Path

import cv2
import numpy as np

from ...errors import EdgeError
from ..results import FrameResult
from ..settings import Settings
from ..source import FrameSource
from .annotate import annotate
from .output import Output
from .storage import RollingFile, require_space

# The codecs that OpenCV's wheels can write.
_CODECS = {".mp4": "mp4v", ".mkv": "mp4v", ".mov": "mp4v", ".avi": "MJPG"}
_RETRY_SECONDS = 5.0
_MAX_REPEATS = 15


class Recording(Output):
    """Records a file frame for frame, and a camera at its true speed."""

    def __init__(self, path: Path, settings: Settings, source: FrameSource) -> None:
        super().__init__(str(path), capacity=4)
        if path.suffix.lower() not in _CODECS:
            raise EdgeError(f"cannot record to {path}: end its name in {', '.join(_CODECS)}")
        self._settings, self._fps, self._live = settings, source.fps, source.live
        self._file = RollingFile(path.absolute(), settings.max_megabytes * 1e6)
        self._writer: cv2.VideoWriter | None = None
        self._size = (0, 0)
        self._keep_existing = source.live
        self._retry_at = 0.0
        # A slot is the time of one frame of the recording.
        self._queued_slot = -1
        self._slot: int | None = None

    def on_frame(self, result: FrameResult) -> None:
        """Queue the frame, unless the camera is ahead of the recording's rate."""
        slot = round(result.frame.time * self._fps) if self._live else self._queued_slot + 1
        if slot != self._queued_slot:
            self._queued_slot = slot
            self.submit((slot, result))

    def write(self, item: tuple[int, FrameResult]) -> None:
        """Append the frame, as often as it takes to fill the time since the last one."""
        slot, result = item
        repeats = 1 if self._slot is None else min(slot - self._slot, _MAX_REPEATS)
        self._slot = slot
        if self._writer is None and time.monotonic() < self._retry_at:
            self.lost += 1
        else:
            try:
                self._append(annotate(result, self._settings), repeats)
            except OSError:
                self._retry_at = time.monotonic() + _RETRY_SECONDS
                self.release()
                raise

    def release(self) -> None:
        """Close the segment; an MP4 is playable only after this."""
        if self._writer:
            self._writer.release()
            self._file.claim()
        self._writer = None

    def _append(self, image: np.ndarray, repeats: int) -> None:
        path = self._file.path
        if self._writer and path.stat().st_size >= self._file.limit:
            self.release()
        writer = self._writer or self._open(image)
        # VideoWriter reports no errors, so a full disk has to be seen coming.
        require_space(path.parent)
        if image.shape[1::-1] != self._size:
            image = cv2.resize(image, self._size)
        for _ in range(1 if self._finishing.is_set() else repeats):
            writer.write(image)

    def _open(self, image: np.ndarray) -> cv2.VideoWriter:
        path = self._file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        require_space(path.parent)
        if self._keep_existing:
            self._file.roll()
        self._size = (max(image.shape[1] & ~1, 2), max(image.shape[0] & ~1, 2))
        codec = cv2.VideoWriter.fourcc(*_CODECS[path.suffix.lower()])
        writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, codec, self._fps, self._size)
        if not writer.isOpened():
            raise OSError("cannot be written")
        self._writer, self._keep_existing = writer, True
        return writer
