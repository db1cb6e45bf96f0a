"""Trains the stages that find objects, and decides which run: `boost`, `network`, or both fused."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edge_runtime.detections import Detections
from edge_runtime.detector import NativeDetector
from edge_runtime.errors import describe_error
from edge_runtime.model import Model

from .augmentation import Symmetry
from .boost.crops import Crops
from .boost.design import is_deep
from .boost.training import train_boost
from .budget import Budget
from .data import Dataset, Sample
from .evaluation.metrics import mean_ap
from .run import Run

# Below this held-back AP of boost the network is tried. Higher finds more of its gains, and makes more sets wait.
ENOUGH_AP = 0.9
LEAST_SECONDS = 15  # of a time budget, without which the network would learn nothing
TIGHT_IOU = 0.75
LEAST_FLAWLESS = 4  # held-back boxes, all found tightly, that show a set to be easy
CLEAR_GAIN = 0.015  # in the mean of the APs at IoU 0.5 and TIGHT_IOU, which a slower choice must bring
NEAR_AP = 0.05
STEADY_AP = 0.85  # which boost reaches from a few pictures only if the objects have a steady look
FEW_BOXES = 30  # with fewer held back, the figures say less than that a pretrained network needs fewer pictures


@dataclass(frozen=True)
class NetworkOptions:
    """The options of `train` that concern the network."""

    is_required: bool  # named in `stages`, so it is trained and kept whatever boost reaches
    backbone: str | None
    budget: Budget | None
    checkpoint: Path | None


@dataclass(frozen=True)
class Trial:
    """One choice of stages on the held-back pictures."""

    stages: tuple[str, ...]
    ap: float
    tight_ap: float
    seconds: float  # of CPU time, for the median picture


def train_proposers(
    fit: Dataset,
    held_back: Dataset,
    wanted: Sequence[str],
    crops: Crops,
    symmetry: Symmetry,
    options: NetworkOptions,
    run: Run,
) -> tuple[Model | None, list[Trial]]:
    """Return a model of the wanted ones among boost and network, if any, and what each choice of them reached."""
    model, trials, is_tried = None, [], "network" in wanted
    if options.backbone is not None:
        with suppress(ModuleNotFoundError, ConnectionError):  # a mistake shows now; what is missing is said below
            from .network.training import open_backbone

            open_backbone(options.backbone)
    if "boost" in wanted:
        boost, overlap = train_boost(fit, held_back, crops, symmetry, options.budget, run)
        model = Model(fit.classes, ("boost",), overlap=overlap, boost=boost)
        if is_tried:
            trials.append(_try(model, held_back, run))
            if (budget := options.budget) is None:
                is_tried = (
                    options.is_required
                    or is_deep(boost.verifier)
                    or _leaves_room(trials[0], held_back, held_back is not fit)
                )
            else:
                is_tried = not budget.is_stopped and (options.is_required or budget.seconds_left() >= LEAST_SECONDS)
    if is_tried:
        try:
            model, trials = _add_network(model, trials, fit, held_back, symmetry, options, run)
        except KeyboardInterrupt:
            if model is None or options.budget is None:
                raise
            run.say("Stopped: keeping boost alone.")
        except (ModuleNotFoundError, ConnectionError) as error:
            if model is None:
                raise
            run.say(f"The stage network may do better on these pictures, and was left out: {describe_error(error)}")
    return model, trials


def _add_network(
    boosted: Model | None,
    trials: list[Trial],
    fit: Dataset,
    held_back: Dataset,
    symmetry: Symmetry,
    options: NetworkOptions,
    run: Run,
) -> tuple[Model, list[Trial]]:
    from .network.calibration import OVERLAP, fit_fusion
    from .network.training import open_backbone, train_network

    backbone = open_backbone(options.backbone)
    network = train_network(fit, held_back, symmetry, backbone, options.budget, options.checkpoint, run)
    if boosted is None:
        return Model(fit.classes, ("network",), overlap=OVERLAP, network=network), []
    both = fit_fusion(replace(boosted, network=network, overlap=OVERLAP), held_back, run)
    trials = [
        *trials,
        *(_try(replace(both, stages=stages), held_back, run) for stages in (("network",), ("boost", "network"))),
    ]
    stages = _choose(trials, int(held_back.box_counts().sum()) * (held_back is not fit))
    if stages != ("boost",):
        return replace(both, stages=stages), trials
    return replace(both, overlap=boosted.overlap) if options.is_required else boosted, trials


def _try(model: Model, held_back: Dataset, run: Run) -> Trial:
    detector = NativeDetector(model)

    def detect(sample: Sample) -> tuple[Detections, float]:
        pixels, began = sample.read(), time.thread_time()
        return detector.detect(pixels, 0), time.thread_time() - began

    found, seconds = zip(*run.map(detect, held_back.samples, f"trying {'+'.join(model.stages)}"), strict=True)
    return Trial(
        model.stages, mean_ap(found, held_back), mean_ap(found, held_back, TIGHT_IOU), float(np.median(seconds))
    )


def _leaves_room(trial: Trial, held_back: Dataset, is_fair: bool) -> bool:
    boxes = held_back.box_counts().sum()
    # As if one more box had been missed, so that a perfect score on a handful is no proof, unless every box is tight.
    is_good = trial.ap * boxes / (boxes + 1) >= ENOUGH_AP or (trial.tight_ap > 0.99 and boxes >= LEAST_FLAWLESS)
    return not (is_fair and is_good)


def _choose(trials: Sequence[Trial], boxes: int) -> tuple[str, ...]:
    """Return the fastest choice that is not clearly worse. Times count only where they differ widely, so runs agree."""
    boost, network, fused = trials
    if boxes < FEW_BOXES:
        noise = max(0.3 / math.sqrt(boxes), 1.5 / boxes) if boxes else math.inf  # one box is never enough
        if boost.ap > network.ap + noise:
            return boost.stages
        # Where boost finds the objects too, each stage makes up for the other's mistakes.
        return fused.stages if boost.ap >= STEADY_AP and fused.ap >= network.ap else network.stages
    # Fusing equals usually gains, so that needs less proof.
    doubt = (0.1 if boost.ap > network.ap - NEAR_AP else 0.3) / math.sqrt(boxes)
    costs = [CLEAR_GAIN * (1 if boost.seconds > 2 * network.seconds else -1), 0, CLEAR_GAIN + doubt]
    merits = [(trial.ap + trial.tight_ap) / 2 - cost for trial, cost in zip(trials, costs, strict=True)]
    return trials[int(np.argmax(merits))].stages
