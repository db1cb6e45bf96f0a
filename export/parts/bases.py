"""Smooth functions of position and of label, among which tables are sought.

A table has thousands of entries and a class may have a hundred examples. Smoothing does for labels what pooling does
for HOG.
"""

from __future__ import annotations

from functools import cache

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import LABELS, OUTSIDE, Plane
from edge_runtime.parts.matching import Floats

Features = NDArray[np.float32]


def _square_root(kernel: Floats, rank: int) -> Features:
    values, vectors = np.linalg.eigh(kernel)
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, : -rank - 1 : -1].astype(np.float32)


@cache
def position_basis(rows: int, columns: int, length: float, rank: int) -> Features:
    """Return the (cells, rank) leading functions of a Gaussian process over a template."""
    cells = np.indices((rows, columns)).reshape(2, -1).T
    distance = np.square(cells[:, None] - cells).sum(axis=2)
    basis = _square_root(np.exp(-distance / (2 * length**2)), rank)
    return np.pad(basis, ((0, 0), (0, rank - basis.shape[1])))


@cache
def label_basis(plane: int) -> Features:
    """Return (16, 16) codes of the labels, in which similar edges lie close together."""
    kernel = np.eye(LABELS)
    if plane == Plane.FINE_EDGES:
        angles = np.concatenate([np.arange(6) / 6, np.arange(8) / 8]) * 2 * np.pi  # doubled
        strength = np.repeat([0.55, 1.0], [6, 8])
        alike = np.exp(2.5 * (np.cos(angles[:, None] - angles) - 1))
        kernel[1:OUTSIDE, 1:OUTSIDE] = alike * (np.outer(strength, strength) + 0.1 * (strength[:, None] == strength))
        kernel[0, 0], kernel[OUTSIDE, OUTSIDE] = 0.15, 0.1
    return _square_root(kernel, LABELS)
