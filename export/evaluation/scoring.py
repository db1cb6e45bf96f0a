"""Run a detector over a test set and score it."""

from __future__ import annotations

import math
import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

import edge_runtime
from edge_export.data import Dataset, load_dataset
from edge_export.data.advice import FEW_TEST_BOXES
from edge_export.data.loading import Location
from edge_export.data.text import table
from edge_export.evaluation.certainty import interval_text, model_labelled_caution
from edge_export.evaluation.coco_ap import coco_ap
from edge_export.evaluation.fair_test import FairTest, fair_test
from edge_export.evaluation.metrics import Verdicts, average_precision, judge
from edge_export.evaluation.thresholds import HEADINGS as THRESHOLD_HEADINGS
from edge_export.evaluation.thresholds import OperatingPoint, ThresholdSweep
from edge_runtime.detections import Detections
from edge_runtime.errors import EdgeError
from edge_runtime.model import Model

HEADINGS = ("class", "boxes", "AP", "AP 11-point", "COCO AP", "precision", "recall", "F1")
WANTED_RECALL = 0.9
_NAMED = 10  # pictures in one sentence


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
    thresholds: NDArray[np.float32]  # by class
    verdicts: Verdicts
    scores: Mapping[str, Scores]  # by class; empty if the model trained on every picture
    held_back: Mapping[str, Any] | None  # the figures that training left in the model
    options: Mapping[str, str]  # of `detect`, as used
    arguments: str  # those that are not the defaults, as the command line takes them
    wanted_recall: float

    @property
    def threshold(self) -> float:
        """The threshold of precision and recall; the lowest, if the classes have their own."""
        return round(float(self.thresholds.min()), 6)

    @property
    def threshold_text(self) -> str:
        """The thresholds, as `--threshold` takes them."""
        if len(set(self.thresholds.tolist())) == 1:
            return f"{self.threshold:g}"
        return _by_name(dict(zip(self.test.dataset.classes, self.thresholds.tolist(), strict=True)))

    @cached_property
    def sweep(self) -> ThresholdSweep:
        """The figures at any other threshold."""
        return ThresholdSweep(self.verdicts, self.test.dataset)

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

    def ignored_detections(self) -> dict[str, int]:
        """Return, by class, how many detections count neither way because their pictures' set does not label it."""
        verdicts, classes = self.verdicts, self.test.dataset.classes
        ignored = verdicts.is_unlabelled & (verdicts.confidence >= self.thresholds[verdicts.class_id])
        counts = np.bincount(verdicts.class_id[ignored], minlength=len(classes)).tolist()
        return {name: count for name, count in zip(classes, counts, strict=True) if count}

    def cautions(self) -> list[str]:
        """Return what a reader of the figures must know."""
        test, cautions = self.test, []
        if test.training_pictures is None:
            cautions.append("This model does not record its training pictures, so none could be left out.")
        elif not test.dataset.samples:
            cautions.append(f"The model trained on all {test.left_out} pictures, so they are no test of it.")
        elif test.training_pictures:
            cautions.append(left_out_caution(test.training_pictures))
        if drafts := test.dataset.model_labelled():
            cautions.append(model_labelled_caution(drafts, len(test.dataset.samples)))
        if few := [f"{name} ({s.boxes})" for name, s in self.scores.items() if 0 < s.boxes < FEW_TEST_BOXES]:
            cautions.append(f"Under {FEW_TEST_BOXES} test boxes, so the figures are rough: {', '.join(few)}.")
        if ignored := [f"{name} ({count})" for name, count in self.ignored_detections().items()]:
            cautions.append(
                f"Detections of classes that the set does not label, not scored: {', '.join(ignored)}. "
                "Unless such objects are there, these are false alarms."
            )
        if test.other_classes:
            cautions.append(f"Not in the model, and not scored: {', '.join(test.other_classes)}.")
        return cautions

    def operating_points(self) -> list[OperatingPoint]:
        """Return the table by threshold, with the present one and those for the wanted recall."""
        sweep, recall = self.sweep, self.wanted_recall
        for_pictures = sweep.for_picture_recall(recall) if sweep.is_good.any() else None
        return sweep.table([self.threshold, sweep.for_recall(recall), for_pictures])

    def class_thresholds_for_recall(self) -> dict[str, float | None]:
        """Return the threshold that gives each class with boxes the wanted recall; None where none does."""
        scored = [(index, name) for index, (name, scores) in enumerate(self.scores.items()) if scores.boxes]
        return {name: self.sweep.for_recall(self.wanted_recall, index) for index, name in scored}

    def threshold_advice(self) -> list[str]:
        """Return sentences on the good pictures flagged now, and on the thresholds for the wanted recall."""
        sweep, wanted, advice = self.sweep, f"{100 * self.wanted_recall:g}%", []
        if good := int(sweep.is_good.sum()):
            flagged = sweep.at(self.thresholds).good_flagged
            advice.append(
                f"At {self.threshold_text}, {round(flagged * good)} of {good} good pictures are flagged: "
                f"a false-alarm rate of {flagged:.3f} (95% interval {interval_text(flagged, good)})."
            )
        if not self.mean.boxes:
            return advice
        if (threshold := sweep.for_recall(self.wanted_recall)) is None:
            advice.append(f"No threshold finds {wanted} of the boxes: at most {sweep.at(0).recall:.1%} are found.")
        else:
            advice.append(f"To find {wanted} of the boxes, give detect or run --threshold {threshold:g}")
        by_class = {name: value for name, value in self.class_thresholds_for_recall().items() if value is not None}
        if len(by_class) > 1:
            advice.append(f"To find {wanted} of each of these classes: --threshold {shlex.quote(_by_name(by_class))}")
        if good and (threshold := sweep.for_picture_recall(self.wanted_recall)) is not None:
            advice.append(f"To flag {wanted} of the bad pictures: --threshold {threshold:g}")
        return advice

    def rows(self) -> list[list[str]]:
        """Return the cells under HEADINGS: one row a class, then the means."""
        return [
            [name, str(scores.boxes), *(_figure(value) for value in list(asdict(scores).values())[1:])]
            for name, scores in [*self.scores.items(), ("(mean)", self.mean)]
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the figures, ready for JSON. Those that cannot be had are None."""
        mean = _without_nan(asdict(self.mean))
        return {
            "images": len(self.test.dataset.samples),
            "split": self.test.dataset.split,
            "left_out": self.test.left_out,
            "left_out_images": self.test.training_pictures,
            "options": dict(self.options),
            "threshold": self.threshold,
            "mean_ap": mean.pop("ap"),
            "mean_ap_11_point": mean.pop("ap_11_point"),
            **mean,
            "ap": {name: _without_nan(asdict(scores))["ap"] for name, scores in self.scores.items()},
            "classes": {name: _without_nan(asdict(scores)) for name, scores in self.scores.items()},
            "good_images": int(self.sweep.is_good.sum()),
            "false_alarm_rate": _without_nan(self.sweep.at(self.thresholds)._asdict())["good_flagged"],
            "ignored_detections": self.ignored_detections(),
            "by_threshold": [_without_nan(point._asdict()) for point in self.operating_points()],
            "for_recall": {
                "recall": self.wanted_recall,
                "threshold": self.sweep.for_recall(self.wanted_recall),
                "classes": self.class_thresholds_for_recall(),
                "images": self.sweep.for_picture_recall(self.wanted_recall),
            },
            "held_back": self.held_back,
            "cautions": self.cautions(),
        }

    def __str__(self) -> str:
        dataset = self.test.dataset
        if not dataset.samples:
            return "\n".join([*self.cautions(), describe_held_back(self.held_back or {})])
        split = f" of the {dataset.split} split" if dataset.split else ""
        headline = f"{len(dataset.samples)} pictures{split}; IoU 0.5; precision and recall at {self.threshold_text}"
        scores = [headline, table([HEADINGS, *self.rows()]), ""] if self.mean.boxes else []
        bad, good = self.sweep.is_bad.sum(), self.sweep.is_good.sum()
        by_threshold = [
            f"Any detection flags a picture. Bad pictures, which have an object: {bad}. Good ones: {good}.",
            table([THRESHOLD_HEADINGS, *(point.cells() for point in self.operating_points())]),
        ]
        return "\n".join([*scores, *by_threshold, *self.threshold_advice(), *self.cautions()])


def left_out_caution(names: Sequence[str]) -> str:
    """Return the sentence that names the training pictures that were left out."""
    rest = f" and {len(names) - _NAMED} more (--json and the report list all)" if len(names) > _NAMED else ""
    listed = ", ".join(names[:_NAMED])
    return f"Pictures left out because the model trained on them: {len(names)}. They are {listed}{rest}."


def _by_name(thresholds: Mapping[str, float]) -> str:
    return ",".join(f"{name}={value:g}" for name, value in thresholds.items())


def describe_held_back(figures: Mapping[str, Any]) -> str:
    """Return the figures that training measured, as a table."""
    by_class = figures.get("ap")
    rows = [*(by_class.items() if isinstance(by_class, Mapping) else ()), ("(mean)", figures.get("mean_ap"))]
    against = ", against model-made labels" if figures.get("model_labelled") else ""
    return f"On the {figures.get('images', 0)} pictures held back during training{against}:\n" + table(
        [("class", "AP"), *((name, _figure(value)) for name, value in rows)]
    )


def _figure(value: object) -> str:
    return f"{value:.3f}" if isinstance(value, int | float) and not math.isnan(value) else "-"


def _without_nan(figures: Mapping[str, float]) -> dict[str, Any]:
    return {name: None if math.isnan(value) else round(value, 6) for name, value in figures.items()}


def evaluate(
    model: Any,
    data: Dataset | Location | Sequence[Location],
    split: str | None = None,
    threshold: float | Mapping[str, float] | None = None,
    progress: bool = False,
    *,
    recall: float = WANTED_RECALL,
    **detect_options: Any,
) -> Evaluation:
    """Score a model on the test or validation split of `data`, without the pictures that it trained on.

    `model` is a name or path for `edge_runtime.load`, a trained model, or a detector. The result names the
    threshold that gives `recall`. `detect_options`, such as `stages` and `effort`, go to `detect`.
    """
    detector = _as_detector(model)
    thresholds = detector.thresholds(threshold)
    if not 0 < recall <= 1:
        raise EdgeError(f"recall must be a fraction above 0 and up to 1, not {recall!r}")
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
    scores = _score(found, test.dataset, verdicts, thresholds) if found else {}
    options, defaults = _options_used(detector, detect_options), _options_used(detector, {})
    arguments = "".join(
        f" --{name.replace('_', '-')} {options[name]}" for name in defaults if options[name] != defaults[name]
    )
    return Evaluation(test, thresholds, verdicts, scores, held_back, options, arguments, recall)


def _options_used(detector: edge_runtime.Detector, given: Mapping[str, Any]) -> dict[str, str]:
    given = {name: value for name, value in given.items() if value is not None}
    stages = detector.choose_stages(given["stages"]) if "stages" in given else detector.stages
    used = {"effort": "balanced", "min_size": "the model's", **given, "stages": ",".join(stages)}
    return {name: str(value) for name, value in used.items() if value != ""}


def _held_back_figures(detector: edge_runtime.Detector) -> Mapping[str, Any] | None:
    """A set too small to hold any picture back leaves figures on training pictures, which are no test."""
    figures = detector.provenance.get("held_back")
    if not isinstance(figures, Mapping) or not figures.get("is_fair", True):
        return None
    drafts = detector.provenance.get("model_labelled")
    return {**figures, "model_labelled": drafts} if drafts else figures


def _as_detector(model: Any) -> edge_runtime.Detector:
    if isinstance(model, str | os.PathLike):
        return edge_runtime.load(model)
    return edge_runtime.NativeDetector(model) if isinstance(model, Model) else model


def _score(
    found: list[Detections], dataset: Dataset, verdicts: Verdicts, thresholds: NDArray[np.float32]
) -> dict[str, Scores]:
    coco = coco_ap(found, dataset).mean(axis=1)
    scores = {}
    for class_id, name in enumerate(dataset.classes):
        matches = verdicts.matches(class_id)
        if not matches.n_truth:
            scores[name] = Scores(0, *[math.nan] * 6)
            continue
        reported = matches.is_true[matches.confidence >= thresholds[class_id]]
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
