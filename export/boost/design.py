"""Chooses from the data how finely the cascades search, the verifier's size, and the length of its training."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.budget import Budget
from edge_export.data.dataset import Dataset
from edge_runtime.model.boost import Verifier

from .shapes import cells_for, class_boxes, log_aspects

VARIED_RECALL = 0.9  # where the cascades find a smaller fraction, the objects vary too much for a small network
MANY_BOXES = 1000  # with fewer, a large network has too little to learn from
LEAST_ROUNDS = 5
OWN_BUDGET, SHARED_BUDGET, DEEP_BUDGET = 0.9, 0.45, 0.12  # the most of a time budget that the verifier takes
BUDGET_ROUNDS = 4  # times the usual rounds, at most: more would take time from the network

# Each layer's outputs, kernel side and stride, as ConvNet takes them.
LIGHT = ((32, 4, 2), (32, 3, 1), (64, 0, 1))
STRIDING = ((32, 4, 2), (32, 3, 1), (64, 3, 2), (64, 0, 1))  # for a larger crop
STRIDING_WIDE = ((32, 4, 2), (64, 3, 1), (64, 3, 2), (96, 0, 1))  # tells more detail apart, at 1.6 times that cost
DEEP = ((64, 4, 2), (64, 3, 1), (64, 3, 1))


@dataclass(frozen=True)
class Search:
    """How finely the cascades search a frame, and how long they learn."""

    box_cells: int  # in a cascade's box: fewer are faster, since levels then shrink, but propose more false boxes
    level_strides: tuple[int, ...]  # by effort, in sixths of an octave: longer ones are faster and miss more
    false_window_costs: tuple[float, ...]  # by effort: the recall worth giving up to be rid of one in a thousand
    # Each round: the trees added, the breadth of the search for their tests, and the fraction of its negatives that
    # later rounds still face. The product of the fractions is about the rate of false windows in the last round.
    rounds: tuple[tuple[int, int, float], ...]
    negatives: int  # per cascade and round, for a large set: more cost training time and memory


_ROUNDS = ((8, 4, 0.1), (16, 2, 0.15), (32, 1, 0.25), (40, 1, 0.4), (48, 1, 1.0))
_LONG_ROUNDS = ((8, 8, 0.1), (16, 6, 0.15), (32, 3, 0.25), (48, 2, 0.3), (64, 2, 0.4), (88, 2, 1.0))
FINE = Search(42, (3, 2, 2), (0.04, 0.026, 0.009), _ROUNDS, 8000)
COARSE = Search(24, (4, 4, 2), (0.03, 0.007, 0.005), _LONG_ROUNDS, 22_000)


@dataclass(frozen=True)
class Design:
    """The verifier's size, and how long it trains at most."""

    columns: int
    rows: int
    plan: tuple[tuple[int, int, int], ...]
    rounds: int
    seconds: float | None = None  # of a time budget, within which the rounds are to end


def choose_searches(fit: Dataset, symmetry: Symmetry) -> tuple[Search, ...]:
    """Return those to try in turn. Many examples of one upright thing may teach cascades to know it from few cells."""
    counts = fit.box_counts()
    return (COARSE, FINE) if len(counts) == 1 and counts[0] >= MANY_BOXES and not symmetry.rotate else (FINE,)


def choose_design(
    fit: Dataset, groups: Sequence[tuple[int, ...]], symmetry: Symmetry, recall: float, budget: Budget | None
) -> Design:
    """`groups` are the classes that share cascades; `recall` is the fraction of held-back objects that those find."""
    pictures, boxes = len(fit.samples), fit.box_counts().sum()
    plan: tuple[tuple[int, int, int], ...]
    if recall < VARIED_RECALL and boxes >= MANY_BOXES:
        cells, plan, rounds = 144, DEEP, min(0.42 * pictures**0.65, 120)
    elif any(len(group) > 1 for group in groups):  # the classes differ in their details, so the crop is finer
        cells, plan, rounds = 256, STRIDING_WIDE if boxes >= MANY_BOXES else STRIDING, min(1.5 * pictures**0.5, 50)
    else:
        cells, plan, rounds = 144, LIGHT, min(1.1 * pictures**0.5, 32)
    aspect = 0.0 if symmetry.rotate else float(np.median(log_aspects(class_boxes(fit))))
    design = Design(*cells_for(aspect, cells, 8, 2), plan, max(int(rounds), LEAST_ROUNDS))
    if budget is None:
        return design
    if budget.is_shared and plan in (DEEP, STRIDING_WIDE):  # on such sets the network makes better use of the time
        return replace(design, seconds=DEEP_BUDGET * budget.seconds_left())
    fraction = SHARED_BUDGET if budget.is_shared else OWN_BUDGET
    return replace(design, rounds=BUDGET_ROUNDS * design.rounds, seconds=fraction * budget.seconds_left())


def is_deep(verifier: Verifier) -> bool:
    """Whether it was made to one of the plans for hard sets. It then costs about as much as a network."""
    return [len(layer.weights) for layer in verifier.layers[:-1]] in [
        [layer[0] for layer in plan] for plan in (DEEP, STRIDING_WIDE)
    ]
