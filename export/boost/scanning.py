"""Runs half-trained models through the runtime's own kernels."""

from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.boost import CHANNELS, OUTPUT_UNIT, BoostModel, Cascade, Effort, Layer, Verifier
from edge_runtime.native import kernels
from edge_runtime.network.verifier import boost_engine
from edge_runtime.stages import EFFORTS

if TYPE_CHECKING:
    from edge_runtime._kernels.detect import Workspace

BEST = EFFORTS.index("best")
# By effort. A second look at a moved box improves its fit and its score, and doubles its cost.
RECHECK_ABOVE = (-2 * OUTPUT_UNIT, -2 * OUTPUT_UNIT, -3 * OUTPUT_UNIT)


def draft_model(
    cascades: Sequence[Cascade],
    classes: int,
    verifier: Verifier | None = None,
    picture_size: float = 1.0,
    level_strides: Sequence[int] = (2, 2, 2),
) -> BoostModel:
    """Return a model whose logits are the verifier's own, and which keeps every proposal."""
    blank = Layer(np.zeros((classes + 4, 2, 2, CHANNELS), np.int8), np.zeros(classes + 4, np.int32), 1, 0)
    fusion = np.tile(np.array([0, 1, 0, 0], np.float32), (classes, 1))
    efforts = tuple(Effort(stride, 2048, low, fusion) for stride, low in zip(level_strides, RECHECK_ABOVE, strict=True))
    return BoostModel(tuple(cascades), verifier or Verifier(2, 2, 0, (blank,)), efforts, picture_size)


class Scanner:
    """One model, with a workspace for each thread that uses it."""

    def __init__(self, model: BoostModel) -> None:
        self.engine = boost_engine(model)
        self._own = threading.local()

    def run(self, pixels: NDArray[np.uint8], until: str, effort: int = BEST) -> Workspace:
        """Take pixels as far as the named step, and return the workspace that holds the results."""
        if not hasattr(self._own, "workspace"):
            self._own.workspace = kernels("detect").Workspace(self.engine, 1)
        self._own.workspace.run(pixels, effort, until=kernels("detect").Step[until])
        return self._own.workspace
