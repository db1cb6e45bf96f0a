"""Generic backgrounds: pictures of nothing in particular, from which a model learns to stay quiet in strange places.

Each is a collage of pieces of scikit-image's photographs, at all sizes, turned and recoloured. So it has the edges and
textures of real scenes, yet hardly ever a whole object that a user might want found.
"""

from __future__ import annotations

from functools import cache
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_runtime.images import read_image

from .data import Sample
from .pictures import Picture
from .run import Run

# These come with the package, so nothing is downloaded. Portraits, of people and of a cat, are left out.
PHOTOGRAPHS = (
    "motorcycle_left.png", "motorcycle_right.png", "coffee.png", "rocket.jpg", "ihc.png",
    "brick.png", "grass.png", "gravel.png", "page.png", "text.png", "hubble_deep_field.jpg",
)  # fmt: skip
CALIBRATING = 30  # pictures: more lower the confidence of whatever also turns up in strange places
WIDTH, HEIGHT = 480, 360
PIECES = (3, 60)  # in a picture: few leave real structure whole, and many give outlines of every shape
PIECE_SIZES = (20, 400)  # pixels


def generic_backgrounds(count: int, purpose: str, run: Run) -> list[Picture]:
    """Return pictures without boxes. Each purpose gets other ones."""
    collages = run.map(lambda index: _collage(run.random(purpose, index)), range(count))
    return [Picture(empty_sample(pixels, WIDTH, HEIGHT), 1, (0, 0, WIDTH, HEIGHT), pixels) for pixels in collages]


def calibration_backgrounds(run: Run) -> list[Sample]:
    """Return those that join the held-back pictures when a stage's confidences are calibrated."""
    return [picture.sample for picture in generic_backgrounds(CALIBRATING, "calibration backgrounds", run)]


def empty_sample(source: Path | NDArray[np.uint8], width: int, height: int) -> Sample:
    """Return a picture that shows none of the objects."""
    flags = np.zeros(0, bool)
    return Sample(source, width, height, np.empty((0, 4), np.float32), np.empty(0, np.int64), flags, flags, flags, ())


@cache
def _photographs() -> list[NDArray[np.uint8]]:
    return [read_image(Path(str(files("skimage.data") / name))) for name in PHOTOGRAPHS]


def _collage(rng: np.random.Generator) -> NDArray[np.uint8]:
    picture = _texture(WIDTH, HEIGHT, rng)
    count = int(np.exp(rng.uniform(*np.log(PIECES))))
    for size in np.sort(np.exp(rng.uniform(np.log(PIECE_SIZES[0]), np.log(PIECE_SIZES[1]), count)))[::-1]:
        aspect = np.exp(rng.normal(0, 0.45))
        width, height = np.clip([size * aspect, size / aspect], 4, (WIDTH, HEIGHT)).astype(int).tolist()
        left, top = rng.integers(0, (WIDTH - width, HEIGHT - height), endpoint=True)
        # Rectangles, as in rooms and streets, or ragged blobs, as of animals and plants.
        inside = np.ones((height, width), bool)
        if rng.random() < 0.6:
            inside = cv2.resize(np.pad(rng.random((4, 4)), 1), (width, height), interpolation=cv2.INTER_CUBIC) > 0.35
        piece = _texture(width, height, rng)
        np.copyto(picture[top : top + height, left : left + width], piece, where=inside[:, :, None])
    return np.asarray(cv2.GaussianBlur(picture, (3, 3), rng.uniform(0.3, 0.9)), np.uint8)


def _texture(width: int, height: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Return some part of some photograph, or of its faint trace on a plain colour."""
    source = _photographs()[rng.integers(len(PHOTOGRAPHS))]
    centre = rng.random(2) * source.shape[1::-1]
    angle = 90 * rng.integers(4) if rng.random() < 0.6 else rng.uniform(0, 360)
    zoom = float(np.exp(rng.uniform(-0.7, 1)))
    matrix = np.asarray(cv2.getRotationMatrix2D(centre.tolist(), float(angle), zoom), np.float64)
    matrix[:, 2] += (width / 2, height / 2) - centre
    piece = cv2.warpAffine(source, matrix, (width, height), borderMode=cv2.BORDER_REFLECT)
    contrast = rng.uniform(0.7, 1.4) if rng.random() < 0.65 else rng.uniform(0, 0.4)
    mixing = contrast * np.eye(3)[rng.permutation(3) if rng.random() < 0.4 else slice(None)]
    colour = rng.uniform(20, 235) + rng.normal(0, rng.choice([8, 35]), 3)
    offset = colour - mixing @ cv2.mean(piece)[:3]
    return np.asarray(cv2.transform(piece, np.column_stack([mixing, offset])), np.uint8)
