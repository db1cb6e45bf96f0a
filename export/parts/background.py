"""The background model, and a template's log-ratios to it (Crandall & Huttenlocher, section 4).

The paper's background cells are independent. Real ones are not: an edge runs on, and a busy place is busy all over.
Counted cell by cell, such evidence is counted many times, and blinds outscore every bus. So a cell is compared with
what the cells around it predict, by linear regression. The table is then C^-1 (f - b), where C is the covariance of
the background's labels within a patch; for independent cells that is log(f / b), to first order.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from edge_export.parts.bases import label_basis, position_basis
from edge_export.parts.layout import Labels, Layout
from edge_runtime.model.parts import LABELS, OUTSIDE
from edge_runtime.parts.matching import Floats

PRIOR_EXAMPLES = 10.0  # draw a template towards the background: more suits rare viewpoints, and blurs all
# A Gaussian's log-ratio is centred half way from the background to the template. Further suits a background with
# heavy tails, which would otherwise favour the boldest viewpoint.
MIDPOINT = 0.6
LEAST_RIDGE = 0.05  # so that plain backgrounds do not make the tables explode

Backgrounds = dict[tuple[int, tuple[int, ...]], "Background"]  # by plane and patch shape


@dataclass(frozen=True)
class Smoothing:
    """How the background's covariance is estimated, and how far templates may follow their examples."""

    length: float  # cells over which a table varies: detail against noise
    rank: int  # smooth functions of position, enough for that length
    ridge: float  # times the mean variance; more moves the table back towards f - b
    patches: int  # that the covariance is taken from
    # Patches weigh as their squared distance from the mean to this power. False alarms come from the background's
    # tail, not its bulk; too high a power leaves a few patches to decide.
    tail: float = 0.0
    sees_outside: bool = False  # whether it is evidence that a cell lies beyond the frame


class Background:
    """The mean and covariance of one plane's labels in patches of one shape."""

    def __init__(
        self, labels: Labels, plane: int, shape: tuple[int, int], smoothing: Smoothing, rng: np.random.Generator
    ) -> None:
        """`labels` are (n, rows, columns) windows of the plane."""
        every = sliding_window_view(labels, shape, axis=(1, 2))
        drawn = every[tuple(rng.integers(size, size=smoothing.patches) for size in every.shape[:3])]
        counts = np.bincount(drawn.ravel(), minlength=LABELS)
        self._seen = (counts > 0) & ((np.arange(LABELS) != OUTSIDE) | smoothing.sees_outside)
        self.frequencies: Floats = (counts * self._seen + 1) / (counts[self._seen].sum() + LABELS)
        departures = np.eye(LABELS) - self.frequencies
        departures[OUTSIDE] *= smoothing.sees_outside
        self._codes = (departures @ label_basis(plane)).astype(np.float32)
        self._basis = position_basis(*shape, smoothing.length, smoothing.rank)

        pooled = (self._basis.T @ self._codes[drawn.reshape(len(drawn), -1)]).reshape(len(drawn), -1)
        energy = np.square(pooled).sum(axis=1) + 1e-6
        weights = (energy / energy.max()) ** smoothing.tail
        covariance = (pooled.T * (weights / weights.sum())) @ pooled
        mean_variance = covariance.trace() / (smoothing.rank * max(self._seen.sum(), 1))
        ridge = max(smoothing.ridge * mean_variance, LEAST_RIDGE)
        self._precision = np.linalg.inv(covariance + ridge * np.eye(len(covariance))).astype(np.float32)

    def estimate_template(self, patches: Labels, weights: Floats) -> Floats:
        """Return the (rows, columns, 16) log-ratios of weighted (n, rows, columns) patches to this background."""
        cells = len(self._basis)
        bins = np.arange(cells) * LABELS + patches.reshape(-1, cells)
        counts = np.bincount(bins.ravel(), np.repeat(weights, cells), cells * LABELS).reshape(cells, LABELS)
        foreground = (counts / (weights.sum() + PRIOR_EXAMPLES)).astype(np.float32)
        difference = (self._basis.T @ foreground @ self._codes).ravel()
        coefficients = self._precision @ difference
        table: NDArray[np.floating] = self._basis @ coefficients.reshape(-1, LABELS) @ self._codes.T
        table -= MIDPOINT * (coefficients @ difference) / cells * self._codes.any(axis=1)
        return table.reshape(*patches.shape[1:], LABELS).astype(np.float64)


def learn_backgrounds(labels: Labels, layout: Layout, smoothing: Smoothing, rng: np.random.Generator) -> Backgrounds:
    """Return a model for each kind of patch of a layout, from (n, every Plane, rows, columns) windows."""
    return {
        (plane, shape): Background(labels[:, plane], plane, shape, smoothing, rng)
        for plane in layout.planes
        for shape in layout.shapes
    }
