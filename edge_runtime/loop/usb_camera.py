"""One connection to a USB or built-in camera, through OpenCV."""

import logging
import os
import sys
from typing import Any

import cv2

from ..errors import EdgeError
from ..frames import Frame
from .live import DEFAULT_SIZE, Camera
from .pi_camera import PiCamera
from .picture import PictureOptions
from .source import FrameSource

logger = logging.getLogger(__name__)

_MJPG = cv2.VideoWriter.fourcc(*"MJPG")
_AUTO_EXPOSURE_OFF = 1  # V4L2_EXPOSURE_MANUAL
_MOST_FAILED_READS = 3  # in a row: a torn JPEG fails one read, and a camera that has gone fails them all


class UsbCamera(Camera):
    """A device in the pixel format that gives the size and rate asked for, if any does."""

    def __init__(self, device: int | str, picture: PictureOptions) -> None:
        # Left to choose, Debian's OpenCV takes GStreamer, which fails at any size or rate that is not listed.
        self._capture = cv2.VideoCapture(device, cv2.CAP_V4L2 if sys.platform == "linux" else cv2.CAP_ANY)
        if not self._capture.isOpened():
            raise ConnectionError("cannot be opened (is it plugged in and free, and is this user in group video?)")
        self._choose_format(picture.size or DEFAULT_SIZE, picture.fps or FrameSource.fps)
        self.refused = [option for option, values in _controls(picture).items() if not self._set_all(values)]
        self._attempts = 1  # the first read must fail quickly on a device that never yields

    def read(self) -> Frame:
        """Wait for the next BGR frame."""
        for _ in range(self._attempts):
            try:
                ok, image = self._capture.read()
            except cv2.error:
                continue
            if ok:
                self._attempts = _MOST_FAILED_READS
                return image  # type: ignore[return-value]
        raise ConnectionError("gives no frames")

    def close(self) -> None:
        """Release the camera."""
        self._capture.release()

    def _choose_format(self, size: tuple[int, int], rate: float) -> None:
        """Keep uncompressed frames, which cost no decoding, unless MJPG comes nearer: USB 2 carries 720p at 10 fps."""
        capture = self._capture

        def shortfall(fourcc: float | None) -> tuple[float, float]:
            if fourcc:
                capture.set(cv2.CAP_PROP_FOURCC, fourcc)
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, size[1])
            capture.set(cv2.CAP_PROP_FPS, max(round(rate), 1))
            width, height = capture.get(cv2.CAP_PROP_FRAME_WIDTH), capture.get(cv2.CAP_PROP_FRAME_HEIGHT)
            return max(size[0] - width, size[1] - height, 0), max(0.95 * rate - capture.get(cv2.CAP_PROP_FPS), 0)

        first, uncompressed = capture.get(cv2.CAP_PROP_FOURCC), shortfall(None)
        if any(uncompressed) and shortfall(_MJPG) >= uncompressed:
            shortfall(first)

    def _set_all(self, values: dict[int, float]) -> bool:
        """Set each in turn. Only the last must be taken: a camera may lack the switch that turns automation off."""
        return [self._capture.set(name, value) for name, value in values.items()][-1]


def _controls(picture: PictureOptions) -> dict[str, dict[int, float]]:
    controls: dict[str, dict[int, float]] = {}
    if picture.focus is not None:
        controls["focus"] = {cv2.CAP_PROP_AUTOFOCUS: 0, cv2.CAP_PROP_FOCUS: picture.focus}
    if picture.exposure:
        tenths = 10 * picture.exposure[0]  # of a millisecond
        controls["exposure"] = {cv2.CAP_PROP_AUTO_EXPOSURE: _AUTO_EXPOSURE_OFF, cv2.CAP_PROP_EXPOSURE: tenths}
        if picture.exposure[1:]:
            controls["gain"] = {cv2.CAP_PROP_GAIN: picture.exposure[1]}
    match picture.white_balance:
        case (kelvin,):
            controls["white balance"] = {cv2.CAP_PROP_AUTO_WB: 0, cv2.CAP_PROP_WB_TEMPERATURE: kelvin}
        case (_, _):
            raise EdgeError("a USB camera takes its white balance in kelvin, such as 4500")
    return controls


class DeviceOpener:
    """Opens a video device, or the ribbon camera behind a device that opens and yields nothing."""

    def __init__(self, device: int | str, picture: PictureOptions, timeout: float) -> None:
        self._device, self._picture, self._timeout = device, picture, timeout
        self._has_worked = False
        self._is_ribbon = False
        if "OPENCV_LOG_LEVEL" not in os.environ:  # its log repeats at every retry
            logs: Any = getattr(cv2.utils, "logging", cv2)  # 4.6 has it at the top level
            logs.setLogLevel(0)
        if sys.platform == "darwin":  # only the main thread can ask the user for access to the camera
            cv2.VideoCapture(device).release()

    def __call__(self) -> Camera:
        """Connect."""
        if not self._is_ribbon:
            camera = UsbCamera(self._device, self._picture)
            try:
                camera.read()
            except ConnectionError:
                camera.close()
                if self._has_worked:  # a USB camera's hiccup must not switch to another camera
                    raise
            else:
                if camera.refused and not self._has_worked:
                    logger.warning("this camera does not let its %s be set", " or ".join(camera.refused))
                self._has_worked = True
                return camera
        try:
            ribbon = PiCamera(0, self._picture, self._timeout)
        except (EdgeError, ConnectionError) as error:
            raise ConnectionError(f"opens but gives no frames; {error}") from error
        self._is_ribbon = True
        return ribbon
