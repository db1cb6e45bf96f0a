"""Augmentation that the trainers share: which pictures are drawn, and how they are turned and relit."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from .pictures import Picture

TILT = 7.0  # degrees, one standard deviation
TILTED_FRACTION = 0.5  # of views. The rest keep their boxes exact, and teach the fit.
ANY_ANGLE_FRACTION = 0.4  # of the views of objects that rotate; the rest get quarter turns, which keep boxes tight
GREY_FRACTION, DARK_FRACTION, BLURRED_FRACTION, NOISY_FRACTION = 0.12, 0.2, 0.15, 0.1
CAST = 0.16  # the most that white balance changes blue and red: more survives odder light, and blurs similar colours
_LUMA = np.array([0.114, 0.587, 0.299])


@dataclass(frozen=True)
class Symmetry:
    """The changes under which an object keeps its class, and which it meets in use."""

    flip: bool = False
    rotate: bool = False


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


def halved(
    pixels: NDArray[np.uint8], boxes: NDArray[np.floating], zoom: float
) -> tuple[NDArray[np.uint8], NDArray[np.floating], float]:
    """Halve a picture where a warp by `zoom` alone would alias, and return it, its boxes and the remaining zoom."""
    if zoom < 0.6 and min(pixels.shape[:2]) > 1:
        height, width = (side // 2 for side in pixels.shape[:2])
        pixels = np.asarray(
            cv2.resize(pixels[: 2 * height, : 2 * width], (width, height), interpolation=cv2.INTER_AREA)
        )
        boxes, zoom = boxes / 2, zoom * 2
    return pixels, boxes, zoom


def random_turn(
    zoom: float, symmetry: Symmetry, rng: np.random.Generator, strength: float
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Return a (2, 2) matrix that zooms, stretches, mirrors and turns by quarters, and the same with a further tilt."""
    stretch = math.exp(strength * rng.normal(0, 0.05))
    upright = np.diag([zoom * stretch * (-1 if symmetry.flip and rng.random() < 0.5 else 1), zoom / stretch])
    if symmetry.rotate:
        upright = _rotation(90 * int(rng.integers(4))) @ upright
    any_angle = symmetry.rotate and rng.random() < ANY_ANGLE_FRACTION
    tilt = strength * rng.normal(0, TILT) * (rng.random() < TILTED_FRACTION)
    linear = _rotation(rng.uniform(-45, 45) if any_angle else tilt) @ upright
    return upright, linear


def warp(
    pixels: NDArray[np.uint8],
    boxes: NDArray[np.floating],
    linear: NDArray[np.float64],
    offset: NDArray[np.float64],
    canvas: NDArray[np.int64],
    fill: int | None = None,
) -> tuple[NDArray[np.uint8], NDArray[np.float32]]:
    """Return a picture and its unclipped boxes on a (width, height) canvas of the grey `fill`, or of its edge."""
    # OpenCV puts a pixel's centre at whole coordinates; boxes put its corner there.
    matrix = np.column_stack([linear, offset + linear @ [0.5, 0.5] - 0.5])
    mode = cv2.BORDER_REPLICATE if fill is None else cv2.BORDER_CONSTANT
    warped = cv2.warpAffine(pixels, matrix, canvas.tolist(), borderMode=mode, borderValue=(fill or 0,) * 3)

    centres, halves = (boxes[:, :2] + boxes[:, 2:]) / 2 @ linear.T + offset, (boxes[:, 2:] - boxes[:, :2]) / 2
    # A turned object's box lies between those of the turned box and of its inscribed ellipse. A square box mostly
    # holds something round, or already aslant, which turning does not enlarge.
    boxiness = np.clip(np.abs(np.log(halves[:, :1] / halves[:, 1:])) - 0.1, 0, 0.35)
    halves = boxiness * halves @ np.abs(linear).T + (1 - boxiness) * np.sqrt(halves**2 @ (linear**2).T)
    return np.asarray(warped, np.uint8), np.hstack([centres - halves, centres + halves]).astype(np.float32)


def relight(pixels: NDArray[np.uint8], rng: np.random.Generator, strength: float) -> NDArray[np.uint8]:
    """Change colour and contrast. At full strength, sometimes also make it grey, dark, blurred or noisy."""
    saturation = 0 if strength == 1 and rng.random() < GREY_FRACTION else math.exp(strength * rng.normal(0, 0.2))
    cast = np.exp(strength * rng.uniform(-CAST, CAST, 3) * (1, 0.4, 1)) if saturation else np.ones(3)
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


def _rotation(degrees: float) -> NDArray[np.float64]:
    cosine, sine = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cosine, -sine], [sine, cosine]])
