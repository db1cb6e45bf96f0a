"""Confidence-ranked label propagation among a frame's candidates, in the order of context/candidates.pxi."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from edge_runtime.model.context import Rescoring
from edge_runtime.native import kernels

from .graph import Tensor
from .suppress import area, probability, shared_area

SAME_OBJECT, ACROSS, DOWN, AREAS = kernels("context").relation_limits()
MOST_FIXED, FAINTEST_LABEL = kernels("context").propagation_limits()
_ABSENT = -1e9  # a logit below any real one


def propagate_labels(rescoring: Rescoring, boxes: Tensor, logits: Tensor) -> Tensor:
    """Return the (n, classes) log-odds that each other's labels give the candidates."""
    graph, classes = boxes.graph, len(rescoring.rivals)
    by_place, by_size = (graph.tensor(table) for table in rescoring.tables())
    # One more candidate, which is never fixed, so that there is always a best one.
    boxes = graph.concatenate([boxes, graph.tensor([[0, 0, 1, 1]], np.float32)])
    logits = graph.concatenate(
        [logits * rescoring.gain + rescoring.bias, graph.zeros(np.float32, 1, classes) + _ABSENT]
    )

    def fix_label(step: Tensor, logits: Tensor, owners: Tensor, mass: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Fix the most confident free label. Once none is confident enough, further steps change nothing."""
        is_free = owners >= MOST_FIXED
        best = graph.where(is_free, logits.reduce("Max", 1), 2 * _ABSENT)
        anchor = _first_highest(best)
        label, goes_on = _first_highest(logits[anchor]), best[anchor] >= FAINTEST_LABEL
        confidence = graph.where(goes_on, probability(best[anchor]), 0)
        mass += confidence
        coincident, places, sizes = _relate(boxes, boxes[anchor][None])
        weights = graph.where(coincident.apply("Not"), confidence / mass, 0)
        logits += weights[:, None] * (by_place[label][places] + by_size[label][sizes])
        return logits, graph.where(coincident & is_free & goes_on, step, owners), mass

    # A row belongs to the object of the step that took it in, and until then to one of its own.
    own_objects = graph.arange(boxes.shape[0]) + MOST_FIXED
    logits, owners, _ = graph.loop(MOST_FIXED, fix_label, logits, own_objects, graph.tensor(1, np.float32))

    objects = graph.zeros(np.float32, owners.size + MOST_FIXED, classes) + _ABSENT
    objects = objects.scatter_rows(owners, logits, "max")
    odds = objects[owners].minimum(80).astype(np.float64).apply("Exp")
    rival_costs = (odds @ rescoring.rivals.T + 1).apply("Log").astype(np.float32)
    competes = (owners < MOST_FIXED).apply("Or", logits.reduce("Max", 1) >= FAINTEST_LABEL)
    return (logits - graph.where(competes[:, None], rival_costs, 0))[:-1]


def _relate(boxes: Tensor, anchor: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return whether each box is on the (1, 4) anchor's spot, and its place and size as the kernel has them."""
    shared = shared_area(boxes, anchor).reshape(-1)
    coincident = shared > SAME_OBJECT * (area(boxes) + area(anchor) - shared)
    offsets = (boxes[:, :2] + boxes[:, 2:]) - (anchor[:, :2] + anchor[:, 2:])
    sides = (boxes[:, 2:] - boxes[:, :2]) + (anchor[:, 2:] - anchor[:, :2])
    across = _limits_passed(offsets[:, 0].apply("Abs"), sides[:, 0], ACROSS)
    down = _limits_passed(offsets[:, 1], sides[:, 1], DOWN)
    return (
        coincident,
        across * (len(DOWN) + 1) + down,
        _limits_passed(area(boxes), area(anchor), AREAS),
    )


def _limits_passed(values: Tensor, units: Tensor, limits: Sequence[float]) -> Tensor:
    return (values[:, None] > units[:, None] * limits).astype(np.int32).reduce("Sum", 1)


def _first_highest(values: Tensor) -> Tensor:
    return values.apply("ArgMax", dtype=np.int64, keepdims=0)
