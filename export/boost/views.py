"""Random views of a picture, from which every training example is taken."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry, halved, random_turn, relight, warp
from edge_export.data.dataset import Sample
from edge_export.pictures import Picture
from edge_runtime.boxes import area, intersection, iou

LARGEST_VIEW = 720
LEAST_VISIBLE = 0.6  # an object cut by the view's edge to less than this is neither example nor background
FAR_FRACTION = 0.2  # of views that shrink the picture a lot, so that objects are also seen with few pixels
TRUSTED_TILT = 0.15  # a lower one fits boxes to the truer views, and learns their fit from fewer
OCCLUDED_FRACTION = 0.2  # of objects


@dataclass(frozen=True, eq=False)
class View:
    """Pixels, and the sample's boxes as they fall in them."""

    pixels: NDArray[np.uint8]
    sample: Sample
    whole: NDArray[np.floating]  # (n, 4), reaching outside the view where the object does
    xyxy: NDArray[np.floating]  # (n, 4), clipped
    usable: NDArray[np.bool_]  # (n,), False for boxes that are difficult or mostly out of view
    box_weight: float  # how far the boxes' edges can be trusted: those of a tilted object are only estimates

    def is_of(self, classes: tuple[int, ...]) -> NDArray[np.bool_]:
        """Return which of the (n,) boxes have one of `classes`."""
        return (self.sample.class_id[:, None] == classes).any(axis=1)

    def overlaps(self, boxes: NDArray[np.floating]) -> NDArray[np.floating]:
        """Return (m, n) IoU with every label; with a crowd, the fraction of the box that lies in it."""
        height, width = self.pixels.shape[:2]
        boxes = boxes.clip(0, np.array([width, height] * 2, np.float32))
        overlaps = iou(boxes, self.xyxy)
        if (crowd := self.sample.crowd).any():
            overlaps[:, crowd] = intersection(boxes, self.xyxy[crowd]) / np.maximum(area(boxes), 1)[:, None]
        return overlaps


def random_view(picture: Picture, symmetry: Symmetry, rng: np.random.Generator, gentle: bool = False) -> View:
    """Zoom, stretch, turn, crop and relight a picture. A `gentle` view stays close to the pictures as they are."""
    pixels, boxes = picture.pixels(), picture.xyxy
    strength = 0.4 if gentle else 1.0
    zoom = math.exp(strength * rng.uniform(-0.35, 0.2))
    if not gentle and rng.random() < FAR_FRACTION:
        zoom = math.exp(rng.uniform(-1.2, -0.35))
    pixels, boxes, zoom = halved(pixels, boxes, zoom)
    upright, linear = random_turn(zoom, symmetry, rng, strength)

    size = np.array(pixels.shape[1::-1])
    extent = np.abs(upright) @ size
    canvas = np.clip(extent * rng.uniform(1 - 0.2 * strength, 1, 2), 8, LARGEST_VIEW).astype(int)
    offset = canvas / 2 - linear @ (size / 2) + (extent - canvas) * rng.uniform(-0.5, 0.5, 2)
    warped, whole = warp(pixels, boxes, linear, offset, canvas)
    clipped = whole.clip(0, np.tile(canvas, 2).astype(np.float32))
    in_picture = intersection(boxes, np.array([[0, 0, *size]]))[:, 0] >= 0.9 * area(boxes)
    usable = ~picture.sample.difficult & in_picture & (area(clipped) >= LEAST_VISIBLE * area(whole))
    tilt = abs((linear @ np.linalg.inv(upright))[0, 1])  # its sine
    box_weight = max(1 - tilt / TRUSTED_TILT, 0.05)
    if not gentle:
        _occlude(warped, clipped, rng)
    return View(relight(warped, rng, strength), picture.sample, whole, clipped, usable, box_weight)


def jitter(
    boxes: NDArray[np.floating], shift: NDArray[np.floating], log_scale: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Move (n, 4) boxes by (n, 2) fractions of their sides, and scale them about their centres."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2 + shift * sides, sides * np.exp(log_scale) / 2
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)


def _occlude(pixels: NDArray[np.uint8], boxes: NDArray[np.floating], rng: np.random.Generator) -> None:
    """Sometimes cover part of one box with a piece from elsewhere. In a crowd, objects hide each other enough."""
    size = np.array(pixels.shape[1::-1])
    for box in rng.permutation(boxes[rng.random(len(boxes)) < OCCLUDED_FRACTION])[:1]:
        sides = box[2:] - box[:2]
        centre = box[:2] + sides * rng.permutation([float(rng.integers(2)), rng.random()])
        half = sides * rng.uniform(0.15, 0.45, 2)
        (left, top), (right, bottom) = np.clip([centre - half, centre + half], 0, size).astype(int)
        x, y = rng.integers(0, size - (right - left, bottom - top), endpoint=True)
        pixels[top:bottom, left:right] = pixels[y : y + bottom - top, x : x + right - left].copy()
