"""The paper's ways of labelling all of a scene's boxes together, given each one's own class probabilities."""

from __future__ import annotations

from functools import cached_property, lru_cache
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..errors import EdgeError
from ..model.context import PLACES, TABLE_UNIT, ContextModel
from ..native import kernels
from .evidence import Doubles

METHODS = ("none", "ranked", "ranked-literal", "joint")
_CACHED_TABLES = 8
_CROWDING = 2  # "ranked" divides its strength by this plus the number of neighbours
# How much a label says of a box in each place: rows are the bands across, and the last entry is the same spot.
_NEARNESS = np.append([[0.9, 1.3, 1.3, 1.3, 0.9], [0.8, 0.9, 0.9, 0.9, 0.8], [0.7] * 5], 1.0)


class Labels(NamedTuple):
    """The outcome for each box. The last two are -1 where the method fixes no labels."""

    probabilities: Doubles  # (n, classes)
    fixed_at: NDArray[np.int64]  # (n,): the step at which its label was fixed
    changed_by: NDArray[np.int64]  # (n, 3): the boxes that did most to change its label, padded with -1

    @classmethod
    def unfixed(cls, probabilities: Doubles) -> Labels:
        """Return probabilities that no fixed label had a part in."""
        count = len(probabilities)
        return cls(probabilities, np.full(count, -1, np.int64), np.full((count, 3), -1, np.int64))


def check_method(method: Any, neighbors: Any) -> None:
    """Raise EdgeError unless a caller's choices make sense."""
    if not isinstance(method, str) or method not in METHODS:
        raise EdgeError(f"method must be one of {', '.join(METHODS)}, not {method!r}")
    if neighbors is not None and (not isinstance(neighbors, Integral) or int(neighbors) < 0):
        raise EdgeError(f"neighbors must be a whole number, 0 or more, or None for all, not {neighbors!r}")


class CollectiveClassifier:
    """One model's tables, as each method multiplies by them."""

    def __init__(self, context: ContextModel) -> None:
        self._kernels = kernels("context")
        self._cooccurrence = context.cooccurrence.astype(np.float64)
        # Dividing by the prior keeps each step from multiplying the common classes in again.
        lift = np.log(self._cooccurrence / context.prior)[:, None]
        evidence = context.strengths[0] * lift + context.layout * (float(context.strengths[1]) / TABLE_UNIT)
        evidence *= _NEARNESS[:, None]
        self._ranked = lru_cache(_CACHED_TABLES)(lambda count: np.exp(evidence / (count + _CROWDING)))

    @cached_property
    def _literal(self) -> Doubles:
        return np.repeat(self._cooccurrence[:, None], PLACES, axis=1)

    def label(self, alone: Doubles, boxes: NDArray[np.float32], method: str, neighbors: int | None = None) -> Labels:
        """Label boxes whose own probabilities are `alone`. Ties go to the earlier box."""
        if method == "none" or neighbors == 0 or not len(boxes):
            return Labels.unfixed(alone)
        count = min(len(boxes) - 1, int(neighbors or len(boxes)))
        if method == "joint":
            return Labels.unfixed(self._kernels.classify_jointly(alone, boxes, self._cooccurrence, count))
        is_weighted = method == "ranked"
        factors = self._ranked(count) if is_weighted else self._literal
        probabilities = alone.copy()
        fixed_at = self._kernels.propagate_labels(probabilities, boxes, factors, count, is_weighted)
        before, after = (each.argmax(axis=1).astype(np.int64, copy=False) for each in (alone, probabilities))
        trust = probabilities.max(axis=1) if is_weighted else np.ones(len(boxes))
        causes = self._kernels.trace_changes(before, after, fixed_at, trust, boxes, factors, count)
        return Labels(probabilities, fixed_at, causes)
