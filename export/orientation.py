"""Mirror images and quarter turns of pictures and boxes, for the stages that learn from whole copies."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .augmentation import Symmetry


@dataclass(frozen=True)
class Orientation:
    """A mirror image or none, then some quarter turns anticlockwise."""

    flip: bool = False
    turns: int = 0

    @property
    def matrix(self) -> NDArray[np.int64]:
        """The (2, 2) map of x, y about the centre."""
        return np.linalg.matrix_power([[0, 1], [-1, 0]], self.turns) * (-1 if self.flip else 1, 1)

    @property
    def inverse(self) -> Orientation:
        return self if self.flip else Orientation(False, -self.turns % 4)

    def array(self, values: NDArray[np.generic]) -> NDArray:
        """Return a contiguous (rows, columns, ...) picture or template."""
        return np.ascontiguousarray(np.rot90(values[:, ::-1] if self.flip else values, self.turns))

    def size(self, width: float, height: float) -> tuple[float, float]:
        """Return the width and height of a picture or box afterwards."""
        return (height, width) if self.turns % 2 else (width, height)

    def boxes(self, xyxy: NDArray[np.floating], width: float = 0, height: float = 0) -> NDArray[np.float64]:
        """Return the (n, 4) boxes of a picture of this size. With no size they turn about the origin."""
        corners = (xyxy.reshape(-1, 2, 2) - np.array([width, height]) / 2) @ self.matrix.T
        return (np.sort(corners, axis=1) + np.array(self.size(width, height)) / 2).reshape(-1, 4)


AS_IT_IS, MIRRORED = Orientation(), Orientation(flip=True)


def orientations(symmetry: Symmetry) -> list[Orientation]:
    """Return those in which an object keeps its class, starting with AS_IT_IS."""
    flips = (False, True) if symmetry.flip else (False,)
    return [Orientation(flip, turns) for turns in range(4 if symmetry.rotate else 1) for flip in flips]
