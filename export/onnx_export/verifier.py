"""The verifier's integer network and its moves of a box, bit for bit as in verifier.pxd."""

from __future__ import annotations

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edge_runtime.model.boost import CHANNELS, OUTPUT_UNIT, Verifier

from .channels import BOX_UNIT, Channels
from .graph import Tensor
from .octaves import Octaves

_MOVE_UNIT = 8 * OUTPUT_UNIT  # per side of the box
_LARGEST_MOVE = 3072
_CHUNK = 32  # boxes at a time


def verify(channels: Channels, verifier: Verifier, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """Return the (n, classes) int64 logits of (n, 4) boxes, and the boxes as moved and clipped."""

    def run(some: Tensor) -> list[Tensor]:
        return [_run_network(verifier, channels.of_boxes(some, verifier.columns, verifier.rows, verifier.margin))]

    (outputs,) = channels.graph.in_chunks(boxes, _CHUNK, run, channels.graph.zeros(np.int64, 0, verifier.classes + 4))
    moves = outputs[:, verifier.classes :].clip(-_LARGEST_MOVE, _LARGEST_MOVE)
    sides = (boxes[:, 2:] - boxes[:, :2])[:, [0, 1, 0, 1]]
    moved = boxes + (moves * sides + _MOVE_UNIT // 2).floor_divide(_MOVE_UNIT)
    return outputs[:, : verifier.classes], clip_boxes(channels.octaves, moved)


def clip_boxes(octaves: Octaves, boxes: Tensor) -> Tensor:
    """Clip (n, 4) boxes to the frame, keeping at least one pixel each way."""
    frame = octaves.graph.vector(octaves.width, octaves.height) * BOX_UNIT
    first = boxes[:, :2].maximum(0).minimum(frame - BOX_UNIT)
    return octaves.graph.concatenate([first, boxes[:, 2:].maximum(first + BOX_UNIT).minimum(frame)], 1)


def _run_network(verifier: Verifier, crops: Tensor) -> Tensor:
    """Each layer gathers its patches and multiplies in integers. Inputs of seven bits saturate no CPU's kernel."""
    graph = crops.graph
    rows, columns = verifier.rows + 2 * verifier.margin, verifier.columns + 2 * verifier.margin
    values = crops.reshape(-1, CHANNELS, rows * columns).transpose(0, 2, 1)
    for layer in verifier.layers:
        outputs, high, wide, inputs = layer.weights.shape
        places = np.arange(rows * columns, dtype=np.int32).reshape(rows, columns)
        patches = sliding_window_view(places, (high, wide))[:: layer.stride, :: layer.stride]
        values = values.reshape(-1, places.size, inputs)[:, patches.ravel()].reshape(-1, high * wide * inputs)
        sums = graph.add("MatMulInteger", values, layer.weights.reshape(outputs, -1).T, dtype=np.int32) + layer.bias
        if layer is not verifier.layers[-1]:
            clipped = sums.clip(0, 127 << layer.shift).astype(np.uint32)
            values = clipped.apply("BitShift", layer.shift, direction="RIGHT").astype(np.uint8)
            rows, columns = patches.shape[:2]
    return sums.astype(np.int64).floor_divide(1 << verifier.layers[-1].shift)
