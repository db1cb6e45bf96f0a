"""The ground / vertical / sky classifier: training it, and loading the bundled one."""

from __future__ import annotations

from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

from edge_export.parts.examples import labeller_of
from edge_runtime.errors import EdgeError
from edge_runtime.images import read_image
from edge_runtime.model.parts import SURFACE_FEATURES, SurfaceClassifier

UNITS = 16
CELLS_PER_VIEW = 40
VIEWS = 4  # of each picture: itself, then crops with other lighting, since the frames it will meet are not all streets
DECAY = 3e-4

Masked = list[tuple[NDArray[np.uint8], NDArray[np.uint8]]]  # BGR pictures, each with its mask


def bundled_surfaces() -> SurfaceClassifier:
    """Return the classifier that comes with the package, trained on CamVid's street scenes."""
    with files("edge_export.parts").joinpath("surfaces.npz").open("rb") as stream, np.load(stream) as arrays:
        return SurfaceClassifier(arrays["hidden"], arrays["output"])


def read_masked(folder: Path) -> Masked:
    """Return each NAME.jpg of a folder with its mask NAME.png: 0 ground, 1 vertical, 2 sky, else unknown."""
    pairs = [(read_image(path), read_image(path.with_suffix(".png"))[..., 0]) for path in sorted(folder.glob("*.jpg"))]
    if not pairs:
        raise EdgeError(f"{folder} holds no .jpg pictures")
    return pairs


def pixel_accuracies(classifier: SurfaceClassifier, train: Masked, test: Masked) -> tuple[float, float]:
    """Return the fraction of known test pixels that the classifier gets right, and that each row's usual label does."""
    masks = np.array([mask for _, mask in train])
    by_row = np.array([(masks == label).sum(axis=(0, 2)) for label in range(3)]).argmax(axis=0).astype(np.uint8)
    right, known = np.zeros(2), 0
    for picture, mask in test:
        for index, guess in enumerate((labeller_of(picture, surfaces=classifier).surfaces, by_row[:, None])):
            right[index] += (cv2.resize(guess, mask.shape[::-1], interpolation=cv2.INTER_NEAREST_EXACT) == mask).sum()
        known += (mask < 3).sum()
    return right[0] / known, right[1] / known


def _varied(
    picture: NDArray[np.uint8], mask: NDArray[np.uint8], rng: np.random.Generator
) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
    sides = (np.array(mask.shape) * rng.uniform(0.6, 1, 2)).astype(int)
    top, left = rng.integers(np.array(mask.shape) - sides + 1)
    crop = np.s_[top : top + sides[0], left : left + sides[1]]
    pixels = 255 * (picture[crop] / 255) ** rng.uniform(0.55, 1.1)
    grey = pixels.mean(axis=2, keepdims=True)
    pixels = grey + (pixels - grey) * rng.uniform(0, 2.5)
    if rng.random() < 0.5:  # CamVid's skies are nearly all white
        pixels[mask[crop] == 2] *= 1 - rng.random() * np.array([0.1, 0.35, 0.6])
    return np.clip(pixels, 0, 255).astype(np.uint8), mask[crop]


def train_surfaces(pairs: Masked, seed: int = 0) -> SurfaceClassifier:
    """Fit the classifier to (BGR picture, mask) pairs."""
    rng = np.random.default_rng(seed)
    cues, truths = [], []
    for pair in pairs:
        for picture, mask in (pair, *(_varied(*pair, rng) for _ in range(VIEWS - 1))):
            features = labeller_of(picture).surface_features()
            labels = cv2.resize(mask, features.shape[1::-1], interpolation=cv2.INTER_NEAREST_EXACT).ravel()
            cells = rng.permutation(np.flatnonzero(labels < 3))[:CELLS_PER_VIEW]
            cues.append(features.reshape(-1, SURFACE_FEATURES)[cells])
            truths.append(labels[cells])
    inputs, wanted = np.concatenate(cues).astype(np.float32) / 64, np.eye(3, dtype=np.float32)[np.concatenate(truths)]

    def layers(flat: NDArray[np.float64]) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        hidden, output = np.split(flat.astype(np.float32), [UNITS * SURFACE_FEATURES])
        return hidden.reshape(UNITS, -1), output.reshape(3, -1)

    def loss(flat: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        hidden, output = layers(flat)
        active = np.maximum(inputs @ hidden.T, 0)
        logs = log_softmax(output @ active.T, axis=0).T
        errors = (np.exp(logs) - wanted) / len(inputs)
        slopes = np.concatenate([(((errors @ output) * (active > 0)).T @ inputs).ravel(), (errors.T @ active).ravel()])
        return -(logs * wanted).sum(dtype=np.float64) / len(inputs) + DECAY / 2 * flat @ flat, slopes + DECAY * flat

    start = rng.normal(0, 0.3, UNITS * (SURFACE_FEATURES + 3))
    fitted = layers(minimize(loss, start, jac=True, method="L-BFGS-B", options={"maxiter": 250}).x)
    # A rectified network without separate biases picks the same label however its layers are scaled.
    hidden, output = (np.rint(layer * 127 / np.abs(layer).max()).astype(np.int8) for layer in fitted)
    return SurfaceClassifier(hidden, output)
