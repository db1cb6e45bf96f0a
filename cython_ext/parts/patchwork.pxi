# The patchwork-of-parts likelihood (equation 6): where parts overlap, their ratios are averaged.

from libc.math cimport M_LN2, frexp
from libc.stdint cimport int8_t, int32_t, int64_t, uint8_t

from parts.units cimport MAX_PARTS


cdef enum:
    RATIO_BITS = 24  # likelihood ratios are fixed-point
    COUNT_SHIFT = 48  # a canvas cell holds its sum of ratios, and above that how many parts cover it
    RESCALE_EVERY = 64  # cells; so many ratios cannot overflow a double

cdef double[MAX_PARTS + 1] MEAN_FACTOR = [0.0] + [2.0**-RATIO_BITS / count for count in range(1, MAX_PARTS + 1)]
cdef double[MAX_PARTS + 1] EMPTY = [1.0] + [0.0] * MAX_PARTS


cdef inline void lay_patch(
    const uint8_t* labels, const int32_t* taps, const int8_t* tables, const int64_t* ratios, int cells, int64_t* canvas
) noexcept nogil:
    """Add one placed template's ratios to the canvas, which is laid out like the labels."""
    cdef Py_ssize_t cell
    for cell in range(cells):
        canvas[taps[cell]] += ratios[tables[16 * cell + labels[taps[cell]]]] + (1LL << COUNT_SHIFT)


cdef inline double lift_cell(int64_t* cell) noexcept nogil:
    """Return a cell's mean ratio and clear it, so that it counts once: an empty cell gives 1."""
    cdef int64_t held = cell[0]
    cell[0] = 0
    return <double>(held & ((1LL << COUNT_SHIFT) - 1)) * MEAN_FACTOR[held >> COUNT_SHIFT] + EMPTY[held >> COUNT_SHIFT]


cdef inline double lift_patch(
    const int32_t* taps, int cells, int64_t* canvas, double product, int* exponent
) noexcept nogil:
    """Multiply in the mean ratio of each cell under a template."""
    cdef Py_ssize_t pair, block
    cdef int shift
    for block in range((cells + RESCALE_EVERY - 1) // RESCALE_EVERY):
        for pair in range(block * RESCALE_EVERY // 2, min((block + 1) * RESCALE_EVERY, cells) // 2):
            product *= lift_cell(canvas + taps[2 * pair]) * lift_cell(canvas + taps[2 * pair + 1])
        product = frexp(product, &shift)
        exponent[0] += shift
    return product


cdef inline double exact_log(double value, int exponent) noexcept nogil:
    """log(value 2^exponent) by a series, since maths libraries differ in the last bits."""
    cdef int k, shift
    cdef double fraction = frexp(value, &shift)
    cdef double z = (fraction - 1) / (fraction + 1), total = 0
    for k in range(15, 0, -2):
        total = total * z * z + 2.0 / k
    return total * z + (exponent + shift) * M_LN2
