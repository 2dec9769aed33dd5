#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "diverge/differences.h"
#include "recorder/divergence_writer.h"
#include "recorder/output.h"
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

static void a_file_stops_at_its_cap_and_keeps_the_whole_steps(void **state) {
    enum { RECORDS_PER_STEP = 10000, STEPS = 10 };
    sc_arena *arena = *state;
    const char *folder = scratch_folder(arena), *control_path = sc_path_join(arena, folder, "control");
    sc_control *control;
    assert_int_equal(sc_control_create(&control, control_path, NULL), SC_OK);
    snprintf(control->captures, sizeof control->captures, "%s", folder);
    control->window_steps = STEPS;
    assert_int_equal(sc_output_open(control_path, "{}", NULL), SC_OK);

    sc_process *process = sc_process_new(arena, "trainer");
    const char *name = sc_format(arena, "%600s", "longer than the limit"), *texts[] = {name, name, name, "float32"};
    sc_observed_tensor tensor = {noise(arena, 1), SC_DTYPE_FLOAT32, 40, 1};
    for (int64_t step = 1; step <= STEPS; step++) {
        for (int i = 0; i < RECORDS_PER_STEP; i++)
            sc_observed_write(&(sc_observed_record){.at_ns = step, .kind = SC_OBSERVED_OUTPUT}, &tensor, texts);
        *SC_PUSH(arena, &process->steps) = (sc_step){.record.end_ns = step};
        sc_observed_next_step();
    }
    sc_bytes content;
    const char *path = sc_format(arena, "%s/%d" SC_OBSERVED_SUFFIX, folder, (int)getpid());
    assert_int_equal(sc_file_read(arena, path, SC_OBSERVED_MOST_BYTES, &content, NULL), SC_OK);
    sc_observed observed = {.process = process};
    assert_int_equal(sc_observed_parse(arena, content.bytes, content.length, path, &observed, NULL), SC_OK);
    assert_true(observed.is_full);
    assert_in_range(observed.steps, 1, STEPS - 1);
    assert_int_equal(observed.steps, observed.items.count / RECORDS_PER_STEP);
    sc_control_detach(control);
}

static void a_module_with_only_a_number_is_called_a_module(void **state) {
    assert_string_equal(sc_observed_say_module(*state, "2"), "module `2`");
    assert_string_equal(sc_observed_say_module(*state, "head"), "`head`");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_module_with_only_a_number_is_called_a_module),
        ARENA_TEST(one_changed_bit_is_found_and_sized),
        ARENA_TEST(a_digest_is_of_values_and_their_order),
        ARENA_TEST(sketches_tell_noise_from_a_change_of_scale),
        ARENA_TEST(a_full_sample_takes_each_value_once),
        ARENA_TEST(a_file_stops_at_its_cap_and_keeps_the_whole_steps),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
