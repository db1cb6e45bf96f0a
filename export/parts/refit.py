"""The discriminative refit: a star's tables and springs, trained to tell objects from false alarms.

Stochastic gradient descent on a smoothed hinge loss of the root's marginal score. The runtime's own kernel scores
each batch and samples its parts, and the labels under a sample are the score's gradient. So the parts of a negative
always lie where the present tables like them best, and the runtime stays as it is.

Tables are sought among the smooth functions of `bases`, and what varies most in any picture is damped.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from edge_export.parts.bases import Features, label_basis, position_basis
from edge_export.parts.layout import Labels
from edge_export.parts.tables import quantise
from edge_runtime.model.parts import LABELS, OUTSIDE, Plane, Star
from edge_runtime.parts.matching import Floats, Matcher, part_shifts

BASIS_SIZE = 32  # smooth functions for each part, as the kernel pools them
REACH = 2  # grid steps that a part may move: the stars run on every proposal, and each step widens their windows
TEMPERATURE = 0.07  # in margins; warmer sums over more placements, colder follows only the best
STIFFNESS = 0.04  # the springs' starting cost per squared grid step
STIFFNESS_RANGE = (0.01, 0.3)  # from nearly free within the reach to nearly fixed
SPRING_WEIGHT = 0.015  # scales the springs' features, and so how far they may leave their start
BIAS_WEIGHT = 0.15  # likewise for the bias, which a larger value makes overshoot
BATCH = (48, 112)  # positives, negatives: time against the gradient's noise
MOMENTUM = 0.7
LEARNING_RATE = 15.0  # over the loss's total curvature; more converges sooner, until it oscillates
MOST_NEGATIVES = 10_000  # memory against forgetting hard ones
LEAST_VARIANCE = 0.05  # of a feature, so that plain backgrounds do not make the tables explode
# The Canny label that each fine one most resembles.
CANNY_OF_FINE = np.array([0] * 7 + [1, 1, 2, 3, 3, 3, 4, 1] + [OUTSIDE])


@dataclass(frozen=True)
class Prior:
    """How strongly, and towards what, a star's tables are regularised."""

    smoothness: float  # cells
    cost: float  # of a mistake, as an SVM's C for features of unit length
    damping: float  # directions whose variance exceeds the mean by this factor are whitened


class Refit:
    """Keeps a generative star's refitted twin, started from its templates, and the negatives that it has met."""

    def __init__(self, generative: Star, prior: Prior, rng: np.random.Generator) -> None:
        self.prior, self.rng, self._generative = prior, rng, generative
        planes = np.where(generative.planes == Plane.CANNY_EDGES, Plane.FINE_EDGES, generative.planes).astype(np.int32)
        means, tables = generative.anchors.astype(np.float32), np.zeros_like(generative.tables)
        blank = replace(
            generative, tables=tables, planes=planes, means=means, reach=REACH, slopes=None, background=None
        )
        self.matcher = Matcher(blank)
        self._bases = [
            position_basis(rows, columns, prior.smoothness, BASIS_SIZE) for rows, columns in blank.shapes.tolist()
        ]
        self._basis = np.ascontiguousarray(np.concatenate(self._bases))
        self._looks = len(planes) * LABELS * BASIS_SIZE
        self._whiteners: list[Features] = []  # for each part, from its weights to coefficients of the basis
        self._weights = np.zeros(self._looks + 2 * len(planes) + 1, np.float32)  # tables, springs, bias
        self._centre = np.zeros(len(self._weights) - 1, np.float32)  # the features that score the bias
        self._negatives: Labels | None = None
        self._last_scores = np.empty(0)
        self._adopt(self._weights)

    @property
    def star(self) -> Star:
        return self.matcher.star

    def add_negatives(self, labels: Labels) -> None:
        """Remember more (n, planes, rows, columns) windows, and forget the easiest if there are too many."""
        if not len(labels):
            return
        known = labels if self._negatives is None else np.concatenate([self._negatives, labels])
        scores = np.concatenate([self._last_scores, np.full(len(labels), -0.6)])
        kept = np.argsort(-scores, kind="stable")[:MOST_NEGATIVES]
        self._negatives, self._last_scores = known[kept], scores[kept]

    def fit(self, positives: Labels, weight: float, steps: int) -> None:
        """Take more steps. The positives, windows of the negatives' size, together count as `weight` negatives."""
        if self._negatives is None:  # the pictures hold nothing but the class: learn it against noise
            self._negatives = self.rng.integers(OUTSIDE, size=(BATCH[1], *positives.shape[1:]), dtype=np.uint8)
            self._last_scores = np.zeros(BATCH[1])
        if not self._whiteners:
            self._whiten(self._negatives)
            self._start_from_templates(positives, self._negatives)
        weights, velocity, mean = self._weights, np.zeros_like(self._weights), np.zeros_like(self._weights)
        for step in range(steps):
            curvature = self.prior.cost * (weight + np.count_nonzero(self._last_scores > -1))
            gradient = self._loss_gradient(positives, self._negatives, weight)
            gradient[:-1] += weights[:-1]
            velocity = MOMENTUM * velocity - np.float32(LEARNING_RATE / (curvature + 20 * LEARNING_RATE)) * gradient
            weights = weights + velocity
            self._adopt(weights)
            if step >= steps // 2:
                mean += weights / (steps - steps // 2)
        self._weights = mean
        self._adopt(mean)
        self._level_patchwork(positives)

    def _loss_gradient(self, positives: Labels, negatives: Labels, weight: float) -> Features:
        """Estimate the gradient from one batch. Negatives are drawn as often as they were last found hard."""
        chances = np.clip(self._last_scores + 1, 0, 1) + 0.04
        chances /= chances.sum()
        drawn = self.rng.choice(len(negatives), BATCH[1], p=chances)
        batch = np.concatenate([positives[self.rng.integers(len(positives), size=BATCH[0])], negatives[drawn]])
        scores, looks, stretches = self._sample(batch)
        self._last_scores[drawn] = scores[BATCH[0] :]
        signs = np.repeat([1, -1], BATCH)
        importance = np.concatenate([np.full(BATCH[0], weight / BATCH[0]), 1 / (BATCH[1] * chances[drawn])])
        slopes = (-self.prior.cost * importance * signs * np.clip(1 - signs * scores, 0, 1)).astype(np.float32)
        total = np.concatenate([slopes @ looks, slopes @ stretches]) - slopes.sum() * self._centre
        by_part = zip(total[: self._looks].reshape(len(self._bases), -1), self._whiteners, strict=True)
        tables = [pooled @ whitener for pooled, whitener in by_part]
        return np.concatenate([*tables, -SPRING_WEIGHT * total[self._looks :], [BIAS_WEIGHT * slopes.sum()]], dtype="f")

    def _sample(self, labels: Labels) -> tuple[Floats, Features, Features]:
        """Return windows' marginal scores, and for one sample in each its pooled labels and its squared shifts."""
        matcher, keys = self.matcher, self.rng.integers(2**63, size=len(labels), dtype=np.uint64)
        grid = matcher.grid(labels)
        placements, _, scores = matcher.kernel.sample_configurations(grid, keys, 1)
        drawn = np.ascontiguousarray(placements[:, 1:])
        looks = matcher.kernel.pool_labels(grid, drawn, self._basis).reshape(len(labels), -1)
        stretches = np.square(part_shifts(drawn[:, 0], matcher.anchors), dtype=np.float32).reshape(len(labels), -1)
        return scores, looks, stretches

    def _whiten(self, negatives: Labels) -> None:
        """Centre the features, and damp those that vary most. Parts of one shape and plane share their statistics."""
        _, looks, stretches = self._sample(negatives[self.rng.permutation(len(negatives))[:800]])
        self._centre = np.concatenate([looks.mean(axis=0), stretches.mean(axis=0)])
        looks = (looks - self._centre[: self._looks]).reshape(len(looks), len(self._bases), -1)
        kinds = [tuple(kind) for kind in np.column_stack([self.star.planes, self.star.shapes]).tolist()]
        whiteners = {}
        for kind in set(kinds):
            codes = np.kron(label_basis(kind[0]), np.eye(BASIS_SIZE)).astype(np.float32)
            rows = looks[:, [other == kind for other in kinds]].reshape(-1, len(codes))
            variances, axes = np.linalg.eigh(codes.T @ (rows.T @ rows / len(rows)) @ codes)
            variances = np.maximum(variances, 0) + LEAST_VARIANCE
            gains = 1 / (variances + self.prior.damping * variances.mean())
            whiteners[kind] = codes @ (axes * np.sqrt(gains / (gains @ variances) / len(kinds)))
        self._whiteners = [whiteners[kind] for kind in kinds]

    def _start_from_templates(self, positives: Labels, negatives: Labels) -> None:
        """Take the weights nearest to the generative tables, scaled to put the examples on the margins."""
        inverses = {
            id(each): np.linalg.pinv(each, 0.02) for each in {id(each): each for each in self._whiteners}.values()
        }
        tables = self._weights[: self._looks].reshape(len(self._bases), -1)
        for part, (table, plane) in enumerate(zip(self._generative.templates, self._generative.planes, strict=True)):
            by_label = table.reshape(-1, LABELS)[:, CANNY_OF_FINE if plane == Plane.CANNY_EDGES else slice(None)]
            coefficients = np.linalg.lstsq(self._bases[part], by_label.astype(np.float32), rcond=None)[0]
            tables[part] = inverses[id(self._whiteners[part])] @ coefficients.T.ravel()
        tables /= np.linalg.norm(tables) + 1e-9
        for _ in range(2):  # the score is not quite linear in the tables
            self._adopt(self._weights)
            high, low = (self.matcher.match(_spread_out(each)).marginal.mean() for each in (positives, negatives))
            tables *= 2 / max(high - low, 0.5)
        self._adopt(self._weights)
        self._weights[-1] = (-1 - self.matcher.match(_spread_out(negatives)).marginal.mean()) / BIAS_WEIGHT
        self._adopt(self._weights)

    def _adopt(self, weights: Features) -> None:
        """Make the star that these weights describe."""
        star, parts = self.star, len(self._bases)
        coefficients = weights[: self._looks].reshape(parts, -1)
        if self._whiteners:
            coefficients = np.array([each @ own for each, own in zip(self._whiteners, coefficients, strict=True)])
        by_label = zip(self._bases, coefficients.reshape(parts, LABELS, BASIS_SIZE), strict=True)
        tables, scale = quantise(np.concatenate([basis @ own.T for basis, own in by_label]), TEMPERATURE / 2.1)
        stiffness = np.clip(STIFFNESS + SPRING_WEIGHT * weights[self._looks : -1], *STIFFNESS_RANGE)
        sigmas = np.sqrt(TEMPERATURE / (2 * stiffness), dtype=np.float32).reshape(parts, 2)
        sigmas[0] = star.sigmas[0]
        typical = np.concatenate([coefficients.ravel(), STIFFNESS - stiffness]) @ self._centre
        entropy = TEMPERATURE * (parts - 1) * np.log(np.pi * TEMPERATURE / STIFFNESS)  # of the starting springs
        bias = float(BIAS_WEIGHT * weights[-1] - typical - entropy) - 1
        star = replace(star, tables=tables, scale=scale, temperature=TEMPERATURE, sigmas=sigmas, marginal_bias=bias)
        self.matcher = Matcher(star)

    def _level_patchwork(self, labels: Labels) -> None:
        """Shift the patchwork scores to agree with the marginal ones on average."""
        matches = self.matcher.match(_spread_out(labels))
        bias = self.star.bias + float(np.mean(matches.marginal - matches.patchwork))
        self.matcher = Matcher(replace(self.star, bias=bias))


def _spread_out(labels: Labels) -> Labels:
    """About a hundred of the windows, which is enough for a mean."""
    return np.ascontiguousarray(labels[:: max(len(labels) // 100, 1)])
