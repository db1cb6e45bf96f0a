"""Picture files, through OpenCV."""

from __future__ import annotations

import os
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from .errors import EdgeError
from .files import write_atomically
from .frames import MOST_PIXELS

WRITTEN_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})
IMAGE_SUFFIXES = WRITTEN_SUFFIXES | {".jfif", ".jpe", ".mpo", ".pgm"}  # browsers and phones give JPEGs odd ones
LARGEST_FILE = 512 << 20

# OpenCV reads this as it loads, and then refuses larger pictures from their headers.
os.environ.setdefault("OPENCV_IO_MAX_IMAGE_PIXELS", str(MOST_PIXELS))


def read_image(path: str | os.PathLike[str], reduction: int = 1) -> NDArray[np.uint8]:
    """Return (h, w, 3) BGR pixels. 16-bit files keep their high byte; float files are refused.

    The EXIF orientation is applied. `reduction` (1, 2, 4 or 8) divides both sides, which is quick for JPEG.
    """
    import cv2

    if Path(path).stat().st_size > LARGEST_FILE:
        raise EdgeError(f"{path}: the file is larger than {LARGEST_FILE >> 20} MB")
    flags = {
        1: cv2.IMREAD_COLOR,
        2: cv2.IMREAD_REDUCED_COLOR_2,
        4: cv2.IMREAD_REDUCED_COLOR_4,
        8: cv2.IMREAD_REDUCED_COLOR_8,
    }[reduction] | cv2.IMREAD_ANYDEPTH
    unreadable = f"{path}: not a picture of 8 or 16 bits, or damaged, or over {MOST_PIXELS // 10**6} megapixels"
    try:
        # imread mishandles names that are not ASCII or not UTF-8.
        image = cv2.imdecode(np.fromfile(path, np.uint8), flags)
    except cv2.error as error:
        raise EdgeError(unreadable) from error
    if image is None:
        raise EdgeError(unreadable)
    if image.dtype == np.uint16:
        return (image.astype(np.uint16, copy=False) >> 8).astype(np.uint8)
    if image.dtype != np.uint8:
        raise EdgeError(f"{path}: pixels are {image.dtype}; save the picture with 8 or 16 bits per channel")
    return np.asarray(image, np.uint8)


def write_image(path: str | os.PathLike[str], image: NDArray[np.uint8]) -> None:
    """Write BGR or grey pixels in the format that the suffix names, making the folder if needed."""
    import cv2

    target = Path(path)
    if target.suffix.lower() not in WRITTEN_SUFFIXES:
        raise EdgeError(f"{path}: the name must end in one of {', '.join(sorted(WRITTEN_SUFFIXES))}")
    written, encoded = cv2.imencode(target.suffix.lower(), image)
    if not written:
        raise EdgeError(f"{path}: a picture of shape {image.shape} cannot be saved in this format")
    write_atomically(target, encoded.tobytes())


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """Return the pictures directly in `folder` by name, without hidden files."""
    return sorted(
        path
        for path in Path(folder).iterdir()
        if path.suffix.lower() in IMAGE_SUFFIXES and not path.name.startswith(".") and path.is_file()
    )
