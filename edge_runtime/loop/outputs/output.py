"""The base of all outputs: a bounded queue, a thread, and failures that stay inside."""

import logging
import math
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from ..results import Counts, Event, FrameResult

logger = logging.getLogger(__name__)

THREAD_NAME = "edge-output"
_COMPLAIN_EVERY = 600.0  # seconds
# Waking a thread costs more than a still frame does, so a file's items are written in batches.
_BATCH_SECONDS = 0.05


class Output:
    """The `on_` methods run on the loop's thread and `submit`; the rest runs on its own.

    Attributes:
        lost: Items that did not fit the queue or could not be written. A failure to open or close is one.
    """

    def __init__(self, name: str, capacity: int) -> None:
        self.name = name
        self.lost = 0
        self._capacity = capacity
        self._items: deque[Any] = deque()
        self._work, self._room = threading.Event(), threading.Event()
        self._finishing = threading.Event()
        self._is_stopping: Callable[[], bool] | None = None
        self._complained = -math.inf
        self._thread = threading.Thread(target=self._serve, name=THREAD_NAME, daemon=True)

    def on_frame(self, result: FrameResult) -> None:
        """Take a processed frame."""

    def on_event(self, event: Event, counts: Counts) -> None:
        """Take an event."""

    def on_counts(self, counts: Counts) -> None:
        """Take the counts: at the start, and whenever they change."""

    def is_watched(self) -> bool:
        """Return whether someone is looking at this output now."""
        return False

    def prepare(self) -> None:
        """Get ready, before the first item."""

    def write(self, item: Any) -> None:
        """Write one submitted item."""

    def release(self) -> None:
        """Close files and connections, after the last item."""

    def start(self, is_stopping: Callable[[], bool] | None) -> None:
        """Start the thread. Given `is_stopping`, a full queue holds up the loop and loses nothing."""
        self._is_stopping = is_stopping
        self._thread.start()

    def submit(self, item: Any) -> None:
        """Queue an item for `write`."""
        while len(self._items) >= self._capacity:
            if self._is_stopping is None or self._is_stopping():
                self.lost += 1
                self.complain("cannot keep up")
                return
            self._room.clear()
            self._work.set()
            self._room.wait(_BATCH_SECONDS)
        self._items.append(item)
        if self._is_stopping is None:
            self._work.set()

    def finish(self) -> None:
        """Ask the thread to write what is queued, and end."""
        self._finishing.set()
        self._work.set()

    def join(self, seconds: float) -> bool:
        """Wait for the thread; return whether it has ended."""
        if self._thread.is_alive():
            self._thread.join(seconds)
        return not self._thread.is_alive()

    def complain(self, problem: object) -> None:
        """Warn, but seldom: a log that grows by the frame would fill the disk in turn."""
        if time.monotonic() - self._complained > _COMPLAIN_EVERY:
            self._complained = time.monotonic()
            logger.warning("%s: %s; detection goes on", self.name, problem)

    def _serve(self) -> None:
        is_ready = self._attempt(self.prepare)
        while self._items or not self._finishing.is_set():
            if not self._items:
                self._work.wait(_BATCH_SECONDS if self._is_stopping else None)
                self._work.clear()
            while self._items:
                if self._attempt(self.write, self._items.popleft()):
                    is_ready = True
                else:
                    self.lost += 1
            self._room.set()
        if not (self._attempt(self.release) and is_ready):
            self.lost = max(self.lost, 1)

    def _attempt(self, step: Callable[..., None], *arguments: Any) -> bool:
        try:
            step(*arguments)
        except Exception as error:  # whatever it is, the other outputs must go on
            self.complain(error)
            return False
        return True
