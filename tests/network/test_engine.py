"""Each layer of the int8 engine against real arithmetic, and each back end against the others."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from random_network import random_network

from edge_runtime.model.network import real_weights
from edge_runtime.native import back_ends, kernels
from edge_runtime.network.lowering import lower_network

LAYERS = random_network(classes=33).layers
EVERY_LAYER = range(len(LAYERS))
SIZES = [(1, 1), (2, 35), (37, 23), (64, 48), (75, 70)]
ACTIVATIONS = {
    "linear": lambda x: x,
    "relu": lambda x: np.maximum(x, 0),
    "hard_sigmoid": lambda x: np.clip(x / 6 + 0.5, 0, 1),
    "hard_swish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
}


def run(back_end, columns, rows, kept=EVERY_LAYER):
    plan = kernels("graph", back_end).Graph(lower_network(LAYERS), kept).plan(columns, rows)
    memory = np.random.default_rng(len(back_end)).integers(0, 256, plan.memory_bytes, np.uint8)
    plan.view(memory, 0)[:] = np.random.default_rng(columns).integers(0, 128, (rows, columns, 4))
    plan.run(memory)
    return [plan.view(memory, index).copy() for index in range(len(LAYERS))], plan.memory_bytes


def real_layer(layer, real):
    node, source = layer.node, real[layer.node.source]
    if node.operation == "mean":
        return source.mean(axis=(0, 1), keepdims=True)
    if node.operation == "gate":
        return source * real[node.other]
    weights, bias = real_weights(layer, LAYERS[node.source])
    padded = np.pad(source, [(node.kernel // 2,) * 2] * 2 + [(0, 0)])
    patches = sliding_window_view(padded, (node.kernel,) * 2, (0, 1))[:: node.stride, :: node.stride]
    formula = "yxchw,cihw->yxc" if node.operation == "depthwise" else "yxihw,cihw->yxc"
    values = ACTIVATIONS[node.activation](np.einsum(formula, patches, weights) + bias)
    if node.other >= 0:
        other = real[node.other]
        other = other if other.shape == values.shape else other.repeat(2, 0).repeat(2, 1)
        values += other[: len(values), : values.shape[1]]
    return values


@pytest.mark.parametrize(("columns", "rows"), SIZES)
def test_every_layer_is_its_real_value_rounded(columns, rows):
    maps, _ = run(back_ends()[0], columns, rows)
    real = [(values - layer.zero_point.astype(float)) * layer.scale for values, layer in zip(maps, LAYERS, strict=True)]
    for values, layer in zip(maps[1:], LAYERS[1:], strict=True):
        expected = real_layer(layer, real) / layer.scale + layer.zero_point
        if layer.node.operation == "output":
            np.testing.assert_allclose(values, expected, atol=0.1)
        else:
            np.testing.assert_allclose(values, expected.clip(0, 127), atol=0.85, err_msg=str(layer.node))
            assert columns < 37 or len(np.unique(values)) > 8


@pytest.mark.parametrize("back_end", back_ends()[:-1])
@pytest.mark.parametrize(("columns", "rows"), SIZES)
def test_back_ends_give_the_same_bits(back_end, columns, rows):
    for own, portable in zip(run(back_end, columns, rows)[0], run("portable", columns, rows)[0], strict=True):
        np.testing.assert_array_equal(own, portable)


def test_maps_that_share_memory_give_the_same_outputs():
    (apart, apart_bytes), (shared, shared_bytes) = run(back_ends()[0], 75, 70), run(back_ends()[0], 75, 70, ())
    assert shared_bytes < apart_bytes
    for index in (13, 15):
        np.testing.assert_array_equal(shared[index], apart[index])


def test_too_little_memory_is_refused():
    plan = kernels("graph").Graph(lower_network(LAYERS)).plan(32, 32)
    with pytest.raises(ValueError, match="needs"):
        plan.run(np.zeros(plan.memory_bytes - 1, np.uint8))
