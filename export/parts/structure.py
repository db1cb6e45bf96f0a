"""Learning a star from boxes alone (Crandall & Huttenlocher, section 6).

Random patches become candidate templates; those that match in most examples are paired by Gaussians; a greedy
choice of pairs makes the star; EM refines it. Objects and scenes differ only in their `Layout`.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from scipy.special import softmax

from edge_export.parts.background import Backgrounds
from edge_export.parts.layout import DRIFT, Labels, Layout
from edge_export.parts.tables import quantise, with_springs
from edge_runtime.model.parts import LABELS, Star
from edge_runtime.parts.matching import SPRING_SIGMAS, Floats, Matcher, likelihood_map

CANDIDATES = 160  # time against the choice of places
KEPT_FRACTION = 0.25  # of the candidates, from which the star is built; the rest can only fill its gaps
GAP_OVERLAPS = (0, 0.2, 0.35, 0.5)  # allowed in turn; more covers the box with more parts, each a likelihood map
MIN_VARIANCE = 0.5  # of a spring, in squared grid steps; less would not forgive a search's coarse scales
EM_ROUNDS = 2  # more sharpens templates on their own examples, and finds no more new ones
EM_SAMPLES = 6  # for each example


@dataclass(frozen=True, eq=False)
class Patch:
    """A candidate part, with its best match in each example."""

    slot: int  # index into Layout.planes
    place: NDArray[np.int64]  # (2,) the grid position it was sampled at
    log_ratios: Floats  # (rows, columns, 16)
    found: NDArray[np.int64]  # (n, 2) grid positions
    scores: Floats  # (n,) log-likelihood ratios


def cut_patches(plane: Labels, places: NDArray[np.integer], shape: tuple[int, ...], stride: int) -> Labels:
    """Return the (n, k, *shape) patches at (n, k, 2) grid positions of (n, rows, columns) labels."""
    views = sliding_window_view(plane, shape, axis=(1, 2))
    return views[np.arange(len(plane))[:, None], places[..., 0] * stride, places[..., 1] * stride]


def correlate_patch(
    labels: Labels,
    layout: Layout,
    backgrounds: Backgrounds,
    slot: int,
    place: NDArray[np.int64],
    shape: tuple[int, int],
) -> Patch:
    """Make a template of what the examples show at one place, and find its best match anywhere in each."""
    plane = labels[:, slot]
    shown = cut_patches(plane, place[None, None], shape, layout.stride)[:, 0]
    log_ratios = backgrounds[layout.planes[slot], shape].estimate_template(shown, np.ones(len(shown)))
    table, scale = quantise(log_ratios)
    first = layout.origin - layout.extent
    (top, left), (bottom, right) = first * layout.stride, (layout.origin + layout.extent) * layout.stride
    maps = likelihood_map(plane[:, top:bottom, left:right], table, layout.stride)
    places = np.indices(maps.shape[1:]).reshape(2, -1).T + first
    scores = maps.reshape(len(maps), -1) - 1e-4 * np.square(places - place).sum(axis=1)  # a tie stays in place
    return Patch(slot, place, log_ratios, places[scores.argmax(axis=1)], scores.max(axis=1) * scale)


def candidate_patches(
    labels: Labels, layout: Layout, backgrounds: Backgrounds, rng: np.random.Generator
) -> tuple[list[Patch], NDArray[np.bool_]]:
    """Stage 1: sample patches, and mark those of each plane that score best in three quarters of the examples."""
    patches, extent = [], np.array(layout.extent)
    for index in range(CANDIDATES):
        shape = layout.shapes[rng.integers(len(layout.shapes))]
        place = layout.origin + rng.integers(-extent, extent - np.array(shape) // layout.stride + 1)
        patches.append(correlate_patch(labels, layout, backgrounds, index % len(layout.planes), place, shape))
    lows, kept = np.quantile([patch.scores for patch in patches], 0.25, axis=1), np.empty(CANDIDATES, bool)
    for slot in range(len(layout.planes)):
        rivals = slice(slot, None, len(layout.planes))
        kept[rivals] = lows[rivals] >= np.quantile(lows[rivals], 1 - KEPT_FRACTION)
    return patches, kept


def pair_gaussians(patches: list[Patch]) -> tuple[Floats, Floats]:
    """Stage 2: return the (roots, parts, 2, 2) covariances of all pairs, and their mean log posteriors (equation 2)."""
    found = np.array([patch.found - patch.found.mean(axis=0) for patch in patches])
    moments = np.einsum("rna,pnb->rpab", found, found, optimize=True) / found.shape[1]
    own = np.einsum("ppab->pab", moments)
    covariances = own[:, None] + own - moments - moments.swapaxes(2, 3)
    likelihoods = np.array([patch.scores.mean() for patch in patches])
    spreads = np.linalg.slogdet(covariances + MIN_VARIANCE * np.eye(2))[1] / 2
    return covariances, likelihoods[:, None] + likelihoods - spreads


def greedy_star(
    patches: list[Patch], kept: NDArray[np.bool_], qualities: Floats, root: int, layout: Layout
) -> list[int]:
    """Stage 3: add the best kept pairs that overlap nothing chosen, then any that best fill the gaps between them."""
    covered = np.zeros((len(layout.planes), *layout.window), bool)
    order: list[int] = np.argsort(-qualities[root], kind="stable").tolist()
    chosen: list[int] = []
    rounds = [(0.0, [root, *(index for index in order if kept[index])])] + [(each, order) for each in GAP_OVERLAPS]
    for overlap, offered in rounds:
        for index in offered:
            patch = patches[index]
            (top, left), (rows, columns) = patch.place * layout.stride, patch.log_ratios.shape[:2]
            footprint = covered[patch.slot, top : top + rows, left : left + columns]
            room = sum(patches[other].slot == patch.slot for other in chosen) < layout.parts_per_plane
            if room and footprint.mean() <= overlap:
                footprint[:] = True
                chosen.append(index)
    return chosen


def initial_star(labels: Labels, layout: Layout, backgrounds: Backgrounds, rng: np.random.Generator) -> Star:
    """Stages 1 to 3."""
    patches, kept = candidate_patches(labels, layout, backgrounds, rng)
    if layout.box_plane is not None:
        place = layout.origin - np.array(layout.shapes[0]) // (2 * layout.stride)
        box = correlate_patch(
            labels, layout, backgrounds, layout.planes.index(layout.box_plane), place, layout.shapes[0]
        )
        patches[0] = replace(box, found=np.broadcast_to(place, box.found.shape))
    covariances, qualities = pair_gaussians(patches)
    root = 0 if layout.box_plane is not None else int(np.where(kept, qualities[:, kept].mean(axis=1), -np.inf).argmax())
    chosen = greedy_star(patches, kept, qualities, root, layout)
    parts = [patches[index] for index in chosen]
    tables, scale = quantise(np.concatenate([part.log_ratios.reshape(-1, LABELS) for part in parts]))
    star = Star(
        tables=tables,
        shapes=np.array([part.log_ratios.shape[:2] for part in parts], np.int32),
        planes=np.array([layout.planes[part.slot] for part in parts], np.int32),
        means=np.array([part.place - layout.origin for part in parts], np.float32),
        sigmas=np.ones((len(parts), 2), np.float32),
        scale=scale,
        temperature=1.0,
        stride=layout.stride,
        reach=layout.reach,
    )
    return with_springs(star, _bounded(covariances[root, chosen], star.reach))


def em_step(
    star: Star, start: Floats, labels: Labels, layout: Layout, backgrounds: Backgrounds, rng: np.random.Generator
) -> Star:
    """Stage 4: draw configurations from the factored posterior, weigh them by their patchwork score, re-estimate."""
    matcher = Matcher(star)
    first = layout.origin - matcher.margins[:2] - layout.slack
    last = layout.origin + matcher.margins[2:] + layout.slack + 1
    (top, left), (bottom, right) = first * star.stride, last * star.stride
    windows = np.ascontiguousarray(labels[:, np.isin(layout.planes, star.planes), top:bottom, left:right])
    grid, keys = matcher.grid(windows), rng.integers(2**63, size=len(labels), dtype=np.uint64)
    placements = np.ascontiguousarray(matcher.kernel.sample_configurations(grid, keys, EM_SAMPLES)[0][:, 1:])

    patches, factored = [], np.zeros(placements.shape[:2])
    for part, (table, plane) in enumerate(zip(star.templates, star.planes, strict=True)):
        cut = cut_patches(windows[:, matcher.planes.index(plane)], placements[:, :, part], table.shape[:2], star.stride)
        rows, columns = np.ogrid[: table.shape[0], : table.shape[1]]
        factored += table[rows, columns, cut].sum(axis=(2, 3)) * star.scale
        patches.append(cut.reshape(-1, *table.shape[:2]))
    # Importance weights: the samples come from equation 4, and the target is equation 6.
    weights = softmax(matcher.kernel.patchwork_score(grid, placements) - factored, axis=1).ravel()

    places = (placements + first - layout.origin).reshape(len(weights), -1, 2).astype(np.float64)
    places[:, 1:] -= places[:, :1]  # the root is measured from the box's centre, the others from the root
    means = np.average(places, axis=0, weights=weights)
    covariances = np.einsum("n,npa,npb->pab", weights / weights.sum(), places - means, places - means)
    covariances[0] *= np.eye(2)  # the link to the box is taken axis by axis
    means[0] = np.clip(means[0], start[0] - DRIFT, start[0] + DRIFT)
    means[1:] = np.clip(means[1:] + np.rint(means[0]), start[1:] - DRIFT, start[1:] + DRIFT)
    log_ratios = [
        backgrounds[plane, cut.shape[1:]].estimate_template(cut, weights).reshape(-1, LABELS)
        for cut, plane in zip(patches, star.planes.tolist(), strict=True)
    ]
    tables, scale = quantise(np.concatenate(log_ratios))
    moved = replace(star, tables=tables, scale=scale, means=means.astype(np.float32))
    return with_springs(moved, _bounded(covariances, star.reach))


def learn_star(labels: Labels, layout: Layout, backgrounds: Backgrounds, rng: np.random.Generator) -> Star:
    """Learn the paper's generative star from (n, planes, *layout.window) labels, centred on the boxes."""
    star = initial_star(labels, layout, backgrounds, rng)
    start = star.means.astype(np.float64)
    for _ in range(EM_ROUNDS):
        star = em_step(star, start, labels, layout, backgrounds, rng)
    return star


def _bounded(covariances: Floats, reach: int) -> Floats:
    """Keep springs from being stiffer than the grid, or so slack that the star's reach would cut them short."""
    variances, axes = np.linalg.eigh(covariances)
    return axes * variances.clip(MIN_VARIANCE, (reach / SPRING_SIGMAS) ** 2)[:, None] @ axes.swapaxes(1, 2)
