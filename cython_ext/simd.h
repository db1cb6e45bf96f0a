/* Vector primitives: the only code that knows an instruction set. simd.pxd documents each one.
 *
 * setup.py defines one of BACK_END_AVX512, _AVX2, _DOTPROD, _NEON and _PORTABLE. A `vec` is LANES untyped bytes; the
 * suffix of a primitive says how it reads them. Every back end gives the same bits. AVX512 and DOTPROD add dot
 * products, and only the int8 engine is built for them, so AVX512 has only the primitives that the engine uses.
 */
#ifndef EDGE_SIMD_H
#define EDGE_SIMD_H

#include <stdint.h>
#include <string.h>

#if defined(_MSC_VER)
#include <intrin.h>
#include <windows.h>
#define PRIMITIVE static __forceinline
#else
#include <sched.h>
#include <time.h>
#define PRIMITIVE static inline __attribute__((always_inline, unused))
#endif

#if defined(BACK_END_AVX512)
#include <immintrin.h>
#define LANES 64
#define TILE_PIXELS 8
typedef __m512i vec;
#define SAME_AS(name, intrinsic) PRIMITIVE vec name(vec a, vec b) { return _mm512_##intrinsic(a, b); }

PRIMITIVE vec v_load(const void *p) { return _mm512_loadu_si512(p); }
PRIMITIVE void v_store(void *p, vec a) { _mm512_storeu_si512(p, a); }
PRIMITIVE vec v_splat16(int x) { return _mm512_set1_epi16((short)x); }
PRIMITIVE vec splat32(int32_t x) { return _mm512_set1_epi32(x); }
SAME_AS(v_add16, add_epi16)
SAME_AS(sub32, sub_epi32)
SAME_AS(v_add_saturated_i16, adds_epi16)
SAME_AS(v_min_i16, min_epi16)
SAME_AS(v_max_i16, max_epi16)
SAME_AS(v_scale_i16, mulhrs_epi16)
SAME_AS(v_dot_pairs, maddubs_epi16)
SAME_AS(shift_each, srav_epi32)
SAME_AS(weave_low, unpacklo_epi8)
SAME_AS(weave_high, unpackhi_epi8)
PRIMITIVE vec v_shift_left16(vec a, int n) { return _mm512_slli_epi16(a, n); }
PRIMITIVE vec v_narrow_i16(vec a, vec b) {
    return _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), _mm512_packs_epi32(a, b));
}
PRIMITIVE vec v_load_widened(const uint8_t *p) { return _mm512_cvtepu8_epi16(_mm256_loadu_si256((const __m256i *)p)); }
PRIMITIVE void v_store_narrowed(uint8_t *p, vec a, int count) {
    __m256i bytes = _mm512_cvtepi16_epi8(v_min_i16(v_max_i16(a, v_splat16(0)), v_splat16(127)));
    if (count == 32) _mm256_storeu_si256((__m256i *)p, bytes);
    else _mm256_mask_storeu_epi8(p, (1u << count) - 1, bytes);
}
PRIMITIVE vec dot_quads(vec sums, vec a, vec weights) {
    /* With the intrinsic, GCC 12 copies `sums` out and back in every turn of a loop, because its type changes. */
    __asm__("vpdpbusd %2, %1, %0" : "+v"(sums) : "v"(a), "v"(weights));
    return sums;
}
PRIMITIVE void v_order_products(vec *sums) {
    vec low = _mm512_permutex2var_epi64(sums[0], _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11), sums[1]);
    sums[1] = _mm512_permutex2var_epi64(sums[0], _mm512_setr_epi64(4, 5, 12, 13, 6, 7, 14, 15), sums[1]);
    sums[0] = low;
}

#elif defined(BACK_END_AVX2)
#include <immintrin.h>
#define LANES 32
#define TILE_PIXELS 4
typedef __m256i vec;
#define SAME_AS(name, intrinsic) PRIMITIVE vec name(vec a, vec b) { return _mm256_##intrinsic(a, b); }

PRIMITIVE vec v_load(const void *p) { return _mm256_loadu_si256((const vec *)p); }
PRIMITIVE void v_store(void *p, vec a) { _mm256_storeu_si256((vec *)p, a); }
PRIMITIVE vec v_splat8(int x) { return _mm256_set1_epi8((char)x); }
PRIMITIVE vec v_splat16(int x) { return _mm256_set1_epi16((short)x); }
PRIMITIVE vec splat32(int32_t x) { return _mm256_set1_epi32(x); }
PRIMITIVE vec v_load_table(const void *p) { return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)p)); }
PRIMITIVE vec load_halves(const uint8_t *low, const uint8_t *high) {
    return _mm256_loadu2_m128i((const __m128i *)high, (const __m128i *)low);
}
PRIMITIVE vec v_load_groups(const uint8_t *p, const int32_t *starts) { return load_halves(p + starts[0], p + starts[1]); }

SAME_AS(v_and, and_si256)
SAME_AS(v_or, or_si256)
SAME_AS(v_xor, xor_si256)
SAME_AS(v_add8, add_epi8)
SAME_AS(v_sub8, sub_epi8)
SAME_AS(v_min_u8, min_epu8)
SAME_AS(v_max_u8, max_epu8)
SAME_AS(v_mean_u8, avg_epu8)
SAME_AS(v_add_saturated_u8, adds_epu8)
SAME_AS(v_sub_saturated_u8, subs_epu8)
SAME_AS(v_equal8, cmpeq_epi8)
SAME_AS(v_greater_i8, cmpgt_epi8)
SAME_AS(v_lookup, shuffle_epi8)
SAME_AS(v_add16, add_epi16)
SAME_AS(v_sub16, sub_epi16)
SAME_AS(v_add_saturated_i16, adds_epi16)
SAME_AS(v_greater_i16, cmpgt_epi16)
SAME_AS(v_min_i16, min_epi16)
SAME_AS(v_max_i16, max_epi16)
SAME_AS(v_scale_i16, mulhrs_epi16)
SAME_AS(v_dot_pairs, maddubs_epi16)
SAME_AS(add32, add_epi32)
SAME_AS(sub32, sub_epi32)
SAME_AS(shift_each, srav_epi32)
SAME_AS(weave_low, unpacklo_epi8)
SAME_AS(weave_high, unpackhi_epi8)
PRIMITIVE vec v_and_not(vec a, vec b) { return _mm256_andnot_si256(b, a); }
PRIMITIVE vec v_select(vec mask, vec a, vec b) { return _mm256_blendv_epi8(b, a, mask); }
PRIMITIVE int v_any(vec mask) { return _mm256_movemask_epi8(mask) != 0; }
PRIMITIVE vec v_distance_u8(vec a, vec b) { return v_sub8(v_max_u8(a, b), v_min_u8(a, b)); }
PRIMITIVE vec v_at_least_u8(vec a, vec b) { return v_equal8(v_max_u8(a, b), a); }
PRIMITIVE vec v_quarter_u8(vec a) { return v_and(_mm256_srli_epi16(a, 2), v_splat8(63)); }
PRIMITIVE vec v_push_bit(vec bits, vec mask) { return v_sub8(v_add8(bits, bits), mask); }
PRIMITIVE vec v_shift_left16(vec a, int n) { return _mm256_slli_epi16(a, n); }
PRIMITIVE vec v_widen_low_i8(vec a) { return _mm256_cvtepi8_epi16(_mm256_castsi256_si128(a)); }
PRIMITIVE vec v_widen_high_i8(vec a) { return _mm256_cvtepi8_epi16(_mm256_extracti128_si256(a, 1)); }
PRIMITIVE vec v_narrow_u8(vec a, vec b) { return _mm256_permute4x64_epi64(_mm256_packus_epi16(a, b), 0xd8); }
PRIMITIVE vec v_narrow_i16(vec a, vec b) { return _mm256_permute4x64_epi64(_mm256_packs_epi32(a, b), 0xd8); }
PRIMITIVE vec v_sum_pairs(vec a) { return v_dot_pairs(a, v_splat8(1)); }
PRIMITIVE vec v_sum_quads(vec a, vec b) {
    return v_narrow_i16(_mm256_madd_epi16(v_sum_pairs(a), v_splat16(1)), _mm256_madd_epi16(v_sum_pairs(b), v_splat16(1)));
}
PRIMITIVE vec dot_quads(vec sums, vec a, vec weights) {
    return add32(sums, _mm256_madd_epi16(v_dot_pairs(a, weights), v_splat16(1)));
}
PRIMITIVE vec v_load_widened(const uint8_t *p) { return _mm256_cvtepu8_epi16(_mm_loadu_si128((const __m128i *)p)); }
PRIMITIVE void v_store_narrowed(uint8_t *p, vec a, int count) {
    __m128i bytes = _mm_min_epu8(_mm_packus_epi16(_mm256_castsi256_si128(a), _mm256_extracti128_si256(a, 1)), _mm_set1_epi8(127));
    if (count == 16) _mm_storeu_si128((__m128i *)p, bytes);
    else _mm_storel_epi64((__m128i *)p, bytes);
}
PRIMITIVE void v_order_products(vec *sums) {
    vec low = _mm256_permute2x128_si256(sums[0], sums[1], 0x20);
    sums[1] = _mm256_permute2x128_si256(sums[0], sums[1], 0x31);
    sums[0] = low;
}
PRIMITIVE vec v_blend(vec a, vec b, int weight) {
    vec weights = v_splat16(weight << 8 | (64 - weight)), scale = v_splat16(512);
    return _mm256_packus_epi16(v_scale_i16(v_dot_pairs(_mm256_unpacklo_epi8(a, b), weights), scale),
                               v_scale_i16(v_dot_pairs(_mm256_unpackhi_epi8(a, b), weights), scale));
}
PRIMITIVE vec v_mix(vec a, vec b, vec c, int wa, int wb, int wc) {
    vec first = v_splat16(wb << 8 | wa), second = v_splat16(64 << 8 | wc), one = v_splat8(1);
    vec low = v_add16(v_dot_pairs(_mm256_unpacklo_epi8(a, b), first), v_dot_pairs(_mm256_unpacklo_epi8(c, one), second));
    vec high = v_add16(v_dot_pairs(_mm256_unpackhi_epi8(a, b), first), v_dot_pairs(_mm256_unpackhi_epi8(c, one), second));
    return _mm256_packus_epi16(_mm256_srli_epi16(low, 7), _mm256_srli_epi16(high, 7));
}
PRIMITIVE void v_load_triples(const uint8_t *p, vec *out) {
    static const int8_t order[3][16] = {{0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14, 1, 4, 7, 10, 13},
                                        {1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 15, 2, 5, 8, 11, 14},
                                        {2, 5, 8, 11, 14, 1, 4, 7, 10, 13, 0, 3, 6, 9, 12, 15}};
    static const int8_t thirds[18] = {0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1, 0, 0, -1};
    vec a = load_halves(p, p + 48), b = load_halves(p + 16, p + 64), c = load_halves(p + 32, p + 80);
    vec at0 = v_load_table(thirds + 2), at1 = v_load_table(thirds + 1), at2 = v_load_table(thirds);
    out[0] = v_lookup(v_select(at1, c, v_select(at2, b, a)), v_load_table(order[0]));
    out[1] = v_lookup(v_select(at2, c, v_select(at0, b, a)), v_load_table(order[1]));
    out[2] = v_lookup(v_select(at0, c, v_select(at1, b, a)), v_load_table(order[2]));
}
PRIMITIVE void v_load_three_of_four(const uint8_t *p, vec *out) {
    static const int8_t order[16] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
    vec q[4];
    for (int i = 0; i < 4; i++) q[i] = v_lookup(load_halves(p + 16 * i, p + 64 + 16 * i), v_load_table(order));
    vec early = _mm256_unpacklo_epi32(q[0], q[1]), late = _mm256_unpacklo_epi32(q[2], q[3]);
    out[0] = _mm256_unpacklo_epi64(early, late);
    out[1] = _mm256_unpackhi_epi64(early, late);
    out[2] = _mm256_unpacklo_epi64(_mm256_unpackhi_epi32(q[0], q[1]), _mm256_unpackhi_epi32(q[2], q[3]));
}

#elif defined(BACK_END_NEON) || defined(BACK_END_DOTPROD)
#include <arm_neon.h>
#define LANES 16
typedef uint8x16_t vec;
#define AS(type, a) vreinterpretq_##type##_u8(a)
#define VEC(type, a) vreinterpretq_u8_##type(a)
#define SAME_AS(name, intrinsic) PRIMITIVE vec name(vec a, vec b) { return intrinsic(a, b); }
#define SAME_ON(name, intrinsic, in, out) PRIMITIVE vec name(vec a, vec b) { return VEC(out, intrinsic(AS(in, a), AS(in, b))); }
/* Widening products of the low or high halves, alone or added onto a sum. */
#define LOW(type, a, b) vmull_##type(vget_low_##type(a), vget_low_##type(b))
#define LOW_ONTO(type, sum, a, b) vmlal_##type(sum, vget_low_##type(a), vget_low_##type(b))

#if defined(__aarch64__) || defined(_M_ARM64)
#define TILE_PIXELS 8
#define HIGH(type, a, b) vmull_high_##type(a, b)
#define HIGH_ONTO(type, sum, a, b) vmlal_high_##type(sum, a, b)
SAME_AS(v_lookup, vqtbl1q_u8)
PRIMITIVE int v_any(vec mask) { return vgetq_lane_u64(AS(u64, vpmaxq_u8(mask, mask)), 0) != 0; }
#define add_neighbours vpaddq_u16
#else
#define TILE_PIXELS 4
#define HIGH(type, a, b) vmull_##type(vget_high_##type(a), vget_high_##type(b))
#define HIGH_ONTO(type, sum, a, b) vmlal_##type(sum, vget_high_##type(a), vget_high_##type(b))
PRIMITIVE vec v_lookup(vec table, vec index) {
    uint8x8x2_t halves = {{vget_low_u8(table), vget_high_u8(table)}};
    return vcombine_u8(vtbl2_u8(halves, vget_low_u8(index)), vtbl2_u8(halves, vget_high_u8(index)));
}
PRIMITIVE int v_any(vec mask) {
    uint8x8_t half = vorr_u8(vget_low_u8(mask), vget_high_u8(mask));
    return vget_lane_u32(vreinterpret_u32_u8(vpmax_u8(half, half)), 0) != 0;
}
PRIMITIVE uint16x8_t add_neighbours(uint16x8_t a, uint16x8_t b) {
    return vcombine_u16(vpadd_u16(vget_low_u16(a), vget_high_u16(a)), vpadd_u16(vget_low_u16(b), vget_high_u16(b)));
}
#endif

PRIMITIVE vec v_load(const void *p) { return vld1q_u8((const uint8_t *)p); }
PRIMITIVE void v_store(void *p, vec a) { vst1q_u8((uint8_t *)p, a); }
PRIMITIVE vec v_splat8(int x) { return vdupq_n_u8((uint8_t)x); }
PRIMITIVE vec v_splat16(int x) { return VEC(s16, vdupq_n_s16((int16_t)x)); }
PRIMITIVE vec v_load_table(const void *p) { return v_load(p); }
PRIMITIVE vec v_load_groups(const uint8_t *p, const int32_t *starts) { return v_load(p + starts[0]); }

SAME_AS(v_and, vandq_u8)
SAME_AS(v_or, vorrq_u8)
SAME_AS(v_xor, veorq_u8)
SAME_AS(v_and_not, vbicq_u8)
SAME_AS(v_add8, vaddq_u8)
SAME_AS(v_sub8, vsubq_u8)
SAME_AS(v_min_u8, vminq_u8)
SAME_AS(v_max_u8, vmaxq_u8)
SAME_AS(v_mean_u8, vrhaddq_u8)
SAME_AS(v_add_saturated_u8, vqaddq_u8)
SAME_AS(v_sub_saturated_u8, vqsubq_u8)
SAME_AS(v_equal8, vceqq_u8)
SAME_AS(v_distance_u8, vabdq_u8)
SAME_AS(v_at_least_u8, vcgeq_u8)
SAME_ON(v_add16, vaddq_s16, s16, s16)
SAME_ON(v_sub16, vsubq_s16, s16, s16)
SAME_ON(v_add_saturated_i16, vqaddq_s16, s16, s16)
SAME_ON(v_greater_i16, vcgtq_s16, s16, u16)
SAME_ON(v_min_i16, vminq_s16, s16, s16)
SAME_ON(v_max_i16, vmaxq_s16, s16, s16)
SAME_ON(v_scale_i16, vqrdmulhq_s16, s16, s16)
PRIMITIVE vec v_greater_i8(vec a, vec b) { return vcgtq_s8(AS(s8, a), AS(s8, b)); }
PRIMITIVE vec v_select(vec mask, vec a, vec b) { return vbslq_u8(mask, a, b); }
PRIMITIVE vec v_quarter_u8(vec a) { return vshrq_n_u8(a, 2); }
PRIMITIVE vec v_push_bit(vec bits, vec mask) { return vsliq_n_u8(mask, bits, 1); }
PRIMITIVE vec v_shift_left16(vec a, int n) { return VEC(u16, vshlq_u16(AS(u16, a), vdupq_n_s16((int16_t)n))); }
PRIMITIVE vec v_widen_low_i8(vec a) { return VEC(s16, vmovl_s8(vget_low_s8(AS(s8, a)))); }
PRIMITIVE vec v_widen_high_i8(vec a) { return VEC(s16, vmovl_s8(vget_high_s8(AS(s8, a)))); }
PRIMITIVE vec v_narrow_u8(vec a, vec b) { return vcombine_u8(vqmovun_s16(AS(s16, a)), vqmovun_s16(AS(s16, b))); }
PRIMITIVE vec v_narrow_i16(vec a, vec b) { return VEC(s16, vcombine_s16(vqmovn_s32(AS(s32, a)), vqmovn_s32(AS(s32, b)))); }
PRIMITIVE vec v_sum_pairs(vec a) { return VEC(u16, vpaddlq_u8(a)); }
PRIMITIVE vec v_sum_quads(vec a, vec b) { return VEC(u16, add_neighbours(vpaddlq_u8(a), vpaddlq_u8(b))); }
PRIMITIVE vec v_blend(vec a, vec b, int weight) {
    vec wa = v_splat8(64 - weight), wb = v_splat8(weight);
    return vcombine_u8(vrshrn_n_u16(LOW_ONTO(u8, LOW(u8, a, wa), b, wb), 6), vrshrn_n_u16(HIGH_ONTO(u8, HIGH(u8, a, wa), b, wb), 6));
}
PRIMITIVE vec v_mix(vec a, vec b, vec c, int wa, int wb, int wc) {
    vec x = v_splat8(wa), y = v_splat8(wb), z = v_splat8(wc);
    return vcombine_u8(vrshrn_n_u16(LOW_ONTO(u8, LOW_ONTO(u8, LOW(u8, a, x), b, y), c, z), 7),
                       vrshrn_n_u16(HIGH_ONTO(u8, HIGH_ONTO(u8, HIGH(u8, a, x), b, y), c, z), 7));
}

/* NEON adds the products of a vector's two halves for free, but not those of neighbours. So the first of each pair,
 * and the first two of each quad, go in the low half. */
PRIMITIVE vec v_order_pairs(vec a) {
    static const uint8_t order[16] = {0, 2, 4, 6, 8, 10, 12, 14, 1, 3, 5, 7, 9, 11, 13, 15};
    return v_lookup(a, v_load(order));
}
#if defined(BACK_END_DOTPROD)
#define QUADS_LOADED 4
PRIMITIVE vec v_order_quads(vec a) { return a; }
PRIMITIVE vec v_dot_quad(vec sums, const uint8_t *p, int quad, vec weights) {
    /* With the intrinsic, GCC 12 copies `sums` out and back in every turn of a loop, because its type changes. */
#define SDOT(lane) if (quad == lane) __asm__("sdot %0.4s, %1.16b, %2.4b[" #lane "]" : "+w"(sums) : "w"(weights), "w"(v_load(p)))
    SDOT(0); SDOT(1); SDOT(2); SDOT(3);
    return sums;
}
#else
PRIMITIVE vec v_order_quads(vec a) {
    static const uint8_t order[16] = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
    return v_lookup(a, v_load(order));
}
PRIMITIVE vec dot_quads(vec sums, vec a, vec weights) {
    int8x16_t x = AS(s8, a), w = AS(s8, weights);
    int16x8_t pairs = HIGH_ONTO(s8, LOW(s8, x, w), x, w);
#if defined(__aarch64__) && defined(__GNUC__)
    /* With the intrinsic, GCC 12 copies `sums` out and back in every turn of a loop, because its type changes. */
    __asm__("sadalp %0.4s, %1.8h" : "+w"(sums) : "w"(pairs));
    return sums;
#else
    return VEC(s32, vpadalq_s16(AS(s32, sums), pairs));
#endif
}
PRIMITIVE vec v_dot_quad(vec sums, const uint8_t *p, int quad, vec weights) {
#if defined(__aarch64__) || defined(_M_ARM64)
    static const uint8_t order[2][16] = {{0, 1, 0, 1, 0, 1, 0, 1, 2, 3, 2, 3, 2, 3, 2, 3},
                                         {4, 5, 4, 5, 4, 5, 4, 5, 6, 7, 6, 7, 6, 7, 6, 7}};
    return dot_quads(sums, v_lookup(vcombine_u8(vld1_u8(p), vdup_n_u8(0)), v_load(order[quad])), weights);
#else
    /* A lookup takes two instructions here, and its tables would take a register each. */
    const uint16_t *pairs = (const uint16_t *)p + 2 * quad;
    return dot_quads(sums, VEC(u16, vcombine_u16(vld1_dup_u16(pairs), vld1_dup_u16(pairs + 1))), weights);
#endif
}
#endif
PRIMITIVE vec v_blend_pairs(vec a, vec b, vec wa, vec wb) {
    return vcombine_u8(vrshrn_n_u16(HIGH_ONTO(u8, LOW(u8, a, wa), a, wa), 6), vrshrn_n_u16(HIGH_ONTO(u8, LOW(u8, b, wb), b, wb), 6));
}
PRIMITIVE vec v_shift_each_i32(vec a, vec n) { return VEC(s32, vshlq_s32(AS(s32, a), AS(s32, n))); }
PRIMITIVE vec v_ramp(vec a) { return VEC(s16, vhaddq_s16(vqshlq_n_s16(AS(s16, a), 8), vdupq_n_s16(32767))); }
PRIMITIVE vec v_load_widened(const uint8_t *p) { return VEC(u16, vmovl_u8(vld1_u8(p))); }
PRIMITIVE void v_store_narrowed(uint8_t *p, vec a, int count) { vst1_u8(p, vmin_u8(vqmovun_s16(AS(s16, a)), vdup_n_u8(127))); }
PRIMITIVE void v_add_products(vec *sums, vec a, vec b, vec wa, vec wb) {
#if defined(__aarch64__) && defined(__GNUC__)
    vec low = sums[0], high = sums[1]; /* given the array itself, GCC 12 stores it in every turn of a loop */
    __asm__("smlal %0.8h, %2.8b, %4.8b\n smlal2 %1.8h, %2.16b, %4.16b\n smlal %0.8h, %3.8b, %5.8b\n smlal2 %1.8h, %3.16b, %5.16b"
            : "+&w"(low), "+&w"(high) : "w"(a), "w"(b), "w"(wa), "w"(wb));
    sums[0] = low, sums[1] = high;
#else
    sums[0] = VEC(s16, LOW_ONTO(s8, LOW_ONTO(s8, AS(s16, sums[0]), AS(s8, a), AS(s8, wa)), AS(s8, b), AS(s8, wb)));
    sums[1] = VEC(s16, HIGH_ONTO(s8, HIGH_ONTO(s8, AS(s16, sums[1]), AS(s8, a), AS(s8, wa)), AS(s8, b), AS(s8, wb)));
#endif
}
PRIMITIVE void v_load_triples(const uint8_t *p, vec *out) {
    uint8x16x3_t loaded = vld3q_u8(p);
    for (int i = 0; i < 3; i++) out[i] = loaded.val[i];
}
PRIMITIVE void v_load_three_of_four(const uint8_t *p, vec *out) {
    uint8x16x4_t loaded = vld4q_u8(p);
    for (int i = 0; i < 3; i++) out[i] = loaded.val[i];
}

#else
#define LANES 16
#define TILE_PIXELS 4
typedef union { uint8_t u8[16]; int8_t i8[16]; int16_t i16[8]; int32_t i32[4]; } vec;
/* The body of a primitive whose result has `value` in lane i. */
#define EACH(lane, value) { vec r; for (int i = 0; i < (int)(16 / sizeof r.lane[0]); i++) r.lane[i] = (value); return r; }
PRIMITIVE int clamped(int x, int low, int high) { return x < low ? low : x > high ? high : x; }

PRIMITIVE vec v_load(const void *p) { vec r; memcpy(&r, p, 16); return r; }
PRIMITIVE void v_store(void *p, vec a) { memcpy(p, &a, 16); }
PRIMITIVE vec v_splat8(int x) EACH(u8, x)
PRIMITIVE vec v_splat16(int x) EACH(i16, x)
PRIMITIVE vec splat32(int32_t x) EACH(i32, x)
PRIMITIVE vec v_load_table(const void *p) { return v_load(p); }
PRIMITIVE vec v_load_groups(const uint8_t *p, const int32_t *starts) { return v_load(p + starts[0]); }

PRIMITIVE vec v_and(vec a, vec b) EACH(u8, a.u8[i] & b.u8[i])
PRIMITIVE vec v_or(vec a, vec b) EACH(u8, a.u8[i] | b.u8[i])
PRIMITIVE vec v_xor(vec a, vec b) EACH(u8, a.u8[i] ^ b.u8[i])
PRIMITIVE vec v_and_not(vec a, vec b) EACH(u8, a.u8[i] & ~b.u8[i])
PRIMITIVE vec v_select(vec mask, vec a, vec b) { return v_or(v_and(a, mask), v_and_not(b, mask)); }
PRIMITIVE int v_any(vec mask) { return (mask.i32[0] | mask.i32[1] | mask.i32[2] | mask.i32[3]) != 0; }
PRIMITIVE vec v_add8(vec a, vec b) EACH(u8, a.u8[i] + b.u8[i])
PRIMITIVE vec v_sub8(vec a, vec b) EACH(u8, a.u8[i] - b.u8[i])
PRIMITIVE vec v_min_u8(vec a, vec b) EACH(u8, a.u8[i] < b.u8[i] ? a.u8[i] : b.u8[i])
PRIMITIVE vec v_max_u8(vec a, vec b) EACH(u8, a.u8[i] > b.u8[i] ? a.u8[i] : b.u8[i])
PRIMITIVE vec v_mean_u8(vec a, vec b) EACH(u8, (a.u8[i] + b.u8[i] + 1) >> 1)
PRIMITIVE vec v_add_saturated_u8(vec a, vec b) { return v_add8(a, v_min_u8(b, v_xor(a, v_splat8(255)))); }
PRIMITIVE vec v_sub_saturated_u8(vec a, vec b) { return v_sub8(a, v_min_u8(a, b)); }
PRIMITIVE vec v_distance_u8(vec a, vec b) { return v_sub8(v_max_u8(a, b), v_min_u8(a, b)); }
PRIMITIVE vec v_equal8(vec a, vec b) EACH(i8, -(a.u8[i] == b.u8[i]))
PRIMITIVE vec v_at_least_u8(vec a, vec b) EACH(i8, -(a.u8[i] >= b.u8[i]))
PRIMITIVE vec v_greater_i8(vec a, vec b) EACH(i8, -(a.i8[i] > b.i8[i]))
PRIMITIVE vec v_quarter_u8(vec a) EACH(u8, a.u8[i] >> 2)
PRIMITIVE vec v_push_bit(vec bits, vec mask) { return v_sub8(v_add8(bits, bits), mask); }
PRIMITIVE vec v_lookup(vec table, vec index) EACH(u8, table.u8[index.u8[i] & 15])
PRIMITIVE vec v_add16(vec a, vec b) EACH(i16, a.i16[i] + b.i16[i])
PRIMITIVE vec v_sub16(vec a, vec b) EACH(i16, a.i16[i] - b.i16[i])
PRIMITIVE vec v_add_saturated_i16(vec a, vec b) EACH(i16, clamped(a.i16[i] + b.i16[i], -32768, 32767))
PRIMITIVE vec v_greater_i16(vec a, vec b) EACH(i16, -(a.i16[i] > b.i16[i]))
PRIMITIVE vec v_min_i16(vec a, vec b) EACH(i16, a.i16[i] < b.i16[i] ? a.i16[i] : b.i16[i])
PRIMITIVE vec v_max_i16(vec a, vec b) EACH(i16, a.i16[i] > b.i16[i] ? a.i16[i] : b.i16[i])
PRIMITIVE vec v_scale_i16(vec a, vec b) EACH(i16, (a.i16[i] * b.i16[i] + 16384) >> 15)
PRIMITIVE vec v_shift_left16(vec a, int n) EACH(i16, (uint16_t)a.i16[i] << n)
PRIMITIVE vec v_widen_low_i8(vec a) EACH(i16, a.i8[i])
PRIMITIVE vec v_widen_high_i8(vec a) EACH(i16, a.i8[i + 8])
PRIMITIVE vec v_narrow_u8(vec a, vec b) EACH(u8, clamped((i < 8 ? a : b).i16[i % 8], 0, 255))
PRIMITIVE vec v_narrow_i16(vec a, vec b) EACH(i16, clamped((i < 4 ? a : b).i32[i % 4], -32768, 32767))
PRIMITIVE vec v_sum_pairs(vec a) EACH(i16, a.u8[2 * i] + a.u8[2 * i + 1])
PRIMITIVE vec v_dot_pairs(vec a, vec b) EACH(i16, a.u8[2 * i] * b.u8[2 * i] + a.u8[2 * i + 1] * b.u8[2 * i + 1])
PRIMITIVE int sum_of_four(const uint8_t *p) { return p[0] + p[1] + p[2] + p[3]; }
PRIMITIVE vec v_sum_quads(vec a, vec b) EACH(i16, sum_of_four(i < 4 ? a.u8 + 4 * i : b.u8 + 4 * i - 16))
PRIMITIVE int dot_of_four(const int8_t *p, const int8_t *q) { return p[0] * q[0] + p[1] * q[1] + p[2] * q[2] + p[3] * q[3]; }
PRIMITIVE vec dot_quads(vec sums, vec a, vec weights) EACH(i32, sums.i32[i] + dot_of_four(a.i8 + 4 * i, weights.i8 + 4 * i))
PRIMITIVE vec v_shift_each_i32(vec a, vec n) EACH(i32, a.i32[i] >> -n.i32[i])
PRIMITIVE vec v_load_widened(const uint8_t *p) EACH(i16, p[i])
PRIMITIVE void v_store_narrowed(uint8_t *p, vec a, int count) { for (int i = 0; i < 8; i++) p[i] = clamped(a.i16[i], 0, 127); }
PRIMITIVE void v_add_products(vec *sums, vec a, vec b, vec wa, vec wb) {
    for (int half = 0; half < 2; half++)
        for (int i = 0, at = 8 * half; i < 8; i++, at++) sums[half].i16[i] += a.u8[at] * wa.i8[at] + b.u8[at] * wb.i8[at];
}
PRIMITIVE vec v_blend(vec a, vec b, int weight) EACH(u8, (uint16_t)(a.u8[i] * (64 - weight) + b.u8[i] * weight + 32) >> 6)
PRIMITIVE vec v_mix(vec a, vec b, vec c, int wa, int wb, int wc) EACH(u8, (uint16_t)(a.u8[i] * wa + b.u8[i] * wb + c.u8[i] * wc + 64) >> 7)
PRIMITIVE vec load_every(const uint8_t *p, int step) EACH(u8, p[i * step])
PRIMITIVE void v_load_triples(const uint8_t *p, vec *out) { for (int i = 0; i < 3; i++) out[i] = load_every(p + i, 3); }
PRIMITIVE void v_load_three_of_four(const uint8_t *p, vec *out) { for (int i = 0; i < 3; i++) out[i] = load_every(p + i, 4); }
#endif

#if !defined(BACK_END_DOTPROD)
#define QUADS_LOADED 2
#endif

#if defined(BACK_END_AVX512) || defined(BACK_END_AVX2)
PRIMITIVE vec v_shift_each_i32(vec a, vec n) { return shift_each(a, sub32(splat32(0), n)); }
PRIMITIVE void v_order_factors(vec *weights) {
    vec low = weave_low(weights[0], weights[1]);
    weights[1] = weave_high(weights[0], weights[1]);
    weights[0] = low;
}
PRIMITIVE void v_add_products(vec *sums, vec a, vec b, vec wa, vec wb) {
    sums[0] = v_add16(sums[0], v_dot_pairs(weave_low(a, b), wa));
    sums[1] = v_add16(sums[1], v_dot_pairs(weave_high(a, b), wb));
}
#else
PRIMITIVE void v_order_factors(vec *weights) {}
PRIMITIVE void v_order_products(vec *sums) {}
#endif

#if !defined(BACK_END_NEON) && !defined(BACK_END_DOTPROD)
PRIMITIVE vec v_order_quads(vec a) { return a; }
PRIMITIVE vec load_quad(const void *p) { int32_t x; memcpy(&x, p, 4); return splat32(x); }
PRIMITIVE vec v_dot_quad(vec sums, const uint8_t *p, int quad, vec weights) { return dot_quads(sums, load_quad(p + 4 * quad), weights); }
PRIMITIVE vec v_ramp(vec a) {
    vec level = v_shift_left16(v_min_i16(v_max_i16(a, v_splat16(-128)), v_splat16(128)), 7);
    return v_add16(level, v_splat16(16383));
}
#endif

#if defined(BACK_END_AVX2) || defined(BACK_END_PORTABLE)
PRIMITIVE vec v_order_pairs(vec a) { return a; }
PRIMITIVE vec v_blend_pairs(vec a, vec b, vec wa, vec wb) {
    return v_narrow_u8(v_scale_i16(v_dot_pairs(a, wa), v_splat16(512)), v_scale_i16(v_dot_pairs(b, wb), v_splat16(512)));
}
#endif

/* What else differs between CPUs and systems: atomic counters, the clock, and which back end can run. */
#if defined(_MSC_VER)
PRIMITIVE int32_t counter_read(int32_t *p) { return _InterlockedOr((long *)p, 0); }
PRIMITIVE int32_t counter_add(int32_t *p, int32_t n) { return _InterlockedExchangeAdd((long *)p, n); }
PRIMITIVE int counter_replace(int32_t *p, int32_t old, int32_t n) { return _InterlockedCompareExchange((long *)p, n, old) == old; }
PRIMITIVE void yield_core(void) { SwitchToThread(); }
PRIMITIVE void prefetch(const void *p) { PreFetchCacheLine(PF_TEMPORAL_LEVEL_1, p); }
PRIMITIVE double clock_seconds(void) {
    LARGE_INTEGER now, rate;
    QueryPerformanceCounter(&now);
    QueryPerformanceFrequency(&rate);
    return (double)now.QuadPart / rate.QuadPart;
}
#else
PRIMITIVE int32_t counter_read(int32_t *p) { return __atomic_load_n(p, __ATOMIC_SEQ_CST); }
PRIMITIVE int32_t counter_add(int32_t *p, int32_t n) { return __atomic_fetch_add(p, n, __ATOMIC_SEQ_CST); }
PRIMITIVE int counter_replace(int32_t *p, int32_t old, int32_t n) { return __sync_bool_compare_and_swap(p, old, n); }
PRIMITIVE void yield_core(void) { sched_yield(); }
PRIMITIVE void prefetch(const void *p) { __builtin_prefetch(p); }
PRIMITIVE double clock_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}
#endif

#if defined(_M_X64)
PRIMITIVE const char *cpu_vector_back_ends(void) { return IsProcessorFeaturePresent(40 /* AVX2 */) ? "avx2" : ""; }
#elif defined(__x86_64__)
PRIMITIVE const char *cpu_vector_back_ends(void) {
    int vnni = __builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
    return vnni ? "avx512 avx2" : __builtin_cpu_supports("avx2") ? "avx2" : "";
}
#elif defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
PRIMITIVE const char *cpu_vector_back_ends(void) { return getauxval(AT_HWCAP) & 1 << 20 /* ASIMDDP */ ? "dotprod neon" : "neon"; }
#elif defined(__aarch64__) && defined(__APPLE__)
PRIMITIVE const char *cpu_vector_back_ends(void) { return "dotprod neon"; }
#elif defined(__aarch64__) || defined(_M_ARM64)
PRIMITIVE const char *cpu_vector_back_ends(void) { return "neon"; }
#elif defined(__arm__) && defined(__linux__)
#include <sys/auxv.h>
#define NEON_AND_VFPV4 (1 << 12 | 1 << 16)
PRIMITIVE const char *cpu_vector_back_ends(void) { return (getauxval(AT_HWCAP) & NEON_AND_VFPV4) == NEON_AND_VFPV4 ? "neon" : ""; }
#else
PRIMITIVE const char *cpu_vector_back_ends(void) { return ""; }
#endif

#endif
