"""As much of libcamera's Python bindings as the real picamera2 needs, with the sensor modes of real modules.

The sensor sees a grey ground with a red mark at its left edge and a blue one at its right.
"""

import copy
import os
import queue
import threading
from dataclasses import dataclass
from enum import Enum
from types import SimpleNamespace
from unittest.mock import MagicMock

import cv2
import numpy as np

# Each mode's size, highest rate, and the part of the sensor that it reads.
MODULE_2 = {
    (640, 480): (103.3, (1000, 752, 1280, 960)),
    (1640, 1232): (41.8, (0, 0, 3280, 2464)),
    (1920, 1080): (47.6, (680, 692, 1920, 1080)),
    (3280, 2464): (21.2, (0, 0, 3280, 2464)),
}
MODULE_3 = {
    (1536, 864): (120.1, (768, 432, 3072, 1728)),
    (2304, 1296): (56.0, (0, 0, 4608, 2592)),
    (4608, 2592): (14.3, (0, 0, 4608, 2592)),
}
START_UP_FRAMES = 7

StreamRole = Enum("StreamRole", "Raw StillCapture VideoRecording Viewfinder")
ControlType = Enum("ControlType", "Rectangle Size Other")
Orientation = Enum("Orientation", [f"Rotate{turn}{end}" for turn in (0, 90, 180, 270) for end in ("", "Mirror")])
Status = Enum("Status", "Valid Adjusted Invalid Complete Success")
CameraConfiguration = FrameMetadata = SimpleNamespace(Status=Status)
SensorConfiguration, PixelFormat = SimpleNamespace, str


@dataclass
class Size:
    width: int
    height: int


@dataclass
class Rectangle:
    x: int
    y: int
    width: int
    height: int


@dataclass(eq=False)
class Transform:
    hflip: int = 0
    vflip: int = 0
    transpose: int = 0

    def __post_init__(self):
        if isinstance(self.hflip, Transform):
            vars(self).update(vars(self.hflip))

    def __str__(self):
        return str(vars(self))


class ColorSpace:
    def __init__(self, name):
        self.primaries = self.transferFunction = self.ycbcrEncoding = self.range = getattr(name, "range", name)

    def __str__(self):
        return str(self.primaries)

    YcbcrEncoding = Range = MagicMock()
    Sycc, Smpte170m, Rec709, Raw = (classmethod(lambda cls, name=name: cls(name)) for name in range(4))


@dataclass(frozen=True)
class ControlId:
    name: str
    type = ControlType.Other


class _Controls:
    draft = MagicMock()

    def __getattr__(self, name):
        return MagicMock() if name.endswith("Enum") else ControlId(name)


controls = _Controls()
_libcamera = SimpleNamespace(ColorSpace=ColorSpace, Transform=Transform)


class Request:
    Status, status = Status, Status.Complete

    def __init__(self, cookie):
        self.cookie, self.buffers, self.metadata = cookie, {}, {}
        self.add_buffer = self.buffers.__setitem__

    def reuse(self):
        pass


class Configuration(list):
    at, sensor_config = list.__getitem__, None

    def validate(self):
        for stream in self:
            stream.stride = -(-stream.size.width // 64) * 64
            stream.frame_size = stream.stride * stream.size.height * 3 // 2
        return Status.Valid


class Camera:
    id = "/base/soc/i2c0mux/i2c@1/sensor@10"

    def __init__(self, modes, has_motor=False, is_busy=False):
        self._modes, self._has_motor, self._is_busy = modes, has_motor, is_busy
        self.mode = max(modes)
        self.properties = {ControlId("ColorFilterArrangement"): 0, ControlId("Model"): "sensor"}
        self.create_request = Request

    @property
    def controls(self):
        rate, crop = self._modes[self.mode]
        names = ["NoiseReductionMode", "AnalogueGain", "AwbEnable", "ColourGains", "ExposureTime"]
        ranges = dict.fromkeys(names + ["AfMode", "LensPosition"] * self._has_motor, (1, 1e6))
        ranges |= {"FrameDurationLimits": (1e6 / rate, 1e7), "ScalerCrop": (None, Rectangle(*crop))}
        return {ControlId(name): SimpleNamespace(min=a, max=b, default=a) for name, (a, b) in ranges.items()}

    def acquire(self):
        if self._is_busy:
            raise RuntimeError("Failed to acquire camera: Device or resource busy")

    def release(self):
        pass

    def generate_configuration(self, roles):
        sizes = [Size(*size) for size in self._modes]
        formats = SimpleNamespace(pixel_formats=["SRGGB10_CSI2P"], sizes=lambda _: sizes)
        return Configuration(SimpleNamespace(formats=formats, stream=object()) for _ in roles)

    def configure(self, configuration):
        self.mode, self._main = configuration.sensor_config.output_size.to_tuple(), copy.copy(configuration[0])

    def start(self, chosen):
        self.started_with = {control.name: value for control, value in chosen.items()}
        self.period = max(self.started_with["FrameDurationLimits"][0] / 1e6, 1 / self._modes[self.mode][0])
        self._queued, self._stopped = queue.SimpleQueue(), threading.Event()
        self.queue_request = self._queued.put
        self._thread = threading.Thread(target=self._film, daemon=True)
        self._thread.start()

    def stop(self):
        self._stopped.set()
        self._thread.join()

    def _film(self):
        pixels = self._picture()
        self._stopped.wait(START_UP_FRAMES * self.period)
        while not self._stopped.wait(self.period):
            if not self._queued.empty():
                request = self._queued.get()
                request.buffers[self._main.stream].pixels = pixels
                manager.ready.put(request)
                os.write(manager.signal, b"!")

    def _picture(self):
        """The mode's part of the view, cropped about its centre to the output's shape, as the ISP does."""
        (full_width, _), (_, _, width, height) = max(self._modes), self._modes[self.mode][1]
        size, stride = self._main.size, self._main.stride
        seen = min(width, height * size.width / size.height) / full_width
        across = 0.5 + seen * np.linspace(-0.5, 0.5, size.width)
        view = np.full((size.height, size.width, 3), 110, np.uint8)
        view[:, across < 0.05], view[:, across > 0.95] = (30, 30, 220), (220, 30, 30)
        y, cr, cb = cv2.split(cv2.cvtColor(view, cv2.COLOR_BGR2YCrCb))
        planes = (y, stride), (cb[::2, ::2], stride // 2), (cr[::2, ::2], stride // 2)
        return bytearray(b"".join(np.pad(p, ((0, 0), (0, row - p.shape[1]))).tobytes() for p, row in planes))


class CameraManager:
    def __init__(self):
        self.cameras, self.ready = [], queue.SimpleQueue()
        self.event_fd, self.signal = os.pipe2(os.O_NONBLOCK)

    @staticmethod
    def singleton():
        return manager

    def get_ready_requests(self):
        requests = [self.ready.get() for _ in range(self.ready.qsize())]
        os.write(self.signal, b"!")
        os.read(self.event_fd, 4096)
        return requests


manager = CameraManager()


class Allocator:
    """Stands in for picamera2's own, which needs the kernel's DMA heap."""

    def allocate(self, configuration, _):
        def make():
            return SimpleNamespace(metadata=SimpleNamespace(status=Status.Success), pixels=None)

        self.buffers = {stream.stream: [make() for _ in range(stream.buffer_count)] for stream in configuration}.get

    def acquire(self, buffers):
        pass

    release = acquire

    @staticmethod
    def sync(_, buffer, write):
        mapped = MagicMock()
        mapped.__enter__.return_value = buffer.pixels
        return mapped
