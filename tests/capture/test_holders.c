/* Records of the threads that held the GIL, from the capture to the finding. */
#include "support.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/holders.h"
#include "capture/writer.h"
#include "evidence/load.h"
#include "evidence/stacks/threads.h"
#include "findings/diagnosis.h"

enum { STEPS = 8000, TICKS = 10, SMALL_CAP = 4 << 20, LARGE_CAP = 1 << 30 };
enum { TRAINING_LINE = 1, BUSY_LINE, SLEEPING_LINE };

static void write_record(sc_writer *writer, sc_record_type type, const void *fixed, size_t bytes) {
    assert_int_equal(sc_writer_append(writer, type, fixed, bytes, NULL, 0), 0);
}

static void write_opening(sc_writer *writer) {
    static const char names[] = "main\0/home/me/train.py";
    static const char *const facts[] = {"{\"topic\": \"torch\", \"device\": \"cpu\"}",
                                        "{\"topic\": \"loader\", \"id\": 1}", "{\"topic\": \"gil_watch\"}"};
    sc_writer_append(writer, SC_RECORD_FUNCTION, &(sc_function_record){1}, sizeof(sc_function_record), names,
                     sizeof names);
    for (uint32_t line = TRAINING_LINE; line <= SLEEPING_LINE; line++)
        write_record(writer, SC_RECORD_FRAME, &(sc_frame_record){line, 0, 1, line}, sizeof(sc_frame_record));
    for (size_t i = 0; i < SC_COUNT(facts); i++)
        sc_writer_append(writer, SC_RECORD_FACT, &(sc_fact_record){0}, sizeof(sc_fact_record), facts[i],
                         strlen(facts[i]));
}

/* In the first half of the run, each step waits as long for a new thread, in `phase`, as it computes. */
static void write_steps(sc_writer *writer, const char *name, sc_phase phase) {
    const int64_t part_ns = (int64_t)TICKS * SC_WAITING_TICK_NS;
    for (int64_t number = 1, at_ns = 1, cpu_ns = 0; number <= STEPS; number++) {
        bool waits = number <= STEPS / 2;
        sc_step_record step = {number, at_ns, at_ns + (1 + waits) * part_ns, 8, .loader = 1};
        step.phase_ns[SC_PHASE_FORWARD] = part_ns;
        step.phase_ns[phase] = waits * part_ns;
        at_ns = step.end_ns;
        sc_sample_record running = {at_ns, TRAINING_LINE, TICKS, 0, SC_PHASE_FORWARD};
        sc_sample_record waiting = {at_ns, TRAINING_LINE, 0, TICKS, phase, .gil_ticks = TICKS};
        sc_holder_record busy = {at_ns, BUSY_LINE, phase, 0, TICKS - 1, TICKS - 1};
        snprintf(busy.name, sizeof busy.name, "%s%d", name, (int)number);
        sc_holder_record asleep = busy;
        asleep.frame = SLEEPING_LINE;
        asleep.flags = SC_HOLDER_ASLEEP;
        asleep.held_ticks = asleep.blocking_ticks = 1;
        write_record(writer, SC_RECORD_SAMPLE, &running, offsetof(sc_sample_record, gil_ticks));
        if (waits) {
            write_record(writer, SC_RECORD_SAMPLE, &waiting, sizeof waiting);
            write_record(writer, SC_RECORD_HOLDER, &busy, sizeof busy);
            write_record(writer, SC_RECORD_HOLDER, &asleep, sizeof asleep);
        }
        write_record(writer, SC_RECORD_STEP, &step, sizeof step);
        write_record(writer, SC_RECORD_CLOCKS, &(sc_clocks_record){at_ns, cpu_ns += part_ns}, sizeof(sc_clocks_record));
        if (number == SC_HISTORY_WARMUP_STEPS)
            write_record(writer, SC_RECORD_WINDOW, &(sc_window_record){number}, sizeof(sc_window_record));
    }
}

static const sc_diagnosis *diagnose(sc_arena *arena, int64_t cap_bytes, const char *name, sc_phase phase) {
    static const char manifest[] =
        "{\"format\": 1, \"kind\": \"record\", \"outcome\": {\"end_reason\": \"process_exit\", \"exit_code\": 0}}";
    const char *folder = scratch_folder(arena), *captures = sc_path_join(arena, folder, "captures");
    assert_int_equal(sc_file_make_folders(captures, NULL), SC_OK);
    assert_int_equal(sc_file_write(sc_path_join(arena, folder, "run.json"), manifest, strlen(manifest), NULL), SC_OK);
    sc_writer writer;
    sc_disk_budget budget = {.cap_bytes = cap_bytes};
    sc_writer_init(&writer, captures, "1", SC_WRITE_BEST);
    writer.budget = &budget;
    write_opening(&writer);
    write_steps(&writer, name, phase);
    sc_writer_close(&writer);
    sc_evidence *evidence;
    assert_int_equal(sc_evidence_load(arena, folder, &evidence, NULL), SC_OK);
    assert_true(cap_bytes == SMALL_CAP ? evidence->lead->folded_steps > STEPS / 2 : !evidence->lead->folded_steps);
    return sc_diagnose(evidence);
}

static void the_wait_is_the_threads_alone_in_any_phase_and_after_folding(void **state) {
    static const sc_phase phases[] = {SC_PHASE_DATA, SC_PHASE_LOGGING, SC_PHASE_CHECKPOINT, SC_PHASE_EVALUATION,
                                      SC_PHASE_OTHER};
    for (size_t i = 0; i <= SC_COUNT(phases); i++) {
        const sc_diagnosis *d = diagnose(*state, i ? SMALL_CAP : LARGE_CAP, "Thread-", phases[i ? i - 1 : 0]);
        const sc_finding *first = d->findings.items;
        assert_string_equal(first->id, "gil_contention");
        assert_near(first->score, 1.0 / 3, 0.002);
        assert_int_equal(first->where.count, 1);
        assert_int_equal(first->where.items[0].line, BUSY_LINE);
        assert_true(sc_contains(first->evidence, "threads such as `Thread-6`"));
        SC_EACH (other, &d->findings)
            assert_true(other == first || other->basis == SC_BASIS_PRIOR);
        assert_true(!i || d->evidence->lead->holders.count <= 2);
    }
}

static void autograds_threads_are_no_rivals(void **state) {
    const sc_diagnosis *d = diagnose(*state, LARGE_CAP, "pt_autograd_", SC_PHASE_BACKWARD);
    SC_EACH (found, &d->findings)
        assert_string_not_equal(found->id, "gil_contention");
    assert_int_equal(sc_threads_of(d->evidence, d->evidence->ranks.items).count, 0);
}

static void sums_are_bounded_and_lose_no_tick(void **state) {
    enum { COUNT = 5 * SC_MOST_HOLDER_SUMS };
    sc_holder_record *sums = SC_NEW_ARRAY(*state, sc_holder_record, COUNT);
    for (uint32_t i = 0; i < COUNT; i++)
        sums[i] = (sc_holder_record){i, i + 1, .held_ticks = i == 77 ? 10 : 2, .blocking_ticks = 1, .name = "pool"};
    size_t count = sc_holders_merge(sums, COUNT, COUNT);
    double blocking_ticks = 0;
    bool has_heaviest = false;
    for (size_t i = 0; i < count; i++) {
        blocking_ticks += sums[i].blocking_ticks;
        has_heaviest = has_heaviest || sums[i].frame == 78;
    }
    assert_int_equal(count, SC_MOST_HOLDER_SUMS + 1);
    assert_true(has_heaviest && blocking_ticks == COUNT);
}

static bool is_read(sc_holder_record holder) {
    return sc_holders_read(&(sc_record){SC_RECORD_HOLDER, (const char *)&holder, sizeof holder},
                           &(sc_holder_record){0});
}

static void impossible_records_are_refused(void **state) {
    (void)state;
    sc_holder_record endless = {.held_ticks = 1};
    assert_true(is_read(endless));
    memset(endless.name, 'x', sizeof endless.name);
    assert_false(is_read(endless));
    assert_false(is_read((sc_holder_record){-1, .held_ticks = 1}));
    assert_false(is_read((sc_holder_record){.phase = SC_PHASE_COUNT, .held_ticks = 1}));
    assert_false(is_read((sc_holder_record){.held_ticks = NAN}));
    assert_false(is_read((sc_holder_record){.held_ticks = 1, .blocking_ticks = 2}));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_wait_is_the_threads_alone_in_any_phase_and_after_folding),
        ARENA_TEST(autograds_threads_are_no_rivals),
        ARENA_TEST(sums_are_bounded_and_lose_no_tick),
        ARENA_TEST(impossible_records_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
