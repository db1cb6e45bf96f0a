# Exact draws from a star's posterior: the root from its marginal, then each part given the root.
#
# Weights are fixed-point and random numbers are a hash of (window key, sample, part), so a window's
# samples depend neither on the processor nor on which other windows are examined.

from libc.stdint cimport int16_t, int32_t, uint32_t, uint64_t

from parts.units cimport MAX_TAPS, NAT


cdef enum:
    WEIGHT_STEPS = 16 * NAT  # anything 16 nats below the best choice is never drawn

cdef uint32_t[WEIGHT_STEPS + 1] WEIGHTS  # 2^24 exp(-gap / NAT)


cdef void fill_weights() noexcept nogil:
    cdef uint64_t weight = 1ULL << 31
    cdef int gap
    for gap in range(WEIGHT_STEPS):
        WEIGHTS[gap] = weight >> 7
        weight = (weight * 4261543595ULL + (1ULL << 31)) >> 32  # 2^32 exp(-1 / NAT)
    WEIGHTS[WEIGHT_STEPS] = 0


fill_weights()


cdef inline uint64_t random_bits(uint64_t key, uint64_t counter) noexcept nogil:
    """SplitMix64's output at any point of the stream that starts at `key`."""
    cdef uint64_t bits = key + (counter + 1) * 0x9E3779B97F4A7C15ULL
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9ULL
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EBULL
    return bits ^ (bits >> 31)


cdef inline int choose_shift(
    const int16_t* logs, const Py_ssize_t* offsets, const int16_t* costs, int taps, uint32_t bits, bint likeliest
) noexcept nogil:
    """Draw k with probability proportional to exp(logs[offsets[k]] - costs[k]), or take the likeliest."""
    cdef uint32_t[MAX_TAPS] cumulative
    cdef uint32_t total = 0, target
    cdef int k, chosen = 0, best = logs[offsets[0]] - costs[0], value
    for k in range(1, taps):
        value = logs[offsets[k]] - costs[k]
        chosen = k if value > best else chosen
        best = max(best, value)
    if likeliest:
        return chosen
    for k in range(taps):
        total += WEIGHTS[min(best - logs[offsets[k]] + costs[k], <int>WEIGHT_STEPS)]
        cumulative[k] = total
    target = (<uint64_t>bits * total) >> 32
    chosen = 0
    for k in range(taps):
        chosen += cumulative[k] <= target
    return chosen


cdef Py_ssize_t weigh_roots(const int32_t* posterior, Py_ssize_t count, uint64_t* cumulative) noexcept nogil:
    """Fill the running sum of the roots' weights; return the likeliest root."""
    cdef Py_ssize_t i, best = 0
    cdef uint64_t total = 0
    for i in range(count):
        if posterior[i] > posterior[best]:
            best = i
    for i in range(count):
        total += WEIGHTS[min(posterior[best] - posterior[i], <int>WEIGHT_STEPS)]
        cumulative[i] = total
    return best


cdef inline Py_ssize_t choose_root(const uint64_t* cumulative, Py_ssize_t count, uint64_t bits) noexcept nogil:
    cdef uint64_t target = bits % cumulative[count - 1]
    cdef Py_ssize_t low = 0, high = count - 1, middle
    while low < high:
        middle = (low + high) >> 1
        if cumulative[middle] <= target:
            low = middle + 1
        else:
            high = middle
    return low
