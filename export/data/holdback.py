"""The one held-back split that serves every stage's thresholds, calibration and fusion."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet
from scipy.ndimage import maximum_filter1d

from edge_export.data.dataset import Dataset, Sample
from edge_export.data.thumbnails import spectrum

HELD_BACK_FRACTION = 0.15  # more gives steadier figures and calibration, and leaves less to learn from

# Distances are between unit vectors of coarse layout: 0.3 is a correlation of 0.955.
_NEAR = 0.3  # more keeps looser look-alikes together, in larger groups that are harder to split fairly
_NEIGHBOUR_WEIGHT = 0.6  # pictures with neighbouring names are likelier to be neighbouring frames
# More tables and reach, or fewer bits, find more near pairs, in more time.
_HASH_TABLES, _HASH_BITS, _REACH = 6, 24, 6
# A group past these fractions cannot be held back, nor left in, without spoiling the split.
_MAX_FRACTION_OF_PICTURES, _MAX_FRACTION_OF_CLASS = 0.3, 0.6
_VIDEO_STEP = 0.7  # of the usual distance: more takes sparser frames for a video, but also photos sorted by place
_SHORTEST_VIDEO = 12
_GAP = 0.015  # of a video, unused beside each held-back stretch: more is a fairer test, and less to learn from

Links = list[tuple[int, int]]


def split_held_back(dataset: Dataset, seed: int = 0, fraction: float = HELD_BACK_FRACTION) -> tuple[Dataset, Dataset]:
    """Return (fit, held back), with near-duplicates on one side and each class on both where possible.

    Of a video's frames, whole stretches are held back, and the frames next to those go to neither side. Other
    look-alikes that dominate the set or a class are cut where they differ most. The held-back side is empty only
    if there is a single picture.
    """
    samples = dataset.samples
    if len(samples) < 2:
        return dataset, dataset.subset([])
    boxes = np.stack([np.bincount(s.class_id[~s.difficult], minlength=len(dataset.classes)) for s in samples])
    layout = _layouts(samples)
    by_name = np.array(sorted(range(len(samples)), key=lambda index: _natural_key(samples[index])))
    videos = _videos(samples, layout, by_name)
    stretches = [part for video in videos for part in _stretches(video, boxes > 0, fraction)]
    in_video = {index for video in videos for index in video}
    links = _same_origin_links(samples) + _similarity_links(layout, by_name)
    groups = _groups(stretches, [link for link in links if not in_video.issuperset(link)], boxes > 0, fraction)
    held = _choose(groups, boxes, fraction, np.random.default_rng(seed))
    fit = ~held
    for video in videos:
        beside = maximum_filter1d(held[video], 2 * math.ceil(_GAP * len(video)) + 1, mode="constant")
        if (boxes[fit].sum(axis=0) > boxes[video][beside & fit[video]].sum(axis=0))[boxes[fit].any(axis=0)].all():
            fit[video] &= ~beside  # unless that would leave a class nothing to learn from
    return dataset.subset(np.flatnonzero(fit).tolist()), dataset.subset(np.flatnonzero(held).tolist())


def _layouts(samples: Sequence[Sample]) -> NDArray[np.float32]:
    """Return a unit vector for each picture's coarse layout, without its brightness."""
    coefficients = spectrum(np.stack([sample.thumbnail for sample in samples]), 12)
    coefficients[:, :, 0, 0] -= coefficients[:, :, 0, 0].mean(axis=1, keepdims=True)  # keep the tint only
    layout = coefficients.reshape(len(samples), -1)
    return layout / np.maximum(np.linalg.norm(layout, axis=1, keepdims=True), 1e-3)


def _videos(samples: Sequence[Sample], layout: NDArray[np.float32], by_name: NDArray[np.int64]) -> list[list[int]]:
    """Return the series of numbered pictures in which each is much nearer to the next than to the others."""
    series = defaultdict(list)
    for index in by_name.tolist():
        name = _natural_key(samples[index])
        series[tuple(name[:-2] if len(name) > 2 else name)].append(index)

    def is_video(frames: NDArray[np.float32]) -> bool:
        shuffled = np.random.default_rng(0).permutation(frames)
        step, usual = (np.linalg.norm(np.diff(order, axis=0), axis=1).mean() for order in (frames, shuffled))
        return bool(step < _VIDEO_STEP * usual)

    return [own for own in series.values() if len(own) >= _SHORTEST_VIDEO and is_video(layout[own])]


def _stretches(video: list[int], has_class: NDArray[np.bool_], fraction: float) -> list[list[int]]:
    """Return a video whole, or if it dominates the set, in stretches of which two are enough to hold back."""
    length = max(round(fraction * len(video) / 2), 2) if _dominates(video, has_class) else len(video)
    return [video[start : start + length] for start in range(0, len(video), length)]


def _dominates(group: list[int], has_class: NDArray[np.bool_]) -> bool:
    count = len(has_class)
    owns_a_class = (has_class[group].sum(axis=0) > np.maximum(_MAX_FRACTION_OF_CLASS * has_class.sum(axis=0), 3)).any()
    return bool(len(group) > max(_MAX_FRACTION_OF_PICTURES * count, min(3, count - 1)) or owns_a_class)


def _groups(stretches: list[list[int]], links: Links, has_class: NDArray[np.bool_], fraction: float) -> list[list[int]]:
    """Return the groups of pictures that stay on one side."""
    caps = [len(has_class)] * len(has_class)
    for group in _join(stretches, links, caps):
        if len(group) > 1 and _dominates(group, has_class):
            for index in group:
                caps[index] = math.ceil(fraction * len(group))
    return _join(stretches, links, caps)


def _same_origin_links(samples: Sequence[Sample]) -> Links:
    """Link Roboflow's augmented copies, which are named ORIGINAL.rf.HASH and may be flipped or turned."""
    first: dict[str, int] = {}
    return [
        (first.setdefault(sample.source.name.partition(".rf.")[0], index), index)
        for index, sample in enumerate(samples)
        if isinstance(sample.source, Path) and ".rf." in sample.source.name
    ]


def _similarity_links(layout: NDArray[np.float32], by_name: NDArray[np.int64]) -> Links:
    """Return near pairs, nearest first. Only neighbours by name or by hash are compared, not all pairs."""
    count = len(layout)
    orderings = [(by_name, _NEIGHBOUR_WEIGHT)]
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
    name = str(sample.source.with_suffix("")).partition(".rf.")[0] if isinstance(sample.source, Path) else ""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _join(stretches: list[list[int]], links: Iterable[tuple[int, int]], caps: Sequence[int]) -> list[list[int]]:
    """Return the stretches joined by the links, passing over each link that would grow a group past its cap."""
    groups = DisjointSet(range(len(caps)))
    for first, *others in stretches:
        for other in others:
            groups.merge(first, other)
    for first, second in links:
        if groups.subset_size(first) + groups.subset_size(second) <= caps[first]:
            groups.merge(first, second)
    return sorted(map(sorted, groups.subsets()))


def _choose(
    groups: Sequence[list[int]], boxes: NDArray[np.int64], fraction: float, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return the (pictures,) held-back mask, serving the rarest class first and the picture count last."""
    amounts = np.array([[*boxes[group].sum(axis=0), len(group)] for group in groups])
    total = amounts.sum(axis=0)
    taken = np.zeros_like(total)
    chosen = np.zeros(len(groups), bool)
    order = rng.permutation(len(groups))
    for column in [*np.argsort(total[:-1], kind="stable"), -1]:
        goal = fraction * total[column]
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
