"""Turning what the user calls a source into a `FrameSource`."""

import logging
import math
import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..errors import EdgeError
from ..images import is_image, list_images
from ..passwords import redact
from .live import LiveSource
from .pi_camera import PiCamera, import_picamera2
from .picture import PictureOptions
from .source import CapturedFrame, FrameSource

__all__ = ["SOURCE_HELP", "CapturedFrame", "FrameSource", "open_source", "source_files"]

logger = logging.getLogger(__name__)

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
    # A camera may run as slowly as it is asked to.
    timeout = max(timeout, 2 / (picture.fps or math.inf), (picture.exposure or (0,))[0] / 1000 * 5)
    text, path = str(spec), Path(str(spec))
    # PyAV and OpenCV are slow to load and large, so each kind of source imports its own.
    if not isinstance(spec, Path) and (ribbon := re.fullmatch(r"picamera2(?::([0-9]{1,3}))?", text)):
        import_picamera2()
        return LiveSource(partial(PiCamera, int(ribbon[1] or 0), picture, timeout), text, picture, timeout)
    is_number = not isinstance(spec, Path) and re.fullmatch(r"[0-9]{1,3}", text)
    if is_number or text.startswith(("/dev/video", "/dev/v4l/")) or ("://" not in text and path.is_char_device()):
        from .usb_camera import DeviceOpener

        opener = DeviceOpener(int(text) if is_number else text, picture, timeout)
        return LiveSource(opener, f"camera {text}" if is_number else text, picture, timeout)
    if picture.focus is not None or picture.exposure or picture.white_balance:
        logger.warning("focus, exposure and white balance are set only on a Pi or USB camera")
    if "://" in text:
        from .stream import StreamCamera

        scheme, _, rest = text.partition("://")
        if scheme.lower() not in _STREAM_SCHEMES:
            raise EdgeError(f"cannot read {redact(text)}: use one of {', '.join(_STREAM_SCHEMES)}")
        return LiveSource(partial(StreamCamera, f"{scheme.lower()}://{rest}", timeout), redact(text), picture, timeout)
    if not text or not path.exists():
        raise EdgeError(f"no source {redact(text)!r}; give a {SOURCE_HELP}")
    from .recorded import PictureFiles, VideoFile

    return PictureFiles(path, picture) if path.is_dir() or is_image(path) else VideoFile(path, picture)


def source_files(spec: str | int | Path | None) -> Iterator[str | Path]:
    """Yield the paths that reading this source may open, for the output guard."""
    if spec is not None:
        yield str(spec)
        if os.path.isdir(str(spec)):  # noqa: PTH112 (a long URL makes Path.is_dir raise)
            yield from list_images(str(spec))
