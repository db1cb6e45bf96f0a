"""Groups the classes that look alike from afar, so that they can share cascades.

A cascade sees too little to tell a king from a queen, and need not: the verifier does. A shared one learns from all the
group's boxes, and scans each frame once.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge_export.augmentation import Symmetry
from edge_export.data.dataset import Dataset

from .crops import BACKGROUND, Crops

SIMILARITY = 0.8  # the mean cosine between two groups' average looks, above which they merge
# A class with few boxes cannot train a cascade that finds new ones, so it is less choosy: this many halve the bar.
FEW_BOXES = 30


def group_classes(crops: Crops, dataset: Dataset, symmetry: Symmetry) -> list[tuple[int, ...]]:
    """Return groups that hold each class with boxes once."""
    counts = dataset.box_counts()
    similarity = _similarity(crops, len(counts), symmetry)
    # Where a set labels one class and not another, the other's objects would be mined as the pair's negatives.
    for labelled in {sample.labelled for sample in dataset.samples if sample.labelled is not None}:
        is_labelled = np.isin(np.arange(len(counts)), list(labelled))
        similarity[is_labelled[:, None] != is_labelled] = -1e6
    groups: list[tuple[int, ...]] = [(class_id,) for class_id in np.flatnonzero(counts).tolist()]
    while len(groups) > 1:
        members = np.array([np.isin(np.arange(len(counts)), group) for group in groups], float)
        fractions, boxes = members / members.sum(axis=1, keepdims=True), members @ counts
        bar = SIMILARITY / (1 + (FEW_BOXES / np.minimum.outer(boxes, boxes)) ** 2)
        excess = np.triu(fractions @ similarity @ fractions.T - bar, 1)
        if excess.max() <= 0:
            break
        first, second = np.unravel_index(excess.argmax(), excess.shape)
        groups[first] = tuple(sorted(groups[first] + groups.pop(second)))
    return groups


def _similarity(crops: Crops, classes: int, symmetry: Symmetry) -> NDArray[np.floating]:
    """Return the cosines between the ways in which the classes' mean crops differ from the background's."""
    turns, mirrorings = range(4 if symmetry.rotate else 1), {False, symmetry.flip}
    features = np.sum([crops.features(turn, mirror) for turn in turns for mirror in mirrorings], axis=0)
    is_background = crops.class_id == BACKGROUND
    features -= features[is_background if is_background.any() else ~is_background].mean(axis=0)
    means, lengths = np.zeros((classes, features.shape[1])), np.ones(classes)
    for class_id in np.unique(crops.class_id[~is_background]):
        own = features[crops.class_id == class_id]
        means[class_id] = own.mean(axis=0)
        # The mean of a few crops is longer than the true one by their noise.
        square, noise = (means[class_id] ** 2).sum(), own.var(axis=0).sum() / max(len(own) - 1, 1)
        lengths[class_id] = np.sqrt(max(square - noise, square / 2, 1))
    return means @ means.T / np.outer(lengths, lengths)
