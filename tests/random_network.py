"""Small random networks that use every operation, made without PyTorch."""

import numpy as np

from edge_runtime.model.network import WEIGHTED, Layer, NetworkModel, Node


def nodes(classes):
    return [
        Node("input", 4),
        Node("convolution", 16, 0, kernel=3, stride=2, activation="hard_swish"),
        Node("depthwise", 16, 1, kernel=3, activation="relu"),
        Node("convolution", 16, 2, 1),
        Node("convolution", 72, 3, activation="relu"),
        Node("depthwise", 72, 4, kernel=5, stride=2, activation="hard_swish"),
        Node("mean", 72, 5),
        Node("convolution", 24, 6, activation="relu"),
        Node("convolution", 72, 7, activation="hard_sigmoid"),
        Node("gate", 72, 5, 8),
        Node("convolution", 40, 9, kernel=3, stride=2, activation="relu"),
        Node("depthwise", 40, 10, kernel=7, stride=2),
        Node("convolution", 136, 11),
        Node("output", classes + 4, 12),
        Node("convolution", 136, 10, 12),
        Node("output", classes + 4, 14),
    ]


def random_network(classes=2, seed=0, input_size=96.0, fits_frame=True):
    """Weights keep each map within about -2 to 2, which its grid covers."""
    rng, layers = np.random.default_rng(seed), []
    for node in nodes(classes):
        scale = rng.uniform(0.02, 0.04, node.channels).astype(np.float32)
        zero_point = rng.integers(50, 78, node.channels).astype(np.uint8)
        if node.activation in ("relu", "hard_sigmoid"):
            zero_point[:] = 0
        if node.activation == "hard_sigmoid":
            scale[:] = 1 / 127
        if node.operation not in WEIGHTED:
            layers.append(Layer(node, scale, zero_point))
            continue
        source, is_depthwise = layers[node.source], node.operation == "depthwise"
        shape = (node.channels, node.kernel, node.kernel, 1 if is_depthwise else source.node.channels)
        most = 250 // node.kernel**2 if is_depthwise else 127
        weights = rng.integers(-most, most, shape, endpoint=True).astype(np.int8)
        step = (rng.uniform(0.03, 0.06, node.channels) / most / np.sqrt(weights[0].size)).astype(np.float32)
        zeros = source.zero_point.astype(int).reshape((-1, 1, 1, 1) if is_depthwise else -1)
        bias = rng.normal(0, 0.3, node.channels) / step - (weights * zeros).sum(axis=(1, 2, 3))
        if node.operation == "output":
            scale, zero_point = step, zero_point * 0
        layers.append(Layer(node, scale, zero_point, weights, bias.astype(np.int32), step))
    return NetworkModel(tuple(layers), (0.75 * input_size, input_size, 1.25 * input_size), 200.0, 12.0, fits_frame)
