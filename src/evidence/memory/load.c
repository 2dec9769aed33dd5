/* extension/bindings/allocations_profile.c describes the facts that are read here. */
#include "evidence/memory/load.h"

#include <math.h>
#include <signal.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/memory/lines.h"
#include "evidence/memory/modules.h"
#include "evidence/stacks/owners.h"
#include "evidence/stacks/samples.h"

enum { STDERR_BYTES = 64 * 1024, SMALLEST_DEVICE_BLOCK_BYTES = 512 };

static double known(double bytes) {
    return bytes < 0 ? NAN : bytes;
}

static sc_memory_reading reading_of(sc_memory_reading raw) {
    return (sc_memory_reading){known(raw.allocated), known(raw.reserved), known(raw.peak), known(raw.used)};
}

/* Scripts clear gradients at all sorts of places, so the cleared level is worked out, the same way for every step. What
 * is still allocated when the next backward pass begins was zeroed and not freed. */
static void load_steps(const sc_memory_profile *run, sc_memory_rank *rank) {
    SC_VECTOR(const sc_memory_step_fact *) facts = {0};
    SC_EACH (fact, &rank->process->facts.memory_steps)
        if (fact->id == (int64_t)facts.count && facts.count < rank->process->steps.count)
            *SC_PUSH(run->arena, &facts) = fact;
    for (size_t i = 0; i < facts.count; i++) {
        const sc_memory_step_fact *fact = facts.items[i], *next = facts.items[i + 1 < facts.count ? i + 1 : i];
        sc_memory_step step = {
            .after = {reading_of(fact->after_forward), reading_of(fact->after_backward),
                      reading_of(fact->after_optimizer_step)},
            .heap = known(fact->heap),
            .worker_bytes = known(fact->worker_bytes),
            .workers = fact->workers,
        };
        if (!run->on_accelerator && !run->is_resident_memory)
            step.heap -= step.after[SC_AFTER_OPTIMIZER_STEP].allocated;
        step.after[SC_AFTER_CLEAR_GRADIENTS] = step.after[SC_AFTER_OPTIMIZER_STEP];
        step.after[SC_AFTER_CLEAR_GRADIENTS].allocated -=
            fmax(0, known(fact->gradients) - known(next->gradients_before));
        rank->parts[SC_MEMORY_GRADIENTS] = fmax(rank->parts[SC_MEMORY_GRADIENTS], known(fact->gradients));
        *SC_PUSH(run->arena, &rank->steps) = step;
    }
}

static void load_evaluation_peak(const sc_memory_profile *run, sc_memory_rank *rank) {
    const sc_facts *facts = &rank->process->facts;
    const sc_memory_evaluation_peak_fact *seen = &facts->memory_evaluation_peak;
    if (!seen->noted.seen)
        return;
    bool is_highest = seen->high_bytes >= fmax(rank->indicators[SC_MAXIMUM_PEAK], facts->memory_peak.bytes);
    bool died = run->ran_out && seen->has_failed;
    rank->evaluation_peak = (sc_memory_evaluation_peak){
        .makes_peak = is_highest || died,
        .ran_out = died,
        .bytes = seen->high_bytes - seen->start_bytes,
        .gathered_bytes = seen->gathered_bytes,
        .other_peak = seen->other_high_bytes,
        .has_gradients = seen->has_gradients,
        .frame = sc_stack_charged(rank->process, seen->noted.frame, SC_PHASE_EVALUATION),
    };
    SC_EACH (loader, &facts->loaders)
        if (loader->id == seen->loader)
            rank->evaluation_peak.loader = loader;
}

/* Counters do not say what was alive at the peak. Each part is given its own size, as far as the peak has room. */
static void estimate_parts(sc_memory_rank *rank, const sc_memory_latest_fact *latest) {
    static const sc_memory_part surest_first[] = {SC_MEMORY_PARAMETERS, SC_MEMORY_OPTIMIZER_STATE, SC_MEMORY_HELD_OVER,
                                                  SC_MEMORY_EVALUATION, SC_MEMORY_ACTIVATIONS,     SC_MEMORY_GRADIENTS};
    double *parts = rank->parts, left = fmax(0, rank->indicators[SC_MAXIMUM_PEAK]);
    parts[SC_MEMORY_PARAMETERS] = known(latest->parameters);
    parts[SC_MEMORY_OPTIMIZER_STATE] = known(latest->optimizer_state);
    parts[SC_MEMORY_HELD_OVER] = rank->indicators[SC_BETWEEN_STEP_GROWTH];
    parts[SC_MEMORY_ACTIVATIONS] = rank->indicators[SC_LARGEST_FORWARD_INCREASE];
    if (!rank->steps.count && sc_equal(rank->latest_boundary, "after_forward"))
        parts[SC_MEMORY_ACTIVATIONS] = rank->latest.peak - rank->after_input.allocated;
    if (rank->evaluation_peak.makes_peak) {
        parts[SC_MEMORY_EVALUATION] = rank->evaluation_peak.bytes;
        parts[SC_MEMORY_ACTIVATIONS] = 0;
    }
    for (size_t i = 0; i < SC_COUNT(surest_first); i++) {
        parts[surest_first[i]] = fmin(left, fmax(0, parts[surest_first[i]]));
        left -= parts[surest_first[i]];
    }
    parts[SC_MEMORY_OTHER] = left;
}

static void load_peak(const sc_evidence *evidence, const sc_memory_profile *run, sc_memory_rank *rank) {
    const sc_facts *facts = &rank->process->facts;
    const sc_memory_alive_fact *peak = &facts->memory_peak;
    rank->parts_are_exact = peak->has_parts && !run->on_accelerator;
    if (rank->parts_are_exact) {
        for (sc_memory_part part = 0; part < SC_MEMORY_PART_COUNT; part++)
            rank->parts[part] = fmax(0, peak->parts[part]);
        rank->indicators[SC_MAXIMUM_PEAK] = fmax(rank->indicators[SC_MAXIMUM_PEAK], known(peak->bytes));
    } else {
        estimate_parts(rank, &facts->memory_latest);
        peak = &facts->memory_forward_lines;
    }
    rank->peak_lines = sc_memory_lines_of(evidence, rank->process, &peak->sites);
}

static sc_places place_of_fact(const sc_evidence *evidence, const sc_process *process, const sc_fact *fact) {
    sc_places places = {0};
    sc_place place;
    if (fact->seen && sc_place_of(evidence, process, fact->frame, &place))
        *SC_PUSH(evidence->arena, &places) = place;
    return places;
}

static sc_places calls_of_evaluation(const sc_evidence *evidence, const sc_process *process, uint32_t innermost) {
    sc_places calls = {0};
    const sc_frame *frames = process->frames.items;
    for (uint32_t at = frames[innermost].user; at && frames[at].errand; at = frames[frames[at].caller].user) {
        sc_place *added = SC_PUSH(evidence->arena, &calls);
        memmove(calls.items + 1, calls.items, (size_t)(added - calls.items) * sizeof *added);
        sc_place_of(evidence, process, at, calls.items);
    }
    return calls;
}

static void load_settings(const sc_evidence *evidence, sc_memory_rank *rank) {
    const sc_process *process = rank->process;
    const sc_facts *facts = &process->facts;
    if (facts->optimizers.count) {
        const sc_optimizer_fact *latest = &facts->optimizers.items[facts->optimizers.count - 1];
        rank->optimizer = latest->name;
        rank->optimizer_at = place_of_fact(evidence, process, &latest->noted);
    }
    SC_EACH (loader, &facts->loaders)
        if (!rank->loader_at.count && loader->num_workers)
            rank->loader_at = place_of_fact(evidence, process, &loader->noted);
    rank->refused_bytes = known(facts->memory_refused.bytes);
    rank->refused_at = place_of_fact(evidence, process, &facts->memory_refused.noted);
    const sc_memory_evaluation_fact *seen = &facts->memory_evaluation;
    rank->evaluation =
        (sc_memory_evaluation){seen->passes, seen->bytes,       seen->module,
                               seen->proven, seen->was_trained, place_of_fact(evidence, process, &seen->noted)};
    if (rank->evaluation.where.count)
        rank->evaluation.calls = calls_of_evaluation(evidence, process, seen->noted.frame);
}

static void load_rank(const sc_evidence *evidence, const sc_memory_profile *run, sc_memory_rank *rank) {
    const sc_memory_latest_fact *latest = &rank->process->facts.memory_latest;
    rank->after_input = reading_of(latest->after_input);
    rank->latest = reading_of(latest->now);
    rank->latest_boundary = latest->phase;
    if (run->on_accelerator)
        rank->recorder_growth = SMALLEST_DEVICE_BLOCK_BYTES * sc_evidence_per_step(evidence, SC_TALLY_BACKWARDS);
    load_steps(run, rank);
    sc_memory_rank_indicate(rank);
    load_evaluation_peak(run, rank);
    load_peak(evidence, run, rank);
    load_settings(evidence, rank);
    sc_memory_compare_censuses(evidence, rank);
    sc_memory_find_unused(evidence, rank);
    rank->activations = sc_memory_activations_of(evidence, rank->process);
}

static int by_rank(const void *a, const void *b) {
    const sc_memory_rank *left = a, *right = b;
    return left->rank != right->rank ? SC_ORDER(left->rank, right->rank)
                                     : SC_ORDER(left->process->pid, right->process->pid);
}

enum { NOTED_NOTHING, WAS_REFUSED, HAD_A_PEAK, PASSED_A_BOUNDARY };

static int progress_of(const sc_process *process) {
    const sc_facts *facts = &process->facts;
    return facts->memory_latest.noted.seen    ? PASSED_A_BOUNDARY
           : facts->memory_peak.noted.seen    ? HAD_A_PEAK
           : facts->memory_refused.noted.seen ? WAS_REFUSED
                                              : NOTED_NOTHING;
}

static void add_processes_at(const sc_evidence *evidence, sc_memory_profile *run, int progress) {
    SC_EACH (process, &evidence->processes) {
        bool is_child = false;
        SC_EACH (other, &evidence->processes)
            is_child |= (*other)->pid == (*process)->parent_pid && progress_of(*other) == progress;
        if (progress_of(*process) == progress && !is_child)
            *SC_PUSH(run->arena, &run->ranks) = (sc_memory_rank){(*process)->facts.memory_setup.rank, *process};
    }
    SC_SORT(&run->ranks, by_rank);
}

/* A run that died before its first step has no trainers. The processes that got furthest stand in for them. */
static void find_ranks(const sc_evidence *evidence, sc_memory_profile *run) {
    SC_EACH (rank, &evidence->ranks)
        if (progress_of(rank->process) == PASSED_A_BOUNDARY)
            *SC_PUSH(run->arena, &run->ranks) = (sc_memory_rank){rank->rank, rank->process};
    for (int progress = PASSED_A_BOUNDARY; !run->ranks.count && progress != NOTED_NOTHING; progress--)
        add_processes_at(evidence, run, progress);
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

static void note_limits(sc_memory_profile *run, const sc_memory_setup_fact *setup) {
    const sc_memory_rank *rank = run->ranks.items;
    const char *scope = NULL;
    if (run->is_resident_memory)
        scope = sc_format(run->arena, "The figures are the process's resident memory, not tensors, because %s.",
                          setup->inexact);
    if (run->on_accelerator)
        scope = setup->has_stacks
                    ? "On a GPU, the breakdown of the peak is an estimate, and its lines are those that hold memory at "
                      "the end of an early forward pass."
                    : "On this device, the breakdown of the peak is an estimate, and the allocating lines are unknown.";
    if (scope)
        *SC_PUSH(run->arena, &run->limits) = scope;
    if (rank->process->facts.memory_latest.overflowed)
        *SC_PUSH(run->arena, &run->limits) = "Some tensors went uncounted, because there was no room to track them.";
    if (rank->steps.count && isnan(rank->after_input.allocated))
        *SC_PUSH(run->arena, &run->limits) =
            "No module was called in the first step, so `after_input` and that step's change are unknown.";
}

static void note_module_limits(sc_memory_profile *run, const sc_memory_rank *rank) {
    const sc_memory_activations *kept = &rank->activations;
    const char *unknown =
        kept->unknown || kept->is_known || rank->steps.count ? kept->unknown : "no backward pass began";
    if (unknown)
        *SC_PUSH(run->arena, &run->limits) =
            sc_format(run->arena, "Not checked, because %s: the activations of each module.", unknown);
    if (kept->is_partial)
        *SC_PUSH(run->arena, &run->limits) =
            "The modules' activations are those of a forward pass that failed on the way, so a whole one keeps more.";
    if (kept->is_known && kept->has_compiled_code)
        *SC_PUSH(run->arena, &run->limits) = "The activations of compiled code count as a whole, for the module that "
                                             "runs it. The modules and the attention inside it were not checked.";
}

sc_memory_profile *sc_memory_run_load(const sc_evidence *evidence) {
    sc_memory_profile *run = SC_NEW(evidence->arena, sc_memory_profile);
    *run = (sc_memory_profile){.arena = evidence->arena, .device = evidence->device, .ran_out = ran_out(evidence)};
    find_ranks(evidence, run);
    if (!run->ranks.count)
        return run;
    const sc_memory_setup_fact *setup = &run->ranks.items[0].process->facts.memory_setup;
    run->device = setup->device;
    run->on_accelerator = !sc_equal(run->device, "cpu");
    run->is_resident_memory = setup->inexact;
    run->has_expandable_segments = sc_contains(setup->allocator_settings, "expandable_segments:True");
    SC_EACH (rank, &run->ranks)
        load_rank(evidence, run, rank);
    compare_ranks(run);
    note_limits(run, setup);
    note_module_limits(run, sc_memory_fullest_rank(run));
    if (!run->on_accelerator && sc_evidence_on_accelerator(evidence))
        *SC_PUSH(run->arena, &run->limits) = sc_format(
            run->arena, "The memory of the `%s` device was not read; these figures are the CPU's.", evidence->device);
    return run;
}
