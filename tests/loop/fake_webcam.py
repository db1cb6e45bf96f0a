"""Opens a stand-in UVC webcam through the real OpenCV, and prints what was agreed as JSON.

Run it with ioctl_hook.pyx preloaded. Arguments: the file that holds the buffers, and PictureOptions as JSON.
"""

import ctypes
import errno
import json
import sys
from pathlib import Path

import cv2
import numpy as np
import videodev2 as v4l2

from edge_runtime.loop import PictureOptions
from edge_runtime.loop.usb_camera import DeviceOpener

YUYV, MJPG = v4l2.V4L2_PIX_FMT_YUYV, v4l2.V4L2_PIX_FMT_MJPEG
MODES = {  # the rates of each size, as USB 2 allows them
    YUYV: {(640, 480): (15, 30), (1280, 720): (10,)},
    MJPG: {(640, 480): (15, 30), (1280, 720): (15, 30), (1920, 1080): (30,)},
}
BUFFER_BYTES = 1 << 22
TORN_FRAME = 3


class Webcam:
    def __init__(self, memory):
        self.memory, self.controls, self.frames = memory, {}, 0
        self.format, self.size, self.rate = YUYV, (640, 480), 30

    def ioctl(self, request, address):
        for name, kind, handle in (
            ("QUERYCAP", v4l2.v4l2_capability, self.capabilities),
            ("S_FMT", v4l2.v4l2_format, self.set_format),
            ("G_FMT", v4l2.v4l2_format, self.get_format),
            ("S_PARM", v4l2.v4l2_streamparm, self.set_rate),
            ("G_PARM", v4l2.v4l2_streamparm, self.get_rate),
            ("QUERYBUF", v4l2.v4l2_buffer, self.describe_buffer),
            ("DQBUF", v4l2.v4l2_buffer, self.fill_buffer),
            ("S_CTRL", v4l2.v4l2_control, lambda control: self.controls.update({control.id: control.value})),
        ):
            if request == getattr(v4l2, f"VIDIOC_{name}") & 0xFFFFFFFF:
                return handle(kind.from_address(address)) or 0
        return 0

    def capabilities(self, answer):
        answer.capabilities = v4l2.V4L2_CAP_VIDEO_CAPTURE | v4l2.V4L2_CAP_STREAMING

    def set_format(self, asked):
        pix = asked.fmt.pix
        self.format = pix.pixelformat if pix.pixelformat in MODES else YUYV
        self.size = min(MODES[self.format], key=lambda size: abs(size[0] - pix.width) + abs(size[1] - pix.height))
        self.rate = max(MODES[self.format][self.size])
        self.get_format(asked)

    def get_format(self, answer):
        pix = answer.fmt.pix
        pix.pixelformat, (pix.width, pix.height) = self.format, self.size
        pix.bytesperline, pix.sizeimage = 2 * pix.width, 2 * pix.width * pix.height

    def set_rate(self, asked):
        period = asked.parm.capture.timeperframe
        if not period.denominator:
            return errno.EINVAL
        self.rate = min(
            MODES[self.format][self.size], key=lambda rate: abs(rate - period.denominator / period.numerator)
        )
        return self.get_rate(asked)

    def get_rate(self, answer):
        answer.parm.capture.timeperframe.numerator, answer.parm.capture.timeperframe.denominator = 1, self.rate

    def describe_buffer(self, buffer):
        buffer.length, buffer.m.offset = BUFFER_BYTES, 0

    def fill_buffer(self, buffer):
        self.frames += 1
        width, height = self.size
        data = bytes((81, 90, 81, 240)) * (width * height // 2)  # red
        if self.format == MJPG:
            data = cv2.imencode(".jpg", np.full((height, width, 3), (0, 0, 255), np.uint8))[1].tobytes()
            data = bytes(999) if self.frames == TORN_FRAME else data
        with self.memory.open("r+b") as file:
            file.write(data)
        buffer.index, buffer.length, buffer.bytesused = 0, BUFFER_BYTES, len(data)


if __name__ == "__main__":
    webcam = Webcam(Path(sys.argv[1]))
    webcam.memory.write_bytes(bytes(BUFFER_BYTES))
    handler = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_uint, ctypes.c_void_p)(webcam.ioctl)
    ctypes.c_void_p.in_dll(ctypes.CDLL(None), "handler").value = ctypes.cast(handler, ctypes.c_void_p).value
    answers = []
    for options in json.loads(sys.argv[2]):
        webcam.__init__(webcam.memory)
        camera = DeviceOpener(sys.argv[1], PictureOptions(**options), 5)()
        image = [camera.read() for _ in range(TORN_FRAME + 1)][-1]
        camera.close()
        assert image[9, 9, 2] > 240 > 15 > image[9, 9, 0]
        name = webcam.format.to_bytes(4, "little").decode()
        answers.append([f"{name} {image.shape[1]}x{image.shape[0]} {webcam.rate}", sorted(webcam.controls.values())])
    print(json.dumps(answers))
