"""Run a detector over a test set and score it."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from tqdm import tqdm

import edge_runtime
from edge_export.data import Dataset, load_dataset
from edge_export.data.advice import FEW_TEST_BOXES
from edge_export.data.loading import Location
from edge_export.data.text import table
from edge_export.evaluation.coco_ap import coco_ap
from edge_export.evaluation.fair_test import FairTest, fair_test
from edge_export.evaluation.metrics import Verdicts, average_precision, judge
from edge_runtime.arguments import check_threshold
from edge_runtime.detections import Detections
from edge_runtime.errors import EdgeError
from edge_runtime.model import Model

HEADINGS = ("class", "boxes", "AP", "AP 11-point", "COCO AP", "precision", "recall", "F1")


@dataclass(frozen=True)
class Scores:
    """The figures of one class, or their means. All but COCO AP are at IoU 0.5; NaN where there is no box."""

    boxes: int
    ap: float
    ap_11_point: float
    coco_ap: float
    precision: float  # this and the next two are at the evaluation's threshold
    recall: float
    f1: float


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A model's accuracy on pictures that it did not train on."""

    test: FairTest
    threshold: float
    verdicts: Verdicts
    scores: Mapping[str, Scores]  # by class; empty if the model trained on every picture
    held_back: Mapping[str, Any] | None  # the figures that training left in the model

    @property
    def mean(self) -> Scores:
        """The means over the classes that have boxes, and the sum of those."""
        rows = [list(asdict(scores).values()) for scores in self.scores.values() if scores.boxes]
        means = np.mean(rows, axis=0).tolist() if rows else [math.nan] * 7
        return Scores(sum(scores.boxes for scores in self.scores.values()), *means[1:])

    @property
    def mean_ap(self) -> float:
        """The mean all-point AP at IoU 0.5; NaN if no picture was left to test on."""
        return self.mean.ap

    def cautions(self) -> list[str]:
        """Return what a reader of the figures must know."""
        test, cautions = self.test, []
        if test.left_out is None:
            cautions.append("This model does not record its training pictures, so none could be left out.")
        elif not test.dataset.samples:
            cautions.append(f"The model trained on all {test.left_out} pictures, so they are no test of it.")
        elif test.left_out:
            cautions.append(f"Pictures left out because the model trained on them: {test.left_out}.")
        if few := [f"{name} ({s.boxes})" for name, s in self.scores.items() if s.boxes < FEW_TEST_BOXES]:
            cautions.append(f"Under {FEW_TEST_BOXES} test boxes, so the figures are rough: {', '.join(few)}.")
        if test.other_classes:
            cautions.append(f"Not in the model, and not scored: {', '.join(test.other_classes)}.")
        return cautions

    def rows(self) -> list[list[str]]:
        """Return the cells under HEADINGS: one row a class, then the means."""
        return [
            [name, str(scores.boxes), *(_figure(value) for value in list(asdict(scores).values())[1:])]
            for name, scores in [*self.scores.items(), ("(mean)", self.mean)]
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, ready for JSON. Those that cannot be had are None."""
        mean = _without_nan(self.mean)
        return {
            "images": len(self.test.dataset.samples),
            "split": self.test.dataset.split,
            "left_out": self.test.left_out,
            "threshold": self.threshold,
            "mean_ap": mean.pop("ap"),
            "mean_ap_11_point": mean.pop("ap_11_point"),
            **mean,
            "ap": {name: _without_nan(scores)["ap"] for name, scores in self.scores.items()},
            "classes": {name: _without_nan(scores) for name, scores in self.scores.items()},
            "held_back": self.held_back,
            "cautions": self.cautions(),
        }

    def __str__(self) -> str:
        dataset = self.test.dataset
        if not dataset.samples:
            return "\n".join([*self.cautions(), describe_held_back(self.held_back or {})])
        split = f" of the {dataset.split} split" if dataset.split else ""
        headline = f"{len(dataset.samples)} pictures{split}; IoU 0.5; precision and recall at {self.threshold:.2f}"
        return "\n".join([headline, table([HEADINGS, *self.rows()]), *self.cautions()])


def describe_held_back(figures: Mapping[str, Any]) -> str:
    """Return the figures that training measured, as a table."""
    by_class = figures.get("ap")
    rows = [*(by_class.items() if isinstance(by_class, Mapping) else ()), ("(mean)", figures.get("mean_ap"))]
    return f"On the {figures.get('images', 0)} pictures held back during training:\n" + table(
        [("class", "AP"), *((name, _figure(value)) for name, value in rows)]
    )


def _figure(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, int | float) and not math.isnan(value) else "-"


def _without_nan(scores: Scores) -> dict[str, Any]:
    return {name: None if math.isnan(value) else round(value, 6) for name, value in asdict(scores).items()}


def evaluate(
    model: Any,
    data: Dataset | Location | Sequence[Location],
    split: str | None = None,
    threshold: float | None = None,
    progress: bool = False,
    **detect_options: Any,
) -> Evaluation:
    """Score a model on the test or validation split of `data`, without the pictures that it trained on.

    `model` is a name or path for `edge_runtime.load`, a trained model, or any object with `classes`,
    `threshold` and `detect`. `detect_options`, such as `stages` and `effort`, go to `detect`.
    """
    detector = _as_detector(model)
    threshold = check_threshold(detector.threshold if threshold is None else threshold)
    if isinstance(data, Dataset) and split is not None:
        raise EdgeError("split chooses among the files of a set; a Dataset is used whole, so give it to load_dataset")
    test = fair_test(detector, data if isinstance(data, Dataset) else load_dataset(data, split, purpose="eval"))
    held_back = _held_back_figures(detector)
    if not test.dataset.samples and not held_back:
        raise EdgeError("the model trained on every one of these pictures; label others to test it")
    found = []
    for sample in tqdm(
        test.dataset.samples, "detecting", unit=" pictures", leave=False, disable=None if progress else True
    ):
        detections = detector.detect(sample.read(), threshold=0.0, **detect_options)
        found.append(Detections(detections.xyxy, detections.confidence, detections.class_id))
    verdicts = judge(found, test.dataset.samples)
    scores = _score(found, test.dataset, verdicts, threshold) if found else {}
    return Evaluation(test, threshold, verdicts, scores, held_back)


def _held_back_figures(detector: edge_runtime.Detector) -> Mapping[str, Any] | None:
    """A set too small to hold any picture back leaves figures on training pictures, which are no test."""
    figures = detector.provenance.get("held_back")
    return figures if isinstance(figures, Mapping) and figures.get("is_fair", True) else None


def _as_detector(model: Any) -> edge_runtime.Detector:
    if isinstance(model, str | os.PathLike):
        return edge_runtime.load(model)
    return edge_runtime.NativeDetector(model) if isinstance(model, Model) else model


def _score(found: list[Detections], dataset: Dataset, verdicts: Verdicts, threshold: float) -> dict[str, Scores]:
    coco = coco_ap(found, dataset).mean(axis=1)
    scores = {}
    for class_id, name in enumerate(dataset.classes):
        matches = verdicts.matches(class_id)
        if not matches.n_truth:
            scores[name] = Scores(0, *[math.nan] * 6)
            continue
        reported = matches.is_true[matches.confidence >= np.float32(threshold)]
        hits = int(reported.sum())
        scores[name] = Scores(
            matches.n_truth,
            average_precision(matches),
            average_precision(matches, eleven_point=True),
            float(coco[class_id]),
            hits / max(len(reported), 1),
            hits / matches.n_truth,
            2 * hits / (len(reported) + matches.n_truth),
        )
    return scores
