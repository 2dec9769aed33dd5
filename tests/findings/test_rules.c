#include "support.h"

#include "base/text.h"
#include "made_up_run.h"

#define TORCH(members) "{'topic': 'torch', 'num_threads': 1, " members "}"
#define A100 TORCH("'device': 'cuda', 'cuda_capability': [8, 0], 'cudnn_benchmark': false, 'tf32_matmul': false")
#define TUNED_A100 TORCH("'device': 'cuda', 'cuda_capability': [8, 0], 'cudnn_benchmark': true, 'tf32_matmul': true")
#define GTX_1080 TORCH("'device': 'cuda', 'cuda_capability': [6, 1], 'tf32_matmul': false")
#define LOADER(members) "{'topic': 'loader', 'id': 2, " members "}"
#define AUTOCAST "{'topic': 'autocast', 'id': 'cuda'}"
#define CONVOLUTIONS "{'topic': 'forward', 'conv_modules': 4}"
#define FULL_DEVICE "{'topic': 'device_memory', 'reserved_max': 60, 'total': 80}"
#define DDP "{'topic': 'ddp'}"
#define ACCUMULATING [SC_TALLY_BATCHES] = 4, [SC_TALLY_BACKWARDS] = 4, [SC_TALLY_ACCUMULATED] = 4

static void climb(sc_step_record *step) {
    step->phase_ns[SC_PHASE_BACKWARD] += 100000 * step->number;
}

static void slow_down_everything(sc_step_record *step) {
    for (int i = 0; i < SC_PHASE_COUNT; i++)
        step->phase_ns[i] += step->phase_ns[i] * step->number / 100;
}

static void jump(sc_step_record *step) {
    step->phase_ns[SC_PHASE_BACKWARD] *= step->number > 50 ? 2 : 1;
}

static void stall_regularly(sc_step_record *step) {
    step->phase_ns[SC_PHASE_BACKWARD] += step->number % 20 ? 0 : 100000000;
}

static void stall_at_odd_times(sc_step_record *step) {
    step->phase_ns[SC_PHASE_BACKWARD] +=
        step->number == 9 || step->number == 14 || step->number == 51 || step->number == 72 ? 100000000 : 0;
}

static void save_regularly(sc_step_record *step) {
    step->phase_ns[SC_PHASE_CHECKPOINT] = step->number % 20 ? 0 : 100000000;
    step->tally[SC_TALLY_SAVES] = step->number % 20 == 0;
}

static const struct {
    const char *id;
    bool fires;
    made_up_run run;
} cases[] = {
    {"dataloader_bound", true, {.ms[SC_PHASE_DATA] = 2}},
    {"dataloader_bound", false, {.ms[SC_PHASE_DATA] = 1.5}},
    {"dataloader_bound", false, {.ms[SC_PHASE_DATA] = 9, .facts = {LOADER("'num_workers': 2")}}},
    {"dataloader_bound", true, {.ms[SC_PHASE_DATA] = 9, .facts = {"{'topic': 'loader', 'id': 3, 'num_workers': 2}"}}},
    {"cpu_bound_preprocessing", true, {.ms[SC_PHASE_DATA] = 10, .fetch_ms = 8}},
    {"cpu_bound_preprocessing", true, {.ms[SC_PHASE_DATA] = 10, .facts = {LOADER("'num_workers': 2")}}},
    {"cpu_bound_preprocessing", false, {.ms[SC_PHASE_DATA] = 10, .fetch_ms = 4}},
    {"cpu_bound_preprocessing", false, {.ms[SC_PHASE_DATA] = 10, .fetch_ms = 10, .fetch_waiting_part = 0.9}},
    {"storage_bound", true, {.ms[SC_PHASE_DATA] = 10, .fetch_ms = 10, .fetch_waiting_part = 0.9}},
    {"storage_bound", false, {.ms[SC_PHASE_DATA] = 10, .fetch_ms = 10, .fetch_waiting_part = 0.1}},
    {"pin_memory_off", false, {.facts = {A100, LOADER("'pin_memory': false, 'on_device': true")}}},
    {"pin_memory_off", true, {.facts = {A100}}},
    {"pin_memory_off", false, {.facts = {A100, LOADER("'pin_memory': true")}}},
    {"host_sync_in_loop", true, {.ms[SC_PHASE_HOST_SYNC] = 1, .tally[SC_TALLY_SYNCS] = 1, .facts = {A100}}},
    {"host_sync_in_loop", true, {.ms[SC_PHASE_HOST_SYNC] = 0.2, .tally[SC_TALLY_SYNCS] = 3, .facts = {A100}}},
    {"host_sync_in_loop", false, {.ms[SC_PHASE_HOST_SYNC] = 0.2, .tally[SC_TALLY_SYNCS] = 2, .facts = {A100}}},
    {"small_batch", true, {.samples = 32, .facts = {A100}}},
    {"small_batch", false, {.samples = 32}},
    {"small_batch", false, {.samples = 33, .facts = {A100}}},
    {"small_batch", false, {.samples = 32, .facts = {A100, FULL_DEVICE}}},
    {"small_batch", false, {.samples = 32, .ms[SC_PHASE_FORWARD] = 20, .facts = {A100}}},
    {"no_mixed_precision", true, {.facts = {A100}}},
    {"no_mixed_precision", true, {.facts = {TORCH("'device': 'mps', 'mps_autocast_supported': true")}}},
    {"no_mixed_precision", false, {.facts = {A100, "{'topic': 'mixed_precision', 'dtype': 'bfloat16'}"}}},
    {"no_mixed_precision", false, {.facts = {A100, AUTOCAST}}},
    {"no_mixed_precision", false, {.facts = {A100, "{'topic': 'parameters', 'dtypes': ['bfloat16', 'float32']}"}}},
    {"no_mixed_precision", false, {.facts = {GTX_1080}}},
    {"no_torch_compile", false, {.tally[SC_TALLY_COMPILED_CALLS] = 1, .facts = {"{'topic': 'compile_call'}"}}},
    {"no_torch_compile", false, {.ms[SC_PHASE_DATA] = 40}},
    {"checkpoint_in_hot_loop", true, {.vary = save_regularly}},
    {"checkpoint_in_hot_loop", true, {.ms[SC_PHASE_CHECKPOINT] = 0.12, .tally[SC_TALLY_SAVES] = 1}},
    {"checkpoint_in_hot_loop", false, {.ms[SC_PHASE_CHECKPOINT] = 0.01, .tally[SC_TALLY_SAVES] = 1}},
    {"checkpoint_in_hot_loop", false, {.ms[SC_PHASE_CHECKPOINT] = 0.1}},
    {"logging_in_hot_loop", true, {.ms[SC_PHASE_LOGGING] = 0.3}},
    {"logging_in_hot_loop", true, {.ms[SC_PHASE_LOGGING] = 0.12, .tally[SC_TALLY_LOG_LINES] = 1}},
    {"logging_in_hot_loop", false, {.ms[SC_PHASE_LOGGING] = 0.08, .tally[SC_TALLY_LOG_LINES] = 1}},
    {"logging_in_hot_loop", false, {.ms[SC_PHASE_LOGGING] = 0.1}},
    {"ddp_accumulation_without_no_sync",
     true,
     {.tally = {ACCUMULATING, [SC_TALLY_SYNCED_BACKWARDS] = 4}, .facts = {DDP}}},
    {"ddp_accumulation_without_no_sync",
     false,
     {.tally = {ACCUMULATING, [SC_TALLY_SYNCED_BACKWARDS] = 1}, .facts = {DDP}}},
    {"grad_accumulation_small_micro_batch", true, {.tally = {ACCUMULATING}, .facts = {A100}}},
    {"grad_accumulation_small_micro_batch", false, {.tally = {ACCUMULATING}, .facts = {A100, FULL_DEVICE}}},
    {"grad_accumulation_small_micro_batch",
     false,
     {.tally = {ACCUMULATING, [SC_TALLY_SYNCED_BACKWARDS] = 4}, .facts = {A100, DDP}}},
    {"grad_accumulation_small_micro_batch",
     false,
     {.tally = {[SC_TALLY_BACKWARDS] = 3, [SC_TALLY_ACCUMULATED] = 2, [SC_TALLY_OPTIMIZER_STEPS] = 2},
      .facts = {A100}}},
    {"cudnn_benchmark_off", true, {.facts = {A100, CONVOLUTIONS}}},
    {"cudnn_benchmark_off", false, {.facts = {TUNED_A100, CONVOLUTIONS}}},
    {"cudnn_benchmark_off", false, {.facts = {A100}}},
    {"cpu_with_accelerator_available", true, {.facts = {TORCH("'device': 'cpu', 'cuda_available': true")}}},
    {"cpu_with_accelerator_available", false, {.facts = {TORCH("'device': 'cuda', 'cuda_available': true")}}},
    {"tf32_off", true, {.facts = {A100}}},
    {"tf32_off", false, {.facts = {TUNED_A100}}},
    {"tf32_off", false, {.facts = {A100, AUTOCAST}}},
    {"tf32_off", false, {.facts = {GTX_1080}}},
    {"debug_mode_on", true, {.facts = {A100, "{'topic': 'environment', 'CUDA_LAUNCH_BLOCKING': '1'}"}}},
    {"debug_mode_on", false, {.facts = {"{'topic': 'environment', 'CUDA_LAUNCH_BLOCKING': '1'}"}}},
    {"thread_oversubscription", true, {.cores = 2, .facts = {"{'topic': 'torch', 'device': 'cpu', 'num_threads': 8}"}}},
    {"thread_oversubscription", false, {.facts = {"{'topic': 'torch', 'device': 'cpu', 'num_threads': 8}"}}},
    {"slow_optimizer", true, {.ms[SC_PHASE_OPTIMIZER] = 6}},
    {"slow_optimizer",
     false,
     {.ms[SC_PHASE_OPTIMIZER] = 6, .facts = {"{'topic': 'optimizer', 'id': 0, 'foreach': null, 'fused': true}"}}},
    {"step_time_drift", true, {.vary = climb}},
    {"step_time_drift", false, {.vary = jump}},
    {"step_time_drift", false, {.vary = slow_down_everything}},
    {"periodic_stall", true, {.vary = stall_regularly}},
    {"periodic_stall", false, {.vary = stall_at_odd_times}},
    {"periodic_stall", false, {.vary = save_regularly}},
};

static void rules_fire_where_they_must_and_nowhere_else(void **state) {
    for (size_t i = 0; i < SC_COUNT(cases); i++) {
        const sc_finding *finding = finding_named(diagnose_made_up_run(*state, &cases[i].run), cases[i].id);
        if ((finding != NULL) != cases[i].fires)
            fail_msg("case %zu: %s %s", i, cases[i].id, finding ? "fired" : "did not fire");
        if (!finding)
            continue;
        assert_true(finding->title && finding->suggestion && finding->expected_effect && finding->risk_note);
        assert_true(finding->score > 0 && finding->score <= 1 && yyjson_mut_obj_size(finding->numbers.value));
        assert_lacks(finding->evidence, "unknown");
    }
}

static void a_run_is_not_healthy_unless_its_model_was_inspected(void **state) {
    const sc_diagnosis *diagnosis = diagnose_made_up_run(*state, &(made_up_run){0});
    assert_lacks(diagnosis->verdict, "Healthy");
    assert_contains(diagnosis->verdict, "The model's modules were not profiled");
    assert_int_equal(diagnosis->findings.count, 1);
    assert_string_equal(diagnosis->findings.items[0].id, "no_torch_compile");
    assert_contains(sc_strings_join(*state, &diagnosis->limits, "\n"), "No epoch end, validation or checkpoint");
    assert_contains(sc_strings_join(*state, &diagnosis->limits, "\n"), "Not checked");
}

static void the_specific_finding_leads_and_its_time_counts_once(void **state) {
    made_up_run run = {.ms = {[SC_PHASE_DATA] = 20, [SC_PHASE_LOGGING] = 10.5},
                       .fetch_ms = 10,
                       .facts = {TORCH("'device': 'cpu', 'cuda_available': true")}};
    const sc_diagnosis *diagnosis = diagnose_made_up_run(*state, &run);
    const sc_finding *ranked = diagnosis->findings.items;
    assert_string_equal(ranked[0].id, "cpu_bound_preprocessing");
    assert_string_equal(ranked[0].where.items[0].file, "/project/data.py");
    assert_string_equal(ranked[1].id, "dataloader_bound");
    assert_string_equal(ranked[2].id, "logging_in_hot_loop");
    assert_int_equal(ranked[3].basis, SC_BASIS_PRIOR);
    assert_near(ranked[0].score, 0.25, 1e-6);
    assert_near(ranked[1].score, 0.5, 1e-6);
    assert_contains(ranked[1].expected_effect, "2.00x");
    assert_near(diagnosis->avoidable_share, 30.5 / 40, 1e-6);
}

static void an_untimed_device_gets_no_verdict_from_the_host(void **state) {
    made_up_run run = {.ms[SC_PHASE_DATA] = 20, .fetch_ms = 20, .facts = {A100}};
    const sc_diagnosis *diagnosis = diagnose_made_up_run(*state, &run);
    assert_string_equal(diagnosis->findings.items[0].id, "cpu_bound_preprocessing");
    SC_EACH (finding, &diagnosis->findings)
        assert_int_equal(finding->basis, SC_BASIS_PRIOR);
    assert_near(diagnosis->avoidable_share, 0, 0);
    assert_contains(diagnosis->verdict, "not checked");
    assert_contains(sc_strings_join(*state, &diagnosis->limits, "\n"), "can mislead");
}

static void needless_all_reduces_are_measured_where_their_wait_is_seen(void **state) {
    made_up_run run = {.tally = {ACCUMULATING, [SC_TALLY_SYNCED_BACKWARDS] = 4}, .facts = {DDP}};
    const char *id = "ddp_accumulation_without_no_sync";
    assert_int_equal(finding_named(diagnose_made_up_run(*state, &run), id)->basis, SC_BASIS_PRIOR);
    run.ms[SC_PHASE_COMMUNICATION] = 10;
    const sc_diagnosis *diagnosis = diagnose_made_up_run(*state, &run);
    assert_near(finding_named(diagnosis, id)->score, 0.375, 1e-6);
    assert_contains(diagnosis->next_step, id);
}

static double suggested_workers(sc_arena *arena, double cores, double waiting_part) {
    made_up_run run = {.ms[SC_PHASE_DATA] = 60, .fetch_ms = 60, .fetch_waiting_part = waiting_part, .cores = cores};
    const sc_finding *finding = finding_named(diagnose_made_up_run(arena, &run), "dataloader_bound");
    return sc_json_number(sc_json_freeze(finding->numbers), "suggested_workers", -1);
}

static void workers_exceed_the_cores_only_if_they_wait(void **state) {
    assert_near(suggested_workers(*state, 64, 0), 8, 0);
    assert_near(suggested_workers(*state, 4, 0), 3, 0);
    assert_near(suggested_workers(*state, 1, 0), 0, 0);
    assert_near(suggested_workers(*state, 2, 0.95), 8, 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(rules_fire_where_they_must_and_nowhere_else),
        ARENA_TEST(a_run_is_not_healthy_unless_its_model_was_inspected),
        ARENA_TEST(the_specific_finding_leads_and_its_time_counts_once),
        ARENA_TEST(an_untimed_device_gets_no_verdict_from_the_host),
        ARENA_TEST(needless_all_reduces_are_measured_where_their_wait_is_seen),
        ARENA_TEST(workers_exceed_the_cores_only_if_they_wait),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
