"""Video to frames through PyAV, as a player would show them. YUV planes are handed on without a copy."""

import logging
import math
import re
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import av
import av.logging
import numpy as np

from ..frames import Frame, Yuv420

# For each planar format, the (row, column) steps that take its chroma to 4:2:0.
_CHROMA_STEPS = {"420p": (1, 1), "422p": (2, 1), "440p": (1, 2), "444p": (2, 2)}
_PLANAR = {f"yuv{full}{name}": steps for name, steps in _CHROMA_STEPS.items() for full in ("", "j")}
_BT709, _FULL_RANGE = 1, 2  # FFmpeg's AVCOL_SPC_BT709 and AVCOL_RANGE_JPEG
_FRAMES_DESCRIBE_THEMSELVES = hasattr(av.VideoFrame, "rotation")  # from PyAV 14

# FFmpeg's log quotes URLs, and repeats itself at every retry.
logging.getLogger("libav").propagate = False
logging.getLogger("libav").addHandler(logging.NullHandler())


class _Display(NamedTuple):
    """How a stream's pixels are meant to be shown."""

    pixel_aspect: float
    matrix: tuple[float, ...]  # (a, b, c, d): the pixel at (x, y) goes to (a x + c y, b x + d y)
    full_range: bool
    bt709: bool


class Decoder:
    """Decodes the main video stream of a container. Damage costs only the frames that it touches.

    Args:
        may_lag: Whether to decode several frames at once, which is quicker but delays each.

    Attributes:
        damaged: Packets that could not be decoded.
    """

    def __init__(self, container: Any, may_lag: bool) -> None:
        # Cover art has no rate, and FFmpeg would play a text file as "ansi".
        streams = [s for s in container.streams.video if s.codec_context and s.codec_context.name != "ansi"]
        if not streams:
            raise OSError("holds no video that can be decoded")
        self.stream = next((stream for stream in streams if stream.average_rate), streams[0])
        self.damaged = 0
        self._codec = self.stream.codec_context
        self._codec.thread_type = "AUTO" if may_lag else "SLICE"
        self._display = None if _FRAMES_DESCRIBE_THEMSELVES else _display_from_listing(container, self.stream.index)

    def decode(self, packet: Any) -> list[Any]:
        """Return the `av.VideoFrame`s that this packet completes; None gives those that are still held."""
        try:
            return list(self._codec.decode(packet))
        except av.FFmpegError:
            self.damaged += 1
            return []

    def to_frame(self, decoded: Any) -> Frame:
        """Return a decoded frame upright and with square pixels."""
        display = self._display = self._display or _display_from_frame(self.stream, decoded)
        name = decoded.format.name
        full_range = display.full_range or name.startswith("yuvj")
        width, height = decoded.width, decoded.height
        shown = max(round(width * display.pixel_aspect), 1), height
        is_plain = shown[0] == width and display.matrix[0] > 0.7 < display.matrix[3]
        if name not in _PLANAR:
            pixels = decoded.to_ndarray(format="bgr24", src_colorspace="ITU709" if display.bt709 else None)
            return pixels if is_plain else _show(pixels, shown, display.matrix)
        y, u, v = (np.ndarray((p.height, p.width), np.uint8, p, 0, (p.line_size, 1)) for p in decoded.planes)
        rows, columns = _PLANAR[name]
        frame = Yuv420(y, u[::rows, ::columns], v[::rows, ::columns], full_range, display.bt709)
        if is_plain:
            return frame
        half = (shown[0] + 1) // 2, (height + 1) // 2
        u, v = (_show(plane, half, display.matrix) for plane in (frame.u, frame.v))
        return replace(frame, y=_show(y, shown, display.matrix), u=u, v=v)

    def close(self) -> None:
        """Bring the decoding threads to rest. PyAV 10 would wait for one that logs, holding the lock that it needs."""
        with suppress(av.FFmpegError):
            self._codec.decode(None)


def _show(plane: np.ndarray, size: tuple[int, int], matrix: tuple[float, ...]) -> np.ndarray:
    """Stretch to `size`, then turn and mirror by the quarter turn nearest to `matrix`."""
    import cv2

    if plane.shape[1::-1] != size:
        plane = cv2.resize(plane, size)
    across, b, c, down = matrix
    if abs(b) > abs(across):
        plane, across, down = cv2.transpose(plane), c, b
    if across < 0 or down < 0:
        plane = cv2.flip(plane, -1 if across < 0 and down < 0 else int(across < 0))
    return plane


def _display_from_frame(stream: Any, decoded: Any) -> _Display:
    stored = decoded.side_data.get("DISPLAYMATRIX")
    matrix = (1, 0, 0, 1) if stored is None else tuple(np.frombuffer(bytes(stored), np.int32)[[0, 1, 3, 4]] / 65536)
    aspect = _plausible(stream.sample_aspect_ratio or stream.codec_context.sample_aspect_ratio or 1)
    return _Display(aspect, matrix, decoded.color_range == _FULL_RANGE, decoded.colorspace == _BT709)


def _display_from_listing(container: Any, index: int) -> _Display:
    """Older PyAV, such as Debian 12's, gives these only in the text that `ffprobe` also prints."""
    av.logging.set_level(av.logging.INFO)
    listing = container.dumps_format().partition(f" Stream #0:{index}")[2].partition(" Stream #")[0]
    av.logging.set_level(av.logging.PANIC)
    line = listing.partition("\n")[0]
    across, down = [("1", "1"), *re.findall(r"SAR (\d+):([1-9]\d*)", line)][-1]  # the container's follows the codec's
    turn = re.search(r"displaymatrix: rotation of (-?[\d.]+)", listing)
    angle = math.radians(float(turn[1]) if turn else 0)
    matrix = math.cos(angle), -math.sin(angle), math.sin(angle), math.cos(angle)
    is_bt709 = bool(re.search(r"(\(|, )bt709", line))
    return _Display(_plausible(int(across) / int(down)), matrix, "(pc" in line, is_bt709)


def _plausible(pixel_aspect: float) -> float:
    """Pass over a shape that is damaged, or too near square to be worth resampling."""
    return float(pixel_aspect) if 1 / 8 <= pixel_aspect <= 8 and abs(pixel_aspect - 1) > 0.01 else 1.0
