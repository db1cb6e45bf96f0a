"""`eval --report`: one HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import math
import shlex
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from edge_export.data.figures import crop, figure, render, short
from edge_export.evaluation import analysis
from edge_export.evaluation.analysis import Cause, Mistake
from edge_export.evaluation.metrics import precision_recall
from edge_export.evaluation.scoring import HEADINGS, Evaluation, describe_held_back
from edge_export.evaluation.thresholds import HEADINGS as THRESHOLD_HEADINGS
from edge_export.evaluation.thresholds import STEPS
from edge_runtime.guard import write_own

_GALLERY_SIZE = 12  # of each cause: each picture adds about 15 kB to the page
_TILE_SIDE = 160
_LABEL_SPACING = 0.08  # between the thresholds that are written on a curve
_LABEL_COLOUR, _DETECTION_COLOUR = (255, 170, 0), (0, 120, 255)  # BGR blue and orange
_UNIT_SQUARE = {"xlim": (0, 1.02), "ylim": (0, 1.02)}


def write_report(evaluation: Evaluation, folder: Path, title: str = "Evaluation", model: str = "MODEL") -> Path:
    """Write index.html into `folder` and return its path. `model` is what the page's commands name."""
    dataset, verdicts, thresholds = evaluation.test.dataset, evaluation.verdicts, evaluation.thresholds
    content: dict[str, Any] = {"held_back": describe_held_back(evaluation.held_back or {})}
    if dataset.samples:
        points = evaluation.operating_points()
        content = {
            "points": points,
            "best_point": max(points, key=lambda point: point.f1) if evaluation.mean.boxes else None,
            "errors": _errors(evaluation),
            "model": shlex.quote(model),
            "arguments": evaluation.arguments,
        }
    if evaluation.mean.boxes:
        content |= {
            "curves": _curves(evaluation),
            "calibration": _calibration(evaluation),
            "sizes": _sizes(analysis.by_size(verdicts, thresholds)),
            "confusion": analysis.confusion_matrix(verdicts, thresholds, len(dataset.classes)).tolist(),
        }
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .render(
            title=title,
            evaluation=evaluation,
            dataset=dataset,
            headings=HEADINGS,
            threshold_headings=THRESHOLD_HEADINGS,
            **content,
        )
    )
    write_own(folder / "index.html", page.encode("utf-8", "replace"))
    return folder / "index.html"


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:image/{media_type};base64,{base64.b64encode(content).decode()}"


def _curves(evaluation: Evaluation) -> dict[str, str]:
    """Return a plot for each class that has boxes, so that they wrap to the page's width."""
    plots = {}
    for class_id, (name, scores) in enumerate(evaluation.scores.items()):
        if not scores.boxes:
            continue
        matches = evaluation.verdicts.matches(class_id)
        precision, recall = precision_recall(matches.is_true, matches.n_truth)
        with figure(3.2, 2.7) as drawing:
            axes = drawing.subplots()
            axes.plot(recall, precision)
            labelled = (-1.0, -1.0)
            for step in STEPS[::2]:
                last = np.count_nonzero(matches.confidence >= step) - 1
                if last >= 0 and math.dist(place := (recall[last], precision[last]), labelled) > _LABEL_SPACING:
                    axes.plot(*place, ".", color="black", clip_on=False)
                    axes.annotate(
                        f"{step:g}", labelled := place, (-4, -9), textcoords="offset points", ha="right", fontsize=8
                    )
            axes.plot(scores.recall, scores.precision, "o", clip_on=False)
            axes.set(title=f"{short(name)}: AP {scores.ap:.3f}", xlabel="recall", ylabel="precision", **_UNIT_SQUARE)
            plots[name] = _data_url("svg+xml", render(drawing, "svg"))
    return plots


def _calibration(evaluation: Evaluation) -> str:
    confidence, fraction_true, counts = analysis.calibration(evaluation.verdicts)
    with figure(4.2, 3.2) as drawing:
        axes = drawing.subplots()
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.plot(confidence, fraction_true, "o-", clip_on=False)
        for x, y, count in zip(confidence, fraction_true, counts, strict=True):
            axes.annotate(str(count), (x, y), (0, 6), textcoords="offset points", ha="center", fontsize=7)
        axes.set(xlabel="confidence", ylabel="fraction of detections that are true", **_UNIT_SQUARE)
        return _data_url("svg+xml", render(drawing, "svg"))


def _sizes(bands: list[analysis.SizeBand]) -> str:
    with figure(4.2, 3.2) as drawing:
        axes = drawing.subplots()
        places = np.arange(len(bands))
        axes.bar(places - 0.2, [band.recall for band in bands], 0.4, label="recall")
        axes.bar(places + 0.2, [band.precision for band in bands], 0.4, label="precision")
        axes.set_xticks(places, [f"{band.low:.0f}-{band.high:.0f}\n({band.boxes})" for band in bands])
        axes.set(ylim=(0, 1.02), xlabel="square root of the area in pixels (boxes)")
        drawing.legend(loc="outside upper right", ncols=2, frameon=False)
        return _data_url("svg+xml", render(drawing, "svg"))


def _errors(evaluation: Evaluation) -> dict[str, list[dict[str, str]]]:
    """Return every error by its cause, worst first. The first few of each have a picture."""
    false = analysis.false_detections(evaluation.verdicts, evaluation.thresholds)
    near = {m.label: m.cause for m in reversed(false) if m.cause in (Cause.WRONG_CLASS, Cause.LOOSE_BOX)}
    errors: dict[str, list[dict[str, str]]] = {cause.name: [] for cause in Cause}
    for mistake in [*false, *analysis.misses(evaluation.verdicts, evaluation.thresholds)]:
        own = errors[mistake.cause.name]
        own.append(
            {
                "picture": _crop(evaluation, mistake) if len(own) < _GALLERY_SIZE else "",
                "name": evaluation.test.dataset.classes[mistake.class_id],
                "detail": _detail(evaluation, mistake, near.get(mistake.label)),
                "file": evaluation.test.names[mistake.image_index],
                "box": ", ".join(f"{edge:.0f}" for edge in mistake.xyxy),
            }
        )
    return errors


def _detail(evaluation: Evaluation, mistake: Mistake, near_miss: Cause | None) -> str:
    if mistake.cause is Cause.MISS:
        if near_miss:
            return "found as another class" if near_miss is Cause.WRONG_CLASS else "found with a loose box"
        return f"confidence only {mistake.confidence:.2f}" if mistake.confidence else "no candidate"
    if mistake.label < 0:
        return f"{mistake.confidence:.2f}"
    labelled = evaluation.test.dataset.classes[evaluation.verdicts.truths.class_id[mistake.label]]
    return f"{mistake.confidence:.2f}, IoU {mistake.overlap:.2f} with {labelled}"


def _crop(evaluation: Evaluation, mistake: Mistake) -> str:
    sample, around = evaluation.test.dataset.samples[mistake.image_index], mistake.xyxy
    outlines = [(mistake.xyxy, _LABEL_COLOUR)]
    if mistake.cause is not Cause.MISS:
        outlines = [*((box, _LABEL_COLOUR) for box in sample.xyxy), (mistake.xyxy, _DETECTION_COLOUR)]
    if mistake.cause is Cause.LOOSE_BOX:
        label = evaluation.verdicts.truths.xyxy[mistake.label]
        around = np.concatenate([np.minimum(around, label)[:2], np.maximum(around, label)[2:]])
    return _data_url("jpeg", cv2.imencode(".jpg", crop(sample, around, _TILE_SIDE, outlines))[1].tobytes())
