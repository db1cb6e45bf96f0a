"""A model's default stages and threshold, and its accuracy, all from the held-back pictures."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.typing import NDArray

from edge_runtime.boxes import iou
from edge_runtime.detections import Detections
from edge_runtime.detector import NativeDetector
from edge_runtime.model import Model
from edge_runtime.model.provenance import HeldBack
from edge_runtime.stages import EFFORTS, PROPOSERS

from .data import Dataset
from .evaluation.metrics import class_aps, judge, mean_ap, precision_recall
from .run import Run

WORTHWHILE_GAIN = 0.005  # in mean AP, for each stage that is to run by default
COLOUR_LOSS = 0.15  # in mean AP on grey copies, past which a model is said to need colour
THRESHOLD_RANGE = (0.2, 0.5)
# The threshold rises until only this fraction of the pictures has a false alarm, if that costs no more than this F1.
QUIET_FRACTION, QUIET_F1_LOSS = 0.01, 0.05
MOST_SEARCHED = 100  # pictures, for a model of parts alone, which searches each one whole

Finder = Callable[[NDArray[np.uint8]], Detections]


def choose_stages(model: Model, held_back: Dataset, run: Run) -> tuple[Model, dict[str, float]]:
    """Return the model with `parts` and `scene` on by default where each helps, and each choice's mean AP."""
    if not (proposers := tuple(name for name in model.stages if name in PROPOSERS)):
        return model, {}
    extras = tuple(name for name in ("parts", "scene") if name in model.trained_stages)
    choices = [(*proposers, *some) for some in sorted({(), extras[:1], extras[-1:], extras})]
    detect = NativeDetector(model).detect
    found = _find(
        [partial(detect, threshold=0, stages=stages) for stages in choices], held_back, "choosing stages", run
    )
    aps = [mean_ap(each, held_back) for each in found]
    by_stages = {",".join(stages): round(ap, 4) for stages, ap in zip(choices, aps, strict=True)}
    run.say(f"Held-back mean AP: {'; '.join(f'{names} {ap:.3f}' for names, ap in by_stages.items())}.")
    best = np.argmax([ap - WORTHWHILE_GAIN * len(stages) for stages, ap in zip(choices, aps, strict=True)])
    return replace(model, stages=choices[best]), by_stages


def set_defaults(model: Model, held_back: Dataset, run: Run) -> tuple[Model, HeldBack]:
    """Return the model with its threshold and need of colour, and its held-back figures as plain JSON."""
    efforts: Sequence[str] = EFFORTS
    if model.boost is None and model.network is None:
        efforts = ["balanced"]
        held_back = replace(held_back, samples=held_back.samples[:: -(-len(held_back.samples) // MOST_SEARCHED)])
    detect = partial(NativeDetector(model).detect, threshold=0)
    finders: list[Finder] = [partial(detect, effort=effort) for effort in efforts]
    finders.append(lambda pixels: detect(np.asarray(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))))
    *by_effort, on_grey = _find(finders, held_back, "measuring", run)
    found = by_effort[efforts.index("balanced")]

    verdicts = judge(found, held_back.samples)
    confidence, is_true = verdicts.confidence[verdicts.counts], verdicts.truth_index[verdicts.counts] >= 0
    precision, recall = precision_recall(is_true, int(held_back.box_counts().sum()))
    f1 = 2 * precision * recall / np.maximum(precision + recall, 1e-9)
    threshold = choose_threshold(confidence, f1, _strongest_false_alarms(found, held_back))
    kept = np.count_nonzero(confidence >= threshold)

    aps = zip(model.classes, class_aps(found, held_back).tolist(), strict=True)
    figures: HeldBack = {
        "images": len(held_back.samples),
        "boxes": dict(zip(model.classes, held_back.box_counts().tolist(), strict=True)),
        "detections": int(kept),
        "mean_ap": round(mean_ap(found, held_back), 4),
        "grey_mean_ap": round(mean_ap(on_grey, held_back), 4),
        "ap": {name: round(ap, 4) for name, ap in aps if not np.isnan(ap)},
        "efforts": {name: round(mean_ap(each, held_back), 4) for name, each in zip(efforts, by_effort, strict=True)},
        "precision": round(float(precision[kept - 1]), 4) if kept else 0.0,
        "recall": round(float(recall[kept - 1]), 4) if kept else 0.0,
    }
    # A few pictures may rank well by luck, so a loss of confidence in the true detections counts too.
    grey = judge(on_grey, held_back.samples)
    needs_colour = figures["mean_ap"] - figures["grey_mean_ap"] > COLOUR_LOSS or bool(
        grey.confidence[grey.truth_index >= 0].sum() < (1 - 2 * COLOUR_LOSS) * confidence[is_true].sum()
    )
    return replace(model, threshold=threshold, needs_colour=needs_colour), figures


def choose_threshold(confidence: NDArray[np.float32], f1: NDArray[np.floating], alarms: NDArray[np.floating]) -> float:
    """`f1` is that of the detections down to each `confidence`; `alarms` has each picture's strongest false alarm."""
    # With calibrated confidences, F1 is highest at half of its own best value (Lipton, Elkan and Naryanaswamy).
    # That varies far less from one set of pictures to the next than the place of the peak does.
    usual = round(float(np.clip(f1.max(initial=0) / 2, *THRESHOLD_RANGE)), 2)
    if len(alarms) * QUIET_FRACTION < 1:
        return usual
    # In use most frames are empty and most parts good, so a false alarm costs more than F1 on these pictures says.
    quiet = math.ceil(100 * np.quantile(alarms, 1 - QUIET_FRACTION)) / 100
    kept = np.count_nonzero(confidence >= quiet)
    return max(quiet, usual) if kept and f1[kept - 1] >= f1.max() - QUIET_F1_LOSS else usual


def _strongest_false_alarms(found: Sequence[Detections], held_back: Dataset) -> NDArray[np.floating]:
    """Return each picture's highest confidence away from all labelled objects: what it would give without them."""
    pairs = zip(found, held_back.samples, strict=True)
    return np.array(
        [
            each.confidence[iou(each.xyxy, sample.xyxy).max(axis=1, initial=0) < 0.1].max(initial=0)
            for each, sample in pairs
            if sample.labelled is None
        ]
    )


def _find(finders: Sequence[Finder], held_back: Dataset, title: str, run: Run) -> list[list[Detections]]:
    """Return each finder's detections in each picture. A picture is decoded once."""

    def work(index: int) -> list[Detections]:
        pixels = held_back.samples[index].read()
        return [find(pixels) for find in finders]

    return [list(found) for found in zip(*run.map(work, range(len(held_back.samples)), title), strict=True)]
