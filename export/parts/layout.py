"""What kind of star to learn, and the windows of labels that it is learned from."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.orientation import AS_IT_IS, Orientation
from edge_export.parts.examples import labeller_of, read_for
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.model.parts import LABEL_CELL, Plane, SurfaceClassifier
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Floats
from edge_runtime.parts.pyramid import INSIDE, box_frames

DRIFT = 1  # grid steps that EM may move a part's mean; each widens the windows
BACKGROUND_WINDOWS = 900  # and the pictures that they come from: time against the noise of a covariance
BACKGROUND_PICTURES = 300
FEWEST_EMPTY = 20  # pictures without objects that make a background by themselves

Labels = NDArray[np.uint8]


@dataclass(frozen=True)
class Layout:
    """The patches that a star may have, and where."""

    planes: tuple[int, ...]
    shapes: tuple[tuple[int, int], ...]  # of patches, in cells
    extent: tuple[int, int]  # patches lie within so many grid steps of the origin, down and across
    stride: int
    reach: int
    parts_per_plane: int
    zoom: int = 1  # model pixels per resampled pixel
    # The root is the box itself: a patch of the first shape, centred on the origin, that reads this plane.
    box_plane: int | None = None

    @property
    def slack(self) -> int:
        """Grid steps by which the root may miss its place in the box."""
        return 1 if self.box_plane is None else 0

    @property
    def origin(self) -> NDArray[np.int64]:
        """The grid row and column at the centre of a training window."""
        return np.array(self.extent) + self.reach + self.slack + DRIFT

    @property
    def window(self) -> tuple[int, int]:
        """The rows and columns of cells in a training window."""
        rows, columns = 2 * self.origin * self.stride
        return int(rows), int(columns)

    def windows(self, labeller: Labeller, xyxy: Floats, planes: tuple[int, ...] | None = None) -> Labels:
        """Return the (n, planes, *window) labels around boxes, by default of the layout's own planes."""
        centres, steps = box_frames(xyxy)
        steps = steps * self.zoom
        corners = centres - self.origin[::-1] * LABEL_CELL * self.stride * steps[:, None]
        return labeller.windows(corners, steps, self.window, planes or self.planes)

    def read_windows(
        self, sample: Sample, xyxy: Floats, orientations: list[Orientation], surfaces: SurfaceClassifier
    ) -> Labels:
        """Return (n, orientations, every Plane, *window) labels around boxes of a picture."""
        size = min(math.sqrt(area(xyxy).min()) * self.zoom, min(sample.width, sample.height) / 2)
        pixels, zoom = read_for(sample, size)
        height, width = pixels.shape[:2]
        windows = [
            self.windows(labeller_of(pixels, each, surfaces), each.boxes(xyxy * zoom, width, height), tuple(Plane))
            for each in orientations
        ]
        return np.stack(windows, axis=1)


def background_windows(
    dataset: Dataset, layout: Layout, smallest: float, surfaces: SurfaceClassifier, run: Run
) -> Labels:
    """Return (n, every Plane, *layout.window) labels around boxes of any size and place that a search would try.

    They come from the pictures without objects (section 7.2), or from all where those are few.
    """
    empty = [sample for sample in dataset.samples if not len(sample.xyxy) and sample.labelled is None]
    samples = empty if len(empty) >= FEWEST_EMPTY else dataset.samples
    chosen = run.random("background pictures").permutation(len(samples))[:BACKGROUND_PICTURES].tolist()

    def cut(index: int) -> Labels:
        sample, rng = samples[index], run.random("background windows", index)
        frame, count = np.array([sample.width, sample.height]), BACKGROUND_WINDOWS // len(chosen)
        sizes = smallest * max(math.sqrt(frame.prod()) / smallest, 1) ** rng.random((count, 1))
        centres = frame / 2 + rng.uniform(-0.5, 0.5, (count, 2)) * np.maximum(frame - 2 * INSIDE * sizes, 0)
        return layout.read_windows(sample, np.hstack([centres - sizes / 2, centres + sizes / 2]), [AS_IT_IS], surfaces)

    return np.concatenate(run.map(cut, chosen))[:, 0]
