"""The trainers' working copies of the pictures: no finer than they need, and within a fixed amount of memory."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_export.run import Run
from edge_runtime.boxes import area, intersection

TILE_SIDE = 1024  # larger ones are cut into tiles around their objects
MOST_TILES = 4
RAW_BYTES = 400 << 20  # past this, copies are kept as JPEG
COMPRESSED_PIXELS = 1.5e9  # past this, copies are made again from the file each time


@dataclass(frozen=True, eq=False)
class Picture:
    """A sample, or a tile of one, at the working scale."""

    sample: Sample
    scale: float
    window: tuple[int, int, int, int]  # left, top, right, bottom, after scaling
    stored: NDArray[np.uint8] | None  # (h, w, 3) pixels, (h, w) if they are grey, or the bytes of a JPEG

    @property
    def xyxy(self) -> NDArray[np.floating]:
        """All of the sample's boxes, in this picture's pixels; some may lie outside it."""
        return self.sample.xyxy * self.scale - np.array(self.window[:2] * 2, np.float32)

    def pixels(self) -> NDArray[np.uint8]:
        """Return (h, w, 3) BGR pixels."""
        if self.stored is None:
            return _cut(_scaled(self.sample, self.scale), self.window)
        if self.stored.ndim == 2:
            return np.asarray(cv2.cvtColor(self.stored, cv2.COLOR_GRAY2BGR))
        return self.stored if self.stored.ndim == 3 else np.asarray(cv2.imdecode(self.stored, cv2.IMREAD_COLOR))


def load_pictures(
    samples: Sequence[Sample], scales: Sequence[float], run: Run, raw_bytes: int = RAW_BYTES
) -> list[Picture]:
    """Decode each picture once, one per thread at a time, and keep it at its scale."""
    windows = [_windows(sample, own) for sample, own in zip(samples, scales, strict=True)]
    areas = np.array([area(np.array(tiles, float)).sum() for tiles in windows])
    pixels = np.cumsum(areas)
    sizes = np.cumsum(areas * [1 if _is_grey(sample.thumbnail) else 3 for sample in samples])

    def load(index: int) -> list[Picture]:
        sample, own, tiles = samples[index], scales[index], windows[index]
        as_it_is = own == 1 and tiles == [(0, 0, sample.width, sample.height)]
        is_raw = sizes[index] <= raw_bytes and isinstance(sample.source, Path)
        if not is_raw and (as_it_is or pixels[index] > COMPRESSED_PIXELS):
            return [Picture(sample, own, tile, None) for tile in tiles]
        whole = _scaled(sample, own)
        if is_raw and _is_grey(whole):
            whole = whole[:, :, 0]
        cuts = [_cut(whole, tile) for tile in tiles]
        stored = [cut.copy() if is_raw else np.asarray(cv2.imencode(".jpg", cut)[1]).ravel() for cut in cuts]
        return [Picture(sample, own, tile, kept) for tile, kept in zip(tiles, stored, strict=True)]

    return [picture for several in run.map(load, range(len(scales)), "reading pictures") for picture in several]


def _is_grey(pixels: NDArray[np.uint8]) -> bool:
    blue, green, red = cv2.split(pixels)
    return np.array_equal(blue, green) and np.array_equal(green, red)


def _windows(sample: Sample, scale: float) -> list[tuple[int, int, int, int]]:
    size = np.array([max(1, round(sample.width * scale)), max(1, round(sample.height * scale))])
    tile, boxes = np.minimum(size, TILE_SIDE), sample.xyxy[~sample.difficult] * scale
    rng = np.random.default_rng(len(boxes))
    corners: list[NDArray[np.int64]] = []
    while len(corners) < MOST_TILES and (len(boxes) or len(corners) < min(MOST_TILES, (size // tile).prod())):
        centre = boxes[0].reshape(2, 2).mean(axis=0) if len(boxes) else rng.uniform(0, size)
        corner = np.clip(centre - tile / 2, 0, size - tile).astype(int)
        corners.append(corner)
        inside = intersection(boxes, np.concatenate([corner, corner + tile])[None])[:, 0]
        boxes = boxes[1:][(inside < 0.9 * area(boxes))[1:]]
        if (tile == size).all():
            break
    return [(int(x), int(y), int(x + tile[0]), int(y + tile[1])) for x, y in corners]


def _scaled(sample: Sample, scale: float) -> NDArray[np.uint8]:
    size = max(1, round(sample.width * scale)), max(1, round(sample.height * scale))
    pixels = sample.read(max(size))
    return pixels if pixels.shape[1::-1] == size else np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def _cut(pixels: NDArray[np.uint8], window: tuple[int, int, int, int]) -> NDArray[np.uint8]:
    return pixels[window[1] : window[3], window[0] : window[2]]
