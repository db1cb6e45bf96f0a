"""H.264 files through PyAV, which play in browsers and on phones, and up to their last second if cut off."""

import errno
import os
from fractions import Fraction
from pathlib import Path
from typing import Any, NamedTuple

import av
import cv2
import numpy as np

from ..errors import EdgeError

_FRAGMENTS = {"movflags": "empty_moov+default_base_moof+frag_keyframe+negative_cts_offsets", "frag_duration": "500000"}
_CONTAINERS = {
    ".mp4": ("mp4", _FRAGMENTS),
    ".mov": ("mov", _FRAGMENTS),
    ".mkv": ("matroska", {"cluster_time_limit": "500"}),
    ".avi": ("avi", {}),
}
# The quickest preset, since a Pi encodes in software; "zerolatency" holds back no frame that a kill would lose.
_X264 = {"preset": "ultrafast", "tune": "zerolatency", "crf": "25"}
_KEY_FRAME_SECONDS = 2.0  # longer makes smaller files, which seek and are cut less exactly
_MILLISECOND = Fraction(1, 1000)
_BT601 = {"colorspace": "smpte170m", "color_range": "tv"}  # what OpenCV converts to


def check_video_name(path: Path) -> None:
    """Refuse a name whose suffix is no container for H.264."""
    if path.suffix.lower() not in _CONTAINERS:
        raise EdgeError(f"cannot record to {path}: end its name in {', '.join(_CONTAINERS)}")


def tick_for(path: Path | None, fps: float) -> Fraction:
    """Return the seconds to which times are rounded. AVI has no timestamps, only a slot for each frame."""
    is_avi = path is not None and path.suffix.lower() == ".avi"
    return 1 / Fraction(max(fps, 1)).limit_denominator(1001) if is_avi else _MILLISECOND


class EncodedFrame(NamedTuple):
    """A packet and its time, which writing the packet overwrites."""

    packet: Any
    pts: int
    seconds: float


class Encoder:
    """Encodes BGR pictures at the even size nearest to `size`.

    Args:
        fps: The nominal rate. Each frame keeps its own time, to the nearest `tick` of seconds.
    """

    def __init__(self, size: tuple[int, ...], fps: float, tick: Fraction) -> None:
        self.size = max(size[0] & ~1, 2), max(size[1] & ~1, 2)
        self.rate, self.tick = Fraction(fps).limit_denominator(1001) or _MILLISECOND, tick
        self._codec: Any = av.CodecContext.create("libx264", "w")
        self.configure(self._codec)
        self._last_pts, self._last_key = -1, -_KEY_FRAME_SECONDS

    def configure(self, codec: Any) -> None:
        """Give a codec these settings."""
        codec.width, codec.height = self.size
        codec.pix_fmt, codec.time_base, codec.framerate, codec.thread_count = "yuv420p", self.tick, self.rate, 1
        codec.options = _X264 | _BT601

    def encode(self, image: np.ndarray, seconds: float, is_key: bool = False) -> EncodedFrame:
        """Encode the next picture, as a key frame if asked or if one is due."""
        width, height = self.size
        is_near = 0 <= image.shape[1] - width <= 1 and 0 <= image.shape[0] - height <= 1
        image = image[:height, :width] if is_near else cv2.resize(image, self.size)
        planes = np.asarray(cv2.cvtColor(image, cv2.COLOR_BGR2YUV_I420), np.uint8)
        frame: Any = av.VideoFrame.from_ndarray(planes, "yuv420p")
        frame.pts = self._last_pts = max(round(seconds / self.tick), self._last_pts + 1)
        frame.time_base = self.tick
        if is_key or seconds - self._last_key >= _KEY_FRAME_SECONDS:
            self._last_key, frame.pict_type = seconds, 1  # AV_PICTURE_TYPE_I
        (packet,) = self._codec.encode(frame)
        return EncodedFrame(packet, self._last_pts, seconds)


class VideoWriter:
    """A file that takes an encoder's packets, starting with a key frame. Failures are OSErrors."""

    def __init__(self, path: Path, encoder: Encoder) -> None:
        kind, options = _CONTAINERS[path.suffix.lower()]
        self.encoder = encoder
        self._container = av.open(
            f"file:{path.absolute()}", "w", kind, container_options=options | {"flush_packets": "1"}
        )
        self._stream: Any = self._container.add_stream("libx264", encoder.rate)
        encoder.configure(self._stream.codec_context)  # so that the file's header matches the packets
        self._stream.time_base = encoder.tick
        self._container.start_encoding()
        self._file, self._first = path.stat(), -1

    @classmethod
    def create(cls, path: Path, size: tuple[int, ...], fps: float) -> "VideoWriter":
        """Return a writer with an encoder of its own, for `add`."""
        return cls(path, Encoder(size, fps, tick_for(path, fps)))

    def add(self, image: np.ndarray, seconds: float) -> None:
        """Encode and append a BGR picture."""
        self.add_encoded(self.encoder.encode(image, seconds))

    def add_encoded(self, frame: EncodedFrame) -> None:
        """Append a frame from this file's encoder."""
        packet, pts, _ = frame
        self._first = pts if self._first < 0 else self._first
        packet.stream, packet.time_base = self._stream, self.encoder.tick
        packet.pts = packet.dts = pts - self._first
        try:
            self._container.mux(packet)
        except av.FFmpegError as error:
            raise OSError(error.errno if isinstance(error, OSError) else errno.EIO, error.strerror) from error

    def is_at(self, path: Path) -> bool:
        """Return whether the file is still there, and not another that someone has put in its place."""
        return path.exists() and os.path.samestat(path.stat(), self._file)

    def close(self) -> None:
        """Write what is held, and the index."""
        self._container.close()
