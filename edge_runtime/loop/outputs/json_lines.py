"""JSON lines, per frame or per event. A line is written whole or not at all."""

import json
import os
import stat
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from ..results import Counts, Event, FrameResult
from ..settings import STDOUT, Settings
from ..source import CapturedFrame
from .output import Output
from .storage import RollingFile

_NO_PIXELS = np.zeros((0, 0, 3), np.uint8)
_ALL_BUT_FRAME = attrgetter(*FrameResult.__match_args__[1:])


class _JsonLines(Output):
    """A camera's lines are appended, under the size cap; a video's replace the file."""

    def __init__(self, path: Path, settings: Settings, live: bool) -> None:
        super().__init__("stdout" if path == STDOUT else str(path), capacity=1024)
        self._path, self._live = path, live
        self._rolling = RollingFile(path, settings.storage_cap(live))
        self._descriptor: int | None = None
        self._size: int | None = None  # known only for regular files

    def prepare(self) -> None:
        """Open the file. A bare descriptor has no buffer that could hold half a line."""
        if self._path == STDOUT:
            self._descriptor = os.dup(1)
            return
        self._path.parent.mkdir(parents=True, exist_ok=True)
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | (0 if self._live else os.O_TRUNC)
        self._descriptor = os.open(self._path, flags, 0o666)
        status = os.fstat(self._descriptor)
        self._size = status.st_size if stat.S_ISREG(status.st_mode) else None

    def format(self, item: Any) -> str:
        """Return an item's JSON."""
        return json.dumps(item.to_record())

    def write(self, item: Any) -> None:
        """Write one record."""
        if self._live and self._size is not None and self._size >= self._rolling.limit:
            self.release()
            self._rolling.roll()
        if self._descriptor is None:
            self.prepare()
        assert self._descriptor is not None
        line = self.format(item).encode() + b"\n"
        written = 0
        try:
            while written < len(line):
                written += os.write(self._descriptor, line[written:])
        except OSError as error:
            if isinstance(error, BrokenPipeError) and self._path == STDOUT:
                self.complain("its reader has gone")  # as `head` does when it has enough, which is no loss
                return
            if written and self._size is not None:
                os.ftruncate(self._descriptor, os.fstat(self._descriptor).st_size - written)
            raise
        if self._size == 0 and self._live:
            self._rolling.claim()
        if self._size is not None:
            self._size += written

    def release(self) -> None:
        """Close the file."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            os.close(descriptor)


class FrameLines(_JsonLines):
    """One line per processed frame."""

    _previous: FrameResult | None = None
    _content = ""

    def on_frame(self, result: FrameResult) -> None:
        """Queue the result without its pixels, which a long queue could not hold."""
        frame = result.frame
        bare = CapturedFrame(_NO_PIXELS, frame.index, frame.time, frame.captured, file=frame.file)
        self.submit(FrameResult(bare, *_ALL_BUT_FRAME(result)))

    def format(self, item: FrameResult) -> str:
        """Encoding detections costs more than a still frame does, so they are encoded only when they change."""
        previous, self._previous = self._previous, item
        if (
            not previous
            or item.detections is not previous.detections
            or item.counts is not previous.counts
            or item.events
            or previous.events
            or item.frame.file
        ):
            self._content = item.content_json()
        return f"{{{item.timing_json()}, {self._content}}}"


class EventLines(_JsonLines):
    """One line per event."""

    def on_event(self, event: Event, counts: Counts) -> None:
        """Queue the event."""
        self.submit(event)
