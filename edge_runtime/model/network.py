"""The network stage: a graph of int8 layers that scores every cell of a frame, and gives each a box.

This one description drives the kernels, the trainer's PyTorch module and the ONNX export. Layer i's map is named i. A
map holds whole numbers q in 0..127 that stand for (q - zero_point) * scale, with a pair for each channel: seven bits
are what every instruction set multiplies without overflow.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..stages import EFFORTS
from .checks import check_array, check_number, require
from .operations import ACTIVATIONS, OPERATIONS

if TYPE_CHECKING:
    from numpy.typing import NDArray

WEIGHTED = ("convolution", "depthwise", "output")
INPUT_CHANNELS = 4
LARGEST_VALUE = 127
MOST_LAYERS = 512
MOST_CHANNELS = 2048
LARGEST_STRIDE = 32


@dataclass(frozen=True)
class Node:
    """A layer's place in the graph, and its shape."""

    operation: str
    channels: int
    source: int = -1
    other: int = -1
    kernel: int = 1
    stride: int = 1
    activation: str = "linear"

    def __post_init__(self) -> None:
        require(self.operation in OPERATIONS, f"there is no operation {self.operation!r:.60}")
        require(self.activation in ACTIVATIONS, f"there is no activation {self.activation!r:.60}")
        check_number("a layer's channels", self.channels, 1, MOST_CHANNELS)
        require(self.channels % 8 == 0 or self.operation in ("input", "output"), "channels must be a multiple of 8")
        is_spatial = self.operation in ("convolution", "depthwise")
        require(self.kernel in ((1, 3, 5, 7) if is_spatial else (1,)), f"a kernel cannot be {self.kernel} wide")
        require(self.stride in ((1, 2) if is_spatial else (1,)), f"a layer's stride cannot be {self.stride}")
        require(self.activation == "linear" or (is_spatial and self.other < 0), "this layer cannot have an activation")


@dataclass(frozen=True, eq=False)
class Layer:
    """A node with its numbers. Before the activation, a channel's real value is (weights . q + bias) * step."""

    node: Node
    scale: NDArray[np.float32]  # (channels,); equal to `step` in an output layer
    zero_point: NDArray[np.uint8]  # (channels,)
    weights: NDArray[np.int8] | None = None  # (channels, kernel, kernel, inputs); inputs is 1 if depthwise
    bias: NDArray[np.int32] | None = None  # (channels,), with the source's zero points folded in
    step: NDArray[np.float32] | None = None  # (channels,)

    def __post_init__(self) -> None:
        node, shape = self.node, (self.node.channels,)
        check_array("scale", self.scale, np.float32, shape, 1e-12, 1e6)
        check_array("zero_point", self.zero_point, np.uint8, shape, high=LARGEST_VALUE * (node.activation != "relu"))
        if node.operation in WEIGHTED:
            check_array("weights", self.weights, np.int8, (node.channels, node.kernel, node.kernel, None), -127)
            check_array("bias", self.bias, np.int32, shape, -(2**29), 2**29)
            check_array("step", self.step, np.float32, shape, 1e-12, 1e6)


@dataclass(frozen=True, eq=False)
class NetworkModel:
    """The graph, and the sizes at which it sees a frame. Sizes are square roots of areas, in pixels."""

    layers: tuple[Layer, ...]
    input_sizes: tuple[float, ...]  # by effort, for a picture of the training size
    picture_size: float  # of a typical training picture
    smallest: float  # object that it finds, in its input
    fits_frame: bool  # whether a larger frame is shrunk to the input size too, or searched at the training scale
    # Beside boost: the weights of its logit, of this one, and of 1.
    fusion: tuple[float, float, float] = (0.5, 0.5, 0.0)
    most_zoom: float = 2.0  # by which a smaller frame is enlarged, unless the training pictures needed more

    def __post_init__(self) -> None:
        require(1 < len(self.layers) <= MOST_LAYERS, f"the network must have 2 to {MOST_LAYERS} layers")
        require(self.layers[0].node == Node("input", INPUT_CHANNELS), "the network must begin with its input")
        for index, layer in enumerate(self.layers[1:], 1):
            require(0 <= layer.node.source < index and -1 <= layer.node.other < index, "a layer reads a later one")
        for index in range(1, len(self.layers)):
            self._check_links(index)
        widths = {self.layers[index].node.channels for index in self.outputs}
        require(len(widths) == 1 and min(widths) > 4, "the network's outputs must give the same classes")
        require(len(self.input_sizes) == len(EFFORTS), f"the network must have {len(EFFORTS)} input sizes")
        for size in self.input_sizes:
            check_number("an input size", size, 16.0, 16384.0)
        check_number("picture_size", self.picture_size, 1.0, 1e6)
        check_number("the network's smallest object", self.smallest, 1.0, 16384.0)
        check_number("most_zoom", self.most_zoom, 1.0, 4.0)
        for weight in self.fusion:
            check_number("a weight of the fusion", weight, -1e4, 1e4)

    def _check_links(self, index: int) -> None:
        layer, strides = self.layers[index], self.strides
        node, source, other = layer.node, self.layers[layer.node.source].node, self.layers[layer.node.other]
        problem = f"layer {index} does not fit the layers that it reads"
        require(node.operation != "input" and source.operation != "output", problem)
        require(strides[index] <= LARGEST_STRIDE and (strides[index] or node.operation != "output"), problem)
        require(node.operation in ("convolution", "output") or node.channels == source.channels, problem)
        if node.operation in WEIGHTED and layer.weights is not None:
            require(layer.weights.shape[3] == (1 if node.operation == "depthwise" else source.channels), problem)
        require(
            node.other >= 0 if node.operation == "gate" else node.other < 0 or node.operation == "convolution", problem
        )
        if node.other < 0:
            return
        require(other.node.channels == node.channels and other.node.operation != "output", problem)
        if node.operation == "gate":
            require(strides[node.other] == 0 and not other.zero_point.any(), problem)
        else:
            require(strides[node.other] in (strides[index], 2 * strides[index]), problem)

    @cached_property
    def strides(self) -> list[int]:
        """By layer, as `map_strides` gives them."""
        return map_strides([layer.node for layer in self.layers])

    @cached_property
    def outputs(self) -> list[int]:
        """The output layers."""
        return [index for index, layer in enumerate(self.layers) if layer.node.operation == "output"]

    @property
    def class_count(self) -> int:
        """How many classes it scores."""
        return self.layers[self.outputs[0]].node.channels - 4


def map_strides(nodes: Sequence[Node]) -> list[int]:
    """Return the input pixels along a side of each map's cells; 0 for a map of one pixel that sums up the input."""
    strides: list[int] = []
    for node in nodes:
        strides.append(1 if node.source < 0 else strides[node.source] * node.stride * (node.operation != "mean"))
    return strides


def real_weights(layer: Layer, source: Layer) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Return a layer's (channels, inputs, kernel, kernel) weights, and its bias, on its source's real values."""
    assert layer.weights is not None and layer.bias is not None and layer.step is not None
    shape = (-1, 1, 1, 1) if layer.node.operation == "depthwise" else (-1,)
    weights, step = layer.weights.astype(np.float64), layer.step.astype(np.float64)
    bias = (layer.bias + (weights * source.zero_point.reshape(shape)).sum(axis=(1, 2, 3))) * step
    weights *= step[:, None, None, None] / source.scale.reshape(shape)
    return weights.transpose(0, 3, 1, 2).astype(np.float32, order="C"), bias.astype(np.float32)


def edge_distances(raw):  # type: ignore[no-untyped-def]
    """Turn outputs, as arrays or tensors, into strides from a cell's centre to the left, top, right and bottom edges.

    The fourth power keeps errors nearly relative, as an exponential would, and is the same on every CPU.
    """
    base = (1 + raw * 0.25).clip(0, None)
    return 2 * (base * base) * (base * base) - 0.5
