"""From real weights to int8: each channel's range from examples, then rounding with its mean error undone."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray

from edge_runtime.model.network import LARGEST_VALUE, Layer, Node, map_strides

from .convolution import convolve
from .graph import FloatLayer, Start
from .module import Maps, compute

# In the logarithm, a channel's range is 0 at what it reaches in most examples, and 1 at the most that it does.
# Further clips less and rounds more coarsely.
REACH = 1.1
_USUAL_QUANTILE = 0.8
_LEAST_RANGE = 0.03  # of the map's median, for channels that these examples happen to leave silent
_POOLED_HEADROOM = 1.5  # means over one picture reach further than those over a mosaic of several
_INT16 = 32767


@dataclass(frozen=True)
class _Statistics:
    """Of one map, by channel."""

    low: NDArray[np.float64]
    high: NDArray[np.float64]
    mean: NDArray[np.float64]


def quantise(start: Start, examples: Iterable[Maps]) -> tuple[Layer, ...]:
    """Return all layers as int8. `examples` are batches of the frozen maps that the tuned layers read."""
    statistics, layers = _measure(start, examples), list(start.frozen)
    for index, tuned in enumerate(start.tuned, len(layers)):
        scale, zero_point = _grid(tuned.node, statistics[index])
        source = layers[tuned.node.source]
        if tuned.weights is None:  # a mean or a gate, whose int16 results are in 256ths or 254ths of the source's step
            layers.append(Layer(tuned.node, np.maximum(scale, source.scale / 250), zero_point))
        else:
            layers.append(_round(tuned, source, statistics[tuned.node.source].mean, scale, zero_point))
    return tuple(layers)


def _measure(start: Start, examples: Iterable[Maps]) -> dict[int, _Statistics]:
    nodes, first = start.nodes, len(start.frozen)

    def convolver(index: int, source: torch.Tensor) -> torch.Tensor:
        layer = start.tuned[index - first]
        return convolve(
            layer.node, source, *(torch.as_tensor(part, device=source.device) for part in (layer.weights, layer.bias))
        )

    seen: dict[int, list[torch.Tensor]] = {}
    with torch.no_grad():
        for feeds in examples:
            for maps in (feeds.items(), compute(nodes, feeds, convolver, first)):
                for index, values in maps:
                    summary = [-values.amin((2, 3)), values.amax((2, 3)), values.mean((2, 3))]
                    seen.setdefault(index, []).append(torch.stack(summary).cpu())
    statistics, strides = {}, map_strides(nodes)
    for index, summaries in seen.items():
        table = torch.cat(summaries, 1).double().numpy()
        extremes = np.maximum(table[:2], 0)
        most = extremes.max(axis=1)
        usual = np.maximum(np.quantile(extremes, _USUAL_QUANTILE, axis=1), most / 3)
        below, above = most * ((most + 1e-9) / (usual + 1e-9)) ** (REACH - 1)
        headroom = 1 if strides[index] else _POOLED_HEADROOM
        statistics[index] = _Statistics(-below * headroom, above * headroom, table[2].mean(axis=0))
    return statistics


def _grid(node: Node, statistics: _Statistics) -> tuple[NDArray[np.float32], NDArray[np.uint8]]:
    """Return the scale and zero point that cover a map."""
    low, high = statistics.low, statistics.high
    if node.activation == "hard_sigmoid":
        low, high = 0 * low, 0 * high + 1
    lacking = np.maximum(max(_LEAST_RANGE * np.median(high - low), 1e-3) - (high - low), 0)
    low = low - lacking / 2 * (node.activation == "linear")
    scale = (high + lacking / (1 + (node.activation == "linear")) - low) / LARGEST_VALUE
    return scale.astype(np.float32), np.rint(-low / scale).astype(np.uint8)


def _round(
    layer: FloatLayer,
    source: Layer,
    source_mean: NDArray[np.float64],
    scale: NDArray[np.float32],
    zero_point: NDArray[np.uint8],
) -> Layer:
    assert layer.weights is not None and layer.bias is not None
    node, by_source = layer.node, (-1, 1, 1, 1) if layer.node.operation == "depthwise" else (-1,)
    # From here on, weights are on the source's whole numbers.
    weights = layer.weights.transpose(0, 2, 3, 1).astype(np.float64) * source.scale.reshape(by_source)
    mean = (source_mean / source.scale + source.zero_point).reshape(by_source)
    bias = layer.bias - (weights * source.zero_point.reshape(by_source)).sum(axis=(1, 2, 3))
    step = np.maximum(np.abs(weights).max(axis=(1, 2, 3)) / 127, np.abs(bias) / 2**28 + 1e-10)
    if node.operation == "depthwise":  # its sums are int16, whatever the source holds and however the weights round
        extremes = [bias + LARGEST_VALUE * side(weights, 0).sum(axis=(1, 2, 3)) for side in (np.minimum, np.maximum)]
        step = np.maximum(step, np.abs(extremes).max(axis=0) / (_INT16 - LARGEST_VALUE * node.kernel**2 / 2 - 1))
        scale = np.maximum(scale, 1.001 * step).astype(np.float32)
    weights /= step[:, None, None, None]
    rounded = _round_keeping_sums(weights) if node.kernel > 1 else np.rint(weights)
    bias = np.rint(bias / step + ((weights - rounded) * mean).sum(axis=(1, 2, 3)))
    step = step.astype(np.float32)
    if node.operation == "output":
        scale, zero_point = step, np.zeros_like(zero_point)
    return Layer(node, scale, zero_point, rounded.astype(np.int8, order="C"), bias.astype(np.int32), step)


def _round_keeping_sums(weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """Neighbouring pixels are alike, so a kernel's errors should cancel: some taps round the other way."""
    taps = weights.reshape(len(weights), -1, weights.shape[3])
    floor = np.floor(taps)
    ranks = np.argsort(np.argsort(floor - taps, axis=1, kind="stable"), axis=1, kind="stable")
    raised = ranks < np.rint((taps - floor).sum(axis=1, keepdims=True))
    return (floor + raised).clip(-127, 127).reshape(weights.shape)
