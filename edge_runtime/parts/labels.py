"""Label planes of any window of a frame: edges, colours and surfaces."""

from __future__ import annotations

from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import Plane, SurfaceClassifier
from edge_runtime.native import kernels

if TYPE_CHECKING:
    from edge_runtime._kernels.detect import Image

_NO_SURFACES = np.zeros((1, 1), np.uint8)


class Labeller:
    """Labels windows of the frame that a native `Image` holds, for as long as it holds that frame."""

    def __init__(self, image: Image, classifier: SurfaceClassifier | None = None, back_end: str | None = None) -> None:
        self.image = image
        self.classifier = classifier
        self._native = kernels("parts", back_end)
        self.width: int = image.width
        self.height: int = image.height

    def surface_features(self) -> NDArray[np.int16]:
        """Return the (32, 32, 16) cues of the surface classifier, on a grid stretched over the frame."""
        return self._native.surface_features(*self._native.stretched_planes(self.image))

    @cached_property
    def surfaces(self) -> NDArray[np.uint8]:
        """(32, 32) labels over the whole frame: 0 ground, 1 vertical, 2 sky."""
        if self.classifier is None:
            raise ValueError("surface labels need a classifier")
        layers = self.classifier.hidden, self.classifier.output
        return self._native.classify_surfaces(self.surface_features(), *layers)

    def surfaces_for(self, planes: tuple[int, ...]) -> NDArray[np.uint8]:
        """Return the surface labels if these planes need them, else a stand-in that costs nothing."""
        return self.surfaces if Plane.SURFACES in planes else _NO_SURFACES

    def windows(
        self, corners: NDArray[np.float64], steps: NDArray[np.float64], shape: tuple[int, int], planes: tuple[int, ...]
    ) -> NDArray[np.uint8]:
        """Return (n, planes, *shape) labels, one for each cell of 2 x 2 resampled pixels.

        `corners` (n, 2) are the windows' top left x, y and `steps` (n,) their frame pixels per resampled pixel.
        """
        return self._native.label_windows(self.image, corners, steps, *shape, planes, self.surfaces_for(planes))
