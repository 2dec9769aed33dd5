#include "support.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/reader.h"
#include "capture/writer.h"
#include "evidence/load.h"
#include "made_up_run.h"
#include "report/profile.h"

enum { FUTURE_TYPE = 999, MANY = 30000 };

static int64_t count_in_order(sc_arena *arena, const char *folder) {
    int64_t count = 0;
    sc_strings names = sc_file_list(arena, folder);
    SC_EACH (name, &names) {
        sc_reader reader;
        assert_int_equal(sc_reader_open_file(arena, &reader, sc_path_join(arena, folder, *name), NULL), SC_OK);
        for (sc_record record; sc_reader_next(&reader, &record); count++) {
            int64_t fields[2]; /* the writer had only the first */
            sc_record_take(&record, fields, sizeof fields);
            assert_true(fields[0] == count && fields[1] == 0);
        }
        assert_false(reader.cut);
    }
    assert_true(names.count > 1);
    return count;
}

static void everything_before_a_kill_is_there(void **state) {
    for (sc_write_mode mode = SC_WRITE_BEST; mode <= SC_WRITE_PLAIN; mode++) {
        const char *folder = scratch_folder(*state);
        pid_t child = fork();
        if (!child) {
            sc_writer writer;
            sc_writer_init(&writer, folder, "child", mode);
            for (int64_t i = 0; i < MANY; i++)
                sc_writer_append(&writer, SC_RECORD_LOSS, &i, sizeof i, NULL, 0);
            raise(SIGKILL);
        }
        assert_int_equal(waitpid(child, NULL, 0), child);
        assert_int_equal(count_in_order(*state, folder), MANY);
        sc_reader_trim_folder(folder);
        assert_int_equal(count_in_order(*state, folder), MANY);
    }
}

static void a_reused_descriptor_is_not_written_to(void **state) {
    const char *folder = scratch_folder(*state), *theirs = sc_path_join(*state, scratch_folder(*state), "model.pt");
    sc_writer writer;
    sc_writer_init(&writer, folder, "1", SC_WRITE_PLAIN);
    int64_t value = 0;
    assert_int_equal(sc_writer_append(&writer, SC_RECORD_LOSS, &value, sizeof value, NULL, 0), 0);
    assert_int_equal(close(writer.fd), 0);
    int taken = creat(theirs, 0600);
    assert_int_equal(taken, writer.fd);
    value++;
    assert_int_equal(sc_writer_append(&writer, SC_RECORD_LOSS, &value, sizeof value, NULL, 0), 0);
    sc_writer_close(&writer);
    assert_int_equal(close(taken), 0);
    sc_bytes content;
    assert_int_equal(sc_file_read(*state, theirs, 0, &content, NULL), SC_OK);
    assert_int_equal(count_in_order(*state, folder), 2);
}

static void a_failure_stops_the_writer(void **state) {
    sc_writer writer;
    sc_writer_init(&writer, sc_path_join(*state, scratch_folder(*state), "missing"), "1", SC_WRITE_BEST);
    char *large = sc_arena_alloc(*state, SC_RECORD_MAX_BYTES + 1, 1);
    assert_int_equal(sc_writer_append(&writer, SC_RECORD_FACT, large, SC_RECORD_MAX_BYTES + 1, NULL, 0), EMSGSIZE);
    assert_int_equal(sc_writer_append(&writer, SC_RECORD_FACT, large, 8, NULL, 0), ENOENT);
}

typedef struct {
    const char *folder, *path;
    sc_bytes whole;
} sample_run;

static sample_run make_run(sc_arena *arena) {
    sample_run run = {write_made_up_run(arena, &(made_up_run){.ms[SC_PHASE_DATA] = 10, .fetch_ms = 9})};
    run.path = sc_path_join(arena, run.folder, "captures/1.0.capture");
    assert_int_equal(sc_file_read(arena, run.path, SIZE_MAX, &run.whole, NULL), SC_OK);
    return run;
}

/* The number of steps, or -1 if the capture is refused. Every form of the answer is made. */
static long steps_with(const sample_run *run, const char *bytes, size_t length) {
    sc_arena *arena = sc_arena_new();
    sc_evidence *evidence;
    long steps = -1;
    unlink(run->path);
    assert_int_equal(sc_file_write(run->path, bytes, length, NULL), SC_OK);
    if (sc_evidence_load(arena, run->folder, &evidence, NULL) == SC_OK) {
        const sc_diagnosis *diagnosis = sc_diagnose(evidence);
        assert_contains(sc_json_write(sc_report_profile(diagnosis).json, false), "findings");
        assert_contains(sc_document_markdown(sc_report_profile(diagnosis).document), "The run");
        steps = (long)evidence->lead->steps.count;
    }
    sc_arena_free(arena);
    return steps;
}

static void a_cut_anywhere_keeps_what_came_before(void **state) {
    sample_run run = make_run(*state);
    long before = 0;
    for (size_t length = 0; length < run.whole.length; length += length < 1500 ? 1 : 211) {
        long steps = steps_with(&run, run.whole.bytes, length);
        assert_true(steps >= before);
        before = steps;
    }
    assert_true(before >= MADE_UP_STEPS);
}

static void a_changed_byte_never_invents_a_step(void **state) {
    sample_run run = make_run(*state);
    char *changed = sc_copy_bytes(*state, run.whole.bytes, run.whole.length);
    for (size_t at = 0; at < 4000; at += 3) {
        changed[at] = (char)~changed[at];
        assert_true(steps_with(&run, changed, 4000) < MADE_UP_STEPS / 5);
        changed[at] = run.whole.bytes[at];
    }
}

static void an_unknown_record_is_skipped(void **state) {
    sample_run run = make_run(*state);
    sc_text text = {.arena = *state};
    sc_text_add_bytes(&text, run.whole.bytes, sizeof(sc_segment_header));
    sc_text_add_bytes(&text, &(sc_record_header){FUTURE_TYPE, 5}, sizeof(sc_record_header));
    sc_text_add_bytes(&text, "later\0\0", 8);
    sc_text_add_bytes(&text, run.whole.bytes + sizeof(sc_segment_header), run.whole.length - sizeof(sc_segment_header));
    assert_int_equal(steps_with(&run, text.bytes, text.length), MADE_UP_WARMUP + MADE_UP_STEPS);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(everything_before_a_kill_is_there),   ARENA_TEST(a_reused_descriptor_is_not_written_to),
        ARENA_TEST(a_failure_stops_the_writer),          ARENA_TEST(a_cut_anywhere_keeps_what_came_before),
        ARENA_TEST(a_changed_byte_never_invents_a_step), ARENA_TEST(an_unknown_record_is_skipped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
