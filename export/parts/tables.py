"""From real-valued log-ratios to a star that the kernels can run, and to its mirror image."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import LABELS, MAX_SCALE, TABLE_LIMIT, Plane, Star, View
from edge_runtime.parts.matching import Floats, likelihood_map

# Tempered, a part's likelihood varies by this many nats over the background. Neighbouring cells are far
# from independent, so untempered sums are so sure of themselves that every sample would be the same.
MAP_SPREAD = 1.5


def mirrored_labels(plane: int) -> NDArray[np.int64]:
    """Return the (16,) label that each label becomes in a mirror."""
    labels = np.arange(LABELS)
    runs = {Plane.FINE_EDGES: ((1, 6), (7, 8)), Plane.CANNY_EDGES: ((1, 4),)}
    for first, directions in runs.get(Plane(plane), ()):
        labels[first : first + directions] = first + -np.arange(directions) % directions
    return labels


def quantise(log_ratios: NDArray[np.floating], coarsest: float = MAX_SCALE) -> tuple[NDArray[np.int8], float]:
    """Return tables and their scale. The rarest extremes are clipped, to spend the levels on the rest."""
    scale = float(np.clip(np.quantile(np.abs(log_ratios), 0.999) / TABLE_LIMIT, 1e-6, coarsest))
    return np.clip(np.rint(log_ratios / scale), -TABLE_LIMIT, TABLE_LIMIT).astype(np.int8), scale


def fit_temperature(
    templates: Sequence[NDArray[np.int8]], scale: float, slots: Sequence[int], labels: NDArray[np.uint8]
) -> float:
    """Return the temperature at which likelihood maps on (n, planes, rows, columns) labels spread by MAP_SPREAD."""
    some = labels[:: max(len(labels) // 32, 1)]
    spreads = [likelihood_map(some[:, slot], table).std() for table, slot in zip(templates, slots, strict=True)]
    return float(np.clip(np.mean(spreads) / MAP_SPREAD, 2.1, 2000)) * scale


def with_tables(star: Star, log_ratios: Floats, labels: NDArray[np.uint8]) -> Star:
    """Return the star with these (cells, 16) log-ratios, at a temperature fitted on windows of `labels`."""
    tables, scale = quantise(log_ratios)
    star = replace(star, tables=tables, scale=scale, temperature=scale * 10)
    slots = np.unique(star.planes, return_inverse=True)[1].tolist()
    return replace(star, temperature=fit_temperature(star.templates, scale, slots, labels))


def mirror_star(star: Star) -> Star:
    """Return the star that finds the mirror images of what this one finds."""
    templates = zip(star.templates, star.planes, strict=True)
    tables = [table[:, ::-1, mirrored_labels(plane)].reshape(-1, LABELS) for table, plane in templates]
    means = star.means.copy()
    means[:, 1] = -means[:, 1] - star.shapes[:, 1] / star.stride
    return replace(star, tables=np.ascontiguousarray(np.concatenate(tables)), means=means)


def mirror_view(view: View, name: str) -> View:
    """Return the viewpoint from the other side."""
    weights = view.box_weights[:, [2, 1, 0, 3]] * np.array([-1, 1, -1, 1], np.float32)
    weights[1:-1:2] *= -1  # shifts across change their sign
    generative, refitted = mirror_star(view.generative), mirror_star(view.refitted)
    return replace(view, name=name, generative=generative, refitted=refitted, box_weights=np.ascontiguousarray(weights))
