/* Each rule on made-up evidence from a device: where it must fire, and where it must not. */
#include "support.h"

#include <math.h>

#include "base/text.h"
#include "findings/engine.h"
#include "findings/memory/diagnosis.h"

enum { STEPS = 41 };
static const double mib = 1 << 20;

/* In MiB, and for each step. */
typedef struct {
    double forward, state, reserved;
    double tensor_growth, forward_growth, cache_growth, heap_growth, worker_growth;
} shape;

/* It has 1000 MiB of parameters, and 4000 MiB of room. */
static sc_memory_rank *add_rank(sc_memory_profile *run, shape s) {
    sc_memory_rank *rank = SC_PUSH(run->arena, &run->ranks);
    *rank = (sc_memory_rank){.rank = (int)run->ranks.count - 1, .after_input = {1000 * mib}, .room_step = STEPS - 1};
    rank->room = rank->host_room = 4000 * mib;
    double before = 1000 * mib;
    for (int i = 0; i < STEPS; i++) {
        double cleared = (1000 + s.state + i * s.tensor_growth) * mib;
        double forward = (s.forward + i * s.forward_growth) * mib, peak = cleared + forward;
        double reserved = fmax(peak, (s.reserved + i * s.cache_growth) * mib);
        sc_memory_step step = {.heap = i * s.heap_growth * mib, .worker_bytes = i * s.worker_growth * mib};
        for (sc_memory_boundary at = 0; at < SC_AFTER_COUNT; at++)
            step.after[at] = (sc_memory_reading){at ? cleared : before + forward, reserved, peak, NAN};
        *SC_PUSH(run->arena, &rank->steps) = step;
        before = cleared;
    }
    rank->parts[SC_MEMORY_OPTIMIZER_STATE] = s.state * mib;
    sc_memory_rank_indicate(rank);
    return rank;
}

static sc_memory_profile *run_of(sc_arena *arena, shape s) {
    sc_memory_profile *run = SC_NEW(arena, sc_memory_profile);
    *run = (sc_memory_profile){.arena = arena, .device = "cuda", .on_accelerator = true};
    add_rank(run, s);
    return run;
}

static sc_memory_diagnosis diagnose(const sc_memory_profile *run) {
    static const sc_evidence of_a_whole_run;
    return sc_memory_diagnose(&of_a_whole_run, run, (sc_memory_bounds){NAN, NAN});
}

static const char *ids(const sc_memory_profile *run) {
    sc_memory_diagnosis diagnosis = diagnose(run);
    sc_strings found = {0};
    SC_EACH (finding, &diagnosis.findings)
        *SC_PUSH(run->arena, &found) = finding->id;
    return sc_strings_join(run->arena, &found, " ");
}

static void the_larger_cause_comes_first_and_growth_before_it(void **state) {
    assert_string_equal(ids(run_of(*state, (shape){.forward = 200, .state = 200})), "");
    assert_string_equal(ids(run_of(*state, (shape){.forward = 3000, .state = 2000})),
                        "activation_memory optimizer_state");
    assert_string_equal(ids(run_of(*state, (shape){.forward = 1500, .state = 2000})),
                        "optimizer_state activation_memory");
    assert_string_equal(ids(run_of(*state, (shape){.state = 2000, .tensor_growth = 1})), "memory_leak optimizer_state");
}

static void a_leak_says_when_memory_runs_out(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){.tensor_growth = 10});
    yyjson_val *numbers = sc_json_freeze(diagnose(run).findings.items[0].numbers);
    assert_near(sc_json_number(numbers, "growth_mib_per_step", 0), 10, 0);
    assert_near(sc_json_number(numbers, "out_of_memory_step", 0), 440, 0);
    run->ranks.items[0].collector_is_off = true;
    assert_contains(diagnose(run).findings.items[0].suggestion, "gc.collect()");
    run->ranks.items[0].steps.count = 5;
    assert_string_equal(ids(run), "");
    assert_contains(diagnose(run).limits.items[0], "Not checked");
    run->ran_out = true;
    assert_string_equal(ids(run), "memory_leak");
}

static void caches_crumbs_and_longer_batches_are_no_leak(void **state) {
    assert_string_equal(ids(run_of(*state, (shape){.reserved = 1000, .cache_growth = 5})), "");
    assert_string_equal(ids(run_of(*state, (shape){.tensor_growth = 0.001, .heap_growth = 0.1})), "");
    assert_string_equal(ids(run_of(*state, (shape){.tensor_growth = 1, .forward_growth = 4})), "");
    assert_string_equal(ids(run_of(*state, (shape){.worker_growth = 0.1})), "");
    assert_string_equal(ids(run_of(*state, (shape){.heap_growth = 1})), "memory_leak");
    assert_string_equal(ids(run_of(*state, (shape){.worker_growth = 1})), "worker_memory_growth");
    sc_memory_profile *run = run_of(*state, (shape){.tensor_growth = 0.0625});
    run->ranks.items[0].recorder_growth = 0.0625 * mib;
    assert_string_equal(ids(run), "");
}

static void a_graph_is_not_also_a_leak_unless_there_are_both(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){.tensor_growth = 10});
    *SC_PUSH(*state, &run->ranks.items[0].growing_holders) = (sc_memory_holder){"losses", 1, 4, 30};
    assert_string_equal(ids(run), "retained_graph");
    *SC_PUSH(*state, &run->ranks.items[0].growing_holders) = (sc_memory_holder){"outputs", 1, 9 * mib, 0};
    assert_string_equal(ids(run), "memory_leak retained_graph");
}

static void fragmentation_needs_a_caching_allocator(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){.reserved = 2000});
    assert_string_equal(ids(run), "fragmentation");
    assert_contains(diagnose(run).findings.items[0].suggestion, "expandable_segments");
    run->has_expandable_segments = true;
    assert_lacks(diagnose(run).findings.items[0].suggestion, "expandable_segments");
    run->on_accelerator = false;
    assert_string_equal(ids(run), "");
    assert_string_equal(ids(run_of(*state, (shape){.forward = 9000, .reserved = 11000})), "activation_memory");
}

static void graphs_in_eval_mode_must_be_shown_to_be_unused(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){0});
    sc_memory_evaluation *seen = &run->ranks.items[0].evaluation;
    *seen = (sc_memory_evaluation){.passes = 2, .bytes = mib, .module = "Net"};
    run->ran_out = true;
    assert_string_equal(ids(run), "");
    seen->was_trained = true;
    assert_string_equal(ids(run), "grad_in_evaluation");
    run->ran_out = false;
    assert_string_equal(ids(run), "");
    seen->proven = true;
    assert_string_equal(ids(run), "grad_in_evaluation");
}

static void evaluation_must_raise_the_peak_by_much(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){.forward = 200});
    sc_memory_evaluation_peak *seen = &run->ranks.items[0].evaluation_peak;
    *seen = (sc_memory_evaluation_peak){.makes_peak = true, .bytes = 200 * mib, .other_peak = 1150 * mib};
    assert_string_equal(ids(run), "");
    seen->other_peak = 1020 * mib;
    assert_contains(diagnose(run).findings.items[0].suggestion, "smaller batches");
    seen->gathered_bytes = 90 * mib;
    assert_contains(diagnose(run).findings.items[0].suggestion, "before keeping them");
    seen->has_gradients = true;
    run->ranks.items[0].evaluation = (sc_memory_evaluation){.passes = 2, .bytes = mib, .module = "Net", .proven = true};
    assert_string_equal(ids(run), "grad_in_evaluation");
    assert_near(diagnose(run).findings.items[0].score, 200.0 / 1200, 1e-9);
}

static void only_a_rank_well_above_the_others_is_uneven(void **state) {
    sc_memory_profile *run = run_of(*state, (shape){0});
    add_rank(run, (shape){.forward = 100});
    assert_string_equal(ids(run), "");
    add_rank(run, (shape){.forward = 300, .state = 300});
    assert_string_equal(ids(run), "rank_memory_imbalance");
    assert_contains(diagnose(run).findings.items[0].evidence, "Rank 2");
}

static void add_device_fact(sc_arena *arena, sc_process *process, const char *topic, double now, double peak) {
    sc_json json = sc_json_new(arena);
    sc_json_add_number(json, "allocated", now * mib);
    sc_json_add_number(json, "peak_allocated_max", peak * mib);
    sc_json_add_string(json, "topic", topic);
    sc_facts_add(arena, &process->facts, 0, 0, sc_json_freeze(json));
}

static bool profile_mentions_leak(sc_arena *arena, sc_process *process, const double resident_mib[8], int slow_from) {
    sc_evidence evidence = {.arena = arena, .measured = 48, .counted_steps = 48, .window_end_ns = 1000};
    *SC_PUSH(arena, &evidence.processes) = process;
    /* Each level lasts for six steps. A step takes 1 ns, or 4 once it is slow, and there is a reading every 6 ns. */
    for (int64_t step = 0, at_ns = 0; step < 48; step++) {
        for (int64_t end_ns = at_ns + (step < slow_from ? 1 : 4); at_ns < end_ns; at_ns++)
            if (resident_mib && at_ns % 6 == 3)
                *SC_PUSH(arena, &process->resources) =
                    (sc_resources_record){at_ns, .tree_rss_bytes = resident_mib[step / 6] * mib};
        *SC_PUSH(arena, &process->steps) = (sc_step){.record = {.start_ns = at_ns - 1, .end_ns = at_ns}};
    }
    evidence.lead = process;
    sc_findings found = sc_engine_find(&(sc_case){arena, SC_HAS_STEPS, .evidence = &evidence, .lead = process});
    return found.count == 1 && sc_equal(found.items[0].id, "memory_leak") && found.items[0].basis == SC_BASIS_PRIOR;
}

static void plain_profile_mentions_only_a_clear_leak(void **state) {
    static const double resident[][8] = {{500, 512, 524, 536, 548, 560, 572, 584},
                                         {500, 700, 800, 850, 875, 880, 882, 883},
                                         {500, 501, 502, 503, 504, 505, 506, 507}};
    static const double device[][2] = {{2000, 4000}, {1100, 3100}, {3000, 8000}};
    for (size_t i = 0; i < SC_COUNT(resident); i++) {
        for (int slow_from = 24; slow_from <= 48; slow_from += 24)
            assert_int_equal(profile_mentions_leak(*state, sc_process_new(*state, "launcher"), resident[i], slow_from),
                             i == 0);
        sc_process *trainer = sc_process_new(*state, "trainer");
        add_device_fact(*state, trainer, "device_memory_at_start", 1000, 3000);
        add_device_fact(*state, trainer, "device_memory", device[i][0], device[i][1]);
        assert_int_equal(profile_mentions_leak(*state, trainer, NULL, 0), i == 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(the_larger_cause_comes_first_and_growth_before_it),
        ARENA_TEST(a_leak_says_when_memory_runs_out),
        ARENA_TEST(caches_crumbs_and_longer_batches_are_no_leak),
        ARENA_TEST(a_graph_is_not_also_a_leak_unless_there_are_both),
        ARENA_TEST(fragmentation_needs_a_caching_allocator),
        ARENA_TEST(graphs_in_eval_mode_must_be_shown_to_be_unused),
        ARENA_TEST(evaluation_must_raise_the_peak_by_much),
        ARENA_TEST(only_a_rank_well_above_the_others_is_uneven),
        ARENA_TEST(plain_profile_mentions_only_a_clear_leak),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
