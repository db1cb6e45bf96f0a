"""A trained model: frozen dataclasses of arrays that check themselves."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from ..stages import PROPOSERS, STAGES
from .boost import BoostModel
from .checks import check_array, check_number, require
from .provenance import Provenance

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from .context import ContextModel
    from .network import NetworkModel
    from .parts import PartsModel, SceneModel

MOST_CLASSES = 256


@dataclass(frozen=True, eq=False)
class Model:
    """The classes, the stages that were trained, and the defaults chosen on held-back pictures."""

    classes: tuple[str, ...]
    stages: tuple[str, ...]  # those that run by default
    threshold: float = 0.5
    overlap: float = 0.4  # the IoU above which a box suppresses a weaker one of its class
    class_thresholds: dict[str, float] = field(default_factory=dict)  # in place of `threshold`, for these classes
    # (classes, classes). Two boxes are one object above this IoU, or, within a class, if more than this fraction of
    # the smaller lies in the larger. At 1, and with None, they never are.
    duplicate_limits: NDArray[np.float32] | None = None
    needs_colour: bool = False
    boost: BoostModel | None = None
    # For a quick start, the `module` of a stage's classes is imported only when a file holds that stage.
    network: NetworkModel | None = field(default=None, metadata={"module": "network"})
    parts: PartsModel | None = field(default=None, metadata={"module": "parts"})
    scene: SceneModel | None = field(default=None, metadata={"module": "parts"})
    context: ContextModel | None = field(default=None, metadata={"module": "context"})
    trained_on: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))  # pictures' fingerprints
    provenance: Provenance = field(default_factory=lambda: Provenance())

    def __post_init__(self) -> None:
        require(0 < len(self.classes) <= MOST_CLASSES, f"a model must have 1 to {MOST_CLASSES} classes")
        require(len(set(self.classes)) == len(self.classes), "two classes have the same name")
        require({*PROPOSERS, "parts"} & set(self.stages), "none of the default stages finds objects")
        require(set(self.stages) <= set(self.trained_stages), "a default stage is not in the model")
        check_number("threshold", self.threshold, 0.0, 1.0)
        check_number("overlap", self.overlap, 0.05, 1.0)
        for name, threshold in self.class_thresholds.items():
            require(name in self.classes, "a threshold is for a class that the model does not have")
            check_number("a class's threshold", threshold, 0.0, 1.0)
        if self.duplicate_limits is not None:
            check_array("duplicate_limits", self.duplicate_limits, np.float32, (len(self.classes),) * 2, 0.4, 1)
        check_array("trained_on", self.trained_on, np.uint64, (None,))
        require(self.context is None or self.boost or self.network, "the stage context needs boost or network")
        for name in self.trained_stages:
            require(getattr(self, name).class_count == len(self.classes), f"the stage {name} is for other classes")

    @property
    def trained_stages(self) -> tuple[str, ...]:
        """The stages that the model holds, in running order."""
        return tuple(name for name in STAGES if getattr(self, name) is not None)
