"""The arrays of the part and scene models. Importing this loads no kernel.

Lengths come in three units. A *model pixel* is a pixel of the frame resampled so that the object's area is
`OBJECT_SIZE` squared; the scene is resampled `SCENE_ZOOM` times coarser. A *cell* is 2 x 2 resampled pixels
and holds one label, so a scene's cell is 8 model pixels wide. A *grid step* is `Star.stride` cells.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from ..stages import STAGES
from .checks import check_array, check_number, require

OBJECT_SIZE = 72
SCENE_ZOOM = 4
LABEL_CELL = 2
LABELS = 16
OUTSIDE = 15  # the label of cells beyond the frame, in every plane
TABLE_LIMIT = 31
NAT = 128  # the kernels' log-probabilities are whole numbers of 1/128 nat
MAX_SPRING_COST = 4000
MAX_SCALE = 0.2
MAX_PARTS = 32
MAX_CLASSES = 10_000
SURFACE_FEATURES = 16


class Plane(IntEnum):
    """The kinds of label plane."""

    FINE_EDGES = 0  # 0 flat; 1-6 weak, in six directions; 7-14 strong, in eight
    CANNY_EDGES = 1  # the paper's: 0 no edge; 1-4 the direction of a dilated Canny edge
    COLOURS = 2  # black, grey, white, red, brown, orange, yellow, green, blue, purple
    SURFACES = 3  # ground, vertical, sky


class Cue(IntEnum):
    """The scores that a `Fusion` weighs."""

    PROPOSAL = 0  # the log-odds that the stage before gave
    OBJECT_PATCHWORK = 1
    OBJECT_MARGINAL = 2
    SCENE_PATCHWORK = 3
    SCENE_MARGINAL = 4


@dataclass(frozen=True, eq=False)
class LocalBackground:
    """Makes a star compete with its window's own label frequencies, so that a mere texture explains itself."""

    log_frequencies: NDArray[np.float32]  # (16,) of the labels in any picture, against which the tables are ratios
    weight: float  # 1 over the number of cells that count as one independent label

    def __post_init__(self) -> None:
        check_array("the background's frequencies", self.log_frequencies, np.float32, (LABELS,), -100, 0)
        check_number("the local background's weight", self.weight, 0.0, 1.0)


@dataclass(frozen=True, eq=False)
class Star:
    """Label templates tied to a root (part 0) by Gaussian springs. Its origin is the centre of the object's box.

    A placement's posterior is proportional to exp(its log-ratios / temperature) times the springs' densities.
    """

    tables: NDArray[np.int8]  # (cells, 16) log(foreground / background) / scale; part after part, row after row
    shapes: NDArray[np.int32]  # (parts, 2) rows and columns of cells
    planes: NDArray[np.int32]  # (parts,) the Plane that each reads
    means: NDArray[np.float32]  # (parts, 2) y, x of each template's top left from the origin, in grid steps
    sigmas: NDArray[np.float32]  # (parts, 2) of y given x, and of x; the root's tie it to the box
    scale: float
    temperature: float
    stride: int
    reach: int  # no part moves more than this many grid steps from its mean
    bias: float = 0.0  # added to patchwork scores
    marginal_bias: float = 0.0  # added to marginal scores, to put them on the same footing
    floor: float = -1e6  # a search looks no closer at marginal scores below this
    slopes: NDArray[np.float32] | None = None  # (parts,) each spring's regression of y on x; None for diagonal springs
    background: LocalBackground | None = None

    def __post_init__(self) -> None:
        check_array("part shapes", self.shapes, np.int32, (None, 2), 1, 64)
        parts, cells = len(self.shapes), self.shapes.prod(axis=1)
        check_number("the number of parts", parts, 1, MAX_PARTS)
        require(((cells <= 1024) & (cells % 4 == 0)).all(), "a part must have a multiple of 4 cells, at most 1024")
        check_array("part tables", self.tables, np.int8, (int(cells.sum()), LABELS), -TABLE_LIMIT, TABLE_LIMIT)
        check_array("part planes", self.planes, np.int32, (parts,), 0, max(Plane))
        check_array("spring means", self.means, np.float32, (parts, 2), -128, 128)
        check_array("spring sigmas", self.sigmas, np.float32, (parts, 2), 0.01, 1000)
        check_number("the tables' scale", self.scale, 1e-9, MAX_SCALE)
        check_number("the temperature", self.temperature, 1e-9, 1e6)
        check_number("the tables' scale over the temperature, in 131072ths,", self.gain, 1, 65535)
        check_number("a star's stride", self.stride, 1, 2)
        check_number("a star's reach", self.reach, 0, 8)
        for name in ("bias", "marginal_bias", "floor"):
            check_number(f"a star's {name}", getattr(self, name), -1e6, 1e6)
        if self.slopes is not None:
            check_array("spring slopes", self.slopes, np.float32, (parts,), -100, 100)

    @property
    def gain(self) -> int:
        """Tempered log-likelihood per table unit, in 1024ths of 1/128 nat."""
        return round(self.scale / self.temperature * NAT * 1024)

    @property
    def anchors(self) -> NDArray[np.int32]:
        """(parts, 2) the means, rounded to the grid."""
        return np.rint(self.means).astype(np.int32)

    @property
    def covariances(self) -> NDArray[np.float64]:
        """(parts, 2, 2) of the springs, in y and x."""
        factors = self.sigmas[:, None] * np.eye(2)
        factors[:, 0, 1] = 0 if self.slopes is None else self.slopes * self.sigmas[:, 1]
        return factors @ factors.swapaxes(1, 2)

    @property
    def templates(self) -> list[NDArray[np.int8]]:
        """Each part's (rows, columns, 16) table."""
        pieces = np.split(self.tables, np.cumsum(self.shapes.prod(axis=1))[:-1])
        return [piece.reshape(*shape, LABELS) for piece, shape in zip(pieces, self.shapes, strict=True)]


@dataclass(frozen=True, eq=False)
class StarPair:
    """One structure, with the paper's tables and with their discriminative refit."""

    class_id: int
    generative: Star
    refitted: Star

    def __post_init__(self) -> None:
        check_number("a star's class", self.class_id, 0, MAX_CLASSES)
        require(isinstance(self.generative, Star) and isinstance(self.refitted, Star), "a star is missing")
        require(np.array_equal(self.generative.shapes, self.refitted.shapes), "a refit must keep the parts' shapes")
        require(self.refitted.slopes is self.refitted.background is None, "a refit has a slope or a local background")

    def star(self, generative: bool) -> Star:
        return self.generative if generative else self.refitted


@dataclass(frozen=True, eq=False)
class ObjectModel(StarPair):
    """The object model of one viewpoint."""

    name: str
    width: float  # of its box, in model pixels
    height: float
    # (2 parts + 1, 4): from the refitted parts' shifts, and a one, to corrections of the box in model pixels
    box_weights: NDArray[np.float32]

    def __post_init__(self) -> None:
        super().__post_init__()
        require(isinstance(self.name, str), "a viewpoint's name must be text")
        check_number("a viewpoint's width", self.width, 1.0, 1000.0)
        check_number("a viewpoint's height", self.height, 1.0, 1000.0)
        check_array("box weights", self.box_weights, np.float32, (2 * len(self.refitted.shapes) + 1, 4), -1000, 1000)
        require(self.generative.stride == self.refitted.stride == 2, "object parts must have a stride of 2")
        require((self.refitted.planes == Plane.FINE_EDGES).all(), "refitted object parts must read fine edges")


@dataclass(frozen=True, eq=False)
class Fusion:
    """The calibrated log-odds of each class as a linear function of the cues, for one choice of stages."""

    stages: tuple[str, ...]
    generative: bool
    weights: NDArray[np.float32]  # (classes, cues)
    biases: NDArray[np.float32]  # (classes,)
    box_fraction: float = 0.0  # how far a proposal's box moves towards the one that the parts predict

    def __post_init__(self) -> None:
        require(all(stage in STAGES for stage in self.stages), "a fusion names an unknown stage")
        check_array("fusion biases", self.biases, np.float32, (None,), -1e6, 1e6)
        check_array("fusion weights", self.weights, np.float32, (len(self.biases), len(Cue)), -1e6, 1e6)
        check_number("a fusion's box fraction", self.box_fraction, 0.0, 1.0)


def _check_classes(stars: tuple[StarPair, ...], kind: type, fusions: tuple[Fusion, ...], classes: int) -> None:
    require(all(isinstance(star, kind) and star.class_id < classes for star in stars), "a star has an unknown class")
    require(
        all(isinstance(fusion, Fusion) and len(fusion.biases) == classes for fusion in fusions),
        "a fusion has the wrong number of classes",
    )


@dataclass(frozen=True, eq=False)
class PartsModel:
    """The object models of all classes."""

    views: tuple[ObjectModel, ...]
    smallest: NDArray[np.float32]  # (classes,) the size of the smallest objects worth a search, in pixels
    picture_size: float  # the square root of a typical training picture's area
    fusions: tuple[Fusion, ...] = ()  # for choices of stages without `scene`

    def __post_init__(self) -> None:
        check_array("the smallest object sizes", self.smallest, np.float32, (None,), 1, 1e6)
        check_number("the training pictures' size", self.picture_size, 1.0, 1e6)
        require(self.views, "the parts stage has no viewpoint")
        _check_classes(self.views, ObjectModel, self.fusions, self.class_count)
        planes = {plane for view in self.views for plane in view.generative.planes.tolist()}
        require(planes in ({Plane.FINE_EDGES}, {Plane.CANNY_EDGES}), "the viewpoints must read one kind of edges")

    @property
    def class_count(self) -> int:
        return len(self.smallest)


@dataclass(frozen=True, eq=False)
class SurfaceClassifier:
    """A network with one rectified layer, from the cues of a cell to ground, vertical or sky."""

    hidden: NDArray[np.int8]  # (units, 16)
    output: NDArray[np.int8]  # (3, units)

    def __post_init__(self) -> None:
        check_array("the surface classifier's hidden layer", self.hidden, np.int8, (None, SURFACE_FEATURES))
        check_number("the surface classifier's width", len(self.hidden), 1, 64)
        check_array("the surface classifier's output layer", self.output, np.int8, (3, len(self.hidden)))


@dataclass(frozen=True, eq=False)
class SceneModel:
    """At most one scene star for each class; its root is the object's box."""

    class_count: int
    stars: tuple[StarPair, ...]
    surfaces: SurfaceClassifier
    fusions: tuple[Fusion, ...] = ()  # for choices of stages with `scene`

    def __post_init__(self) -> None:
        check_number("the scene model's number of classes", self.class_count, 1, MAX_CLASSES)
        require(isinstance(self.surfaces, SurfaceClassifier), "the surface classifier is missing")
        _check_classes(self.stars, StarPair, self.fusions, self.class_count)
        require(len({pair.class_id for pair in self.stars}) == len(self.stars), "a class has two scene stars")
        strides = {star.stride for pair in self.stars for star in (pair.generative, pair.refitted)}
        require(len(strides) <= 1, "the scene stars must have one stride")
