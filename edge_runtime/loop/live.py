"""A camera on its own thread: hands over the newest frame, and reconnects for ever."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import closing

from ..errors import EdgeError
from ..frames import Frame
from .picture import PictureOptions
from .source import CapturedFrame, FrameSource, RateLimit

THREAD_NAME = "edge-capture"
DEFAULT_SIZE = (640, 480)
# Retries wait from a twentieth of the time-out up to twice the time-out.
_FIRST_RETRY, _LAST_RETRY = 0.05, 2.0
_STUCK_SECONDS = 120.0  # in one call of a driver; sooner would restart a service whose camera is only slow


class Camera(ABC):
    """One connection to a live camera. Opening and reading raise OSError when it is away.

    Attributes:
        lag: Seconds between the last frame's arrival and the return of `read`.
        skipped: Frames that came just before it, and were damaged or too old to decode.
    """

    lag = 0.0
    skipped = 0

    @abstractmethod
    def read(self) -> Frame:
        """Wait for the next frame, which then belongs to the caller."""

    @abstractmethod
    def close(self) -> None:
        """Release the camera."""


class LiveSource(FrameSource):
    """Frames from `connect()`, which is called again whenever the camera fails."""

    live = True

    def __init__(
        self,
        connect: Callable[[], Camera],
        name: str,
        picture: PictureOptions | None = None,
        timeout: float = 5.0,
    ) -> None:
        self.name = name
        self._connect, self._picture, self._timeout = connect, picture or PictureOptions(), timeout
        self.fps = self._picture.fps or FrameSource.fps
        self._limit = RateLimit(self._picture.fps)
        self._changed = threading.Condition()
        self._closing = threading.Event()
        self._newest: CapturedFrame | None = None
        self._failure: Exception | None = None
        self._count = self._session = 0
        self._started = self._last_frame = self._last_return = time.monotonic()
        self._thread = threading.Thread(target=self._capture, name=THREAD_NAME, daemon=True)
        self._thread.start()

    def read(self, wait: float) -> CapturedFrame | None:
        """Return the newest frame that has not been read yet."""
        with self._changed:
            if self._newest is None and self._failure is None:
                self._changed.wait(wait)
            frame, self._newest = self._newest, None
            if frame is None:
                self._check_capture()
        return frame

    def __iter__(self) -> Iterator[CapturedFrame]:
        """Yield frames, giving up on a camera that stays away: someone is waiting for them."""
        while not self.finished:
            if frame := self.read(0.25):
                yield frame
            elif self.outage and time.monotonic() - self._last_frame > 3 * self._timeout:
                raise EdgeError(f"{self.name} {self.outage}")

    def close(self) -> None:
        """Stop capturing. A thread that is waiting in a driver ends when that call does."""
        super().close()
        self._closing.set()
        self._thread.join(0.3)

    def _check_capture(self) -> None:
        """Notice from outside what a thread that is blocked in a driver cannot report."""
        if self._failure:
            raise self._failure
        silence = time.monotonic() - self._last_return
        if silence > _STUCK_SECONDS + 4 * self._timeout:
            raise EdgeError(f"the driver of {self.name} has not returned for {silence:.0f} s")
        # Connecting includes the wait for a key frame, so the first frame gets longer.
        if silence > self._timeout * (1 if self._count else 2) and not self.outage:
            self._report("gives no frames")

    def _report(self, reason: str) -> None:
        with self._changed:
            self._session += self.outage is None
            self.outage = reason
            self._changed.notify()

    def _capture(self) -> None:
        retry = _FIRST_RETRY
        while not self._closing.is_set():
            count = self._count
            try:
                with closing(self._connect()) as camera:
                    while not self._closing.is_set():
                        self._take(camera)
            except OSError as error:
                self._report(str(error))
            except Exception as error:  # raised again on the reader's thread
                self._failure = error
                return
            self._last_return = time.monotonic()
            retry = _FIRST_RETRY if self._count > count else min(2 * retry, _LAST_RETRY)
            self._closing.wait(retry * self._timeout)

    def _take(self, camera: Camera) -> None:
        image = camera.read()
        self._last_frame = self._last_return = time.monotonic()
        captured = self._last_frame - camera.lag
        self._count += 1 + camera.skipped
        self.dropped += camera.skipped
        if self._limit.admits(captured):
            image = self._picture.prepare(image)
            with self._changed:
                self.dropped += self._newest is not None
                self._newest = CapturedFrame(image, self._count - 1, captured - self._started, captured, self._session)
                self.outage = None
                self._changed.notify()
