# Which few pixels stand for a cell, and their mean colour.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np


ctypedef struct PlaneRows:  # the two sampled rows of a row of cells, in each plane
    const uint8_t *y_above
    const uint8_t *y_below
    const uint8_t *u_above
    const uint8_t *u_below
    const uint8_t *v_above
    const uint8_t *v_below


def _spread(int length, int cell, int count):
    """Return (cells, count) int32 positions, evenly spaced within each cell."""
    starts = np.arange(0, length, cell)[:, None]
    spans = np.minimum(length - starts, cell)
    return (starts + (2 * np.arange(count) + 1) * spans // (2 * count)).astype(np.int32)


cdef inline void _sample_row(
    const uint8_t *above, const uint8_t *below, Py_ssize_t across, Py_ssize_t deep, bint packed,
    const int32_t *xs, int samples, int columns, uint8_t *out,
) noexcept:
    """Average four or eight pixels for each cell. A pixel is one word, whose bytes are summed two at a time."""
    cdef uint32_t word = 0, even, odd, alternate = 0x00FF00FFU
    cdef int column, k, shift = 2 if samples == 4 else 3
    cdef const uint8_t *pixel
    for column in range(columns):
        even = odd = 0
        for k in range(samples):
            pixel = (below if k & 1 else above) + xs[k] * across
            if packed:
                memcpy(&word, pixel, 4)
            else:
                word = pixel[0] | pixel[deep] << 8 | pixel[2 * deep] << 16
            even += word & alternate
            odd += word >> 8 & 0xFFU
        word = (even >> shift & alternate) | (odd >> shift << 8)  # little-endian, as are all our targets
        memcpy(out + 4 * column, &word, 4)
        xs += samples


cdef inline void _sample_yuv_row(
    PlaneRows rows, const Py_ssize_t *steps, bint full_range, const int32_t *xs, int samples, int columns, uint8_t *out
) noexcept:
    """`steps` are the bytes from pixel to pixel in each plane, or NULL for 1."""
    cdef Py_ssize_t y = steps[0] if steps else 1, u = steps[1] if steps else 1, v = steps[2] if steps else 1
    cdef int column, k, luma, cb, cr, shift = 10 if samples == 4 else 11, black = 0 if full_range else 16 * samples
    for column in range(columns):
        luma, cb, cr = -black, 0, 0
        for k in range(samples >> 2):
            luma += rows.y_above[xs[0] * y] + rows.y_below[xs[1] * y] + rows.y_above[xs[2] * y] + rows.y_below[xs[3] * y]
            cb += rows.u_above[(xs[0] >> 1) * u] + rows.u_below[(xs[3] >> 1) * u] - 256
            cr += rows.v_above[(xs[0] >> 1) * v] + rows.v_below[(xs[3] >> 1) * v] - 256
            xs += 4
        # BT.601 in 256ths, doubled since chroma has half the samples.
        out[0] = _byte((256 * luma + 907 * cb) >> shift)
        out[1] = _byte((256 * luma - 176 * cb - 366 * cr) >> shift)
        out[2] = _byte((256 * luma + 718 * cr) >> shift)
        out += 4


cdef inline uint8_t _byte(int value) noexcept:
    return min(max(value, 0), 255)
