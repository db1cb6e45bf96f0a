"""The graph that is trained: a backbone, and on it a top-down pyramid with a small head at each stride."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.network import INPUT_CHANNELS, Layer, Node, map_strides, real_weights

# Channels of the pyramid, by stride. Finer maps have four times the cells, so width costs most there.
WIDTHS = {32: 128, 16: 96, 8: 48}
# The input's real values are about -1 to 1, and a mid grey is 0.
INPUT = Layer(
    Node("input", INPUT_CHANNELS), np.full(INPUT_CHANNELS, 1 / 64, np.float32), np.array([58, 64, 64, 0], np.uint8)
)


@dataclass(frozen=True, eq=False)
class FloatLayer:
    """A node with real weights. Where it needs some and has none, training starts it at random."""

    node: Node
    weights: NDArray[np.float32] | None = None  # (channels, inputs, kernel, kernel)
    bias: NDArray[np.float32] | None = None  # (channels,)


@dataclass(frozen=True, eq=False)
class Start:
    """Where training starts. The first layers are `frozen`: they stay int8, and run on the runtime's own kernels."""

    frozen: tuple[Layer, ...]
    tuned: tuple[FloatLayer, ...]

    @property
    def nodes(self) -> list[Node]:
        """Of all layers."""
        return [layer.node for layer in self.frozen] + [layer.node for layer in self.tuned]

    @property
    def feeds(self) -> list[int]:
        """The frozen maps that tuned layers read."""
        read = {index for layer in self.tuned for index in (layer.node.source, layer.node.other)}
        return sorted(index for index in read if 0 <= index < len(self.frozen))


def to_float(layers: Sequence[Layer]) -> list[FloatLayer]:
    """Return an int8 graph with the real weights that it stands for."""
    return [
        FloatLayer(layer.node, *(() if layer.weights is None else real_weights(layer, layers[layer.node.source])))
        for layer in layers
    ]


def stage_ends(nodes: Sequence[Node]) -> dict[int, int]:
    """Return the backbone's last map at each stride. After the backbone must come the coarsest level."""
    strides = map_strides(nodes)
    if outputs := [index for index, node in enumerate(nodes) if node.operation == "output"]:
        coarsest = strides[outputs[0]]
        strides = strides[: outputs[0] - len(_level(0, -1, 0, coarsest, 1)) + 1]
    return {stride: index for index, stride in enumerate(strides) if stride}


def add_heads(backbone: Sequence[FloatLayer], classes: int) -> list[FloatLayer]:
    """Return a backbone with fresh heads at every stride of WIDTHS, the coarsest first."""
    layers, ends, above = list(backbone), stage_ends([layer.node for layer in backbone]), -1
    for stride in WIDTHS:
        layers += map(FloatLayer, _level(ends[stride], above, len(layers), stride, classes))
        above = len(layers) - 4
    return layers


def _level(feed: int, above: int, first: int, stride: int, classes: int) -> list[Node]:
    """One level, whose layers start at index `first`: a lateral sum, an inverted residual block, and the head."""
    width, kernel = WIDTHS[stride], 5 if stride > 8 else 3
    nodes = [Node("convolution", width, above)] if above >= 0 else []
    at = first + len(nodes)
    return [
        *nodes,
        Node("convolution", width, feed, first if nodes else -1),
        Node("convolution", 2 * width, at, activation="relu"),
        Node("depthwise", 2 * width, at + 1, kernel=kernel, activation="relu"),
        Node("convolution", width, at + 2, at),
        Node("depthwise", width, at + 3, kernel=kernel),
        Node("convolution", 2 * width, at + 4, activation="relu"),
        Node("output", classes + 4, at + 5),
    ]


def keep_strides(layers: Sequence[FloatLayer], wanted: Sequence[int]) -> list[FloatLayer]:
    """Return the graph with only the outputs at some strides, and only the layers that those need."""
    strides, coarsest = map_strides([layer.node for layer in layers]), max(wanted)
    nodes = [
        replace(layer.node, other=-1) if strides[layer.node.other] > coarsest and layer.node.other >= 0 else layer.node
        for layer in layers
    ]
    needed = {index for index, node in enumerate(nodes) if node.operation == "output" and strides[index] in wanted}
    for index in reversed(range(len(nodes))):
        if index in needed:
            needed |= {nodes[index].source, nodes[index].other}
    new = {old: index for index, old in enumerate(sorted(needed | {-1}), -1)}
    return [
        replace(layers[old], node=replace(nodes[old], source=new[nodes[old].source], other=new[nodes[old].other]))
        for old in sorted(needed - {-1})
    ]


def with_classes(layers: Sequence[FloatLayer], known: Sequence[str], wanted: Sequence[str]) -> list[FloatLayer]:
    """Return a trained graph for other classes. One that it knows keeps its weights; any other starts at their mean."""
    mixing = np.zeros((len(wanted) + 4, len(known) + 4), np.float32)
    mixing[-4:, -4:] = np.eye(4)
    names = [name.casefold() for name in known]
    for row, name in enumerate(name.casefold() for name in wanted):
        mixing[row, : len(known)] = np.arange(len(known)) == names.index(name) if name in names else 1 / len(known)

    def change(layer: FloatLayer) -> FloatLayer:
        assert layer.weights is not None and layer.bias is not None
        node = replace(layer.node, channels=len(mixing))
        return FloatLayer(node, np.tensordot(mixing, layer.weights, 1), mixing @ layer.bias)

    return [change(layer) if layer.node.operation == "output" else layer for layer in layers]
