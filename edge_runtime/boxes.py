"""Geometry of (n, 4) boxes: x0, y0, x1, y1, half-open."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from .errors import EdgeError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_FARTHEST = 1e6


def as_boxes(xyxy: ArrayLike, what: str = "boxes") -> NDArray[np.float32]:
    """Return a caller's boxes as a contiguous float32 (n, 4) array, or raise EdgeError."""
    try:
        boxes = np.ascontiguousarray(xyxy, np.float32)
    except (TypeError, ValueError) as error:
        raise EdgeError(f"{what} must be numbers of shape (n, 4): {error}") from error
    if boxes.size == 0 or boxes.shape == (4,):
        boxes = boxes.reshape(-1, 4)
    if boxes.ndim != 2 or boxes.shape[1] != 4:
        raise EdgeError(f"{what} must have shape (n, 4), as x0, y0, x1, y1, not {boxes.shape}")
    if not (np.abs(boxes) <= _FARTHEST).all():
        raise EdgeError(f"{what} must be finite and within {_FARTHEST:.0f} pixels of the origin")
    return boxes


def area(boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return (n,) areas."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def intersection(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the (n, m) areas that each pair shares."""
    width = np.minimum(first[:, None, 2], second[:, 2]) - np.maximum(first[:, None, 0], second[:, 0])
    height = np.minimum(first[:, None, 3], second[:, 3]) - np.maximum(first[:, None, 1], second[:, 1])
    return np.maximum(width, 0) * np.maximum(height, 0)


def iou(first: NDArray[np.floating], second: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the (n, m) intersections over unions; 0 where both boxes are empty."""
    shared = intersection(first, second)
    return shared / np.maximum(area(first)[:, None] + area(second) - shared, 1e-12)
