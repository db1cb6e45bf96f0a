"""Takes out what small objects have no use for: squeeze-and-excite, and the backbone's wide last blocks.

The gates take a fifth of the time to train. The wide blocks, which know whole objects, take as much again.
"""

from __future__ import annotations

from dataclasses import replace

import torch
from torch import Tensor

from edge_runtime.model.network import map_strides

from .graph import FloatLayer, Start, keep_strides, stage_ends
from .module import Maps, TunedLayers, compute

_RIDGE = 1e-3  # of the inputs' mean variance


def prune(start: Start, feeds: Maps) -> Start:
    """Return a smaller graph that gives about the same on `feeds`, a batch of the frozen maps."""
    nodes, first, strides = start.nodes, len(start.frozen), map_strides(start.nodes)
    module = TunedLayers(start, feeds, False, 0)
    last = max(stage_ends(nodes).values())
    block_ends = [
        index
        for index, node in enumerate(nodes[: last + 1])
        if strides[index] == strides[last] and node.operation == "convolution" and node.activation == "linear"
    ]
    cut = max(index for index in block_ends if nodes[index].channels == nodes[block_ends[0]].channels)
    needed = {cut, last + 1} | {node.other for node in nodes if node.operation == "gate"}
    with torch.no_grad():
        computed = compute(nodes, feeds, module.with_weights(module.folded()), first)
        maps = {index: values for index, values in computed if index in needed}

    layers = [*map(FloatLayer, nodes[:first]), *start.tuned]
    for index, layer in enumerate(start.tuned, first):
        if (gate := nodes[layer.node.source]).operation == "gate" and layer.weights is not None:
            mean = maps[gate.other].mean((0, 2, 3)).numpy()[:, None, None]
            layers[index] = FloatLayer(replace(layer.node, source=gate.source), layer.weights * mean, layer.bias)
    lateral = replace(nodes[last + 1], source=cut)
    fitted = () if layers[last + 1].weights is None else _least_squares(maps[cut], maps[last + 1])
    layers[last + 1] = FloatLayer(lateral, *(part.float().contiguous().numpy() for part in fitted))
    outputs = [stride for node, stride in zip(nodes, strides, strict=True) if node.operation == "output"]
    return replace(start, tuned=tuple(keep_strides(layers, outputs)[first:]))


def _least_squares(source: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor]:
    """Return the weights and bias of the 1x1 convolution that best makes one map from another."""
    inputs, outputs = (values.permute(0, 2, 3, 1).flatten(0, 2).double() for values in (source, wanted))
    centred = inputs - inputs.mean(0)
    gram = centred.T @ centred
    gram += (_RIDGE * gram.diagonal().mean() + 1e-9) * torch.eye(len(gram))
    weights = torch.linalg.solve(gram, centred.T @ outputs).T
    return weights[:, :, None, None], outputs.mean(0) - weights @ inputs.mean(0)
