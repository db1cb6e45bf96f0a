"""Greedy suppression and the choice of detections, as in suppress.pxd and selection.pxd.

ONNX leaves the order of equal scores in NonMaxSuppression open, so it is given ranks, which are never equal.
"""

from __future__ import annotations

import numpy as np

from edge_runtime.model import Model
from edge_runtime.native import kernels
from edge_runtime.stages import FAINTEST_LOGIT

from .graph import Tensor

_MOST_KEPT = 2**24
_LONGEST_CHAIN = 32  # of boxes that each conflict with the next, up to which the result is the greedy one
CHUNK = 256  # boxes that are compared with all kept ones at a time, which bounds the memory


def suppress(boxes: Tensor, overlap: float) -> tuple[Tensor, Tensor]:
    """Of (n, 4) float boxes, best first, return the rows that are kept, and each box's place among those.

    A box belongs to the first kept one that it overlaps.
    """
    graph, count = boxes.graph, boxes.shape[0]
    kept = _non_max_suppression(boxes, (count - graph.arange(count))[None], overlap)[:, 2]
    leaders, seniority = boxes[kept], (kept.size - graph.arange(kept.size)).astype(np.float32)

    def highest_overlapped(some: Tensor) -> list[Tensor]:
        return [((iou(some, leaders) > overlap).astype(np.float32) * seniority).reduce("Max", 1)]

    (highest,) = graph.in_chunks(boxes, CHUNK, highest_overlapped, graph.zeros(np.float32, 0))
    return kept, kept.size - highest.astype(np.int64)


def shared_area(some: Tensor, others: Tensor) -> Tensor:
    """Return the (n, m) areas that float boxes have in common."""
    width, height = (
        some[:, axis + 2, None].minimum(others[:, axis + 2]) - some[:, axis, None].maximum(others[:, axis])
        for axis in range(2)
    )
    return width.apply("Relu") * height.apply("Relu")


def iou(some: Tensor, others: Tensor) -> Tensor:
    """Return the (n, m) intersections over unions."""
    shared = shared_area(some, others)
    return shared / (area(some)[:, None] + area(others) - shared)


def area(boxes: Tensor) -> Tensor:
    """Return the (n,) areas of boxes."""
    return (boxes[:, 2] - boxes[:, 0]) * (boxes[:, 3] - boxes[:, 1])


def best_of_each_class(boxes: Tensor, logits: Tensor, classes: int, threshold: Tensor, overlap: float) -> Tensor:
    """Return class * n + row for each of (n, classes) logits that survives suppression in its class, best first."""
    graph, flat = boxes.graph, logits.transpose(1, 0).reshape(-1)
    ranks = graph.add(
        "ScatterElements", graph.zeros(np.int64, flat.size), flat.falling_order(), graph.arange(flat.size)
    )
    scores = graph.where((flat >= FAINTEST_LOGIT) & (probability(flat) >= threshold), flat.size - ranks, 0)
    kept = _non_max_suppression(boxes, scores.reshape(classes, -1), overlap)
    pairs = kept[:, 1] * boxes.shape[0] + kept[:, 2]
    return pairs[scores[pairs].falling_order()]


def select(boxes: Tensor, logits: Tensor, thresholds: Tensor, model: Model) -> tuple[Tensor, Tensor, Tensor]:
    """Return the xyxy, confidence and class_id of the detections among (n, 4) boxes with (n, classes) logits."""
    graph, count = boxes.graph, boxes.shape[0].maximum(1)
    pairs = best_of_each_class(boxes, logits, len(model.classes), thresholds.reduce("Min", 0), model.overlap)
    chosen = logits.transpose(1, 0).reshape(-1)[pairs]
    if model.duplicate_limits is not None:
        chosen = _demote_duplicates(boxes[pairs % count], pairs / count, chosen, graph.tensor(model.duplicate_limits))
        by_pair = (0 - pairs).falling_order()  # which breaks ties
        order = by_pair[chosen[by_pair].falling_order()]
        pairs, chosen = pairs[order], chosen[order]
    confidence, class_id = probability(chosen), pairs / count
    is_kept = confidence >= thresholds[class_id]
    return boxes[pairs % count].keep(is_kept), confidence.keep(is_kept), class_id.keep(is_kept)


def _demote_duplicates(boxes: Tensor, class_id: Tensor, logits: Tensor, limits: Tensor) -> Tensor:
    """Return the logits of ranked detections. One is a duplicate if it conflicts with a better one that is not."""
    graph, demoted = boxes.graph, logits.minimum(logits.minimum(4) / 16 - 2.625)
    rows = (demoted < logits).nonzero()
    strong, classes, most_ratio = boxes[rows], class_id[rows], kernels("detect").CONSTANTS["nested_sides"]

    count = rows.size.maximum(1)

    def conflicts(some: Tensor) -> list[Tensor]:
        shared = shared_area(strong[some], strong)
        touching = ((shared > 0) & (some[:, None] > rows)).nonzero()
        worse, better, shared = some[touching / count], touching % count, shared.reshape(-1)[touching]
        first, second = strong[better], strong[worse]
        sides = [pair[:, 2:] - pair[:, :2] for pair in (first, second)]
        is_like = (sides[0].maximum(sides[1]) <= sides[0].minimum(sides[1]) * most_ratio).astype(np.float32)
        inside = shared / area(first).minimum(area(second)) * is_like.reduce("Min", 1)
        is_same = classes[better].apply("Equal", classes[worse], dtype=bool)
        overlap = graph.where(is_same, inside, shared / (area(first) + area(second) - shared))
        holds = overlap > limits.reshape(-1)[classes[better] * limits.shape[0] + classes[worse]]
        return [better.keep(holds), worse.keep(holds)]

    better, worse = graph.in_chunks(rows, CHUNK, conflicts, graph.zeros(np.int64, 0), graph.zeros(np.int64, 0))
    none = graph.zeros(np.float32, logits.size)

    def settle(_: Tensor, is_duplicate: Tensor) -> list[Tensor]:
        return [graph.add("ScatterElements", none, worse, 1 - is_duplicate[better], reduction="max")]

    (is_duplicate,) = graph.loop(worse.size.minimum(_LONGEST_CHAIN), settle, none)
    return graph.where(is_duplicate > 0, demoted, logits)


def probability(logits: Tensor) -> Tensor:
    """Return the logistic function, worked out in double precision: Sigmoid is only approximate."""
    return (logits.astype(np.float64).apply("Neg").apply("Exp") + 1).apply("Reciprocal").astype(logits.dtype)


def _non_max_suppression(boxes: Tensor, scores: Tensor, overlap: float) -> Tensor:
    """Return (kept, 3) rows of 0, class and box, for (classes, n) whole scores. A score of 0 is no candidate."""
    graph = boxes.graph
    settings = graph.vector(_MOST_KEPT), *(graph.tensor([value], np.float32) for value in (overlap, 0.5))
    return graph.add("NonMaxSuppression", boxes[None], scores.astype(np.float32)[None], *settings, dtype=np.int64)
