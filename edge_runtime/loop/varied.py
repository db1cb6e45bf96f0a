"""Choosing frames that differ from one another, to label or to mine for negatives."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from ..errors import EdgeError
from ..frames import to_bgr
from .sources import CapturedFrame, FrameSource, open_source

MAX_COUNT = 2000
WATCH_SECONDS = 60.0
_THUMBNAIL = (32, 24)
THUMBNAIL_VALUES = 3 * _THUMBNAIL[0] * _THUMBNAIL[1]
# Frames whose thumbnails are nowhere further apart than this, in grey levels, differ by noise.
_SAME = 8


def varied_frames(source: str | Path | FrameSource, count: int) -> Iterator[np.ndarray]:
    """Yield up to `count` BGR frames that differ most from one another, in their order."""
    with source if isinstance(source, FrameSource) else open_source(source) as opened:
        chosen = choose_varied(watch(opened, WATCH_SECONDS if opened.live else None), count)
    for _, packed in chosen:
        yield unpack(packed)


def watch(source: FrameSource, seconds: float | None) -> Iterator[CapturedFrame]:
    """Yield the frames of the first `seconds` of a source, or all."""
    start = None
    for frame in source:
        start = frame.time if start is None else start
        if seconds is not None and frame.time - start > seconds:
            return
        yield frame


def choose_varied(frames: Iterable[CapturedFrame], count: int) -> list[tuple[int, np.ndarray]]:
    """Keep, in one pass, a set whose closest pair is far apart.

    A frame that is further from the set than the closest pair are from each other replaces one
    of that pair. Frames are held as fine JPEGs, so that hundreds fit a small board.

    Returns:
        (frame index, JPEG bytes) in the order of the source.
    """
    if not 1 <= count <= MAX_COUNT:
        raise EdgeError(f"the number of frames must be 1 to {MAX_COUNT}, not {count}")
    kept: list[tuple[int, np.ndarray]] = []
    thumbnails = np.zeros((count, THUMBNAIL_VALUES), np.float32)
    apart = np.full((count, count), np.inf, np.float32)
    for frame in frames:
        image = to_bgr(frame.image)
        thumbnail = make_thumbnail(image)
        differences = np.abs(thumbnails[: len(kept)] - thumbnail)
        distances = np.einsum("ij,ij->i", differences, differences)
        is_full = len(kept) == count
        if (is_full and distances.min() <= apart.min()) or (differences.max(axis=1) <= _SAME).any():
            continue
        slot = max(divmod(int(apart.argmin()), count)) if is_full else len(kept)
        apart[slot, : len(kept)] = apart[: len(kept), slot] = distances
        apart[slot, slot] = np.inf
        thumbnails[slot] = thumbnail
        kept[slot : slot + 1] = [(frame.index, pack(image))]
    return sorted(kept, key=lambda entry: entry[0])


def make_thumbnail(image: np.ndarray) -> np.ndarray:
    """Return the THUMBNAIL_VALUES mean colours by which BGR frames are compared."""
    import cv2  # the command line imports this module whatever it is asked

    return cv2.resize(image, _THUMBNAIL, interpolation=cv2.INTER_AREA).ravel()


def pack(image: np.ndarray) -> np.ndarray:
    """Return the bytes of a JPEG that is fine enough to train on."""
    import cv2

    return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 98])[1]


def unpack(packed: np.ndarray) -> np.ndarray:
    """Decode one of the frames that `choose_varied` returns."""
    import cv2

    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))
