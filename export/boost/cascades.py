"""Trains all cascades together, in rounds: mine negatives with the trees so far, then add trees.

Earlier trees are kept. The first were fitted to ordinary background and so reject most of it; later ones see only what
got past those. All cascades mine from the same views, so each pyramid is computed once.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry, picture_order
from edge_export.pictures import Picture
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.model.boost import CELL, GROUP, WINDOW_MARGIN, Cascade
from edge_runtime.native import kernels
from edge_runtime.stages import EFFORTS

from .design import Search
from .rejection import rejection_line
from .scanning import Scanner, draft_model
from .shapes import ASPECT_REACH, CascadeShape, log_aspects
from .trees import Trees, grow_trees
from .views import View, jitter, random_view

POSITIVES_PER_NEGATIVE = 0.4
BACKGROUND_OVERLAP = 0.3  # a window that overlaps an object of its classes by less is a negative
ALL_WINDOWS_BYTES = 500 << 20


@dataclass(frozen=True, eq=False)
class _Draft:
    """A cascade in training, and its examples."""

    shape: CascadeShape
    positives: NDArray[np.uint8] | None = None
    negatives: NDArray[np.uint8] | None = None
    cascade: Cascade | None = None


def train_cascades(
    pictures: Sequence[Picture],
    shapes: Sequence[CascadeShape],
    classes: int,
    search: Search,
    symmetry: Symmetry,
    run: Run,
) -> list[Cascade]:
    """Return a cascade for each shape, with loose rejection thresholds. Sizes are in the pictures' working pixels."""
    drafts = [_Draft(shape) for shape in shapes]
    views = int(np.clip(0.7 * len(pictures), 300, 1200))
    window_bytes = sum((shape.columns + 2) * (shape.rows + 2) * 10 for shape in shapes)
    most = ALL_WINDOWS_BYTES / (window_bytes * len(search.rounds) * (1 + POSITIVES_PER_NEGATIVE))
    negatives = min(search.negatives * (views / 1200) ** 0.5, most)
    for index in run.progress(range(len(search.rounds)), "boosting"):
        trained = [draft.cascade for draft in drafts if draft.cascade]
        scanner = Scanner(draft_model(trained, classes)) if trained else None
        order = picture_order(pictures, views, run.random("mining order", index))
        examples = run.map(partial(_mine, order, shapes, scanner, symmetry, negatives, run, index), range(views))
        drafts = run.map(partial(_learn, drafts, examples, search, negatives, run, index), range(len(drafts)))
    return [draft.cascade for draft in drafts if draft.cascade]


def _mine(
    order: Sequence[Picture],
    shapes: Sequence[CascadeShape],
    scanner: Scanner | None,
    symmetry: Symmetry,
    wanted_negatives: float,
    run: Run,
    round_index: int,
    index: int,
) -> list[tuple[NDArray[np.uint8], NDArray[np.uint8]]]:
    """Return each shape's positive and negative windows in one new view."""
    rng = run.random("mining", round_index, index)
    view = random_view(order[index], symmetry, rng)
    quota = int(np.ceil(3 * wanted_negatives / len(order)))
    if scanner is None:
        image = kernels("detect").Image(view.pixels)
    else:
        workspace = scanner.run(view.pixels, "SCAN")
        image, (hits, _, hit_cascades) = workspace.image, workspace.hits()
    found = []
    for number, shape in enumerate(shapes):
        boxes = _random_windows(view, shape, quota, rng) if scanner is None else hits[hit_cascades == number]
        boxes = boxes[rng.permutation(len(boxes))[: 3 * quota * view.sample.labels(shape.classes[0])]]
        overlaps = view.overlaps(boxes)[:, view.is_of(shape.classes)]
        negatives = boxes[overlaps.max(axis=1, initial=0) < BACKGROUND_OVERLAP][:quota]
        positives = _positive_windows(view, shape, shapes, rng)[: 2 * quota]
        windows = kernels("detect").crops(
            image, np.vstack([positives, negatives]), shape.columns, shape.rows, WINDOW_MARGIN
        )
        found.append((windows[: len(positives)], windows[len(positives) :]))
    return found


def _random_windows(view: View, shape: CascadeShape, count: int, rng: np.random.Generator) -> NDArray[np.floating]:
    """Windows as the scan meets them: the number at each size falls with its square."""
    canvas = np.array(view.pixels.shape[1::-1])
    unit = np.array([shape.columns, shape.rows]) / np.sqrt(shape.columns * shape.rows)
    sizes = np.minimum(shape.smallest[-1] / np.sqrt(rng.uniform(1e-3, 1, (count, 1))), (canvas / unit).min())
    corners = (rng.uniform(-0.2, 0.2, (count, 2)) * sizes * unit) + rng.random((count, 2)) * (canvas - sizes * unit)
    return np.hstack([corners, corners + sizes * unit]).astype(np.float32)


def _positive_windows(
    view: View, shape: CascadeShape, shapes: Sequence[CascadeShape], rng: np.random.Generator
) -> NDArray[np.floating]:
    """Windows on the objects of this shape, as far off as the nearest one of the scan may be."""
    boxes = view.whole[view.usable & view.is_of(shape.classes)]
    if not len(boxes):
        return boxes
    siblings = np.array([other.log_aspect for other in shapes if other.classes == shape.classes])
    aspects = log_aspects(boxes)
    reach = np.maximum(np.abs(aspects[:, None] - siblings).min(axis=1) + 1e-4, ASPECT_REACH)
    least = min(0.8 * shape.smallest[-1], CELL * np.sqrt(shape.columns * shape.rows))
    chosen = np.flatnonzero((np.abs(aspects - shape.log_aspect) <= reach) & (area(boxes) >= least**2))
    chosen = rng.permutation(np.repeat(chosen, 4))
    reshape = (shape.log_aspect - aspects[chosen])[:, None] * [0.5, -0.5]
    shift = rng.uniform(-0.5, 0.5, (len(chosen), 2)) / [shape.columns, shape.rows]
    return jitter(boxes[chosen], shift, reshape + rng.uniform(-0.14, 0.14, (len(chosen), 1)))


def _learn(
    drafts: Sequence[_Draft],
    examples: Sequence[Sequence[tuple[NDArray[np.uint8], NDArray[np.uint8]]]],
    search: Search,
    wanted_negatives: float,
    run: Run,
    round_index: int,
    index: int,
) -> _Draft:
    """Add one round's examples and trees to one cascade."""
    draft, rng = drafts[index], run.random("trees", round_index, index)
    count, breadth, surviving = search.rounds[round_index]
    new_positives, new_negatives = (
        rng.permutation(np.concatenate([found[index][side] for found in examples]))[: int(wanted_negatives * ratio)]
        for side, ratio in enumerate((POSITIVES_PER_NEGATIVE * (1 if round_index else 2), 1))
    )
    positives = new_positives if draft.positives is None else np.concatenate([draft.positives, new_positives])
    negatives = new_negatives if draft.negatives is None else np.concatenate([draft.negatives, new_negatives])
    windows, before = np.concatenate([positives, negatives]), draft.cascade
    running_scores = kernels("detect").running_scores

    if len(positives) and len(negatives):
        scores = running_scores(before, windows)[:, -1] if before else np.zeros(len(windows), int)
        trees = grow_trees(windows, np.arange(len(windows)) < len(positives), scores, count, breadth, rng)
    else:
        trees = _silent_trees(count)
    if before:
        cells, thresholds, leaves = trees
        trees = np.r_[before.cells, cells], np.r_[before.thresholds, thresholds], np.r_[before.leaves, leaves]
    shape, never = draft.shape, np.full((len(EFFORTS), len(trees[0]) // GROUP), 32000, np.int16)
    cascade = Cascade(shape.classes, shape.columns, shape.rows, *trees, never, np.array(shape.smallest, np.float32))

    if len(positives) and len(negatives):
        # Where few new negatives were left to find, the older ones say where the next will be.
        latest = running_scores(cascade, negatives[-max(len(new_negatives), 200) :])
        final = np.quantile(latest[:, -1], 1 - surviving) if surviving < 1 else np.median(latest[:, -1])
        found = running_scores(cascade, positives[-1000:])
        line = rejection_line(np.vstack([latest, found]), min(final, np.quantile(found[:, -1], 0.3)), 2.5)
        cascade = replace(cascade, rejection=np.tile(line, (len(EFFORTS), 1)))
    return _Draft(shape, positives, negatives, cascade)


def _silent_trees(count: int) -> Trees:
    """Trees that add nothing, for a round in which no view showed both the object and its background."""
    return np.zeros((count, 4, 2, 3), np.uint8), np.zeros((count, 4), np.int8), np.zeros((count, 16), np.int8)
