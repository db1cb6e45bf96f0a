"""Chooses window shapes and object sizes from the training boxes."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_runtime.boxes import area
from edge_runtime.model.boost import CELL

LONGEST_BOX_SIDE = 40
ASPECT_REACH = 0.4  # how far, in log aspect, a box may be from its window's shape and still overlap it well
MOST_COMPONENTS = 3
WORTH_A_COMPONENT = 0.1  # the fraction of the boxes that one more shape must bring within reach
# By effort, the fraction of a class's boxes that may be smaller than the default min_size.
FRACTION_TOO_SMALL = np.array([0.04, 0.04, 0.02])
SIZE_SLACK = np.array([1.0, 1.0, 0.95])


@dataclass(frozen=True)
class CascadeShape:
    """One cascade's part of the work."""

    classes: tuple[int, ...]
    columns: int
    rows: int
    smallest: tuple[float, ...]  # by effort, in pixels of a training picture
    fraction: float  # of its classes' boxes

    @property
    def log_aspect(self) -> float:
        """The logarithm of width over height."""
        return math.log(self.columns / self.rows)


def picture_size(dataset: Dataset) -> float:
    """Return the square root of the area of the median picture with objects."""
    return float(np.median([math.sqrt(sample.width * sample.height) for sample in dataset.samples if len(sample.xyxy)]))


def enlargement(sample: Sample, typical_size: float) -> float:
    """Return how much larger a picture's boxes count if it is smaller than most, as `detect` then looks closer."""
    return max(1.0, typical_size / math.sqrt(sample.width * sample.height))


def log_aspects(boxes: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return (n,) logarithms of width over height."""
    return np.log((boxes[:, 2] - boxes[:, 0]) / (boxes[:, 3] - boxes[:, 1]))


def class_boxes(dataset: Dataset, class_id: int | None = None) -> NDArray[np.floating]:
    """Return the boxes that are learned from, as they would be in a picture of the usual size."""
    typical = picture_size(dataset)
    return np.concatenate(
        [
            sample.xyxy[~sample.difficult & (class_id is None or sample.class_id == class_id)]
            * enlargement(sample, typical)
            for sample in dataset.samples
        ]
    )


def choose_shapes(dataset: Dataset, groups: Sequence[tuple[int, ...]], turned: bool, cells: int) -> list[CascadeShape]:
    """Return a few shapes of about `cells` for each group of classes. `turned` objects also lie on their side."""
    shapes = []
    for group in groups:
        boxes = [class_boxes(dataset, class_id) for class_id in group]
        smallest = tuple(np.min([_smallest_sizes(np.sqrt(area(own)), cells) for own in boxes], axis=0).tolist())
        aspects = log_aspects(np.concatenate(boxes))
        aspects = np.concatenate([aspects, -aspects]) if turned else aspects
        centres = _aspect_centres(aspects)
        fractions = np.bincount(np.abs(aspects[:, None] - centres).argmin(axis=1), minlength=len(centres)) / len(
            aspects
        )
        shapes += [
            CascadeShape(group, *cells_for(centre, cells), smallest, fraction)
            for centre, fraction in zip(centres.tolist(), fractions.tolist(), strict=True)
        ]
    return shapes


def cells_for(log_aspect: float, cells: float, least: int = 2, multiple: int = 1) -> tuple[int, int]:
    """Return the (columns, rows) that come nearest to an aspect and an area."""
    sides = np.arange(least, LONGEST_BOX_SIDE + 1, multiple)
    misfit = 2 * (np.log(sides[:, None] / sides) - log_aspect) ** 2 + np.log(sides[:, None] * sides / cells) ** 2
    column, row = np.unravel_index(misfit.argmin(), misfit.shape)
    return int(sides[column]), int(sides[row])


def _smallest_sizes(sizes: NDArray[np.floating], cells: int) -> tuple[float, ...]:
    window, median = CELL * math.sqrt(cells), float(np.median(sizes))
    # One stray speck must not make every frame cost many times more.
    usual = np.sort(sizes[sizes >= median / 8])
    smallest = (
        usual[np.minimum(np.ceil(FRACTION_TOO_SMALL * (len(usual) - 1)), len(usual) // 10).astype(int)] * SIZE_SLACK
    )
    # Objects all of one size will still come a little smaller. Enlarging a frame is slow, so only small classes get it.
    smallest = np.minimum(smallest, median * np.array([0.85, 0.8, 0.7]))
    floor = np.maximum(np.minimum(window * np.array([1.0, 0.8, 0.63]), 0.6 * median), window / 4)
    return tuple(np.maximum(smallest, floor).tolist())


def _aspect_centres(aspects: NDArray[np.floating]) -> NDArray[np.floating]:
    """One-dimensional k-medians, adding a centre while that is worth it."""
    best, covered = np.array([np.median(aspects)]), -1.0
    for count in range(1, MOST_COMPONENTS + 1):
        centres = np.quantile(aspects, (np.arange(count) + 0.5) / count)
        for _ in range(10):
            nearest = np.abs(aspects[:, None] - centres).argmin(axis=1)
            centres = np.array([np.median(aspects[nearest == index]) for index in np.unique(nearest)])
        near = float(np.mean(np.abs(aspects[:, None] - centres).min(axis=1) < 0.75 * ASPECT_REACH))
        if near > covered + WORTH_A_COMPONENT:
            best, covered = centres, near
    return best
