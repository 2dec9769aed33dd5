#include "support.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "report/chrome_trace.h"

/* Two ranks, each with a warm-up step, a step whose loss is NaN, and a save. */
static sc_evidence two_ranks(sc_arena *arena) {
    sc_evidence evidence = {.arena = arena, .folder = "run", .warmup = 1, .measured = 1};
    sc_process *process = SC_NEW(arena, sc_process);
    for (int64_t i = 0; i < 2; i++) {
        sc_step step = {{i + 1, 7000 + 10000 * i, 17000 + 10000 * i, 32}, true, i ? NAN : 2.5};
        step.record.phase_ns[SC_PHASE_OTHER] = 999;
        step.record.phase_ns[SC_PHASE_FORWARD] = 6000;
        step.record.phase_ns[SC_PHASE_DATA] = 3001;
        *SC_PUSH(arena, &process->steps) = step;
    }
    static const sc_function function = {"main", "a\"b.py", .is_user_code = true};
    *SC_PUSH(arena, &process->frames) = (sc_frame){0};
    *SC_PUSH(arena, &process->frames) = (sc_frame){0, &function, 9, "save(\"\\x\")", 1};
    *SC_PUSH(arena, &process->spans) = (sc_span_record){27000, 500, 1, SC_SPAN_SAVE};
    *SC_PUSH(arena, &process->spans) = (sc_span_record){27000, 1, 99, 99};
    for (int rank = 0; rank < 2; rank++)
        *SC_PUSH(arena, &evidence.ranks) = (sc_rank){process, rank};
    return evidence;
}

static void phases_fill_their_step_and_calls_keep_their_time(void **state) {
    sc_evidence evidence = two_ranks(*state);
    const char *path = sc_path_join(*state, scratch_folder(*state), "trace.json");
    yyjson_val *trace, *event;
    assert_int_equal(sc_chrome_trace_write(&evidence, path, NULL), SC_OK);
    assert_int_equal(sc_json_load(*state, path, &trace, NULL), SC_OK);
    sc_text seen = {.arena = *state};
    size_t i, n;
    yyjson_arr_foreach (sc_json_get(trace, "traceEvents"), i, n, event)
        if (sc_json_int(event, "pid", 0) == 2 && sc_json_get(event, "ts"))
            sc_text_format(&seen, "%s %g+%g%s; ", sc_json_string(event, "name", ""), sc_json_number(event, "ts", 0),
                           sc_json_number(event, "dur", 0), sc_json_string(event, "args.source", ""));
    assert_string_equal(sc_text_string(&seen),
                        "warm-up step 0+10; data 0+3.001; forward 3.001+6; other 9.001+0.999; loss 10+0; "
                        "step 10+10; data 10+3.001; forward 13.001+6; other 19.001+0.999; "
                        "save 19.5+0.5save(\"\\x\"); call 19.999+0.001; ");
}

static void add_fact(sc_arena *arena, sc_process *process, int64_t at_ns, const char *text) {
    yyjson_val *data;
    assert_int_equal(sc_json_parse(arena, text, strlen(text), "", &data, NULL), SC_OK);
    sc_facts_add(arena, &process->facts, at_ns, 0, data);
}

static void a_process_without_steps_shows_its_monitor(void **state) {
    sc_evidence evidence = {.arena = *state, .folder = "run"};
    sc_process *process = *SC_PUSH(*state, &evidence.processes) = sc_process_new(*state, "actor");
    add_fact(*state, process, 0, "{\"topic\":\"span\",\"id\":1,\"name\":\"a\\\"b\",\"category\":\"policy\"}");
    add_fact(*state, process, 9000, "{\"topic\":\"alert\",\"id\":1,\"message\":\"slow\"}");
    *SC_PUSH(*state, &process->user_spans) = (sc_user_span_record){9000, 2000, 1, 0};
    *SC_PUSH(*state, &process->user_spans) = (sc_user_span_record){9000, 1000, UINT32_MAX, 1};
    const char *path = sc_path_join(*state, scratch_folder(*state), "trace.json");
    yyjson_val *trace, *event;
    assert_int_equal(sc_chrome_trace_write(&evidence, path, NULL), SC_OK);
    assert_int_equal(sc_json_load(*state, path, &trace, NULL), SC_OK);
    sc_text seen = {.arena = *state};
    size_t i, n;
    yyjson_arr_foreach (sc_json_get(trace, "traceEvents"), i, n, event)
        if (sc_json_get(event, "ts"))
            sc_text_format(&seen, "%g: %s %g+%g %s; ", sc_json_number(event, "tid", 0),
                           sc_json_string(event, "name", ""), sc_json_number(event, "ts", 0),
                           sc_json_number(event, "dur", 0),
                           sc_json_string(event, "cat", sc_json_string(event, "args.message", "")));
    assert_string_equal(sc_text_string(&seen), "4: a\"b 0+2 policy; 5: span 1+1 overall; 3: alert 2+0 slow; ");
}

static void failures_name_their_cause(void **state) {
    sc_evidence evidence = two_ranks(*state);
    sc_error err;
    assert_int_equal(sc_chrome_trace_write(&evidence, "/dev/full", &err), SC_ERR_SYSTEM);
    assert_contains(err.message, "No space left");
    evidence.ranks.count = 0;
    assert_int_equal(sc_chrome_trace_write(&evidence, "/dev/null", &err), SC_ERR_INPUT);
    assert_contains(err.message, "no steps");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(phases_fill_their_step_and_calls_keep_their_time),
        ARENA_TEST(a_process_without_steps_shows_its_monitor),
        ARENA_TEST(failures_name_their_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
