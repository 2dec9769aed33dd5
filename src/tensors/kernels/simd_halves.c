/* Compares 16-bit floats with AVX2, where the loop of simd_loops.h is bound by arithmetic and not by memory.
 *
 * The sums and the largest error are still found in float64. Verdicts, and whether any relative error beats the largest
 * so far, are found in float32, eight pairs at a time and without a division. Where float32 leaves a doubt, float64
 * decides, so the results are those of simd_loops.h.
 *
 * Floats go to float64 through a buffer, because widening from memory takes half the time that it does from a register.
 */
#include "tensors/kernels/simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <math.h>

#define TARGET __attribute__((target("avx2,fma,f16c,popcnt")))
#define LOOP TARGET static inline __attribute__((always_inline))

enum { LANES = 8, WIDE_LANES = 4, STRIDE = 2 * LANES, HALF_BYTES = 2, AHEAD_BYTES = 2048 };

/* The sums run so many elements behind the verdicts, so that they never wait for the buffer, and the reference is read
 * as many ahead. Two large tensors often lie so that their lines evict each other from AMD's first cache, and reading
 * both at one index then takes a quarter longer. */
enum { LAG = 64 };

/* Tolerances are raised by more than float32 can round off. An error up to so many floats below is in doubt. */
static const double raised = 1 + 0x1p-21;
enum { DOUBTFUL_FLOATS = 32 };

/* Within these, no step in float32 overflows, and one that underflows does not matter. */
static const double largest = 0x1p60, least_atol = 0x1p-100;
enum { LEAST_BFLOAT16_BITS = (127 - 60) << 7 };

/* A block in float32. The pairs are not in their order. */
typedef struct {
    _Alignas(__m256) float reference[SC_SIMD_BLOCK], candidate[SC_SIMD_BLOCK];
} pairs;

typedef struct {
    __m256 rtol, atol, relative;
    __m256 beyond_relative; /* negative once a relative error has been above `relative` */
    __m256i least_room;     /* of an error below its tolerance, in floats */
    size_t mismatches;
} verdicts;

typedef struct {
    __m256d max_abs, sum_abs, error_squares, reference_squares, candidate_squares;
} sums;

/* One of the two vectors that the next STRIDE elements make. */
LOOP __m256 load(sc_dtype dtype, const char *at, size_t part) {
    if (dtype == SC_DTYPE_FLOAT16)
        return _mm256_cvtph_ps(_mm_loadu_si128((const __m128i_u *)at + part));
    __m256i both = _mm256_loadu_si256((const __m256i_u *)at);
    return (__m256)(part ? _mm256_and_si256(both, _mm256_set1_epi32(~0xFFFF)) : _mm256_slli_epi32(both, 16));
}

LOOP __m256 magnitude(__m256 x) {
    return _mm256_andnot_ps(_mm256_set1_ps(-0.0F), x);
}

LOOP __m256d widen(const float *at) {
    return _mm256_cvtps_pd(_mm_load_ps(at));
}

LOOP __m256d wide_magnitude(__m256d x) {
    return _mm256_andnot_pd(_mm256_set1_pd(-0.0), x);
}

LOOP double larger(double a, double b) {
    return a > b ? a : b;
}

LOOP void fetch_ahead(const char *at) {
    __builtin_prefetch((const void *)((uintptr_t)at + AHEAD_BYTES));
}

/* Each of these three takes the STRIDE pairs from `at`. */
LOOP void keep_reference(sc_dtype dtype, const char *reference, size_t at, pairs *block) {
    fetch_ahead(reference + at * HALF_BYTES);
    __m256 first = load(dtype, reference + at * HALF_BYTES, 0), second = load(dtype, reference + at * HALF_BYTES, 1);
    _mm256_store_ps(block->reference + at, first);
    _mm256_store_ps(block->reference + at + LANES, second);
}

LOOP void judge(sc_dtype dtype, const char *candidate, size_t at, pairs *block, verdicts *v) {
    fetch_ahead(candidate + at * HALF_BYTES);
    __m256i room[2];
#pragma GCC unroll 2
    for (size_t part = 0; part < 2; part++) {
        __m256 r = _mm256_load_ps(block->reference + at + part * LANES),
               c = load(dtype, candidate + at * HALF_BYTES, part);
        _mm256_store_ps(block->candidate + at + part * LANES, c);
        __m256 size = magnitude(r), error = magnitude(c - r);
        v->beyond_relative = _mm256_or_ps(v->beyond_relative, _mm256_fmsub_ps(size, v->relative, error));
        /* The bits of positive floats count them in order. */
        room[part] = _mm256_sub_epi32((__m256i)_mm256_fmadd_ps(size, v->rtol, v->atol), (__m256i)error);
    }
    /* This saturates, so the signs and the small numbers stay. */
    __m256i rooms = _mm256_packs_epi32(room[0], room[1]);
    v->least_room = _mm256_min_epu16(v->least_room, rooms);
    v->mismatches += (size_t)__builtin_popcount((unsigned)_mm256_movemask_epi8(rooms) & 0xAAAAAAAAU);
}

LOOP void add_up(const pairs *block, size_t at, sums *s) {
#pragma GCC unroll 4
    for (size_t part = 0; part < STRIDE / WIDE_LANES; part++) {
        __m256d r = widen(block->reference + at + part * WIDE_LANES);
        __m256d c = widen(block->candidate + at + part * WIDE_LANES);
        __m256d error = wide_magnitude(c - r);
        s->max_abs = _mm256_max_pd(error, s->max_abs);
        s->sum_abs += error;
        s->error_squares += error * error;
        s->reference_squares += r * r;
        s->candidate_squares += c * c;
    }
}

LOOP void go_through(sc_dtype dtype, const char *reference, const char *candidate, size_t count, pairs *block,
                     verdicts *v, sums *s) {
    size_t lag = count < LAG ? count : LAG, first = count < 2 * lag ? count : 2 * lag;
    for (size_t at = 0; at < first; at += STRIDE)
        keep_reference(dtype, reference, at, block);
    for (size_t at = 0; at < lag; at += STRIDE)
        judge(dtype, candidate, at, block, v);
    size_t at = lag;
    for (; at + lag < count; at += STRIDE) {
        keep_reference(dtype, reference, at + LAG, block);
        judge(dtype, candidate, at, block, v);
        add_up(block, at - LAG, s);
    }
    for (; at < count; at += STRIDE) {
        judge(dtype, candidate, at, block, v);
        add_up(block, at - lag, s);
    }
    for (at = count - lag; at < count; at += STRIDE)
        add_up(block, at, s);
}

LOOP double lane_sum(__m256d x) {
    return (x[0] + x[1]) + (x[2] + x[3]);
}

LOOP double lane_maximum(__m256d x) {
    return larger(larger(x[0], x[1]), larger(x[2], x[3]));
}

/* Divides only where an error beats `known`. */
TARGET static double largest_relative(const pairs *block, size_t count, double known) {
    __m256d most = _mm256_set1_pd(known);
    for (size_t at = 0; at < count; at += WIDE_LANES) {
        __m256d r = widen(block->reference + at), size = wide_magnitude(r);
        __m256d error = wide_magnitude(widen(block->candidate + at) - r);
        if (_mm256_movemask_pd(_mm256_fmsub_pd(size, most, error)))
            most = _mm256_set1_pd(lane_maximum(_mm256_max_pd(error / size, most))); /* passes over 0 / 0 */
    }
    return most[0];
}

/* No relative error is above `known` unless, in float32, one is above this. Those up to a half are ratios of 11-bit
 * numbers, which are equal or a part in 2^22 apart. So there the bound can lie just above, and lets the many ties pass.
 */
LOOP float relative_bound(double known) {
    return (float)(known <= 0.5 ? known * (1 + 0x1p-23) : (known < largest ? known : largest) * (1 - 0x1p-21));
}

LOOP bool any_below(__m256i words, int16_t limit) {
    __m256i shortfall = _mm256_subs_epu16(_mm256_set1_epi16(limit), words);
    return !_mm256_testz_si256(shortfall, shortfall);
}

/* Whether a bfloat16 is so near 0, without being 0, that an atol below least_atol might count, or that
 * torch.set_flush_denormal might hide a difference. */
LOOP bool has_tiny(const char *data, size_t count) {
    __m256i least = _mm256_set1_epi16(-1);
    for (size_t i = 0; i < count; i += STRIDE) {
        __m256i size = _mm256_loadu_si256((const __m256i_u *)(data + i * HALF_BYTES)) & _mm256_set1_epi16(INT16_MAX);
        least = _mm256_min_epu16(least, _mm256_sub_epi16(size, _mm256_set1_epi16(1)));
    }
    return any_below(least, LEAST_BFLOAT16_BITS);
}

TARGET bool sc_simd_compare_halves(sc_dtype dtype, const void *reference, const void *candidate, size_t count,
                                   sc_simd_tolerance tolerance, double known_relative, sc_simd_difference *out) {
    if (count % STRIDE || tolerance.atol > largest || tolerance.rtol > largest ||
        (tolerance.rtol > 0 && tolerance.rtol < 1 / largest))
        return false;
    if (dtype == SC_DTYPE_BFLOAT16 && (tolerance.atol < least_atol || _MM_GET_FLUSH_ZERO_MODE()) &&
        (has_tiny(reference, count) || has_tiny(candidate, count)))
        return false;
    pairs block;
    sums s = {0};
    verdicts v = {
        .rtol = _mm256_set1_ps((float)(tolerance.rtol * raised)),
        .atol = _mm256_set1_ps((float)(larger(tolerance.atol, least_atol) * raised)),
        .relative = _mm256_set1_ps(relative_bound(known_relative)),
        .least_room = _mm256_set1_epi16(-1),
    };
    if (dtype == SC_DTYPE_FLOAT16)
        go_through(SC_DTYPE_FLOAT16, reference, candidate, count, &block, &v, &s);
    else
        go_through(SC_DTYPE_BFLOAT16, reference, candidate, count, &block, &v, &s);
    *out = (sc_simd_difference){
        .finite_mismatches = v.mismatches,
        .max_abs = lane_maximum(s.max_abs),
        .sum_abs = lane_sum(s.sum_abs),
        .error_squares = lane_sum(s.error_squares),
        .reference_squares = lane_sum(s.reference_squares),
        .candidate_squares = lane_sum(s.candidate_squares),
    };
    /* A NaN or an infinity fails the second test too. */
    if (any_below(v.least_room, DOUBTFUL_FLOATS) ||
        !(out->reference_squares + out->candidate_squares < largest * largest))
        return false;
    if (_mm256_movemask_ps(v.beyond_relative) && !isinf(known_relative))
        out->max_relative = largest_relative(&block, count, known_relative);
    return true;
}
#endif
