"""Several stars, tried at places in a frame."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from edge_runtime.model.parts import Star
from edge_runtime.parts.labels import Labeller
from edge_runtime.parts.matching import Configurations, Floats, Matcher
from edge_runtime.parts.threads import map_in_threads

SAMPLES_PER_THREAD = 64  # with fewer to draw, starting a thread costs more than it saves


def position_keys(centres: Floats, steps: Floats) -> NDArray[np.uint64]:
    """Return the (n,) seeds of windows, from nothing but where they are."""
    x, y = (centres.T * 16).astype(np.int64)
    return (x + (y << 20) + ((steps * 256).astype(np.int64) << 40)).view(np.uint64)


class Ensemble:
    """One or more stars of one stride, bound to their kernels. Thread-safe."""

    def __init__(self, stars: Sequence[Star], back_end: str | None = None, threads: int = 1) -> None:
        self.threads = threads
        self.matchers = [Matcher(star, back_end) for star in stars]
        self._kernel = self.matchers[0].native.StarSet(tuple(matcher.kernel for matcher in self.matchers))
        self.most_parts: int = self._kernel.parts
        self._planes = tuple({plane for matcher in self.matchers for plane in matcher.planes})
        self._biases = np.array([[star.bias] for star in stars], np.float64)

    def match(
        self,
        labeller: Labeller,
        tried: NDArray[np.bool_],
        centres: Floats,
        steps: Floats,
        slack: int,
        samples: int,
        priors: NDArray[np.int32] | None = None,
    ) -> tuple[NDArray[np.int32], Configurations]:
        """Return which of the (n, stars) `tried` has the best marginal score at each place, and what it finds there.

        `priors` (n, 2 slack + 1, 2 slack + 1) are log-probabilities of the origin's positions, in 1/128 nat.
        Placements are padded to `most_parts`. A place where nothing is tried gets the star -1.
        """
        surfaces, keys = labeller.surfaces_for(self._planes), position_keys(centres, steps)
        pieces = max(min(self.threads, len(steps), len(steps) * (1 + samples) // SAMPLES_PER_THREAD), 1)

        def match_piece(piece: int) -> tuple[NDArray[np.int32], NDArray[np.int16], Floats, Floats]:
            rows = slice(piece * len(steps) // pieces, (piece + 1) * len(steps) // pieces)
            places = tried[rows].view(np.uint8), centres[rows], steps[rows], keys[rows]
            prior = None if priors is None else priors[rows]
            return self._kernel.match(labeller.image, surfaces, *places, slack, samples, prior)

        found = map_in_threads(match_piece, range(pieces), pieces)
        winners, placements, scores, marginal = (
            found[0] if pieces == 1 else map(np.concatenate, zip(*found, strict=True))
        )
        return winners, Configurations.of(placements, scores + self._biases[winners], marginal)
