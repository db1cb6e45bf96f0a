"""One connection to a Raspberry Pi camera, through picamera2."""

import importlib
import math
import os
from contextlib import suppress
from typing import Any

import numpy as np

from ..errors import EdgeError
from ..frames import Frame, Yuv420
from .live import DEFAULT_SIZE, Camera
from .picture import PictureOptions
from .source import FrameSource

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
# A slower sensor saves little, blurs what moves, and draws out the frames that libcamera withholds as it starts.
_SLOWEST_SENSOR = 10.0
_MANUAL_FOCUS, _CONTINUOUS_FOCUS = 0, 2  # libcamera's AfModeEnum


def import_picamera2() -> Any:
    """Import picamera2, or say what to install."""
    os.environ.setdefault("LIBCAMERA_LOG_LEVELS", "ERROR")  # or it describes every mode that is tried
    try:
        return importlib.import_module("picamera2")
    except ImportError as error:
        raise EdgeError(INSTALL_PICAMERA2) from error
    except ValueError as error:
        raise EdgeError(
            f"picamera2 does not load with NumPy {np.__version__} ({error}): "
            "keep the system's NumPy, or pip install --force-reinstall simplejpeg"
        ) from error


class PiCamera(Camera):
    """The sensor's whole field of view. It is asked for YUV420, which the kernels take as it is."""

    def __init__(self, number: int, picture: PictureOptions, timeout: float) -> None:
        self._timeout, self._start_up = timeout, 0.0
        self._camera = _open(number)
        try:
            self._start(picture)
        except Exception as error:
            self.close()
            if isinstance(error, RuntimeError):
                raise ConnectionError(f"picamera2 cannot start camera {number}: {error}") from error
            raise

    def read(self) -> Frame:
        """Wait for the next frame, in whichever format the camera granted."""
        try:
            array = self._camera.capture_array("main", wait=self._timeout + self._start_up)
        except TimeoutError as error:
            raise ConnectionError("gives no frames") from error
        self._start_up = 0.0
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

    def _start(self, picture: PictureOptions) -> None:
        camera, size = self._camera, picture.size or DEFAULT_SIZE
        rate = picture.fps * math.ceil(_SLOWEST_SENSOR / picture.fps) if picture.fps else FrameSource.fps
        if picture.exposure:
            rate = min(rate, 1000 / picture.exposure[0])
        sensor = {}
        if modes := [mode for mode in camera.sensor_modes if "crop_limits" in mode]:  # a USB camera has none
            view = max((mode["crop_limits"][2:] for mode in modes), key=math.prod)
            size = _fit(view, size)  # the camera would crop to any other shape
            mode = min(
                (mode for mode in modes if mode["crop_limits"][2:] == view),
                key=lambda mode: (max(size[0] - mode["size"][0], 0), max(rate - mode["fps"], 0), mode["size"]),
            )
            sensor, rate = {"output_size": mode["size"], "bit_depth": mode["bit_depth"]}, min(rate, mode["fps"])
        # The preview configuration is sYCC, that is full-range BT.601, at every size.
        configuration = camera.create_preview_configuration(
            main={"format": "YUV420", "size": size},
            sensor=sensor,
            controls=_controls(picture, rate, camera.camera_controls),
        )
        camera.configure(configuration)
        self._stream, self._start_up = camera.stream_configuration("main"), 10 / rate
        camera.start()


def _open(number: int) -> Any:
    kind = import_picamera2().Picamera2
    camera = kind.__new__(kind)
    try:
        camera.__init__(number)
    except (IndexError, RuntimeError) as error:
        if (pipe := vars(camera).get("notifyme_w")) is not None:  # picamera2 closes it only if the camera opened
            os.close(pipe)
        raise ConnectionError(f"picamera2 cannot open camera {number}: {error}") from error
    return camera


def _fit(shape: tuple[int, int], size: tuple[int, int]) -> tuple[int, int]:
    """Return the largest even size of that shape within `size`."""
    scale = min(min(size[0] & ~1, shape[0]) / shape[0], min(size[1] & ~1, shape[1]) / shape[1])
    return 2 * max(round(shape[0] * scale / 2), 1), 2 * max(round(shape[1] * scale / 2), 1)


def _controls(picture: PictureOptions, rate: float, offered: dict[str, Any]) -> dict[str, Any]:
    controls: dict[str, Any] = {"FrameRate": rate} if "FrameDurationLimits" in offered else {}
    if picture.focus is not None:
        if "LensPosition" not in offered:
            raise EdgeError("focus cannot be set: this camera's lens has no motor")
        controls |= {"AfMode": _MANUAL_FOCUS, "LensPosition": picture.focus}
    elif "AfMode" in offered:
        controls["AfMode"] = _CONTINUOUS_FOCUS
    if picture.exposure:
        milliseconds, gain = (*picture.exposure, 1.0)[:2]
        controls |= {"ExposureTime": max(round(1000 * milliseconds), 1), "AnalogueGain": gain}
    match picture.white_balance:
        case (red, blue):
            controls |= {"AwbEnable": False, "ColourGains": (red, blue)}
        case (kelvin,):
            if "ColourTemperature" not in offered:
                raise EdgeError("this libcamera takes no colour temperature: give the white balance as RED,BLUE gains")
            controls |= {"AwbEnable": False, "ColourTemperature": round(kelvin)}
    return controls


def split_yuv420(array: np.ndarray, width: int, height: int) -> Yuv420:
    """View picamera2's (height * 3 / 2, stride) array as planes without their row padding."""
    u, v = array[height:].reshape(2, height // 2, -1)[..., : width // 2]
    return Yuv420(array[:height, :width], u, v)
