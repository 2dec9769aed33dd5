/* What a comparison counts, for each way in which a change can alter a sample. */
#include "compare/unit.h"
#include "support.h"

static sc_work_unit choose(sc_arm_sample_size baseline, sc_arm_sample_size candidate) {
    return sc_unit_choose(&(sc_arm_run){.sample = baseline}, &(sc_arm_run){.sample = candidate});
}

static const char *limit(void **state, sc_arm_sample_size baseline, sc_arm_sample_size candidate) {
    return sc_unit_limit(*state, &(sc_arm_run){.sample = baseline}, &(sc_arm_run){.sample = candidate});
}

static void text_is_counted_in_tokens_once_a_sample_has_more_of_them(void **state) {
    sc_arm_sample_size usual = {64, 64, 64}, longer = {128, 128, 128}, padded = {64, 512, 512};
    assert_int_equal(choose(usual, longer), SC_UNIT_OF_TOKENS);
    assert_contains(limit(state, usual, longer), "64 tokens in the baseline and 128");
    assert_int_equal(choose(padded, usual), SC_UNIT_OF_SAMPLES);
    assert_null(limit(state, padded, usual));
    longer.is_marked = true;
    assert_int_equal(choose(usual, longer), SC_UNIT_OF_SAMPLES);
}

static void padding_that_could_not_be_read_is_not_work(void **state) {
    sc_arm_sample_size fixed = {512, 512, 512, .may_be_padded = true}, dynamic = {90, 90, 90, .may_be_padded = true};
    assert_int_equal(choose(fixed, dynamic), SC_UNIT_OF_SAMPLES);
    assert_contains(limit(state, fixed, dynamic), "right if only the padding changed");
}

static void a_first_dimension_that_may_be_time_is_not_trusted(void **state) {
    (void)state;
    sc_arm_sample_size two = {0, 2, 2 * 40, .is_guessed = true}, eight = {0, 8, 8 * 40, .is_guessed = true};
    assert_int_equal(choose(two, eight), SC_UNIT_OF_POSITIONS);
    two.is_guessed = eight.is_guessed = false;
    assert_int_equal(choose(two, eight), SC_UNIT_OF_SAMPLES);
}

static void an_image_is_a_sample_whatever_its_size_and_shape(void **state) {
    sc_arm_sample_size flat = {0, 1, 784, .is_guessed = true}, square = {0, 28, 784, .is_guessed = true};
    sc_arm_sample_size small = {0, 1, 196, .is_guessed = true};
    assert_int_equal(choose(flat, square), SC_UNIT_OF_SAMPLES);
    assert_int_equal(choose(flat, small), SC_UNIT_OF_SAMPLES);
    assert_contains(limit(state, flat, small), "784 values in the baseline and 196");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(text_is_counted_in_tokens_once_a_sample_has_more_of_them),
        ARENA_TEST(padding_that_could_not_be_read_is_not_work),
        ARENA_TEST(a_first_dimension_that_may_be_time_is_not_trusted),
        ARENA_TEST(an_image_is_a_sample_whatever_its_size_and_shape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
