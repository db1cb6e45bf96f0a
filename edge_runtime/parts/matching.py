"""Inference with one star: root posterior maps, and the best sampled configuration in a window."""

from __future__ import annotations

from dataclasses import dataclass
from decimal import Context, Decimal
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import LABEL_CELL, MAX_SPRING_COST, NAT, TABLE_LIMIT, Star
from edge_runtime.native import kernels
from edge_runtime.parts.labels import Labeller

if TYPE_CHECKING:
    from edge_runtime._kernels.parts import LabelGrid

Floats = NDArray[np.float64]

SPRING_SIGMAS = 3  # where a spring is cut off: further would cost taps for 0.3% of its mass


@dataclass(frozen=True, eq=False)
class Configurations:
    """What a star finds in each of n windows. Scores are log-ratios that include the star's biases."""

    samples: NDArray[np.int16]  # (n, samples, parts, 2) row and column of each part's first cell, from the centre
    sample_scores: Floats  # (n, samples) patchwork likelihood plus the springs' prior, over the local background
    placement: NDArray[np.int16]  # (n, parts, 2) the best sample
    patchwork: Floats  # (n,) its score
    marginal: Floats  # (n,) the best root's factored posterior, summed over all placements of the parts

    @classmethod
    def of(cls, samples: NDArray[np.int16], scores: Floats, marginal: Floats) -> Configurations:
        best = np.arange(len(scores)), scores.argmax(axis=1)
        return cls(samples, scores, samples[best], scores[best], marginal)


def gaussian_costs(offsets: Floats, sigmas: NDArray[np.floating]) -> NDArray[np.int16]:
    """Return a Gaussian's negative log density at `offsets`, in 1/128 nat, without its constant."""
    return np.minimum(np.rint(NAT / 2 * np.square(offsets / sigmas)), MAX_SPRING_COST).astype(np.int16)


def spring_costs(star: Star) -> NDArray[np.int16]:
    """Return the (parts, 2, 2 reach + 1) costs of shifting each part down and across from its anchor."""
    shifts = np.arange(-star.reach, star.reach + 1, dtype=np.float64)
    return gaussian_costs((star.anchors - star.means)[..., None] + shifts, star.sigmas[..., None])


def spring_shifts(star: Star) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """Return each part's (parts, 2) reach down and across, and the (parts, 2 reach + 1) rows of each shift across.

    Those rows follow the spring's slope, to the nearest grid step. Diagonal springs use the star's whole reach.
    """
    shifts = np.arange(-star.reach, star.reach + 1)
    if star.slopes is None:
        return np.full(star.sigmas.shape, star.reach, np.int32), np.zeros((len(star.sigmas), len(shifts)), np.int32)
    reaches = np.minimum(np.rint(SPRING_SIGMAS * star.sigmas), star.reach).astype(np.int32)
    limit = star.reach // 2
    skews = np.rint(star.slopes[:, None] * shifts).clip(-limit, limit).astype(np.int32)
    leans = np.abs(skews[np.arange(len(skews)), star.reach + reaches[:, 1]])
    reaches[:, 0] = np.minimum(reaches[:, 0], star.reach - leans)
    return reaches, skews


def likelihood_ratios(scale: float) -> NDArray[np.int64]:
    """Return 2^24 exp(entry * scale) for the entries -128 to 127, without a maths library's own last bits."""
    rising = np.cumprod(np.full(TABLE_LIMIT, float(Context().exp(Decimal(scale)))))
    ratios = np.concatenate([1 / rising[::-1], [1], rising])
    return np.rint(ratios.take(np.arange(-128, 128) + TABLE_LIMIT, mode="clip") * 2**24).astype(np.int64)


class Matcher:
    """A star bound to its kernel. Thread-safe.

    A window is laid around a centre (x, y), at `step` frame pixels per resampled pixel, and leaves the
    star's origin `slack` grid steps of freedom on each side.
    """

    def __init__(self, star: Star, back_end: str | None = None) -> None:
        self.star = star
        self.planes = tuple(sorted(set(star.planes.tolist())))
        self.pitch = LABEL_CELL * star.stride  # resampled pixels per grid step
        self.anchors = star.anchors
        self.native = kernels("parts", back_end)
        self.kernel = self.native.StarKernel(
            star, spring_costs(star), *spring_shifts(star), likelihood_ratios(star.scale)
        )
        self.margins: tuple[int, int, int, int] = self.kernel.margins

    def grid(self, labels: NDArray[np.uint8]) -> LabelGrid:
        """Lay out (n, planes, rows, columns) labels for the kernel."""
        return self.native.LabelGrid(labels, self.star.stride)

    def windows(self, labeller: Labeller, centres: Floats, steps: Floats, slack: int) -> NDArray[np.uint8]:
        """Return the (n, planes, rows, columns) labels of windows around (n, 2) centres."""
        above, left, below, right = self.margins
        rows, columns = above + below + 1 + 2 * slack, left + right + 1 + 2 * slack
        shape = rows * self.star.stride, columns * self.star.stride
        corners = centres - (np.array([left, above]) + slack) * self.pitch * steps[:, None]
        return labeller.windows(corners, steps, shape, self.planes)

    def match(
        self, labels: NDArray[np.uint8], samples: int = 0, keys: NDArray[np.uint64] | None = None
    ) -> Configurations:
        """Sample each window's factored posterior and rescore the samples as a patchwork (section 7.3).

        The first sample is the likeliest placement. `keys` seed the others, window by window.
        """
        grid, keys = self.grid(labels), np.zeros(len(labels), np.uint64) if keys is None else keys
        placements, priors, marginal = self.kernel.sample_configurations(grid, keys, samples)
        scores = self.kernel.patchwork_score(grid, placements) + priors + self.star.bias
        above, left, below, right = self.margins
        placements -= np.array([grid.rows + above - below - 1, grid.columns + left - right - 1], np.int16) // 2
        return Configurations.of(placements, scores, marginal)


def part_shifts(placement: NDArray[np.int16], anchors: NDArray[np.int32]) -> NDArray[np.int32]:
    """Return how many grid steps each part of (n, parts, 2) placements lies from its anchor, given the root."""
    offsets = placement - anchors
    return offsets - offsets[:, :1]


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
