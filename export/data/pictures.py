"""A picture's size and orientation from its header alone, and reduced decoding."""

from __future__ import annotations

import os
import struct
import warnings
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from edge_runtime.errors import EdgeError
from edge_runtime.frames import MOST_PIXELS
from edge_runtime.images import LARGEST_FILE, read_image

_JPEG_START = b"\xff\xd8"
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_PNG_END = b"IEND\xaeB`\x82"
_EXIF_ORIENTATION = 0x0112
_FRAME_MARKERS = frozenset(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
_MAX_JPEG_SEGMENTS = 256


class Header(NamedTuple):
    """A picture as stored."""

    width: int
    height: int
    orientation: int  # EXIF, 1 to 8
    file_size: int

    @property
    def upright(self) -> tuple[int, int]:
        """The width and height as a viewer shows them."""
        return (self.height, self.width) if self.orientation >= 5 else (self.width, self.height)


def read_header(path: str) -> Header:
    """Return the header of a picture file, whatever its suffix says. A file that was cut short is refused."""
    with open(path, "rb") as file:
        header = parse_header(file)
        if _ends_properly(file):
            return header
    try:
        read_image(path, reduction=8)
    except EdgeError:
        raise EdgeError("it is cut short or damaged; copy it again") from None
    return header


def _ends_properly(file: BinaryIO) -> bool:
    """Whether a file is surely not a JPEG or PNG that a failed copy left unfinished."""
    file.seek(-len(_PNG_END), os.SEEK_END)
    if file.read().endswith((_JPEG_END, _PNG_END)):
        return True
    file.seek(0)
    start = file.read(4)
    if not start.startswith(_JPEG_START):
        return start != b"\x89PNG"
    content = file.read()  # phones append depth maps and clips
    return content.rfind(_JPEG_END) > content.rfind(_JPEG_SCAN)


def parse_header(file: BinaryIO) -> Header:
    """Return the header of an open picture file. A picture past the size limit is refused."""
    width, height, orientation = _walk_jpeg(file) or _ask_pillow(file)
    if not 0 < width * height <= MOST_PIXELS:
        raise EdgeError(f"it is {width}x{height}; the limit is {MOST_PIXELS // 10**6} megapixels")
    if (file_size := file.seek(0, os.SEEK_END)) > LARGEST_FILE:
        raise EdgeError(f"the file is larger than {LARGEST_FILE >> 20} MB")
    return Header(width, height, orientation, file_size)


def _walk_jpeg(file: BinaryIO) -> tuple[int, int, int] | None:
    """Hop over a regular JPEG's segments, several times faster than Pillow opens it; None for others."""
    if file.read(2) != _JPEG_START:
        return None
    orientation = 0
    for _ in range(_MAX_JPEG_SEGMENTS):
        head = file.read(9)
        if len(head) < 9 or head[0] != 0xFF or head[1] == 0xFF:
            return None
        marker, length, height, width = struct.unpack(">xBHxHH", head)
        if marker in _FRAME_MARKERS:
            return width, height, orientation or 1
        if marker == 0xE1 and head[4:] == b"Exif\0" and length > 7 and not orientation:
            orientation = _orientation(head[4:] + file.read(length - 7))
        else:
            file.seek(length - 7, os.SEEK_CUR)
    return None


def _ask_pillow(file: BinaryIO) -> tuple[int, int, int]:
    from PIL import Image

    file.seek(0)
    try:
        with warnings.catch_warnings(action="ignore"):
            picture = Image.open(file, formats=("JPEG", "PNG", "WEBP", "BMP", "TIFF", "PPM"))
            # For a PNG, `getexif` would decode all pixels. For a TIFF, `size` is upright already.
            return picture.width, picture.height, _orientation(picture.info.get("exif", b""))
    except Image.DecompressionBombError:
        raise EdgeError(f"it is past the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except (OSError, ValueError, OverflowError):
        raise EdgeError("it is not a JPEG, PNG, WebP, BMP, TIFF or PNM picture, or is damaged") from None


@lru_cache(maxsize=16)
def _orientation(block: bytes) -> int:
    from PIL import Image

    exif = Image.Exif()
    try:
        with warnings.catch_warnings(action="ignore"):
            exif.load(block)
            value = exif.get(_EXIF_ORIENTATION)
    except (SyntaxError, ValueError, OSError, struct.error):
        return 1  # viewers and decoders also pass over damaged EXIF
    return value if isinstance(value, int) and 1 <= value <= 8 else 1


def read_reduced(path: Path, factor: float) -> NDArray[np.uint8]:
    """Return upright BGR pixels; a JPEG is decoded at 1/2, 1/4 or 1/8 where that is within `factor`."""
    if factor >= 2:
        with path.open("rb") as file:
            # OpenCV reduces other formats only after decoding, and with aliasing.
            if file.read(2) == _JPEG_START:
                return read_image(path, reduction=next(step for step in (8, 4, 2) if step <= factor))
    return read_image(path)
