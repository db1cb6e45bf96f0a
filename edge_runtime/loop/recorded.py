"""Video files and folders of pictures. Every frame is read, on the caller's thread."""

import logging
import os
import re
import time
from pathlib import Path

import cv2

from ..errors import EdgeError
from ..images import list_images, read_image
from .picture import PictureOptions
from .source import CapturedFrame, FrameSource, RateLimit

logger = logging.getLogger(__name__)

_FOLDER_FPS = 10.0
_MAX_DAMAGED_RUN = 500


class VideoFile(FrameSource):
    """The frames of a video, with the times that it gives them."""

    def __init__(self, path: Path, picture: PictureOptions) -> None:
        self.name = str(path)
        # OpenCV crashes on a name that is not UTF-8, and takes "a:b.mp4" for a URL.
        if os.fsencode(path).decode(errors="replace") != self.name:
            raise EdgeError(f"{self.name!r} is not a UTF-8 name; rename the video")
        self._capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
        if not self._capture.isOpened():
            raise EdgeError(f"{path} is not a video that OpenCV can read")
        stated = self._capture.get(cv2.CAP_PROP_FPS)
        self._period = 1 / (stated if 0 < stated <= 1000 else FrameSource.fps)
        self.fps = min(1 / self._period, picture.fps or float("inf"))
        self._length = self._capture.get(cv2.CAP_PROP_FRAME_COUNT)
        self._picture, self._limit = picture, RateLimit(picture.fps)
        self._index, self._time = -1, -self._period

    def read(self, wait: float) -> CapturedFrame | None:
        """Decode the next frame."""
        while self._advance():
            stamp = self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            self._time = stamp if stamp > self._time else self._time + self._period
            if self._limit.admits(self._time):
                ok, image = self._capture.retrieve()
                if ok:
                    prepared = self._picture.prepare(image)
                    return CapturedFrame(prepared, self._index, self._time, time.monotonic())
        self.finished = True
        if self._index < 0:
            raise EdgeError(f"{self.name} holds no frame that OpenCV can decode")
        if self._time + 1 + self._period < 0.95 * self._length * self._period:
            logger.warning("%s ends early, after %d frames", self.name, self._index + 1)
        return None

    def _advance(self) -> bool:
        """Step to the next frame. OpenCV reports a damaged one just as it reports the end."""
        for damaged in range(_MAX_DAMAGED_RUN):
            if self._capture.grab():
                if damaged:
                    logger.warning("%s: skipped damage after frame %d", self.name, self._index)
                self._index += 1 + damaged
                return True
            if self._index + 1 + damaged >= self._length:
                break
        return False

    def close(self) -> None:
        """Release the file."""
        super().close()
        self._capture.release()


class PictureFiles(FrameSource):
    """A folder's pictures in natural order (2 before 10), or one picture."""

    def __init__(self, path: Path, picture: PictureOptions) -> None:
        self.name = str(path)
        self.fps = picture.fps or _FOLDER_FPS
        paths = sorted(list_images(path), key=_natural_order) if path.is_dir() else [path]
        self._paths = enumerate(paths)
        self._picture = picture
        self._any_read = False

    def read(self, wait: float) -> CapturedFrame | None:
        """Read the next picture, passing over unreadable ones with a warning."""
        for index, path in self._paths:
            try:
                image = self._picture.prepare(read_image(path))
            except (EdgeError, OSError) as error:
                logger.warning("skipped: %s", error)
                continue
            self._any_read = True
            return CapturedFrame(image, index, index / self.fps, time.monotonic(), file=path.name)
        self.finished = True
        if not self._any_read:
            raise EdgeError(f"{self.name} holds no readable picture")
        return None


def _natural_order(path: Path) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(24), str(path))
