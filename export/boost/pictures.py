"""The trainer's working copies of the pictures: no finer than it needs, and within a fixed amount of memory."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.run import Run
from edge_runtime.boxes import area, intersection

from .shapes import class_boxes

FINEST_OBJECT = 64  # pixels of object size that the verifier can use
USUAL_SIDE = 640  # pictures are not reduced below this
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
    stored: NDArray[np.uint8] | None  # (h, w, 3) pixels, or the bytes of a JPEG

    @property
    def xyxy(self) -> NDArray[np.floating]:
        """All of the sample's boxes, in this picture's pixels; some may lie outside it."""
        return self.sample.xyxy * self.scale - np.array(self.window[:2] * 2, np.float32)

    def pixels(self) -> NDArray[np.uint8]:
        """Return (h, w, 3) BGR pixels."""
        if self.stored is None:
            return _cut(_scaled(self.sample, self.scale), self.window)
        return self.stored if self.stored.ndim == 3 else np.asarray(cv2.imdecode(self.stored, cv2.IMREAD_COLOR))


def working_scale(dataset: Dataset) -> float:
    """Return the reduction that still leaves nearly every object of each class as fine as the verifier sees it."""
    classes = np.flatnonzero(dataset.box_counts()).tolist()
    small = min(np.quantile(np.sqrt(area(class_boxes(dataset, class_id))), 0.05) for class_id in classes)
    side = np.median([max(sample.width, sample.height) for sample in dataset.samples if len(sample.xyxy)])
    return float(min(1, max(FINEST_OBJECT / small, USUAL_SIDE / side)))


def load_pictures(dataset: Dataset, scale: float, run: Run) -> list[Picture]:
    """Decode each picture once, one per thread at a time."""
    scales = [_own_scale(sample, scale) for sample in dataset.samples]
    windows = [_windows(sample, own) for sample, own in zip(dataset.samples, scales, strict=True)]
    pixels = np.cumsum([area(np.array(tiles, float)).sum() for tiles in windows])

    def load(index: int) -> list[Picture]:
        sample, own, tiles = dataset.samples[index], scales[index], windows[index]
        as_it_is = own == 1 and tiles == [(0, 0, sample.width, sample.height)]
        is_raw = 3 * pixels[index] <= RAW_BYTES and isinstance(sample.source, Path)
        if not is_raw and (as_it_is or pixels[index] > COMPRESSED_PIXELS):
            return [Picture(sample, own, tile, None) for tile in tiles]
        whole = _scaled(sample, own)
        cuts = [_cut(whole, tile) for tile in tiles]
        stored = [cut.copy() if is_raw else np.asarray(cv2.imencode(".jpg", cut)[1]).ravel() for cut in cuts]
        return [Picture(sample, own, tile, kept) for tile, kept in zip(tiles, stored, strict=True)]

    return [picture for several in run.map(load, range(len(scales)), "reading pictures") for picture in several]


def _own_scale(sample: Sample, scale: float) -> float:
    """A picture much larger than the rest is reduced further if its own objects allow it, or would not fit a tile."""
    boxes, scale = sample.xyxy[~sample.difficult], max(scale, min(1, USUAL_SIDE / max(sample.width, sample.height)))
    if not len(boxes):
        return scale
    fits = TILE_SIDE / max(sample.width, sample.height)
    largest = float((boxes[:, 2:] - boxes[:, :2]).max())
    return min(scale, max(fits, min(FINEST_OBJECT / math.sqrt(area(boxes).min()), 0.8 * TILE_SIDE / largest)))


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
