"""Fits the stage inside `detect` on held-back pictures, and judges by cross-validation whether it helps there."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.evaluation.metrics import class_aps, judge
from edge_export.regression import fit_softmax
from edge_runtime.context.evidence import Doubles
from edge_runtime.detections import Detections
from edge_runtime.model.context import COINCIDENT, Rescoring
from edge_runtime.native import kernels
from edge_runtime.stages import Candidates

from .tables import Tables, log_ratios, quantised

# The weights are of: the logit, 1, co-occurrence, place and size.
NO_CONTEXT = np.array([1.0, 0.0, 0.0, 0.0, 0.0])
L2 = np.array([30.0, 3.0, 1.0, 1.0, 1.0])  # more holds them nearer to that, against few held-back pictures
LEAST = np.array([0.2, -20, 0, 0, 0])
FOLDS = 5
LEAST_GAIN = 0.01  # in AP; a smaller gain would drown in the chance of any one test
LEAST_CERTAINTY = 1.5  # standard errors by which the likelihood must rise
# Against luck: one find can move a rare class's AP by a third, and one picture can outweigh a hundred.
HALF_WEIGHT_BOXES = 30
MOST_GAIN_PER_PICTURE = 3.0  # nats


@dataclass(frozen=True)
class Benefit:
    """What the stage did for pictures that its weights were not fitted on."""

    ap_gain: float  # the mean over classes, of which those with few boxes weigh little
    certainty: float  # standard errors, over pictures, of the rise in likelihood that is due to the tables

    @property
    def is_reliable(self) -> bool:
        """Whether the stage should run by default."""
        return self.ap_gain >= LEAST_GAIN and self.certainty >= LEAST_CERTAINTY


class Influence:
    """The tables that a fixed label's influence is made of, before they are weighed."""

    def __init__(self, tables: Tables) -> None:
        self.lift = np.log(tables.cooccurrence() / tables.prior())
        self.places, self.sizes = log_ratios(tables.places, True), log_ratios(tables.sizes, True)
        self.rivals = tables.rivals()

    def weighed(self, weights: Doubles) -> Rescoring:
        """Return the stage with these weights."""
        gain, bias, of_lift, of_place, of_size = weights.tolist()
        by_place = of_lift * self.lift[:, None] + of_place * self.places
        return Rescoring(gain, bias, quantised(by_place), quantised(of_size * self.sizes), self.rivals)

    def terms(
        self, candidates: Candidates, fixed: NDArray[np.float32], rows: NDArray[np.int64], ids: NDArray[np.int64]
    ) -> Doubles:
        """Return the (n, 5) terms of the candidates' `rows` as the classes `ids`, under the labels that were fixed."""
        anchors, labels = fixed[:, 0].astype(np.int64), fixed[:, 1:2].astype(np.int64)
        place, size = kernels("context").relate(candidates.xyxy[anchors], candidates.xyxy[rows])
        weight = fixed[:, 2:] * (place != COINCIDENT)
        entries = (self.lift[labels, ids], self.places[labels, place, ids], self.sizes[labels, size, ids])
        sums = [(weight * each).sum(axis=0) for each in entries]
        return np.column_stack([candidates.logits[rows, ids], np.ones(len(rows)), *sums])


@dataclass(frozen=True, eq=False)
class _Trials:
    """Detections whose truth is known."""

    terms: Doubles
    offset: Doubles  # what rival classes took from the logit
    is_true: NDArray[np.int64]
    picture: NDArray[np.int64]

    def __getitem__(self, rows: NDArray[np.bool_]) -> _Trials:
        return _Trials(*(getattr(self, field.name)[rows] for field in fields(self)))

    def fit(self, used: int = len(NO_CONTEXT)) -> Doubles:
        """Return the weights, of which only the first `used` are free."""
        terms, background = self.terms[:, :used], np.zeros(len(self.terms))
        weights = fit_softmax(
            lambda flat: np.stack([background, terms @ flat + self.offset]).T,
            lambda error: error[:, 1] @ terms,
            self.is_true,
            NO_CONTEXT[:used],
            L2[:used],
            LEAST[:used],
        )
        return np.concatenate([weights, NO_CONTEXT[used:]])

    def losses(self, weights: Doubles) -> Doubles:
        """Return each detection's negative log-likelihood."""
        return np.logaddexp(0, (self.terms @ weights + self.offset) * (1 - 2 * self.is_true))


def fit_rescoring(
    influence: Influence, proposed: Sequence[Candidates], held_back: Dataset, overlap: float
) -> tuple[Doubles, Benefit]:
    """Return the weights for `Influence.weighed`, and their benefit."""
    samples, weights = held_back.samples, NO_CONTEXT
    for _ in range(2):  # the weights decide which labels are fixed, and those decide the weights
        trials = _gather(influence, weights, proposed, samples, overlap)
        weights = trials.fit()

    folds = np.arange(len(samples)) * FOLDS // len(samples)  # in runs, since neighbours are often alike
    found, gains = [], np.zeros(len(samples))
    for fold in range(FOLDS):
        inside = folds[trials.picture] == fold
        tested, others = trials[inside], trials[~inside]
        fitted = others.fit()
        np.add.at(gains, tested.picture, tested.losses(others.fit(used=2)) - tested.losses(fitted))
        rescorer = kernels("context").Rescorer(influence.weighed(fitted))
        for index in np.flatnonzero(folds == fold).tolist():
            xyxy = proposed[index].xyxy
            logits, _ = rescorer.rescore(xyxy, proposed[index].logits)
            found.append(_select(Candidates(xyxy, logits), samples[index], overlap))
    before = [_select(candidates, sample, overlap) for candidates, sample in zip(proposed, samples, strict=True)]
    boxes, ap_gains = held_back.box_counts(), np.nan_to_num(class_aps(found, held_back) - class_aps(before, held_back))
    ap_gain = np.average(ap_gains, weights=boxes / (boxes + HALF_WEIGHT_BOXES))
    gains = np.minimum(gains, MOST_GAIN_PER_PICTURE)
    return weights, Benefit(float(ap_gain), float(gains.sum() / np.sqrt(len(gains) * gains.var() + 1)))


def _select(candidates: Candidates, sample: Sample, overlap: float) -> Detections:
    return candidates.select(0, overlap, sample.width, sample.height)


def _gather(
    influence: Influence, weights: Doubles, proposed: Sequence[Candidates], samples: Sequence[Sample], overlap: float
) -> _Trials:
    """Judge the detections that the stage gives under `weights`."""
    rescorer = kernels("context").Rescorer(influence.weighed(weights))
    found, terms, offsets = [], [], []
    for candidates, sample in zip(proposed, samples, strict=True):
        logits, fixed = rescorer.rescore(candidates.xyxy, candidates.logits)
        rows = np.broadcast_to(np.arange(len(logits))[:, None], logits.shape)
        found.append(_select(Candidates(candidates.xyxy, logits, {"row": rows}), sample, overlap))
        kept = found[-1].data["row"], found[-1].class_id
        terms.append(influence.terms(candidates, fixed, *kept))
        offsets.append(logits[kept] - terms[-1] @ weights)
    verdicts = judge(found, samples)
    order, is_true = verdicts.row, (verdicts.truth_index >= 0).astype(np.int64)
    trials = _Trials(np.concatenate(terms)[order], np.concatenate(offsets)[order], is_true, verdicts.image_index)
    return trials[verdicts.counts]
