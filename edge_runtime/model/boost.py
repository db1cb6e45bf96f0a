"""The boost stage: cascades of boosted trees propose boxes, and one small network verifies them.

The cascades look at every window of every level but give up on most after a few trees. What they leave is a few dozen
boxes, so the verifier can afford to see each one aligned, at a finer resolution, and for all classes at once.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from ..stages import EFFORTS
from .checks import check_array, check_number, require

if TYPE_CHECKING:
    from numpy.typing import NDArray

CELL = 4  # pixels along a cell's side
CHANNELS = 10  # Y, Cb, Cr, gradient magnitude and six orientations, each 0..127
DEPTH = 4  # tests per tree
GROUP = 4  # trees between rejections
LARGEST_LEAF = 31  # so that a group's sum fits int8
WINDOW_MARGIN = 1  # cells of surroundings that a cascade sees on each side of its box
OUTPUT_UNIT = 1024  # the verifier's integer outputs, per nat or per eighth of a box side
NEVER = 2**30  # a logit that no box reaches
MOST_CELLS = 64  # along a side of a window or of the verifier's crop


@dataclass(frozen=True, eq=False)
class Cascade:
    """GentleBoost trees for one shape of some classes. A tree asks the same four questions whatever the answers."""

    classes: tuple[int, ...]  # one, or several that look alike
    columns: int  # of the box, in cells; the window has WINDOW_MARGIN more on each side
    rows: int
    cells: NDArray[np.uint8]  # (trees, DEPTH, 2, 3): the row, column and channel of both cells of each test
    thresholds: NDArray[np.int8]  # (trees, DEPTH): a test holds if first - second > threshold
    leaves: NDArray[np.int8]  # (trees, 16): the first test gives the highest bit of the index
    rejection: NDArray[np.int16]  # (efforts, trees / GROUP): a window lives while its sum is above this
    smallest: NDArray[np.float32]  # (efforts,): the default min_size in a picture of the training size

    def __post_init__(self) -> None:
        require(self.classes and self.classes == tuple(sorted(set(self.classes))), "a cascade's classes must ascend")
        check_number("a cascade's class", self.classes[0], 0, 1023)
        for side in (self.columns, self.rows):
            check_number("a cascade's box side", side, 2, MOST_CELLS)
        last_cell = np.array([self.rows + 2 * WINDOW_MARGIN, self.columns + 2 * WINDOW_MARGIN, CHANNELS]) - 1
        check_array("cells", self.cells, np.uint8, (None, DEPTH, 2, 3), high=last_cell)
        trees = len(self.cells)
        require(0 < trees <= 1024 and trees % GROUP == 0, f"a cascade cannot have {trees} trees")
        check_array("thresholds", self.thresholds, np.int8, (trees, DEPTH))
        check_array("leaves", self.leaves, np.int8, (trees, 2**DEPTH), -LARGEST_LEAF, LARGEST_LEAF)
        check_array("rejection", self.rejection, np.int16, (len(EFFORTS), trees // GROUP), -32000)
        check_array("smallest", self.smallest, np.float32, (len(EFFORTS),), 1, 1e6)

    @property
    def size(self) -> float:
        """The square root of the box's area, in pixels of its own level."""
        return CELL * math.sqrt(self.columns * self.rows)


@dataclass(frozen=True, eq=False)
class Layer:
    """A convolution without padding: (sum + bias) >> shift, clipped to 0..127 unless it is the last."""

    weights: NDArray[np.int8]  # (outputs, rows, columns, inputs)
    bias: NDArray[np.int32]  # (outputs,)
    stride: int
    shift: int

    def __post_init__(self) -> None:
        check_array("weights", self.weights, np.int8, (None,) * 4, -127)
        require(self.weights.size and self.weights[0].size <= 32768, f"a layer cannot be {self.weights.shape}")
        check_array("bias", self.bias, np.int32, (len(self.weights),), -(2**29), 2**29)
        check_number("a layer's stride", self.stride, 1, 4)
        check_number("a layer's shift", self.shift, 0, 24)


@dataclass(frozen=True, eq=False)
class Verifier:
    """Maps a box's channels to one logit per class, then four moves of its edges, in OUTPUT_UNITs."""

    columns: int  # of the box, in cells
    rows: int
    margin: int  # further cells on each side
    layers: tuple[Layer, ...]

    def __post_init__(self) -> None:
        check_number("the verifier's margin", self.margin, 0, 8)
        for side in (self.columns, self.rows):
            check_number("the verifier's box side", side, 2, MOST_CELLS)
        require(0 < len(self.layers) <= 8, "the verifier must have 1 to 8 layers")
        rows, columns, depth = self.rows + 2 * self.margin, self.columns + 2 * self.margin, CHANNELS
        for layer in self.layers:
            outputs, high, wide, inputs = layer.weights.shape
            require(inputs == depth and high <= rows and wide <= columns, "a layer does not fit the one before it")
            require(outputs <= 2048, "a layer has more than 2,048 outputs")
            require(layer is self.layers[-1] or outputs % 32 == 0, "a hidden layer's width is no multiple of 32")
            rows, columns, depth = (rows - high) // layer.stride + 1, (columns - wide) // layer.stride + 1, outputs
        require(rows == columns == 1 and depth > 4, "the verifier's last layer must give one row of results")

    @property
    def classes(self) -> int:
        """How many classes it scores."""
        return len(self.layers[-1].weights) - 4


@dataclass(frozen=True, eq=False)
class Effort:
    """What one of EFFORTS spends on a frame, and the calibration that goes with it."""

    level_stride: int  # sixths of an octave from one pyramid level to the next
    proposals: int  # the most that are verified in a picture of the training size; more in a larger one
    recheck_above: int  # a box whose best logit reaches this, in OUTPUT_UNITs, is verified again once it has moved
    # (classes, 4): the weights of the first logit, the last logit, the root of the cascades' support, and 1
    fusion: NDArray[np.float32]

    def __post_init__(self) -> None:
        check_number("level_stride", self.level_stride, 1, 6)
        check_number("proposals", self.proposals, 1, 16384)
        check_number("recheck_above", self.recheck_above, -NEVER, NEVER)
        check_array("fusion", self.fusion, np.float32, (None, 4), -1e4, 1e4)


@dataclass(frozen=True, eq=False)
class BoostModel:
    """Everything that the one native call needs."""

    cascades: tuple[Cascade, ...]
    verifier: Verifier
    efforts: tuple[Effort, ...]  # in the order of EFFORTS
    picture_size: float  # the square root of a typical training picture's area
    most_zoom: float = 2.0  # by which a smaller frame is enlarged, unless the training pictures needed more

    def __post_init__(self) -> None:
        classes = self.verifier.classes
        require(0 < len(self.cascades) <= 1024, "the boost stage must have 1 to 1,024 cascades")
        require(all(cascade.classes[-1] < classes for cascade in self.cascades), "a cascade's class is out of range")
        require(len(self.efforts) == len(EFFORTS), f"the boost stage must have {len(EFFORTS)} efforts")
        require(all(len(effort.fusion) == classes for effort in self.efforts), "fusion must have a row per class")
        check_number("picture_size", self.picture_size, 1.0, 1e6)
        check_number("most_zoom", self.most_zoom, 1.0, 4.0)

    @property
    def class_count(self) -> int:
        """How many classes it finds."""
        return self.verifier.classes
