/* Plays slow steps to a window, on a clock of its own, and sees after how many it ends. */
#include "support.h"

#include "base/clock.h"
#include "chance.h"
#include "recorder/steps/window.h"

enum { USUAL = 50, MIB = 1 << 20 };

/* Times are in seconds. What is left out does not happen. */
typedef struct {
    double forward, data, noise, data_noise, drift;
    int64_t save_at, save_every, period, leak_bytes, workers, stocked_at;
} script;

static sc_control *settling_control(sc_arena *arena) {
    sc_control *control = SC_NEW(arena, sc_control);
    control->settles = true;
    control->window_steps = USUAL;
    control->window_ns = sc_nanoseconds(2);
    control->look_ahead_ns = sc_nanoseconds(20);
    return control;
}

/* As the trainer does. Returns whether the step was the last. */
static bool take_step(sc_window_state *window, sc_control *control, const script *s, sc_random *random) {
    int64_t number = window->so_far.steps + 1;
    double pace = 1 + s->noise * normal(random) + s->drift * (double)number;
    bool saves = number == s->save_at || (s->save_every && number % s->save_every == 0);
    sc_step_record step = {.tally[SC_TALLY_BATCHES] = s->workers > 0};
    step.phase_ns[SC_PHASE_FORWARD] = sc_nanoseconds(s->forward * pace);
    step.phase_ns[SC_PHASE_DATA] = sc_nanoseconds(s->data * pace + s->data_noise * uniform(random));
    step.phase_ns[SC_PHASE_CHECKPOINT] = sc_nanoseconds(2 * saves);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        step.end_ns += step.phase_ns[phase];
    bool is_last = sc_window_is_edge(window, control, &step);
    sc_window_count(window, control, &step);
    sc_reserves reserves = {(int64_t)1000 * MIB + number * s->leak_bytes, s->workers, number == s->stocked_at};
    if (sc_settling_is_in_reach(&window->so_far, control))
        sc_settling_add_reserves(&window->settling, &window->so_far, &reserves);
    return is_last;
}

static sc_look_ahead play(sc_control *control, const script *s, sc_random *random) {
    sc_window_state window = {SC_STAGE_MEASURING};
    if (s->period)
        sc_control_add_period(control, s->period);
    while (!take_step(&window, control, s, random))
        assert_true(window.so_far.steps < 1000);
    return window.so_far;
}

static void a_window_ends_early_only_where_nothing_is_in_doubt(void **state) {
    static const struct {
        script script;
        int64_t steps;
    } cases[] = {
        {{1.5}, 10},
        {{1, 0.5, .noise = 0.02}, 10},
        {{0.5}, 24}, /* for 12 s */
        {{0.2}, USUAL},
        {{1.5, .noise = 0.3}, USUAL},
        {{1.5, .data_noise = 0.6}, USUAL},
        {{1.5, .drift = 0.006}, USUAL},
        {{1.5, .drift = 0.001}, 10},
        {{1.5, .leak_bytes = MIB}, USUAL},
        {{1.5, .leak_bytes = MIB / 4}, 10},
        {{1.5, .period = 8}, 16},
        {{1.5, .period = 30}, 30},
        {{1.5, .period = 50}, USUAL},
        {{1.5, .period = 500}, 10},
        {{1.5, .save_at = 10}, USUAL}, /* in the very step that would have been the last */
        {{1.5, .save_every = 5}, USUAL},
        {{1.5, .workers = 4}, 10},
        {{1.5, .workers = 16}, 17},
        {{1.5, .workers = 4, .stocked_at = 6}, USUAL},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        int64_t steps = play(settling_control(*state), &cases[i].script, &(sc_random){1}).steps;
        if (steps != cases[i].steps)
            fail_msg("case %zu took %lld steps, not %lld", i, (long long)steps, (long long)cases[i].steps);
    }
    sc_control *control = settling_control(*state);
    control->settles = false;
    assert_int_equal(play(control, &(script){1.5}, &(sc_random){1}).steps, USUAL);
}

/* Looking after every step costs the interval some of its 95%. */
static void an_early_mean_is_within_five_percent_nine_times_in_ten(void **state) {
    sc_random random = {7};
    for (int percent = 2; percent <= 14; percent += 3) {
        int early = 0, right = 0;
        for (int trial = 0; trial < 300; trial++) {
            sc_look_ahead seen = play(settling_control(*state), &(script){1.5, .noise = percent / 100.0}, &random);
            early += seen.steps < USUAL;
            right += seen.steps < USUAL && fabs(sc_seconds(seen.active_ns) / (double)seen.steps / 1.5 - 1) <= 0.05;
        }
        assert_true(early > 200 && right >= 0.9 * early);
    }
}

static void ranks_end_together_once_the_last_has_settled(void **state) {
    static const struct {
        script second;
        int64_t steps;
    } cases[] = {{{1.5}, 11}, {{1.5, .workers = 16}, 18}, {{1.5, .leak_bytes = MIB}, USUAL}};
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        sc_control *control = settling_control(*state);
        sc_window_state first = {SC_STAGE_MEASURING}, second = first;
        sc_random random = {1};
        control->expected_trainers = 2;
        for (int64_t step = 1; step <= cases[i].steps; step++) {
            assert_int_equal(take_step(&first, control, &(script){1.5}, &random), step == cases[i].steps);
            assert_int_equal(take_step(&second, control, &cases[i].second, &random), step == cases[i].steps);
        }
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(a_window_ends_early_only_where_nothing_is_in_doubt),
        ARENA_TEST(an_early_mean_is_within_five_percent_nine_times_in_ten),
        ARENA_TEST(ranks_end_together_once_the_last_has_settled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
