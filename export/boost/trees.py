"""GentleBoost (Friedman, Hastie and Tibshirani) on oblivious trees whose tests compare two cells."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.boost import CHANNELS, DEPTH, GROUP, LARGEST_LEAF
from edge_runtime.native import kernels

SHRINKAGE = 0.4  # a lower rate generalises better, and needs more trees to reject as much
SCORE_UNIT = LARGEST_LEAF / SHRINKAGE  # integer score per unit of the additive model
ROWS = 4096  # drawn by weight for each group of trees
RANDOM_TESTS = 96  # tried for each split: more find better tests, and training takes longer
VARIED_TESTS = 48  # then made from the best of those, by moving one cell
HEAVIEST = 30  # times the mean weight; the heaviest rows are often wrong labels

# The tests' cells, their thresholds and the leaves, as in Cascade.
Trees = tuple[NDArray[np.uint8], NDArray[np.int8], NDArray[np.int8]]


def grow_trees(
    windows: NDArray[np.uint8],
    is_positive: NDArray[np.bool_],
    scores: NDArray[np.integer],
    count: int,
    breadth: int,
    rng: np.random.Generator,
) -> Trees:
    """Fit `count` more trees to (n, rows, columns, CHANNELS) windows whose sums so far are `scores`.

    `breadth` multiplies the search for tests: the first trees see every window of a frame, so they deserve more.
    """
    rows, scores = windows.reshape(len(windows), -1), scores.astype(np.float32)
    sign = np.where(is_positive, 1, -1).astype(np.float32)
    pairs, thresholds = np.empty((count, DEPTH, 2), np.int32), np.empty((count, DEPTH), np.int8)
    leaves = np.empty((count, 2**DEPTH), np.int8)
    for tree in range(count):
        weights = _balanced_weights(-sign * scores / SCORE_UNIT, is_positive)
        if tree % GROUP == 0:
            marks = (np.arange(ROWS) + rng.random()) / ROWS
            drawn = np.searchsorted(np.cumsum(weights, dtype=np.float64), marks).clip(0, len(rows) - 1)
            chosen, repeats = np.unique(drawn, return_counts=True)
            # Shuffled, since neighbours that fall in one bin make the histogram wait on itself.
            order = rng.permutation(len(chosen))
            chosen, repeats = chosen[order], repeats[order]
            columns = kernels("boosting").gather_columns(rows, chosen)
            per_weight = (repeats / ROWS / weights[chosen]).astype(np.float32)
        slots = is_positive[chosen].astype(np.uint8)
        leaf = np.zeros(len(rows), np.intp)
        for level in range(DEPTH):
            (first, second), threshold = _best_test(
                columns, weights[chosen] * per_weight, slots, 2**level, windows.shape[1:], breadth, rng
            )
            pairs[tree, level], thresholds[tree, level] = (first, second), threshold
            leaf = 2 * leaf + (rows[:, first].view(np.int8) - rows[:, second].view(np.int8) > threshold)
            slots = (2 * leaf[chosen] + is_positive[chosen]).astype(np.uint8)
        # Leaves come from all rows, and are rounded before the next tree, which then corrects the rounding.
        mean = np.bincount(leaf, weights * sign, 2**DEPTH) / (np.bincount(leaf, weights, 2**DEPTH) + 1e-3)
        leaves[tree] = np.rint(LARGEST_LEAF * mean)
        scores += leaves[tree][leaf]
    return np.stack(np.unravel_index(pairs, windows.shape[1:]), axis=-1).astype(np.uint8), thresholds, leaves


def _balanced_weights(exponents: NDArray[np.floating], is_positive: NDArray[np.bool_]) -> NDArray[np.float32]:
    weights = np.empty(len(exponents), np.float32)
    for side in (is_positive, ~is_positive):
        own = np.exp(np.maximum(exponents[side] - exponents[side].max(), -30))
        own = np.minimum(own, HEAVIEST * own.mean())
        weights[side] = own / (2 * own.sum())
    return weights


def _best_test(
    columns: NDArray[np.uint8],
    weights: NDArray[np.float32],
    slots: NDArray[np.uint8],
    nodes: int,
    shape: tuple[int, ...],
    breadth: int,
    rng: np.random.Generator,
) -> tuple[NDArray[np.int32], int]:
    rate_tests = kernels("boosting").rate_tests
    first = rng.integers(len(columns), size=RANDOM_TESTS * breadth)
    pairs = np.column_stack([first, _partners(first, shape, rng)]).astype(np.int32)
    gains, _ = rate_tests(columns, weights, slots, nodes, pairs)

    best = pairs[np.argsort(-gains, kind="stable")[:4]]
    kept = rng.choice(best.ravel(), VARIED_TESTS * breadth)
    pairs = np.vstack([best[:1], np.column_stack([kept, _partners(kept, shape, rng)])]).astype(np.int32)
    gains, thresholds = rate_tests(columns, weights, slots, nodes, pairs)
    return pairs[gains.argmax()], int(thresholds[gains.argmax()])


def _partners(features: NDArray[np.integer], shape: tuple[int, ...], rng: np.random.Generator) -> NDArray[np.intp]:
    """A cell to compare each with: often nearby, and often in the same channel."""
    row, column, channel = np.unravel_index(features, shape)
    chance = rng.random((5, len(features)))
    near = chance[0] < 0.6
    row = np.where(near, np.minimum(np.abs(row + 5 * chance[1] - 2), shape[0] - 1), shape[0] * chance[1])
    column = np.where(near, np.minimum(np.abs(column + 5 * chance[2] - 2), shape[1] - 1), shape[1] * chance[2])
    channel = np.where(chance[3] < 0.5, channel, CHANNELS * chance[4])
    return np.ravel_multi_index((row.astype(int), column.astype(int), channel.astype(int)), shape)
