"""From a model's layers to the whole numbers that the engine works with.

For each channel, x = (sum + bias) >> shift is an int16. A hard sigmoid is ramp(x * slope), and a hard swish is x times
that; a map that is added comes in as 256 * its value * slope. The result times `multiplier`, plus the zero point, is
clipped to 0..127, which is also the ReLU. Slopes and multipliers have 15 fractional bits.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..model.operations import ACTIVATIONS, OPERATIONS

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

    from ..model.network import Layer

_ONE = 2**15
# Units of x in one step of the map. More round less; fewer leave room for sums beyond the map's range.
_FINENESS = 32
_FINEST_UNIT = 2.0**-11  # before a hard swish or sigmoid, whose knees at -3 and 3 must lie within int16


class EngineLayer(NamedTuple):
    """What `Graph` (graph.pyx) packs. The last five are by channel, or one number for all."""

    operation: int
    channels: int
    source: int = -1
    other: int = -1
    activation: int = 0
    stride: int = 1
    padding: int = 0
    weights: NDArray[np.int8] | None = None
    bias: ArrayLike = 0
    shift: ArrayLike = 0
    slope: ArrayLike = 0
    multiplier: ArrayLike = _ONE - 1
    zero_point: ArrayLike = 0


def lower_network(layers: Sequence[Layer]) -> list[EngineLayer]:
    """Return the engine's form of the layers of a NetworkModel, or of the first ones."""
    return [lower_layer(layer, layers[layer.node.source], layers[layer.node.other]) for layer in layers]


def lower_layer(layer: Layer, source: Layer, other: Layer) -> EngineLayer:
    """Return the engine's form of one layer. `source` and `other` matter only where it names them."""
    node, scale = layer.node, layer.scale.astype(np.float64)
    bias: ArrayLike = -256 * source.zero_point.astype(np.int32)
    shift: ArrayLike = 0
    if layer.bias is not None and layer.step is not None:
        bias, unit = layer.bias, layer.step.astype(np.float64)
    elif node.operation == "mean":
        unit = source.scale.astype(np.float64) / 256
    elif node.operation == "gate":
        unit = source.scale.astype(np.float64) * other.scale / 2
    else:
        bias, unit = 0, scale
    adds = node.operation == "convolution" and node.other >= 0
    if node.operation == "convolution":
        wanted = np.maximum(scale, other.scale) if adds else scale
        wanted = np.maximum(wanted / _FINENESS, _FINEST_UNIT * node.activation.startswith("hard"))
        shift = (np.frexp(wanted / unit)[1] - 1).clip(0, 30)
        unit = np.ldexp(unit, shift)
    slope = _fraction(other.scale / unit / 256 if adds else unit * 256 / 6)
    if adds:
        bias = (bias - np.rint(np.ldexp(other.zero_point * slope / 128, shift))).clip(-(2**30), 2**30)
    multiplier = (1 / _ONE if node.activation == "hard_sigmoid" else unit) / scale
    return EngineLayer(
        OPERATIONS.index(node.operation),
        node.channels,
        node.source,
        node.other,
        ACTIVATIONS.index(node.activation),
        node.stride,
        node.kernel // 2,
        layer.weights,
        bias,
        shift,
        slope,
        _fraction(multiplier),
        layer.zero_point,
    )


def _fraction(values: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.minimum(np.rint(values * _ONE), _ONE - 1)
