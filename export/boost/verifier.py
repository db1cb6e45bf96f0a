"""Trains the verifier on the cascades' own proposals, from fresh views in every round."""

from __future__ import annotations

import itertools
import time
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from edge_export.augmentation import Symmetry, picture_order
from edge_export.backgrounds import generic_backgrounds
from edge_export.budget import Budget
from edge_export.pictures import Picture
from edge_export.run import Run
from edge_runtime.boxes import area
from edge_runtime.model.boost import OUTPUT_UNIT, Cascade, Verifier
from edge_runtime.native import kernels

from .conv_net import ConvNet, Floats
from .design import Design
from .scanning import Scanner, draft_model
from .views import View, jitter, random_view

MARGIN = 2  # cells of surroundings on each side of a box
BATCH = 128
SHARDS = 2  # of a batch; fixed, so that sums do not depend on the number of threads
LEARNING_RATE = 0.02
ROUND_EXAMPLES = 12_000  # new ones; each is learned from REUSE times on average
REUSE = 2.0
MOST_VIEWS = 900  # in a round
REMEMBERED_ROUNDS = 6
FEW_ERRORS = 0.1  # per object; below this there is little left to learn, and training ends early
OBJECTS_PER_VIEW, EXAMPLES_PER_VIEW = 16, 32
# A box's target for a class rises from 0 to 1 between these overlaps, so better boxes rank higher.
TARGET_OVERLAPS = (0.35, 0.65)
MOVED_OVERLAP = 0.35  # boxes that overlap an object by more learn to move onto it
MOVE_WEIGHT = 3.0  # times the overlap squared: the last move of a box starts near its object, and settles the fit
HUBER_WIDTH = 0.05  # in eighths of a side: a narrower one fits boxes more tightly, and lets label noise pull harder
# Generic backgrounds, and their views for each view of the set's own. More quieten a model elsewhere, and train longer.
BACKGROUNDS, BACKGROUND_VIEWS = 100, 0.2


class _Examples(NamedTuple):
    crops: NDArray[np.uint8]
    targets: Floats
    objects: int
    errors: int  # boxes that the verifier so far gets plainly wrong


def train_verifier(
    pictures: Sequence[Picture],
    cascades: Sequence[Cascade],
    classes: int,
    design: Design,
    symmetry: Symmetry,
    budget: Budget | None,
    run: Run,
) -> Verifier:
    """Return the trained verifier."""
    verifier, rounds = None, _rounds(pictures, cascades, classes, design, symmetry, run)
    try:
        done = 0.0
        for percent in run.progress(range(1, 101), "training the verifier"):
            while done < percent / 100:
                verifier, done = next(rounds)
    except KeyboardInterrupt:
        if budget is None or verifier is None:
            raise
        budget.is_stopped = True
        run.say("Stopped early: finishing with the verifier as it is.")
    assert verifier is not None
    return verifier


def _rounds(
    pictures: Sequence[Picture], cascades: Sequence[Cascade], classes: int, design: Design, symmetry: Symmetry, run: Run
) -> Iterator[tuple[Verifier, float]]:
    """Yield each round's verifier and the fraction done. From the second on, its own mistakes choose the examples."""
    verifier, network, backgrounds = None, None, generic_backgrounds(BACKGROUNDS, "verifier backgrounds", run)
    size = (design.rows + 2 * MARGIN, design.columns + 2 * MARGIN, 10)
    # A ring of the last rounds' examples.
    crops = np.empty((REMEMBERED_ROUNDS * ROUND_EXAMPLES, *size), np.uint8)
    targets = np.empty((len(crops), 2, classes + 4), np.float32)
    seen, views, most, steps = 0, 200, design.rounds, int(REUSE * ROUND_EXAMPLES / BATCH)
    began = time.monotonic()
    for round_index in itertools.count():
        rng = run.random("verifier", round_index)
        scanner = Scanner(draft_model(cascades, classes, verifier))
        order = picture_order(pictures, views, rng)
        order += [backgrounds[index] for index in rng.integers(BACKGROUNDS, size=int(BACKGROUND_VIEWS * views))]
        collect = partial(_collect, order, scanner, design, verifier is not None, symmetry, run, round_index)
        batches, before = run.map(collect, range(len(order))), seen
        for batch in batches:
            places = np.arange(seen, seen + len(batch.crops)) % len(crops)
            crops[places], targets[places], seen = batch.crops, batch.targets, seen + len(batch.crops)
        views = int(np.clip(views * ROUND_EXAMPLES / max(seen - before, 1), 100, MOST_VIEWS))
        if verifier and sum(batch.errors - FEW_ERRORS * batch.objects for batch in batches) < 0:
            most = min(most, round_index + 2)
        rounds = most
        if verifier and design.seconds is not None:
            affordable = int(design.seconds / (time.monotonic() - began) * round_index)
            rounds = min(most, max(affordable, round_index + 1, 3))

        held = min(seen, len(crops))
        if network is None:
            network = ConvNet(crops[:held], design.plan, classes + 4, rng)
            network.biases[-1][:classes] = -2
        for step in range(steps):
            done = (round_index * steps + step + 1) / (rounds * steps)
            rate = LEARNING_RATE * min(1, (round_index * steps + step + 1) / 20, (1 - done) / 0.7 + 0.01)
            _learn_batch(network, crops, targets, rng.integers(held, size=(SHARDS, BATCH // SHARDS)), rate, run)
        layers = network.rounded(crops[rng.integers(held, size=1000 if round_index + 1 == rounds else 250)])
        verifier = Verifier(design.columns, design.rows, MARGIN, layers)
        yield verifier, (round_index + 1) / rounds


def _learn_batch(
    network: ConvNet, crops: NDArray[np.uint8], targets: Floats, shards: NDArray[np.int64], rate: float, run: Run
) -> None:
    parts = run.map(lambda rows: network.gradients(crops[rows], partial(_loss_gradient, targets[rows])), list(shards))
    gradients = [sum(terms[1:], terms[0]) for terms in zip(*parts, strict=True)]
    # The largest layer's step takes about as long as all the others'.
    *others, largest = np.argsort([gradient.size for gradient in gradients], kind="stable").tolist()

    def update(indices: list[int]) -> None:
        for index in indices:
            network.update(index, gradients[index], rate)

    run.map(update, [[largest], others])


def _loss_gradient(targets: Floats, outputs: Floats) -> Floats:
    """Cross-entropy for each class and Huber's loss for each edge. `targets` is (n, 2, outputs): values, weights."""
    wanted, weights = targets[:, 0], targets[:, 1]
    error = np.empty_like(outputs)
    error[:, :-4] = expit(outputs[:, :-4]) - wanted[:, :-4]
    error[:, -4:] = np.clip((outputs[:, -4:] - wanted[:, -4:]) / HUBER_WIDTH, -1, 1)
    return error * weights / BATCH


def _collect(
    order: Sequence[Picture],
    scanner: Scanner,
    design: Design,
    has_verifier: bool,
    symmetry: Symmetry,
    run: Run,
    round_index: int,
    index: int,
) -> _Examples:
    """Return the examples of one new view."""
    rng = run.random("verifier examples", round_index, index)
    view, model = random_view(order[index], symmetry, rng), scanner.engine.model
    workspace = scanner.run(view.pixels, "PROPOSE")
    canvas = np.array(view.pixels.shape[1::-1] * 2, np.float32)

    least = 0.6 * min(float(cascade.smallest[-1]) for cascade in model.cascades)
    objects = np.flatnonzero(view.usable & (area(view.xyxy) >= least**2))
    # Drawn so that each class in the view gets about as many.
    crowding = np.bincount(view.sample.class_id[objects])[view.sample.class_id[objects]]
    objects = np.tile(objects[np.argsort(rng.random(len(objects)) * crowding)[: OBJECTS_PER_VIEW // 2]], 3)
    spread = np.repeat([0.02, 0.06, 0.14], len(objects) // 3)[:, None]
    noise = spread * rng.normal(size=(5, len(objects))).T
    near = jitter(view.xyxy[objects], noise[:, :2], noise[:, 2:4] + noise[:, 4:])
    corners, sides = rng.random((2, 2)) * canvas[:2], (canvas[:2] * rng.uniform(0.05, 0.7, (2, 2))).clip(least)
    anywhere = np.hstack([corners - sides / 2, corners + sides / 2])
    boxes = np.vstack([near, anywhere, rng.permutation(workspace.proposals())[:96]]).clip(0, canvas)
    boxes = boxes[(boxes[:, 2:] - boxes[:, :2]).min(axis=1) >= 1]

    targets = _targets(view, boxes, model.verifier.classes)
    # Scoring a box costs a twentieth of learning from it, so those that it already gets right are mostly passed over.
    residual = np.full(len(boxes), 0.5)
    if has_verifier:
        outputs = scanner.engine.verify(workspace.image, boxes) / OUTPUT_UNIT
        residual = (np.abs(expit(outputs[:, :-4]) - targets[:, 0, :-4]) * targets[:, 1, :-4]).max(axis=1)
    chance = 4 * residual + np.where(targets[:, 1, -1] > 0, 0.5, 0.1)
    # A crowded view gives no more than its quota, and then mostly from its rarer classes.
    kinds = np.where(targets[:, 0, :-4].any(axis=1), targets[:, 0, :-4].argmax(axis=1) + 1, 0)
    draws = rng.random(len(boxes)) / chance
    kept = np.flatnonzero(draws < 1)
    kept = kept[np.argsort(draws[kept] * np.bincount(kinds)[kinds[kept]] ** 0.5)[:EXAMPLES_PER_VIEW]]
    crops = kernels("detect").crops(workspace.image, boxes[kept], design.columns, design.rows, MARGIN)
    return _Examples(crops, targets[kept], len(objects) // 3, int(np.count_nonzero(residual > 0.7)))


def _targets(view: View, boxes: NDArray[np.floating], classes: int) -> Floats:
    """Return (n, 2, classes + 4): what each output should be, and how much that counts."""
    targets = np.zeros((len(boxes), 2, classes + 4), np.float32)
    targets[:, 1, :classes] = [view.sample.labels(class_id) for class_id in range(classes)]
    if not len(view.xyxy):
        return targets
    overlaps, (low, high) = view.overlaps(boxes), TARGET_OVERLAPS
    usable = overlaps * view.usable
    for class_id in np.unique(view.sample.class_id):
        own = view.sample.class_id == class_id
        best = usable[:, own].max(axis=1)
        targets[:, 0, class_id] = np.clip((best - low) / (high - low), 0, 1)
        targets[:, 1, class_id] = overlaps[:, own].max(axis=1) <= np.maximum(best, low)
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    targets[:, 0, classes:] = np.clip(8 * (view.xyxy[usable.argmax(axis=1)] - boxes) / sides, -3, 3)
    nearest = usable.max(axis=1, keepdims=True)
    targets[:, 1, classes:] = MOVE_WEIGHT * view.box_weight * nearest**2 * (nearest > MOVED_OVERLAP)
    return targets
