"""The context stage from labelled pictures, step by step."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset, Sample
from edge_export.orientation import Orientation
from edge_export.run import Run
from edge_runtime.detector import NativeDetector
from edge_runtime.model import Model
from edge_runtime.model.context import ContextModel
from edge_runtime.native import kernels
from edge_runtime.parts.stage import PartsStage
from edge_runtime.stages import Candidates

from .calibration import Examined, fit_calibration, fit_geometry, fit_strengths, log_frequencies
from .rescoring import Benefit, Influence, fit_rescoring
from .tables import Tables, log_ratios, quantised


def train_context(model: Model, fit: Dataset, held_back: Dataset, symmetry: Symmetry, run: Run) -> Model:
    """Return the model with a context stage, which is among its default stages only if it reliably helps `detect`."""
    stages = tuple(name for name in model.stages if name != "context")
    parts = PartsStage(model) if {"parts", "scene"} & set(stages) else None
    seen = run.map(
        partial(_look_at, NativeDetector(model), parts, stages, symmetry.flip), held_back.samples, "learning context"
    )
    if symmetry.rotate:
        fit = replace(fit, samples=tuple(_turned(sample, index % 4) for index, sample in enumerate(fit.samples)))
    context, benefit = fit_context(
        fit, held_back, [each[0] for each in seen], [each[1] for each in seen], model.overlap
    )
    if benefit.is_reliable:
        run.say(f"Context is on: it adds {benefit.ap_gain:.3f} to the held-back AP.")
    else:
        run.say("Context is off in detect: it shows no clear gain on the held-back pictures.")
    return replace(model, context=context, stages=(*stages, "context") if benefit.is_reliable else stages)


def fit_context(
    fit: Dataset, held_back: Dataset, examined: Sequence[Examined], proposed: Sequence[Candidates], overlap: float
) -> tuple[ContextModel, Benefit]:
    """Count the tables on `fit`, and weigh them on the held-back pictures."""
    classes = len(fit.classes)
    tables = Tables.count(fit.samples, classes)
    influence = Influence(tables)
    weights, benefit = fit_rescoring(influence, proposed, held_back, overlap)
    common = log_frequencies(np.concatenate([sample.class_id[~sample.difficult] for sample in fit.samples]), classes)
    calibration = fit_calibration(examined, fit_geometry(fit.samples, classes), common)
    context = ContextModel(
        tables.cooccurrence().astype(np.float32),
        tables.prior().astype(np.float32),
        quantised(log_ratios(tables.places, False)),
        np.zeros(2, np.float32),
        calibration,
        influence.weighed(weights),
    )
    return replace(context, strengths=fit_strengths(examined, context)), benefit


def _turned(sample: Sample, turns: int) -> Sample:
    """The boxes of a turned picture, so that objects that may lie any way up teach no above and below."""
    orientation = Orientation(turns=turns)
    width, height = map(int, orientation.size(sample.width, sample.height))
    xyxy = orientation.boxes(sample.xyxy, sample.width, sample.height).astype(np.float32)
    return replace(sample, xyxy=xyxy, width=width, height=height)


def _look_at(
    detector: NativeDetector, parts: PartsStage | None, stages: tuple[str, ...], flip: bool, sample: Sample
) -> tuple[Examined, Candidates]:
    pixels = sample.read()
    candidates = detector.propose(pixels)
    if parts is not None:
        candidates = parts.rescore(kernels("detect").Image(pixels), candidates, stages)
    return Examined.of(detector, sample, pixels, flip), Candidates(candidates.xyxy, candidates.logits)
