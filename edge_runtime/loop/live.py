"""A camera on its own thread: hands over the newest frame, and reconnects for ever."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing

import cv2
import numpy as np

from ..errors import EdgeError
from ..frames import Frame, Yuv420
from .cameras import Camera
from .picture import PictureOptions
from .source import CapturedFrame, FrameSource, RateLimit

THREAD_NAME = "edge-capture"
# Retries wait from a twentieth of the time-out up to twice the time-out.
_FIRST_RETRY, _LAST_RETRY = 0.05, 2.0
# An encoder may repeat a still picture exactly until its next key frame.
_FROZEN_TIMEOUTS = 2
_STUCK_SECONDS = 120.0


class LiveSource(FrameSource):
    """Frames from `connect()`, which is called again whenever the camera fails or freezes."""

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
        self._previous: np.ndarray | None = None
        self._failure: Exception | None = None
        self._count = self._session = 0
        self._started = self._last_new = self._last_return = time.monotonic()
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
            elif self.outage and time.monotonic() - self._last_new > 3 * self._timeout:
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
            attempted = time.monotonic()
            try:
                with closing(self._connect()) as camera:
                    self._read_until_failure(camera)
            except (OSError, cv2.error) as error:
                self._report(str(error))
            except Exception as error:  # raised again on the reader's thread
                self._failure = error
                return
            self._last_return = time.monotonic()
            worked = self._last_new - attempted > self._timeout
            retry = _FIRST_RETRY if worked else min(2 * retry, _LAST_RETRY)
            self._closing.wait(retry * self._timeout)

    def _read_until_failure(self, camera: Camera) -> None:
        connected = time.monotonic()
        while not self._closing.is_set():
            image = camera.read()
            now = self._last_return = time.monotonic()
            self._count += 1
            if not self._repeats(image):
                self._last_new = now
            elif now - max(self._last_new, connected) > _FROZEN_TIMEOUTS * self._timeout:
                raise ConnectionError("is frozen: it repeats one picture")
            elif self.outage:
                continue  # reconnected to the same frozen picture
            if self._limit.admits(now):
                self._hand_over(self._picture.prepare(image), now)

    def _repeats(self, image: Frame) -> bool:
        pixels = image.y if isinstance(image, Yuv420) else image
        previous, self._previous = self._previous, pixels
        return (
            previous is not None
            and np.array_equal(pixels[::64], previous[::64])  # sensor noise settles it here
            and np.array_equal(pixels, previous)
        )

    def _hand_over(self, image: Frame, now: float) -> None:
        with self._changed:
            self.dropped += self._newest is not None
            self._newest = CapturedFrame(image, self._count - 1, now - self._started, now, self._session)
            self.outage = None
            self._changed.notify()
