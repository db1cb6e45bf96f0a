"""Class probabilities of a given box on its own, from every detector's view of it and from its geometry."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..frames import Frame, Yuv420
from ..model import Model
from ..model.context import CUES, SHAPE_TERMS, Calibration, Geometry

Doubles: TypeAlias = NDArray[np.float64]

FLOOR = 1e-4  # the probability that is shared out evenly, so that no silent detector rules its class out
_ZOOMS = (1.0, 1.2)  # each costs a look at the pixels, and steadies the score
_TREE_UNIT = 100  # brings tree sums to about a logit's size
_FARTHEST_SHAPE = 3.0  # spreads from the centre; the quadratic is not trusted beyond
_MOST_FROM_SHAPE = 6.0  # nats between two classes, since a frame may be framed unlike any in training
_PAIRS = np.triu_indices(SHAPE_TERMS + 1)


class BoxScorer(Protocol):
    """What the stage needs of a detector."""

    model: Model

    def score_boxes(self, frame: Frame, xyxy: Any, /) -> tuple[NDArray[np.float32], NDArray[np.float32]]: ...


def appearance_cues(detector: BoxScorer, frame: Frame, boxes: NDArray[np.float32], flip: bool) -> Doubles:
    """Return (n, classes, CUES): the detector's logit and its best tree sum; then both in a mirror if `flip`, else 0.

    Each is the mean over the box and a slightly larger one.
    """
    cascades, classes = detector.model.boost.cascades if detector.model.boost else (), len(detector.model.classes)
    centres = np.tile((boxes[:, :2] + boxes[:, 2:]) / 2, 2)
    views = np.concatenate([centres + (boxes - centres) * zoom for zoom in _ZOOMS])
    reflected = views[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (frame.shape[1], 0, frame.shape[1], 0)
    cues = np.zeros((len(views), classes, CUES))
    for side, (pixels, xyxy) in enumerate([(frame, views), (_mirrored(frame), reflected)][: 1 + flip]):
        cues[:, :, 2 * side], sums = detector.score_boxes(pixels, xyxy)
        for class_id in range(classes):
            if own := [index for index, cascade in enumerate(cascades[: sums.shape[1]]) if class_id in cascade.classes]:
                cues[:, class_id, 2 * side + 1] = sums[:, own].max(axis=1) / _TREE_UNIT
    return cues.reshape(len(_ZOOMS), len(boxes), classes, CUES).mean(axis=0)


def box_shapes(boxes: NDArray[np.float32], width: int, height: int) -> Doubles:
    """Return (n, SHAPE_TERMS): the logarithms of width and height, and the top and bottom, relative to the frame."""
    sides = np.maximum(boxes[:, 2:] - boxes[:, :2], 1).astype(np.float64)
    return np.hstack([np.log(sides / np.sqrt(width * height)), boxes[:, 1::2] / height])


def quadratic_terms(shapes: Doubles, centre: NDArray[np.floating], spread: NDArray[np.floating]) -> Doubles:
    """Return 1, the standardised shape terms, and half the product of each pair of them."""
    terms = np.ones((len(shapes), SHAPE_TERMS + 1))
    terms[:, 1:] = np.clip((shapes - centre) / spread, -_FARTHEST_SHAPE, _FARTHEST_SHAPE)
    return terms[:, _PAIRS[0]] * terms[:, _PAIRS[1]] * np.where(_PAIRS[0] > 0, 0.5, 1)


def with_geometry(cues: Doubles, shapes: Doubles, geometry: Geometry) -> Doubles:
    """Return the cues, followed by the geometry's log-odds against its own favourite class."""
    logits = quadratic_terms(shapes, geometry.centre, geometry.spread) @ geometry.weights
    return np.dstack([cues, np.maximum(logits - logits.max(axis=1, keepdims=True), -_MOST_FROM_SHAPE)])


def class_probabilities(cues: Doubles, shapes: Doubles, calibration: Calibration | None) -> Doubles:
    """Return (n, classes) probabilities. With no calibration they are the detector's own."""
    if calibration is None:
        logits = cues[:, :, 0]
    else:
        logits = with_geometry(cues, shapes, calibration.geometry) @ calibration.weights + calibration.bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return (1 - FLOOR) * odds / odds.sum(axis=1, keepdims=True) + FLOOR / odds.shape[1]


def _mirrored(frame: Frame) -> Frame:
    if isinstance(frame, Yuv420):
        return replace(frame, y=frame.y[:, ::-1], u=frame.u[:, ::-1], v=frame.v[:, ::-1])
    return frame[:, ::-1]
