"""Thumbnails, by which pictures are compared."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

THUMBNAIL_SIDE = 32


def make_thumbnail(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return (32, 32, 3) area means of a BGR picture."""
    import cv2

    return np.asarray(cv2.resize(pixels, (THUMBNAIL_SIDE,) * 2, interpolation=cv2.INTER_AREA), np.uint8)


def spectrum(thumbnails: NDArray[np.uint8], side: int) -> NDArray[np.float32]:
    """Return the (n, 3, side, side) lowest orthonormal cosine coefficients of (n, 32, 32, 3) thumbnails."""
    basis = np.cos(np.pi * np.outer(np.arange(side), np.arange(THUMBNAIL_SIDE) + 0.5) / THUMBNAIL_SIDE)
    basis = (basis / np.linalg.norm(basis, axis=1, keepdims=True)).astype(np.float32)
    return np.stack([basis @ thumbnail.transpose(2, 0, 1) @ basis.T for thumbnail in thumbnails])
