"""The verifier in floating point: a plain stack of convolutions, its gradients, its optimiser and its rounding."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from edge_export.muon import MOMENTUM, muon_step
from edge_runtime.model.boost import OUTPUT_UNIT, Layer
from edge_runtime.native import kernels

Floats = NDArray[np.float32]
WEIGHT_DECAY = 0.12  # more resists overfitting on small sets, and underfits large ones
ADAM_FRACTION = 0.15  # of the learning rate


class ConvNet:
    """Weights are (outputs, rows, columns, inputs), as in Layer. Every layer but the last is rectified."""

    def __init__(
        self, crops: NDArray[np.uint8], plan: Sequence[tuple[int, int, int]], outputs: int, rng: np.random.Generator
    ) -> None:
        """`plan` lists (outputs, kernel side, stride), with side 0 for the whole map. `crops` set the input's scale."""
        _, rows, columns, depth = crops.shape
        self.mean = crops.mean(axis=(0, 1, 2), dtype=np.float64).astype(np.float32)
        self.gain = (1 / (crops[:2000].std(axis=(0, 1, 2)) + 4)).astype(np.float32)
        self._row_mean, self._row_gain = np.tile(self.mean, columns), np.tile(self.gain, columns)
        self.weights: list[Floats] = []
        self.strides = [stride for _, _, stride in plan] + [1]
        for width, side, stride in [*plan, (outputs, 0, 1)]:
            high, wide = (side, side) if side else (rows, columns)
            spread = math.sqrt(2 / (high * wide * depth))
            self.weights.append(rng.normal(0, spread, (width, high, wide, depth)).astype(np.float32))
            rows, columns, depth = (rows - high) // stride + 1, (columns - wide) // stride + 1, width
        self.weights[-1] *= 0.1
        self.biases = [np.zeros(len(weights), np.float32) for weights in self.weights]
        self._momenta = [np.zeros_like(values) for values in self.weights + self.biases]
        self._squares = [np.zeros_like(values) for values in self.weights + self.biases]

    def forward(self, crops: NDArray[np.uint8]) -> tuple[list[Floats], list[Floats]]:
        """Return the input and every layer's (n, rows, columns, outputs) output, and the patches that each read."""
        scaled = crops.reshape(-1, len(self._row_mean)).astype(np.float32)
        scaled -= self._row_mean
        scaled *= self._row_gain
        maps, patches = [scaled.reshape(crops.shape)], []
        for weights, bias, stride in zip(self.weights, self.biases, self.strides, strict=True):
            unfolded = kernels("boosting").unfold(maps[-1], weights.shape[1], weights.shape[2], stride)
            patches.append(unfolded.reshape(-1, unfolded.shape[-1]))
            out = patches[-1] @ weights.reshape(len(weights), -1).T
            out += bias
            if weights is not self.weights[-1]:
                np.maximum(out, 0, out=out)
            maps.append(out.reshape(*unfolded.shape[:3], -1))
        return maps, patches

    def gradients(self, crops: NDArray[np.uint8], loss_gradient: Callable[[Floats], Floats]) -> list[Floats]:
        """Return the gradients of the weights, then of the biases. `loss_gradient` takes the (n, outputs) outputs."""
        maps, patches = self.forward(crops)
        error = loss_gradient(maps[-1].reshape(len(crops), -1))
        of_weights, of_biases = [], []
        for index in reversed(range(len(self.weights))):
            weights = self.weights[index]
            error = error.reshape(-1, len(weights))
            of_weights.append((error.T @ patches[index]).reshape(weights.shape))
            of_biases.append(np.ones(len(error), np.float32) @ error)
            if index:
                spread = (error @ weights.reshape(len(weights), -1)).reshape(*maps[index + 1].shape[:3], -1)
                error = kernels("boosting").fold(spread, maps[index], weights.shape[1], self.strides[index])
        return of_weights[::-1] + of_biases[::-1]

    def update(self, index: int, gradient: Floats, rate: float) -> None:
        """Step an array that `gradients` lists: by Muon if hidden, which halves the examples needed, else by Adam."""
        values, momentum = (self.weights + self.biases)[index], self._momenta[index]
        if index < len(self.weights) - 1:
            values *= 1 - rate * WEIGHT_DECAY
            values -= rate * muon_step(gradient, momentum)
        else:
            momentum += (1 - MOMENTUM) * (gradient - momentum)
            squares = self._squares[index]
            squares += 0.02 * (gradient**2 - squares)
            values -= ADAM_FRACTION * rate * momentum / (np.sqrt(squares) + 1e-6)

    def rounded(self, crops: NDArray[np.uint8]) -> tuple[Layer, ...]:
        """Return integer layers, with each channel scaled so that its activity on `crops` fills seven bits."""
        maps, _ = self.forward(crops)
        per_input, layers = 1 / self.gain.astype(float), []  # integer steps per unit of each float input
        for index, (weights, bias) in enumerate(zip(self.weights, self.biases, strict=True)):
            scaled = weights / per_input
            finest = 127 / np.maximum(np.abs(scaled).max(axis=(1, 2, 3)), 1e-6)
            if weights is self.weights[-1]:
                wanted = np.full(len(weights), float(OUTPUT_UNIT))
                # Outputs are finer than sums of whole weights need to be, so this may use no shift at all.
                shift = max(0, math.floor(np.log2(finest / wanted).min()))
            else:
                peaks = np.quantile(maps[index + 1].reshape(-1, len(weights)), 0.9995, axis=0)
                wanted = 127 / np.maximum(peaks, 0.25 * np.median(peaks) + 1e-3)
                shift = int(np.clip(np.floor(np.quantile(np.log2(finest / wanted), 0.25)), 0, 24))
            per_output = np.minimum(finest, wanted * 2.0**shift)
            whole = np.rint(scaled * per_output[:, None, None, None])
            offset = bias * per_output + 2**shift // 2
            if index == 0:
                offset -= whole.sum(axis=(1, 2)) @ self.mean
            offset = np.rint(offset).clip(-(2**29), 2**29).astype(np.int32)
            layers.append(Layer(whole.astype(np.int8), offset, self.strides[index], shift))
            per_input = per_output / 2.0**shift
        return tuple(layers)
