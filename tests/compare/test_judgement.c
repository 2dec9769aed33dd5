/* From runs to a plan, and from pairs to a decision. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "compare/report.h"
#include "support.h"

static const double GIB = 1 << 30;
static const sc_window WINDOW = {5, 50, 2};

static sc_arm_run *steady(sc_arena *arena, size_t steps, double step_s, double batch) {
    sc_arm_run *run = SC_NEW(arena, sc_arm_run);
    *run = (sc_arm_run){.folder = "run",
                        .source = SC_SOURCE_HOOK,
                        .warmup = 5,
                        .ranks = 1,
                        .time_to_first_step_s = 2,
                        .host_peak_bytes = GIB,
                        .device_peak_bytes = NAN};
    for (size_t i = 0; i < steps + 5; i++)
        *SC_PUSH(arena, &run->steps) = (sc_arm_step){i < 5 ? 1 : step_s, batch, true, 2 - 1e-5 * batch * (double)i};
    return run;
}

static sc_plan plan_for(sc_arena *arena, const sc_arm_run *candidate, sc_protocol wanted) {
    return sc_plan_choose(arena, (sc_scout[]){{steady(arena, 200, 0.01, 64)}, {candidate}}, WINDOW, wanted, 8 * GIB);
}

static void lockstep_takes_short_turns_of_whole_steps(void **state) {
    sc_plan plan = plan_for(*state, steady(*state, 200, 0.0101, 64), SC_PROTOCOL_AUTO);
    assert_int_equal(plan.protocol, SC_PROTOCOL_LOCKSTEP);
    assert_near(plan.work, 200 * 64, 0);
    assert_near(plan.slice, 3 * 64, 64);

    plan = plan_for(*state, steady(*state, 50, 0.1, 1024), SC_PROTOCOL_AUTO);
    assert_near(plan.work, 50 * 1024, 0);
    assert_near(plan.slice, 1024, 0);
}

static void only_arms_that_keep_one_core_busy_share_it(void **state) {
    sc_arm_run *baseline = steady(*state, 200, 0.01, 64), *candidate = steady(*state, 200, 0.01, 64);
    const double cores[] = {1, 1.9, NAN};
    baseline->busy_cores = 1;
    for (size_t i = 0; i < SC_COUNT(cores); i++) {
        candidate->busy_cores = cores[i];
        sc_plan plan = sc_plan_choose(*state, (sc_scout[]){{baseline}, {candidate}}, WINDOW, SC_PROTOCOL_AUTO, NAN);
        assert_int_equal(plan.share_core, i == 0);
    }
}

static void the_window_follows_the_budget_but_keeps_stray_stalls(void **state) {
    sc_arm_run *run = steady(*state, 150, 0.01, 64);
    const sc_scout scouts[] = {{steady(*state, 150, 0.01, 64)}, {run}};
    sc_window window = sc_window_for_budget(scouts, WINDOW, 0.2, 30);
    assert_near(window.seconds, 0.25, 0);
    assert_near(sc_plan_choose(*state, scouts, window, SC_PROTOCOL_AUTO, NAN).slice, 64, 64);
    assert_near(sc_window_for_budget(scouts, WINDOW, 0.2, 180).seconds, 1.5, 0);
    assert_near(sc_window_for_budget(scouts, WINDOW, 10, 30).seconds, 2, 0);
    run->stray_share = 0.03;
    assert_near(sc_window_for_budget(scouts, WINDOW, 0.2, 30).seconds, 1.5, 1e-9);

    const sc_scout slow = {steady(*state, 50, 0.5, 64)};
    assert_int_equal(sc_window_for_budget((sc_scout[]){slow, slow}, WINDOW, 1, 180).steps, 20);
}

static void waits_get_turns_far_longer_than_they_are(void **state) {
    sc_arm_run *waiting = steady(*state, 200, 0.01, 64);
    waiting->waiting_share = 0.4;
    waiting->longest_wait_s = 0.018;
    sc_plan plan = plan_for(*state, waiting, SC_PROTOCOL_AUTO);
    assert_int_equal(plan.protocol, SC_PROTOCOL_LONG_SLICES);
    assert_contains(plan.reason, "candidate spends 40%");
    assert_near(plan.slice, plan.work / 2, 64);
    assert_int_equal(plan_for(*state, waiting, SC_PROTOCOL_LOCKSTEP).protocol, SC_PROTOCOL_LOCKSTEP);
}

static void whole_runs_where_two_cannot_be_held(void **state) {
    sc_arm_run *run = steady(*state, 200, 0.01, 64);
    run->ranks = 2;
    assert_int_equal(plan_for(*state, run, SC_PROTOCOL_LOCKSTEP).protocol, SC_PROTOCOL_WHOLE_RUNS);
    run->ranks = 1;
    run->host_peak_bytes = 7 * GIB;
    assert_contains(plan_for(*state, run, SC_PROTOCOL_AUTO).reason, "of memory");

    run->host_peak_bytes = GIB;
    sc_scout large = {run, 50 * GIB, 29 * GIB}, small = {run, 10 * GIB, 69 * GIB};
    assert_contains(sc_plan_choose(*state, (sc_scout[]){large, large}, WINDOW, 0, NAN).reason, "GPU memory");
    assert_int_equal(sc_plan_choose(*state, (sc_scout[]){small, large}, WINDOW, 0, NAN).protocol, SC_PROTOCOL_LOCKSTEP);
}

static void add_period(sc_arena *arena, sc_arm_run *run, double steps) {
    *SC_PUSH(arena, &run->cycles) = (sc_cycle){"the evaluation", steps, .is_regular = true, .is_costly = true};
}

static void the_window_holds_both_arms_periods_within_reach(void **state) {
    sc_arm_run *baseline = steady(*state, 200, 0.01, 64), *candidate = steady(*state, 200, 0.01, 64);
    sc_scout scouts[] = {{baseline}, {candidate}};
    sc_window window = WINDOW;
    add_period(*state, baseline, 300);
    assert_near(sc_plan_choose(*state, scouts, window, 0, NAN).work, 200 * 64, 0);
    window.look_ahead_s = 10;
    assert_near(sc_plan_choose(*state, scouts, window, 0, NAN).work, 300 * 64, 0);
    add_period(*state, candidate, 400);
    add_period(*state, candidate, 5000);
    assert_near(sc_plan_choose(*state, scouts, window, 0, NAN).work, 1200 * 64, 0);
}

static void the_window_fits_stalls_and_short_scripts(void **state) {
    sc_arm_run *run = steady(*state, 120, 0.01, 64);
    add_period(*state, run, 60);
    assert_near(plan_for(*state, run, SC_PROTOCOL_AUTO).work, 240 * 64, 0);
    run->ended_early = true;
    assert_near(plan_for(*state, run, SC_PROTOCOL_AUTO).work, 120 * 64, 0);
    assert_false(plan_for(*state, steady(*state, 200, 0.01, 0), SC_PROTOCOL_AUTO).by_samples);
}

/* Six pairs, whose ratios lie around `ratio` by `spread`. */
static sc_comparison *compared(sc_arena *arena, double ratio, double spread) {
    sc_comparison *comparison = SC_NEW(arena, sc_comparison);
    *comparison = (sc_comparison){
        .manifest = sc_manifest_from_json(arena, NULL),
        .folder = "comparison",
        .settings = {WINDOW, .loss_tolerance = 0.05, .min_effect = 0.02},
        .plan = {SC_PROTOCOL_LOCKSTEP, "it was asked for", true, 100 * 64, 64},
        .ending = SC_ENDED_BUDGET,
        .first_step = sc_first_step_not_checked("it is made up"),
    };
    for (size_t i = 0; i < 6; i++)
        *SC_PUSH(arena, &comparison->pairs) = (sc_pair){
            i,
            SC_PROTOCOL_LOCKSTEP,
            SC_BASELINE,
            {steady(arena, 100, 0.01, 64), steady(arena, 100, 0.01 / ratio * exp(i % 2 ? spread : -spread), 64)}};
    return comparison;
}

static void verdicts_follow_the_interval(void **state) {
    sc_judgement faster = sc_judge(*state, compared(*state, 1.25, 0.01));
    assert_int_equal(faster.decision, SC_DECISION_KEEP);
    assert_near(faster.ratio.point, 1.25, 1e-9);
    assert_int_equal(sc_judge(*state, compared(*state, 0.8, 0.01)).decision, SC_DECISION_REJECT);

    sc_judgement tiny = sc_judge(*state, compared(*state, 1.01, 0.001));
    assert_true(tiny.verdict == SC_VERDICT_UNCLEAR && sc_judgement_is_settled(&tiny));
    assert_contains(tiny.reason, "rules out a gain above 1.1% and any slowdown");
    sc_judgement noisy = sc_judge(*state, compared(*state, 1.1, 0.2));
    assert_true(noisy.decision == SC_DECISION_INCONCLUSIVE && !sc_judgement_is_settled(&noisy));
}

static void the_headline_says_what_it_is_not_about(void **state) {
    sc_comparison *comparison = compared(*state, 1.25, 0.01);
    assert_contains(sc_judge(*state, comparison).reason, "numbers were not checked, because it is made up.");

    comparison = compared(*state, 1, 0.001);
    sc_pair scouts = {.runs = {steady(*state, 100, 0.01, 64), steady(*state, 100, 0.01, 64)}};
    add_period(*state, scouts.runs[SC_CANDIDATE], 2000);
    *SC_PUSH(*state, &comparison->warmups) = scouts;
    sc_judgement judgement = sc_judge(*state, comparison);
    assert_contains(judgement.reason, "in steps 6 to 105, which leave out the evaluation.");
    yyjson_val *json = sc_json_freeze(sc_judgement_report(*state, &judgement).json);
    assert_contains(sc_json_string(json, "next_step", ""), "--look-ahead 30");
}

static void an_early_stop_pays_with_a_wider_interval(void **state) {
    sc_comparison *comparison = compared(*state, 1.25, 0.01);
    double last = sc_judge(*state, comparison).ratio.low;
    comparison->ending = SC_ENDED_DECIDED;
    assert_true(sc_judge(*state, comparison).ratio.low < last);
    comparison->settings.repeats = 6;
    assert_true(sc_judge(*state, comparison).ratio.low > last);
}

static void a_stall_is_counted(void **state) {
    sc_comparison *comparison = compared(*state, 1, 0);
    comparison->pairs.items[2].runs[SC_CANDIDATE]->steps.items[50].seconds += 63;
    assert_near(sc_judge(*state, comparison).ratio.point, 0.5, 1e-9);
}

static void both_arms_are_measured_over_the_same_samples(void **state) {
    sc_comparison *comparison = compared(*state, 1, 0);
    SC_EACH (pair, &comparison->pairs) {
        pair->runs[SC_CANDIDATE] = steady(*state, 20, 0.01, 128);
        pair->runs[SC_BASELINE]->steps.items[80].seconds = 9;
    }
    sc_judgement judgement = sc_judge(*state, comparison);
    assert_near(judgement.ratio.point, 2, 1e-9);
    assert_int_equal(judgement.results.items[0].stretch[SC_BASELINE].steps, 40);
}

static void one_crash_outweighs_any_gain(void **state) {
    sc_comparison *comparison = compared(*state, 2, 0.01);
    comparison->pairs.items[5].runs[SC_CANDIDATE]->failure = &(sc_failure){.exit_code = 139};
    sc_judgement judgement = sc_judge(*state, comparison);
    assert_true(judgement.verdict == SC_VERDICT_ERROR && judgement.decision != SC_DECISION_KEEP);
    assert_string_equal(judgement.reason, "The candidate failed with exit code 139.");
}

static void a_gain_without_losses_is_not_kept(void **state) {
    sc_comparison *comparison = compared(*state, 2, 0.01);
    SC_EACH (step, &comparison->pairs.items[0].runs[SC_CANDIDATE]->steps)
        step->has_loss = false;
    sc_judgement judgement = sc_judge(*state, comparison);
    assert_true(judgement.verdict == SC_VERDICT_FASTER && judgement.decision == SC_DECISION_INCONCLUSIVE);
}

static void the_report_says_what_a_gain_costs(void **state) {
    sc_comparison *comparison = compared(*state, 2, 0);
    SC_EACH (pair, &comparison->pairs) {
        pair->runs[SC_CANDIDATE]->time_to_first_step_s = 11.999;
        pair->runs[SC_CANDIDATE]->host_peak_bytes = 1.5 * GIB;
    }
    sc_judgement judgement = sc_judge(*state, comparison);
    sc_result result = sc_judgement_report(*state, &judgement);
    yyjson_val *json = sc_json_freeze(result.json);
    assert_near(sc_json_number(json, "payback_steps", 0), 2000, 0);
    assert_near(sc_json_number(json, "peak_memory_bytes.host.candidate", 0), 1.5 * GIB, 0);
    const char *text = sc_document_text(result.document, 0, false);
    assert_contains(text, "repaid by step 2,000");
    assert_contains(text, "(+50%)");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(lockstep_takes_short_turns_of_whole_steps),
        ARENA_TEST(only_arms_that_keep_one_core_busy_share_it),
        ARENA_TEST(waits_get_turns_far_longer_than_they_are),
        ARENA_TEST(whole_runs_where_two_cannot_be_held),
        ARENA_TEST(the_window_fits_stalls_and_short_scripts),
        ARENA_TEST(the_window_holds_both_arms_periods_within_reach),
        ARENA_TEST(verdicts_follow_the_interval),
        ARENA_TEST(the_headline_says_what_it_is_not_about),
        ARENA_TEST(an_early_stop_pays_with_a_wider_interval),
        ARENA_TEST(a_stall_is_counted),
        ARENA_TEST(both_arms_are_measured_over_the_same_samples),
        ARENA_TEST(one_crash_outweighs_any_gain),
        ARENA_TEST(a_gain_without_losses_is_not_kept),
        ARENA_TEST(the_report_says_what_a_gain_costs),
        ARENA_TEST(the_window_follows_the_budget_but_keeps_stray_stalls),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
