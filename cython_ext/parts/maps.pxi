# Likelihood maps: a template's log-ratios, looked up by label and summed, at many positions at once.
#
# A plane is treated as one long row, so narrow windows fill vectors as well as wide images do. The sums
# of positions whose template wraps around the plane's edge are computed, and never read.

cimport cython
from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t

from parts.units cimport BLOCK, BLOCK_VECTORS
from simd cimport *

import numpy as np


cdef enum:
    TABLE_LIMIT = 31  # four entries then add up within a byte, and 1,024 within int16
    MAX_CELLS = 1024


cdef void sum_tables(
    const uint8_t* labels, const int32_t* taps, const int8_t* tables, int cells, Py_ssize_t count, int16_t* sums
) noexcept nogil:
    """sums[i] = the sum over cells of tables[cell][labels[i + taps[cell]]], rounding `count` up to a BLOCK."""
    cdef Py_ssize_t block, group, k, v
    cdef const uint8_t* source
    cdef vec table, zero = v_splat8(0)
    cdef vec narrow[BLOCK_VECTORS]
    cdef vec wide[2 * BLOCK_VECTORS]
    for block in range((count + BLOCK - 1) // BLOCK):
        for v in range(2 * BLOCK_VECTORS):
            wide[v] = zero
        for group in range(cells // 4):
            for v in range(BLOCK_VECTORS):
                narrow[v] = zero
            for k in range(4):
                table = v_load_table(tables + 64 * group + 16 * k)
                source = labels + taps[4 * group + k]
                for v in range(BLOCK_VECTORS):
                    narrow[v] = v_add8(narrow[v], v_lookup(table, v_load(source + v * LANES)))
            for v in range(BLOCK_VECTORS):
                wide[2 * v] = v_add16(wide[2 * v], v_widen_low_i8(narrow[v]))
                wide[2 * v + 1] = v_add16(wide[2 * v + 1], v_widen_high_i8(narrow[v]))
        for v in range(2 * BLOCK_VECTORS):
            v_store(sums + v * (LANES // 2), wide[v])
        labels += BLOCK
        sums += BLOCK


@cython.final
cdef class LabelGrid:
    """(windows, planes, height, width) labels, split by phase so that positions one stride apart are neighbours."""

    cdef uint8_t[::1] phases  # (windows, planes, stride, stride, rows, columns), then room for a block's overrun
    cdef readonly Py_ssize_t windows, planes, rows, columns, size
    cdef int stride

    def __init__(self, const uint8_t[:, :, :, ::1] labels, int stride):
        if stride not in (1, 2) or labels.shape[2] % stride or labels.shape[3] % stride:
            raise ValueError("the stride must be 1 or 2, and divide the planes' sides")
        if not 0 < labels.shape[1] * <double>labels.shape[2] * labels.shape[3] < 2**31:
            raise ValueError("the label planes are empty or too large")
        self.stride, self.windows = stride, labels.shape[0]
        self.reshape(labels.shape[1], labels.shape[2] // stride, labels.shape[3] // stride)
        self.phases = np.zeros(self.windows * self.size + BLOCK, np.uint8)
        cdef Py_ssize_t window
        with nogil:
            for window in range(self.windows):
                self.fill(window, &labels[window, 0, 0, 0])

    cdef void reshape(self, Py_ssize_t planes, Py_ssize_t rows, Py_ssize_t columns) noexcept nogil:
        """Lay the memory out for windows no larger than the first."""
        self.planes, self.rows, self.columns = planes, rows, columns
        self.size = planes * rows * columns * self.stride * self.stride

    cdef void fill(self, Py_ssize_t window, const uint8_t* line) noexcept nogil:
        cdef Py_ssize_t plane, y, x, columns = self.columns
        cdef uint8_t* even
        cdef uint8_t* odd
        for plane in range(self.planes):
            for y in range(self.rows * self.stride):
                even = &self.phases[window * self.size + self.offset(plane, y, 0)]
                if self.stride == 1:
                    for x in range(columns):
                        even[x] = line[x] & 15
                else:
                    odd = even + self.rows * columns
                    for x in range(columns):
                        even[x], odd[x] = line[2 * x] & 15, line[2 * x + 1] & 15
                line += columns * self.stride

    cdef inline Py_ssize_t offset(self, Py_ssize_t plane, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
        cdef int odd = self.stride - 1
        cdef Py_ssize_t phase = (plane * self.stride + (y & odd)) * self.stride + (x & odd)
        return (phase * self.rows + (y >> odd)) * self.columns + (x >> odd)

    cdef inline const uint8_t* window(self, Py_ssize_t index) noexcept nogil:
        return &self.phases[index * self.size]

    cdef void fill_taps(self, int plane, int height, int width, int32_t* taps) noexcept nogil:
        """Where each cell of a template lies, counted from its position."""
        cdef int y, x, down
        for x in range(width):
            taps[x] = self.offset(plane, 0, x)
        for y in range(1, height):
            down = self.offset(0, y, 0)
            for x in range(width):
                taps[y * width + x] = taps[x] + down

    def likelihood_map(self, const int8_t[:, :, ::1] table, int plane):
        """(windows, rows, columns) int16 sums of a (height, width, 16) template at each position where it fits."""
        cdef Py_ssize_t height = table.shape[0], width = table.shape[1], window
        cdef Py_ssize_t rows = self.rows - (height - 1) // self.stride
        cdef Py_ssize_t columns = self.columns - (width - 1) // self.stride
        if table.shape[2] != 16 or not 0 < height * width <= MAX_CELLS or height * width % 4:
            raise ValueError("a template has 16 labels and a multiple of 4 cells, at most 1024")
        if not -TABLE_LIMIT <= np.min(table) <= np.max(table) <= TABLE_LIMIT:
            raise ValueError("table entries must be within 31 of zero")
        if rows < 1 or columns < 1 or not 0 <= plane < self.planes:
            raise ValueError("the template does not fit the label planes")
        cdef int32_t[MAX_CELLS] taps
        result = np.empty(self.windows * rows * self.columns + BLOCK, np.int16)
        cdef int16_t[::1] sums = result
        with nogil:
            self.fill_taps(plane, height, width, taps)
            for window in range(self.windows):
                sum_tables(
                    self.window(window), taps, &table[0, 0, 0], height * width, (rows - 1) * self.columns + columns,
                    &sums[window * rows * self.columns],
                )
        return result[:-BLOCK].reshape(self.windows, rows, self.columns)[:, :, :columns]
