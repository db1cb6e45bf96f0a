"""The stage as a detector calls it: on its own candidates, or on boxes that a caller gives."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..boxes import area
from ..detections import Detections
from ..errors import EdgeError
from ..frames import Frame, frame_size
from ..model.context import CUES
from ..native import kernels
from ..stages import Candidates
from .evidence import BoxScorer, Doubles, appearance_cues, box_shapes, class_probabilities
from .labelling import CollectiveClassifier, Labels, check_method

if TYPE_CHECKING:
    from ..model import Model

MOST_BOXES = 5000


@dataclass(frozen=True, eq=False)
class GivenBoxes:
    """A caller's boxes, and the distinct ones among them in an order that does not depend on the caller's."""

    xyxy: NDArray[np.float32]  # (n, 4), clipped to the frame
    distinct: NDArray[np.float32]  # (m, 4), sorted, none empty
    rows: NDArray[np.intp]  # (n,), into `distinct`; -1 for a box with no area in the frame

    @classmethod
    def of(cls, boxes: NDArray[np.float32], width: int, height: int) -> GivenBoxes:
        """Check, clip and sort."""
        if len(boxes) > MOST_BOXES:
            raise EdgeError(f"{len(boxes)} boxes are past the limit of {MOST_BOXES} in one frame")
        if len(inverted := np.flatnonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))):
            raise EdgeError(
                f"box {inverted[0]} is {boxes[inverted[0]].tolist()}, which ends before it starts: "
                "give x0, y0, x1, y1, not a width and height"
            )
        xyxy = boxes.clip(0, np.array([width, height] * 2, np.float32))
        seen, rows = area(xyxy) > 0, np.full(len(xyxy), -1, np.intp)
        distinct, inverse = np.unique(xyxy[seen], axis=0, return_inverse=True)
        rows[seen] = inverse.ravel()
        return cls(xyxy, distinct, rows)

    def spread(self, values: NDArray[Any], blank: float) -> NDArray[Any]:
        """Return the distinct boxes' values in the caller's order, with `blank` for the empty boxes."""
        return np.concatenate([values, np.full((1, *values.shape[1:]), blank, values.dtype)])[self.rows]


class ContextStage:
    """Runs a model's context stage. Without one, given boxes get the detector's own labels."""

    def __init__(self, model: Model) -> None:
        self._context, self._classes = model.context, len(model.classes)
        self._rescorer = None if model.context is None else kernels("context").Rescorer(model.context.rescoring)

    def rescore(self, candidates: Candidates, width: int, height: int) -> Candidates:
        """Return the candidates with the log-odds that each other's labels give them, whatever the frame's size."""
        if self._rescorer is None:
            return candidates
        logits, _ = self._rescorer.rescore(candidates.xyxy, candidates.logits)
        return Candidates(candidates.xyxy, logits, {**candidates.data, "logit_alone": candidates.logits})

    def classify(
        self, detector: BoxScorer, frame: Frame, boxes: NDArray[np.float32], method: str, neighbors: int | None
    ) -> Detections:
        """Label given boxes, in their order."""
        check_method(method, neighbors)
        given = GivenBoxes.of(boxes, *frame_size(frame))
        return self.label(given, self.examine(detector, frame, given), method, neighbors)

    def examine(self, detector: BoxScorer, frame: Frame, given: GivenBoxes) -> Doubles:
        """Return the class probabilities of each distinct box on its own."""
        if self._classes == 1 or not len(given.distinct):
            return np.ones((len(given.distinct), self._classes))
        shapes = box_shapes(given.distinct, *frame_size(frame))
        calibration = None if self._context is None else self._context.calibration
        flip = calibration is not None and bool(calibration.weights[CUES // 2 : CUES].any())
        return class_probabilities(appearance_cues(detector, frame, given.distinct, flip), shapes, calibration)

    def label(self, given: GivenBoxes, alone: Doubles, method: str, neighbors: int | None = None) -> Detections:
        """Label examined boxes together."""
        labels = Labels.unfixed(alone)
        if self._classifier is not None:
            labels = self._classifier.label(alone, given.distinct, method, neighbors)
        probabilities = given.spread(labels.probabilities, 1 / self._classes)
        callers_rows = np.full(len(alone) + 1, -1, np.int64)
        callers_rows[given.rows] = np.arange(len(given.rows))
        callers_rows[-1] = -1
        data = {
            "probabilities": probabilities.astype(np.float32),
            "class_id_alone": given.spread(alone.argmax(axis=1).astype(np.int64), 0),
            "fixed_at": given.spread(labels.fixed_at, -1),
            "changed_by": given.spread(callers_rows[labels.changed_by], -1),
        }
        class_id = probabilities.argmax(axis=1).astype(np.int64)
        return Detections(given.xyxy, probabilities.max(axis=1).astype(np.float32), class_id, data=data)

    @cached_property
    def _classifier(self) -> CollectiveClassifier | None:
        return None if self._context is None else CollectiveClassifier(self._context)
