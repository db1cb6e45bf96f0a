"""Playing a video at its own pace while someone watches."""

import sys
import time
from collections.abc import Callable

from .source import CapturedFrame

_STEP_SECONDS = 0.1  # of sleep, between looks at whether to stop
_LONGEST_WAIT = 5.0  # seconds, where a video's times have a gap
_MOST_CATCHING_UP = 0.25  # seconds: more keeps better time after a slow frame, by a longer rush


class Pacer:
    """Holds each frame of a video back until its time, as long as `is_watched()`.

    The first seconds count as watched, or a short video would be over before a browser could open.
    """

    def __init__(self, is_watched: Callable[[], bool], is_stopping: Callable[[], bool]) -> None:
        self._is_watched, self._is_stopping = is_watched, is_stopping
        self._expected_until = time.monotonic() + (10.0 if sys.stderr and sys.stderr.isatty() else 1.0)
        self._last: tuple[float, float] | None = None  # the last paced frame's time, and when it was due

    def wait(self, frame: CapturedFrame) -> None:
        """Return when the frame is due, which then is its time of arrival."""
        now = time.monotonic()
        if now > self._expected_until and not self._is_watched():
            self._last = None
            return
        due = self._last[1] + min(frame.time - self._last[0], _LONGEST_WAIT) if self._last else now
        self._last = frame.time, max(due, now - _MOST_CATCHING_UP)
        while (left := due - time.monotonic()) > 0 and not self._is_stopping():
            time.sleep(min(left, _STEP_SECONDS))
        frame.captured = time.monotonic()
