/* Plays training loops to recorder/steps/loop.h, on a clock of its own. A loop is a string of calls:
 *
 *     A V W   a batch from the training loader, the validation loader, or a third
 *     a v w   a new pass over that loader        .   the loader last asked has run out
 *     f       the model, training                e   the model in eval() mode, without gradients
 *     n       the model, only without gradients  t   a frozen teacher
 *     b       a backward pass                    B   one in a process without an optimizer
 *     1 2 3   an optimizer's step                m   stepscope.step()
 *     E       a step of 3 environments           S   a step of one that only scores the policy
 *     ( )     around generating text
 *
 * A '|' stands wherever a step must be closed. */
#include "support.h"

#include <string.h>

#include "base/text.h"
#include "recorder/steps/loop.h"
#include "recorder/steps/window.h"

enum { TRAINING = 1, VALIDATION, THIRD };
enum { DATA_NS = 1, FORWARD_NS = 10, BACKWARD_NS = 100, OPTIMIZER_NS = 1000, ENVIRONMENT_NS = 10000, ROWS = 6 };

static const int64_t batch_sizes[] = {[TRAINING] = 8, [VALIDATION] = 5, [THIRD] = 3};
static const char model, teacher, optimizers[128];

typedef struct {
    sc_arena *arena;
    sc_loop loop;
    sc_text played;
    SC_VECTOR(sc_step_record) steps;
    sc_step_work work; /* of the last */
    unsigned loader, tentative;
    bool pass_is_new[THIRD + 1], all_reduces, generates;
    int64_t sync_ns, marked_samples;
} player;

static void spend(player *p, sc_phase phase, int64_t ns) {
    sc_ledger *ledger = &p->loop.ledger;
    sc_ledger_switch(ledger, phase, ledger->totals.at_ns);
    sc_ledger_switch(ledger, SC_PHASE_OTHER, ledger->totals.at_ns + ns);
}

static void at_boundary(void *context, const sc_step_record *step, bool is_tentative) {
    player *p = context;
    assert_int_equal(step->end_ns, p->loop.ledger.totals.at_ns);
    p->tentative += is_tentative;
    spend(p, SC_PHASE_OTHER, p->sync_ns);
}

static void closed(void *context, const sc_step_record *step, const sc_step_work *work) {
    player *p = context;
    p->work = *work;
    int64_t sum_ns = 0;
    for (int i = 0; i < SC_PHASE_COUNT; i++) {
        assert_true(step->phase_ns[i] >= 0);
        sum_ns += step->phase_ns[i];
    }
    assert_int_equal(sum_ns, step->end_ns - step->start_ns);
    *SC_PUSH(p->arena, &p->steps) = *step;
    sc_text_add(&p->played, "|");
}

static player *new_player(void **state) {
    player *p = SC_NEW(*state, player);
    *p = (player){*state, {at_boundary, closed, p}, {*state}, .marked_samples = -1};
    sc_loop_start(&p->loop, 5000);
    return p;
}

static void load(player *p, char call) {
    static const char calls[] = "AVWavw";
    sc_loop *loop = &p->loop;
    if (call != '.')
        p->loader = 1 + (unsigned)(strchr(calls, call) - calls) % 3;
    sc_loop_ask(loop, p->loader);
    sc_text_add_bytes(&p->played, &call, 1);
    spend(p, SC_PHASE_DATA, DATA_NS);
    if (call == '.')
        sc_feed_exhausted(&loop->feed, &loop->ledger, p->loader);
    else if (call >= 'a')
        sc_feed_restarted(&loop->feed, &loop->ledger, p->loader);
    else
        sc_feed_batch(&loop->feed, p->loader, &(sc_amount){batch_sizes[p->loader], .values = 1},
                      p->pass_is_new[p->loader]);
    p->pass_is_new[p->loader] = call >= 'a';
}

static void forward(player *p, char call) {
    sc_loop *loop = &p->loop;
    if (sc_feed_forward(&loop->feed, &loop->ledger, call == 't' ? &teacher : &model, strchr("fn", call), call == 'f'))
        sc_passes_add(&loop->feed.passes, &(sc_pass){&model, {ROWS, .values = 1}});
    spend(p, SC_PHASE_FORWARD, FORWARD_NS);
    sc_feed_forward_done(&loop->feed, &loop->ledger);
}

static void step(player *p, const void *optimizer, char call) {
    if (sc_loop_is_repeat(&p->loop, optimizer))
        sc_loop_close(&p->loop);
    sc_text_add_bytes(&p->played, &call, 1);
    spend(p, SC_PHASE_OPTIMIZER, OPTIMIZER_NS);
    sc_loop_stepped(&p->loop, optimizer);
}

static void step_environment(player *p, bool is_scored) {
    sc_feed_environment(&p->loop.feed, &p->loop.ledger, is_scored);
    spend(p, SC_PHASE_DATA, ENVIRONMENT_NS);
    sc_rollout_stepped(&p->loop.feed.rollout, &p->loop.ledger, 3);
}

static void play_call(player *p, char call) {
    if (strchr("AVWavw.", call)) {
        load(p, call);
    } else if (strchr("123", call)) {
        step(p, &optimizers[(int)call], call);
    } else {
        sc_text_add_bytes(&p->played, &call, 1);
        if (strchr("fent", call))
            forward(p, call);
        if (strchr("ES", call))
            step_environment(p, call == 'S');
        if (call == '(')
            p->generates = sc_feed_generate(&p->loop.feed, &p->loop.ledger);
        if (call == ')' && p->generates)
            sc_feed_generated(&p->loop.feed, &p->loop.ledger);
        if (strchr("bB", call)) {
            sc_loop_backward(&p->loop, p->all_reduces);
            spend(p, SC_PHASE_BACKWARD, BACKWARD_NS);
        }
        if (call == 'B')
            sc_loop_end_at_backward(&p->loop);
        if (call == 'm')
            sc_loop_mark(&p->loop, p->marked_samples);
    }
}

static void go_on(player *p, const char *calls) {
    p->played = (sc_text){p->arena};
    for (const char *call = calls; *call; call++)
        if (*call != '|')
            play_call(p, *call);
    assert_string_equal(sc_text_string(&p->played), calls);
}

static player *play(void **state, const char *calls) {
    player *p = new_player(state);
    go_on(p, calls);
    return p;
}

/* `expected` gives the member for each step, as in "8 8 16". */
#define ASSERT_STEPS(p, member, expected)                                                                              \
    do {                                                                                                               \
        sc_text found = {(p)->arena};                                                                                  \
        SC_EACH (each, &(p)->steps)                                                                                    \
            sc_text_format(&found, "%s%lld", found.length ? " " : "", (long long)each->member);                        \
        assert_string_equal(sc_text_string(&found), expected);                                                         \
    } while (0)

static void the_first_step_is_closed_in_hindsight_and_later_ones_at_once(void **state) {
    player *p = play(state, "aAfb1");
    go_on(p, "|Afb1|");
    go_on(p, "Afb1|");
    ASSERT_STEPS(p, number, "1 2 3");
    ASSERT_STEPS(p, start_ns, "5000 6112 7223");
    ASSERT_STEPS(p, end_ns, "6112 7223 8334");
    ASSERT_STEPS(p, samples, "8 8 8");
    ASSERT_STEPS(p, loader, "1 1 1");
    assert_int_equal(p->steps.items[1].samples_source, SC_SAMPLES_LOADER);
    assert_int_equal(p->steps.items[1].boundary, SC_BOUNDARY_OPTIMIZER);
}

static void accumulated_batches_make_one_step(void **state) {
    player *p = play(state, "aAfbAfbAfb1|AfbAfbAfb1|");
    p->all_reduces = true;
    go_on(p, "AfbAfb1|");
    ASSERT_STEPS(p, samples, "24 24 16");
    ASSERT_STEPS(p, tally[SC_TALLY_BATCHES], "3 3 2");
    ASSERT_STEPS(p, tally[SC_TALLY_ACCUMULATED], "3 3 2");
    ASSERT_STEPS(p, tally[SC_TALLY_SYNCED_BACKWARDS], "0 0 2");
}

static void micro_batches_count_whether_sliced_or_fetched_together(void **state) {
    player *sliced = play(state, "aAfbfb1|Afbfb1|"), *together = play(state, "aAAfbfb1|AAfbfb1|");
    ASSERT_STEPS(sliced, samples, "8 8");
    ASSERT_STEPS(together, samples, "16 16");
}

static void a_batch_that_is_fetched_ahead_counts_in_the_step_that_trains_on_it(void **state) {
    player *p = play(state, "aAAfb1|Afb1|Afb1|.fb1|");
    ASSERT_STEPS(p, samples, "8 8 8 8");
}

static void two_optimizers_make_one_step(void **state) {
    player *p = play(state, "aAfb1fb2|Afb1fb2|Afb1fb2|");
    ASSERT_STEPS(p, samples, "8 8 8");
    ASSERT_STEPS(p, tally[SC_TALLY_OPTIMIZER_STEPS], "2 2 2");
    ASSERT_STEPS(p, tally[SC_TALLY_BACKWARDS], "2 2 2");
    ASSERT_STEPS(p, tally[SC_TALLY_ACCUMULATED], "1 1 1");
}

static void a_step_without_its_usual_last_optimizer_ends_at_the_next_batch(void **state) {
    player *p = play(state, "aAfb1fb2|Afb1fb2|Afb1");
    go_on(p, "|Afb1|");
    ASSERT_STEPS(p, tally[SC_TALLY_OPTIMIZER_STEPS], "2 2 1 1");
}

static void a_critic_gets_its_turns_once_a_batch_has_shown_them(void **state) {
    player *p = play(state, "aAfb1fb|1|fb1|fb2Afb1fb1fb1fb2|Afb1fb1fb1fb2|");
    assert_int_equal(p->tentative, 3);
    assert_int_equal(p->steps.items[p->steps.count - 1].tally[SC_TALLY_OPTIMIZER_STEPS], 4);
    assert_int_equal(p->steps.items[p->steps.count - 1].samples, 8);
}

static void a_chunk_that_the_script_slices_is_many_steps(void **state) {
    play(state, "aAfb1fb|1|fb1|fb1|fb1|fb1|fb1|fb1|fb1|fb1|Afb1|fb1|fb1|");
}

/* The hooks report a skipped step as any other, with a tally. */
static void a_step_that_the_scaler_skips_is_a_step(void **state) {
    player *p = play(state, "aAfb1|Afb");
    p->loop.ledger.totals.tally[SC_TALLY_SKIPPED_STEPS]++;
    go_on(p, "1|Afb1|");
    ASSERT_STEPS(p, tally[SC_TALLY_SKIPPED_STEPS], "0 1 0");
    ASSERT_STEPS(p, samples, "8 8 8");
}

static void evaluation_between_steps_has_its_own_phase_and_no_samples(void **state) {
    player *p = play(state, "aAfb1|Afb1|vVeVeVe.Afb1|Afb1|vVe.Afb1|");
    ASSERT_STEPS(p, samples, "8 8 8 8 8");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_FORWARD], "10 10 10 10 10");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_EVALUATION], "0 0 35 0 13");
    ASSERT_STEPS(p, tally[SC_TALLY_EVALUATIONS], "0 0 1 0 1");
    assert_true(sc_feed_only_evaluates(&p->loop.feed, VALIDATION));
    assert_false(sc_feed_only_evaluates(&p->loop.feed, TRAINING));
}

static void evaluation_is_seen_without_eval_mode_no_grad_or_a_loader(void **state) {
    player *in_training_mode = play(state, "aAfb1|Afb1|vVnVn.Afb1|");
    ASSERT_STEPS(in_training_mode, phase_ns[SC_PHASE_EVALUATION], "0 0 24");
    player *with_gradients = play(state, "aAfb1|Afb1|vVfVf.Afb1|");
    ASSERT_STEPS(with_gradients, phase_ns[SC_PHASE_EVALUATION], "0 0 24");
    ASSERT_STEPS(with_gradients, samples, "8 8 8");
    player *on_a_tensor = play(state, "aAfb1|Afb1|eeAfb1|");
    ASSERT_STEPS(on_a_tensor, phase_ns[SC_PHASE_EVALUATION], "0 0 20");
}

static void a_frozen_teacher_is_not_evaluation(void **state) {
    player *p = play(state, "aAtfb1|Atfb1|Atfb1|");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_FORWARD], "20 20 20");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_EVALUATION], "0 0 0");
}

static void a_rollout_is_data_however_the_policy_acts(void **state) {
    player *p = play(state, "eEeEfb1fb|1|eEeEefb1|fb1|fEfEfb1|");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_DATA], "20020 0 20030 0 20020");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_FORWARD], "10 10 10 10 10");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_EVALUATION], "0 0 0 0 0");
    assert_int_equal(p->work.environment_ns, 2 * ENVIRONMENT_NS);
    assert_int_equal(p->work.acting_ns, 2 * FORWARD_NS);
    assert_int_equal(p->work.environment_steps, 6);
    assert_int_equal(p->work.environment_calls, 2);
}

static void play_that_is_only_scored_is_evaluation(void **state) {
    player *p = play(state, "eEfb1fb|1|eSeSeEfb1|");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_EVALUATION], "0 0 20020");
    ASSERT_STEPS(p, tally[SC_TALLY_EVALUATIONS], "0 0 1");
    assert_int_equal(p->work.environment_steps, 3);
}

static void generating_is_data_only_for_a_training_batch(void **state) {
    player *p = play(state, "aAfb1|A(ee)efb1|");
    assert_int_equal(p->work.acting_ns, 2 * FORWARD_NS);
    go_on(p, "(ee)Afb1|vV(e)V(e).Afb1|");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_DATA], "2 21 1 1");
    ASSERT_STEPS(p, phase_ns[SC_PHASE_EVALUATION], "0 0 20 24");
    ASSERT_STEPS(p, samples, "8 8 8 8");
}

static void only_the_passes_that_backward_reaches_count(void **state) {
    sc_passes *passes = SC_NEW(*state, sc_passes);
    for (int64_t i = 0; i < 2 * SC_MOST_PASSES; i++) {
        sc_passes_add(passes, &(sc_pass){&model, {i + 1, .positions = i + 1, .values = i + 1}, 10 * i});
        sc_passes_end(passes, 10 * i + 5);
    }
    assert_true(sc_passes_reach(passes, 20000) && sc_passes_reach(passes, 20014) && sc_passes_reach(passes, 20025));
    sc_amount used = sc_passes_take(passes).input;
    assert_int_equal(used.samples, 2002);
    assert_int_equal(used.positions, 2001 + 2002);
    assert_int_equal(sc_passes_take(passes).input.samples, 0);
}

static void batches_that_train_nothing_are_not_counted(void **state) {
    player *peeked = play(state, "aAAaAfb1|Afb1|");
    ASSERT_STEPS(peeked, samples, "8 8");
    player *left_early = play(state, "aAfb1|Afb1|vVeVeVAfb1|Afb1|");
    ASSERT_STEPS(left_early, samples, "8 8 8 8");
}

static void an_epoch_ends_once_whether_or_not_the_loader_runs_out(void **state) {
    player *run_out = play(state, "aAfb1|Afb1|.aAfb1|Afb1|.vVe.aAfb1|");
    ASSERT_STEPS(run_out, tally[SC_TALLY_EPOCH_ENDS], "0 0 1 0 1");
    player *counted = play(state, "aAfb1|Afb1|aAfb1|Afb1|");
    ASSERT_STEPS(counted, tally[SC_TALLY_EPOCH_ENDS], "0 0 1 0");
    player *one_batch_each = play(state, "aAfb1|aAfb1|aAfb1|");
    ASSERT_STEPS(one_batch_each, tally[SC_TALLY_EPOCH_ENDS], "0 0 0");
}

static void of_several_loaders_that_feed_one_pass_the_first_counts(void **state) {
    player *zipped = play(state, "awAWffb1|AWffb1|AWffb1|");
    ASSERT_STEPS(zipped, samples, "8 8 8");
    player *in_turn = play(state, "awAfb1|Wfb1|Afb1|");
    ASSERT_STEPS(in_turn, samples, "8 3 8");
    ASSERT_STEPS(in_turn, loader, "1 3 1");
}

static void without_a_loader_the_models_input_gives_the_samples(void **state) {
    player *p = play(state, "fb1fb|1|fbfb1|");
    ASSERT_STEPS(p, samples, "6 6 12");
    assert_int_equal(p->steps.items[2].samples_source, SC_SAMPLES_MODEL_INPUT);
}

static void gradients_need_not_come_from_a_backward_pass(void **state) {
    player *p = play(state, "aAf1|Af1|");
    ASSERT_STEPS(p, samples, "8 8");
}

static void without_an_optimizer_each_backward_pass_is_a_step(void **state) {
    player *p = play(state, "aAfB|AfB|");
    assert_int_equal(p->steps.items[1].boundary, SC_BOUNDARY_BACKWARD);
    go_on(p, "m|AfBAfBm|");
}

static void the_first_marker_takes_in_the_steps_before_it(void **state) {
    player *p = play(state, "aAfb1|Afb1|m|Afb1Afb1m|");
    p->marked_samples = 100;
    go_on(p, "Afb1m|");
    ASSERT_STEPS(p, number, "1 2 1 2 3");
    ASSERT_STEPS(p, samples, "8 8 16 16 100");
    assert_int_equal(p->steps.items[2].start_ns, 5000);
    assert_int_equal(p->steps.items[4].samples_source, SC_SAMPLES_MARKER);
}

static void a_wait_at_the_boundary_is_the_steps_and_time_left_out_is_not(void **state) {
    player *p = play(state, "aAfb1|Afb1|");
    sc_ledger_leave_out(&p->loop.ledger, INT64_MAX, p->loop.ledger.totals.at_ns + 40000);
    p->sync_ns = 7;
    go_on(p, "Afb1|");
    assert_int_equal(p->steps.items[2].start_ns, p->steps.items[1].end_ns + 40000);
    assert_int_equal(p->steps.items[2].end_ns - p->steps.items[2].start_ns, 1111 + 7);
}

static void the_end_closes_a_waiting_step_and_leaves_a_tail(void **state) {
    player *p = play(state, "aAfb1f");
    sc_loop_finish(&p->loop);
    sc_loop_finish(&p->loop);
    ASSERT_STEPS(p, end_ns, "6112");
    sc_step_record tail = sc_loop_tail(&p->loop);
    assert_int_equal(tail.start_ns, 6112);
    assert_int_equal(tail.phase_ns[SC_PHASE_FORWARD], FORWARD_NS);
}

static void more_optimizers_and_batches_than_there_is_room_for(void **state) {
    player *p = new_player(state);
    for (int batch = 0; batch < 3; batch++) {
        play_call(p, 'A');
        play_call(p, 'b');
        for (int i = 0; i < 3 * SC_MAX_OPTIMIZERS; i++)
            step(p, &optimizers[i], '1');
    }
    ASSERT_STEPS(p, samples, "8 8 8");
    player *hoarder = new_player(state);
    for (int i = 0; i < 3 * SC_FEED_QUEUE; i++)
        play_call(hoarder, 'A');
    assert_in_range(hoarder->loop.feed.queued, SC_FEED_QUEUE / 2, SC_FEED_QUEUE);
}

/* `closed` checks that each step's phases add up. */
static void any_order_of_calls_accounts_for_all_the_time(void **state) {
    static const char calls[] = "AAAVVWavw..ffeentbbb1123EES()";
    uint64_t random = 1;
    for (int round = 0; round < 200; round++) {
        player *p = play(state, "a");
        for (int i = 0; i < 300; i++) {
            random = random * 6364136223846793005u + 1442695040888963407u;
            play_call(p, calls[(random >> 33) % strlen(calls)]);
        }
        int64_t at_ns = 5000;
        SC_EACH (each, &p->steps) {
            assert_int_equal(each->start_ns, at_ns);
            at_ns = each->end_ns;
        }
        assert_int_equal(sc_loop_tail(&p->loop).start_ns, at_ns);
    }
}

/* How many steps of 8 samples and 1000 ns it takes to reach the next edge. */
static int steps_to_edge(sc_window_state *window, sc_control *control) {
    const sc_step_record each = {.end_ns = 1000, .samples = 8};
    for (int steps = 1; steps < 100; steps++) {
        bool is_edge = sc_window_is_edge(window, control, &each);
        sc_window_count(window, control, &each);
        if (is_edge)
            return steps;
    }
    return 0;
}

static void a_window_lasts_for_its_steps_its_samples_and_its_time(void **state) {
    sc_control *control = SC_NEW(*state, sc_control);
    sc_window_state window = {0};
    control->warmup_steps = 3;
    assert_int_equal(steps_to_edge(&window, control), 3);
    window.stage = SC_STAGE_MEASURING;
    control->window_steps = 5;
    assert_int_equal(steps_to_edge(&window, control), 5);
    control->window_samples = 49;
    assert_int_equal(steps_to_edge(&window, control), 2);
    control->window_ns = 11000;
    assert_int_equal(steps_to_edge(&window, control), 4);
    assert_int_equal(control->slots[0].total_steps, 14);
    assert_int_equal(control->slots[0].samples, 88);
    window.gated = true;
    control->allowed_steps = 17;
    assert_int_equal(steps_to_edge(&window, control), 6);
    control->recording = true;
    assert_int_equal(steps_to_edge(&window, control), 0);
}

static void a_window_holds_the_periods_within_reach_and_whole_measured_ones(void **state) {
    static const struct {
        int64_t expected[2], earlier, steps;
    } cases[] = {{{0}, 0, 5}, {{4}, 0, 8}, {{12, 3000}, 0, 12}, {{12}, 7, 14}, {{0}, 3000, 5}};
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        sc_control *control = SC_NEW(*state, sc_control);
        control->window_steps = 5;
        control->look_ahead_ns = 50000;
        control->earlier_period = cases[i].earlier;
        for (size_t j = 0; j < SC_COUNT(cases[i].expected); j++)
            sc_control_add_period(control, cases[i].expected[j]);
        assert_int_equal(steps_to_edge(&(sc_window_state){SC_STAGE_MEASURING}, control), cases[i].steps);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_first_step_is_closed_in_hindsight_and_later_ones_at_once),
        ARENA_TEST(accumulated_batches_make_one_step),
        ARENA_TEST(micro_batches_count_whether_sliced_or_fetched_together),
        ARENA_TEST(a_batch_that_is_fetched_ahead_counts_in_the_step_that_trains_on_it),
        ARENA_TEST(two_optimizers_make_one_step),
        ARENA_TEST(a_step_without_its_usual_last_optimizer_ends_at_the_next_batch),
        ARENA_TEST(a_critic_gets_its_turns_once_a_batch_has_shown_them),
        ARENA_TEST(a_chunk_that_the_script_slices_is_many_steps),
        ARENA_TEST(a_step_that_the_scaler_skips_is_a_step),
        ARENA_TEST(evaluation_between_steps_has_its_own_phase_and_no_samples),
        ARENA_TEST(evaluation_is_seen_without_eval_mode_no_grad_or_a_loader),
        ARENA_TEST(a_frozen_teacher_is_not_evaluation),
        ARENA_TEST(a_rollout_is_data_however_the_policy_acts),
        ARENA_TEST(play_that_is_only_scored_is_evaluation),
        ARENA_TEST(generating_is_data_only_for_a_training_batch),
        ARENA_TEST(only_the_passes_that_backward_reaches_count),
        ARENA_TEST(batches_that_train_nothing_are_not_counted),
        ARENA_TEST(an_epoch_ends_once_whether_or_not_the_loader_runs_out),
        ARENA_TEST(of_several_loaders_that_feed_one_pass_the_first_counts),
        ARENA_TEST(without_a_loader_the_models_input_gives_the_samples),
        ARENA_TEST(gradients_need_not_come_from_a_backward_pass),
        ARENA_TEST(without_an_optimizer_each_backward_pass_is_a_step),
        ARENA_TEST(the_first_marker_takes_in_the_steps_before_it),
        ARENA_TEST(a_wait_at_the_boundary_is_the_steps_and_time_left_out_is_not),
        ARENA_TEST(the_end_closes_a_waiting_step_and_leaves_a_tail),
        ARENA_TEST(more_optimizers_and_batches_than_there_is_room_for),
        ARENA_TEST(any_order_of_calls_accounts_for_all_the_time),
        ARENA_TEST(a_window_lasts_for_its_steps_its_samples_and_its_time),
        ARENA_TEST(a_window_holds_the_periods_within_reach_and_whole_measured_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
