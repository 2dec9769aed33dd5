#include "support.h"

#include "base/file.h"
#include "base/text.h"
#include "report/operators.h"
#include "report/trace.h"
#include "trace/trace.h"

static const char sample[] =
    "{\"schemaVersion\": 1, \"note\": \"traceEvents ]}\", \"traceEvents\": ["
    "{\"ph\":\"X\",\"cat\":\"user_annotation\",\"name\":\"ProfilerStep#1\",\"pid\":1,\"tid\":1,\"ts\":0,\"dur\":2000},"
    "{\"ph\":\"X\",\"cat\":\"python_function\",\"name\":\"a.py(3): f\",\"pid\":1,\"tid\":1,\"ts\":1,\"dur\":990},"
    "{\"ph\":\"X\",\"cat\":\"Operator\",\"name\":\"enumerate(DataLoader)#x\",\"pid\":1,\"tid\":\"1\",\"ts\":2,\"dur\":"
    "900},"
    "{\"ph\":\"X\",\"cat\":\"cuda_runtime\",\"name\":\"cudaLaunchKernel\",\"pid\":1,\"tid\":1,\"ts\":995,\"dur\":5,"
    "\"args\":{\"correlation\":4}},"
    "{\"ph\":\"X\",\"cat\":\"kernel\",\"name\":\"nccl\\\"}\\\\\",\"ts\":1000,\"dur\":10.5,\"args\":{\"correlation\":4}}"
    "], \"distributedInfo\": {\"rank\": 3}, \"deviceProperties\": [{\"id\": 0, \"name\": \"A100\"}]}";

static sc_status load(sc_arena *arena, const char *path, const char *bytes, size_t length, sc_trace_job *job) {
    FILE *file = fopen(path, "wb");
    assert_true(file && fwrite(bytes, 1, length, file) == length);
    assert_true(file && fclose(file) == 0);
    sc_error err;
    sc_status status = sc_trace_job_load(arena, &(sc_strings){&path, 1}, job, &err);
    if (status != SC_OK)
        assert_contains(err.message, path);
    return status;
}

static const char *scratch_file(sc_arena *arena) {
    return sc_path_join(arena, scratch_folder(arena), "trace.json");
}

static void test_every_prefix_is_cut_or_refused(void **state) {
    const char *path = scratch_file(*state);
    size_t events = 0;
    sc_trace_job job;
    for (size_t length = 0; length < sizeof sample - 1; length++) {
        if (load(*state, path, sample, length, &job) != SC_OK) {
            assert_int_equal(events, 0);
            continue;
        }
        assert_true(job.ranks.items[0].is_cut);
        assert_in_range(job.ranks.items[0].events, events, events + 1);
        events = job.ranks.items[0].events;
    }
    assert_int_equal(events, 5);
}

static void test_a_read_may_end_at_any_byte(void **state) {
    const char *path = scratch_file(*state);
    enum { READ_BYTES = 1 << 17 };
    char *padded = memset(sc_arena_alloc(*state, READ_BYTES + sizeof sample, 1), ' ', READ_BYTES);
    memcpy(padded + READ_BYTES, sample, sizeof sample);
    for (size_t shift = 0; shift < sizeof sample; shift++) {
        sc_trace_job job;
        assert_int_equal(load(*state, path, padded + shift, READ_BYTES + sizeof sample - 1 - shift, &job), SC_OK);
        const sc_trace *trace = job.ranks.items;
        assert_true(!trace->limits.count && trace->rank == 3 && trace->events == 5);
        assert_string_equal(trace->device, "A100");
        assert_string_equal(trace->kernels.items[0].name, "nccl\"}\\");
        assert_near(trace->idle.parts[SC_IDLE_INPUT].us, 900, 0);
        assert_string_equal(trace->idle.parts[SC_IDLE_INPUT].culprits.items[0].place.file, "a.py");
    }
}

static void test_damage_gives_an_answer_or_an_error(void **state) {
    const char *path = scratch_file(*state);
    static const char alphabet[] = "{}[]\",:\\-e.90 \0\n\xff(";
    size_t answers = 0;
    for (size_t at = 0; at < sizeof sample - 1; at++) {
        for (size_t i = at % 4; i < sizeof alphabet - 1; i += 4) {
            sc_arena *arena = sc_arena_new();
            char *damaged = sc_copy(arena, sample);
            damaged[at] = alphabet[i];
            sc_trace_job job;
            if (load(arena, path, damaged, sizeof sample - 1, &job) == SC_OK) {
                const sc_trace_diagnosis *diagnosis = sc_trace_diagnose(arena, &job, i % 2 ? &job : NULL);
                assert_non_null(sc_json_write(sc_report_trace(diagnosis, 5).json, false));
                assert_contains(sc_document_text(sc_report_trace(diagnosis, 5).document, 0, false), "GPU");
                answers++;
            }
            sc_arena_free(arena);
        }
    }
    assert_true(answers > sizeof sample);
}

static void test_users_frames(void **state) {
    (void)state;
    const char *users[] = {"train.py(1): f", "/home/a (b)/x.py(22): <module>", "torch_model.py(3): g"};
    const char *others[] = {"torch/nn/x.py(1): f",
                            "threading.py(9): run",
                            "/v/site-packages/a.py(1): f",
                            "<built-in method item>",
                            "nn.Module: Linear_0",
                            "): f",
                            "(1): f"};
    for (size_t i = 0; i < SC_COUNT(users); i++)
        assert_true(sc_trace_frame_is_users(users[i], strlen(users[i])));
    for (size_t i = 0; i < SC_COUNT(others); i++)
        assert_false(sc_trace_frame_is_users(others[i], strlen(others[i])));
}

/* The ids of the findings for twenty equal operators on a GPU, in a step of 1,000 ns. */
static const char *on_a_gpu(sc_arena *arena, int issue_ns, const char *operation) {
    sc_text text = {.arena = arena};
    sc_text_format(&text, "{\"device\":\"cuda:0\",\"step_ns\":[1000],\"issue_ns\":[%d],\"passes\":[[", issue_ns);
    for (int i = 0; i < 20; i++)
        sc_text_format(&text, "%s{\"name\":\"aten::add\",\"ns\":9,\"place\":7,%s}", i ? "," : "", operation);
    sc_text_add(&text, "]]}");
    yyjson_val *recording;
    assert_int_equal(sc_json_parse(arena, text.bytes, text.length, "test", &recording, NULL), SC_OK);
    sc_model_diagnosis diagnosis = sc_operators_diagnose(arena, recording);
    sc_strings ids =
        sc_json_strings(arena, sc_json_freeze(sc_report_operators(&diagnosis, NULL).json), "diagnosis.bottlenecks");
    return sc_strings_join(arena, &ids, " ");
}

static void test_operators_on_an_accelerator(void **state) {
    assert_string_equal(on_a_gpu(*state, 990, "\"bytes\":1000"), "tiny_ops launch_bound");
    assert_string_equal(on_a_gpu(*state, 300, "\"bytes\":1000"), "tiny_ops");
    assert_string_equal(on_a_gpu(*state, 990, "\"bytes\":1e9"), "");
    assert_string_equal(on_a_gpu(*state, 990, "\"waits\":true"), "host_sync_in_loop");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(test_every_prefix_is_cut_or_refused),     ARENA_TEST(test_a_read_may_end_at_any_byte),
        ARENA_TEST(test_damage_gives_an_answer_or_an_error), ARENA_TEST(test_users_frames),
        ARENA_TEST(test_operators_on_an_accelerator),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
