"""Inference with one star: root posterior maps, and the best sampled configuration in a window."""

from __future__ import annotations

from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from edge_runtime.native import kernels
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.model import CELL, MAX_SPRING_COST, NAT, Star

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Matches:
    """What a star finds in each of n windows. Scores are log-ratios that include the star's biases."""

    samples: NDArray[np.int16]  # (n, samples, parts, 2) grid row and column of each part's first cell
    sample_scores: Floats  # (n, samples) patchwork likelihood plus the springs' prior
    placement: NDArray[np.int16]  # (n, parts, 2) the best sample
    patchwork: Floats  # (n,) its score
    marginal: Floats  # (n,) the best root's factored posterior, summed over all placements of the parts

    def __getitem__(self, rows: NDArray[np.bool_]) -> Matches:
        return Matches(*(getattr(self, field.name)[rows] for field in fields(self)))


def gaussian_costs(offsets: Floats, sigmas: NDArray[np.floating]) -> NDArray[np.int16]:
    """Return a Gaussian's negative log density at `offsets`, in 1/128 nat, without its constant."""
    return np.minimum(np.rint(NAT / 2 * np.square(offsets / sigmas)), MAX_SPRING_COST).astype(np.int16)


def spring_costs(star: Star) -> NDArray[np.int16]:
    """Return the (parts, 2, 2 reach + 1) costs of shifting each part down and across from its anchor."""
    shifts = np.arange(-star.reach, star.reach + 1, dtype=np.float64)
    return gaussian_costs((star.anchors - star.means)[..., None] + shifts, star.sigmas[..., None])


def position_keys(centres: Floats, steps: Floats) -> NDArray[np.uint64]:
    """Return the (n,) seeds of windows, from nothing but where they are."""
    x, y = (centres.T * 16).astype(np.int64)
    return (x + (y << 20) + ((steps * 256).astype(np.int64) << 40)).view(np.uint64)


class Matcher:
    """A star bound to its kernel. Thread-safe.

    A window is laid around a centre (x, y), at `step` frame pixels per resampled pixel, and leaves the
    star's origin `slack` grid steps of freedom on each side.
    """

    def __init__(self, star: Star) -> None:
        self.star = star
        self.planes = tuple(sorted(set(star.planes.tolist())))
        self.pitch = CELL * star.stride  # resampled pixels per grid step
        self.anchors = star.anchors
        self._native = kernels("parts")
        slots = np.searchsorted(self.planes, star.planes).astype(np.int32)
        ratios = np.rint(np.exp(np.clip(np.arange(-128, 128), -32, 32) * star.scale) * 2**24).astype(np.int64)
        arrays = star.tables, star.shapes, slots, self.anchors
        self.kernel = self._native.StarKernel(*arrays, spring_costs(star), ratios, star.gain, star.stride)
        self.margins: tuple[int, int, int, int] = self.kernel.margins
        self._origin = np.array([self.margins[1], self.margins[0]])  # x, y

    def grid(self, labels: NDArray[np.uint8]) -> Any:
        """Lay out (n, planes, rows, columns) labels for the kernel."""
        return self._native.LabelGrid(labels, self.star.stride)

    def windows(self, labeller: Labeller, centres: Floats, steps: Floats, slack: int) -> NDArray[np.uint8]:
        """Return the (n, planes, rows, columns) labels of windows around (n, 2) centres."""
        above, left, below, right = self.margins
        rows, columns = above + below + 1 + 2 * slack, left + right + 1 + 2 * slack
        shape = rows * self.star.stride, columns * self.star.stride
        return labeller.windows(self._corners(centres, steps, slack), steps, shape, self.planes)

    def match(
        self,
        labels: NDArray[np.uint8],
        keys: NDArray[np.uint64],
        samples: int,
        root_prior: NDArray[np.int32] | None = None,
    ) -> Matches:
        """Sample each window's factored posterior and rescore the samples as a patchwork (section 7.3)."""
        star, grid = self.star, self.grid(labels)
        placements, priors, peaks = self.kernel.sample_configurations(grid, keys, samples, root_prior)
        unit = star.temperature / NAT
        scores = self.kernel.patchwork_score(grid, placements) + priors * unit + star.bias
        best = np.arange(len(scores)), scores.argmax(axis=1)
        return Matches(placements, scores, placements[best], scores[best], peaks * unit + star.marginal_bias)

    def origins(self, placement: NDArray[np.int16], centres: Floats, steps: Floats, slack: int) -> Floats:
        """Return the (n, 2) frame x, y at which (n, parts, 2) placements put the star's origin."""
        grid_xy = (placement[:, 0] - self.anchors[0])[:, ::-1]
        return self._corners(centres, steps, slack) + grid_xy * (self.pitch * steps[:, None])

    def part_boxes(self, placement: NDArray[np.int16], centres: Floats, steps: Floats, slack: int) -> Floats:
        """Return the (n, parts, 4) frame boxes of (n, parts, 2) placements."""
        first = placement[..., ::-1] * self.pitch
        resampled = np.stack([first, first + CELL * self.star.shapes[:, ::-1]], axis=2)
        boxes = self._corners(centres, steps, slack)[:, None, None] + resampled * steps[:, None, None, None]
        return boxes.reshape(len(boxes), -1, 4)

    def _corners(self, centres: Floats, steps: Floats, slack: int) -> Floats:
        return centres - (self._origin + slack) * self.pitch * steps[:, None]


def likelihood_map(labels: NDArray[np.uint8], table: NDArray[np.int8], stride: int = 1) -> NDArray[np.int16]:
    """Sum a (h, w, 16) template over (n, rows, columns) labels, at every `stride`-th cell where it fits."""
    native = kernels("parts")
    return native.LabelGrid(np.ascontiguousarray(labels[:, None]), stride).likelihood_map(table, 0)


def root_posterior_map(star: Star, labels: NDArray[np.uint8]) -> NDArray[np.float32]:
    """Return the log posterior, in nats, of the star's origin on (planes, rows, columns) labels.

    `labels` has one plane for each distinct `star.planes`, in rising order, and a whole number of
    strides on each side. Element [0, 0] is the first position that keeps every part inside at any
    shift: grid row and column `Matcher(star).margins[:2]`.
    """
    matcher = Matcher(star)
    posterior = matcher.kernel.root_posterior(matcher.grid(np.ascontiguousarray(labels[None])))
    return (posterior[0] / NAT).astype(np.float32)
