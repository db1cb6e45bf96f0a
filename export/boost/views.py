"""Augmentation: random views of a picture, from which every training example is taken."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_runtime.boxes import area, intersection, iou

from .pictures import Picture

LARGEST_VIEW = 720
LEAST_VISIBLE = 0.6  # an object cut by the view's edge to less than this is neither example nor background
TILT = 7.0  # degrees, one standard deviation
ANY_ANGLE_FRACTION = 0.4  # of the views of objects that rotate; the rest get quarter turns, which keep boxes tight
FAR_FRACTION = 0.2  # of views that shrink the picture a lot, so that objects are also seen with few pixels
OCCLUDED_FRACTION = 0.2  # of objects
GREY_FRACTION, DARK_FRACTION, BLURRED_FRACTION, NOISY_FRACTION = 0.12, 0.12, 0.15, 0.1
_LUMA = np.array([0.114, 0.587, 0.299])


@dataclass(frozen=True)
class Symmetry:
    """The changes under which an object keeps its class, and which it meets in use."""

    flip: bool = False
    rotate: bool = False


@dataclass(frozen=True, eq=False)
class View:
    """Pixels, and the sample's boxes as they fall in them."""

    pixels: NDArray[np.uint8]
    sample: Sample
    whole: NDArray[np.floating]  # (n, 4), reaching outside the view where the object does
    xyxy: NDArray[np.floating]  # (n, 4), clipped
    usable: NDArray[np.bool_]  # (n,), False for boxes that are difficult or mostly out of view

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


def picture_order(pictures: Sequence[Picture], count: int, rng: np.random.Generator) -> list[Picture]:
    """Draw `count` pictures as evenly as possible, favouring those that hold rare classes.

    Pictures without objects get at most a third of the draws, and at least a fifth if there are any.
    """
    present = [np.unique(picture.sample.class_id[~picture.sample.difficult]) for picture in pictures]
    frequency = np.bincount(np.concatenate(present), minlength=1)
    weights = np.array([frequency[ids].min() ** -0.5 if len(ids) else 0 for ids in present])
    empty = weights == 0
    fraction = 1.0 if empty.all() else np.clip(empty.mean(), 0.2, 1 / 3) * empty.any()
    weights = np.where(empty, fraction / max(empty.sum(), 1), (1 - fraction) * weights / max(weights.sum(), 1e-9))
    order = rng.permutation(len(pictures))
    drawn = np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + rng.random()) / count)
    return [pictures[index] for index in rng.permutation(order[drawn.clip(0, len(order) - 1)])]


def random_view(picture: Picture, symmetry: Symmetry, rng: np.random.Generator, gentle: bool = False) -> View:
    """Zoom, stretch, turn, crop and relight a picture. A `gentle` view stays close to the pictures as they are."""
    pixels, boxes = picture.pixels(), picture.xyxy
    strength = 0.4 if gentle else 1.0
    zoom = math.exp(strength * rng.uniform(-0.35, 0.2))
    if not gentle and rng.random() < FAR_FRACTION:
        zoom = math.exp(rng.uniform(-1.2, -0.35))
    if zoom < 0.6 and min(pixels.shape[:2]) > 1:  # a warp alone would alias
        height, width = (side // 2 for side in pixels.shape[:2])
        pixels = np.asarray(
            cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        )
        boxes, zoom = boxes / 2, zoom * 2

    stretch = math.exp(strength * rng.normal(0, 0.05))
    upright = np.diag([zoom * stretch * (-1 if symmetry.flip and rng.random() < 0.5 else 1), zoom / stretch])
    if symmetry.rotate:
        upright = _rotation(90 * int(rng.integers(4))) @ upright
    any_angle = symmetry.rotate and rng.random() < ANY_ANGLE_FRACTION
    linear = _rotation(rng.uniform(-45, 45) if any_angle else strength * rng.normal(0, TILT)) @ upright

    size = np.array(pixels.shape[1::-1])
    extent = np.abs(upright) @ size
    canvas = np.clip(extent * rng.uniform(1 - 0.2 * strength, 1, 2), 8, LARGEST_VIEW).astype(int)
    offset = canvas / 2 - linear @ (size / 2) + (extent - canvas) * rng.uniform(-0.5, 0.5, 2)
    # OpenCV puts a pixel's centre at whole coordinates; boxes put its corner there.
    matrix = np.column_stack([linear, offset + linear @ [0.5, 0.5] - 0.5])
    warped = np.asarray(cv2.warpAffine(pixels, matrix, canvas.tolist(), borderMode=cv2.BORDER_REPLICATE), np.uint8)

    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + offset, (boxes[:, 2:] - boxes[:, :2]) / 2
    # A turned object's box lies between those of the turned box and of its inscribed ellipse. A square box mostly
    # holds something round, or already aslant, which turning does not enlarge.
    boxiness = np.clip(np.abs(np.log(halves[:, :1] / halves[:, 1:])) - 0.1, 0, 0.35)
    halves = boxiness * halves @ np.abs(linear).T + (1 - boxiness) * np.sqrt(halves**2 @ (linear**2).T)
    whole = np.hstack([centres - halves, centres + halves]).astype(np.float32)
    clipped = whole.clip(0, np.tile(canvas, 2).astype(np.float32))
    in_picture = intersection(boxes, np.array([[0, 0, *size]]))[:, 0] >= 0.9 * area(boxes)
    usable = ~picture.sample.difficult & in_picture & (area(clipped) >= LEAST_VISIBLE * area(whole))
    if not gentle:
        _occlude(warped, clipped, rng)
    return View(_relight(warped, rng, strength), picture.sample, whole, clipped, usable)


def jitter(
    boxes: NDArray[np.floating], shift: NDArray[np.floating], log_scale: NDArray[np.floating]
) -> NDArray[np.floating]:
    """Move (n, 4) boxes by (n, 2) fractions of their sides, and scale them about their centres."""
    sides = boxes[:, 2:] - boxes[:, :2]
    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2 + shift * sides, sides * np.exp(log_scale) / 2
    return np.hstack([centres - halves, centres + halves]).astype(np.float32)


def _rotation(degrees: float) -> NDArray[np.float64]:
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])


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


def _relight(pixels: NDArray[np.uint8], rng: np.random.Generator, strength: float) -> NDArray[np.uint8]:
    saturation = 0 if strength == 1 and rng.random() < GREY_FRACTION else math.exp(strength * rng.normal(0, 0.2))
    cast = np.exp(strength * rng.normal(0, 0.04, 3)) if saturation else np.ones(3)
    contrast = math.exp(strength * rng.uniform(-0.55, 0.25))
    mixing = contrast * cast[:, None] * (saturation * np.eye(3) + (1 - saturation) * _LUMA)
    brightness = (1 - contrast) * rng.uniform(0, 160) + strength * rng.normal(0, 8)
    exposure = rng.uniform(0.25, 0.6) if strength == 1 and rng.random() < DARK_FRACTION else 1
    pixels = np.asarray(cv2.transform(pixels, exposure * np.column_stack([mixing, np.full(3, brightness)])))
    if strength == 1 and rng.random() < BLURRED_FRACTION:
        pixels = np.asarray(cv2.blur(pixels, (int(rng.choice([3, 3, 5])), int(rng.choice([3, 3, 5, 7])))))
    if strength == 1 and rng.random() < NOISY_FRACTION:  # as from a small sensor in poor light
        grain = rng.normal(0, rng.uniform(2, 6), (61, 61, 1)).round().astype(np.int16).repeat(3, axis=2)
        grain = np.tile(grain, (pixels.shape[0] // 61 + 1, pixels.shape[1] // 61 + 1, 1))
        pixels = np.asarray(cv2.add(pixels, grain[: pixels.shape[0], : pixels.shape[1]], dtype=cv2.CV_8U))
    return pixels
