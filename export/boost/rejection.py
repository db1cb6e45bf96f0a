"""Sets where each cascade gives up on a window, for each effort, on held-back pictures."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from edge_export.augmentation import Symmetry, picture_order
from edge_export.pictures import Picture
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.model.boost import WINDOW_MARGIN, Cascade
from edge_runtime.native import kernels
from edge_runtime.stages import EFFORTS

from .scanning import BEST, Scanner, draft_model
from .shapes import CascadeShape
from .trees import SCORE_UNIT
from .views import random_view

# By effort: how many standard deviations below a borderline window's usual path a window may stray and still live.
PATH_SLACK = (1.5, 1.6, 2.0)
# What else a frame costs, in windows: a false one matters less where the frame is slow anyway.
WINDOWS_PER_PIXEL, WINDOWS_PER_OBJECT = 0.03, 2000
VIEWS = 300  # more give steadier thresholds, and take longer
PATHS_PER_VIEW = 24
FOUND_OVERLAP = 0.45  # the verifier can move a proposal from here onto the object


@dataclass(frozen=True, eq=False)
class _Findings:
    """What one cascade did on one view. Scores are final sums."""

    windows: float  # the cost of the whole view
    false_scores: NDArray[np.integer]
    object_scores: NDArray[np.floating]  # each object's best window; -inf if it had none
    paths: NDArray[np.int16]  # (n, groups): the running sums of some passing windows


def rejection_line(paths: NDArray[np.int16], final: float, slack: float) -> NDArray[np.int16]:
    """Return (groups,) thresholds that end at `final` and run `slack` deviations below the paths that end near it.

    Windows that only just pass are plentiful even where objects are few, and clear objects run well above them.
    """
    near = paths[np.argsort(np.abs(paths[:, -1] - final), kind="stable")[: max(60, len(paths) // 5)]].astype(float)
    # Shift each path so that it ends at `final`, by as much at each group as the ends' spread has shown there.
    centred = near - near.mean(axis=0)
    progress = np.arange(1, paths.shape[1] + 1) / paths.shape[1]
    progress = (centred[:, -1] @ centred + SCORE_UNIT**2 * progress) / (centred[:, -1] @ centred[:, -1] + SCORE_UNIT**2)
    near += (final - near[:, -1:]) * np.clip(progress, 0, 1)
    line = near.mean(axis=0) - slack * np.maximum(near.std(axis=0), 0.2 * SCORE_UNIT)
    line[-1] = final
    return np.floor(line).clip(-32000, 32000).astype(np.int16)


def set_rejection(
    cascades: Sequence[Cascade],
    shapes: Sequence[CascadeShape],
    classes: int,
    pictures: Sequence[Picture],
    symmetry: Symmetry,
    costs: Sequence[float],
    run: Run,
) -> tuple[list[Cascade], float]:
    """Return the cascades with thresholds that trade recall on `pictures` against false proposals, and that recall.

    `costs` are those of false windows, as in `design.Search`.
    """
    loose = [replace(cascade, rejection=_loosened(cascade.rejection)) for cascade in cascades]
    scanner, order = Scanner(draft_model(loose, classes)), picture_order(pictures, VIEWS, run.random("rejection order"))
    findings = run.map(
        lambda index: _examine(scanner, loose, order[index], symmetry, run.random("rejection", index)),
        range(VIEWS),
        "setting rejection",
    )
    finished, found = [], []
    for cascade, shape, own in zip(loose, shapes, zip(*findings, strict=True), strict=True):
        finished.append(_with_thresholds(cascade, shape, own, costs))
        found += [view.object_scores > finished[-1].rejection[EFFORTS.index("balanced"), -1] for view in own]
    is_found = np.concatenate(found)
    return finished, np.count_nonzero(is_found) / max(len(is_found), 1)


def _loosened(rejection: NDArray[np.int16]) -> NDArray[np.int16]:
    drop = 1.5 * SCORE_UNIT * np.sqrt(np.arange(1, rejection.shape[1] + 1) / rejection.shape[1])
    return (rejection - drop).clip(-32000).astype(np.int16)


def _examine(
    scanner: Scanner, cascades: Sequence[Cascade], picture: Picture, symmetry: Symmetry, rng: np.random.Generator
) -> list[_Findings]:
    view = random_view(picture, symmetry, rng, gentle=True)
    workspace = scanner.run(view.pixels, "SCAN")
    boxes, margins, owners = workspace.hits()
    spans: dict[int, int] = {}
    for level, _, _, left, top, right, bottom in scanner.engine.levels(
        workspace.image.width, workspace.image.height, BEST
    ):
        spans[level] = max(spans.get(level, 0), (right - left) * (bottom - top))
    windows = sum(spans.values()) + WINDOWS_PER_PIXEL * view.pixels.size / 3 + WINDOWS_PER_OBJECT * view.usable.sum()
    findings = []
    for index, cascade in enumerate(cascades):
        own, scores = boxes[owners == index], margins[owners == index] + int(cascade.rejection[-1, -1])
        overlaps = view.overlaps(own)
        wanted = view.usable & view.is_of(cascade.classes)
        wanted &= area(view.xyxy) >= (0.8 * cascade.smallest[-1]) ** 2
        best = np.where(overlaps[:, wanted] >= FOUND_OVERLAP, scores[:, None], -np.inf).max(axis=0, initial=-np.inf)
        # Windows on an object of any class join one proposal, so they cost nothing.
        is_false = (overlaps.max(axis=1, initial=0) < FOUND_OVERLAP) & view.sample.labels(cascade.classes[0])
        some = own[rng.permutation(len(own))[:PATHS_PER_VIEW]]
        crops = kernels("detect").crops(workspace.image, some, cascade.columns, cascade.rows, WINDOW_MARGIN)
        findings.append(_Findings(windows, scores[is_false], best, kernels("detect").running_scores(cascade, crops)))
    return findings


def _with_thresholds(
    cascade: Cascade, shape: CascadeShape, findings: Sequence[_Findings], costs: Sequence[float]
) -> Cascade:
    paths = np.concatenate([found.paths for found in findings])
    if len(paths) < 10:
        return cascade
    false_scores = np.sort(np.concatenate([found.false_scores for found in findings]))
    objects = np.concatenate([found.object_scores for found in findings])
    floor = int(cascade.rejection[-1, -1])
    finals = np.linspace(floor, max(paths[:, -1].max(), floor + 1), 200)
    false_rate = 1 - np.searchsorted(false_scores, finals, "right") / max(len(false_scores), 1)
    false_rate *= len(false_scores) / max(sum(found.windows for found in findings), 1)
    # Smoothed, and with one imagined object spread over the whole range, so that a few easy held-back objects do not
    # pull the threshold up to themselves. An object may also be found by a sibling, hence the fraction.
    recall = expit((objects[:, None] - finals) / (0.6 * SCORE_UNIT)).sum(axis=0) + np.linspace(1, 0, len(finals))
    recall *= (shape.fraction * len(shape.classes)) ** 0.5 / (len(objects) + 1)
    lines = [
        rejection_line(paths, finals[np.argmax(recall - 1000 * cost * false_rate)], slack)
        for cost, slack in zip(costs, PATH_SLACK, strict=True)
    ]
    return replace(cascade, rejection=np.array(lines))
