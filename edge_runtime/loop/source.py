"""What every source of frames has in common."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from ..frames import Frame


@dataclass(slots=True)
class CapturedFrame:
    """One prepared frame.

    Attributes:
        image: (h, w, 3) BGR or `Yuv420`. No source writes to it again.
        index: Position in the source, skipped and dropped frames included.
        time: Seconds since the source began. It never follows the wall clock.
        captured: `time.monotonic()` when the frame arrived.
        session: Rises with every outage, so that frames are not compared across one.
        file: Name of the picture, if the source is a folder.
    """

    image: Frame
    index: int
    time: float
    captured: float
    session: int = 0
    file: str | None = None


class FrameSource(ABC):
    """Frames from a camera, a video or a folder. Iterate over it, and close it afterwards.

    Attributes:
        name: Safe to print: it holds no password.
        live: Whether frames keep coming, wanted or not.
        fps: Nominal frame rate.
        dropped: Frames that a newer one replaced before they were read.
        outage: Why a live source is away, or None.
        finished: Whether the last frame has been read.
    """

    name: str
    live = False
    fps = 30.0
    dropped = 0
    outage: str | None = None
    finished = False

    @abstractmethod
    def read(self, wait: float) -> CapturedFrame | None:
        """Return the next frame; None at the end, or if none comes within `wait` seconds."""

    def finish(self) -> None:
        """End iteration after the present frame. Safe from a signal handler."""
        self.finished = True

    def close(self) -> None:
        """Release the source."""
        self.finish()

    def __iter__(self) -> Iterator[CapturedFrame]:
        while not self.finished:
            if frame := self.read(0.25):
                yield frame

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class RateLimit:
    """Lets through at most `fps` frames a second on average."""

    def __init__(self, fps: float | None) -> None:
        self._period = 1 / fps if fps else 0.0
        self._due = -math.inf

    def admits(self, time: float) -> bool:
        """Return whether the frame at `time` is wanted."""
        if not self._period:
            return True
        # Some slack, or jitter would halve a camera that already runs at the asked rate.
        if time < self._due - 0.25 * self._period:
            return False
        self._due = max(self._due, time - 0.25 * self._period) + self._period
        return True
