# Sum-product messages: a likelihood map convolved with a Gaussian spring.
#
# Likelihoods span hundreds of nats, so the convolution never leaves the log domain: log(e^a + e^b) is
# max(a, b) plus a small correction. No map needs a common offset, and a weak object keeps its
# precision beside a strong one. The Gaussian is separable: one pass down, one across.

cdef enum:
    NAT = 128  # log-probabilities are integers in this unit
    LOG_LIMIT = 24000  # a part's tempered log-likelihood saturates here, which leaves room for two spring costs


cdef inline uint16_t fraction_product(uint16_t a, uint16_t b) noexcept nogil:
    return <uint16_t>((<uint32_t>a * <uint32_t>b) >> 16)


cdef inline int16_t log_add(int16_t a, int16_t b) noexcept nogil:
    """log(e^a + e^b) to within 0.009 nats."""
    cdef int16_t high = a if a > b else b, low = b if a > b else a
    cdef uint16_t gap = <uint16_t>(high - low)
    gap = gap if gap < 1023 else 1023
    # log(1 + e^-gap) is close to 0.0183 t^2 + 0.6725 t^6, where t falls from 1 to 0 over 8 nats.
    cdef uint16_t t = <uint16_t>((1023 - gap) << 6)
    cdef uint16_t square = fraction_product(t, t)
    cdef uint16_t factor = 1199 + fraction_product(fraction_product(square, square), 44330)
    return high + (<uint16_t>(fraction_product(square, factor) + 256) >> 9)


cdef void convolve_logs(
    const int16_t* logs, Py_ssize_t step, const int16_t* costs, int taps, Py_ssize_t count, int16_t* out
) noexcept nogil:
    """out[i] = log sum over k of exp(logs[i + k * step] - costs[k])."""
    cdef Py_ssize_t i, k
    cdef const int16_t* shifted
    cdef int16_t cost = costs[0]
    for i in range(count):
        out[i] = logs[i] - cost
    for k in range(1, taps):
        shifted = logs + k * step
        cost = costs[k]
        for i in range(count):
            out[i] = log_add(out[i], shifted[i] - cost)


cdef void temper(int16_t* sums, Py_ssize_t count, int32_t gain) noexcept nogil:
    """Turn sums of table entries into log-likelihoods at the star's temperature; `gain` is in 1024ths."""
    cdef Py_ssize_t i
    cdef int32_t value
    for i in range(count):
        value = (sums[i] * gain + 512) >> 10
        value = value if value < LOG_LIMIT else LOG_LIMIT
        sums[i] = value if value > -LOG_LIMIT else -LOG_LIMIT
