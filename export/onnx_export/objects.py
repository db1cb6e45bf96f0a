"""From hits to candidates, as in objects.pxd: group, verify and move, merge, and fuse the evidence."""

from __future__ import annotations

import numpy as np

from edge_runtime.model.boost import OUTPUT_UNIT, BoostModel
from edge_runtime.native import kernels

from .channels import BOX_UNIT, Channels
from .graph import Tensor
from .pyramid import Pyramid
from .scan import scan
from .suppress import suppress
from .verifier import clip_boxes, verify


def find_candidates(image: Tensor, model: BoostModel, effort: int, min_size: float) -> tuple[Tensor, Tensor]:
    """Return the boost stage's (n, 4) boxes in pixels and (n, classes) calibrated logits."""
    graph, constants, settings = image.graph, kernels("detect").CONSTANTS, model.efforts[effort]
    channels = Channels(image)
    hits = scan(Pyramid(channels, model, effort, min_size), model, effort)

    boxes = clip_boxes(channels.octaves, hits.boxes)
    limit = _proposal_limit(model, effort, min_size, channels.octaves.width * channels.octaves.height)
    kept, places = suppress(_in_pixels(boxes), constants["group_overlap"])
    classes = np.array([np.isin(range(model.verifier.classes), cascade.classes) for cascade in model.cascades])
    support = _pool(graph.tensor(classes)[hits.cascades].astype(np.int64) * hits.margins[:, None], places, kept.size)
    proposals = boxes[kept][: constants["most_proposals"]]

    def verify_more(_: Tensor, logits: Tensor, moved: Tensor, stop: Tensor) -> list[Tensor]:
        more = verify(channels, model.verifier, proposals[logits.shape[0] : stop])
        logits, moved = (graph.concatenate(pair) for pair in zip((logits, moved), more, strict=True))
        likely = (logits.reduce("Max", 1) >= -OUTPUT_UNIT).nonzero().size
        return [logits, moved, graph.where(likely * constants["crowd_ratio"] >= stop, stop * 2, stop)]

    doublings = (graph.tensor(2 ** np.arange(18)) * limit < proposals.shape[0]).nonzero().size
    nothing = graph.zeros(np.int64, 0, model.verifier.classes), graph.zeros(np.int64, 0, 4)
    first_logits, boxes, _ = graph.loop(doublings + 1, verify_more, *nothing, limit)

    best = first_logits.reduce("Max", 1)
    order = best.falling_order()
    order = order.keep(best[order] >= constants["weakest_proposal"])
    kept, places = suppress(_in_pixels(boxes[order]), constants["merge_overlap"])
    support = _pool(support[order], places, kept.size)
    rows = order[kept]
    first_logits, boxes = first_logits[rows], boxes[rows]

    again = (best[rows] >= settings.recheck_above).nonzero()
    new_logits, new_boxes = verify(channels, model.verifier, boxes[again])
    last_logits = first_logits.scatter_rows(again, new_logits)
    boxes = boxes.scatter_rows(again, new_boxes)

    first, last = (logits.astype(np.float32) / OUTPUT_UNIT for logits in (first_logits, last_logits))
    root, weights = _square_root(_square_root(support.astype(np.float32))), settings.fusion.T
    return _in_pixels(boxes), first * weights[0] + last * weights[1] + root * weights[2] + weights[3]


def _proposal_limit(model: BoostModel, effort: int, min_size: float, area: Tensor) -> Tensor:
    pictures = area.astype(np.float64) / model.picture_size**2
    if min_size:
        pictures *= max(1.0, min(float(cascade.smallest[effort]) for cascade in model.cascades) / min_size) ** 2
    return (pictures.maximum(1) * model.efforts[effort].proposals).minimum(2**24).astype(np.int64)


def _pool(rows: Tensor, places: Tensor, count: Tensor) -> Tensor:
    """Sum (n, classes) rows into `count` places."""
    return rows.graph.zeros(rows.dtype, count, rows.shape[1]).scatter_rows(places, rows, "add")


def _square_root(values: Tensor) -> Tensor:
    """Round correctly, as onnxruntime 1.20's single-precision Sqrt does not."""
    return values.astype(np.float64).apply("Sqrt").astype(np.float32)


def _in_pixels(boxes: Tensor) -> Tensor:
    return boxes.astype(np.float32) / BOX_UNIT
