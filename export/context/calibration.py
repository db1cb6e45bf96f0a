"""Fits what labelling given boxes needs: class probabilities for a box alone, then the strength of its context."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_export.regression import fit_softmax
from edge_runtime.context.evidence import (
    Doubles,
    appearance_cues,
    box_shapes,
    class_probabilities,
    quadratic_terms,
    with_geometry,
)
from edge_runtime.context.labelling import CollectiveClassifier
from edge_runtime.context.stage import GivenBoxes
from edge_runtime.detector import NativeDetector
from edge_runtime.model.context import CUES, Calibration, ContextModel, Geometry

# Each of these trades time against the noise of a fit.
MOST_SHAPES = 8000  # that the geometry learns from
MOST_SCENES = 400  # that the strengths are tried on
MOST_BOXES = 40  # that are examined in one held-back picture
# The verifier, the trees, both in a mirror, and the geometry: where the weights stay if held-back boxes are few.
USUAL_WEIGHTS = np.array([0.7, 0.0, 0.0, 0.0, 0.3])
WEIGHT_L2, BIAS_L2 = 4.0, 3.0  # more keeps the usual weights against more held-back boxes
STRENGTHS = (0.0, 0.5, 1.0, 2.0, 3.0, 4.0, 5.0)
STRENGTH_COST = 0.5  # nats per unit, so that context that shows no use stays off


@dataclass(frozen=True, eq=False)
class Examined:
    """The true boxes of one held-back picture, as `classify` sees them."""

    xyxy: NDArray[np.float32]
    class_id: NDArray[np.int64]
    cues: Doubles
    shapes: Doubles

    @classmethod
    def of(cls, detector: NativeDetector, sample: Sample, pixels: NDArray[np.uint8], flip: bool) -> Examined:
        """Score the boxes that count, or an even choice of a great many."""
        chosen = np.flatnonzero(~sample.difficult)
        chosen = chosen[:: len(chosen) // MOST_BOXES + 1]
        given = GivenBoxes.of(sample.xyxy[chosen], sample.width, sample.height)
        class_id = np.zeros(len(given.distinct) + 1, np.int64)
        class_id[given.rows] = sample.class_id[chosen]
        shapes = box_shapes(given.distinct, sample.width, sample.height)
        return cls(given.distinct, class_id[:-1], appearance_cues(detector, pixels, given.distinct, flip), shapes)


def fit_geometry(samples: Sequence[Sample], classes: int) -> Geometry:
    """Learn what a box's size and height say of its class, apart from how common the class is."""
    shapes = np.concatenate([box_shapes(s.xyxy[~s.difficult], s.width, s.height) for s in samples])
    labels = np.concatenate([s.class_id[~s.difficult] for s in samples])
    stride = len(labels) // MOST_SHAPES + 1
    shapes, labels = shapes[::stride], labels[::stride]
    centre, spread = shapes.mean(axis=0).astype(np.float32), (shapes.std(axis=0) + 0.02).astype(np.float32)
    terms, common = quadratic_terms(shapes, centre, spread), log_frequencies(labels, classes)
    weights = fit_softmax(
        lambda flat: terms @ flat.reshape(-1, classes) + common,
        lambda error: (terms.T @ error).ravel(),
        labels,
        np.zeros(terms.shape[1] * classes),
        np.repeat([0.1] + [1.0] * (terms.shape[1] - 1), classes),
    )
    return Geometry(centre, spread, weights.reshape(-1, classes).astype(np.float32))


def log_frequencies(labels: NDArray[np.int64], classes: int) -> Doubles:
    """Return the smoothed logarithm of each class's frequency."""
    return np.log((np.bincount(labels, minlength=classes) + 1) / (len(labels) + classes))


def fit_calibration(pictures: Sequence[Examined], geometry: Geometry, common: Doubles) -> Calibration:
    """Weigh the cues alike for all classes: most have too few held-back boxes for more than a bias of their own."""
    cues = np.concatenate([with_geometry(picture.cues, picture.shapes, geometry) for picture in pictures])
    labels, classes = np.concatenate([picture.class_id for picture in pictures]), len(common)
    # Tree sums differ in level from class to class, and a rare class's verifier is shy. Both levels, and the classes'
    # frequencies, are offered as further cues, so that the biases have little left to learn.
    levels = np.column_stack([-cues[:, :, :CUES].sum(axis=0) / max(len(cues), 1), common])
    centred = cues.copy()
    centred[:, :, 1:CUES:2] += levels[:, 1:CUES:2]
    shared = np.column_stack([levels[:, 0], common])
    terms = np.dstack([centred, np.broadcast_to(shared, (len(cues), *shared.shape))])
    fitted = fit_softmax(
        lambda flat: terms @ flat[classes:] + flat[:classes],
        lambda error: np.concatenate([error.sum(axis=0), np.tensordot(error, terms)]),
        labels,
        np.concatenate([np.zeros(classes), USUAL_WEIGHTS, [0, 0]]),
        np.repeat([BIAS_L2, WEIGHT_L2], [classes, terms.shape[2]]),
        np.repeat([-np.inf, 0, -np.inf], [classes, CUES + 1, 2]),
    )
    bias, weights, of_shared = np.split(fitted, [classes, classes + CUES + 1])
    bias = bias + shared @ of_shared + levels[:, 1:CUES:2] @ weights[1:CUES:2]
    return Calibration(geometry, weights.astype(np.float32), bias.astype(np.float32))


def fit_strengths(pictures: Sequence[Examined], context: ContextModel) -> NDArray[np.float32]:
    """Return the strengths of co-occurrence and layout under which "ranked" finds the true labels likeliest."""
    company = [picture for picture in pictures if len(picture.xyxy) > 1]
    company = sorted(company[:: len(company) // MOST_SCENES + 1], key=lambda picture: len(picture.xyxy))
    scenes = [(each, class_probabilities(each.cues, each.shapes, context.calibration)) for each in company]

    def cost(strengths: tuple[float, ...]) -> float:
        classifier, total = CollectiveClassifier(replace(context, strengths=np.array(strengths, np.float32))), 0.0
        for picture, alone in scenes:
            probabilities = classifier.label(alone, picture.xyxy, "ranked").probabilities
            total -= np.log(probabilities[np.arange(len(alone)), picture.class_id]).sum()
        return total + STRENGTH_COST * sum(strengths)

    return np.array(min(product(STRENGTHS, repeat=2), key=cost), np.float32)
