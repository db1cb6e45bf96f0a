# The patchwork-of-parts likelihood (equation 6): where parts overlap, their ratios are averaged.

cdef enum:
    MAX_PARTS = 32
    RATIO_BITS = 24  # likelihood ratios are fixed-point
    COUNT_SHIFT = 48  # a canvas cell holds its sum of ratios, and above that how many parts cover it
    RESCALE_EVERY = 64  # cells; so many ratios cannot overflow a double

cdef double[MAX_PARTS + 1] MEAN_FACTOR = [0.0] + [2.0**-RATIO_BITS / count for count in range(1, MAX_PARTS + 1)]


cdef inline void lay_patch(
    const uint8_t* labels, const int32_t* taps, const int8_t* tables, const int64_t* ratios, int cells, int64_t* canvas
) noexcept nogil:
    """Add one placed template's ratios to the canvas, which is laid out like the labels."""
    cdef int cell
    for cell in range(cells):
        canvas[taps[cell]] += ratios[tables[16 * cell + labels[taps[cell]]]] + (1LL << COUNT_SHIFT)


cdef inline double lift_patch(
    const int32_t* taps, int cells, int64_t* canvas, double product, int* exponent
) noexcept nogil:
    """Multiply in the mean ratio of each cell under a template and clear it, so that it counts once."""
    cdef int cell, block, shift, count
    cdef int64_t held
    for block in range((cells + RESCALE_EVERY - 1) // RESCALE_EVERY):
        for cell in range(block * RESCALE_EVERY, min((block + 1) * RESCALE_EVERY, cells)):
            held = canvas[taps[cell]]
            canvas[taps[cell]] = 0
            count = held >> COUNT_SHIFT
            product *= <double>(held & ((1LL << COUNT_SHIFT) - 1)) * MEAN_FACTOR[count] + (count == 0)
        product = frexp(product, &shift)
        exponent[0] += shift
    return product
