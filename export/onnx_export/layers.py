"""A NetworkModel's layers as ordinary float operators. They compute what the kernels do, without the rounding."""

from __future__ import annotations

import numpy as np

from edge_runtime.model.network import LARGEST_VALUE, Layer, NetworkModel, real_weights

from .graph import Tensor


def output_maps(network: NetworkModel, levels: Tensor) -> list[Tensor]:
    """Return each output's (1, classes + 4, rows, columns) map, for the input layer's (1, 4, ., .) whole numbers."""
    first = network.layers[0]
    maps = [(levels - first.zero_point[:, None, None]) * first.scale[:, None, None]]
    for index, layer in enumerate(network.layers[1:], 1):
        node, source = layer.node, maps[layer.node.source]
        if node.operation == "mean":
            values = source.apply("GlobalAveragePool")
        elif node.operation == "gate":
            values = source * maps[node.other]
        else:
            values = _activate(_convolve(layer, network.layers[node.source], source), node.activation)
            if node.other >= 0:
                is_coarser = network.strides[node.other] > network.strides[index]
                values += _doubled(maps[node.other], values) if is_coarser else maps[node.other]
        if node.operation != "output" and node.activation != "hard_sigmoid":
            values = _clip(values, layer)
        maps.append(values)
    return [maps[index] for index in network.outputs]


def _convolve(layer: Layer, source_layer: Layer, source: Tensor) -> Tensor:
    node, (weights, bias) = layer.node, map(source.graph.local, real_weights(layer, source_layer))
    return source.apply(
        "Conv",
        weights,
        bias,
        group=node.channels if node.operation == "depthwise" else 1,
        kernel_shape=[node.kernel] * 2,
        pads=[node.kernel // 2] * 4,
        strides=[node.stride] * 2,
    )


def _activate(values: Tensor, activation: str) -> Tensor:
    if activation == "hard_swish":
        return values * values.apply("HardSigmoid", alpha=1 / 6, beta=0.5)
    if activation == "hard_sigmoid":  # OpenCV would take a HardSigmoid before a gate for a hard swish
        return (values * (1 / 6) + 0.5).clip(0, 1)
    return values.apply("Relu") if activation == "relu" else values


def _clip(values: Tensor, layer: Layer) -> Tensor:
    """Limit each channel to what its seven bits hold: the later layers were trained on that."""
    low = (-layer.scale * layer.zero_point)[:, None, None]
    values = values.minimum(low + LARGEST_VALUE * layer.scale[:, None, None])
    return values.maximum(low) if layer.node.activation == "linear" else values


def _doubled(coarse: Tensor, fine: Tensor) -> Tensor:
    """Repeat each cell 2x2. Where the input's size may vary, a side may then be one cell too long."""
    settings = {"mode": "nearest", "coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    doubled = coarse.apply("Resize", np.empty(0), [1, 1, 2, 2], dtype=None, **settings)
    return doubled if coarse.graph.is_static else coarse.graph.add("Slice", doubled, [0] * 4, fine.shape)
