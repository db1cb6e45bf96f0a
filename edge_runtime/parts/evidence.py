"""What the stars say about a set of (box, class) guesses, and how that becomes a probability."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from edge_runtime.boxes import area, intersection
from edge_runtime.model.parts import Cue, Fusion

LINK_SIGMA = 4.0  # model pixels by which a box's centre may be off when no parts have placed it
# Past these a search takes two boxes for one object. Lower limits remove more of its pieces, and more of a crowd.
SAME_OBJECT_IOU = 0.4
SAME_OBJECT_INSIDE = 0.7


@dataclass(frozen=True, eq=False)
class Evidence:
    """Parallel arrays over n guesses. The stages fill them in place."""

    source: NDArray[np.int64]  # (n,) the proposal that each came from
    class_id: NDArray[np.int64]  # (n,)
    xyxy: NDArray[np.float64]  # (n, 4) the box whose scene is judged
    fitted: NDArray[np.float64]  # (n, 4) the box that the parts predict
    link: NDArray[np.float64]  # (n, 2) y, x sigmas of the Gaussian between the root and the box, in model pixels
    cues: NDArray[np.float64]  # (n, cues); 0 where a stage has not run
    parts: NDArray[np.float32]  # (n, parts, 4), padded with NaN

    @classmethod
    def blank(
        cls, source: NDArray[np.int64], class_id: NDArray[np.int64], xyxy: NDArray[np.floating], parts: int
    ) -> Evidence:
        count = len(source)
        return cls(
            source,
            class_id,
            xyxy.astype(np.float64),
            xyxy.astype(np.float64),
            np.full((count, 2), LINK_SIGMA),
            np.zeros((count, len(Cue))),
            np.full((count, parts, 4), np.nan, np.float32),
        )

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> Evidence:
        return Evidence(*(getattr(self, field.name)[rows] for field in fields(self)))

    def logits(self, fusion: Fusion) -> NDArray[np.float64]:
        """Return (n,) calibrated log-odds."""
        return (self.cues * fusion.weights[self.class_id]).sum(axis=1) + fusion.biases[self.class_id]

    def suppressed(self, scores: NDArray[np.float64]) -> Evidence:
        """Return the best guess on each object of each class, by these (n,) scores."""
        return self[distinct(self.xyxy, scores, self.class_id, SAME_OBJECT_IOU, SAME_OBJECT_INSIDE)]

    def boxes(self, fraction: float) -> NDArray[np.float64]:
        """Return the (n, 4) boxes, moved this fraction of the way to those that the parts predict."""
        return self.xyxy + fraction * (self.fitted - self.xyxy)


def distinct(
    xyxy: NDArray[np.floating],
    scores: NDArray[np.floating],
    class_id: NDArray[np.int64],
    max_iou: float,
    max_inside: float = 1.0,
) -> NDArray[np.int64]:
    """Return the rows, best first, that no better surviving box of the same class overlaps too much.

    `max_inside` limits the fraction of a box that may lie within a better one.
    """
    order = np.argsort(-scores, kind="stable")
    alive = np.ones(len(order), bool)
    for label in np.unique(class_id):
        rows = order[class_id[order] == label]
        boxes = xyxy[rows].astype(np.float32)
        shared, areas = intersection(boxes, boxes), area(boxes)
        allowed = (shared <= max_iou * (areas[:, None] + areas - shared)) & (shared <= max_inside * areas)
        free = np.ones(len(rows), bool)
        for rank in range(len(rows)):
            if free[rank]:
                free[rank + 1 :] &= allowed[rank, rank + 1 :]
        alive[rows] = free
    return order[alive[order]]
