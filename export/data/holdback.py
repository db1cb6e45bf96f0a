"""The one held-back split that serves every stage's thresholds, calibration and fusion."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.thumbnails import spectrum

HELD_BACK_SHARE = 0.15

# Distances are between unit vectors of coarse layout: 0.3 is a correlation of 0.955.
_NEAR = 0.3
_SEQUENCE_WEIGHT = 0.6  # pictures with neighbouring names are likelier to be neighbouring frames
_HASH_TABLES = 6
_HASH_BITS = 24
_REACH = 6  # how many followers in each ordering a picture is compared with
# A group past these shares cannot be held back, nor left in, without spoiling the split.
_MAX_SHARE_OF_PICTURES = 0.3
_MAX_SHARE_OF_CLASS = 0.6

Links = list[tuple[int, int]]


def split_held_back(dataset: Dataset, seed: int = 0, share: float = HELD_BACK_SHARE) -> tuple[Dataset, Dataset]:
    """Return (fit, held back), with near-duplicates on one side and each class on both where possible.

    A run of similar pictures that dominates the set or a class, as from a fixed camera, is cut where
    its pictures differ most. The held-back side is empty only if there is a single picture.
    """
    count = len(dataset.samples)
    if count < 2:
        return dataset, dataset.subset([])
    boxes = np.stack([np.bincount(s.class_id[~s.difficult], minlength=len(dataset.classes)) for s in dataset.samples])
    groups = _near_duplicate_groups(dataset.samples, boxes > 0, share)
    held = _choose(groups, boxes, share, np.random.default_rng(seed))
    return dataset.subset(np.flatnonzero(~held).tolist()), dataset.subset(np.flatnonzero(held).tolist())


def _near_duplicate_groups(samples: Sequence[Sample], has_class: NDArray[np.bool_], share: float) -> list[list[int]]:
    count = len(samples)
    links = _same_origin_links(samples) + _similarity_links(samples)
    pictures_per_class = has_class.sum(axis=0)
    caps = [count] * count
    for group in _join(links, caps):
        of_class = has_class[group].sum(axis=0)
        owns_a_class = (of_class > np.maximum(_MAX_SHARE_OF_CLASS * pictures_per_class, 3)).any()
        if len(group) > max(_MAX_SHARE_OF_PICTURES * count, min(3, count - 1)) or owns_a_class:
            for index in group:
                caps[index] = math.ceil(share * len(group))
    return _join(links, caps)


def _same_origin_links(samples: Sequence[Sample]) -> Links:
    """Link Roboflow's augmented copies, which are named ORIGINAL.rf.HASH and may be flipped or turned."""
    first: dict[str, int] = {}
    return [
        (first.setdefault(sample.source.name.partition(".rf.")[0], index), index)
        for index, sample in enumerate(samples)
        if isinstance(sample.source, Path) and ".rf." in sample.source.name
    ]


def _similarity_links(samples: Sequence[Sample]) -> Links:
    """Return near pairs, nearest first. Only neighbours by name or by hash are compared, not all pairs."""
    count = len(samples)
    coefficients = spectrum(np.stack([sample.thumbnail for sample in samples]), 12)
    coefficients[:, :, 0, 0] -= coefficients[:, :, 0, 0].mean(axis=1, keepdims=True)  # keep the tint only
    layout = coefficients.reshape(count, -1)
    layout /= np.maximum(np.linalg.norm(layout, axis=1, keepdims=True), 1e-3)

    orderings = [(np.array(sorted(range(count), key=lambda i: _natural_key(samples[i]))), _SEQUENCE_WEIGHT)]
    rng = np.random.default_rng(0)
    centred = layout - layout.mean(axis=0)
    for _ in range(_HASH_TABLES):
        planes = rng.standard_normal((layout.shape[1], _HASH_BITS), np.float32)
        codes = (centred @ planes > 0) @ (1 << np.arange(_HASH_BITS))
        orderings.append((np.argsort(codes, kind="stable"), 1.0))

    near: list[tuple[float, int, int]] = []
    for order, weight in orderings:
        ordered = layout[order]
        for step in range(1, min(_REACH, count - 1) + 1):
            distance = weight * np.linalg.norm(ordered[step:] - ordered[:-step], axis=1)
            at = np.flatnonzero(distance < _NEAR)
            near += zip(distance[at].round(4).tolist(), order[at].tolist(), order[at + step].tolist(), strict=True)
    return [(a, b) for _, a, b in sorted(near)]


def _natural_key(sample: Sample) -> list[str]:
    """Sort frame9 before frame10. Arrays keep the order in which they were given."""
    name = str(sample.source) if isinstance(sample.source, Path) else ""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _join(links: Iterable[tuple[int, int]], caps: Sequence[int]) -> list[list[int]]:
    """Return connected groups, passing over each link that would grow one past its pictures' cap."""
    parent, size = list(range(len(caps))), [1] * len(caps)

    def root(index: int) -> int:
        while parent[index] != index:
            parent[index] = parent[parent[index]]
            index = parent[index]
        return index

    for first, second in links:
        a, b = root(first), root(second)
        if a != b and size[a] + size[b] <= caps[a]:
            parent[b] = a
            size[a] += size[b]
    groups = defaultdict(list)
    for index in range(len(caps)):
        groups[root(index)].append(index)
    return list(groups.values())


def _choose(
    groups: Sequence[list[int]], boxes: NDArray[np.int64], share: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return the (pictures,) held-back mask, serving the rarest class first and the picture count last."""
    amounts = np.array([[*boxes[group].sum(axis=0), len(group)] for group in groups])
    total = amounts.sum(axis=0)
    taken = np.zeros_like(total)
    chosen = np.zeros(len(groups), bool)
    order = rng.permutation(len(groups))
    for column in [*np.argsort(total[:-1], kind="stable"), -1]:
        goal = share * total[column]
        holders = order[(amounts[order, column] > 0) & ~chosen[order]]
        fitting = amounts[holders, column] <= 1.5 * goal
        smallest = sorted(holders[~fitting], key=lambda group: amounts[group, column])
        for group in [*holders[fitting], *smallest]:
            if taken[column] >= goal:
                break
            after = taken + amounts[group]
            overshoots = taken[column] > 0 and after[column] - goal > goal - taken[column]
            if not overshoots and (2 * after <= total).all():
                chosen[group], taken = True, after
    if not chosen.any():  # every group holds most of some class: give up the one that costs least
        chosen[(amounts / np.maximum(total, 1)).max(axis=1).argmin()] = True
    held = np.zeros(len(boxes), bool)
    held[[index for group in np.flatnonzero(chosen).tolist() for index in groups[group]]] = True
    return held
