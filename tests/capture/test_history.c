/* Folding, and the history that it keeps. */
#include <math.h>
#include <string.h>

#include "base/text.h"
#include "capture/fold.h"
#include "capture/writer.h"
#include "evidence/process/captures.h"
#include "evidence/process/files.h"
#include "support.h"

enum { STEPS = 9000, STEP_NS = 1000000, STALL_EVERY = 25, EPOCH_STEPS = 30 };

static void write_fact(sc_writer *writer, const char *json) {
    sc_writer_append(writer, SC_RECORD_FACT, &(sc_fact_record){0}, sizeof(sc_fact_record), json, strlen(json));
}

/* Every so often, a step saves for longer than the one before it did. */
static void write_run(sc_arena *arena, sc_writer *writer, int64_t steps) {
    sc_writer_append(writer, SC_RECORD_FUNCTION, &(sc_function_record){1}, sizeof(sc_function_record), "f\0a.py", 7);
    sc_writer_append(writer, SC_RECORD_FRAME, &(sc_frame_record){1, 0, 1, 42}, sizeof(sc_frame_record), NULL, 0);
    write_fact(writer, "{\"topic\":\"loader\",\"id\":1}");
    for (int64_t number = 1, at_ns = 1; number <= steps; number++) {
        int64_t save_ns = number % STALL_EVERY ? 0 : 10 * STEP_NS + number;
        sc_step_record step = {number, at_ns, at_ns + STEP_NS + save_ns, 8};
        step.phase_ns[SC_PHASE_FORWARD] = STEP_NS;
        step.phase_ns[SC_PHASE_CHECKPOINT] = save_ns;
        step.tally[SC_TALLY_EPOCH_ENDS] = number % EPOCH_STEPS == 1;
        sc_span_record save = {step.end_ns, save_ns, 1, SC_SPAN_SAVE};
        if (save_ns) {
            sc_writer_append(writer, SC_RECORD_SPAN, &save, sizeof save, NULL, 0);
            write_fact(writer, sc_format(arena, "{\"topic\":\"loader\",\"id\":2,\"batch_size\":%d}", (int)number));
        }
        assert_int_equal(sc_writer_append(writer, SC_RECORD_STEP, &step, sizeof step, NULL, 0), 0);
        at_ns = step.end_ns;
    }
    sc_writer_close(writer);
}

static const char *new_run(sc_arena *arena, sc_writer *writer, sc_disk_budget *budget) {
    const char *folder = scratch_folder(arena), *captures = sc_path_join(arena, folder, "captures");
    assert_int_equal(sc_file_make_folders(captures, NULL), SC_OK);
    sc_writer_init(writer, captures, "p", SC_WRITE_BEST);
    writer->budget = budget;
    return folder;
}

static sc_process *load(sc_arena *arena, const char *folder) {
    sc_processes processes = {0};
    assert_int_equal(sc_captures_load(arena, folder, &processes, NULL), SC_OK);
    assert_int_equal(processes.count, 1);
    assert_false(processes.items[0]->damaged);
    return processes.items[0];
}

static void folding_changes_no_figure(void **state) {
    sc_writer writer;
    sc_disk_budget budget = {.cap_bytes = 4 << 20};
    const char *whole = new_run(*state, &writer, NULL);
    write_run(*state, &writer, STEPS);
    const char *folded = new_run(*state, &writer, &budget);
    write_run(*state, &writer, STEPS);
    const sc_process *all = load(*state, whole), *rest = load(*state, folded);
    assert_true(rest->folded_steps > STEPS / 2 && !all->folded_steps);
    assert_int_equal(sc_process_total_steps(rest), STEPS);
    assert_memory_equal(all->history, rest->history, sizeof(sc_history));
    assert_int_equal(rest->facts.loaders.count, 2);
    assert_int_equal(rest->facts.loaders.items[1].batch_size, STEPS);
    assert_int_equal(rest->frames.items[1].line, 42);
}

static void stalls_epochs_and_quantiles_are_right(void **state) {
    sc_writer writer;
    const char *folder = new_run(*state, &writer, NULL);
    write_run(*state, &writer, STEPS);
    const sc_history *h = load(*state, folder)->history;
    assert_near(h->stall_total, (double)STEPS / STALL_EVERY, 0);
    assert_int_equal(h->cause_count, 1);
    assert_int_equal(h->causes[0].phase, SC_PHASE_CHECKPOINT);
    assert_int_equal(h->causes[0].blame.frame, 1);
    assert_near(h->causes[0].longest_ns, 10 * STEP_NS + STEPS, 0);
    double earliest_of_rest = INFINITY;
    for (size_t i = SC_HISTORY_FIRST_STALLS; i < h->stall_count; i++)
        earliest_of_rest = fmin(earliest_of_rest, h->stalls[i].step);
    assert_near(h->stalls[0].step, STALL_EVERY, 0);
    assert_near(earliest_of_rest, STEPS - (SC_HISTORY_STALLS - SC_HISTORY_FIRST_STALLS - 1) * STALL_EVERY, 0);
    assert_near(h->epochs[h->epoch_count - 1].number, (double)STEPS / EPOCH_STEPS - 1, 0);
    assert_near(h->epochs[0].steps, EPOCH_STEPS, 0);
    assert_near(sc_history_quantile_ns(h, 0.5), STEP_NS, 0.02 * STEP_NS);
    assert_near(sc_history_quantile_ns(h, 0.99), 11 * STEP_NS, 0.22 * STEP_NS);
}

static void a_crash_in_the_middle_of_a_fold_counts_nothing_twice(void **state) {
    sc_writer writer;
    const char *folder = new_run(*state, &writer, NULL), *first = sc_format(*state, "%s.0.capture", writer.stem);
    write_run(*state, &writer, STEPS);
    sc_bytes content;
    int64_t bytes;
    assert_int_equal(sc_file_read(*state, first, 1 << 20, &content, NULL), SC_OK);
    assert_int_equal(sc_fold(writer.stem, 1, &bytes), 0);
    assert_int_equal(sc_file_write(first, content.bytes, content.length, NULL), SC_OK);
    assert_int_equal(sc_file_write(sc_format(*state, "%s.summary.new", writer.stem), "STEP", 4, NULL), SC_OK);
    assert_int_equal(load(*state, folder)->history->steps, STEPS);
    assert_int_equal(sc_fold(writer.stem, writer.segments, &bytes), 0);
    const sc_process *process = load(*state, folder);
    assert_int_equal(process->steps.count, SC_HISTORY_RECENT);
    assert_int_equal(sc_process_total_steps(process), STEPS);
}

static void a_reader_catches_up_across_segments(void **state) {
    sc_writer writer;
    sc_disk_budget budget = {.cap_bytes = 1 << 30};
    const char *folder = new_run(*state, &writer, &budget);
    write_run(*state, &writer, 10);
    sc_process *process = load(*state, folder);
    for (int64_t number = 11; number <= 3000; number++)
        sc_writer_append(&writer, SC_RECORD_STEP, &(sc_step_record){number}, sizeof(sc_step_record), NULL, 0);
    assert_true(sc_process_catch_up(*state, process, 8));
    assert_true(sc_process_catch_up(*state, process, 8));
    assert_int_equal(process->steps.count, 3000);
    sc_writer_close(&writer);
}

static void a_full_budget_refuses_all_but_trainers(void **state) {
    sc_writer writer;
    sc_disk_budget budget = {.cap_bytes = 16 << 20, .used_bytes = 12 << 20};
    new_run(*state, &writer, &budget);
    assert_int_not_equal(sc_writer_append(&writer, SC_RECORD_LOSS, &(sc_loss_record){0}, 24, NULL, 0), 0);
    assert_int_equal(budget.refusals, 1);
    const char *folder = new_run(*state, &writer, &budget);
    writer.is_essential = true;
    write_run(*state, &writer, STEPS);
    assert_int_equal(sc_process_total_steps(load(*state, folder)), STEPS);
    assert_true(budget.used_bytes <= 14 << 20);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(folding_changes_no_figure),
        ARENA_TEST(stalls_epochs_and_quantiles_are_right),
        ARENA_TEST(a_crash_in_the_middle_of_a_fold_counts_nothing_twice),
        ARENA_TEST(a_reader_catches_up_across_segments),
        ARENA_TEST(a_full_budget_refuses_all_but_trainers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
