"""The network's size and schedule, from the objects' sizes and the time that there is."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_runtime.boxes import area

# Sizes are square roots of areas. Larger inputs find small objects and fit boxes better, at the square in time.
# Input pixels that nine objects in ten are to reach: varied objects that are a large part of a picture need more.
SMALL_OBJECT, SMALL_FITTED_OBJECT = 24.0, 32.0
LEAST_INPUT, MOST_FITTED_INPUT = 160.0, 352.0
MOST_ZOOM = 2.0
LARGEST_MOSAIC = 320
FITTED_FRACTION = 0.1  # if the median object is this much of its picture, objects are taken to grow with the frame
COARSE_ABOVE = 72.0  # input pixels; stride 32 and its three quarters of the weights serve only larger objects
FINE_BELOW = 48.0  # and stride 8 only smaller ones
FEW_BOXES, MANY_BOXES = 100, 3000
STEPS_PER_ROOT_BOX, STEP_RANGE = 50, (400, 2000)  # more steps gain little from few boxes, and cost time in proportion
SMALL_OBJECT_STEPS = 2  # times the most: their network is lighter, and has more to learn
LONG_SECONDS = 600  # of CPU time, from which a deeper tuning pays for its slower steps


@dataclass(frozen=True)
class Design:
    """The fields are as in NetworkModel."""

    input_size: float
    picture_size: float
    smallest: float
    fits_frame: bool
    strides: tuple[int, ...]
    mosaic_side: int

    @property
    def has_large_objects(self) -> bool:
        """Whether they are told by their whole shape, which the backbone's last stage sees, and not by fine detail."""
        return 32 in self.strides

    def zoom(self, sample: Sample) -> float:
        """Return the input pixels for each of a picture's."""
        return self.input_size / _seen_size(sample, self.picture_size, self.fits_frame)


@dataclass(frozen=True)
class Schedule:
    """What learns, how fast, and for how long."""

    frozen_stride: int  # the backbone stays as it is up to its last map at this stride; 1 leaves only the input
    steps: int  # unless there is a time budget
    rate: float
    backbone_rate: float
    output_factor: float  # of the rate, in the output layers
    gain_factor: float  # of the rate, for each channel's gain and shift
    blended: float  # as in MosaicMaker
    zoom_reach: float  # likewise
    focus: int  # of the focal loss; with many mined examples, a low one leaves fewer false alarms
    uses_muon: bool
    prunes: bool
    mines: bool  # for hard examples

    def describe_backbone(self) -> str:
        """Say which of its layers learn."""
        return {1: "tuned", 32: "frozen"}.get(self.frozen_stride, f"tuned beyond stride {self.frozen_stride}")


def choose_design(dataset: Dataset) -> Design:
    """Pick the smallest input and the fewest strides that the objects allow."""
    samples = [sample for sample in dataset.samples if not sample.difficult.all()]
    sizes = [np.sqrt(area(sample.xyxy[~sample.difficult])) for sample in samples]
    picture_size = float(np.median([math.sqrt(sample.width * sample.height) for sample in samples]))

    def fractions(fits_frame: bool) -> NDArray[np.floating]:
        seen = (_seen_size(sample, picture_size, fits_frame) for sample in samples)
        return np.concatenate([own / size for own, size in zip(sizes, seen, strict=True)])

    # Where pictures differ in size, their objects show whether they grow with them.
    spreads = [np.log(fractions(choice)).std() for choice in (False, True)]
    fits_frame = bool(np.median(fractions(True)) >= FITTED_FRACTION or spreads[1] < 0.9 * spreads[0])
    least, small, median, large = np.quantile(fractions(fits_frame), [0.04, 0.1, 0.5, 0.9])
    wanted, most = (SMALL_FITTED_OBJECT, MOST_FITTED_INPUT) if median >= FITTED_FRACTION else (SMALL_OBJECT, math.inf)
    size = float(min(max(wanted / small, LEAST_INPUT), most, max(MOST_ZOOM * picture_size, 64), 8192))
    strides = (32,) * bool(large * size > COARSE_ABOVE) + (16,) + (8,) * bool(small * size < FINE_BELOW)
    # A mosaic must hold the large objects with some surroundings. Any more is mostly background, which teaches little.
    side = 32 * round(float(np.clip(2.5 * large * size, 128, max(min(size, LARGEST_MOSAIC), 128))) / 32)
    return Design(size, picture_size, max(float(least * size), 8.0), fits_frame, strides, side)


def choose_schedule(
    design: Design, counts: NDArray[np.int64], is_fresh: bool, seconds: float | None, threads: int, has_gpu: bool
) -> Schedule:
    """Tune more of the backbone, and faster, the more boxes (`counts`, by class) and time there are.

    `is_fresh` heads need more steps.
    """
    boxes = int(counts.sum())
    plenty = float(np.interp(math.log(boxes), np.log([FEW_BOXES, MANY_BOXES]), [0, 1]))
    is_long = seconds is not None and (has_gpu or seconds * min(threads, 2) >= LONG_SECONDS)
    is_small = not design.has_large_objects
    # With enough small objects, it pays to learn again the fine detail that the first layers have learned to drop.
    prunes = is_small and plenty > 0.5
    if prunes or (is_long and has_gpu and plenty == 1):
        frozen_stride = 1
    else:
        frozen_stride = 4 if is_small else (32, 16, 8)[(plenty > 0.65) + is_long]
    most_steps = STEP_RANGE[1] * (SMALL_OBJECT_STEPS if is_small else 1)
    steps = round(float(np.clip(STEPS_PER_ROOT_BOX * math.sqrt(boxes), STEP_RANGE[0], most_steps)) * (1 + is_fresh))
    # Fine detail is cheap to learn again. What the backbone knows of whole objects came from far more pictures.
    backbone_rate = 5e-4 if design.has_large_objects else 5e-4 + 3e-3 * plenty
    blended = 0.25 * (is_long and design.has_large_objects and has_gpu)
    # New classes start with the same weights, and in a short training must be pulled apart quickly.
    factors = (7, 4) if len(counts) > 1 and not (is_long and has_gpu) else (1, 1)
    # Many boxes show for themselves what sizes small objects have, and size helps to tell them from look-alikes.
    zoom_reach = 1 - 0.5 * plenty * is_small
    rate = 1.5e-3 * (1 + max(plenty, is_fresh))
    return Schedule(
        frozen_stride, steps, rate, backbone_rate, *factors, blended, zoom_reach,
        focus=2 - prunes, uses_muon=not has_gpu, prunes=prunes, mines=is_small,
    )  # fmt: skip


def _seen_size(sample: Sample, picture_size: float, fits_frame: bool) -> float:
    size = math.sqrt(sample.width * sample.height)
    return size if fits_frame else min(size, picture_size)
