"""Learning the scene models: a star around each class's boxes, refitted against the detectors' false alarms."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Sample
from edge_export.parts.examples import flipped, labeller_of, read_for
from edge_export.parts.objects import FalseAlarms
from edge_export.parts.refit import Prior, Refit
from edge_export.parts.structure import Layout, learn_star
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.model.parts import CELL, SCENE_ZOOM, Plane, StarPair, SurfaceClassifier
from edge_runtime.parts.matching import Floats, Matcher
from edge_runtime.parts.pyramid import box_frames

LAYOUT = Layout(
    planes=(Plane.CANNY_EDGES, Plane.COLOURS, Plane.SURFACES),
    shapes=((12, 12), (12, 36), (36, 12)),
    extent=(18, 18),
    stride=1,
    reach=2,
    parts_per_plane=4,
    box_plane=Plane.COLOURS,
)
STRUCTURE_EXAMPLES = 160
MOST_NEGATIVES = 4000  # of a class
PRIOR = Prior(smoothness=2.0, cost=0.2, damping=1.0)
FITTING_STEPS = 150

Boxes = tuple[Sample, Floats, NDArray[np.int64]]  # a picture, (n, 4) boxes in it and their (n,) classes


def scene_windows(boxes: Boxes, flips: tuple[bool, ...], surfaces: SurfaceClassifier) -> NDArray[np.uint8]:
    """Return (n, flips, every Plane, *LAYOUT.window) labels around the boxes."""
    sample, xyxy, _ = boxes
    size = min(math.sqrt(area(xyxy).min()) * SCENE_ZOOM, min(sample.width, sample.height) / 2)
    pixels, zoom = read_for(sample, size)
    windows = []
    for flip in flips:
        centres, steps = box_frames(flipped(xyxy * zoom, pixels.shape[1], flip))
        steps = steps * SCENE_ZOOM
        corners = centres - LAYOUT.origin[::-1] * CELL * steps[:, None]
        windows.append(labeller_of(pixels, flip, surfaces).windows(corners, steps, LAYOUT.window, tuple(Plane)))
    return np.stack(windows, axis=1)


def _gather(
    pictures: list[Boxes], both_ways: bool, surfaces: SurfaceClassifier, run: Run
) -> dict[int, NDArray[np.uint8]]:
    """Return each class's (n, planes, rows, columns) windows. Unless `both_ways`, every other picture is mirrored."""

    def cut(index: int) -> NDArray[np.uint8]:
        return scene_windows(pictures[index], (False, True) if both_ways else (index % 2 == 1,), surfaces)

    by_class: dict[int, list[NDArray[np.uint8]]] = {}
    for (_, _, class_id), windows in zip(pictures, run.map(cut, range(len(pictures))), strict=True):
        for label, window in zip(class_id.tolist(), windows, strict=True):
            by_class.setdefault(label, []).append(window)
    return {label: np.concatenate(windows) for label, windows in by_class.items()}


def _draw_negatives(alarms: list[FalseAlarms], rng: np.random.Generator) -> list[Boxes]:
    """Draw up to MOST_NEGATIVES of each class, in proportion to their weights."""
    class_id = np.concatenate([np.empty(0, np.int64), *(each.class_id for each in alarms)])
    weights = np.concatenate([np.empty(0), *(each.weights for each in alarms)])
    waiting = rng.exponential(size=len(weights)) / weights
    drawn = np.zeros(len(weights), bool)
    for label in np.unique(class_id):
        rows = np.flatnonzero(class_id == label)
        drawn[rows[np.argsort(waiting[rows])[:MOST_NEGATIVES]]] = True
    masks = np.split(drawn, np.cumsum([len(each.weights) for each in alarms])[:-1])
    return [
        (each.sample, each.xyxy[mask], each.class_id[mask])
        for each, mask in zip(alarms, masks, strict=False)
        if mask.any()
    ]


def _fitting(matcher: Matcher, windows: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Cut training windows down to the planes and the cells that a star can reach."""
    (top, left), (bottom, right) = LAYOUT.origin - matcher.margins[:2], LAYOUT.origin + matcher.margins[2:] + 1
    return np.ascontiguousarray(windows[:, list(matcher.planes), top:bottom, left:right])


def learn_scene(
    class_id: int, positives: NDArray[np.uint8], negatives: NDArray[np.uint8], background: Floats, seed: int
) -> StarPair:
    """Learn one class's scene star from windows that hold every kind of plane."""
    rng = np.random.default_rng(seed)
    some = positives[rng.permutation(len(positives))[:STRUCTURE_EXAMPLES]]
    generative = learn_star(some[:, list(LAYOUT.planes)], LAYOUT, background, rng)
    refit = Refit(generative, PRIOR, rng)
    positives, negatives = _fitting(refit.matcher, positives), _fitting(refit.matcher, negatives)
    refit.add_negatives(negatives)
    refit.fit(positives, min(math.sqrt(len(negatives) * len(positives)), 4 * len(positives)), FITTING_STEPS)
    return StarPair(class_id, generative, refit.star)


def learn_scenes(
    truths: list[Boxes],
    alarms: list[FalseAlarms],
    backgrounds: Floats,
    surfaces: SurfaceClassifier,
    rng: np.random.Generator,
    run: Run,
) -> list[StarPair]:
    """Return a scene star for each class that has both boxes and false alarms."""
    positives = _gather(truths, True, surfaces, run)
    negatives = _gather(_draw_negatives(alarms, rng), False, surfaces, run)
    jobs = [
        (class_id, positives[class_id], negatives[class_id], backgrounds[class_id], int(rng.integers(2**63)))
        for class_id in sorted(positives.keys() & negatives.keys())
    ]
    return run.map(lambda job: learn_scene(*job), jobs, "scene stars")
