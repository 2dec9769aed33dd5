/* extension/bindings/allocations_profile.c describes the facts that are read here. */
#include "evidence/memory/load.h"

#include <math.h>
#include <signal.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/memory/lines.h"
#include "evidence/stacks/samples.h"

enum { STDERR_BYTES = 64 * 1024, SMALLEST_DEVICE_BLOCK_BYTES = 512 };

const char *const sc_memory_part_names[] = {"parameters", "gradients", "optimizer_state", "activations", "temporaries",
                                            "held_over",  "other"};
const char *const sc_memory_boundary_names[] = {"after_forward", "after_backward", "after_optimizer_step",
                                                "after_clear_gradients"};
const char *const sc_memory_indicator_names[] = {"first_step_persistent_change_mib", "between_step_growth_mib",
                                                 "largest_forward_increase_mib", "maximum_peak_allocated_mib"};

static double bytes_of(yyjson_val *data, const char *key) {
    double bytes = sc_json_number(data, key, NAN);
    return bytes < 0 ? NAN : bytes;
}

static sc_memory_reading reading_of(yyjson_val *data, const char *key) {
    yyjson_val *reading = sc_json_get(data, key);
    return (sc_memory_reading){bytes_of(reading, "allocated"), bytes_of(reading, "reserved"), bytes_of(reading, "peak"),
                               bytes_of(reading, "used")};
}

/* Scripts clear gradients at all sorts of places, so the cleared level is worked out, the same way for every step. What
 * is still allocated when the next backward pass begins was zeroed and not freed. */
static void load_steps(const sc_memory_profile *run, sc_memory_rank *rank) {
    SC_VECTOR(yyjson_val *) facts = {0};
    SC_EACH_FACT (fact, rank->process, "memory_step")
        if (sc_json_int(fact->data, "id", -1) == (int64_t)facts.count && facts.count < rank->process->steps.count)
            *SC_PUSH(run->arena, &facts) = fact->data;
    for (size_t i = 0; i < facts.count; i++) {
        yyjson_val *data = facts.items[i], *next = facts.items[i + 1 < facts.count ? i + 1 : i];
        sc_memory_step step = {.heap = bytes_of(data, "heap"),
                               .worker_bytes = bytes_of(data, "worker_bytes"),
                               .workers = sc_json_int(data, "workers", 0)};
        for (sc_memory_boundary boundary = 0; boundary < SC_AFTER_CLEAR_GRADIENTS; boundary++)
            step.after[boundary] = reading_of(data, sc_memory_boundary_names[boundary]);
        if (!run->on_accelerator && !run->is_resident_memory)
            step.heap -= step.after[SC_AFTER_OPTIMIZER_STEP].allocated;
        step.after[SC_AFTER_CLEAR_GRADIENTS] = step.after[SC_AFTER_OPTIMIZER_STEP];
        step.after[SC_AFTER_CLEAR_GRADIENTS].allocated -=
            fmax(0, bytes_of(data, "gradients") - bytes_of(next, "gradients_before"));
        rank->parts[SC_MEMORY_GRADIENTS] = fmax(rank->parts[SC_MEMORY_GRADIENTS], bytes_of(data, "gradients"));
        *SC_PUSH(run->arena, &rank->steps) = step;
    }
}

void sc_memory_rank_indicate(sc_memory_rank *rank) {
    double cleared = rank->after_input.allocated, first_cleared = NAN, forward = NAN, peak = rank->latest.peak;
    SC_EACH (step, &rank->steps) {
        forward = fmax(forward, step->after[SC_AFTER_FORWARD].allocated - cleared);
        peak = fmax(peak, step->after[SC_AFTER_OPTIMIZER_STEP].peak);
        cleared = step->after[SC_AFTER_CLEAR_GRADIENTS].allocated;
        first_cleared = step == rank->steps.items ? cleared : first_cleared;
    }
    rank->indicators[SC_FIRST_STEP_CHANGE] = first_cleared - rank->after_input.allocated;
    rank->indicators[SC_BETWEEN_STEP_GROWTH] = cleared - first_cleared;
    rank->indicators[SC_LARGEST_FORWARD_INCREASE] = forward;
    rank->indicators[SC_MAXIMUM_PEAK] = peak;
}

/* Counters do not say what was alive at the peak. Each part is given its own size, as far as the peak has room. */
static void estimate_parts(sc_memory_rank *rank, yyjson_val *latest) {
    static const sc_memory_part surest_first[] = {SC_MEMORY_PARAMETERS, SC_MEMORY_OPTIMIZER_STATE, SC_MEMORY_HELD_OVER,
                                                  SC_MEMORY_ACTIVATIONS, SC_MEMORY_GRADIENTS};
    double *parts = rank->parts, left = fmax(0, rank->indicators[SC_MAXIMUM_PEAK]);
    parts[SC_MEMORY_PARAMETERS] = bytes_of(latest, "parameters");
    parts[SC_MEMORY_OPTIMIZER_STATE] = bytes_of(latest, "optimizer_state");
    parts[SC_MEMORY_HELD_OVER] = rank->indicators[SC_BETWEEN_STEP_GROWTH];
    parts[SC_MEMORY_ACTIVATIONS] = rank->indicators[SC_LARGEST_FORWARD_INCREASE];
    if (!rank->steps.count && sc_equal(rank->latest_boundary, "after_forward"))
        parts[SC_MEMORY_ACTIVATIONS] = rank->latest.peak - rank->after_input.allocated;
    for (size_t i = 0; i < SC_COUNT(surest_first); i++) {
        parts[surest_first[i]] = fmin(left, fmax(0, parts[surest_first[i]]));
        left -= parts[surest_first[i]];
    }
    parts[SC_MEMORY_OTHER] = left;
}

static void load_peak(const sc_evidence *evidence, const sc_memory_profile *run, sc_memory_rank *rank) {
    yyjson_val *peak = sc_process_data(rank->process, "memory_peak"), *parts = sc_json_get(peak, "parts");
    rank->parts_are_exact = parts && !run->on_accelerator;
    if (!rank->parts_are_exact) {
        estimate_parts(rank, sc_process_data(rank->process, "memory_latest"));
        peak = sc_process_data(rank->process, "memory_forward_lines");
    }
    for (sc_memory_part part = 0; rank->parts_are_exact && part < SC_MEMORY_PART_COUNT; part++)
        rank->parts[part] = fmax(0, bytes_of(parts, sc_memory_part_names[part]));
    if (rank->parts_are_exact)
        rank->indicators[SC_MAXIMUM_PEAK] = fmax(rank->indicators[SC_MAXIMUM_PEAK], bytes_of(peak, "bytes"));
    rank->peak_lines = sc_memory_lines_of(evidence, rank->process, peak);
}

static sc_places place_of_fact(const sc_evidence *evidence, const sc_process *process, const sc_fact *fact) {
    sc_places places = {0};
    sc_place place;
    if (fact && sc_place_of(evidence, process, fact->frame, &place))
        *SC_PUSH(evidence->arena, &places) = place;
    return places;
}

static void load_settings(const sc_evidence *evidence, sc_memory_rank *rank) {
    const sc_process *process = rank->process;
    const sc_fact *optimizer = sc_process_fact(process, "optimizer");
    rank->optimizer = optimizer ? sc_json_string(optimizer->data, "name", NULL) : NULL;
    rank->optimizer_at = place_of_fact(evidence, process, optimizer);
    SC_EACH_FACT (loader, process, "loader")
        if (!rank->loader_at.count && sc_json_int(loader->data, "num_workers", 0))
            rank->loader_at = place_of_fact(evidence, process, loader);
    rank->refused_bytes = bytes_of(sc_process_data(process, "memory_refused"), "bytes");
    rank->refused_at = place_of_fact(evidence, process, sc_process_fact(process, "memory_refused"));
    yyjson_val *evaluation = sc_process_data(process, "memory_evaluation");
    rank->evaluation = (sc_memory_evaluation){
        sc_json_int(evaluation, "passes", 0),
        sc_json_number(evaluation, "bytes", 0),
        sc_json_string(evaluation, "module", "?"),
        sc_json_bool(evaluation, "proven", false),
        sc_json_bool(evaluation, "was_trained", false),
        place_of_fact(evidence, process, sc_process_fact(process, "memory_evaluation")),
    };
}

static void load_rank(const sc_evidence *evidence, const sc_memory_profile *run, sc_memory_rank *rank) {
    yyjson_val *latest = sc_process_data(rank->process, "memory_latest");
    rank->after_input = reading_of(latest, "after_input");
    rank->latest = reading_of(latest, "now");
    rank->latest_boundary = sc_json_string(latest, "phase", NULL);
    if (run->on_accelerator)
        rank->recorder_growth = SMALLEST_DEVICE_BLOCK_BYTES * sc_evidence_per_step(evidence, SC_TALLY_BACKWARDS);
    load_steps(run, rank);
    sc_memory_rank_indicate(rank);
    load_peak(evidence, run, rank);
    load_settings(evidence, rank);
    sc_memory_compare_censuses(evidence, rank);
}

static int by_rank(const void *a, const void *b) {
    const sc_memory_rank *left = a, *right = b;
    return left->rank != right->rank ? SC_ORDER(left->rank, right->rank)
                                     : SC_ORDER(left->process->pid, right->process->pid);
}

static void add_processes_with(const sc_evidence *evidence, sc_memory_profile *run, const char *topic) {
    SC_EACH (process, &evidence->processes) {
        int rank = (int)sc_json_int(sc_process_data(*process, "memory_setup"), "rank", 0);
        bool is_child = false;
        SC_EACH (other, &evidence->processes)
            is_child |= (*other)->pid == (*process)->parent_pid && sc_process_fact(*other, topic);
        if (sc_process_fact(*process, topic) && !is_child)
            *SC_PUSH(run->arena, &run->ranks) = (sc_memory_rank){rank, *process};
    }
    SC_SORT(&run->ranks, by_rank);
}

/* A run that died before its first step has no trainers. The processes that got furthest stand in for them. */
static void find_ranks(const sc_evidence *evidence, sc_memory_profile *run) {
    static const char *const furthest_first[] = {"memory_latest", "memory_peak", "memory_refused"};
    SC_EACH (rank, &evidence->ranks)
        if (sc_process_fact(rank->process, "memory_latest"))
            *SC_PUSH(run->arena, &run->ranks) = (sc_memory_rank){rank->rank, rank->process};
    for (size_t i = 0; !run->ranks.count && i < SC_COUNT(furthest_first); i++)
        add_processes_with(evidence, run, furthest_first[i]);
}

static void compare_ranks(sc_memory_profile *run) {
    const sc_memory_rank *leanest = run->ranks.items;
    SC_EACH (rank, &run->ranks)
        if (rank->indicators[SC_MAXIMUM_PEAK] < leanest->indicators[SC_MAXIMUM_PEAK])
            leanest = rank;
    SC_EACH (rank, &run->ranks)
        rank->excess_lines = sc_memory_lines_beyond(run->arena, &rank->peak_lines, &leanest->peak_lines);
}

static bool ran_out(const sc_evidence *evidence) {
    static const char *const signs[] = {
        "out of memory", "MemoryError", "can't allocate memory", "Cannot allocate memory", "killed by signal: Killed",
        "(SIGKILL)"};
    if (!evidence->failure || evidence->failure->exit_code < 0)
        return false;
    const char *errors =
        sc_file_tail(evidence->arena, sc_path_join(evidence->arena, evidence->folder, "stderr.log"), STDERR_BYTES);
    for (size_t i = 0; i < SC_COUNT(signs); i++)
        if (sc_contains(errors, signs[i]))
            return true;
    return evidence->failure->exit_code == 128 + SIGKILL;
}

static void note_limits(sc_memory_profile *run, yyjson_val *setup) {
    const sc_memory_rank *rank = run->ranks.items;
    const char *scope = "Only tensors from PyTorch's CPU allocator are counted, not those backed by NumPy, shared "
                        "memory or a mapped file. Reserved is the process's resident memory.";
    if (run->is_resident_memory)
        scope = sc_format(run->arena, "The figures are the process's resident memory, not tensors, because %s.",
                          sc_json_string(setup, "inexact", ""));
    if (run->on_accelerator)
        scope = sc_json_bool(setup, "has_stacks", false)
                    ? "On a device the peak's parts are estimates, and its lines are those at the end of an early "
                      "forward pass."
                    : "On this device the peak's parts are estimates, and allocating lines are unknown.";
    *SC_PUSH(run->arena, &run->limits) = scope;
    if (sc_json_bool(sc_process_data(rank->process, "memory_latest"), "overflowed", false))
        *SC_PUSH(run->arena, &run->limits) = "Some tensors went uncounted, because there was no room to track them.";
    if (rank->steps.count && isnan(rank->after_input.allocated))
        *SC_PUSH(run->arena, &run->limits) =
            "No module was called in the first step, so `after_input` and that step's change are unknown.";
}

sc_memory_profile *sc_memory_run_load(const sc_evidence *evidence) {
    sc_memory_profile *run = SC_NEW(evidence->arena, sc_memory_profile);
    *run = (sc_memory_profile){.arena = evidence->arena, .device = evidence->device, .ran_out = ran_out(evidence)};
    find_ranks(evidence, run);
    if (!run->ranks.count)
        return run;
    yyjson_val *setup = sc_process_data(run->ranks.items[0].process, "memory_setup");
    run->device = sc_json_string(setup, "device", "cpu");
    run->on_accelerator = !sc_equal(run->device, "cpu");
    run->is_resident_memory = sc_json_string(setup, "inexact", NULL);
    run->has_expandable_segments =
        sc_contains(sc_json_string(setup, "allocator_settings", ""), "expandable_segments:True");
    SC_EACH (rank, &run->ranks)
        load_rank(evidence, run, rank);
    compare_ranks(run);
    note_limits(run, setup);
    if (!run->on_accelerator && sc_evidence_on_accelerator(evidence))
        *SC_PUSH(run->arena, &run->limits) = sc_format(
            run->arena, "The memory of the `%s` device was not read; these figures are the CPU's.", evidence->device);
    return run;
}

const sc_memory_rank *sc_memory_fullest_rank(const sc_memory_profile *run) {
    const sc_memory_rank *fullest = NULL;
    SC_EACH (rank, &run->ranks)
        if (!fullest || rank->indicators[SC_MAXIMUM_PEAK] > fullest->indicators[SC_MAXIMUM_PEAK])
            fullest = rank;
    return fullest;
}
