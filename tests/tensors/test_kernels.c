/* Every instruction set that runs here, against plain loops in long double. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "chance.h"
#include "support.h"
#include "tensors/kernels/difference.h"
#include "tensors/kernels/summary.h"

static const char *const set_names[] = {"portable", "avx2", "avx512"};
static const size_t lengths[] = {0, 1, 7, 8, 9, 1023, 1024, 1025, 2600};

static void assert_close(double actual, long double expected, long double scale) {
    if (isfinite((double)expected))
        assert_near(actual, (double)expected, (double)(1e-11L * fabsl(scale)));
    else
        assert_true(isnan(expected) ? isnan(actual) : actual == (double)expected);
}

/* At an odd address. Any bits if `wild`, and otherwise finite values. */
static char *draw(sc_arena *arena, sc_random *random, sc_dtype dtype, size_t count, bool wild) {
    static const double special[] = {NAN, INFINITY, -INFINITY, 0, -0.0};
    size_t width = sc_dtypes[dtype].bytes;
    char *data = (char *)sc_arena_alloc(arena, count * width + 1, 1) + 1;
    for (size_t i = 0; i < count; i++)
        do {
            uint64_t bits = sc_random_next(random);
            double wide = bits % 16 ? normal(random) : special[(bits >> 8) % SC_COUNT(special)];
            float narrow = (float)wide;
            const void *from = dtype == SC_DTYPE_FLOAT64 ? (const void *)&wide : (const void *)&bits;
            memcpy(data + i * width, dtype == SC_DTYPE_FLOAT32 && bits % 4 == 0 ? (const void *)&narrow : from, width);
        } while (!wild && !isfinite(sc_scalar_number(sc_scalar_at(dtype, data, i))));
    return data;
}

static long double value_at(sc_dtype dtype, const void *data, size_t index) {
    return sc_scalar_number(sc_scalar_at(dtype, data, index));
}

static void check_summary(const sc_simd *simd, sc_dtype dtype, const char *data, size_t count, size_t cut) {
    sc_tensor_summary found = {.simd = simd};
    sc_tensor_summary_add(&found, dtype, data, cut);
    sc_tensor_summary_add(&found, dtype, data + cut * sc_dtypes[dtype].bytes, count - cut);
    size_t finite = 0, nans = 0, above = 0, zeros = 0, first_nan = count, first_nonfinite = count;
    long double sum = 0, squares = 0, deviations = 0, least = NAN, most = NAN;
    for (size_t i = count; i--;) {
        long double x = value_at(dtype, data, i);
        nans += isnan(x) != 0, above += x == INFINITY, zeros += x == 0;
        first_nan = isnan(x) ? i : first_nan;
        first_nonfinite = isfinite(x) ? first_nonfinite : i;
        if (isfinite(x))
            finite++, sum += x, squares += x * x, least = fminl(least, x), most = fmaxl(most, x);
    }
    long double mean = finite ? sum / finite : NAN;
    for (size_t i = 0; i < count; i++) {
        long double gap = value_at(dtype, data, i) - mean;
        deviations += isfinite(gap) ? gap * gap : 0;
    }
    long double norm = finite ? sqrtl(squares) : NAN, spread = finite ? sqrtl(deviations / finite) : NAN;
    assert_int_equal(found.count, count);
    assert_int_equal(found.finite_count, finite);
    assert_int_equal(found.nan_count, nans);
    assert_int_equal(found.pos_inf_count, above);
    assert_int_equal(found.neg_inf_count, count - finite - nans - above);
    assert_int_equal(found.zero_count, zeros);
    assert_close(found.minimum, least, 0);
    assert_close(found.maximum, most, 0);
    assert_close(found.mean, mean, norm);
    assert_close(found.std, spread, spread);
    assert_close(found.l2_norm, norm, norm);
    assert_int_equal(sc_tensor_find_nonfinite(dtype, data, count, true), first_nan);
    assert_int_equal(sc_tensor_find_nonfinite(dtype, data, count, false), first_nonfinite);
}

static bool should_pass(const sc_tensor_difference *d, sc_scalar a, sc_scalar b) {
    double r = sc_scalar_number(a), c = sc_scalar_number(b);
    if (!sc_dtype_is_float(a.dtype) && !sc_dtype_is_float(b.dtype))
        return sc_scalar_integer(a) == sc_scalar_integer(b);
    if (isnan(r) && isnan(c) && d->tolerance.equal_nan)
        return true;
    if (d->tolerance.exact && a.dtype == b.dtype)
        return memcmp(a.bytes, b.bytes, sizeof a.bytes) == 0;
    volatile double slack = d->tolerance.rtol * fabs(r);
    return isfinite(r) && isfinite(c) ? fabs(r - c) <= d->tolerance.atol + slack : r == c;
}

static void check_difference(sc_tensor_difference found, const char *a, const char *b, size_t count, size_t cut) {
    sc_dtype first = found.reference_dtype, second = found.candidate_dtype;
    sc_tensor_difference_add(&found, a, b, cut);
    sc_tensor_difference_add(&found, a + cut * sc_dtypes[first].bytes, b + cut * sc_dtypes[second].bytes, count - cut);
    size_t bad = 0, bad_nonfinite = 0, first_bad = 0, finite = 0;
    long double largest = 0, relative = 0, sum = 0, squares = 0, a_squares = 0, b_squares = 0;
    for (size_t i = count; i--;) {
        sc_scalar x = sc_scalar_at(first, a, i), y = sc_scalar_at(second, b, i);
        long double r = sc_scalar_number(x), c = sc_scalar_number(y), error = fabsl(r - c);
        if (!sc_dtype_is_float(first) && !sc_dtype_is_float(second))
            error = fabsl((long double)(sc_scalar_integer(x) - sc_scalar_integer(y)));
        if (!should_pass(&found, x, y))
            bad++, bad_nonfinite += !isfinite(error), first_bad = i;
        if (!isfinite(error))
            continue;
        finite++, sum += error, squares += error * error, a_squares += r * r, b_squares += c * c;
        largest = fmaxl(largest, error);
        relative = fmaxl(relative, error == 0 ? 0 : error / fabsl(r));
    }
    assert_int_equal(found.count, count);
    assert_int_equal(found.mismatch_count, bad);
    assert_int_equal(found.nonfinite_count, count - finite);
    assert_int_equal(found.nonfinite_mismatch_count, bad_nonfinite);
    if (bad) {
        assert_int_equal(found.first_mismatch, first_bad);
        assert_memory_equal(found.candidate_value.bytes, b + first_bad * sc_dtypes[second].bytes,
                            sc_dtypes[second].bytes);
    }
    assert_close(found.max_abs_error, largest, largest);
    assert_close(found.max_relative_error, relative, relative);
    assert_close(found.mean_abs_error, finite ? sum / finite : 0, largest);
    assert_close(found.error_l2, sqrtl(squares), sqrtl(squares));
    assert_close(found.reference_l2, sqrtl(a_squares), sqrtl(a_squares));
    assert_close(found.candidate_l2, sqrtl(b_squares), sqrtl(b_squares));
}

static void check_dtype(sc_arena *arena, sc_random *random, const sc_simd *simd, sc_dtype dtype, size_t count,
                        bool wild) {
    size_t width = sc_dtypes[dtype].bytes, cut = wild ? sc_random_next(random) % (count + 1) : 0;
    sc_dtype other = (sc_dtype)(sc_random_next(random) % SC_DTYPE_COUNT);
    char *data = draw(arena, random, dtype, count, wild), *near = draw(arena, random, dtype, count, wild);
    for (size_t i = 0; i < count; i++) {
        uint64_t chance = sc_random_next(random) % 64;
        if (chance)
            memcpy(near + i * width, data + i * width, width);
        if (chance == 1)
            near[i * width] ^= 1;
    }
    check_summary(simd, dtype, data, count, cut);
    sc_tolerance tolerance = {-1, -1, .equal_nan = sc_random_next(random) % 2};
    for (int exact = 0; exact < 2; exact++) {
        tolerance.exact = exact;
        sc_tensor_difference same = sc_tensor_difference_start(dtype, dtype, tolerance);
        sc_tensor_difference mixed = sc_tensor_difference_start(dtype, other, tolerance);
        same.simd = mixed.simd = simd;
        check_difference(same, data, near, count, cut);
        check_difference(mixed, data, draw(arena, random, other, count, wild), count, cut);
    }
}

static void every_set_agrees_with_plain_loops(void **state) {
    sc_random random = {1};
    assert_non_null(sc_simd_find("portable"));
    for (size_t set = 0; set < SC_COUNT(set_names); set++) {
        const sc_simd *simd = sc_simd_find(set_names[set]);
        if (!simd)
            print_message("This processor cannot run %s.\n", set_names[set]);
        for (sc_dtype dtype = 0; simd && dtype < SC_DTYPE_COUNT; dtype++)
            for (size_t i = 0; i < 2 * SC_COUNT(lengths); i++)
                check_dtype(*state, &random, simd, dtype, lengths[i / 2], i % 2);
    }
}

static double pick(sc_random *random, const double *values, size_t count) {
    return values[sc_random_next(random) % count];
}

/* Finite halves from a band of any width, and beside them the same, neighbours, multiples, zeros or strangers. Narrow
 * bands make ties; wide ones make differences that float32 cannot hold. */
static void draw_halves(sc_random *random, sc_dtype dtype, size_t count, uint16_t *a, uint16_t *b) {
    uint64_t end = dtype == SC_DTYPE_FLOAT16 ? 0x7C00 : 0x7F80, binade = dtype == SC_DTYPE_FLOAT16 ? 0x400 : 0x80;
    uint64_t lowest = sc_random_next(random) % (sc_random_next(random) % 3 ? end : 4 * binade);
    uint64_t band = 1 + sc_random_next(random) % (2U << sc_random_next(random) % 14);
    uint64_t steps = 1 + sc_random_next(random) % (1U << sc_random_next(random) % 12);
    uint64_t usual = sc_random_next(random) % 8, rarity = 1U << sc_random_next(random) % 16;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = (lowest + sc_random_next(random) % band) % end, sign = sc_random_next(random) & 0x8000;
        uint64_t step = sc_random_next(random) % (steps + 1), any = sc_random_next(random);
        uint64_t others[] = {size,
                             (size + step) % end,
                             size > step ? size - step : 0,
                             (size + binade) % end,
                             size > binade ? size - binade : 0,
                             0,
                             (lowest + any % band) % end | 0x8000,
                             step | 0x8000};
        a[i] = (uint16_t)(size ^ sign);
        b[i] = (uint16_t)(others[sc_random_next(random) % rarity ? usual : any >> 61] ^ sign);
    }
    if (sc_random_next(random) % 8 == 0)
        a[sc_random_next(random) % count] = (uint16_t)pick(random, (double[]){0, 0x8000, 1, (double)end, 0x7FFF}, 5);
}

/* At times the tolerance is one pair's error, or a hair less. */
static sc_tolerance draw_tolerance(sc_random *random, double r, double c) {
    double error = isfinite(c - r) ? fabs(c - r) : 1, relative = isfinite(error / r) ? fabs(error / r) : 1;
    double hair = 1 - 0x1p-40;
    double rtols[] = {-1, -1, 0, 0, 0x1p-7, 1e-2, 1, 1e-300, 1e300, relative, relative * hair};
    double atols[] = {-1, -1, 0, 0, 0, 1e-40, 1e-300, 1e300, error, error * hair};
    double rtol = pick(random, rtols, SC_COUNT(rtols));
    return (sc_tolerance){rtol, pick(random, atols, SC_COUNT(atols))};
}

static void check_halves(sc_arena *arena, const sc_simd *simd, int rounds) {
    enum { COUNT = 3 * SC_SIMD_BLOCK };
    uint16_t *a = SC_NEW_ARRAY(arena, uint16_t, COUNT), *b = SC_NEW_ARRAY(arena, uint16_t, COUNT);
    sc_random random = {2};
    for (int round = 0; round < rounds; round++) {
        sc_dtype dtype = round % 2 ? SC_DTYPE_FLOAT16 : SC_DTYPE_BFLOAT16;
        draw_halves(&random, dtype, COUNT, a, b);
        sc_tolerance tolerance = draw_tolerance(&random, (double)value_at(dtype, a, 0), (double)value_at(dtype, b, 0));
        sc_tensor_difference quick = sc_tensor_difference_start(dtype, dtype, tolerance), plain = quick;
        quick.simd = simd;
        plain.simd = sc_simd_find("portable");
        /* In short pieces, a new maximum is seldom found only because another one is near. */
        size_t piece = (size_t)pick(&random, (double[]){16, 48, 96, 128, 192, COUNT}, 6);
        for (size_t at = 0; at < COUNT; at += piece) {
            sc_tensor_difference_add(&quick, a + at, b + at, piece);
            sc_tensor_difference_add(&plain, a + at, b + at, piece);
            assert_true(quick.max_abs_error == plain.max_abs_error);
            assert_true(quick.max_relative_error == plain.max_relative_error);
        }
        assert_int_equal(quick.mismatch_count, plain.mismatch_count);
        assert_int_equal(quick.first_mismatch, plain.first_mismatch);
        assert_int_equal(quick.nonfinite_count, plain.nonfinite_count);
        assert_int_equal(quick.nonfinite_mismatch_count, plain.nonfinite_mismatch_count);
        assert_close(quick.mean_abs_error, plain.mean_abs_error, plain.mean_abs_error);
        assert_close(quick.error_l2, plain.error_l2, plain.error_l2);
        assert_close(quick.reference_l2, plain.reference_l2, plain.reference_l2);
        assert_close(quick.candidate_l2, plain.candidate_l2, plain.candidate_l2);
    }
}

static void halves_give_exactly_what_float64_does(void **state) {
    for (size_t set = 0; set < SC_COUNT(set_names); set++) {
        const sc_simd *simd = sc_simd_find(set_names[set]);
        if (!simd || !simd->compare_halves)
            continue;
        check_halves(*state, simd, 2000);
#ifdef __x86_64__
        unsigned before = __builtin_ia32_stmxcsr();
        __builtin_ia32_ldmxcsr(before | 0x8040); /* as torch.set_flush_denormal does */
        check_halves(*state, simd, 2000);
        __builtin_ia32_ldmxcsr(before);
#endif
    }
}

/* m / (2m + 1) grows by about a part in 2^21, which is nearly as little as a float16's relative error can. */
static void the_least_rise_of_a_relative_error_is_seen(void **state) {
    (void)state;
    sc_tensor_difference found = sc_tensor_difference_start(SC_DTYPE_FLOAT16, SC_DTYPE_FLOAT16, SC_TOLERANCE_DEFAULT);
    for (int m = 512; m < 1023; m++) {
        uint16_t a[16] = {(uint16_t)(0x6400 + (2 * m + 1 - 1024))}, b[16] = {(uint16_t)(0x6000 + 2 * (m + 1 - 512))};
        sc_tensor_difference_add(&found, a, b, SC_COUNT(a));
        assert_true(found.max_relative_error == m / (2.0 * m + 1));
    }
}

static void every_set_widens_every_half(void **state) {
    enum { COUNT = 1 << 16 };
    uint16_t *halves = SC_NEW_ARRAY(*state, uint16_t, COUNT);
    double *plain = SC_NEW_ARRAY(*state, double, COUNT), *quick = SC_NEW_ARRAY(*state, double, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        halves[i] = (uint16_t)i;
    for (sc_dtype dtype = SC_DTYPE_FLOAT16; dtype <= SC_DTYPE_BFLOAT16; dtype++)
        for (size_t set = 0; set < SC_COUNT(set_names); set++) {
            const sc_simd *simd = sc_simd_find(set_names[set]);
            if (!simd)
                continue;
            sc_dtype_widen(dtype, halves, COUNT, plain);
            simd->widen(dtype, halves, COUNT, quick);
            for (size_t i = 0; i < COUNT; i++)
                assert_true(isnan(plain[i]) ? isnan(quick[i])
                                            : plain[i] == quick[i] && !signbit(plain[i]) == !signbit(quick[i]));
        }
}

static void spread_survives_a_large_offset(void **state) {
    enum { COUNT = 100000 };
    double *values = SC_NEW_ARRAY(*state, double, COUNT);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = 1e12 + (i % 2 ? 0.25 : -0.25);
    assert_near(sc_tensor_summarise(&(sc_tensor){SC_DTYPE_FLOAT64, 1, (int64_t[]){COUNT}, values}).std, 0.25, 1e-13);
}

static void overflow_is_neither_a_number_nor_a_match(void **state) {
    (void)state;
    sc_tensor high = {SC_DTYPE_FLOAT64, 1, (int64_t[]){2}, (double[]){1.7e308, -1.7e308}}, low = high;
    low.data = (double[]){-1.7e308, -1.7e308};
    sc_tensor_summary summary = sc_tensor_summarise(&high);
    assert_int_equal(summary.finite_count, 2);
    assert_false(isfinite(summary.l2_norm) || isfinite(summary.std));
    sc_tensor_difference difference = sc_tensor_compare(&high, &low, SC_TOLERANCE_DEFAULT);
    assert_int_equal(difference.mismatch_count, 1);
    assert_int_equal(difference.nonfinite_count, 0);
    assert_true(isinf(difference.max_abs_error));
}

static void scalars_are_told_from_their_neighbours(void **state) {
    (void)state;
    const struct {
        sc_dtype dtype;
        const void *data;
        const char *text;
    } cases[] = {
        {SC_DTYPE_FLOAT32, (float[]){0.1F}, "0.1"},
        {SC_DTYPE_FLOAT32, (float[]){1.0000001F}, "1.0000001"},
        {SC_DTYPE_FLOAT32, (float[]){-INFINITY}, "-inf"},
        {SC_DTYPE_FLOAT64, (double[]){0.1 + 0.2}, "0.30000000000000004"},
        {SC_DTYPE_INT64, (int64_t[]){INT64_MIN}, "-9223372036854775808"},
        {SC_DTYPE_UINT64, (uint64_t[]){UINT64_MAX}, "18446744073709551615"},
        {SC_DTYPE_BOOL, (uint8_t[]){2}, "true"},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        sc_scalar_text said = sc_scalar_say(sc_scalar_at(cases[i].dtype, cases[i].data, 0));
        assert_string_equal(said.text, cases[i].text);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(every_set_agrees_with_plain_loops),
        ARENA_TEST(every_set_widens_every_half),
        ARENA_TEST(spread_survives_a_large_offset),
        ARENA_TEST(overflow_is_neither_a_number_nor_a_match),
        ARENA_TEST(scalars_are_told_from_their_neighbours),
        ARENA_TEST(halves_give_exactly_what_float64_does),
        ARENA_TEST(the_least_rise_of_a_relative_error_is_seen),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
