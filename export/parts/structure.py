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

from edge_export.parts.tables import fit_temperature, quantise, with_tables
from edge_runtime.model.parts import LABELS, OUTSIDE, Star
from edge_runtime.parts.matching import Floats, Matcher, likelihood_map

CANDIDATES = 160
PRIOR_EXAMPLES = 4.0  # how much a template is drawn towards the background
MAX_LOG_RATIO = 3.0
MIN_VARIANCE = 0.25  # of a spring, in squared grid steps
EM_ROUNDS = 4
EM_SAMPLES = 6
DRIFT = 1  # grid steps that EM may move a part's mean


@dataclass(frozen=True)
class Layout:
    """What kind of star to learn."""

    planes: tuple[int, ...]
    shapes: tuple[tuple[int, int], ...]  # of patches, in cells
    extent: tuple[int, int]  # patches lie within so many grid steps of the origin, down and across
    stride: int
    reach: int
    parts_per_plane: int
    # The root is the box itself: a patch of the first shape, centred on the origin, that reads this plane.
    box_plane: int | None = None

    @property
    def slack(self) -> int:
        """Grid steps by which the root may miss its place in the box."""
        return 1 if self.box_plane is None else 0

    @property
    def origin(self) -> NDArray[np.int64]:
        """The grid row and column at the centre of a training window."""
        return np.array(self.extent) + self.reach + self.slack + DRIFT

    @property
    def window(self) -> tuple[int, int]:
        """The rows and columns of cells in a training window."""
        rows, columns = 2 * self.origin * self.stride
        return int(rows), int(columns)


@dataclass(frozen=True, eq=False)
class Patch:
    """A candidate part, with its best match in each example."""

    slot: int  # index into Layout.planes
    place: NDArray[np.int64]  # (2,) the grid position it was sampled at
    log_ratios: Floats  # (rows, columns, 16)
    found: NDArray[np.int64]  # (n, 2) grid positions
    scores: Floats  # (n,) log-likelihood ratios


def estimate_template(patches: NDArray[np.uint8], weights: Floats, background: Floats, prior: float) -> Floats:
    """Return the (rows, columns, 16) log-ratios of weighted (n, rows, columns) patches to the background."""
    cells = patches[0].size
    bins = np.arange(cells) * LABELS + patches.reshape(-1, cells)
    counts = np.bincount(bins.ravel(), np.repeat(weights, cells), cells * LABELS).reshape(cells, LABELS)
    counts[:, OUTSIDE] = 0
    foreground = (counts + prior * background) / (counts.sum(axis=1, keepdims=True) + prior)
    log_ratios = np.clip(np.log(foreground / background), -MAX_LOG_RATIO, MAX_LOG_RATIO)
    log_ratios[:, OUTSIDE] = 0  # what lies beyond the frame is no evidence
    return log_ratios.reshape(*patches.shape[1:], LABELS)


def cut_patches(
    plane: NDArray[np.uint8], places: NDArray[np.integer], shape: tuple[int, ...], stride: int
) -> NDArray[np.uint8]:
    """Return the (n, k, *shape) patches at (n, k, 2) grid positions of (n, rows, columns) labels."""
    views = sliding_window_view(plane, shape, axis=(1, 2))
    return views[np.arange(len(plane))[:, None], places[..., 0] * stride, places[..., 1] * stride]


def correlate_patch(
    labels: NDArray[np.uint8], layout: Layout, slot: int, place: NDArray[np.int64], log_ratios: Floats, reach: int
) -> Patch:
    """Find a template's best match near its own place in every example."""
    top, left = (place - reach) * layout.stride
    rows, columns = np.array(log_ratios.shape[:2]) + 2 * reach * layout.stride
    table, scale = quantise(log_ratios)
    maps = likelihood_map(labels[:, slot, top : top + rows, left : left + columns], table, layout.stride)
    distance = np.square(np.arange(-reach, reach + 1))
    scores = (maps - 1e-3 * (distance[:, None] + distance)).reshape(len(labels), -1)  # a tie stays in place
    shifts = np.stack(np.divmod(scores.argmax(axis=1), 2 * reach + 1), axis=1) - reach
    return Patch(slot, place, log_ratios, place + shifts, scores.max(axis=1) * scale)


def candidate_patches(
    labels: NDArray[np.uint8], layout: Layout, background: Floats, rng: np.random.Generator
) -> list[Patch]:
    """Stage 1: sample patches, and keep those that score well in the great majority of the examples."""
    patches = []
    for index in range(CANDIDATES):
        slot = index % len(layout.planes)
        shape = layout.shapes[rng.integers(len(layout.shapes))]
        extent = np.array(layout.extent)
        place = layout.origin + rng.integers(-extent, extent - np.array(shape) // layout.stride + 1)
        plane, usual = labels[:, slot], background[layout.planes[slot]]
        source = cut_patches(plane[rng.integers(len(labels), size=1)], place[None, None], shape, layout.stride)[0]
        # One example makes a poor template, so it only gathers its likes, which then make the candidate.
        seed = correlate_patch(labels, layout, slot, place, estimate_template(source, np.ones(1), usual, 1), 1)
        likes = cut_patches(plane, seed.found[:, None], shape, layout.stride)[:, 0]
        template = estimate_template(likes, np.ones(len(likes)), usual, PRIOR_EXAMPLES)
        patches.append(correlate_patch(labels, layout, slot, place, template, layout.reach))
    kept = []
    for slot in range(len(layout.planes)):
        rivals = sorted(patches[slot :: len(layout.planes)], key=lambda patch: -np.quantile(patch.scores, 0.25))
        kept += rivals[: len(rivals) * 7 // 8]
    return kept


def pair_qualities(patches: list[Patch], temperature: float) -> Floats:
    """Stage 2: return (roots, parts) mean log posteriors (equation 2) of the part, on a Gaussian from the root."""
    found = np.array([patch.found for patch in patches], np.float32)
    variances = np.array([(found - root).var(axis=1) for root in found]) + MIN_VARIANCE
    return np.array([patch.scores.mean() for patch in patches]) / temperature - np.log(variances).sum(axis=2) / 2


def greedy_star(patches: list[Patch], qualities: Floats, root: int, layout: Layout) -> list[Patch]:
    """Stage 3: add the best pairs that overlap nothing chosen, then those that best fill the gaps between them."""
    covered = np.zeros((len(layout.planes), *layout.window), bool)
    chosen: list[Patch] = []

    def footprint(patch: Patch) -> NDArray[np.bool_]:
        top, left = patch.place * layout.stride
        return covered[patch.slot, top : top + patch.log_ratios.shape[0], left : left + patch.log_ratios.shape[1]]

    for overlap in (0, 0.2, 0.35, 0.5):
        for index in (root, *np.argsort(-qualities[root], kind="stable")):
            patch = patches[index]
            room = sum(other.slot == patch.slot for other in chosen) < layout.parts_per_plane
            if room and footprint(patch).mean() <= overlap:
                footprint(patch)[:] = True
                chosen.append(patch)
    return chosen


def initial_star(labels: NDArray[np.uint8], layout: Layout, background: Floats, rng: np.random.Generator) -> Star:
    """Stages 1 to 3."""
    patches = candidate_patches(labels, layout, background, rng)
    if layout.box_plane is not None:
        slot, shape = layout.planes.index(layout.box_plane), layout.shapes[0]
        place = layout.origin - np.array(shape) // (2 * layout.stride)
        boxes = cut_patches(labels[:, slot], np.tile(place, (len(labels), 1, 1)), shape, layout.stride)[:, 0]
        template = estimate_template(boxes, np.ones(len(boxes)), background[layout.box_plane], PRIOR_EXAMPLES)
        patches.insert(0, correlate_patch(labels, layout, slot, place, template, 0))
    some = patches[::8]
    scale = MAX_LOG_RATIO / 31
    tables = [np.rint(patch.log_ratios / scale).astype(np.int8) for patch in some]
    qualities = pair_qualities(patches, fit_temperature(tables, scale, [patch.slot for patch in some], labels))
    root = 0 if layout.box_plane is not None else int((qualities.mean(axis=1) + qualities.diagonal()).argmax())
    parts = greedy_star(patches, qualities, root, layout)
    star = Star(
        tables=np.zeros((sum(part.log_ratios[..., 0].size for part in parts), LABELS), np.int8),
        shapes=np.array([part.log_ratios.shape[:2] for part in parts], np.int32),
        planes=np.array([layout.planes[part.slot] for part in parts], np.int32),
        means=np.array([part.place - layout.origin for part in parts], np.float32),
        sigmas=np.sqrt([(part.found - parts[0].found).var(axis=0) + MIN_VARIANCE for part in parts], dtype=np.float32),
        scale=scale,
        temperature=1.0,
        stride=layout.stride,
        reach=layout.reach,
    )
    log_ratios = np.concatenate([part.log_ratios.reshape(-1, LABELS) for part in parts])
    return with_tables(star, log_ratios, labels[:, np.isin(layout.planes, star.planes)])


def em_step(
    star: Star, start: Floats, labels: NDArray[np.uint8], layout: Layout, background: Floats, rng: np.random.Generator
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
    weights = softmax((matcher.kernel.patchwork_score(grid, placements) - factored) / star.temperature, axis=1).ravel()

    places = (placements + first - layout.origin).reshape(len(weights), -1, 2).astype(np.float64)
    places[:, 1:] -= places[:, :1]  # the root is measured from the box's centre, the others from the root
    means = np.average(places, axis=0, weights=weights)
    sigmas = np.sqrt(np.maximum(np.average(np.square(places - means), axis=0, weights=weights), MIN_VARIANCE))
    means[0] = np.clip(means[0], start[0] - DRIFT, start[0] + DRIFT)
    means[1:] = np.clip(means[1:] + np.rint(means[0]), start[1:] - DRIFT, start[1:] + DRIFT)
    log_ratios = [
        estimate_template(cut, weights, background[plane], PRIOR_EXAMPLES).reshape(-1, LABELS)
        for cut, plane in zip(patches, star.planes, strict=True)
    ]
    moved = replace(star, means=means.astype(np.float32), sigmas=sigmas.astype(np.float32))
    return with_tables(moved, np.concatenate(log_ratios), windows)


def learn_star(labels: NDArray[np.uint8], layout: Layout, background: Floats, rng: np.random.Generator) -> Star:
    """Learn the paper's generative star.

    `labels` are (n, planes, *layout.window), centred on the boxes; `background` is (kinds of plane, 16).
    """
    star = initial_star(labels, layout, background, rng)
    start = star.means.astype(np.float64)
    for _ in range(EM_ROUNDS):
        star = em_step(star, start, labels, layout, background, rng)
    return star
