"""A recording, in segments under a size cap."""

import time
from contextlib import suppress
from pathlib import Path

from ..encoding import EncodedFrame, Encoder, VideoWriter, check_video_name
from .storage import RollingFile, require_space

_RETRY_SECONDS = 5.0  # after a failure: sooner loses less, and leaves more stubs of files


class Recording:
    """A camera's recording moves an earlier one aside; a video's replaces it."""

    def __init__(self, path: Path, cap: float, live: bool) -> None:
        check_video_name(path)
        self._file = RollingFile(path.absolute(), cap)
        self._writer: VideoWriter | None = None
        self._keep_existing = live
        self._retry_at = 0.0

    def needs_new_file(self) -> bool:
        """Return whether the next frame should begin a segment, and so be a key frame."""
        if self._writer is None:
            return time.monotonic() >= self._retry_at
        try:
            return self._file.path.stat().st_size >= self._file.limit
        except OSError:  # someone has moved it away
            return True

    def add(self, encoder: Encoder, frame: EncodedFrame, begins_file: bool) -> None:
        """Append a frame."""
        if self._writer is None and not begins_file:
            raise OSError("still cannot be written")
        try:
            if begins_file or self._writer is None:
                self._begin(encoder, frame)
            else:
                require_space(self._file.path.parent)
                self._writer.add_encoded(frame)
        except OSError:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            with suppress(OSError):
                self.close()
            raise

    def close(self) -> None:
        """Close the segment."""
        writer, self._writer = self._writer, None
        if writer:
            try:
                writer.close()
            finally:
                if writer.is_at(self._file.path):
                    self._file.claim()  # closing rewrites the header

    def _begin(self, encoder: Encoder, frame: EncodedFrame) -> None:
        self.close()
        path = self._file.path
        path.parent.mkdir(parents=True, exist_ok=True)
        require_space(path.parent)
        if self._keep_existing:
            self._file.roll()
        self._writer, self._keep_existing = VideoWriter(path, encoder), True
        self._writer.add_encoded(frame)
        self._file.claim()
