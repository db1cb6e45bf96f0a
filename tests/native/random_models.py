"""Seeded models and frames of awkward sizes. Untrained trees pass windows everywhere, which tests the most."""

import numpy as np

from edge_runtime.model import Model
from edge_runtime.model.boost import NEVER, BoostModel, Cascade, Effort, Layer, Verifier


def random_frame(rng, width, height):
    """Blocks of colour with noise: flat parts, weak edges and saturated ones."""
    blocks = rng.integers(-40, 296, (height // 7 + 1, width // 9 + 1, 3)).repeat(7, axis=0).repeat(9, axis=1)
    return (blocks[:height, :width] + rng.integers(-12, 13, (height, width, 3))).clip(0, 255).astype(np.uint8)


def random_cascade(rng, classes, columns, rows, trees=16):
    cells = rng.integers(0, (rows + 2, columns + 2, 10), (trees, 4, 2, 3)).astype(np.uint8)
    leaves = rng.integers(-31, 32, (trees, 16))
    leaves = (leaves - leaves.mean(axis=1, keepdims=True)).clip(-31, 31).astype(np.int8)
    rejection = (np.linspace(0, 105, trees // 4) + np.array([[15], [5], [0]])).astype(np.int16)
    thresholds, smallest = rng.integers(-9, 10, (trees, 4)).astype(np.int8), np.array([30, 24, 17], np.float32)
    return Cascade(classes, columns, rows, cells, thresholds, leaves, rejection, smallest)


def random_verifier(rng, classes):
    def layer(shape, stride, shift):
        weights = rng.integers(-127, 128, shape)
        weights = (weights - weights.mean(axis=(1, 2, 3), keepdims=True)).clip(-127, 127).astype(np.int8)
        return Layer(weights, rng.integers(-9000, 9000, shape[0]).astype(np.int32), stride, shift)

    return Verifier(
        5, 7, 1, (layer((32, 3, 3, 10), 2, 9), layer((64, 2, 2, 32), 1, 9), layer((classes + 4, 3, 2, 64), 1, 5))
    )


def random_model(seed=0):
    rng = np.random.default_rng(seed)
    cascades = random_cascade(rng, (0,), 5, 8), random_cascade(rng, (1, 2), 7, 6), random_cascade(rng, (1, 2), 13, 3)
    fusion = np.tile(np.array([0.25, 0.75, 0.5, -1], np.float32), (3, 1))
    efforts = Effort(3, 9, NEVER, fusion), Effort(2, 200, 1024, fusion), Effort(1, 200, -NEVER, fusion)
    return Model(("a", "b", "c"), ("boost",), boost=BoostModel(cascades, random_verifier(rng, 3), efforts, 100.0))
