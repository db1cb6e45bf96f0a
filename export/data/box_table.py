"""All boxes of a data set, for work on whole arrays."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_runtime.boxes import area


@dataclass(frozen=True)
class BoxTable:
    """The boxes of all pictures as parallel arrays, in the pictures' order."""

    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    image_index: NDArray[np.int64]
    difficult: NDArray[np.bool_]
    crowd: NDArray[np.bool_]

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> BoxTable:
        """Gather the boxes of `samples`."""
        return cls(
            np.concatenate([np.empty((0, 4), np.float32), *(s.xyxy for s in samples)]),
            np.concatenate([np.empty(0, np.int64), *(s.class_id for s in samples)]),
            np.repeat(np.arange(len(samples)), [len(s.xyxy) for s in samples]),
            np.concatenate([np.empty(0, bool), *(s.difficult for s in samples)]),
            np.concatenate([np.empty(0, bool), *(s.crowd for s in samples)]),
        )

    @property
    def size(self) -> NDArray[np.floating]:
        """The (n,) square roots of the areas."""
        return np.sqrt(area(self.xyxy))

    @property
    def aspect(self) -> NDArray[np.floating]:
        """The (n,) widths over heights."""
        return (self.xyxy[:, 2] - self.xyxy[:, 0]) / (self.xyxy[:, 3] - self.xyxy[:, 1])
