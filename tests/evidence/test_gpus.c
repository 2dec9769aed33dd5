#include <math.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "capture/writer.h"
#include "evidence/load.h"
#include "evidence/steps/gpus.h"
#include "findings/steps/gpus.h"
#include "made_up_run.h"
#include "report/gpus.h"
#include "support.h"

static const int64_t ms = 1000000;

/* Steps take 40 ms, so the window is from 0.2 to 4.2 s. GPU n has the id n + 1, and is read every 100 ms. */
typedef struct {
    const char *torch;    /* members of the trainer's fact */
    const char *facts[3]; /* members of each GPU's */
    float utilisation[3];
    int64_t reasons;
    const char *fault;
} machine;

static sc_evidence *evidence_of(sc_arena *arena, const machine *m) {
    made_up_run run = {.ms[SC_PHASE_FORWARD] = 33, .samples = 16};
    run.facts[0] = sc_format(arena, "{'topic': 'torch', %s}", m->torch ? m->torch : "'device': 'cuda'");
    const char *folder = write_made_up_run(arena, &run);
    sc_writer writer;
    sc_writer_init(&writer, sc_path_join(arena, folder, "captures"), "launcher", SC_WRITE_PLAIN);
    if (m->fault)
        write_made_up_fact(arena, &writer, 0, sc_format(arena, "{'topic': 'gpu_fault', 'why': '%s'}", m->fault));
    for (uint32_t n = 0; n < SC_COUNT(m->facts) && m->facts[n]; n++) {
        write_made_up_fact(arena, &writer, 0,
                           sc_format(arena, "{'topic': 'gpu', 'id': %u, 'index': %u, 'uuid': 'GPU-0000000%u', %s}",
                                     n + 1, n, n, m->facts[n]));
        for (int64_t at_ns = 50 * ms; at_ns < 6000 * ms; at_ns += 100 * ms) {
            bool is_steady = at_ns > 1200 * ms && at_ns < 4200 * ms;
            sc_device_record reading = {
                at_ns, 1 << 30, -1,   at_ns > 2700 * ms ? m->reasons : 0, is_steady ? m->utilisation[n] : 0, NAN, NAN,
                NAN,   NAN,     n + 1};
            assert_int_equal(sc_writer_append(&writer, SC_RECORD_DEVICE, &reading, sizeof reading, NULL, 0), 0);
        }
    }
    sc_writer_close(&writer);
    sc_evidence *evidence;
    assert_int_equal(sc_evidence_load(arena, folder, &evidence, NULL), SC_OK);
    return evidence;
}

/* For each GPU that is shown, its index and a letter for its tie. */
static const char *ties(sc_arena *arena, const machine *m) {
    sc_gpu_uses uses = sc_gpus_used(evidence_of(arena, m));
    sc_text text = {.arena = arena};
    SC_EACH (use, &uses)
        sc_text_format(&text, "%u%c", use->id - 1, "tpov"[use->tie]);
    return sc_text_string(&text);
}

static const char *limits(sc_arena *arena, const machine *m) {
    sc_strings listed = {0};
    sc_gpus_add_limits(evidence_of(arena, m), &listed);
    return sc_strings_join(arena, &listed, "\n");
}

#define OURS "'has_job_process': true, 'visible': true"
#define SEEN "'visible': true"
#define NAMES_1 "'device': 'cuda', 'cuda_uuids': ['00000001']"

static void the_surest_tie_decides(void **state) {
    assert_string_equal(ties(*state, &(machine){NAMES_1, {SEEN, "'visible': false", SEEN}}), "1t");
    assert_string_equal(ties(*state, &(machine){NAMES_1, {OURS, OURS, SEEN}}), "0p1t");
    assert_string_equal(ties(*state, &(machine){NAMES_1, {OURS, SEEN}}), "1t"); /* a host's id that equals ours */
    assert_string_equal(ties(*state, &(machine){NAMES_1, {SEEN}}), "");
    assert_string_equal(ties(*state, &(machine){NAMES_1, {SEEN ", 'parent_uuid': 'GPU-00000001'"}}), "0o");
    assert_string_equal(ties(*state, &(machine){NULL, {SEEN, SEEN, "'visible': false"}}), "0v1v");
    assert_string_equal(ties(*state, &(machine){"'device': null", {SEEN}}), "");
    assert_string_equal(ties(*state, &(machine){"'device': null", {SEEN ", 'in_container': true"}}), "0o");
    assert_string_equal(ties(*state, &(machine){"'device': 'mps'", {"'backend': 'apple'"}}), "0o");
    assert_string_equal(ties(*state, &(machine){"'device': 'cpu'", {"'backend': 'apple'"}}), "");
}

static void utilisation_is_that_of_the_window_and_the_gpus_that_trained(void **state) {
    assert_near(sc_gpus_utilisation(evidence_of(*state, &(machine){NULL, {OURS, OURS}, {0.2f, 0.6f}})), 0.4, 1e-6);
    assert_near(sc_gpus_utilisation(evidence_of(*state, &(machine){NAMES_1, {OURS, OURS}, {0, 0.9f}})), 0.9, 1e-6);
    assert_true(isnan(sc_gpus_utilisation(evidence_of(*state, &(machine){NULL, {SEEN, SEEN}, {0.2f, 0.6f}}))));
    assert_true(isnan(sc_gpus_utilisation(evidence_of(*state, &(machine){NULL, {OURS}, {NAN}}))));
}

static void a_small_batch_needs_an_idle_gpu(void **state) {
    const sc_finding *finding =
        finding_named(sc_diagnose(evidence_of(*state, &(machine){NULL, {OURS}, {0.2f}})), "small_batch");
    assert_non_null(finding);
    assert_near(finding->score, 0.24, 1e-6);
    assert_true(sc_contains(finding->evidence, "busy for 20% of the time"));
    assert_null(finding_named(sc_diagnose(evidence_of(*state, &(machine){NULL, {OURS}, {0.5f}})), "small_batch"));
    assert_null(finding_named(sc_diagnose(evidence_of(*state, &(machine){0})), "small_batch"));
}

static void limits_name_what_qualifies_the_figures(void **state) {
    assert_string_equal(limits(*state, &(machine){NULL, {OURS}, .reasons = 1}), "");
    const char *text = limits(*state, &(machine){NULL, {OURS, OURS}, .reasons = 0x40});
    assert_true(sc_starts_with(text, "GPU 0 was throttled (heat) for 51% of the time") &&
                sc_ends_with(text, "1 more."));
    const char *shared = OURS ", 'other_processes': 2, 'shared_since_ns': 5";
    assert_true(sc_starts_with(limits(*state, &(machine){NULL, {shared}}), "GPU 0 was shared with 2 other processes"));
    assert_string_equal(limits(*state, &(machine){NULL, {sc_format(*state, "%s, 'shared_until_ns': 9", shared)}}), "");
    assert_true(sc_contains(limits(*state, &(machine){NULL, {SEEN, SEEN}}), "listed no process of this job"));
    sc_evidence *longer = evidence_of(*state, &(machine){NULL, {OURS}});
    sc_strings listed = {0};
    longer->seconds = 3600;
    sc_gpus_add_limits(longer, &listed);
    assert_contains(sc_strings_join(*state, &listed, ""), "figures cover 2.95 s of the");
    assert_string_equal(limits(*state, &(machine){.fault = "it fell"}), "GPU readings are missing: it fell.");
    assert_string_equal(limits(*state, &(machine){"'device': 'cpu'", .fault = "it fell"}), "");
}

static void another_machine_has_its_own_clock(void **state) {
    sc_evidence *evidence = evidence_of(*state, &(machine){NULL, {OURS}, {0.25f}});
    sc_evidence *far = evidence_of(*state, &(machine){NULL, {OURS}, {0.75f}});
    SC_EACH (process, &far->processes) {
        (*process)->node = 1;
        SC_EACH (step, &(*process)->steps) {
            step->record.start_ns += 900000 * ms;
            step->record.end_ns += 900000 * ms;
        }
        SC_EACH (reading, &(*process)->devices)
            reading->at_ns += 900000 * ms;
        *SC_PUSH(*state, &evidence->processes) = *process;
    }
    *SC_PUSH(*state, &evidence->ranks) = far->ranks.items[0];
    evidence->nodes = 2;
    assert_near(sc_gpus_utilisation(evidence), 0.5, 1e-6);
    sc_result result = sc_result_new(*state, "profile", "", NULL);
    sc_report_gpus(result, evidence);
    assert_true(sc_contains(sc_document_text(result.document, 0, false), "GPU 0 of node 1"));
    assert_true(sc_contains(sc_document_html(result.document), "GPU utilization"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_surest_tie_decides),
        ARENA_TEST(utilisation_is_that_of_the_window_and_the_gpus_that_trained),
        ARENA_TEST(a_small_batch_needs_an_idle_gpu),
        ARENA_TEST(limits_name_what_qualifies_the_figures),
        ARENA_TEST(another_machine_has_its_own_clock),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
