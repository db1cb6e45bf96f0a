"""Turning what the user calls a source into a `FrameSource`."""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..errors import EdgeError
from ..images import IMAGE_SUFFIXES, list_images
from . import cameras
from .live import LiveSource
from .picture import PictureOptions
from .recorded import PictureFiles, VideoFile
from .source import CapturedFrame, FrameSource

__all__ = ["SOURCE_HELP", "CapturedFrame", "FrameSource", "open_source", "redact", "source_files"]

SOURCE_HELP = "camera number, /dev/videoN, picamera2[:N], rtsp:// or http:// URL, video or folder"
_STREAM_SCHEMES = ("rtsp", "rtsps", "rtmp", "http", "https", "udp", "tcp")


def open_source(spec: str | int | Path, picture: PictureOptions | None = None, timeout: float = 5.0) -> FrameSource:
    """Open a camera, stream, video or folder.

    A camera that is away is no error here: the source keeps trying, and sets `outage`.

    Args:
        spec: See `SOURCE_HELP`. A `Path` is never taken for a camera number.
        picture: Size, rate, turn and crop.
        timeout: Seconds without a frame that make an outage.
    """
    picture = picture or PictureOptions()
    timeout = max(timeout, 2 / picture.fps if picture.fps else 0)  # a camera may run as slowly as it is asked to
    text = str(spec)
    cameras.quieten_opencv()
    if "://" in text:
        scheme, _, rest = text.partition("://")
        if scheme.lower() not in _STREAM_SCHEMES:
            raise EdgeError(f"cannot read {redact(text)}: use one of {', '.join(_STREAM_SCHEMES)}")
        url = f"{scheme.lower()}://{rest}"
        return LiveSource(partial(cameras.open_stream, url, timeout), redact(text), picture, timeout)
    if not isinstance(spec, Path):
        if ribbon := re.fullmatch(r"picamera2(?::([0-9]{1,3}))?", text):
            cameras.import_picamera2()
            connect = partial(cameras.PiCamera, int(ribbon[1] or 0), picture, timeout)
            return LiveSource(connect, text, picture, timeout)
        if re.fullmatch(r"[0-9]{1,3}", text):
            opener = cameras.DeviceOpener(int(text), picture, timeout)
            return LiveSource(opener, f"camera {text}", picture, timeout)
    path = Path(text)
    if text.startswith(("/dev/video", "/dev/v4l/")) or path.is_char_device():
        return LiveSource(cameras.DeviceOpener(text, picture, timeout), text, picture, timeout)
    if not text or not path.exists():
        raise EdgeError(f"no source {redact(text)!r}; give a {SOURCE_HELP}")
    if path.is_dir() or path.suffix.lower() in IMAGE_SUFFIXES:
        return PictureFiles(path, picture)
    return VideoFile(path, picture)


def source_files(spec: str | int | Path | None) -> Iterator[str | Path]:
    """Yield the paths that reading this source may open, for the output guard."""
    if spec is not None:
        yield str(spec)
        if os.path.isdir(str(spec)):  # noqa: PTH112 (a long URL makes Path.is_dir raise)
            yield from list_images(str(spec))


def redact(url: str) -> str:
    """Cut a URL down to scheme, host and port: cameras take passwords in paths and queries too."""
    scheme, separator, rest = url.partition("://")
    if not separator:
        return re.sub(r":.*@", ":***@", url)  # a URL with a slip in its scheme
    authority, *tail = re.split(r"[/?#]", rest, maxsplit=1)
    # An "@" further on may end a password that holds a slash, so the host is unknown.
    host = "***" if "@" in "".join(tail) else authority.rpartition("@")[2]
    return f"{scheme}://{host}"
