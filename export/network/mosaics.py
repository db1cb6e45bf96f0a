"""Training examples: square mosaics of one, two or four augmented pictures, and the frozen layers' maps of them."""

from __future__ import annotations

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise, product
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry, halved, random_turn, relight, warp
from edge_export.pictures import Picture
from edge_runtime.boxes import area
from edge_runtime.native import kernels
from edge_runtime.network.lowering import lower_network

from .graph import Start

ZOOMS = (0.55, 1.5)  # wider finds objects over more sizes, and learns each size more slowly
LEAST_VISIBLE = 0.3  # an object cut to less than this is neither example nor background
LEAST_SIZE = 5.0  # pixels; nor is a smaller one
AIMED_FRACTION = 0.8  # of panes that are placed to hold an object; the rest lie anywhere
HARD_FRACTION = 0.4  # of panes that show a hard place instead, once some are known
MOST_BOXES = 96  # of a mosaic. The rest are ignored as one region, which bounds the loss's memory.
_TILT_STRENGTH = 0.4  # a tilted box is only an estimate, and the network is to fit boxes tightly


class Mosaic(NamedTuple):
    """Pixels and boxes, as in `loss.Targets`."""

    pixels: NDArray[np.uint8]
    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    ignored: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class MosaicMaker:
    """Draws mosaics from pictures."""

    pictures: Sequence[Picture]  # drawn from evenly, so some are listed more than once
    zooms: dict[Picture, float]  # from a picture's pixels to the network's input
    classes: int
    side: int
    symmetry: Symmetry
    # Small objects get more panes, so that a mosaic holds more of them, and less blur and noise, which would hide them.
    has_large_objects: bool
    blended: float = 0.0  # the fraction of mosaics that are the mean of two, which holds off overfitting in long runs
    zoom_reach: float = 1.0  # the power to which ZOOMS are raised
    # (n, 5): an index into `pictures`, and a box in that picture's pixels
    hard_places: NDArray[np.float32] = field(default_factory=lambda: np.empty((0, 5), np.float32))

    def __call__(self, rng: np.random.Generator) -> Mosaic:
        panes = self._panes(rng)
        pixels = self._join(panes)
        if rng.random() < self.blended:
            others = self._panes(rng)
            pixels, panes = np.asarray(cv2.addWeighted(pixels, 0.5, self._join(others), 0.5, 0)), panes + others
        xyxy, class_id, ignored = map(np.concatenate, zip(*(pane[1:] for _, pane in panes), strict=True))
        if len(xyxy) > MOST_BOXES:
            order = np.argsort(xyxy[:, 1], kind="stable")
            kept, rest = order[:MOST_BOXES], order[MOST_BOXES - 1 :]
            region, classes = np.r_[xyxy[rest, :2].min(axis=0), xyxy[rest, 2:].max(axis=0)], np.ones(self.classes, bool)
            xyxy, class_id, ignored = xyxy[kept], class_id[kept], ignored[kept]
            xyxy[-1], class_id[-1], ignored[-1] = region, -1, classes
        return Mosaic(pixels, xyxy, class_id, ignored)

    def _panes(self, rng: np.random.Generator) -> list[tuple[NDArray[np.int64], Mosaic]]:
        split = 0.5 if self.has_large_objects else 0.85
        columns, rows = (
            [0, round(self.side * rng.uniform(0.3, 0.7)), self.side] if rng.random() < split else [0, self.side]
            for _ in range(2)
        )
        corners = [np.array(edges).T for edges in product(pairwise(columns), pairwise(rows))]
        return [(low, self._pane(low, high - low, rng)) for low, high in corners]

    def _join(self, panes: list[tuple[NDArray[np.int64], Mosaic]]) -> NDArray[np.uint8]:
        pixels = np.empty((self.side, self.side, 3), np.uint8)
        for (left, top), pane in panes:
            pixels[top : top + pane.pixels.shape[0], left : left + pane.pixels.shape[1]] = pane.pixels
        return pixels

    def _subject(self, rng: np.random.Generator) -> tuple[Picture, NDArray[np.floating] | None]:
        """Return the picture of a pane, and the box in it that the pane is to hold, if any."""
        if len(self.hard_places) and rng.random() < HARD_FRACTION:
            place = self.hard_places[rng.integers(len(self.hard_places))]
            return self.pictures[int(place[0])], place[1:]
        picture = self.pictures[int(rng.integers(len(self.pictures)))]
        boxes = picture.xyxy
        return picture, boxes[rng.integers(len(boxes))] if len(boxes) and rng.random() < AIMED_FRACTION else None

    def _pane(self, corner: NDArray[np.int64], canvas: NDArray[np.int64], rng: np.random.Generator) -> Mosaic:
        picture, aimed = self._subject(rng)
        sample, usual = picture.sample, self.zooms[picture]
        zoom = usual * math.exp(self.zoom_reach * rng.triangular(*np.log([ZOOMS[0], 1, ZOOMS[1]])))
        if aimed is not None:  # shrink to show it whole, within limits: a cut object teaches little of its outline
            fitting = rng.uniform(0.75, 1.1) * (canvas / np.maximum(aimed[2:] - aimed[:2], 1)).min()
            zoom = max(min(zoom, fitting), usual * (0.8 * ZOOMS[0]) ** self.zoom_reach)
        wanted_zoom = zoom
        pixels, boxes, zoom = halved(picture.pixels(), picture.xyxy, zoom)
        upright, linear = random_turn(zoom, self.symmetry, rng, _TILT_STRENGTH)
        size = np.array(pixels.shape[1::-1])
        # The pane's centre, from the picture's. It stays where the pane shows as much of the picture as it can.
        reach = np.abs(np.abs(upright) @ size - canvas) / 2
        aim = reach * rng.uniform(-1, 1, 2)
        if aimed is not None:
            low, high = aimed.reshape(2, 2) * (wanted_zoom / zoom)
            room = np.maximum(canvas - np.abs(linear) @ (high - low), 0) / 2
            slack = room * (1 if self.has_large_objects else 0.5) + 0.05 * canvas  # small ones need their surroundings
            aim = np.clip(linear @ (low + high - size) / 2 + slack * rng.uniform(-1, 1, 2), -reach, reach)
        offset = canvas / 2 - linear @ (size / 2) - aim
        warped, whole = warp(pixels, boxes, linear, offset, canvas, int(rng.integers(60, 170)))

        shown = np.abs(upright) @ size / 2
        clipped = whole.clip(
            np.tile(np.maximum(canvas / 2 - aim - shown, 0), 2),
            np.tile(np.minimum(canvas / 2 - aim + shown, canvas), 2),
        )
        areas = area(clipped)
        usable = ~sample.difficult & (areas >= np.maximum(LEAST_VISIBLE * area(whole), LEAST_SIZE**2))
        ignored = ~usable[:, None] & (sample.class_id[:, None] == np.arange(self.classes))
        xyxy, class_id, ignored = (
            clipped[areas > 0],
            np.where(usable, sample.class_id, -1)[areas > 0],
            ignored[areas > 0],
        )
        if sample.labelled is not None:
            xyxy, class_id = np.vstack([xyxy, [0, 0, *canvas]]), np.append(class_id, -1)
            ignored = np.vstack([ignored, [not sample.labels(index) for index in range(self.classes)]])
        lit = relight(warped, rng, 1.0 if rng.random() < (0.6 if self.has_large_objects else 0.3) else 0.5)
        return Mosaic(lit, (xyxy + np.tile(corner, 2)).astype(np.float32), class_id, ignored)


class Batch(NamedTuple):
    """Some mosaics: the frozen maps that tuned layers read, as (pictures, rows, columns, channels), and the boxes."""

    maps: dict[int, NDArray[np.uint8]]
    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    ignored: NDArray[np.float32]


class BatchMaker:
    """Runs the frozen layers on the runtime's kernels, so that the tuned ones learn around their rounding."""

    def __init__(self, mosaics: MosaicMaker, start: Start) -> None:
        self.mosaics, self.start = mosaics, start
        self._feeds, self._local = start.feeds, threading.local()
        self._plan = kernels("graph").Graph(lower_network(start.frozen), self._feeds).plan(mosaics.side, mosaics.side)

    def __reduce__(self) -> tuple[object, ...]:
        return BatchMaker, (self.mosaics, self.start)

    def __call__(self, count: int, rng: np.random.Generator) -> Batch:
        if not hasattr(self._local, "scorer"):
            self._local.scorer = kernels("detect").Scorer(1)
        scorer, mosaics = self._local.scorer, [self.mosaics(rng) for _ in range(count)]
        boxes = max(1, *(len(mosaic.xyxy) for mosaic in mosaics))
        xyxy, class_id = np.zeros((count, boxes, 4), np.float32), np.full((count, boxes), -1)
        ignored = np.zeros((count, boxes, self.mosaics.classes), np.float32)
        maps: dict[int, NDArray[np.uint8]] = {}
        for row, mosaic in enumerate(mosaics):
            scorer.run(mosaic.pixels, self._plan, (0, 0, 65536, 65536), _NO_SCALES, _NO_STRIDES, 0, (0, 0, 0, 0))
            for index in self._feeds:
                values = self._plan.view(scorer.memory, index)
                maps.setdefault(index, np.empty((count, *values.shape), np.uint8))[row] = values
            length = len(mosaic.xyxy)
            xyxy[row, :length], class_id[row, :length], ignored[row, :length] = mosaic[1:]
        return Batch(maps, xyxy, class_id, ignored)


_NO_SCALES, _NO_STRIDES = np.empty((0, 4), np.float32), np.empty(0, np.int32)
