# From places in a frame to the star that explains each best, and that star's scored samples, in one call.
#
# The stars tried at a place share one window, since labelling it costs more than a star's messages do.

cimport cython
from libc.stdint cimport int16_t, int32_t, int64_t, uint8_t, uint64_t

from parts.units cimport CANNY_EDGES, LABEL_CELL, Region, region_of

import numpy as np


@cython.final
cdef class StarSet:
    """Stars of one stride. Those that are tried at the same place must read the same planes. Thread-safe."""

    cdef tuple kernels
    cdef Buffer addresses  # of the kernels, to reach them without the GIL
    cdef int[2] before, after  # the most of any star, like the rest
    cdef int stride, reach, depth, cells
    cdef readonly int parts
    cdef bint canny

    def __init__(self, tuple kernels):
        cdef StarKernel star
        cdef Py_ssize_t index
        self.kernels, self.addresses, self.stride = kernels, Buffer(), (<StarKernel?>kernels[0]).stride
        cdef void** addresses = <void**>self.addresses.reserve(len(kernels) * sizeof(void*))
        for index, star in enumerate(kernels):
            if star.stride != self.stride:
                raise ValueError("the stars must have one stride")
            addresses[index] = <void*>star
            widen_margins(self.before, self.after, star)
            self.reach, self.depth = max(self.reach, star.reach), max(self.depth, star.depth)
            self.parts, self.cells = max(self.parts, star.parts), max(self.cells, star.first[star.parts])
            self.canny |= CANNY_EDGES in (star.kinds[0], star.kinds[1])  # they rise

    def match(
        self, image, surfaces, const uint8_t[:, :] tried, const double[:, :] centres, const double[:] steps,
        const uint64_t[::1] keys, int slack, int samples, const int32_t[:, :, ::1] priors,
    ):
        """See `Ensemble.match`. Returns the winners, their samples, those samples' scores and the marginal scores."""
        cdef Py_ssize_t count = steps.shape[0], side = 2 * slack + 1, place
        check_windows(centres, steps)
        if tried.shape[0] != count or tried.shape[1] != len(self.kernels) or keys.shape[0] != count:
            raise ValueError("each place needs a key, and a choice of stars")
        if not 0 <= slack <= 8 or samples < 0:
            raise ValueError("the slack or the number of samples is out of range")
        if priors is not None and not (priors.shape[0] == count and priors.shape[1] == priors.shape[2] == side):
            raise ValueError("each place needs a prior for every position")
        result = (
            np.zeros(count, np.int32), np.zeros((count, 1 + samples, self.parts, 2), np.int16),
            np.zeros((count, 1 + samples)), np.zeros(count),
        )
        cdef int32_t[::1] winners = result[0]
        cdef int16_t[:, :, :, ::1] placements = result[1]
        cdef double[:, ::1] scores = result[2]
        cdef double[::1] marginals = result[3]
        cdef Place window = Place(self, image, surfaces, slack)
        with nogil:
            for place in range(count):
                window.prior = &priors[place, 0, 0] if priors is not None else NULL
                winners[place] = window.choose(tried[place], centres[place, 0], centres[place, 1], steps[place])
                if winners[place] >= 0:
                    marginals[place] = window.marginal
                    window.sample(
                        <StarKernel>window.stars[winners[place]], keys[place], placements[place], scores[place]
                    )
        return result


cdef inline void widen_margins(int* before, int* after, StarKernel star) noexcept nogil:
    cdef int axis
    for axis in range(2):
        before[axis], after[axis] = max(before[axis], star.before[axis]), max(after[axis], star.after[axis])


@cython.final
cdef class Place:
    """The working memory of one `StarSet.match`, holding one window at a time."""

    cdef void** stars
    cdef WindowLabeller labeller
    cdef uint8_t[:, :, :, ::1] labels
    cdef LabelGrid grid
    cdef Posterior posterior
    cdef int32_t[::1] taps
    cdef int64_t[::1] canvas
    cdef Region region
    cdef const int32_t* prior
    cdef double marginal
    cdef int slack, reach

    def __init__(self, StarSet stars, image, surfaces, int slack):
        cdef int side = 2 * slack + 1
        cdef int rows = stars.before[0] + side + stars.after[0], columns = stars.before[1] + side + stars.after[1]
        self.stars, self.slack, self.reach = <void**>stars.addresses.start, slack, stars.reach
        self.labeller = WindowLabeller(image, surfaces, rows * stars.stride, columns * stars.stride, stars.canny)
        self.labels = np.zeros((1, stars.depth, rows * stars.stride, columns * stars.stride), np.uint8)
        self.grid = LabelGrid(self.labels, stars.stride)
        self.posterior = Posterior().reserve(region_of(0, 0, side, side, columns, stars.reach), stars.parts)
        self.taps, self.canvas = np.empty(stars.cells, np.int32), np.zeros(self.grid.size, np.int64)

    cdef int choose(self, const uint8_t[:] tried, double x, double y, double step) noexcept nogil:
        """Label a window around x, y. Return the tried star with the best marginal score, ready to sample, or -1."""
        cdef int[2] before = [0, 0], after = [0, 0]
        cdef int index, last = -1, winner = -1, side = 2 * self.slack + 1, stride = self.grid.stride
        for index in range(tried.shape[0]):
            if tried[index]:
                last = index
                widen_margins(before, after, <StarKernel>self.stars[index])
        if last < 0:
            return -1
        cdef int rows = before[0] + side + after[0], columns = before[1] + side + after[1]
        cdef int depth = (<StarKernel>self.stars[last]).depth
        cdef double pitch = LABEL_CELL * stride * step, marginal
        self.labeller.label(
            x - (before[1] + self.slack) * pitch, y - (before[0] + self.slack) * pitch, step, rows * stride,
            columns * stride, (<StarKernel>self.stars[last]).kinds, depth, &self.labels[0, 0, 0, 0],
        )
        self.grid.reshape(depth, rows, columns)
        self.grid.fill(0, &self.labels[0, 0, 0, 0])
        self.region = region_of(before[0], before[1], side, side, columns, self.reach)
        for index in range(last + 1):
            if tried[index]:
                marginal = self.weigh(<StarKernel>self.stars[index])
                if winner < 0 or marginal > self.marginal:
                    winner, self.marginal = index, marginal
        if winner != last:
            self.weigh(<StarKernel>self.stars[winner])
        return winner

    cdef double weigh(self, StarKernel star) noexcept nogil:
        star.fill_taps(self.grid, &self.taps[0])
        return star.weigh(self.grid.window(0), &self.taps[0], self.region, self.prior, self.posterior)

    cdef void sample(
        self, StarKernel star, uint64_t key, int16_t[:, :, ::1] placements, double[::1] scores
    ) noexcept nogil:
        """Draw and score placements, and count them from the window's centre."""
        cdef Py_ssize_t sample, part
        cdef int16_t* placement
        for sample in range(scores.shape[0]):
            placement = &placements[sample, 0, 0]
            scores[sample] = star.draw(self.posterior, self.region, self.prior, key, sample, placement)
            scores[sample] += star.patchwork(
                self.grid.window(0), self.region.pitch, &self.taps[0], placement, &self.canvas[0]
            )
            for part in range(star.parts):
                placement[2 * part] -= self.region.top + self.slack
                placement[2 * part + 1] -= self.region.left + self.slack
