"""Learning the object models: the paper's star for each viewpoint, then its refit against hard negatives."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset, Sample
from edge_export.orientation import AS_IT_IS, MIRRORED, Orientation, orientations
from edge_export.parts.background import Backgrounds, Smoothing, learn_backgrounds
from edge_export.parts.examples import Example, best_overlap, labeller_of, read_for
from edge_export.parts.layout import Labels, Layout, background_windows
from edge_export.parts.refit import Prior, Refit
from edge_export.parts.structure import learn_star
from edge_export.parts.surfaces import bundled_surfaces
from edge_export.parts.tables import orient_view
from edge_export.parts.viewpoints import Member, Viewpoint, find_viewpoints, log_aspect_of
from edge_export.run import Run
from edge_runtime.model.parts import LABEL_CELL, OBJECT_SIZE, LocalBackground, ObjectModel, Plane, Star
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Floats
from edge_runtime.parts.objects import PEAK_SLACK, box_terms
from edge_runtime.parts.pyramid import best_first, box_frames, scan_level, view_boxes

PATCH = (12, 12)  # cells: the paper's 24 x 24 pixels
# The extent is each viewpoint's own. More parts, or a longer reach, cost a search time in proportion.
LAYOUT = Layout((Plane.FINE_EDGES,), (PATCH,), extent=(5, 5), stride=2, reach=4, parts_per_plane=14)
SMOOTHING = Smoothing(length=1.0, rank=48, ridge=1.0, patches=12_000, tail=5)
LOCAL_WEIGHT = 0.048  # more rejects stripes, and with them objects of few directions, such as buses
STRUCTURE_EXAMPLES = 300  # of a viewpoint: time against the templates' noise
PRIOR = Prior(smoothness=1.1, cost=1.2, damping=0.7)
POSITIVE_WEIGHT = 50  # times the root of their number: few positives must not drown among the negatives
POSITIVE_ROWS = 1000  # jittered copies fill a viewpoint's positives up to about this many
# Pictures searched for false alarms in each round. The first round takes windows at random.
MINING_ROUNDS = (24, 24, 60, 150, 300, 600, 900)
FITTING_STEPS = (20, 20, 30, 40, 50, 60, 140)  # after each round; both cost time in proportion
JOINING_ROUNDS = (2, 4)  # after which every box joins the viewpoint that scores it best
MINING_AREA = (360, 280)  # model pixels searched at one scale
BOX_RIDGE = 60  # in examples; less lets the parts move the box further, and their noise too
MARGIN = -1.0  # a negative below this score teaches nothing
SEARCH_FLOOR = -1.0  # lower samples more peaks, for fainter detections
FALSE_IOU = 0.3  # higher teaches a tighter fit, with negatives that show most of an object
JOINING_ASPECT = math.log(1.45)  # wider gives viewpoints more examples, of a worse fit


@dataclass(frozen=True, eq=False)
class FalseAlarms:
    """Boxes in one training picture that the object models mistook."""

    sample: Sample
    xyxy: Floats  # (n, 4)
    class_id: NDArray[np.int64]  # (n,)
    weights: Floats  # (n,) how many convincing false alarms each stands for


def learn_object_star(viewpoint: Viewpoint, backgrounds: Backgrounds, rng: np.random.Generator) -> Star:
    """Return the paper's star of one viewpoint. A search looks closer wherever it beats the background."""
    across, down = np.maximum(np.rint(viewpoint.size / (2 * LABEL_CELL * LAYOUT.stride) + 1), 3).astype(int).tolist()
    layout = replace(LAYOUT, extent=(down, across))
    chosen = [viewpoint.members[index] for index in rng.permutation(len(viewpoint.members))[:STRUCTURE_EXAMPLES]]
    labels = np.concatenate([layout.windows(*example.seen(orientation)) for example, orientation in chosen])
    usual = np.log(backgrounds[LAYOUT.planes[0], PATCH].frequencies).astype(np.float32)
    return replace(
        learn_star(labels, layout, backgrounds, rng), floor=0.0, background=LocalBackground(usual, LOCAL_WEIGHT)
    )


class ViewLearner:
    """One viewpoint, with the examples and negatives gathered for it so far."""

    def __init__(self, class_id: int, viewpoint: Viewpoint, backgrounds: Backgrounds, rng: np.random.Generator) -> None:
        self.class_id, self.viewpoint, self.rng = class_id, viewpoint, rng
        self.generative = learn_object_star(viewpoint, backgrounds, rng)
        self.refit = Refit(self.generative, PRIOR, rng)
        self.take(viewpoint.members)

    def take(self, members: list[Member]) -> None:
        """Make these the positives, each in several copies that differ as a search's scales and positions do."""
        self.copies = copies = int(np.clip(POSITIVE_ROWS // len(members), 2, 8))
        windows, truths = [], []
        for example, orientation in members:
            labeller, box = example.seen(orientation)
            centres, steps = box_frames(box)
            steps = steps * 2 ** ((self.rng.random() + np.arange(copies)) / copies * 0.25 - 0.125)
            centres = centres + self.rng.uniform(-2, 2, (copies, 2)) * steps[:, None]
            windows.append(self.refit.matcher.windows(labeller, centres, steps, PEAK_SLACK))
            truths.append((box - np.tile(centres, 2)) / steps[:, None])
        self.positives, self.truths = np.concatenate(windows), np.concatenate(truths)
        self.weight = POSITIVE_WEIGHT * math.sqrt(len(members))

    def fit(self, steps: int) -> None:
        self.refit.fit(self.positives, self.weight, steps)

    def score(self, labeller: Labeller, box: Floats) -> float:
        """Return the best score on a (1, 4) box."""
        centres, steps = box_frames(box)
        labels = self.refit.matcher.windows(labeller, centres, steps, PEAK_SLACK)
        return float(self.refit.matcher.match(labels).marginal[0])

    def view(self, box_weights: Floats | None = None) -> ObjectModel:
        star = replace(self.refit.star, floor=SEARCH_FLOOR)
        if box_weights is None:
            box_weights = np.zeros((2 * len(star.shapes) + 1, 4))
        width, height = self.viewpoint.size.tolist()
        weights = np.ascontiguousarray(box_weights, np.float32)
        return ObjectModel(self.class_id, self.generative, star, self.viewpoint.name, width, height, weights)

    def finished_views(self, symmetry: Symmetry) -> list[ObjectModel]:
        """Return the view, with a ridge regression from its parts to its box, in every orientation."""
        matcher, count = self.refit.matcher, len(self.positives)
        placement, steps = matcher.match(self.positives).placement, np.ones(count)
        origins = (placement[:, 0] - matcher.anchors[0])[:, ::-1] * float(matcher.pitch)
        shifts, errors = (
            box_terms(placement, matcher.anchors),
            self.truths - view_boxes(self.viewpoint.size, origins, steps),
        )
        ridge = np.eye(shifts.shape[1]) * BOX_RIDGE * self.copies
        ridge[-1, -1] = 1
        view = self.view(np.clip(np.linalg.solve(shifts.T @ shifts + ridge, shifts.T @ errors), -100, 100))
        return [orient_view(view, *copy) for copy in self.viewpoint.copies(symmetry).items()]


def join_viewpoints(learners: list[ViewLearner], examples: list[Example], symmetry: Symmetry) -> None:
    """Give each example of a class to the viewpoint, and the orientation, that scores it best.

    Whole boxes with a pose keep the viewpoint that it gave them.
    """
    members: list[list[Member]] = [[] for _ in learners]
    for learner, kept in zip(learners, members, strict=True):
        if learner.viewpoint.posed:
            kept += learner.viewpoint.members
    settled = {id(example) for kept in members for example, _ in kept}
    aspects = np.array([learner.viewpoint.log_aspect for learner in learners])
    for example in examples:
        mismatch = {each: np.abs(aspects - log_aspect_of((example, each))) for each in orientations(symmetry)}
        least = min(each.min() for each in mismatch.values())
        if id(example) in settled or least > JOINING_ASPECT * 1.5:
            continue
        scores: dict[tuple[int, Orientation], float] = {}
        for orientation, gaps in mismatch.items():
            if suitable := np.flatnonzero(gaps <= max(JOINING_ASPECT, least)).tolist():
                seen = example.seen(orientation)
                scores |= {(index, orientation): learners[index].score(*seen) for index in suitable}
        index, orientation = max(scores, key=scores.__getitem__)
        both_ways = symmetry.flip and learners[index].viewpoint.opposite is None
        members[index] += [(example, each) for each in ((AS_IT_IS, MIRRORED) if both_ways else (orientation,))]
    for learner, joined in zip(learners, members, strict=True):
        if joined:
            learner.take(joined)


def mine_picture(
    sample: Sample,
    learners: list[ViewLearner],
    views: list[ObjectModel],
    smallest: Floats,
    symmetry: Symmetry,
    quota: int,
    seed: int,
) -> tuple[list[Labels], FalseAlarms]:
    """Search part of a picture, at every second scale, for each viewpoint's `quota` worst false alarms.

    Blank tables find no peaks; they get windows at random.
    """
    rng = np.random.default_rng(seed)
    choices = orientations(symmetry)
    orientation = choices[rng.integers(len(choices))]
    pixels, zoom = read_for(sample, smallest.min())
    labeller = labeller_of(pixels, orientation)
    frame = np.array([labeller.width, labeller.height])
    sizes = smallest.min() * zoom * 2 ** (np.arange(rng.random(), 30) / 2)
    steps = sizes[(sizes <= math.sqrt(frame.prod())) | (sizes == sizes[0])] / OBJECT_SIZE
    levels = []
    for step in steps:
        wanted = [
            (index, view, learner.refit.matcher)
            for index, (view, learner) in enumerate(zip(views, learners, strict=True))
            if smallest[view.class_id] * zoom <= step * OBJECT_SIZE * 1.2 and view.refitted.tables.any()
        ]
        sides = np.minimum(np.array(MINING_AREA) * step, frame)
        corner = rng.random(2) * (frame - sides)
        if wanted:
            levels.append(scan_level(labeller, wanted, step, (*corner, *(corner + sides)), MARGIN))
    peaks = best_first(levels)

    negatives: list[Labels] = []
    alarms = []
    for index, learner in enumerate(learners):
        rows = np.flatnonzero(peaks.view == index)[: 8 * quota]
        centres, found_steps, scores = peaks.centres[rows], peaks.steps[rows], peaks.scores[rows]
        if not views[index].refitted.tables.any():
            centres, found_steps, scores = rng.random((quota, 2)) * frame, rng.choice(steps, quota), np.zeros(quota)
        boxes = orientation.inverse.boxes(view_boxes(learner.viewpoint.size, centres, found_steps), *frame) / zoom
        rows = np.flatnonzero(best_overlap(sample, boxes, learner.class_id) < FALSE_IOU)[:quota]
        negatives.append(learner.refit.matcher.windows(labeller, centres[rows], found_steps[rows], PEAK_SLACK))
        unsearched = np.maximum(frame / (np.array(MINING_AREA) * found_steps[rows, None]), 1).prod(axis=1)
        weights = unsearched * np.exp(3 * np.minimum(scores[rows], 0))
        alarms.append((boxes[rows], np.full(len(rows), learner.class_id), weights))
    return negatives, FalseAlarms(sample, *(np.concatenate(column) for column in zip(*alarms, strict=True)))


def mining_order(dataset: Dataset, rng: np.random.Generator) -> NDArray[np.intp]:
    """Return the pictures of all rounds. Those with objects come first in the choice: their pieces mislead most."""
    order, wanted = rng.permutation(len(dataset.samples)), sum(MINING_ROUNDS)
    filled = np.array([len(dataset.samples[index].xyxy) > 0 for index in order])
    favoured = filled & (filled.cumsum() <= wanted // 2)
    return np.resize(rng.permutation(order[np.argsort(~favoured, kind="stable")[:wanted]]), wanted)


def learn_views(
    dataset: Dataset,
    examples: list[Example],
    smallest: Floats,
    symmetry: Symmetry,
    rng: np.random.Generator,
    run: Run,
) -> tuple[list[ObjectModel], list[FalseAlarms]]:
    """Return every class's viewpoints, and the false alarms of the last rounds of mining."""
    by_class = {k: [example for example in examples if example.class_id == k] for k in range(len(dataset.classes))}
    by_class = {class_id: own for class_id, own in by_class.items() if own}
    anywhere = background_windows(dataset, LAYOUT, float(smallest.min()), bundled_surfaces(), run)
    backgrounds = learn_backgrounds(anywhere, LAYOUT, SMOOTHING, rng)
    jobs = [
        (class_id, viewpoint, backgrounds, np.random.default_rng(rng.integers(2**63)))
        for class_id, own in by_class.items()
        for viewpoint in find_viewpoints(own, symmetry)
    ]
    learners = run.map(lambda job: ViewLearner(*job), jobs, "part structure")

    order = mining_order(dataset, rng)
    alarms: list[FalseAlarms] = []
    for number, chunk in enumerate(np.split(order, np.cumsum(MINING_ROUNDS)[:-1])):
        pictures = [(dataset.samples[index], int(rng.integers(2**63))) for index in chunk[: len(dataset.samples)]]
        quota = int(np.clip(2500 // len(pictures), 4, 30))
        views = [learner.view() for learner in learners]

        def mine(picture: tuple[Sample, int], views: list[ObjectModel] = views, quota: int = quota) -> Any:
            return mine_picture(picture[0], learners, views, smallest, symmetry, quota, picture[1])

        negatives, found = zip(*run.map(mine, pictures, f"parts, round {number + 1}"), strict=True)
        for learner, windows in zip(learners, zip(*negatives, strict=True), strict=True):
            learner.refit.add_negatives(np.concatenate(windows))
        alarms += found if number >= len(MINING_ROUNDS) - 3 else ()
        run.map(partial(ViewLearner.fit, steps=FITTING_STEPS[number]), learners)
        if number in JOINING_ROUNDS:
            for class_id, own in by_class.items():
                join_viewpoints([learner for learner in learners if learner.class_id == class_id], own, symmetry)
    return [view for learner in learners for view in learner.finished_views(symmetry)], alarms
