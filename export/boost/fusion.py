"""Turns the verifier's logits and the cascades' support into calibrated log-odds, on held-back pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from edge_export.backgrounds import calibration_backgrounds
from edge_export.data.dataset import Dataset, Sample
from edge_export.evaluation.metrics import judge, mean_ap
from edge_export.regression import Doubles, fit_logistic
from edge_export.run import Run
from edge_runtime.detections import Detections
from edge_runtime.model.boost import BoostModel
from edge_runtime.stages import EFFORTS, Candidates

from .scanning import Scanner

OVERLAPS = (0.4503, 0.3003, 0.5503)  # for suppression; the first unless another is clearly better
USUAL_WEIGHTS = np.array([0.3, 0.7, 0.3, -1.2])  # where fusion starts, and stays if held-back objects are few
LEAST_WEIGHTS = np.array([0, 0.05, 0, -np.inf])  # more evidence may never lower a score
# Stronger priors are safer with few objects, and follow a large set less closely.
SHARED_L2, CLASS_L2 = np.array([10, 10, 5, 0.3]), np.array([100, 100, 50, 1.0])
LEAST_PROPOSALS = 48
# By effort, unless pictures hold very many objects. Where the cascades pass more, the rest cost time and add no AP.
MOST_PROPOSALS = (300, 500, 1500)


@dataclass(frozen=True, eq=False)
class _Evidence:
    """One effort's candidates in one picture."""

    sample: Sample
    xyxy: NDArray[np.float32]
    terms: NDArray[np.float32]  # (n, classes, 4), the last being 1
    proposals: int

    def detections(self, fusion: NDArray[np.floating], overlap: float) -> Detections:
        logits = (self.terms * fusion).sum(axis=2).astype(np.float32)
        candidates = Candidates(self.xyxy, logits, {"terms": self.terms})
        return candidates.select(0, overlap, self.sample.width, self.sample.height)


def calibrate(model: BoostModel, held_back: Dataset, most_objects: int, run: Run) -> tuple[BoostModel, float]:
    """Return the model with each effort's fusion and proposal limit, and the overlap for suppression."""
    ceilings = np.clip(12 * most_objects, MOST_PROPOSALS, 16384).tolist()
    capped = (replace(effort, proposals=most) for effort, most in zip(model.efforts, ceilings, strict=True))
    model = replace(model, efforts=tuple(capped))
    scanner = Scanner(model)
    pictures = run.map(lambda sample: _gather(scanner, sample), held_back.samples, "calibrating")
    by_effort = list(zip(*pictures, strict=True))
    usual = np.tile(USUAL_WEIGHTS, (len(held_back.classes), 1))
    aps = [mean_ap([seen.detections(usual, overlap) for seen in by_effort[1]], held_back) for overlap in OVERLAPS]
    overlap = OVERLAPS[int(np.argmax(np.array(aps) + np.array([0.001, 0, 0])))]
    elsewhere = zip(*run.map(lambda sample: _gather(scanner, sample), calibration_backgrounds(run)), strict=True)
    efforts = []
    for effort, evidence, strange in zip(model.efforts, by_effort, elsewhere, strict=True):
        fusion = _fit_fusion(evidence + strange, _fit_fusion(evidence + strange, usual, overlap), overlap)
        # Below its ceiling, the limit only guards against frames unlike any seen here.
        limit = max(LEAST_PROPOSALS, 4 * most_objects, 1.5 * np.quantile([seen.proposals for seen in evidence], 0.95))
        efforts.append(replace(effort, fusion=fusion.astype(np.float32), proposals=int(min(limit, effort.proposals))))
    return replace(model, efforts=tuple(efforts)), overlap


def _gather(scanner: Scanner, sample: Sample) -> list[_Evidence]:
    pixels, found = sample.read(), []
    for effort in range(len(EFFORTS)):
        workspace = scanner.run(pixels, "VERIFY", effort)
        terms = np.pad(workspace.evidence(), ((0, 0), (0, 0), (0, 1)), constant_values=1)
        found.append(_Evidence(sample, workspace.candidates()[0], terms, len(workspace.proposals())))
    return found


def _fit_fusion(evidence: Sequence[_Evidence], fusion: NDArray[np.floating], overlap: float) -> NDArray[np.floating]:
    """Fit the detections that survive under `fusion`: all classes together, then each class near that."""
    found = [seen.detections(fusion, overlap) for seen in evidence]
    verdicts = judge(found, [seen.sample for seen in evidence])
    terms = np.concatenate([detections.data["terms"] for detections in found])[verdicts.row][verdicts.counts]
    is_true, class_ids = verdicts.truth_index[verdicts.counts] >= 0, verdicts.class_id[verdicts.counts]

    def fit(rows: NDArray[np.bool_] | slice, prior: Doubles, l2: Doubles) -> Doubles:
        inputs = terms[rows].astype(np.float64)
        return fit_logistic(inputs.dot, inputs.T.dot, is_true[rows], prior, l2, LEAST_WEIGHTS)

    shared = fit(slice(None), USUAL_WEIGHTS, SHARED_L2)
    return np.array([fit(class_ids == k, shared, CLASS_L2) for k in range(len(fusion))])
