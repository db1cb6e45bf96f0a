# Which few pixels stand for a cell, and their mean colour.

from libc.stdint cimport int32_t, uint8_t, uint32_t
from libc.string cimport memcpy

import numpy as np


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
