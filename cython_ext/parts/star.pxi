# Inference in one star: likelihood maps, messages to the root, samples and their patchwork scores.
#
# A position is where the star's origin (the centre of its box) lies on a `LabelGrid`; a placement is
# the grid (row, column) of each part's first cell. Part 0 is the root, and is fixed to the origin.

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, int64_t, uint8_t, uint64_t
from libc.stdlib cimport abs
from libc.string cimport memcpy, memset

from parts.units cimport MAX_PARTS, MAX_TAPS, NAT, OUTSIDE, PLANE_KINDS, Region, region_of

import numpy as np


cdef enum:
    BASIS_SIZE = 32

# A part's spring on a grid: where each shift lies in the map that it reads, and what it costs.
cdef struct Spring:
    int[2] reach  # shifts on either side: down, across
    int lean  # the most rows by which a shift across moves the part down or up
    const int16_t* costs[2]
    Py_ssize_t[2][MAX_TAPS] offsets


@cython.final
cdef class Posterior:
    """What sampling needs to know of one star in one window."""

    cdef int16_t[::1] maps  # a message, then each part's likelihood map and its vertical pass
    cdef int32_t[::1] roots  # log posteriors
    cdef uint64_t[::1] cumulative  # the roots' weights
    cdef Py_ssize_t best  # root
    cdef double local_gain  # there

    cdef Posterior reserve(self, Region region, int parts):
        self.maps = np.empty((1 + 2 * parts) * region.span, np.int16)
        self.roots = np.empty(region.run, np.int32)
        self.cumulative = np.empty(region.rows * region.columns, np.uint64)
        return self


@cython.final
cdef class StarKernel:
    """Loops over the arrays of one star, which `edge_runtime.model.parts.Star` has checked. Thread-safe."""

    cdef const int8_t[:, ::1] tables  # (cells, 16), part after part, row after row
    cdef const int32_t[:, ::1] shapes  # (parts, 2) cells
    cdef const int32_t[::1] planes  # (parts,) index of the label plane that each reads
    cdef int[PLANE_KINDS] kinds  # of the label planes
    cdef const int32_t[:, ::1] anchors  # (parts, 2) rest placement relative to the origin
    cdef const int16_t[:, :, ::1] costs  # (parts, 2, 2 reach + 1) of shifting down and across
    cdef const int32_t[:, ::1] reaches  # (parts, 2) how many of those shifts are used on either side
    cdef const int32_t[:, ::1] skews  # (parts, 2 reach + 1) rows that go with each shift across
    cdef const float[::1] log_frequencies  # (16,) of the labels in any picture
    cdef double locality  # the weight of the local background; 0 for none
    cdef const int64_t[::1] ratios  # (256,) likelihood ratio of each table entry + 128
    cdef int32_t gain
    cdef double unit, marginal_bias  # from a root posterior to a marginal score
    cdef int parts, depth, reach, width, stride
    cdef int[MAX_PARTS + 1] first  # of each part's cells
    cdef int[2] before, after  # grid steps that the parts can reach on either side of the origin

    def __init__(self, star, costs, reaches, skews, ratios):
        cdef int part, axis, reach
        kinds, planes = np.unique(star.planes, return_inverse=True)
        self.depth, self.planes = len(kinds), planes.astype(np.int32)
        for part in range(self.depth):
            self.kinds[part] = kinds[part]
        self.tables, self.shapes, self.anchors = star.tables, star.shapes, star.anchors
        self.costs, self.ratios, self.gain, self.stride = costs, ratios, star.gain, star.stride
        self.unit, self.marginal_bias = star.temperature / NAT, star.marginal_bias
        self.reaches, self.skews = reaches, skews
        if star.background is not None:
            self.log_frequencies, self.locality = star.background.log_frequencies, star.background.weight
        self.parts, self.width = self.shapes.shape[0], self.costs.shape[2]
        self.reach = self.width // 2
        for part in range(self.parts):
            self.first[part + 1] = self.first[part] + self.shapes[part, 0] * self.shapes[part, 1]
            reach = self.reach if part else 0
            for axis in range(2):
                self.before[axis] = max(self.before[axis], reach - self.anchors[part, axis])
                self.after[axis] = max(
                    self.after[axis], reach + self.anchors[part, axis] + (self.shapes[part, axis] - 1) // self.stride
                )

    @property
    def margins(self):
        """(above, left, below, right): grid steps that a position needs on each side."""
        return self.before[0], self.before[1], self.after[0], self.after[1]

    cdef void fill_taps(self, LabelGrid grid, int32_t* taps) noexcept nogil:
        cdef int part
        for part in range(self.parts):
            grid.fill_taps(self.planes[part], self.shapes[part, 0], self.shapes[part, 1], taps + self.first[part])

    cdef int32_t[::1] taps_on(self, LabelGrid grid):
        if self.depth > grid.planes or grid.stride != self.stride:
            raise ValueError("the label planes do not suit this star")
        cdef int32_t[::1] taps = np.empty(self.first[self.parts], np.int32)
        self.fill_taps(grid, &taps[0])
        return taps

    cdef Region region_on(self, LabelGrid grid) except *:
        """The positions that keep every part on the grid."""
        cdef Py_ssize_t rows = grid.rows - self.before[0] - self.after[0]
        cdef Py_ssize_t columns = grid.columns - self.before[1] - self.after[1]
        if rows < 1 or columns < 1:
            raise ValueError("the label planes are smaller than this star")
        return region_of(self.before[0], self.before[1], rows, columns, grid.columns, self.reach)

    cdef inline void lay_spring(self, Py_ssize_t part, Py_ssize_t pitch, Spring* spring) noexcept nogil:
        cdef int axis, k
        for axis in range(2):
            spring.reach[axis] = self.reaches[part, axis]
            spring.costs[axis] = &self.costs[part, axis, self.reach - spring.reach[axis]]
        cdef const int32_t* skews = &self.skews[part, self.reach - spring.reach[1]]
        spring.lean = abs(skews[0])
        for k in range(2 * spring.reach[0] + 1):
            spring.offsets[0][k] = k * pitch
        for k in range(2 * spring.reach[1] + 1):
            spring.offsets[1][k] = (spring.lean + skews[k]) * pitch + k

    cdef double local_gain(self, const uint8_t* origin, Py_ssize_t pitch, const int32_t* taps) noexcept nogil:
        """How much better their own frequencies explain the labels under the resting parts than the usual ones do."""
        cdef int32_t[16] counts
        cdef const uint8_t* labels
        cdef Py_ssize_t part, cell, label
        cdef double gain = 0, total
        if not self.locality:
            return 0
        memset(counts, 0, sizeof(counts))
        for part in range(self.parts):
            labels = origin + self.anchors[part, 0] * pitch + self.anchors[part, 1]
            for cell in range(self.first[part], self.first[part + 1]):
                counts[labels[taps[cell]]] += 1
        total = self.first[self.parts] - counts[<int>OUTSIDE]
        for label in range(OUTSIDE):
            if counts[label]:
                gain += counts[label] * (exact_log(counts[label] / total, 0) - self.log_frequencies[label])
        return self.locality * gain

    def local_gains(self, LabelGrid grid, const int32_t[:, :] positions):
        """(n,) `local_gain` at (n, 2) rows and columns of the first window's `root_posterior`."""
        cdef Region region = self.region_on(grid)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef Py_ssize_t index, row, column
        result = np.zeros(positions.shape[0])
        cdef double[::1] gains = result
        if not grid.windows or positions.shape[1] != 2:
            raise ValueError("positions need a window, a row and a column")
        with nogil:
            for index in range(positions.shape[0]):
                row, column = positions[index, 0], positions[index, 1]
                if not (0 <= row < region.rows and 0 <= column < region.columns):
                    raise ValueError("a position lies outside the posterior")
                gains[index] = self.local_gain(
                    grid.window(0) + (region.top + row) * region.pitch + region.left + column, region.pitch, &taps[0]
                )
        return result

    cdef void pass_messages(
        self, const uint8_t* labels, const int32_t* taps, Region region, int16_t* maps, Py_ssize_t keep,
        int32_t* posterior,
    ) noexcept nogil:
        """Fill the root's log posterior over the run.

        `maps` holds a message, then each part's likelihood map and its vertical pass, `keep` apart.
        """
        cdef Py_ssize_t i, part, corner, extra, pitch = region.pitch
        cdef int16_t* message = maps
        cdef int16_t* likelihood
        cdef Spring spring
        memset(posterior, 0, region.run * sizeof(int32_t))
        for part in range(self.parts):
            self.lay_spring(part, pitch, &spring)
            extra = (spring.reach[0] + spring.lean) * pitch + spring.reach[1] if part else 0
            corner = (region.top + self.anchors[part, 0]) * pitch + region.left + self.anchors[part, 1] - extra
            likelihood = maps + region.span + part * keep if part else message
            sum_tables(
                labels + corner, taps + self.first[part], &self.tables[self.first[part], 0],
                self.first[part + 1] - self.first[part], region.run + 2 * extra, likelihood,
            )
            temper(likelihood, region.run + 2 * extra, self.gain)
            if part:
                convolve_logs(
                    likelihood, spring.offsets[0], spring.costs[0], 2 * spring.reach[0] + 1,
                    region.run + 2 * (spring.lean * pitch + spring.reach[1]), likelihood + region.span,
                )
                convolve_logs(
                    likelihood + region.span, spring.offsets[1], spring.costs[1], 2 * spring.reach[1] + 1, region.run,
                    message,
                )
            for i in range(region.run):
                posterior[i] += message[i]

    def root_posterior(self, LabelGrid grid):
        """(windows, rows, columns) int32 log posterior, in 1/128 nat, of each position that fits."""
        cdef Py_ssize_t window
        cdef Region region = self.region_on(grid)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int16_t[::1] maps = np.empty(3 * region.span, np.int16)
        result = np.empty((grid.windows, region.rows, grid.columns), np.int32)
        cdef int32_t[:, :, ::1] posterior = result
        with nogil:
            for window in range(grid.windows):
                self.pass_messages(grid.window(window), &taps[0], region, &maps[0], 0, &posterior[window, 0, 0])
        return result[:, :, : region.columns]

    cdef double weigh(
        self, const uint8_t* labels, const int32_t* taps, Region region, const int32_t* prior, Posterior posterior
    ) noexcept nogil:
        """Fill in a window's posterior, with an optional log `prior` of the positions. Return its marginal score."""
        cdef Py_ssize_t row, column, root = 0
        cdef int32_t* roots = &posterior.roots[0]
        self.pass_messages(labels, taps, region, &posterior.maps[0], 2 * region.span, roots)
        for row in range(region.rows):  # close the gaps between rows
            for column in range(region.columns):
                roots[root] = roots[row * region.pitch + column] + (prior[root] if prior else 0)
                root += 1
        posterior.best = weigh_roots(roots, root, &posterior.cumulative[0])
        row, column = region.top + posterior.best // region.columns, region.left + posterior.best % region.columns
        posterior.local_gain = self.local_gain(labels + row * region.pitch + column, region.pitch, taps)
        return roots[posterior.best] * self.unit + self.marginal_bias - posterior.local_gain

    cdef double draw(
        self, Posterior posterior, Region region, const int32_t* prior, uint64_t key, Py_ssize_t sample,
        int16_t* placement,
    ) noexcept nogil:
        """Draw the root, then every part given the root; sample 0 takes the likeliest.

        Return what its patchwork likelihood lacks to be its score: the log prior, less the local background's gain.
        """
        cdef const int16_t* likelihood
        cdef Spring spring
        cdef int part, down = 0, across = 0
        cdef Py_ssize_t root = posterior.best, row, column
        cdef uint64_t bits
        key = random_bits(key, sample)
        if sample:
            root = choose_root(&posterior.cumulative[0], region.rows * region.columns, random_bits(key, 0))
        row, column = root // region.columns, root % region.columns
        cdef int32_t total = prior[root] if prior else 0
        for part in range(self.parts):
            if part:
                likelihood = &posterior.maps[(1 + 2 * part) * region.span + row * region.pitch + column]
                bits = random_bits(key, part)
                self.lay_spring(part, region.pitch, &spring)
                across = choose_shift(
                    likelihood + region.span, spring.offsets[1], spring.costs[1], 2 * spring.reach[1] + 1, bits,
                    sample == 0,
                )
                down = choose_shift(
                    likelihood + spring.offsets[1][across], spring.offsets[0], spring.costs[0],
                    2 * spring.reach[0] + 1, bits >> 32, sample == 0,
                )
                total -= spring.costs[0][down] + spring.costs[1][across]
                across -= spring.reach[1]
                down += self.skews[part, self.reach + across] - spring.reach[0]
            placement[2 * part] = region.top + row + self.anchors[part, 0] + down
            placement[2 * part + 1] = region.left + column + self.anchors[part, 1] + across
        return total * self.unit - posterior.local_gain

    def sample_configurations(self, LabelGrid grid, const uint64_t[::1] keys, int samples):
        """Draw from each window's factored posterior (equation 3).

        Returns placements (windows, 1 + samples, parts, 2), of which the first takes the likeliest choice at every
        step; what `draw` returns for them, (windows, 1 + samples); and each window's marginal score.
        """
        cdef Py_ssize_t window, sample
        if keys.shape[0] != grid.windows or samples < 0:
            raise ValueError("each window needs a key, and the number of samples cannot be negative")
        cdef Region region = self.region_on(grid)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef Posterior posterior = Posterior().reserve(region, self.parts)
        shape = grid.windows, 1 + samples
        result = np.empty((*shape, self.parts, 2), np.int16), np.empty(shape), np.empty(grid.windows)
        cdef int16_t[:, :, :, ::1] placements = result[0]
        cdef double[:, ::1] priors = result[1]
        cdef double[::1] marginals = result[2]
        with nogil:
            for window in range(grid.windows):
                marginals[window] = self.weigh(grid.window(window), &taps[0], region, NULL, posterior)
                for sample in range(1 + samples):
                    priors[window, sample] = self.draw(
                        posterior, region, NULL, keys[window], sample, &placements[window, sample, 0, 0]
                    )
        return result

    cdef int check_placements(self, LabelGrid grid, const int16_t[:, :, :, ::1] placements) except -1:
        cdef Py_ssize_t window, sample, part
        cdef int last_row, last_column
        if placements.shape[0] != grid.windows or placements.shape[2] != self.parts or placements.shape[3] != 2:
            raise ValueError("placements must have the shape (windows, samples, parts, 2)")
        for part in range(self.parts):
            last_row = grid.rows - 1 - (self.shapes[part, 0] - 1) // self.stride
            last_column = grid.columns - 1 - (self.shapes[part, 1] - 1) // self.stride
            for window in range(placements.shape[0]):
                for sample in range(placements.shape[1]):
                    if not (
                        0 <= placements[window, sample, part, 0] <= last_row
                        and 0 <= placements[window, sample, part, 1] <= last_column
                    ):
                        raise ValueError("a part is placed outside the label planes")
        return 0

    cdef double patchwork(
        self, const uint8_t* labels, Py_ssize_t pitch, const int32_t* taps, const int16_t* placement, int64_t* canvas
    ) noexcept nogil:
        """Equation 6 for one placement. The canvas, as large as the labels, is blank before and after."""
        cdef Py_ssize_t part, corner
        cdef double product = 1
        cdef int exponent = 0
        for part in range(self.parts):
            corner = placement[2 * part] * pitch + placement[2 * part + 1]
            lay_patch(
                labels + corner, taps + self.first[part], &self.tables[self.first[part], 0], &self.ratios[128],
                self.first[part + 1] - self.first[part], canvas + corner,
            )
        for part in range(self.parts):
            corner = placement[2 * part] * pitch + placement[2 * part + 1]
            product = lift_patch(
                taps + self.first[part], self.first[part + 1] - self.first[part], canvas + corner, product, &exponent
            )
        return exact_log(product, exponent)

    def patchwork_score(self, LabelGrid grid, const int16_t[:, :, :, ::1] placements):
        """(windows, samples) log-likelihood ratios of placements by equation 6, in nats."""
        self.check_placements(grid, placements)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int64_t[::1] canvas = np.zeros(grid.size, np.int64)
        result = np.empty((placements.shape[0], placements.shape[1]))
        cdef double[:, ::1] scores = result
        cdef Py_ssize_t window, sample
        with nogil:
            for window in range(placements.shape[0]):
                for sample in range(placements.shape[1]):
                    scores[window, sample] = self.patchwork(
                        grid.window(window), grid.columns, &taps[0], &placements[window, sample, 0, 0], &canvas[0]
                    )
        return result

    def pool_labels(self, LabelGrid grid, const int16_t[:, :, :, ::1] placements, const float[:, ::1] basis):
        """For training: (windows, parts, 16, 32) sums of `basis` (cells, 32) by label, at one placement a window."""
        self.check_placements(grid, placements)
        if basis.shape[0] != self.first[self.parts] or basis.shape[1] != BASIS_SIZE or placements.shape[1] != 1:
            raise ValueError("the basis needs 32 numbers for each cell, and each window one placement")
        cdef int32_t[::1] taps = self.taps_on(grid)
        result = np.zeros((grid.windows, self.parts, 16, BASIS_SIZE), np.float32)
        cdef float[:, :, :, ::1] pooled = result
        cdef Py_ssize_t window, part, cell, k
        cdef const uint8_t* labels
        cdef float[BASIS_SIZE] row
        cdef float* total
        with nogil:
            for window in range(grid.windows):
                for part in range(self.parts):
                    labels = grid.window(window) + placements[window, 0, part, 0] * grid.columns
                    labels += placements[window, 0, part, 1]
                    for cell in range(self.first[part], self.first[part + 1]):
                        memcpy(row, &basis[cell, 0], sizeof(row))  # a copy cannot alias, so the sum is vectorised
                        total = &pooled[window, part, labels[taps[cell]], 0]
                        for k in range(BASIS_SIZE):
                            total[k] += row[k]
        return result


def find_peaks(const int32_t[:, :] posterior, int32_t lowest):
    """(n, 3) row, column and value of the local maxima above `lowest`; of equal neighbours, the first."""
    cdef Py_ssize_t rows = posterior.shape[0], columns = posterior.shape[1], row, column, y, x, count = 0
    result = np.empty(((rows + 1) // 2 * ((columns + 1) // 2), 3), np.int32)
    cdef int32_t[:, ::1] peaks = result
    cdef int32_t value
    cdef bint highest
    with nogil:
        for row in range(rows):
            for column in range(columns):
                value = posterior[row, column]
                if value <= lowest:
                    continue
                highest = True
                for y in range(max(row - 1, 0), min(row + 2, rows)):
                    for x in range(max(column - 1, 0), min(column + 2, columns)):
                        if posterior[y, x] + (y < row or (y == row and x < column)) > value:
                            highest = False
                if highest:
                    peaks[count, 0], peaks[count, 1], peaks[count, 2] = row, column, value
                    count += 1
    return result[:count].copy()
