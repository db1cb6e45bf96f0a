"""Greedy suppression and the choice of detections, as in suppress.pxd and selection.pxd.

ONNX leaves the order of equal scores in NonMaxSuppression open, so it is given ranks, which are never equal.
"""

from __future__ import annotations

import numpy as np

from edge_runtime.stages import FAINTEST_LOGIT

from .graph import Tensor

MOST_KEPT = 16384
_CHUNK = 256  # boxes that are compared with all kept ones at a time, which bounds the memory


def suppress(boxes: Tensor, overlap: float, limit: Tensor | int = MOST_KEPT) -> tuple[Tensor, Tensor]:
    """Of (n, 4) float boxes, best first, return the rows that are kept, and each box's place among those.

    A box belongs to the first kept one that it overlaps. If the limit left it none, its place is one past the last.
    """
    graph, count = boxes.graph, boxes.shape[0]
    kept = _non_max_suppression(boxes, (count - graph.arange(count))[None], overlap, limit)[:, 2]
    leaders, seniority = boxes[kept], (kept.size - graph.arange(kept.size)).astype(np.float32)

    def highest_overlapped(some: Tensor) -> list[Tensor]:
        shared = shared_area(some, leaders)
        iou = shared / (area(some)[:, None] + area(leaders) - shared)
        return [((iou > overlap).astype(np.float32) * seniority).reduce("Max", 1)]

    (highest,) = graph.in_chunks(boxes, _CHUNK, highest_overlapped, graph.zeros(np.float32, 0))
    return kept, kept.size - highest.astype(np.int64)


def shared_area(some: Tensor, others: Tensor) -> Tensor:
    """Return the (n, m) areas that float boxes have in common."""
    width, height = (
        some[:, axis + 2, None].minimum(others[:, axis + 2]) - some[:, axis, None].maximum(others[:, axis])
        for axis in range(2)
    )
    return width.apply("Relu") * height.apply("Relu")


def area(boxes: Tensor) -> Tensor:
    """Return the (n,) areas of boxes."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def select(boxes: Tensor, logits: Tensor, threshold: Tensor, overlap: float) -> tuple[Tensor, Tensor, Tensor]:
    """Return the xyxy, confidence and class_id of the detections among (n, 4) boxes with (n, classes) logits."""
    graph, by_class = boxes.graph, logits.transpose(1, 0)
    flat = by_class.reshape(-1)
    confidence = probability(flat)
    ranks = graph.add(
        "ScatterElements", graph.zeros(np.int64, flat.size), flat.falling_order(), graph.arange(flat.size)
    )
    scores = graph.where((flat >= FAINTEST_LOGIT) & (confidence >= threshold), flat.size - ranks, 0)
    kept = _non_max_suppression(boxes, scores.reshape(by_class.shape[0], -1), overlap, MOST_KEPT)
    pairs = kept[:, 1] * boxes.shape[0] + kept[:, 2]
    order = scores[pairs].falling_order()
    return boxes[kept[:, 2][order]], confidence[pairs[order]], kept[:, 1][order]


def probability(logits: Tensor) -> Tensor:
    """Return the logistic function, worked out in double precision: Sigmoid is only approximate."""
    return (logits.astype(np.float64).apply("Neg").apply("Exp") + 1).apply("Reciprocal").astype(logits.dtype)


def _non_max_suppression(boxes: Tensor, scores: Tensor, overlap: float, limit: Tensor | int) -> Tensor:
    """Return (kept, 3) rows of 0, class and box, for (classes, n) whole scores. A score of 0 is no candidate."""
    graph = boxes.graph
    settings = graph.vector(limit), *(graph.tensor([value], np.float32) for value in (overlap, 0.5))
    return graph.add("NonMaxSuppression", boxes[None], scores.astype(np.float32)[None], *settings, dtype=np.int64)
