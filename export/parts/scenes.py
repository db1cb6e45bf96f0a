"""Learning the scene models: a star around each class's boxes, refitted against the detectors' false alarms."""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset, Sample
from edge_export.orientation import Orientation, orientations
from edge_export.parts.background import Backgrounds, Smoothing, learn_backgrounds
from edge_export.parts.layout import Labels, Layout, background_windows
from edge_export.parts.objects import FalseAlarms
from edge_export.parts.refit import Prior, Refit
from edge_export.parts.structure import learn_star
from edge_export.parts.surfaces import bundled_surfaces
from edge_export.run import Run
from edge_runtime.model.parts import SCENE_ZOOM, Plane, SceneModel, StarPair, SurfaceClassifier
from edge_runtime.parts.matching import Floats, Matcher

LAYOUT = Layout(
    planes=(Plane.CANNY_EDGES, Plane.COLOURS, Plane.SURFACES),
    shapes=((12, 12), (12, 36), (36, 12)),
    extent=(18, 18),
    stride=1,
    reach=4,
    parts_per_plane=4,
    zoom=SCENE_ZOOM,
    box_plane=Plane.COLOURS,
)
# Where the frame ends tells how large the object is in it, and where it stands.
SMOOTHING = Smoothing(length=2.0, rank=32, ridge=0.6, patches=3000, sees_outside=True)
# Each of these trades time against the noise of the tables.
STRUCTURE_EXAMPLES = 300
MOST_NEGATIVES = 4000  # of a class
FITTING_STEPS = 150
PRIOR = Prior(smoothness=2.0, cost=0.2, damping=1.0)

Boxes = tuple[Sample, Floats, NDArray[np.int64]]  # a picture, (n, 4) boxes in it and their (n,) classes


def _gather(
    pictures: list[Boxes], choices: list[Orientation], copies: int, surfaces: SurfaceClassifier, run: Run
) -> dict[int, Labels]:
    """Return each class's (n, planes, rows, columns) windows. The pictures' copies take the orientations in turn."""

    def cut(index: int) -> Labels:
        seen = [choices[(index * copies + copy) % len(choices)] for copy in range(min(copies, len(choices)))]
        return LAYOUT.read_windows(*pictures[index][:2], seen, surfaces)

    by_class: dict[int, list[Labels]] = {}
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


def _fitting(matcher: Matcher, windows: Labels) -> Labels:
    """Cut training windows down to the planes and the cells that a star can reach."""
    (top, left), (bottom, right) = LAYOUT.origin - matcher.margins[:2], LAYOUT.origin + matcher.margins[2:] + 1
    return np.ascontiguousarray(windows[:, list(matcher.planes), top:bottom, left:right])


def learn_scene(class_id: int, positives: Labels, negatives: Labels, backgrounds: Backgrounds, seed: int) -> StarPair:
    """Learn one class's scene star from windows that hold every kind of plane."""
    rng = np.random.default_rng(seed)
    some = positives[rng.permutation(len(positives))[:STRUCTURE_EXAMPLES]]
    generative = learn_star(some[:, list(LAYOUT.planes)], LAYOUT, backgrounds, rng)
    refit = Refit(generative, PRIOR, rng)
    positives, negatives = _fitting(refit.matcher, positives), _fitting(refit.matcher, negatives)
    refit.add_negatives(negatives)
    refit.fit(positives, min(math.sqrt(len(negatives) * len(positives)), 4 * len(positives)), FITTING_STEPS)
    return StarPair(class_id, generative, refit.star)


def learn_scenes(
    dataset: Dataset,
    truths: list[Boxes],
    alarms: list[FalseAlarms],
    smallest: float,
    symmetry: Symmetry,
    rng: np.random.Generator,
    run: Run,
) -> SceneModel:
    """Return a scene star for each class that has both boxes and false alarms."""
    surfaces, choices = bundled_surfaces(), orientations(symmetry)
    backgrounds = learn_backgrounds(
        background_windows(dataset, LAYOUT, smallest, surfaces, run), LAYOUT, SMOOTHING, rng
    )
    positives = _gather(truths, choices, 2, surfaces, run)
    negatives = _gather(_draw_negatives(alarms, rng), choices, 1, surfaces, run)
    jobs = [
        (class_id, positives[class_id], negatives[class_id], backgrounds, int(rng.integers(2**63)))
        for class_id in sorted(positives.keys() & negatives.keys())
    ]
    return SceneModel(
        len(dataset.classes), tuple(run.map(lambda job: learn_scene(*job), jobs, "scene stars")), surfaces
    )
