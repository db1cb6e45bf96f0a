"""Generated scenes with exact labels, for the demo and the tests: three kinds of sign among clutter."""

from __future__ import annotations

from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_runtime.boxes import intersection
from edge_runtime.images import write_image
from edge_runtime.loop.encoding import VideoWriter

from .data import Dataset, from_arrays

CLASSES = ("ring", "triangle", "cross")
SIZE = (320, 240)

Pixels = NDArray[np.uint8]
_OUTLINES = {  # in a box from -1 to 1
    "ring": np.array([(np.cos(angle), np.sin(angle)) for angle in np.linspace(0, 2 * np.pi, 40, endpoint=False)]),
    "triangle": np.array([(0, -1), (1, 1), (-1, 1)]),
    "cross": np.array(
        [(-1, -3), (1, -3), (1, -1), (3, -1), (3, 1), (1, 1), (1, 3), (-1, 3), (-1, 1), (-3, 1), (-3, -1), (-1, -1)]
    )
    / 3,
}


def background(rng: np.random.Generator, size: tuple[int, int] = SIZE) -> Pixels:
    """Return soft colour, with lines, blocks and blobs that are none of the classes."""
    tints = rng.integers(50, 200, (4, 5, 3), np.uint8)
    pixels = np.asarray(cv2.resize(tints, size, interpolation=cv2.INTER_CUBIC), np.uint8)
    for _ in range(size[0] * size[1] // 4000):
        start, reach = rng.integers(0, size), rng.integers(-50, 50, 2)
        colour, kind = rng.integers(0, 256, 3).tolist(), rng.integers(3)
        if kind == 0:
            cv2.line(pixels, start.tolist(), (start + 2 * reach).tolist(), colour, int(rng.integers(1, 4)), cv2.LINE_AA)
        elif kind == 1:
            cv2.rectangle(pixels, start.tolist(), (start + reach).tolist(), colour, cv2.FILLED)
        else:
            cv2.ellipse(pixels, start.tolist(), (np.abs(reach) // 2).tolist(), 0, 0, 360, colour, -1, cv2.LINE_AA)
    return pixels


def draw_sign(pixels: Pixels, name: str, box: NDArray[np.floating], colour: list[int]) -> None:
    """Paint one object, a coloured outline around a pale middle, so that it fills `box`."""
    centre, half = (box[:2] + box[2:]) / 2 - 0.5, (box[2:] - box[:2]) / 2
    outline = _OUTLINES[name]
    middle = outline.mean(axis=0)
    for points, fill in ((outline, colour), (middle + 0.55 * (outline - middle), [235, 235, 235])):
        cv2.fillPoly(pixels, [np.rint(16 * (centre + half * points)).astype(np.int32)], fill, cv2.LINE_AA, shift=4)


def scene(rng: np.random.Generator, size: tuple[int, int] = SIZE) -> tuple[Pixels, NDArray[np.floating], list[str]]:
    """Return a BGR picture, the (n, 4) boxes of its one to four objects, and their names."""
    pixels, boxes = background(rng, size), np.empty((0, 4))
    names: list[str] = []
    for _ in range(rng.integers(1, 5)):
        sides = min(size) * rng.uniform(0.13, 0.36) * rng.uniform(0.92, 1.08, 2)
        corner = rng.uniform(0, size - sides)
        box = np.concatenate([corner, corner + sides])
        if not intersection(box[None], boxes).any():
            boxes, names = np.vstack([boxes, box]), [*names, CLASSES[rng.integers(len(CLASSES))]]
            draw_sign(pixels, names[-1], box, _dark_colour(rng))
    return _with_noise(pixels, rng), boxes, names


def make_dataset(count: int, seed: int = 0, size: tuple[int, int] = SIZE) -> Dataset:
    """Return `count` scenes in memory."""
    rng = np.random.default_rng(seed)
    images, boxes, names = zip(*(scene(rng, size) for _ in range(count)), strict=True)
    return from_arrays(images, boxes, names, CLASSES)


def write_dataset(folder: Path, train: int, test: int, seed: int = 0) -> None:
    """Write scenes as a YOLO set with two splits."""
    rng = np.random.default_rng(seed)
    for split, count in (("train", train), ("test", test)):
        (folder / "labels" / split).mkdir(parents=True, exist_ok=True)
        for index in range(count):
            pixels, boxes, names = scene(rng)
            write_image(folder / "images" / split / f"{index:04}.jpg", pixels)
            fractions = np.hstack([(boxes[:, :2] + boxes[:, 2:]) / 2, boxes[:, 2:] - boxes[:, :2]]) / (SIZE * 2)
            rows = [
                f"{CLASSES.index(name)} {' '.join(f'{value:.5f}' for value in row)}\n"
                for name, row in zip(names, fractions, strict=True)
            ]
            (folder / "labels" / split / f"{index:04}.txt").write_text("".join(rows))
    splits = "train: images/train\n" + "test: images/test\n" * bool(test)
    (folder / "data.yaml").write_text(f"{splits}names: [{', '.join(CLASSES)}]\n")


def write_clip(path: Path, signs: int, seed: int = 0) -> list[str]:
    """Write a video in which objects cross a fixed scene from left to right, and return their names."""
    rng, size, speed, gap = np.random.default_rng(seed), (480, 240), 6, 130
    still = background(rng, size)
    names = [CLASSES[index] for index in rng.integers(len(CLASSES), size=signs)]
    colours, sides, tops = [_dark_colour(rng) for _ in names], rng.uniform(45, 70, signs), rng.uniform(10, 160, signs)
    video = VideoWriter.create(path, size, 30)
    for frame in range((size[0] + gap * (signs + 1)) // speed):
        pixels = still.copy()
        for index, name in enumerate(names):
            corner = np.array([speed * frame - gap * (index + 1), tops[index]])
            draw_sign(pixels, name, np.concatenate([corner, corner + sides[index]]), colours[index])
        video.add(_with_noise(pixels, rng), frame / 30)
    video.close()
    return names


def _dark_colour(rng: np.random.Generator) -> list[int]:
    return rng.permutation([rng.integers(0, 50), rng.integers(0, 110), rng.integers(40, 230)]).tolist()


def _with_noise(pixels: Pixels, rng: np.random.Generator) -> Pixels:
    return (pixels + rng.integers(-4, 5, (*pixels.shape[:2], 1), np.int16)).clip(0, 255).astype(np.uint8)
