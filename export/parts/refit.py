"""The discriminative refit: a star's tables and springs as a latent linear SVM.

With small entries the patchwork score is linear in the tables, so the runtime stays as it is. A table has
thousands of entries and a class may have a hundred examples; the tables are therefore sought among smooth
functions of position and of edge direction, which does for labels what pooling does for HOG.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy.linalg.blas import saxpy, sdot

from edge_export.parts.tables import with_tables
from edge_runtime.parts.matching import Floats, Matcher
from edge_runtime.parts.model import LABELS, OUTSIDE, Plane, Star

BASIS_SIZE = 25  # smooth functions for each part
STIFFNESS = 0.04  # the springs' starting cost per squared grid step, in margins
STIFFNESS_RANGE = (0.012, 0.3)
SPRING_WEIGHT = 0.02  # scales the springs' features, and so how far they may leave their start
EPOCHS = 8

Features = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Placed:
    """Windows of one size, each with a placement of the parts."""

    labels: NDArray[np.uint8]  # (n, planes, rows, columns)
    placement: NDArray[np.int16]  # (n, parts, 2)

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, rows: NDArray[np.integer] | NDArray[np.bool_]) -> Placed:
        return Placed(self.labels[rows], self.placement[rows])

    @classmethod
    def join(cls, groups: list[Placed]) -> Placed:
        return cls(
            np.concatenate([each.labels for each in groups]), np.concatenate([each.placement for each in groups])
        )


def _square_root(kernel: Floats, rank: int) -> Floats:
    values, vectors = np.linalg.eigh(kernel)
    return (vectors * np.sqrt(np.maximum(values, 0)))[:, : -rank - 1 : -1]


@cache
def position_basis(rows: int, columns: int, length: float) -> Floats:
    """Return the (cells, BASIS_SIZE) leading functions of a Gaussian process over a template."""
    cells = np.indices((rows, columns)).reshape(2, -1).T
    distance = np.square(cells[:, None] - cells).sum(axis=2)
    basis = _square_root(np.exp(-distance / (2 * length**2)), BASIS_SIZE)
    return np.pad(basis, ((0, 0), (0, BASIS_SIZE - basis.shape[1])))


@cache
def label_basis(plane: int) -> Floats:
    """Return (16, 16) codes of the labels, in which similar edges lie close together."""
    kernel = np.eye(LABELS)
    if plane == Plane.FINE_EDGES:
        angles = np.concatenate([np.arange(6) / 6, np.arange(8) / 8]) * 2 * np.pi  # doubled
        strength = np.repeat([0.55, 1.0], [6, 8])
        alike = np.exp(2.5 * (np.cos(angles[:, None] - angles) - 1))
        kernel[1:OUTSIDE, 1:OUTSIDE] = alike * (np.outer(strength, strength) + 0.1 * (strength[:, None] == strength))
        kernel[0, 0], kernel[OUTSIDE, OUTSIDE] = 0.15, 0.1
    return _square_root(kernel, LABELS)


def solve_svm(features: Features, signs: Floats, offsets: Floats, costs: Floats, rng: np.random.Generator) -> Features:
    """Minimise |w|^2 / 2 + sum of cost * max(0, 1 - sign * (w . x + offset))^2 by dual coordinate descent."""
    weights = np.zeros(features.shape[1], np.float32)
    ridge = 1 / (2 * costs)
    curvature = np.einsum("ij,ij->i", features, features) + ridge
    targets = 1 - signs * offsets
    rows = list(zip(features, signs.tolist(), targets.tolist(), ridge.tolist(), curvature.tolist(), strict=True))
    duals = [0.0] * len(rows)
    active = np.arange(len(rows))
    for epoch in range(EPOCHS):
        if epoch in (2, 5):  # rows far beyond the margin will not come back
            active = np.flatnonzero((np.array(duals) > 0) | (signs * (features @ weights) < targets + 0.15))
        for index in rng.permutation(active).tolist():
            row, sign, target, softness, curve = rows[index]
            dual = duals[index]
            change = max((target - sign * sdot(row, weights) - softness * dual) / curve, -dual)
            if change:
                duals[index] = dual + change
                saxpy(row, weights, a=change * sign)
    return weights


class Refit:
    """Keeps the refitted twin of a generative star, starting from blank tables."""

    def __init__(self, generative: Star, smoothness: float, cost: float) -> None:
        """`smoothness` is in cells; `cost` is the SVM's C, for features of unit length."""
        planes = np.where(generative.planes == Plane.CANNY_EDGES, Plane.FINE_EDGES, generative.planes)
        means, tables = generative.anchors.astype(np.float32), np.zeros_like(generative.tables)
        self.matcher = Matcher(replace(generative, tables=tables, planes=planes.astype(np.int32), means=means))
        self.cost = cost
        self._bases = [position_basis(rows, columns, smoothness) for rows, columns in generative.shapes.tolist()]
        self._basis = np.ascontiguousarray(np.concatenate(self._bases), np.float32)
        self._codes = np.array([label_basis(plane) for plane in planes.tolist()], np.float32)

    @property
    def star(self) -> Star:
        return self.matcher.star

    def place(self, labels: NDArray[np.uint8], root_prior: NDArray[np.int32] | None = None) -> Placed:
        """Put the parts where the present tables like them best."""
        grid, keys = self.matcher.grid(labels), np.zeros(len(labels), np.uint64)
        return Placed(labels, self.matcher.kernel.sample_configurations(grid, keys, 0, root_prior)[0][:, 0])

    def fit(self, positives: Placed, weights: Floats, negatives: Placed, rng: np.random.Generator) -> Floats:
        """Refit the star to weighted positives and to negatives; return the negatives' new scores."""
        star, parts = self.star, len(self.star.shapes)
        size = parts * LABELS * BASIS_SIZE
        features = np.empty((len(positives) + len(negatives), size + 2 * parts + 1), np.float32)
        self._describe(positives, features[: len(positives)])
        self._describe(negatives, features[len(positives) :])
        looks, stretches = features[:, :size], features[:, size:-1]
        offsets = -STIFFNESS * stretches.sum(axis=1, dtype=np.float64)
        centre = looks.mean(axis=0)
        looks -= centre
        length = float(np.sqrt(np.einsum("ij,ij->i", looks, looks).mean())) + 1e-6
        looks /= length
        stretches *= -SPRING_WEIGHT
        features[:, -1] = 0.5

        signs = np.repeat([1.0, -1.0], [len(positives), len(negatives)])
        costs = self.cost * np.concatenate([weights, np.ones(len(negatives))])
        solution = solve_svm(features, signs, offsets, costs, rng)

        coefficients = solution[:size] / length
        per_label = self._codes @ coefficients.reshape(parts, LABELS, BASIS_SIZE)
        log_ratios = np.concatenate([basis @ table.T for basis, table in zip(self._bases, per_label, strict=True)])
        star = with_tables(star, log_ratios, negatives.labels)
        stiffness = np.clip(STIFFNESS + SPRING_WEIGHT * solution[size:-1].reshape(parts, 2), *STIFFNESS_RANGE)
        sigmas = np.clip(np.sqrt(star.temperature / (2 * stiffness)), 0.05, 100).astype(np.float32)
        sigmas[0] = star.sigmas[0]
        bias = float(0.5 * solution[-1] - coefficients @ centre)
        self._settle(replace(star, sigmas=sigmas, bias=bias, marginal_bias=0.0), negatives.labels)
        return (features @ solution + offsets)[len(positives) :]

    def _settle(self, star: Star, labels: NDArray[np.uint8]) -> None:
        """Adopt a star, with its marginal scores shifted to agree with its patchwork scores on average."""
        some = np.ascontiguousarray(labels[:: max(len(labels) // 200, 1)])
        matches = Matcher(star).match(some, np.zeros(len(some), np.uint64), 0)
        self.matcher = Matcher(replace(star, marginal_bias=float(np.mean(matches.patchwork - matches.marginal))))

    def _describe(self, placed: Placed, out: Features) -> None:
        """Fill each row with the pooled labels under the parts, then the parts' squared shifts."""
        anchors = self.matcher.anchors
        for start in range(0, len(placed), 64):  # pieces that stay in the cache
            rows = slice(start, start + 64)
            placement = placed.placement[rows]
            grid = self.matcher.grid(placed.labels[rows])
            pooled = self.matcher.kernel.pool_labels(grid, np.ascontiguousarray(placement[:, None]), self._basis)
            size = pooled[0].size
            out[rows, :size] = (self._codes.transpose(0, 2, 1) @ pooled).reshape(-1, size)
            out[rows, size:-1] = np.square(placement - placement[:, :1] - anchors + anchors[0]).reshape(len(pooled), -1)
