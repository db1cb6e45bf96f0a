"""`eval --report`: one HTML page that needs no other file and no network."""

from __future__ import annotations

import base64
import math
from importlib import resources
from pathlib import Path
from typing import Any

import cv2
import jinja2
import numpy as np

from edge_export.data.figures import crop, figure, render, short
from edge_export.evaluation import analysis
from edge_export.evaluation.metrics import precision_recall
from edge_export.evaluation.scoring import HEADINGS, Evaluation, describe_held_back
from edge_runtime.guard import write_own

_GALLERY_SIZE = 24
_TILE_SIDE = 160
_CURVES_PER_ROW = 4
_LABEL_COLOUR, _DETECTION_COLOUR = (255, 170, 0), (0, 120, 255)  # BGR blue and orange
_UNIT_SQUARE = {"xlim": (0, 1.02), "ylim": (0, 1.02)}


def write_report(evaluation: Evaluation, folder: Path, title: str = "Evaluation") -> Path:
    """Write index.html into `folder` and return its path."""
    dataset, verdicts, threshold = evaluation.test.dataset, evaluation.verdicts, evaluation.threshold
    content: dict[str, Any] = {"held_back": describe_held_back(evaluation.held_back or {})}
    if evaluation.mean.boxes:
        bands = analysis.by_size(verdicts, threshold)
        content = {
            "curves": _curves(evaluation),
            "calibration": _calibration(evaluation),
            "sizes": _sizes(bands),
            "confusion": analysis.confusion_matrix(verdicts, threshold, len(dataset.classes)).tolist(),
            "false_alarms": [
                _tile(evaluation, m, False) for m in analysis.worst_false_alarms(verdicts, threshold, _GALLERY_SIZE)
            ],
            "misses": [_tile(evaluation, m, True) for m in analysis.worst_misses(verdicts, threshold, _GALLERY_SIZE)],
        }
    source = resources.files(__package__).joinpath("report.html").read_text("utf-8")
    page = (
        jinja2.Environment(autoescape=True)
        .from_string(source)
        .render(title=title, evaluation=evaluation, dataset=dataset, headings=HEADINGS, **content)
    )
    write_own(folder / "index.html", page.encode("utf-8", "replace"))
    return folder / "index.html"


def _data_url(media_type: str, content: bytes) -> str:
    return f"data:image/{media_type};base64,{base64.b64encode(content).decode()}"


def _curves(evaluation: Evaluation) -> str:
    scored = [(k, name, scores) for k, (name, scores) in enumerate(evaluation.scores.items()) if scores.boxes]
    columns = min(len(scored), _CURVES_PER_ROW)
    rows = math.ceil(len(scored) / columns)
    with figure(2.7 * columns + 0.3, 2.4 * rows + 0.3) as drawing:
        for position, (class_id, name, scores) in enumerate(scored, 1):
            matches = evaluation.verdicts.matches(class_id)
            precision, recall = precision_recall(matches.is_true, matches.n_truth)
            axes = drawing.add_subplot(rows, columns, position)
            axes.plot(recall, precision)
            axes.plot(scores.recall, scores.precision, "o", clip_on=False)
            axes.set(title=f"{short(name)}: AP {scores.ap:.3f}", xlabel="recall", ylabel="precision", **_UNIT_SQUARE)
        return _data_url("svg+xml", render(drawing, "svg"))


def _calibration(evaluation: Evaluation) -> str:
    confidence, share_true, counts = analysis.calibration(evaluation.verdicts)
    with figure(4.6, 3.4) as drawing:
        axes = drawing.subplots()
        axes.plot((0, 1), (0, 1), ":", color="grey")
        axes.plot(confidence, share_true, "o-", clip_on=False)
        for x, y, count in zip(confidence, share_true, counts, strict=True):
            axes.annotate(str(count), (x, y), (0, 6), textcoords="offset points", ha="center", fontsize=7)
        axes.set(xlabel="confidence", ylabel="share of detections that are true", **_UNIT_SQUARE)
        return _data_url("svg+xml", render(drawing, "svg"))


def _sizes(bands: list[analysis.SizeBand]) -> str:
    with figure(5.2, 3.4) as drawing:
        axes = drawing.subplots()
        places = np.arange(len(bands))
        axes.bar(places - 0.2, [band.recall for band in bands], 0.4, label="recall")
        axes.bar(places + 0.2, [band.precision for band in bands], 0.4, label="precision")
        axes.set_xticks(places, [f"{band.low:.0f}-{band.high:.0f} px\n{band.boxes} boxes" for band in bands])
        axes.set(ylim=(0, 1.02), xlabel="square root of the box's area")
        drawing.legend(loc="outside upper right", ncols=2, frameon=False)
        return _data_url("svg+xml", render(drawing, "svg"))


def _tile(evaluation: Evaluation, mistake: analysis.Mistake, is_miss: bool) -> dict[str, str]:
    classes, sample = evaluation.test.dataset.classes, evaluation.test.dataset.samples[mistake.image_index]
    if is_miss:
        outlines = [(mistake.xyxy, _LABEL_COLOUR)]
        detail = f"confidence only {mistake.confidence:.2f}" if mistake.confidence else "no candidate"
    else:
        outlines = [*((box, _LABEL_COLOUR) for box in sample.xyxy), (mistake.xyxy, _DETECTION_COLOUR)]
        place = (
            "no label here" if mistake.rival_id < 0 else f"IoU {mistake.overlap:.2f} with {classes[mistake.rival_id]}"
        )
        detail = f"{mistake.confidence:.2f}, {place}"
    pixels = crop(sample, mistake.xyxy, _TILE_SIDE, outlines)
    return {
        "picture": _data_url("jpeg", cv2.imencode(".jpg", pixels)[1].tobytes()),
        "name": classes[mistake.class_id],
        "detail": detail,
        "file": sample.source.name if isinstance(sample.source, Path) else f"picture {mistake.image_index}",
    }
