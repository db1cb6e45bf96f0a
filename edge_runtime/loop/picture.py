"""Setting up the picture: resize, then turn, then crop. YUV420 stays YUV420 throughout."""

import math
from dataclasses import dataclass

import numpy as np

from ..errors import EdgeError
from ..frames import Frame, Yuv420, frame_size

MAX_SIDE = 8192


@dataclass(frozen=True)
class PictureOptions:
    """How frames are taken and prepared.

    Attributes:
        size: (width, height) asked of a camera; other frames are resized to fit it, keeping their shape.
        fps: Highest frame rate; further frames are skipped.
        rotate: Clockwise degrees: 0, 90, 180 or 270.
        roi: (left, top, right, bottom) to keep, in fractions of the turned frame.
        focus: A fixed lens position: dioptres for a Pi camera (0 is infinity), the driver's steps for a USB one.
        exposure: Fixed (milliseconds,) or (milliseconds, gain).
        white_balance: Fixed (kelvin,), or for a Pi camera (red gain, blue gain).
    """

    size: tuple[int, int] | None = None
    fps: float | None = None
    rotate: int = 0
    roi: tuple[float, ...] | None = None
    focus: float | None = None
    exposure: tuple[float, ...] | None = None
    white_balance: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        if self.size and not all(2 <= side <= MAX_SIDE for side in self.size):
            raise EdgeError(f"size must be 2 to {MAX_SIDE} pixels a side, not {self.size}")
        if self.fps is not None and not 0 < self.fps < math.inf:
            raise EdgeError(f"fps must be above 0, not {self.fps}")
        if self.rotate not in (0, 90, 180, 270):
            raise EdgeError(f"rotate must be 0, 90, 180 or 270, not {self.rotate}")
        roi = self.roi
        if roi and not (len(roi) == 4 and 0 <= roi[0] < roi[2] <= 1 and 0 <= roi[1] < roi[3] <= 1):
            raise EdgeError(f"roi must be left,top,right,bottom in fractions from 0 to 1, not {roi}")
        if self.focus is not None and not 0 <= self.focus <= 1e5:
            raise EdgeError(f"focus must be 0 or more, not {self.focus}")
        if self.exposure and not (len(self.exposure) <= 2 and all(0 < value <= 60_000 for value in self.exposure)):
            raise EdgeError(f"exposure must be milliseconds up to a minute, then perhaps a gain, not {self.exposure}")
        if balance := self.white_balance:
            low, high = (1000, 20_000) if len(balance) == 1 else (0.01, 32)
            if len(balance) > 2 or not all(low <= value <= high for value in balance):
                raise EdgeError(f"white balance must be 1000 to 20000 kelvin, or red and blue gains, not {balance}")

    def prepare(self, image: Frame) -> Frame:
        """Return the frame as the detector sees it; the same object if nothing is to be done."""
        if not (self.size or self.rotate or self.roi):
            return image
        width, height = frame_size(image)
        scale = min(self.size[0] / width, self.size[1] / height) if self.size else 1
        size = max(round(width * scale), 1), max(round(height * scale), 1)
        if not isinstance(image, Yuv420):
            return self._prepare_plane(image, size, 1)
        return Yuv420(
            self._prepare_plane(image.y, size, 1),
            self._prepare_plane(image.u, size, 2),
            self._prepare_plane(image.v, size, 2),
            image.full_range,
            image.bt709,
        )

    def _prepare_plane(self, plane: np.ndarray, size: tuple[int, int], subsampling: int) -> np.ndarray:
        import cv2  # slow to load, and most runs on a video or stream do without

        width, height = (-(-side // subsampling) for side in size)
        if plane.shape[:2] != (height, width):
            plane = cv2.resize(plane, (width, height), interpolation=cv2.INTER_AREA)
        if self.rotate:
            turns = {90: cv2.ROTATE_90_CLOCKWISE, 180: cv2.ROTATE_180, 270: cv2.ROTATE_90_COUNTERCLOCKWISE}
            plane = cv2.rotate(plane, turns[self.rotate])
        if self.roi:
            rows = _crop(plane.shape[0], self.roi[1], self.roi[3], subsampling)
            plane = plane[rows, _crop(plane.shape[1], self.roi[0], self.roi[2], subsampling)]
        return plane


def _crop(length: int, start: float, stop: float, subsampling: int) -> slice:
    """Cut on pairs of pixels, so that luma and chroma planes stay aligned."""
    pair = 2 // subsampling
    pairs = -(-length // pair)
    first = min(round(start * pairs), pairs - 1)
    return slice(first * pair, max(round(stop * pairs), first + 1) * pair)
