"""Picture files. Every command reads them here, through Pillow, and gets what a viewer would show."""

from __future__ import annotations

import io
import os
import re
import struct
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache, lru_cache
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, BinaryIO, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .errors import EdgeError
from .files import write_atomically
from .frames import LONGEST_SIDE, MOST_PIXELS

if TYPE_CHECKING:
    from PIL.ImageFile import ImageFile

ImageSource = str | os.PathLike[str] | BinaryIO

WRITTEN_SUFFIXES = frozenset({".bmp", ".jpeg", ".jpg", ".png", ".ppm", ".tif", ".tiff", ".webp"})
_OTHER_SUFFIXES = "apng avif dib gif heic heif hif j2k jfif jp2 jpe mpo pbm pcx pfm pgm pnm psd qoi tga"
# These need developing or rendering. They count as pictures so that they are named, not passed over.
_UNREAD_SUFFIXES = "arw cr2 cr3 dcm dng exr hdr jxl nef orf pef raf rw2 srw svg xcf"
UNREAD_SUFFIXES = frozenset("." + name for name in _UNREAD_SUFFIXES.split())
IMAGE_SUFFIXES = WRITTEN_SUFFIXES | UNREAD_SUFFIXES | {"." + name for name in _OTHER_SUFFIXES.split()}
LARGEST_FILE = 512 << 20

_COMMON_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM")  # Pillow opens these without loading its other plug-ins
_OTHER_FORMATS = ("WEBP", "TIFF", "AVIF", "HEIF", "JPEG2000", "DIB", "PCX", "PSD", "QOI", "TGA")
_SINGLE_FRAME_FORMATS = ("MPO", "PSD")  # their other frames are previews, depth maps and layers
_DECODER_ERRORS = (OSError, ValueError, SyntaxError, EOFError, RuntimeError, LookupError, TypeError, OverflowError)
_EXIF_ORIENTATION = 0x0112
_TIFF_SUBFILE_TYPE = 254  # bit 0 marks a reduced copy of another page
_JPEG_FORMATS = ("JPEG", "MPO")
_JPEG_SCAN, _JPEG_END = b"\xff\xda", b"\xff\xd9"
_JPEG_FILLER = 128  # what the decoder gives for rows that are missing
_DEEP_COLOUR = re.compile(r"(RGB[AX]?;16)([BLN])")

_WHITE_LEVELS = (1, 2**8 - 1, 2**10 - 1, 2**12 - 1, 2**14 - 1, 2**16 - 1)
_OUTLIER_PERCENT = 0.01  # more passes over more dead pixels, but saturates more small, hot objects
_NARROW_RANGE = 0.25  # more stretches more thermal pictures, but also more photographs that are just dull


class Header(NamedTuple):
    """A picture as stored."""

    width: int
    height: int
    orientation: int = 1  # EXIF, 1 to 8
    has_more_frames: bool = False

    @property
    def upright(self) -> tuple[int, int]:
        """The width and height as a viewer shows them."""
        return (self.height, self.width) if self.orientation >= 5 else (self.width, self.height)


class ImageError(EdgeError):
    """A picture cannot be read."""

    def __init__(self, source: ImageSource, reason: str) -> None:
        super().__init__(f"{source}: {reason}" if isinstance(source, str | os.PathLike) else reason)
        self.reason = reason


def is_image(path: str | os.PathLike[str]) -> bool:
    """Whether a file is meant as a picture: by its suffix, or by its content if it has none."""
    if suffix := os.path.splitext(path)[1]:  # noqa: PTH122 (a Path takes ten times as long)
        return suffix.lower() in IMAGE_SUFFIXES
    with suppress(EdgeError, OSError):
        if Path(path).is_file():
            with _opened(path):
                return True
    return False


def list_images(folder: str | os.PathLike[str]) -> list[Path]:
    """Return the pictures directly in `folder` by name, without hidden files."""
    return sorted(path for path in Path(folder).iterdir() if path.name[0] != "." and is_image(path) and path.is_file())


def read_image(source: ImageSource, reduction: float = 1) -> NDArray[np.uint8]:
    """Return the upright (h, w, 3) BGR pixels of a file's first frame.

    The sides may come divided by up to `reduction`, where the format makes that quick.
    """
    with _opened(source) as picture:
        _reduce(picture, reduction)
        return _pixels(picture, source)


def read_frames(source: ImageSource) -> Iterator[NDArray[np.uint8]]:
    """Yield every page of a TIFF or frame of an animation, as `read_image` returns the first."""
    with _opened(source) as picture:
        if not _has_more_frames(picture):
            yield _pixels(picture, source)
            return
        for index in count():
            try:
                picture.seek(index)
            except EOFError:
                return
            if not (index and getattr(picture, "tag_v2", {}).get(_TIFF_SUBFILE_TYPE, 0) & 1):
                _check_size(picture, source)
                yield _pixels(picture, source)


def read_header(source: ImageSource) -> Header:
    """Return the size and orientation of a picture that `read_image` can read, without decoding a sound JPEG or PNG."""
    with _opened(source) as picture:
        header = Header(*picture.size, _orientation(picture.info.get("exif")), _has_more_frames(picture))
        if picture.format == "PNG":
            picture.verify()
        elif picture.format not in _JPEG_FORMATS:
            _reduce(picture, 8)
            picture.load()
        return header


def write_image(path: str | os.PathLike[str], image: NDArray[np.uint8]) -> None:
    """Write BGR or grey pixels in the format that the suffix names, making the folder if needed."""
    import cv2

    suffix = Path(path).suffix.lower()
    if suffix not in WRITTEN_SUFFIXES:
        raise EdgeError(f"{path}: the name must end in one of {', '.join(sorted(WRITTEN_SUFFIXES))}")
    written, encoded = cv2.imencode(suffix, image)
    if not written:
        raise EdgeError(f"{path}: a picture of shape {image.shape} cannot be saved in this format")
    write_atomically(path, encoded.tobytes())


@cache
def _pillow() -> Any:
    """Return `PIL.Image`, with room for this module's own size limit and silent about faulty metadata."""
    from PIL import Image

    Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS and max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)
    warnings.filterwarnings("ignore", module=r"PIL\.")
    return Image


@cache
def _other_formats() -> list[str]:
    with suppress(ImportError):
        import pillow_heif

        pillow_heif.register_heif_opener()
    _pillow().init()
    return [name for name in _OTHER_FORMATS if name in _pillow().OPEN]


@contextmanager
def _opened(source: ImageSource) -> Iterator[ImageFile]:
    """Open a picture whatever its suffix says, and turn the decoders' errors into ImageError."""
    pillow, suffix = _pillow(), ""
    if isinstance(source, str | os.PathLike):
        suffix = os.path.splitext(source)[1].lower()  # noqa: PTH122
        if os.stat(source).st_size > LARGEST_FILE:  # noqa: PTH116
            raise ImageError(source, f"the file is larger than {LARGEST_FILE >> 20} MB")
        if suffix in UNREAD_SUFFIXES:  # many are TIFF files, whose first page is a thumbnail
            raise ImageError(source, f"{suffix} pictures are not read; save it as JPEG or PNG")
    try:
        try:
            picture = pillow.open(source, formats=_COMMON_FORMATS)
        except pillow.UnidentifiedImageError:
            picture = pillow.open(source, formats=_other_formats())
        with picture:
            _check_size(picture, source)
            yield _completed(picture)
    except (ImageError, PermissionError, IsADirectoryError):
        raise
    except pillow.DecompressionBombError:
        raise ImageError(source, f"it is past the limit of {MOST_PIXELS // 10**6} megapixels") from None
    except pillow.UnidentifiedImageError:
        raise ImageError(source, _why_unknown(suffix)) from None
    except (*_DECODER_ERRORS, struct.error) as error:
        raise ImageError(source, "it is cut short or damaged; copy it again") from error


def _why_unknown(suffix: str) -> str:
    if suffix in (".heic", ".heif", ".hif") and "HEIF" not in _other_formats():
        return f"HEIC pictures need a plug-in: {sys.executable} -m pip install pillow-heif"
    if suffix == ".avif" and "AVIF" not in _other_formats():
        return f"AVIF pictures need a newer Pillow: {sys.executable} -m pip install 'pillow>=11.3'"
    return "not a picture in a format that is read, or damaged; save it as JPEG or PNG"


def _check_size(picture: ImageFile, source: ImageSource) -> None:
    width, height = picture.size
    if not 0 < width * height <= MOST_PIXELS or max(width, height) > LONGEST_SIDE:
        limit = f"{LONGEST_SIDE} pixels a side and {MOST_PIXELS // 10**6} megapixels"
        raise ImageError(source, f"it is {width}x{height}, past the limit of {limit}")


def _has_more_frames(picture: ImageFile) -> bool:
    return picture.format not in _SINGLE_FRAME_FORMATS and getattr(picture, "is_animated", False)


def _completed(picture: ImageFile) -> ImageFile:
    """Return a JPEG with the end marker that it may lack. Viewers show such a file; one that lost rows is refused."""
    if picture.format not in _JPEG_FORMATS or picture.fp is None:
        return picture
    picture.fp.seek(-len(_JPEG_END), os.SEEK_END)
    if picture.fp.read() == _JPEG_END:
        return picture
    picture.fp.seek(0)
    content = picture.fp.read()
    if content.rfind(_JPEG_END) > content.rfind(_JPEG_SCAN):  # phones append depth maps and clips
        return picture
    probe, whole = (_pillow().open(io.BytesIO(content + _JPEG_END), formats=["JPEG"]) for _ in range(2))
    _reduce(probe, 8)
    if (np.asarray(probe)[-1] == _JPEG_FILLER).all():
        raise EOFError
    return whole


def _reduce(picture: ImageFile, reduction: float) -> None:
    if step := next((step for step in (8, 4, 2) if step <= reduction), None):
        picture.draft(None, (max(picture.width // step, 1), max(picture.height // step, 1)))


@lru_cache(maxsize=16)
def _orientation(exif_block: bytes | None) -> int:
    """Pillow turns TIFF and HEIF pictures itself, and leaves no such block for them."""
    exif = _pillow().Exif()
    with suppress(*_DECODER_ERRORS, struct.error):  # viewers also pass over damaged EXIF
        exif.load(exif_block)
        if (value := exif.get(_EXIF_ORIENTATION)) in range(1, 9):
            return int(value)
    return 1


def _pixels(picture: ImageFile, source: ImageSource) -> NDArray[np.uint8]:
    pillow, orientation = _pillow(), _orientation(picture.info.get("exif"))
    shown: Any = picture
    if picture.mode[0] in "IF":
        shown = pillow.fromarray(_to_eight_bits(np.asarray(picture)))
    elif any(_DEEP_COLOUR.match(_raw_mode(tile)) for tile in picture.tile):
        shown = pillow.fromarray(_deep_colour(picture, source))
    if shown.mode in ("RGBA", "RGBa", "LA", "PA") or "transparency" in shown.info:
        shown = pillow.alpha_composite(pillow.new("RGBA", shown.size, "white"), shown.convert("RGBA"))
    if orientation > 1:
        turns = "FLIP_LEFT_RIGHT", "ROTATE_180", "FLIP_TOP_BOTTOM", "TRANSPOSE", "ROTATE_270", "TRANSVERSE", "ROTATE_90"
        shown = shown.transpose(pillow.Transpose[turns[orientation - 2]])
    shown = shown if shown.mode == "RGB" else shown.convert("RGB")
    return np.frombuffer(bytearray(shown.tobytes("raw", "BGR")), np.uint8).reshape(shown.height, shown.width, 3)


def _raw_mode(tile: Any) -> str:
    """Return how the samples of one of Pillow's tiles are stored."""
    decoder, _, _, arguments = tile
    if decoder == "ppm" and arguments == ("RGB", 2**16 - 1):
        return "RGB;16B"
    return str(arguments[0] if isinstance(arguments, tuple) and arguments else arguments)


def _deep_colour(picture: ImageFile, source: ImageSource) -> NDArray[np.uint8]:
    """Pillow keeps only the high byte of 16-bit colour. Told the opposite byte order, it gives the low one."""

    def in_order(tile: Any, swap: bool) -> Any:
        decoder, extent, offset, arguments = tile
        layout, order = _raw_mode(tile)[:-1], _raw_mode(tile)[-1].replace("N", sys.byteorder[0].upper())
        mode = layout + ("BL".replace(order, "") if swap else order)
        rest = arguments[1:] if isinstance(arguments, tuple) and decoder != "ppm" else ()
        fields = "raw" if decoder == "ppm" else decoder, extent, offset, (mode, *rest) if rest else mode
        return tile._make(fields) if hasattr(tile, "_make") else fields

    def decode(swap: bool) -> NDArray[np.uint16]:
        with _opened(source) as again:
            again.seek(picture.tell())
            again.tile = [in_order(tile, swap) for tile in again.tile]
            return np.asarray(again).astype(np.uint16)

    high = decode(False)
    colour = _to_eight_bits(high[..., :3] << 8 | decode(True)[..., :3])
    return np.dstack([colour, high[..., 3:].astype(np.uint8)])


def _to_eight_bits(samples: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale 16-bit, 32-bit or float samples by the bit depth that they use, or stretch a narrow band of them."""
    values = samples.astype(np.float32)
    finite = values[np.isfinite(values)]
    low, high = np.percentile(finite, (_OUTLIER_PERCENT, 100 - _OUTLIER_PERCENT)) if finite.size else (0, 0)
    white = next((level for level in _WHITE_LEVELS if high <= level), high)
    if high > low and (low < 0 or high - low < _NARROW_RANGE * white):
        values, white = values - np.float32(low), high - low
    return (np.nan_to_num(values) / np.float32(white / 256)).clip(0, 255).astype(np.uint8)
