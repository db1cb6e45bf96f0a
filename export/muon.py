"""Muon (Jordan et al.), by which both networks learn: every direction of a layer's gradient gets the same length."""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from torch import Tensor

Matrices = TypeVar("Matrices", NDArray[np.float32], "Tensor")
MOMENTUM = 0.9


def muon_step(gradient: Matrices, momentum: Matrices) -> Matrices:
    """Return the direction in which (outputs, ...) weights are to fall. `momentum` is updated in place."""
    momentum += (1 - MOMENTUM) * (gradient - momentum)
    matrix = (momentum + (1 - MOMENTUM) * (gradient - momentum)).reshape(len(gradient), -1)
    is_tall = matrix.shape[0] > matrix.shape[1]
    matrix = (matrix.T if is_tall else matrix) / ((matrix * matrix).sum() ** 0.5 + 1e-12)
    for _ in range(4):  # Newton-Schulz steps, with the published coefficients, push the singular values towards 1
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return (matrix.T if is_tall else matrix).reshape(gradient.shape)
