"""Fitting, on held-back pictures, how the cues of each choice of stages add up to a probability."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_export.parts.examples import best_overlap
from edge_export.regression import Doubles, fit_logistic
from edge_runtime.model.parts import Cue, Fusion
from edge_runtime.parts.evidence import Evidence
from edge_runtime.parts.matching import Floats

CUES_OF = {
    "parts": (Cue.OBJECT_PATCHWORK, Cue.OBJECT_MARGINAL),
    "scene": (Cue.SCENE_PATCHWORK, Cue.SCENE_MARGINAL),
}
BOX_FRACTIONS = np.linspace(0, 1, 11)
# Larger ridges need fewer held-back objects, and follow them less.
SHARED_RIDGE = 0.5  # on weights of cues with unit spread
CLASS_RIDGE = 40.0  # on each class's departure from the shared weights
BIAS_RIDGE = 0.3


@dataclass(frozen=True, eq=False)
class Trials:
    """Guesses on labelled pictures. Those on difficult boxes and crowds are left out."""

    class_id: NDArray[np.int64]  # (n,)
    cues: Floats  # (n, cues)
    overlaps: Floats  # (n, BOX_FRACTIONS) IoU with the truth, as the box moves towards the parts' box

    @classmethod
    def of(cls, evidence: Evidence, sample: Sample) -> Trials:
        overlaps, known = np.zeros((len(evidence), len(BOX_FRACTIONS))), np.ones(len(evidence), bool)
        boxes = np.stack([evidence.boxes(fraction) for fraction in BOX_FRACTIONS], axis=1)
        for class_id in np.unique(evidence.class_id).tolist():
            own = evidence.class_id == class_id
            overlaps[own] = best_overlap(sample, boxes[own].reshape(-1, 4), class_id, True).reshape(own.sum(), -1)
            known[own] = (overlaps[own, 0] >= 0.5) | (best_overlap(sample, evidence.xyxy[own], class_id) < 0.5)
        return cls(evidence.class_id[known], evidence.cues[known], overlaps[known])

    @classmethod
    def join(cls, groups: list[Trials]) -> Trials:
        return cls(*(np.concatenate([getattr(group, field.name) for group in groups]) for field in fields(cls)))


def fit_fusion(trials: Trials, classes: int, stages: tuple[str, ...], generative: bool = False) -> Fusion:
    """Logistic regression whose weights are nearly shared between classes, since each has few objects.

    With no evidence to the contrary it returns the first stage's own score.
    """
    fraction, has_proposals = 0, stages[0] != "parts"
    near = trials.overlaps[:, 0] >= 0.4
    if has_proposals and "parts" in stages and near.any():
        fraction = int(trials.overlaps[near].mean(axis=0).argmax())
    truth = trials.overlaps[:, fraction] >= 0.5

    used = [cue for stage in stages for cue in CUES_OF.get(stage, (Cue.PROPOSAL,))[: 1 if generative else None]]
    # The paper's posterior is the product of the object's and the scene's patchwork scores, so those share a weight.
    cues = trials.cues[:, used].sum(axis=1, keepdims=True) if generative else trials.cues[:, used]
    members = np.eye(classes)[trials.class_id]
    means = members.T @ cues / np.maximum(members.sum(axis=0), 1)[:, None]
    centred = cues - means[trials.class_id]
    spread = np.sqrt((np.square(centred).sum(axis=0) + 1) / (len(centred) + 1))
    # Rows: the shared parameters, then each class's departure. Columns: the cues, then the bias.
    prior = np.zeros((1 + classes, cues.shape[1] + 1))
    prior[0, 0] = spread[0] if has_proposals else 1
    prior[1:, -1] = means[:, 0] if has_proposals else 0
    ridge = np.full_like(prior, CLASS_RIDGE)
    ridge[0], ridge[:, -1] = SHARED_RIDGE, BIAS_RIDGE
    inputs = np.column_stack([centred / spread, np.ones(len(centred))])

    def forward(flat: Doubles) -> Doubles:
        theta = flat.reshape(prior.shape)
        return (inputs * (theta[0] + theta[1:])[trials.class_id]).sum(axis=1)

    def backward(error: Doubles) -> Doubles:
        by_class = members.T @ (inputs * error[:, None])
        return np.vstack([by_class.sum(axis=0), by_class]).ravel()

    # A higher score is never worse, and the first stage always has a say.
    least = np.full(prior.size, -np.inf)
    least[: cues.shape[1]], least[0] = 0, 0.05
    theta = fit_logistic(forward, backward, truth, prior.ravel(), ridge.ravel(), least).reshape(prior.shape)
    per_class = theta[0] + theta[1:]
    weights = np.zeros((classes, len(Cue)), np.float32)
    weights[:, used] = per_class[:, :-1] / spread
    biases = per_class[:, -1] - (per_class[:, :-1] / spread * means).sum(axis=1)
    return Fusion(stages, generative, weights, biases.astype(np.float32), float(BOX_FRACTIONS[fraction]))
