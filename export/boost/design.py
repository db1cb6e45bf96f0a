"""Chooses the verifier's size and the length of its training from the data."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset
from edge_runtime.model.boost import Verifier

from .shapes import cells_for, class_boxes, log_aspects

VARIED_RECALL = 0.9  # where the cascades find a smaller fraction, the objects vary too much for a small network
MANY_BOXES = 1000  # with fewer, a large network has too little to learn from
LEAST_ROUNDS = 5

# Each layer's outputs, kernel side and stride, as ConvNet takes them.
LIGHT = ((32, 4, 2), (32, 3, 1), (64, 0, 1))
STRIDING = ((32, 4, 2), (64, 3, 2), (64, 0, 1))  # for a larger crop at about the same cost
STRIDING_DEEP = ((32, 4, 2), (64, 3, 1), (64, 3, 2), (96, 0, 1))  # tells more detail apart, at twice that cost
DEEP = ((64, 4, 2), (64, 3, 1), (64, 3, 1))


@dataclass(frozen=True)
class Design:
    """The verifier's size, and how long it trains at most."""

    columns: int
    rows: int
    plan: tuple[tuple[int, int, int], ...]
    rounds: int


def choose_design(fit: Dataset, groups: Sequence[tuple[int, ...]], symmetry: Symmetry, recall: float) -> Design:
    """`groups` are the classes that share cascades; `recall` is the fraction of held-back objects that those find."""
    pictures, boxes = len(fit.samples), fit.box_counts().sum()
    plan: tuple[tuple[int, int, int], ...]
    if recall < VARIED_RECALL and boxes >= MANY_BOXES:
        cells, plan, rounds = 144, DEEP, min(0.42 * pictures**0.65, 120)
    elif any(len(group) > 1 for group in groups):  # the classes differ in their details, so the crop is finer
        cells, plan, rounds = 256, STRIDING_DEEP if boxes >= MANY_BOXES else STRIDING, min(1.5 * pictures**0.5, 50)
    else:
        cells, plan, rounds = 144, LIGHT, min(1.1 * pictures**0.5, 32)
    aspect = 0.0 if symmetry.rotate else float(np.median(log_aspects(class_boxes(fit))))
    return Design(*cells_for(aspect, cells, 8, 2), plan, max(int(rounds), LEAST_ROUNDS))


def is_deep(verifier: Verifier) -> bool:
    """Whether it was made to one of the plans for hard sets."""
    return [len(layer.weights) for layer in verifier.layers[:-1]] in [
        [layer[0] for layer in plan] for plan in (DEEP, STRIDING_DEEP)
    ]
