"""A trained model: frozen dataclasses of arrays that check themselves."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..stages import STAGES
from .boost import BoostModel
from .checks import check_array, check_number, require

if TYPE_CHECKING:
    from ..context.model import ContextModel
    from ..parts.model import PartsModel, SceneModel

MOST_CLASSES = 256


@dataclass(frozen=True, eq=False)
class Model:
    """The classes, the stages that were trained, and the defaults chosen on held-back pictures."""

    classes: tuple[str, ...]
    stages: tuple[str, ...]  # those that run by default
    threshold: float = 0.5
    overlap: float = 0.4  # the IoU above which a box suppresses a weaker one of its class
    needs_colour: bool = False
    boost: BoostModel | None = None
    parts: PartsModel | None = None
    scene: SceneModel | None = None
    context: ContextModel | None = None
    trained_on: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, np.uint64))  # pictures' fingerprints
    provenance: dict[str, Any] = field(default_factory=dict)  # plain JSON: data, settings, held-back accuracy

    def __post_init__(self) -> None:
        require(0 < len(self.classes) <= MOST_CLASSES, f"a model must have 1 to {MOST_CLASSES} classes")
        require(len(set(self.classes)) == len(self.classes), "two classes have the same name")
        require({"boost", "parts"} & set(self.stages), "the default stages include neither boost nor parts")
        require(set(self.stages) <= set(self.trained_stages), "a default stage is not in the model")
        check_number("threshold", self.threshold, 0.0, 1.0)
        check_number("overlap", self.overlap, 0.05, 1.0)
        check_array("trained_on", self.trained_on, np.uint64, (None,))
        if self.boost is not None:
            require(self.boost.verifier.classes == len(self.classes), "the verifier scores other classes")
        for name in set(self.trained_stages) - {"boost"}:
            getattr(self, name).check_against(self)

    @property
    def trained_stages(self) -> tuple[str, ...]:
        """The stages that the model holds, in running order."""
        return tuple(name for name in STAGES if getattr(self, name) is not None)
