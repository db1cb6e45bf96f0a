"""The pictures to label: files, and varied frames of videos and cameras with the frames beside them."""

from __future__ import annotations

import io
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_runtime.errors import EdgeError
from edge_runtime.files import safe_name
from edge_runtime.frames import to_bgr
from edge_runtime.images import ImageError, read_header, read_image
from edge_runtime.loop.picture import PictureOptions
from edge_runtime.loop.service import on_stop_signal
from edge_runtime.loop.sources import CapturedFrame, FrameSource, open_source
from edge_runtime.loop.varied import WATCH_SECONDS, choose_varied, pack, unpack, watch

_FPS = 10  # neighbours are this far apart: at a lower rate their errors differ more, but objects move further
# The frames that differ most are those of quick motion. More even ones show more of the usual scene, and less variety.
_EVEN_FRACTION = 0.3
_KEPT_AS_THEY_ARE = (".jpg", ".jpeg", ".png")  # labelme opens these


@dataclass(frozen=True, eq=False)
class Still:
    """One picture to label."""

    name: str  # of its file in the folder of labels
    source: Path | bytes  # a frame is held as a JPEG
    neighbours: tuple[bytes, ...] = ()  # the frames before and after it, if it has both

    def read(self) -> NDArray[np.uint8]:
        """Return BGR pixels."""
        return read_still(self.source)

    def content(self) -> bytes:
        """Return the bytes of its file. An ordinary picture is copied exactly, so that `eval` knows the original."""
        if isinstance(self.source, bytes):
            return self.source
        return (
            self.source.read_bytes() if self.source.suffix.lower() in _KEPT_AS_THEY_ARE else pack(self.read()).tobytes()
        )


def read_still(source: Path | bytes) -> NDArray[np.uint8]:
    """Return the BGR pixels of a file or a held frame."""
    return read_image(io.BytesIO(source) if isinstance(source, bytes) else source)


def varied_pictures(paths: Sequence[Path], count: int) -> list[Still]:
    """Return the readable pictures, or the `count` that differ most."""
    sizes = {}
    for path in paths:
        try:
            sizes[path] = min(read_header(path).upright)
        except ImageError as error:
            warnings.warn(f"left out {error}", stacklevel=2)
    paths = list(sizes)
    if len(paths) > count:
        small = (CapturedFrame(read_image(path, sizes[path] / 100), index, 0, 0) for index, path in enumerate(paths))
        paths = [paths[index] for index, _ in choose_varied(small, count)]
    return [Still(_plain(p.stem) + (p.suffix if p.suffix.lower() in _KEPT_AS_THEY_ARE else ".jpg"), p) for p in paths]


def open_video(spec: str | Path) -> FrameSource:
    """Open a video, a stream or a camera at the rate at which its frames are considered."""
    return open_source(spec, PictureOptions(fps=_FPS))


def varied_video_frames(source: FrameSource, spec: str | Path, count: int) -> list[Still]:
    """Return up to `count` frames. A camera is watched for a minute, or until Ctrl-C; a video is read twice."""
    if source.live:
        jpegs = _watched(source)
        chosen = _choose((CapturedFrame(unpack(jpeg), index, 0, 0) for index, jpeg in jpegs.items()), count)
    else:
        chosen = _choose(source, count)
        wanted = set(chosen).union(*chosen.values())
        with open_video(spec) as again:
            jpegs = {frame.index: pack(to_bgr(frame.image)) for frame in again if frame.index in wanted}
    stem = "camera" if source.live else _plain(Path(spec).stem)
    return [
        Still(f"{stem}-{index:06d}.jpg", jpegs[index].tobytes(), tuple(jpegs[other].tobytes() for other in neighbours))
        for index, neighbours in chosen.items()
    ]


def _watched(camera: FrameSource) -> dict[int, np.ndarray]:
    """Return a camera's frames as JPEGs, by index. If it goes away, what has been seen is kept."""
    jpegs = {}
    try:
        with on_stop_signal(camera.finish):
            for frame in watch(camera, WATCH_SECONDS):
                jpegs[frame.index] = pack(to_bgr(frame.image))
    except EdgeError as error:
        if not jpegs:
            raise
        warnings.warn(str(error), stacklevel=2)
    return jpegs


def _choose(frames: Iterable[CapturedFrame], count: int) -> dict[int, tuple[int, ...]]:
    """Return the indices of the frames that differ most and of some at even times, each with its neighbours'."""
    order: list[int] = []

    def noted() -> Iterator[CapturedFrame]:
        for frame in frames:
            order.append(frame.index)
            yield frame

    even = int(_EVEN_FRACTION * count)
    chosen = {index for index, _ in choose_varied(noted(), count - even)}
    if not chosen:
        raise EdgeError("the source gave no frame")
    chosen |= {order[(2 * step + 1) * len(order) // (2 * even)] for step in range(even)}
    return {
        index: (order[place - 1], order[place + 1]) if 0 < place < len(order) - 1 else ()
        for place, index in enumerate(order)
        if index in chosen
    }


def _plain(stem: str) -> str:
    """Keep a name that any system and labelme can take as it is."""
    return stem if re.fullmatch(r"\w[\w .()-]{0,100}", stem) else safe_name(stem)
