# The primitives of simd.h. A mask has all bits of a lane set or clear. Loads and stores need no alignment.

from libc.stdint cimport int32_t, uint8_t


cdef extern from "simd.h" nogil:
    enum: LANES  # bytes in a vec: 16, 32 or 64
    enum: TILE_PIXELS  # whose two vectors of sums each leave registers to spare
    enum: QUADS_LOADED  # by v_dot_quad, 2 or 4: calls for the same bytes share one load
    ctypedef struct vec:
        pass

    vec v_load(const void *p)
    void v_store(void *p, vec a)
    vec v_splat8(int x)
    vec v_splat16(int x)
    vec v_load_table(const void *p)  # the 16 bytes at p, in every group of 16 lanes
    vec v_load_groups(const uint8_t *p, const int32_t *starts)  # group g from p + starts[g]
    void v_load_triples(const uint8_t *p, vec *out)  # out[c][i] = p[3 * i + c]
    void v_load_three_of_four(const uint8_t *p, vec *out)  # out[c][i] = p[4 * i + c], c < 3

    vec v_and(vec a, vec b)
    vec v_or(vec a, vec b)
    vec v_xor(vec a, vec b)
    vec v_and_not(vec a, vec b)  # a & ~b
    vec v_select(vec mask, vec a, vec b)  # a where mask is set, else b
    bint v_any(vec mask)

    vec v_add8(vec a, vec b)
    vec v_sub8(vec a, vec b)
    vec v_min_u8(vec a, vec b)
    vec v_max_u8(vec a, vec b)
    vec v_mean_u8(vec a, vec b)  # (a + b + 1) >> 1
    vec v_add_saturated_u8(vec a, vec b)
    vec v_sub_saturated_u8(vec a, vec b)
    vec v_distance_u8(vec a, vec b)  # |a - b|
    vec v_quarter_u8(vec a)  # a >> 2
    vec v_equal8(vec a, vec b)
    vec v_at_least_u8(vec a, vec b)
    vec v_greater_i8(vec a, vec b)
    vec v_push_bit(vec bits, vec mask)  # 2 * bits + (1 where mask is set)
    vec v_lookup(vec table, vec index)  # table[index] within each group of 16 lanes; index < 16
    vec v_blend(vec a, vec b, int weight)  # (a * (64 - weight) + b * weight + 32) >> 6
    vec v_mix(vec a, vec b, vec c, int wa, int wb, int wc)  # (a * wa + b * wb + c * wc + 64) >> 7; weights sum to 128

    vec v_add16(vec a, vec b)
    vec v_sub16(vec a, vec b)
    vec v_add_saturated_i16(vec a, vec b)
    vec v_greater_i16(vec a, vec b)
    vec v_min_i16(vec a, vec b)
    vec v_max_i16(vec a, vec b)
    vec v_scale_i16(vec a, vec b)  # (a * b + 2 ** 14) >> 15; b >= 0
    vec v_shift_left16(vec a, int n)
    vec v_shift_each_i32(vec a, vec n)  # a >> -n; n <= 0
    vec v_ramp(vec a)  # int16: 128 * clip(a, -128, 128) + 16383

    # These change the lane width. Results are in memory order: those of a, then those of b.
    vec v_widen_low_i8(vec a)  # the first half, as int16
    vec v_widen_high_i8(vec a)
    vec v_narrow_u8(vec a, vec b)  # int16 to uint8, saturating
    vec v_narrow_i16(vec a, vec b)  # int32 to int16, saturating
    vec v_load_widened(const uint8_t *p)  # LANES / 2 bytes, as int16
    void v_store_narrowed(uint8_t *p, vec a, int count)  # so many int16, a multiple of 8, clipped to 0..127
    vec v_sum_pairs(vec a)  # of uint8 neighbours, as int16
    vec v_sum_quads(vec a, vec b)  # of four uint8 neighbours, as int16

    # Products summed over neighbours. Their bytes come in the back end's own order, so tables are reordered beforehand.
    vec v_order_pairs(vec a)  # within each group of 16 lanes
    vec v_order_quads(vec a)
    vec v_blend_pairs(vec a, vec b, vec wa, vec wb)  # (pair . weights + 32) >> 6 of a, then of b; weights sum to 64
    vec v_dot_quad(vec sums, const uint8_t *p, int quad, vec weights)  # int32 += one quad of bytes 0..127, by weights
    # Lane by lane, two vectors of int16 sums += a * wa + b * wb, wrapping. a and b are 0..127.
    void v_order_factors(vec *weights)  # prepares wa and wb
    void v_add_products(vec *sums, vec a, vec b, vec wa, vec wb)
    void v_order_products(vec *sums)  # puts the finished sums in memory order

    int32_t counter_read(int32_t *counter)
    int32_t counter_add(int32_t *counter, int32_t amount)  # returns the value before
    bint counter_replace(int32_t *counter, int32_t old, int32_t new)
    void yield_core()
    void prefetch(const void *p)  # a hint that these bytes will be read; any address is harmless
    double clock_seconds()
    const char *cpu_vector_back_ends()
