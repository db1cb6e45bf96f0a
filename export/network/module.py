"""The graph in PyTorch: one function that computes it, and the parameters behind its tuned layers."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import TypeAlias

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from edge_runtime.model.network import WEIGHTED, Node

from .convolution import convolve
from .graph import FloatLayer, Start

Maps: TypeAlias = dict[int, Tensor]  # (pictures, channels, rows, columns), by layer
# Gives a weighted layer's sums, from its index and its source.
Convolver: TypeAlias = Callable[[int, Tensor], Tensor]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda values: values,
    "relu": functional.relu_,
    "hard_swish": functional.hardswish,
    "hard_sigmoid": functional.hardsigmoid,
}
_EPSILON = 1e-3
# Of a layer's mean variance, added to each channel's. Else one that is silent at first could get a huge gain.
_VARIANCE_FLOOR = 0.05
_FIRST_LOGIT = -4.5


def compute(nodes: Sequence[Node], feeds: Maps, convolver: Convolver, first: int) -> Iterator[tuple[int, Tensor]]:
    """Yield the index and map of each layer from `first` on. Maps are dropped once nothing reads them."""
    maps = dict(feeds)
    last_use = {read: index for index, node in enumerate(nodes) for read in (node.source, node.other)}
    for index, node in enumerate(nodes[first:], first):
        source = maps[node.source]
        if node.operation == "mean":
            values = source.mean((2, 3), keepdim=True)
        elif node.operation == "gate":
            values = source * maps[node.other]
        else:
            values = _ACTIVATIONS[node.activation](convolver(index, source))
            if node.other >= 0:
                other = maps[node.other]
                if other.shape != values.shape:
                    other = functional.interpolate(other, scale_factor=2)[:, :, : values.shape[2], : values.shape[3]]
                values = values + other
        maps = {read: kept for read, kept in maps.items() if last_use.get(read, 0) > index} | {index: values}
        yield index, values


class Filter(nn.Module):
    """One layer's weights, as unit-length filters and the mean and spread of what they give.

    So one learning rate suits every layer. With a batch norm those statistics follow the batches; without, they are
    fixed at the start, which needs no pass over the maps and lets a batch be cut up in any way.
    """

    centre: Tensor
    spread: Tensor

    def __init__(self, layer: FloatLayer, source: Tensor, has_batch_norm: bool, generator: torch.Generator) -> None:
        super().__init__()
        node = self.node = layer.node
        inputs = 1 if node.operation == "depthwise" else source.shape[1]
        if layer.weights is None:
            weights = torch.randn(node.channels, inputs, node.kernel, node.kernel, generator=generator)
        else:
            weights = torch.from_numpy(layer.weights)
        length = weights.flatten(1).norm(dim=1).clamp(min=1e-8)
        self.direction = nn.Parameter(weights / length[:, None, None, None])
        variance, mean = torch.var_mean(convolve(node, source, self.direction.detach()), (0, 2, 3))
        is_normalised = has_batch_norm and node.operation != "output" and source.shape[2:] != (1, 1)
        self.register_buffer(
            "spread", (variance + _EPSILON + (not is_normalised) * _VARIANCE_FLOOR * variance.mean()).sqrt()
        )
        self.register_buffer(
            "centre", source.mean((0, 2, 3)).reshape((-1, 1, 1, 1) if node.operation == "depthwise" else (-1, 1, 1))
        )
        self.norm = nn.BatchNorm2d(node.channels, _EPSILON, 0.05, affine=False) if is_normalised else None
        if self.norm is not None:
            self.norm.running_mean, self.norm.running_var = mean.clone(), variance
        if layer.bias is None:  # what is added to another map, and what is put out, starts small
            gain = torch.full_like(mean, 0.2 if node.other >= 0 or node.operation == "output" else 1)
            shift = _FIRST_LOGIT * (torch.arange(node.channels) < node.channels - 4) * (node.operation == "output")
        else:
            gain = length * self.spread
            shift = torch.from_numpy(layer.bias) + length * self._offset().detach()
        self.gain, self.shift = nn.Parameter(gain), nn.Parameter(shift)

    def _offset(self) -> Tensor:
        if self.norm is not None and self.norm.running_mean is not None:
            return self.norm.running_mean
        return (self.direction * self.centre).sum((1, 2, 3))

    def folded(self) -> tuple[Tensor, Tensor]:
        """Return plain weights and a bias."""
        spread = self.spread
        if self.norm is not None and self.norm.running_var is not None:
            spread = (self.norm.running_var + _EPSILON).sqrt()
        factor = self.gain / spread
        return self.direction * factor[:, None, None, None], self.shift - factor * self._offset()

    def forward(self, source: Tensor) -> Tensor:
        """Return the layer's sums."""
        if (norm := self.norm) is None:
            return convolve(self.node, source, *self.folded())
        sums = convolve(self.node, source, self.direction)
        return functional.batch_norm(
            sums, norm.running_mean, norm.running_var, self.gain, self.shift, True, 0.05, _EPSILON
        )


class TunedLayers(nn.Module):
    """The layers that training changes. At first they compute just what the start does."""

    def __init__(self, start: Start, feeds: Maps, has_batch_norm: bool, seed: int) -> None:
        super().__init__()
        self.nodes, self.first = start.nodes, len(start.frozen)
        self.weighted = [
            index for index, node in enumerate(self.nodes) if index >= self.first and node.operation in WEIGHTED
        ]
        self.filters: dict[int, Filter] = {}
        generator = torch.Generator().manual_seed(seed)

        def begin(index: int, source: Tensor) -> Tensor:
            self.filters[index] = Filter(start.tuned[index - self.first], source, has_batch_norm, generator)
            return convolve(self.nodes[index], source, *self.filters[index].folded())

        with torch.no_grad():
            for _ in compute(self.nodes, feeds, begin, self.first):
                pass
        self.registered = nn.ModuleList(self.filters.values())

    def folded(self) -> list[Tensor]:
        """Return the weights and the bias of each weighted layer in turn."""
        return [part for index in self.weighted for part in self.filters[index].folded()]

    def with_weights(self, folded: Sequence[Tensor]) -> Convolver:
        """Return the convolver for what `folded` gave."""
        pairs = {index: folded[2 * place : 2 * place + 2] for place, index in enumerate(self.weighted)}
        return lambda index, source: convolve(self.nodes[index], source, *pairs[index])

    def forward(self, feeds: Maps, convolver: Convolver | None = None) -> list[Tensor]:
        """Return the output maps, by default from the parameters themselves."""
        maps = compute(self.nodes, feeds, convolver or (lambda index, source: self.filters[index](source)), self.first)
        return [values for index, values in maps if self.nodes[index].operation == "output"]

    def float_layers(self, folded: Sequence[Tensor]) -> tuple[FloatLayer, ...]:
        """Return the tuned layers with what `folded` gave."""
        arrays = iter(np.ascontiguousarray(part.detach().cpu().numpy()) for part in folded)
        return tuple(
            FloatLayer(node, next(arrays), next(arrays)) if node.operation in WEIGHTED else FloatLayer(node)
            for node in self.nodes[self.first :]
        )
