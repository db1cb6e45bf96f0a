# Sum-product messages: a likelihood map convolved with a Gaussian spring.
#
# Likelihoods span hundreds of nats, so the convolution never leaves the log domain: log(e^a + e^b) is
# max(a, b) plus a small correction. No map needs a common offset, and a weak object keeps its
# precision beside a strong one. The Gaussian is p(down | across) p(across): one pass down, and one along
# the line of its regression.

from libc.stdint cimport int16_t, int32_t

from parts.units cimport NAT
from simd cimport *


cdef enum:
    LOG_LIMIT = 23000  # a part's tempered log-likelihood saturates here, which leaves room for two spring costs


cdef inline vec log_add(vec a, vec b) noexcept nogil:
    """log(e^a + e^b) of int16 lanes, to within 0.009 nats."""
    cdef vec high = v_max_i16(a, b)
    # log(1 + e^-gap) is close to 0.0183 t^2 + 0.6725 t^6, where t falls from 1 to 0 over a gap of 8 nats.
    cdef vec t = v_add_saturated_i16(v_min_i16(a, b), v_sub16(v_splat16(1023), high))
    t = v_shift_left16(v_max_i16(t, v_splat16(0)), 5)
    cdef vec square = v_scale_i16(t, t)
    cdef vec factor = v_add16(v_scale_i16(v_scale_i16(square, square), v_splat16(22165)), v_splat16(600))
    return v_add16(high, v_scale_i16(v_scale_i16(square, factor), v_splat16(NAT)))


cdef void convolve_logs(
    const int16_t* logs, const Py_ssize_t* offsets, const int16_t* costs, int taps, Py_ssize_t count, int16_t* out
) noexcept nogil:
    """out[i] = log sum over k of exp(logs[i + offsets[k]] - costs[k]), rounding `count` up to whole vectors."""
    cdef Py_ssize_t i, k, lanes = LANES // 2, vectors = (count + lanes - 1) // lanes
    cdef const int16_t* shifted
    cdef vec cost = v_splat16(costs[0])
    for i in range(vectors):
        v_store(out + i * lanes, v_sub16(v_load(logs + offsets[0] + i * lanes), cost))
    for k in range(1, taps):
        shifted = logs + offsets[k]
        cost = v_splat16(costs[k])
        for i in range(vectors):
            v_store(out + i * lanes, log_add(v_load(out + i * lanes), v_sub16(v_load(shifted + i * lanes), cost)))


cdef void temper(int16_t* sums, Py_ssize_t count, int32_t gain) noexcept nogil:
    """Turn sums of table entries into log-likelihoods at the star's temperature; `gain` is in 1024ths."""
    cdef Py_ssize_t i
    cdef int32_t value
    for i in range(count):
        value = (sums[i] * gain + 512) >> 10
        value = value if value < LOG_LIMIT else LOG_LIMIT
        sums[i] = value if value > -LOG_LIMIT else -LOG_LIMIT
