# Ground, vertical or sky for each cell of a fixed grid over the whole frame.

from libc.stdint cimport int8_t, int16_t, int32_t, uint8_t
from libc.stdlib cimport abs

from parts.units cimport SURFACE_CELL, SURFACE_GRID

import numpy as np


cdef enum:
    SURFACE_FEATURES = 16
    MAX_HIDDEN = 64


cdef void measure_cells(const uint8_t* luma, int32_t[:, :, ::1] measures) noexcept nogil:
    """Each cell's mean brightness and its mean absolute difference across and down."""
    cdef int side = SURFACE_GRID * SURFACE_CELL, y, x
    cdef const uint8_t* pixel
    cdef int32_t* cell
    for y in range(side):
        for x in range(side):
            pixel, cell = luma + y * side + x, &measures[y // SURFACE_CELL, x // SURFACE_CELL, 0]
            cell[0] += pixel[0]
            cell[1] += abs(pixel[0] - pixel[1 if x < side - 1 else -1])
            cell[2] += abs(pixel[0] - pixel[side if y < side - 1 else -side])


cdef inline int16_t texture(int32_t differences, int cells) noexcept nogil:
    """A roughly logarithmic 0-127 from a sum of absolute differences over some cells."""
    return 128 * differences // (differences + 48 * cells)


def surface_features(const uint8_t[:, ::1] luma, const uint8_t[:, ::1] cb, const uint8_t[:, ::1] cr):
    """(32, 32, 16) int16 cues within +-255, from 96 x 96 luma and 32 x 32 chroma of the whole frame.

    They are position, colour, brightness beside the frame's, and texture in the cell, around it, and
    between it and the top and bottom of the frame.
    """
    cdef int side = SURFACE_GRID * SURFACE_CELL, area = SURFACE_CELL * SURFACE_CELL
    if not (
        luma.shape[0] == luma.shape[1] == side
        and cb.shape[0] == cb.shape[1] == cr.shape[0] == cr.shape[1] == SURFACE_GRID
    ):
        raise ValueError("the planes have the wrong size")
    cdef int32_t[:, :, ::1] measures = np.zeros((SURFACE_GRID, SURFACE_GRID, 3), np.int32)
    result = np.empty((SURFACE_GRID, SURFACE_GRID, SURFACE_FEATURES), np.int16)
    cdef int16_t[:, :, ::1] features = result
    cdef int y, x, j, i, k, mean = 0, last = SURFACE_GRID - 1
    cdef int32_t[3] around
    cdef int32_t above, column
    cdef int16_t* cue
    with nogil:
        measure_cells(&luma[0, 0], measures)
        for y in range(SURFACE_GRID):
            for x in range(SURFACE_GRID):
                mean += measures[y, x, 0]
        mean //= side * side
        for x in range(SURFACE_GRID):
            above = column = 0
            for y in range(SURFACE_GRID):
                column += measures[y, x, 1] + measures[y, x, 2]
            for y in range(SURFACE_GRID):
                around[0] = around[1] = around[2] = 0
                for j in range(y - 1, y + 2):
                    for i in range(x - 1, x + 2):
                        for k in range(3):
                            around[k] += measures[min(max(j, 0), last), min(max(i, 0), last), k]
                cue = &features[y, x, 0]
                cue[0] = 4 * (2 * y - last)
                cue[1] = 4 * abs(2 * x - last)
                cue[2] = measures[y, x, 0] // area - 128
                cue[3] = measures[y, x, 0] // area - mean
                cue[4] = around[0] // (9 * area) - mean
                cue[5] = min(max(4 * (cb[y, x] - 128), -255), 255)
                cue[6] = min(max(4 * (cr[y, x] - 128), -255), 255)
                cue[7], cue[8] = texture(measures[y, x, 1], 1), texture(measures[y, x, 2], 1)
                cue[9], cue[10] = texture(around[1], 9), texture(around[2], 9)
                cue[11] = texture(column - above, 2 * (SURFACE_GRID - y))
                above += measures[y, x, 1] + measures[y, x, 2]
                cue[12] = texture(above, 2 * (y + 1))
                cue[13] = abs(measures[y, x, 0] - measures[0, x, 0]) // area
                cue[14] = abs(measures[y, x, 0] - measures[last, x, 0]) // area
                cue[15] = 128  # carries the bias
    return result


def classify_surfaces(const int16_t[:, :, ::1] features, const int8_t[:, ::1] hidden, const int8_t[:, ::1] output):
    """(rows, columns) label 0-2 from one rectified layer: `hidden` is (units, 16), `output` (3, units)."""
    cdef Py_ssize_t units = hidden.shape[0], y, x, unit, k
    if units > MAX_HIDDEN or output.shape[0] != 3 or output.shape[1] != units:
        raise ValueError("the layers do not fit each other")
    if features.shape[2] != SURFACE_FEATURES or hidden.shape[1] != SURFACE_FEATURES:
        raise ValueError("the layers do not fit the features")
    result = np.empty((features.shape[0], features.shape[1]), np.uint8)
    cdef uint8_t[:, ::1] labels = result
    cdef int16_t[SURFACE_FEATURES * MAX_HIDDEN] weights
    cdef int32_t[MAX_HIDDEN] active
    cdef int32_t[3] votes
    cdef const int16_t* cue
    cdef int32_t total
    with nogil:
        for unit in range(units):
            for k in range(SURFACE_FEATURES):
                weights[unit * SURFACE_FEATURES + k] = hidden[unit, k]
        for y in range(features.shape[0]):
            for x in range(features.shape[1]):
                cue = &features[y, x, 0]
                for unit in range(units):
                    total = 0
                    for k in range(features.shape[2]):
                        total += weights[unit * SURFACE_FEATURES + k] * cue[k]
                    active[unit] = max(total, 0) >> 2
                for k in range(3):
                    total = 0
                    for unit in range(units):
                        total += output[k, unit] * active[unit]
                    votes[k] = total
                k = votes[1] > votes[0]
                labels[y, x] = 2 if votes[2] > votes[k] else k
    return result
