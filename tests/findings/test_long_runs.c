/* A recording gets the same findings whether or not its old detail has been folded. */
#include "support.h"

#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/writer.h"
#include "evidence/load.h"
#include "made_up_run.h"

enum { STEPS = 12000, MS = 1000000, MIB = 1 << 20, SMALL_CAP = 4 * MIB, LARGE_CAP = 1 << 30 };

enum { MODEL_LINE = 1, OTHER_LINE, COLLECTING_LINE, LINES = COLLECTING_LINE };

/* Adds to a step that takes 10 ms. */
typedef void fault(sc_step_record *step);

typedef struct {
    fault *add_fault;
    int64_t leak_bytes;
    double (*loss)(int64_t number); /* may be NULL */
    int64_t loss_delay;             /* in steps, as a device's losses have */
} long_run;

static void write_lines(sc_writer *trainer) {
    static const char names[] = "main\0/home/me/train.py";
    sc_writer_append(trainer, SC_RECORD_FUNCTION, &(sc_function_record){1}, sizeof(sc_function_record), names,
                     sizeof names);
    for (uint32_t line = 1; line <= LINES; line++)
        sc_writer_append(trainer, SC_RECORD_FRAME, &(sc_frame_record){line, 0, 1, line}, sizeof(sc_frame_record), NULL,
                         0);
}

/* A tick for each millisecond in the model and on the other line, and a timed call for a collection. */
static void write_stacks(sc_writer *trainer, const sc_step_record *step) {
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        sc_sample_record sample = {step->end_ns, phase == SC_PHASE_OTHER ? OTHER_LINE : MODEL_LINE,
                                   (uint16_t)(step->phase_ns[phase] / MS), 0, phase};
        if (sample.running_ticks)
            sc_writer_append(trainer, SC_RECORD_SAMPLE, &sample, sizeof sample, NULL, 0);
    }
    sc_span_record call = {step->end_ns, step->phase_ns[SC_PHASE_GC], COLLECTING_LINE, SC_SPAN_FORCED_GC};
    if (call.duration_ns)
        sc_writer_append(trainer, SC_RECORD_SPAN, &call, sizeof call, NULL, 0);
}

static void write_process(sc_writer *trainer, sc_writer *launcher, const long_run *run) {
    static int64_t ends_ns[STEPS + 1];
    write_lines(trainer);
    static const char *const facts[] = {"{\"topic\": \"torch\", \"device\": \"cpu\"}",
                                        "{\"topic\": \"loader\", \"id\": 1}"};
    for (size_t i = 0; i < SC_COUNT(facts); i++)
        sc_writer_append(trainer, SC_RECORD_FACT, &(sc_fact_record){0}, sizeof(sc_fact_record), facts[i],
                         strlen(facts[i]));
    for (int64_t number = 1, at_ns = 1; number <= STEPS; number++) {
        sc_step_record step = {number, at_ns, at_ns, 8, .loader = 1};
        step.phase_ns[SC_PHASE_FORWARD] = step.phase_ns[SC_PHASE_BACKWARD] = 5 * (int64_t)MS;
        if (run->add_fault)
            run->add_fault(&step);
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            step.end_ns += step.phase_ns[phase];
        at_ns = ends_ns[number] = step.end_ns;
        write_stacks(trainer, &step);
        int64_t due = number - run->loss_delay;
        if (run->loss && due > 0)
            sc_writer_append(trainer, SC_RECORD_LOSS, &(sc_loss_record){ends_ns[due] - MS, run->loss(due)},
                             sizeof(sc_loss_record), NULL, 0);
        assert_int_equal(sc_writer_append(trainer, SC_RECORD_STEP, &step, sizeof step, NULL, 0), 0);
        if (number == SC_HISTORY_WARMUP_STEPS)
            sc_writer_append(trainer, SC_RECORD_WINDOW, &(sc_window_record){number}, sizeof(sc_window_record), NULL, 0);
        sc_resources_record reading = {at_ns, .tree_rss_bytes = number * run->leak_bytes + (int64_t)500 * MIB};
        if (number % 50 == 0)
            sc_writer_append(launcher, SC_RECORD_RESOURCES, &reading, sizeof reading, NULL, 0);
    }
}

static const sc_diagnosis *diagnose(sc_arena *arena, int64_t cap_bytes, long_run run) {
    static const char manifest[] =
        "{\"format\": 1, \"kind\": \"record\", \"outcome\": {\"end_reason\": \"process_exit\", \"exit_code\": 0}}";
    const char *folder = scratch_folder(arena), *captures = sc_path_join(arena, folder, "captures");
    assert_int_equal(sc_file_make_folders(captures, NULL), SC_OK);
    assert_int_equal(sc_file_write(sc_path_join(arena, folder, "run.json"), manifest, strlen(manifest), NULL), SC_OK);
    sc_writer trainer, launcher;
    sc_disk_budget budget = {.cap_bytes = cap_bytes};
    sc_writer_init(&trainer, captures, "1", SC_WRITE_BEST);
    sc_writer_init(&launcher, captures, "launcher", SC_WRITE_BEST);
    trainer.budget = &budget;
    write_process(&trainer, &launcher, &run);
    sc_writer_close(&trainer);
    sc_writer_close(&launcher);
    sc_evidence *evidence;
    assert_int_equal(sc_evidence_load(arena, folder, &evidence, NULL), SC_OK);
    assert_true(cap_bytes == SMALL_CAP ? evidence->lead->folded_steps > 2 * STEPS / 3 : !evidence->lead->folded_steps);
    return sc_diagnose(evidence);
}

static void save_rarely(sc_step_record *step) {
    step->tally[SC_TALLY_SAVES] = step->number % 4000 == 10;
    step->phase_ns[SC_PHASE_CHECKPOINT] = step->tally[SC_TALLY_SAVES] * 20000 * (int64_t)MS;
}

static void evaluate_early(sc_step_record *step) {
    step->tally[SC_TALLY_EVALUATIONS] = step->number % 1000 == 0 && step->number < STEPS / 2;
    step->phase_ns[SC_PHASE_EVALUATION] = step->tally[SC_TALLY_EVALUATIONS] * 10000 * (int64_t)MS;
}

static void load_slowly_at_first(sc_step_record *step) {
    step->phase_ns[SC_PHASE_DATA] = step->number < STEPS / 2 ? 10 * MS : 0;
}

static void log_a_lot_at_the_end(sc_step_record *step) {
    step->phase_ns[SC_PHASE_LOGGING] = step->number > STEPS - 200 ? 8 * MS : 0;
}

static void slow_down(sc_step_record *step) {
    step->phase_ns[SC_PHASE_OTHER] = 1000 * step->number;
}

static void stall_rarely(sc_step_record *step) {
    step->phase_ns[SC_PHASE_BACKWARD] += step->number % 2500 ? 0 : 5000 * (int64_t)MS;
}

static void work_aside_at_first(sc_step_record *step) {
    step->phase_ns[SC_PHASE_OTHER] = step->number <= 2000 ? 500 * MS : 0;
}

static void work_aside_at_the_end(sc_step_record *step) {
    step->phase_ns[SC_PHASE_OTHER] = step->number > STEPS - 200 ? 15 * MS : 0;
}

static void collect_at_first(sc_step_record *step) {
    step->tally[SC_TALLY_FORCED_COLLECTIONS] = step->number % 10 == 0 && step->number <= 2000;
    step->phase_ns[SC_PHASE_GC] = step->tally[SC_TALLY_FORCED_COLLECTIONS] * 300 * (int64_t)MS;
}

static void folding_changes_no_finding(void **state) {
    static const struct {
        fault *add_fault;
        int64_t leak_bytes;
        const char *first;
        double score, tolerance;
    } cases[] = {
        {NULL, 0, "no_torch_compile", 0.06, 1e-6},
        {save_rarely, 0, "checkpoint_in_hot_loop", 60 / 179.95, 1e-6},
        {evaluate_early, 0, "evaluation_in_hot_loop", 50 / 169.95, 1e-6},
        {load_slowly_at_first, 0, "dataloader_bound", 59.94 / 179.89, 1e-6},
        {log_a_lot_at_the_end, 0, "no_torch_compile", 0.059, 0.001},
        {slow_down, 0, "step_time_drift", 0.29, 0.011}, /* fifths see a little more of a slope than quarters */
        {stall_rarely, 0, "periodic_stall", 20 / 139.95, 1e-6},
        {work_aside_at_first, 0, "hot_line", 997.5 / 1117.45, 1e-6},
        {work_aside_at_the_end, 0, "no_torch_compile", 0.059, 0.001},
        {collect_at_first, 0, "gc_pauses", 60 / 179.95, 1e-6},
        {NULL, MIB / 32, "memory_leak", 0.9, 0},
        {NULL, MIB, "memory_leak", 0.9, 0},
    };
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        long_run run = {cases[i].add_fault, cases[i].leak_bytes};
        const sc_diagnosis *whole = diagnose(*state, LARGE_CAP, run);
        const sc_diagnosis *folded = diagnose(*state, SMALL_CAP, run);
        assert_string_equal(whole->findings.items[0].id, cases[i].first);
        assert_int_equal(folded->findings.count, whole->findings.count);
        for (size_t k = 0; k < whole->findings.count; k++)
            assert_string_equal(folded->findings.items[k].id, whole->findings.items[k].id);
        assert_near(whole->findings.items[0].score, cases[i].score, cases[i].tolerance);
        assert_near(folded->findings.items[0].score, cases[i].score, cases[i].tolerance);
        assert_string_equal(folded->next_step, whole->next_step);
        if (cases[i].add_fault == slow_down || cases[i].leak_bytes)
            continue;
        assert_string_equal(folded->verdict, whole->verdict);
        assert_string_equal(folded->findings.items[0].evidence, whole->findings.items[0].evidence);
    }
}

static void work_aside_and_then_slow_down(sc_step_record *step) {
    step->phase_ns[SC_PHASE_OTHER] = step->number <= 1000 ? 500 * (int64_t)MS : 500 * step->number;
}

static void a_small_drift_does_not_outrank_the_line_that_took_the_run(void **state) {
    const sc_diagnosis *whole = diagnose(*state, LARGE_CAP, (long_run){work_aside_and_then_slow_down});
    assert_string_equal(whole->findings.items[0].id, "hot_line");
    assert_string_equal(whole->findings.items[1].id, "step_time_drift");
}

static void a_leak_is_remembered_beside_a_folded_checkpoint(void **state) {
    const sc_diagnosis *folded = diagnose(*state, SMALL_CAP, (long_run){save_rarely, MIB});
    assert_contains(folded->verdict, "Memory grows from step to step.");
    assert_contains(finding_named(folded, "checkpoint_in_hot_loop")->evidence, "20.0 s each time, every 4000 steps");
    assert_contains(finding_named(folded, "memory_leak")->evidence, "over 11995 steps");
}

static double nan_from_3000(int64_t number) {
    return number >= 3000 ? NAN : 1;
}

static double one_bad_batch(int64_t number) {
    return number == 700 ? INFINITY : 1;
}

static double bad_batch_and_then_nan(int64_t number) {
    return one_bad_batch(number) * nan_from_3000(number);
}

static double bad_every_fifth(int64_t number) {
    return number % 5 == 2 ? NAN : 1;
}

static void a_loss_that_is_not_finite_keeps_its_step(void **state) {
    static const struct {
        long_run run;
        const char *title;
        size_t place;
    } cases[] = {
        {{save_rarely, 0, nan_from_3000}, "The loss turned NaN at step 3,000", 0},
        {{save_rarely, 0, nan_from_3000, 20}, "The loss turned NaN at step 3,000", 0},
        {{save_rarely, 0, one_bad_batch}, "The loss was infinite at step 700, and recovered", 1},
        {{save_rarely, 0, bad_batch_and_then_nan}, "The loss turned NaN or infinite at step 3,000", 0},
        {{save_rarely, 0, bad_every_fifth}, "The loss is now and then NaN, from step 2", 0},
    };
    for (size_t i = 0; i < 2 * SC_COUNT(cases); i++) {
        const sc_diagnosis *diagnosis = diagnose(*state, i % 2 ? SMALL_CAP : LARGE_CAP, cases[i / 2].run);
        assert_string_equal(diagnosis->findings.items[cases[i / 2].place].title, cases[i / 2].title);
        assert_contains(diagnosis->verdict, cases[i / 2].title);
    }
    const sc_diagnosis *late = diagnose(*state, SMALL_CAP, (long_run){NULL, 0, nan_from_3000, 200});
    assert_string_equal(late->verdict, "The loss turned NaN at about step 3,000.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(folding_changes_no_finding),
        ARENA_TEST(a_small_drift_does_not_outrank_the_line_that_took_the_run),
        ARENA_TEST(a_loss_that_is_not_finite_keeps_its_step),
        ARENA_TEST(a_leak_is_remembered_beside_a_folded_checkpoint),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
