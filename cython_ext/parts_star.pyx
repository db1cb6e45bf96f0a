# Inference in one star: likelihood maps, messages to the root, samples and their patchwork scores.
#
# A position is where the star's origin (the centre of its box) lies on a `LabelGrid`; a placement is
# the grid (row, column) of each part's first cell. Part 0 is the root, and is fixed to the origin.

cdef struct Region:
    Py_ssize_t start  # flat index of the first position
    Py_ssize_t run  # flat length from the first position to the last
    Py_ssize_t span  # room for one part's map over that run


@cython.final
cdef class StarKernel:
    """Loops over the arrays of one star, which `edge_runtime.parts.model.Star` has checked. Thread-safe."""

    cdef const int8_t[:, ::1] tables  # (cells, 16), part after part, row after row
    cdef const int32_t[:, ::1] shapes  # (parts, 2) cells
    cdef const int32_t[::1] planes  # (parts,) index of the label plane that each reads
    cdef const int32_t[:, ::1] anchors  # (parts, 2) rest placement relative to the origin
    cdef const int16_t[:, :, ::1] costs  # (parts, 2, 2 reach + 1) of shifting down and across
    cdef const int64_t[::1] ratios  # (256,) likelihood ratio of each table entry + 128
    cdef int32_t gain
    cdef int parts, reach, width, stride
    cdef int[MAX_PARTS + 1] first  # of each part's cells
    cdef int[2] before, after  # grid steps that the parts can reach on either side of the origin

    def __init__(self, tables, shapes, planes, anchors, costs, ratios, int gain, int stride):
        cdef int part, axis, reach
        self.tables, self.shapes, self.planes, self.anchors = tables, shapes, planes, anchors
        self.costs, self.ratios, self.gain, self.stride = costs, ratios, gain, stride
        self.parts, self.width = self.shapes.shape[0], self.costs.shape[2]
        self.reach = self.width // 2
        if self.parts > MAX_PARTS or self.width > MAX_TAPS:
            raise ValueError("the star has too many parts or too long a reach")
        for part in range(self.parts):
            self.first[part + 1] = self.first[part] + self.shapes[part, 0] * self.shapes[part, 1]
            reach = self.reach if part else 0
            for axis in range(2):
                self.before[axis] = max(self.before[axis], reach - self.anchors[part, axis])
                self.after[axis] = max(
                    self.after[axis], reach + self.anchors[part, axis] + (self.shapes[part, axis] - 1) // stride
                )

    @property
    def margins(self):
        """(above, left, below, right): grid steps that a position needs on each side."""
        return self.before[0], self.before[1], self.after[0], self.after[1]

    cdef int32_t[::1] taps_on(self, LabelGrid grid):
        cdef int32_t[::1] taps = np.empty(self.first[self.parts], np.int32)
        cdef int part
        for part in range(self.parts):
            if self.planes[part] >= grid.planes or grid.stride != self.stride:
                raise ValueError("the label planes do not suit this star")
            grid.fill_taps(self.planes[part], self.shapes[part, 0], self.shapes[part, 1], &taps[self.first[part]])
        return taps

    cdef (Py_ssize_t, Py_ssize_t) positions_on(self, LabelGrid grid):
        """How many rows and columns of positions keep every part on the grid."""
        cdef Py_ssize_t rows = grid.rows - self.before[0] - self.after[0]
        cdef Py_ssize_t columns = grid.columns - self.before[1] - self.after[1]
        if rows < 1 or columns < 1:
            raise ValueError("the label planes are smaller than this star")
        return rows, columns

    cdef Region region_on(self, LabelGrid grid, Py_ssize_t rows, Py_ssize_t columns) noexcept:
        cdef Region region
        region.start = self.before[0] * grid.columns + self.before[1]
        region.run = (rows - 1) * grid.columns + columns
        region.span = region.run + 2 * self.reach * (grid.columns + 1) + BLOCK
        return region

    cdef void pass_messages(
        self, const uint8_t* labels, Py_ssize_t pitch, const int32_t* taps, Region region,
        int16_t* maps, Py_ssize_t keep, int32_t* posterior,
    ) noexcept nogil:
        """Fill the root's log posterior over the run.

        `maps` holds a message, then each part's likelihood map and its vertical pass, `keep` apart.
        """
        cdef Py_ssize_t i, part, corner, extra
        cdef int16_t* message = maps
        cdef int16_t* likelihood
        memset(posterior, 0, region.run * sizeof(int32_t))
        for part in range(self.parts):
            extra = self.reach * (pitch + 1) if part else 0
            corner = region.start + self.anchors[part, 0] * pitch + self.anchors[part, 1] - extra
            likelihood = maps + region.span + part * keep if part else message
            sum_tables(
                labels + corner, taps + self.first[part], &self.tables[self.first[part], 0],
                self.first[part + 1] - self.first[part], region.run + 2 * extra, likelihood,
            )
            temper(likelihood, region.run + 2 * extra, self.gain)
            if part:
                convolve_logs(
                    likelihood, pitch, &self.costs[part, 0, 0], self.width, region.run + 2 * self.reach,
                    likelihood + region.span,
                )
                convolve_logs(likelihood + region.span, 1, &self.costs[part, 1, 0], self.width, region.run, message)
            for i in range(region.run):
                posterior[i] += message[i]

    def root_posterior(self, LabelGrid grid):
        """(windows, rows, columns) int32 log posterior, in 1/128 nat, of each position that fits."""
        cdef Py_ssize_t rows, columns, window
        rows, columns = self.positions_on(grid)
        cdef Region region = self.region_on(grid, rows, columns)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int16_t[::1] maps = np.empty(3 * region.span, np.int16)
        result = np.empty((grid.windows, rows, grid.columns), np.int32)
        cdef int32_t[:, :, ::1] posterior = result
        with nogil:
            for window in range(grid.windows):
                self.pass_messages(
                    grid.window(window), grid.columns, &taps[0], region, &maps[0], 0, &posterior[window, 0, 0]
                )
        return result[:, :, :columns]

    cdef int32_t place_parts(
        self, const int16_t* maps, Region region, Py_ssize_t pitch, int row, int column,
        uint64_t key, bint likeliest, int16_t* placement,
    ) noexcept nogil:
        """Draw every part given the root; return the log prior of the springs."""
        cdef const int16_t* likelihood
        cdef int part, down = self.reach, across = self.reach
        cdef int32_t prior = 0
        cdef uint64_t bits
        for part in range(self.parts):
            if part:
                likelihood = maps + (1 + 2 * part) * region.span + row * pitch + column
                bits = random_bits(key, part)
                across = choose_shift(
                    likelihood + region.span, 1, &self.costs[part, 1, 0], self.width, <uint32_t>bits, likeliest
                )
                down = choose_shift(
                    likelihood + across, pitch, &self.costs[part, 0, 0], self.width, bits >> 32, likeliest
                )
                prior -= self.costs[part, 0, down] + self.costs[part, 1, across]
            placement[2 * part] = self.before[0] + row + self.anchors[part, 0] + down - self.reach
            placement[2 * part + 1] = self.before[1] + column + self.anchors[part, 1] + across - self.reach
        return prior

    def sample_configurations(self, LabelGrid grid, const uint64_t[::1] keys, int samples, root_prior=None):
        """Draw from each window's factored posterior (equation 3).

        `root_prior` is an optional (windows, rows, columns) int32 log prior of the positions. Returns
        placements (windows, 1 + samples, parts, 2), of which the first takes the likeliest choice at
        every step; their log priors (windows, 1 + samples); and each window's highest root posterior.
        """
        cdef Py_ssize_t rows, columns, window, sample, row, column, best, root
        rows, columns = self.positions_on(grid)
        cdef const int32_t[:, :, :] bias = root_prior
        cdef bint biased = root_prior is not None
        if keys.shape[0] != grid.windows or (biased and root_prior.shape != (grid.windows, rows, columns)):
            raise ValueError("each window needs a key, and a prior for every position")
        cdef Region region = self.region_on(grid, rows, columns)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int16_t[::1] maps = np.empty((1 + 2 * self.parts) * region.span, np.int16)
        cdef int32_t[::1] posterior = np.empty(region.run, np.int32)
        cdef uint64_t[::1] cumulative = np.empty(rows * columns, np.uint64)
        result = (
            np.empty((grid.windows, 1 + samples, self.parts, 2), np.int16),
            np.empty((grid.windows, 1 + samples), np.int32),
            np.empty(grid.windows, np.int32),
        )
        cdef int16_t[:, :, :, ::1] placements = result[0]
        cdef int32_t[:, ::1] priors = result[1]
        cdef int32_t[::1] peaks = result[2]
        cdef uint64_t key
        with nogil:
            for window in range(grid.windows):
                self.pass_messages(
                    grid.window(window), grid.columns, &taps[0], region, &maps[0], 2 * region.span, &posterior[0]
                )
                for row in range(rows):  # close the gaps between rows
                    for column in range(columns):
                        posterior[row * columns + column] = posterior[row * grid.columns + column] + (
                            bias[window, row, column] if biased else 0
                        )
                best = weigh_roots(&posterior[0], rows * columns, &cumulative[0])
                peaks[window] = posterior[best]
                for sample in range(1 + samples):
                    key = random_bits(keys[window], sample)
                    root = choose_root(&cumulative[0], rows * columns, random_bits(key, 0)) if sample else best
                    row, column = root // columns, root % columns
                    priors[window, sample] = self.place_parts(
                        &maps[0], region, grid.columns, row, column, key, sample == 0,
                        &placements[window, sample, 0, 0],
                    ) + (bias[window, row, column] if biased else 0)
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

    cdef void lay_patches(
        self, const uint8_t* labels, Py_ssize_t pitch, const int32_t* taps, const int16_t* placement, int64_t* canvas
    ) noexcept nogil:
        cdef Py_ssize_t part, corner
        for part in range(self.parts):
            corner = placement[2 * part] * pitch + placement[2 * part + 1]
            lay_patch(
                labels + corner, taps + self.first[part], &self.tables[self.first[part], 0], &self.ratios[128],
                self.first[part + 1] - self.first[part], canvas + corner,
            )

    def patchwork_score(self, LabelGrid grid, const int16_t[:, :, :, ::1] placements):
        """(windows, samples) log-likelihood ratios of placements by equation 6, in nats, to 1/4096."""
        self.check_placements(grid, placements)
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int64_t[::1] canvas = np.zeros(grid.size, np.int64)
        result = np.empty((placements.shape[0], placements.shape[1]))
        cdef double[:, ::1] scores = result
        cdef Py_ssize_t window, sample, part
        cdef const int16_t* placement
        cdef double product
        cdef int exponent
        with nogil:
            for window in range(placements.shape[0]):
                for sample in range(placements.shape[1]):
                    placement = &placements[window, sample, 0, 0]
                    self.lay_patches(grid.window(window), grid.columns, &taps[0], placement, &canvas[0])
                    product, exponent = 1, 0
                    for part in range(self.parts):
                        product = lift_patch(
                            &taps[self.first[part]], self.first[part + 1] - self.first[part],
                            &canvas[placement[2 * part] * grid.columns + placement[2 * part + 1]], product, &exponent,
                        )
                    # Rounding hides the last bits, in which maths libraries differ.
                    scores[window, sample] = floor((log(product) + exponent * M_LN2) * 4096 + 0.5) / 4096
        return result

    def pool_labels(self, LabelGrid grid, const int16_t[:, :, :, ::1] placements, const float[:, ::1] basis):
        """For training: sum the rows of `basis` (cells, B) by part and label, over one placement a window.

        A cell under several parts is shared between them, as in the patchwork score.
        Returns (windows, parts, 16, B).
        """
        self.check_placements(grid, placements)
        if basis.shape[0] != self.first[self.parts] or placements.shape[1] != 1:
            raise ValueError("the basis needs a row for each cell, and each window one placement")
        cdef int32_t[::1] taps = self.taps_on(grid)
        cdef int64_t[::1] canvas = np.empty(grid.size, np.int64)
        result = np.zeros((grid.windows, self.parts, 16, basis.shape[1]), np.float32)
        cdef float[:, :, :, ::1] pooled = result
        cdef Py_ssize_t window, part, cell, at, k
        cdef const int16_t* placement
        cdef const float* row
        cdef float* total
        cdef float share
        with nogil:
            for window in range(grid.windows):
                placement = &placements[window, 0, 0, 0]
                memset(&canvas[0], 0, grid.size * sizeof(int64_t))
                self.lay_patches(grid.window(window), grid.columns, &taps[0], placement, &canvas[0])
                for part in range(self.parts):
                    for cell in range(self.first[part], self.first[part + 1]):
                        at = placement[2 * part] * grid.columns + placement[2 * part + 1] + taps[cell]
                        share = <float>1 / <float>(canvas[at] >> COUNT_SHIFT)
                        row, total = &basis[cell, 0], &pooled[window, part, grid.window(window)[at], 0]
                        for k in range(basis.shape[1]):
                            total[k] += share * row[k]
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
