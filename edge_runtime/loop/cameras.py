"""One connection to a live camera. `live.py` reconnects; these classes only read or fail."""

import importlib
import math
import os
import time
from contextlib import suppress
from typing import Any, Protocol

import cv2
import numpy as np

from ..errors import EdgeError
from ..frames import Frame, Yuv420
from .picture import PictureOptions

INSTALL_PICAMERA2 = (
    "a ribbon camera needs picamera2: sudo apt install python3-picamera2 --no-install-recommends, "
    "in a venv made with --system-site-packages"
)
_CHANNELS_AS_BGR = {
    # picamera2 names formats in the reverse of their order in memory.
    "RGB888": slice(0, 3),
    "XRGB8888": slice(0, 3),
    "BGR888": slice(2, None, -1),
    "XBGR8888": slice(2, None, -1),
}


class Camera(Protocol):
    """An open camera. Opening and reading raise OSError when it is away."""

    def read(self) -> Frame:
        """Wait for the next frame, which then belongs to the caller."""

    def close(self) -> None:
        """Release the camera."""


def quieten_opencv() -> None:
    """Turn off OpenCV's and FFmpeg's logs, which quote URLs and repeat at every retry."""
    os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")
    if "OPENCV_LOG_LEVEL" not in os.environ:
        logs: Any = getattr(cv2.utils, "logging", cv2)  # 4.6 has it at the top level
        logs.setLogLevel(0)


class OpenCvCamera:
    """A device or a network stream, read through `cv2.VideoCapture`."""

    def __init__(self, capture: cv2.VideoCapture, advice: str, timeout: float = math.inf) -> None:
        if not capture.isOpened():
            raise ConnectionError(f"cannot be opened ({advice})")
        self._capture, self._timeout = capture, timeout

    def read(self) -> Frame:
        """Wait for the next BGR frame."""
        asked = time.monotonic()
        ok, image = self._capture.read()
        # After a time-out, FFmpeg hands out the old frames that its decoding threads still hold, one for each wait.
        if not ok or time.monotonic() - asked >= self._timeout:
            raise ConnectionError("gives no frames")
        return image

    def close(self) -> None:
        """Release the camera."""
        self._capture.release()


def open_stream(url: str, timeout: float) -> Camera:
    """Connect to an RTSP or HTTP stream. FFmpeg takes its time-outs only at this point."""
    limit = round(timeout * 1000)
    options = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, limit, cv2.CAP_PROP_READ_TIMEOUT_MSEC, limit]
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, options)
    return OpenCvCamera(capture, "check its address, user name and password", limit / 1000)


class DeviceOpener:
    """Opens a V4L2 device, or the ribbon camera behind a device that opens and yields nothing."""

    def __init__(self, device: int | str, picture: PictureOptions, timeout: float) -> None:
        self._device, self._picture, self._timeout = device, picture, timeout
        self._has_worked = False
        self._is_ribbon = False

    def __call__(self) -> Camera:
        """Connect."""
        if not self._is_ribbon:
            camera = self._open_device()
            try:
                camera.read()
            except ConnectionError:
                camera.close()
                if self._has_worked:  # a USB camera's hiccup must not switch to another camera
                    raise
            else:
                self._has_worked = True
                return camera
        try:
            ribbon = PiCamera(0, self._picture, self._timeout)
        except (EdgeError, ConnectionError) as error:
            raise ConnectionError(f"opens but gives no frames; {error}") from error
        self._is_ribbon = True
        return ribbon

    def _open_device(self) -> Camera:
        backend = cv2.CAP_V4L2 if isinstance(self._device, str) else cv2.CAP_ANY
        capture = cv2.VideoCapture(self._device, backend)
        if self._picture.size:
            capture.set(cv2.CAP_PROP_FRAME_WIDTH, self._picture.size[0])
            capture.set(cv2.CAP_PROP_FRAME_HEIGHT, self._picture.size[1])
        if self._picture.fps:
            capture.set(cv2.CAP_PROP_FPS, self._picture.fps)
        return OpenCvCamera(capture, "is it plugged in and free, and is this user in group video?")


def import_picamera2() -> Any:
    """Import picamera2, or say what to install."""
    try:
        return importlib.import_module("picamera2")
    except ImportError as error:
        raise EdgeError(INSTALL_PICAMERA2) from error
    except ValueError as error:
        raise EdgeError(
            f"picamera2 does not load with NumPy {np.__version__} ({error}): "
            "keep the system's NumPy, or pip install --force-reinstall simplejpeg"
        ) from error


class PiCamera:
    """A Raspberry Pi camera. It is asked for YUV420, which the kernels take as it is."""

    def __init__(self, number: int, picture: PictureOptions, timeout: float) -> None:
        self._timeout = timeout
        try:
            self._camera = import_picamera2().Picamera2(number)
        except (IndexError, RuntimeError) as error:
            raise ConnectionError(f"picamera2 cannot open camera {number}: {error}") from error
        try:
            # The preview configuration is sYCC, that is full-range BT.601, at every size.
            configuration = self._camera.create_preview_configuration(
                main={"format": "YUV420", "size": picture.size or (640, 480)},
                controls={"FrameRate": picture.fps} if picture.fps else {},
            )
            self._camera.configure(configuration)
            self._stream = self._camera.stream_configuration("main")
            self._camera.start()
        except RuntimeError as error:
            self.close()
            raise ConnectionError(f"picamera2 cannot start camera {number}: {error}") from error

    def read(self) -> Frame:
        """Wait for the next frame, in whichever format the camera granted."""
        try:
            array = self._camera.capture_array("main", wait=self._timeout)
        except TimeoutError as error:
            raise ConnectionError("gives no frames") from error
        layout = self._stream["format"]
        if layout == "YUV420":
            return split_yuv420(array, *self._stream["size"])
        if layout not in _CHANNELS_AS_BGR:
            raise EdgeError(f"picamera2 gives {layout}; open a USB camera as /dev/videoN instead")
        return np.ascontiguousarray(array[..., _CHANNELS_AS_BGR[layout]])

    def close(self) -> None:
        """Release the camera. A capture that timed out would otherwise block this for ever."""
        self._camera.cancel_all_and_flush()
        with suppress(RuntimeError):
            self._camera.close()


def split_yuv420(array: np.ndarray, width: int, height: int) -> Yuv420:
    """View picamera2's (height * 3 / 2, stride) array as planes without their row padding."""
    u, v = array[height:].reshape(2, height // 2, -1)[..., : width // 2]
    return Yuv420(array[:height, :width], u, v)
