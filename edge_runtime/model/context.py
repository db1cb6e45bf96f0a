"""What the context stage learns. Tables are indexed by the fixed label, then the relation, then the other's class."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from .checks import check_array, check_number, require

TABLE_UNIT = 16  # steps of an int8 table per nat
# The relations of one box to another, which cython_ext/context/relations.pxi defines.
PLACES = 16
COINCIDENT = 15  # the place of a box on the same spot
SIZES = 7
CUES = 4  # see evidence.appearance_cues
SHAPE_TERMS = 4  # see evidence.box_shapes


@dataclass(frozen=True, eq=False)
class Geometry:
    """Log-odds of each class from a box's size and height in the frame alone: a quadratic in its shape terms."""

    centre: NDArray[np.float32]  # (SHAPE_TERMS,)
    spread: NDArray[np.float32]  # (SHAPE_TERMS,)
    weights: NDArray[np.float32]  # (1 + terms + pairs of terms, classes)

    def __post_init__(self) -> None:
        check_array("centre", self.centre, np.float32, (SHAPE_TERMS,), -100, 100)
        check_array("spread", self.spread, np.float32, (SHAPE_TERMS,), 1e-3, 100)
        terms = (SHAPE_TERMS + 1) * (SHAPE_TERMS + 2) // 2
        check_array("the geometry's weights", self.weights, np.float32, (terms, None), -1e4, 1e4)


@dataclass(frozen=True, eq=False)
class Calibration:
    """Turns everything known of one given box into class probabilities."""

    geometry: Geometry
    weights: NDArray[np.float32]  # (CUES + 1,): of the appearance cues, then of the geometry
    bias: NDArray[np.float32]  # (classes,)

    def __post_init__(self) -> None:
        check_array("the cues' weights", self.weights, np.float32, (CUES + 1,), -1e4, 1e4)
        check_array("the cues' bias", self.bias, np.float32, self.geometry.weights.shape[1:], -1e6, 1e6)


@dataclass(frozen=True, eq=False)
class Rescoring:
    """The stage inside `detect`: what a fixed label adds to the log-odds of the other candidates."""

    gain: float  # every logit starts as logit * gain + bias
    bias: float
    by_place: NDArray[np.int8]  # (classes, PLACES, classes), co-occurrence included
    by_size: NDArray[np.int8]  # (classes, SIZES, classes)
    rivals: NDArray[np.uint8]  # (classes, classes): 1 where two classes do not share one spot

    def __post_init__(self) -> None:
        check_number("context's gain", self.gain, 0.01, 100.0)
        check_number("context's bias", self.bias, -100.0, 100.0)
        check_array("rivals", self.rivals, np.uint8, (None, None), high=1)
        classes = len(self.rivals)
        require(classes and self.rivals.shape[1] == classes, "rivals must be square")
        require(not self.rivals.diagonal().any(), "a class cannot be its own rival")
        check_array("by_place", self.by_place, np.int8, (classes, PLACES, classes))
        check_array("by_size", self.by_size, np.int8, (classes, SIZES, classes))

    def tables(self) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
        """Return by_place and by_size in nats."""
        step = np.float32(1 / TABLE_UNIT)
        return self.by_place.astype(np.float32) * step, self.by_size.astype(np.float32) * step


@dataclass(frozen=True, eq=False)
class ContextModel:
    """Which classes appear together and where, and how far held-back pictures bore that out."""

    cooccurrence: NDArray[np.float32]  # (classes, classes): each row is P(class | label of another box)
    prior: NDArray[np.float32]  # (classes,): P(class), whatever the label
    layout: NDArray[np.int8]  # (classes, PLACES, classes): log of P(place | label, class) / P(place | class)
    strengths: NDArray[np.float32]  # (2,): of co-occurrence and of layout, in the method "ranked"
    calibration: Calibration
    rescoring: Rescoring

    def __post_init__(self) -> None:
        classes = len(self.rescoring.rivals)
        check_array("cooccurrence", self.cooccurrence, np.float32, (classes, classes), 1e-12, 1)
        check_array("prior", self.prior, np.float32, (classes,), 1e-12, 1)
        check_array("layout", self.layout, np.int8, (classes, PLACES, classes))
        check_array("strengths", self.strengths, np.float32, (2,), 0, 10)
        require(len(self.calibration.bias) == classes, "the calibration is for other classes")

    @property
    def class_count(self) -> int:
        """How many classes it relates."""
        return len(self.prior)
