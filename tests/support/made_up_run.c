#include "made_up_run.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/writer.h"
#include "evidence/load.h"
#include "support.h"

enum { USER_FRAME = 1, FETCH_FRAME = 2, DATASET_FRAME = 3, TICKS_PER_STEP = 10 };

char *made_up_json(sc_arena *arena, const char *text) {
    char *json = sc_copy(arena, text);
    for (char *at = json; (at = strchr(at, '\''));)
        *at = '"';
    return json;
}

static void put(sc_writer *writer, sc_record_type type, const void *fixed, size_t bytes) {
    assert_int_equal(sc_writer_append(writer, type, fixed, bytes, NULL, 0), 0);
}

static void put_frames(sc_writer *writer) {
    static const char names[][80] = {"main\0/project/train.py",
                                     "fetch\0/env/site-packages/torch/utils/data/_utils/fetch.py",
                                     "__getitem__\0/project/data.py"};
    for (uint32_t id = 1; id <= SC_COUNT(names); id++) {
        sc_function_record function = {id, 1};
        assert_int_equal(
            sc_writer_append(writer, SC_RECORD_FUNCTION, &function, sizeof function, names[id - 1], sizeof *names), 0);
        put(writer, SC_RECORD_FRAME, &(sc_frame_record){id, id - 1, id, 10 * id}, sizeof(sc_frame_record));
    }
}

void write_made_up_fact(sc_arena *arena, sc_writer *writer, uint32_t frame, const char *text) {
    const char *json = made_up_json(arena, text);
    sc_fact_record fact = {1, frame};
    assert_int_equal(sc_writer_append(writer, SC_RECORD_FACT, &fact, sizeof fact, json, strlen(json)), 0);
}

static sc_step_record make_step(const made_up_run *run, int64_t number, int64_t start_ns) {
    static const double usual_ms[SC_PHASE_COUNT] = {
        [SC_PHASE_DATA] = 0.5, [SC_PHASE_FORWARD] = 3, [SC_PHASE_BACKWARD] = 5.5, [SC_PHASE_OPTIMIZER] = 1};
    static const uint32_t usual_tally[SC_TALLY_COUNT] = {
        [SC_TALLY_BATCHES] = 1, [SC_TALLY_BACKWARDS] = 1, [SC_TALLY_ACCUMULATED] = 1, [SC_TALLY_OPTIMIZER_STEPS] = 1};
    sc_step_record step = {
        number,     start_ns, start_ns, run->samples ? run->samples : 128, .samples_source = SC_SAMPLES_LOADER,
        .loader = 2};
    step.fetch_ns = (int64_t)(1e6 * run->fetch_ms);
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        step.phase_ns[i] = (int64_t)(1e6 * (run->ms[i] ? run->ms[i] : usual_ms[i]));
    for (int i = 0; i < SC_TALLY_COUNT; i++)
        step.tally[i] = run->tally[i] ? run->tally[i] : usual_tally[i];
    if (run->vary)
        run->vary(&step);
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        step.end_ns += step.phase_ns[i];
    return step;
}

/* One tick for each millisecond, and the clocks to go with them. */
static void put_samples(sc_writer *writer, const made_up_run *run, const sc_step_record *step, int64_t *cpu_ns) {
    double waiting_ms = run->fetch_ms * run->fetch_waiting_part;
    sc_sample_record fetch = {step->end_ns, DATASET_FRAME, (uint16_t)(run->fetch_ms - waiting_ms), (uint16_t)waiting_ms,
                              SC_PHASE_DATA};
    sc_sample_record model = {step->end_ns, USER_FRAME, TICKS_PER_STEP, 0, SC_PHASE_FORWARD};
    put(writer, SC_RECORD_SAMPLE, &fetch, sizeof fetch);
    put(writer, SC_RECORD_SAMPLE, &model, sizeof model);
    *cpu_ns += step->end_ns - step->start_ns - (int64_t)(1e6 * waiting_ms);
    put(writer, SC_RECORD_CLOCKS, &(sc_clocks_record){step->end_ns, *cpu_ns}, sizeof(sc_clocks_record));
}

const char *write_made_up_run(sc_arena *arena, const made_up_run *run) {
    static const char *const usual_facts[] = {
        "{'topic': 'torch', 'device': 'cpu', 'num_threads': 1}",
        "{'topic': 'parameters', 'count': 1000, 'dtypes': ['float32']}",
        "{'topic': 'loader', 'id': 2, 'num_workers': 0, 'pin_memory': false}",
        "{'topic': 'optimizer', 'id': 0, 'name': 'AdamW', 'tensors': 6, 'foreach': null, 'fused': null}",
        "{'topic': 'forward', 'conv_modules': 0}",
    };
    const char *folder = scratch_folder(arena), *captures = sc_path_join(arena, folder, "captures");
    const char *manifest = made_up_json(
        arena, sc_format(arena,
                         "{'format': 1, 'kind': 'profile', 'cmd': ['python', 'train.py'], 'cwd': '/project', "
                         "'machine': {'cores_usable': %g}, 'outcome': {'end_reason': 'window_complete'}}",
                         run->cores ? run->cores : 8));
    assert_int_equal(sc_file_make_folders(captures, NULL), SC_OK);
    assert_int_equal(sc_file_write(sc_path_join(arena, folder, "run.json"), manifest, strlen(manifest), NULL), SC_OK);
    sc_writer writer;
    sc_writer_init(&writer, captures, "1", SC_WRITE_PLAIN);
    put_frames(&writer);
    for (size_t i = 0; i < SC_COUNT(usual_facts); i++)
        write_made_up_fact(arena, &writer, USER_FRAME, usual_facts[i]);
    for (size_t i = 0; i < SC_COUNT(run->facts) && run->facts[i]; i++)
        write_made_up_fact(arena, &writer, USER_FRAME, run->facts[i]);
    for (int64_t number = 1, at_ns = 1000, cpu_ns = 0; number <= MADE_UP_WARMUP + MADE_UP_STEPS; number++) {
        sc_step_record step = make_step(run, number, at_ns);
        put(&writer, SC_RECORD_STEP, &step, sizeof step);
        put_samples(&writer, run, &step, &cpu_ns);
        if (number == MADE_UP_WARMUP || number == MADE_UP_WARMUP + MADE_UP_STEPS)
            put(&writer, SC_RECORD_WINDOW, &(sc_window_record){number, number > MADE_UP_WARMUP},
                sizeof(sc_window_record));
        at_ns = step.end_ns;
    }
    sc_writer_close(&writer);
    return folder;
}

sc_diagnosis *diagnose_made_up_run(sc_arena *arena, const made_up_run *run) {
    sc_evidence *evidence;
    assert_int_equal(sc_evidence_load(arena, write_made_up_run(arena, run), &evidence, NULL), SC_OK);
    return sc_diagnose(evidence);
}

const sc_finding *finding_named(const sc_diagnosis *diagnosis, const char *id) {
    SC_EACH (finding, &diagnosis->findings)
        if (sc_equal(finding->id, id))
            return finding;
    return NULL;
}
