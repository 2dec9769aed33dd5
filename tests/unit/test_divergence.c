#include <math.h>
#include <string.h>

#include "proof/divergence_pairs.h"
#include "recorder/divergence_writer.h"
#include "stats/random.h"
#include "support.h"

enum { COUNT = 100003 };

static float *noise(sc_arena *arena, uint64_t seed) {
    float *values = SC_NEW_ARRAY(arena, float, COUNT);
    sc_random random = {seed};
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (float)(sc_random_next(&random) >> 40) * 0x1p-23f - 1;
    return values;
}

static sc_observed_values summarise(const void *data, sc_dtype dtype, uint64_t count) {
    sc_observed_values values;
    float unused;
    sc_observed_summarise(&(sc_observed_tensor){data, dtype, count, 1}, &values, &unused, 0);
    return values;
}

static sc_error_sums sums_of(const float *a, const float *b) {
    sc_observed_values x = summarise(a, SC_DTYPE_FLOAT32, COUNT), y = summarise(b, SC_DTYPE_FLOAT32, COUNT);
    return sc_error_sums_of(x.sketch, y.sketch);
}

static void one_changed_bit_is_found_and_sized(void **state) {
    float *a = noise(*state, 1), *b = noise(*state, 1);
    for (size_t i = COUNT - 1; i > 9973; i -= 9973) {
        b[i] = nextafterf(a[i], 2);
        assert_true(summarise(a, SC_DTYPE_FLOAT32, COUNT).digest != summarise(b, SC_DTYPE_FLOAT32, COUNT).digest);
        assert_true(fabs(sqrt(sums_of(a, b).dd) / (b[i] - a[i]) - 1) < 0.01);
        b[i] = a[i];
    }
}

static void a_digest_is_of_values_and_their_order(void **state) {
    (void)state;
    const float narrow[] = {1.5f, -0.0f, NAN, -INFINITY};
    const double wide[] = {1.5, 0.0, -NAN, -INFINITY}, swapped[] = {0.0, 1.5, NAN, -INFINITY};
    sc_observed_values values = summarise(narrow, SC_DTYPE_FLOAT32, 4);
    assert_true(values.digest == summarise(wide, SC_DTYPE_FLOAT64, 4).digest);
    assert_true(values.digest != summarise(swapped, SC_DTYPE_FLOAT64, 4).digest);
    assert_true(values.nans == 1 && values.infinities == 1 && values.squares == 2.25);
}

static void sketches_tell_noise_from_a_change_of_scale(void **state) {
    for (uint64_t seed = 0; seed < 20; seed++) {
        float *a = noise(*state, seed), *b = noise(*state, 100 + seed);
        sc_error_sums sums = sums_of(a, b);
        assert_true(isnan(sc_error_scale(&sums)));
        for (size_t i = 0; i < COUNT; i++)
            b[i] = a[i] + 0.01f * b[i];
        sums = sums_of(a, b);
        assert_true(isnan(sc_error_scale(&sums)));
        assert_true(fabs(sqrt(sums.dd / (COUNT / 3.0)) / 0.01 - 1) < 0.4);
        for (size_t i = 0; i < COUNT; i++)
            b[i] = a[i] * 1.001f;
        sums = sums_of(a, b);
        assert_true(fabs(sc_error_scale(&sums) - 1.001) < 1e-6);
    }
}

static void a_full_sample_takes_each_value_once(void **state) {
    (void)state;
    int32_t numbers[60];
    for (int count = 0; count <= 60; count++) {
        float samples[60];
        uint64_t seen = 0;
        for (int i = 0; i < count; i++)
            numbers[i] = i;
        sc_observed_summarise(&(sc_observed_tensor){numbers, SC_DTYPE_INT32, (uint64_t)count, 1},
                              &(sc_observed_values){0}, samples, (size_t)count);
        for (int i = 0; i < count; i++)
            seen |= (uint64_t)1 << (int)samples[i];
        assert_true(seen == ((uint64_t)1 << count) - 1);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(one_changed_bit_is_found_and_sized),
        ARENA_TEST(a_digest_is_of_values_and_their_order),
        ARENA_TEST(sketches_tell_noise_from_a_change_of_scale),
        ARENA_TEST(a_full_sample_takes_each_value_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
