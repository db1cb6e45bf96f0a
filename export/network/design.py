"""The network's size and schedule, from the objects' sizes and the time that there is."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from edge_export.data.dataset import Dataset, Sample
from edge_runtime.boxes import area

# Sizes are square roots of areas. Larger inputs find small objects and fit boxes better, at the square in time.
SMALL_OBJECT = 24.0  # input pixels, which nine objects in ten are to reach
LEAST_INPUT, MOST_FITTED_INPUT = 192.0, 352.0
MOST_ZOOM = 2.0
FITTED_FRACTION = 0.1  # if the median object is this much of its picture, objects are taken to grow with the frame
COARSE_ABOVE = 72.0  # input pixels; stride 32 and its three quarters of the weights serve only larger objects
FINE_BELOW = 48.0  # and stride 8 only smaller ones


@dataclass(frozen=True)
class Design:
    """The fields are as in NetworkModel."""

    input_size: float
    picture_size: float
    smallest: float
    fits_frame: bool
    strides: tuple[int, ...]
    mosaic_side: int

    def zoom(self, sample: Sample) -> float:
        """Return the input pixels for each of a picture's."""
        return self.input_size / _seen_size(sample, self.picture_size, self.fits_frame)


def choose_design(dataset: Dataset) -> Design:
    """Pick the smallest input and the fewest strides that the objects allow."""
    samples = [sample for sample in dataset.samples if not sample.difficult.all()]
    sizes = [np.sqrt(area(sample.xyxy[~sample.difficult])) for sample in samples]
    picture_size = float(np.median([math.sqrt(sample.width * sample.height) for sample in samples]))

    def fractions(fits_frame: bool) -> np.ndarray:
        seen = (_seen_size(sample, picture_size, fits_frame) for sample in samples)
        return np.concatenate([own / size for own, size in zip(sizes, seen, strict=True)])

    # Where pictures differ in size, their objects show whether they grow with them.
    spreads = [np.log(fractions(choice)).std() for choice in (False, True)]
    fits_frame = bool(np.median(fractions(True)) >= FITTED_FRACTION or spreads[1] < 0.9 * spreads[0])
    least, small, median, large = np.quantile(fractions(fits_frame), [0.04, 0.1, 0.5, 0.9])
    most = MOST_FITTED_INPUT if median >= FITTED_FRACTION else math.inf
    size = float(min(max(SMALL_OBJECT / small, LEAST_INPUT), most, max(MOST_ZOOM * picture_size, 64), 8192))
    strides = (32,) * bool(large * size > COARSE_ABOVE) + (16,) + (8,) * bool(small * size < FINE_BELOW)
    # A mosaic must hold the large objects with some surroundings. Any more is mostly background, which teaches little.
    side = 32 * round(float(np.clip(2.5 * large * size, 128, max(min(size, MOST_FITTED_INPUT), 128))) / 32)
    return Design(size, picture_size, max(float(least * size), 8.0), fits_frame, strides, side)


def _seen_size(sample: Sample, picture_size: float, fits_frame: bool) -> float:
    size = math.sqrt(sample.width * sample.height)
    return size if fits_frame else min(size, picture_size)
