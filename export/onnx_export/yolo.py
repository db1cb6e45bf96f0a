"""The network alone, in the layout of Ultralytics' YOLOv8, which many other programs run."""

from __future__ import annotations

import math

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.spatial import KDTree

from edge_runtime import EdgeError, __version__
from edge_runtime.model import Model
from edge_runtime.model.network import LARGEST_STRIDE, NetworkModel, edge_distances

from .graph import Graph, Tensor
from .layers import output_maps

OPSET = 12  # old enough for OpenCV 4 and for most accelerators' compilers
LONGEST_INPUT = 4096
_NEIGHBOURS = 49  # cells of each map that may suppress a cell: more leave fewer doubles, and take longer
_STEEP = 1e4  # the slope of a ramp that stands for a comparison; it fits half precision
_USUAL_ASPECT = 4 / 3
# From RGB to the input layer's Y, Cb, Cr and 0, which are halves of bytes.
_MIXING = np.array([(38, 75, 15), (-21.5, -42.5, 64), (64, -53.5, -10.5), (0, 0, 0)]) / 128 * 255 / 2
_OFFSET = np.array([0.25, 64.25, 64.25, 0])


def input_size(network: NetworkModel, size: tuple[int, int] | None, effort: int) -> tuple[int, int]:
    """Return (width, height): by default the square in which a letterboxed frame is about as large as natively."""
    side = LARGEST_STRIDE * max(round(network.input_sizes[effort] * math.sqrt(_USUAL_ASPECT) / LARGEST_STRIDE), 2)
    if any(given % LARGEST_STRIDE or given > LONGEST_INPUT for given in size or ()):
        raise EdgeError(f"the format yolo needs sides that are multiples of {LARGEST_STRIDE}, up to {LONGEST_INPUT}")
    return size or (side, side)


def yolo_file(model: Model, network: NetworkModel, width: int, height: int) -> bytes:
    """Return a file from RGB in 0..1, [1, 3, height, width], to centres, sizes and scores, [1, 4 + classes, cells]."""
    graph, classes = Graph(is_static=True), network.class_count
    image = graph.input("images", np.float32, (1, 3, height, width))
    levels = image.apply("Conv", _MIXING[:, :, None, None], _OFFSET, kernel_shape=(1, 1))
    cells = graph.concatenate([values.reshape(1, classes + 4, -1) for values in output_maps(network, levels)], 2)
    grids = [
        (np.indices((height // stride, width // stride))[::-1].reshape(2, -1) + 0.5) * stride
        for stride in (network.strides[index] for index in network.outputs)
    ]
    centres, strides = np.hstack(grids)[None], np.hstack([np.full_like(grid, 2 * grid[0, 0]) for grid in grids])[None]
    distances = edge_distances(cells[:, classes:])
    before, after = distances[:, :2], distances[:, 2:]
    boxes = [(after - before) * (strides / 2) + centres, (before + after) * strides]
    low, high = ((side * strides + centres) * (1 / max(width, height)) for side in (before * -1, after))
    scores = _keep_peaks(cells[:, :classes].apply("Sigmoid"), low, high, _neighbours(grids), model)
    output = graph.concatenate([*boxes, scores], 1)
    proto = graph.model("yolo", {"output0": (output, (1, 4 + classes, centres.shape[2]))}, OPSET)
    proto.producer_name, proto.producer_version = "edge_export", __version__
    # The entries that Ultralytics reads, as Python literals.
    metadata = {
        "task": "detect",
        "names": dict(enumerate(model.classes)),
        "imgsz": [height, width],
        "stride": LARGEST_STRIDE,
        "batch": 1,
    }
    onnx.helper.set_model_props(proto, {name: str(value) for name, value in metadata.items()})
    onnx.checker.check_model(proto, full_check=True)
    return proto.SerializeToString()


def _neighbours(grids: list[NDArray[np.float64]]) -> NDArray[np.int32]:
    """Return (neighbours, cells): the indices of each cell's nearest in every map. A grid is a map's (2, n) centres."""
    centres, firsts = np.hstack(grids).T, np.cumsum([0, *(grid.shape[1] for grid in grids)])
    nearest = [KDTree(grid.T).query(centres, range(1, min(_NEIGHBOURS, grid.shape[1]) + 1))[1] for grid in grids]
    return np.hstack([rows + first for rows, first in zip(nearest, firsts, strict=False)]).T.astype(np.int32)


def _keep_peaks(scores: Tensor, low: Tensor, high: Tensor, neighbours: NDArray[np.int32], model: Model) -> Tensor:
    """Keep each cell's best score, unless its box overlaps a better neighbour's of that class.

    Programs that run a YOLO suppress at their own IoU, often 0.7, which would leave this network's doubles.
    `low` and `high` are (1, 2, cells) corners.
    """
    (count, cells), classes, overlap = neighbours.shape, len(model.classes), model.overlap

    def around(values: Tensor) -> Tensor:
        return values[:, :, neighbours.ravel()].reshape(1, -1, count, cells)

    def area(sides: Tensor) -> Tensor:
        return sides[:, :1] * sides[:, 1:]

    own_low, own_high = low.reshape(1, 2, 1, cells), high.reshape(1, 2, 1, cells)
    shared = area((around(high).minimum(own_high) - around(low).maximum(own_low)).apply("Relu"))
    own = area(high - low)
    excess = shared * (1 + overlap) - (around(own) + own.reshape(1, 1, 1, cells)) * overlap
    best = scores.apply("ReduceMax", axes=[1])
    is_best = _at_least(scores, best)
    label = (is_best * np.arange(classes)[None, :, None]).apply("ReduceMax", axes=[1])
    is_same = (1 - (around(label) - label.reshape(1, 1, 1, cells)).apply("Abs")).apply("Relu")
    rivals = (around(best) * is_same * (excess * _STEEP).clip(0, 1)).apply("ReduceMax", axes=[2], keepdims=0)
    return scores * is_best * _at_least(best, rivals)


def _at_least(values: Tensor, others: Tensor) -> Tensor:
    return ((values - others) * _STEEP + 1).clip(0, 1)
