"""Puts the boost stage's verifier on the int8 engine."""

from __future__ import annotations

from typing import TYPE_CHECKING

from ..model.boost import CHANNELS, BoostModel
from ..model.operations import OPERATIONS
from ..native import kernels
from .lowering import EngineLayer

if TYPE_CHECKING:
    from .._kernels.detect import Engine


def boost_engine(model: BoostModel, back_end: str | None = None) -> Engine:
    """Return the stage as the kernels read it."""
    verifier, layers = model.verifier, [EngineLayer(OPERATIONS.index("input"), CHANNELS)]
    for index, layer in enumerate(verifier.layers):
        operation = OPERATIONS.index("output" if index + 1 == len(verifier.layers) else "convolution")
        weights, bias, shift = layer.weights, layer.bias, layer.shift
        layers.append(
            EngineLayer(operation, len(weights), index, stride=layer.stride, weights=weights, bias=bias, shift=shift)
        )
    graph = kernels("graph", back_end).Graph(layers)
    plan = graph.plan(verifier.columns + 2 * verifier.margin, verifier.rows + 2 * verifier.margin)
    return kernels("detect", back_end).Engine(model, plan)
