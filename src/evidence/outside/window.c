#include "evidence/outside/window.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/outside/errands.h"
#include "evidence/outside/phases.h"
#include "evidence/outside/roles.h"
#include "evidence/stacks/owners.h"
#include "evidence/stacks/sources.h"
#include "evidence/stacks/threads.h"
#include "evidence/stacks/waits.h"
#include "evidence/steps/collectives.h"

#define LOADER_FILE "torch/utils/data/dataloader.py"
#define FETCH_FILE "torch/utils/data/_utils/fetch.py"

static double seconds_of(const sc_sample *sample) {
    return sample->running_s + sample->waiting_s;
}

static double watched_s(const sc_process *process) {
    return fmin(fmax(sc_seconds(process->facts.outside.watched_ns), 0), 1e6) + SC_WAITING_TICK_NS * 1e-9;
}

static void weigh(sc_process *process, double seconds) {
    double ticks = 0;
    SC_EACH (sample, &process->samples)
        ticks += sample->record.running_ticks + sample->record.waiting_ticks;
    SC_EACH (sample, &process->samples) {
        sample->running_s = seconds * sample->record.running_ticks / fmax(ticks, 1);
        sample->waiting_s = seconds * sample->record.waiting_ticks / fmax(ticks, 1);
    }
}

static bool restarts_workers(const sc_process *process, uint32_t frame) {
    return sc_stack_find(process, frame, LOADER_FILE, "_MultiProcessingDataLoaderIter.__init__") ||
           sc_stack_find(process, frame, LOADER_FILE, "._shutdown_workers");
}

static bool forces_collection(const sc_process *process, uint32_t frame) {
    static const char *const signs[] = {"collect(", "garbage_collect", "release_memory", "clear_device_cache", NULL};
    const sc_frame *innermost = &process->frames.items[frame];
    return sc_contains_any(innermost->source, signs) || sc_contains_any(innermost->function->name, signs);
}

/* Samples in a row that have one phase stand for one call. Calls that are shorter than a tick are mostly missed. */
static void add_spell(sc_arena *arena, sc_rank *rank, const sc_sample *first, const sc_sample *end) {
    sc_process *process = (sc_process *)rank->process;
    sc_phase phase = first->record.phase;
    sc_span_record span = {end[-1].record.at_ns, 0, first->record.frame, SC_SPAN_COUNT, SC_OUTSIDE_LOADER};
    for (const sc_sample *sample = first; sample < end; sample++) {
        span.duration_ns += sc_nanoseconds(seconds_of(sample));
        if (phase == SC_PHASE_DATA && restarts_workers(process, sample->record.frame))
            span.kind = SC_SPAN_EPOCH_EDGE;
    }
    if (phase == SC_PHASE_GC)
        span.kind = forces_collection(process, span.frame) ? SC_SPAN_FORCED_GC : SC_SPAN_GC;
    if (span.kind != SC_SPAN_COUNT)
        *SC_PUSH(arena, &process->spans) = span;
    if (span.kind == SC_SPAN_EPOCH_EDGE)
        *SC_PUSH(arena, &process->facts.workers) =
            (sc_workers_fact){{.seen = true, .at_ns = span.end_ns}, SC_OUTSIDE_LOADER};
    rank->tally[SC_TALLY_FORCED_COLLECTIONS] += span.kind == SC_SPAN_FORCED_GC;
    rank->tally[SC_TALLY_SAVES] += phase == SC_PHASE_CHECKPOINT;
    rank->tally[SC_TALLY_EVALUATIONS] += phase == SC_PHASE_EVALUATION;
}

static void find_spells(sc_arena *arena, sc_rank *rank) {
    const sc_sample *samples = rank->process->samples.items;
    size_t count = rank->process->samples.count;
    for (size_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && samples[end].record.phase == samples[first].record.phase;)
            end++;
        add_spell(arena, rank, samples + first, samples + end);
    }
}

static void sum_rank(sc_evidence *evidence, sc_rank *rank) {
    sc_process *process = (sc_process *)rank->process;
    rank->seconds = evidence->seconds;
    weigh(process, rank->seconds);
    SC_EACH (sample, &process->samples) {
        rank->phase_share[sample->record.phase] += seconds_of(sample) / rank->seconds;
        bool fetches =
            sample->record.phase == SC_PHASE_DATA && sc_stack_is_in(process, sample->record.frame, FETCH_FILE);
        rank->fetch_s += fetches ? seconds_of(sample) : 0;
    }
    find_spells(evidence->arena, rank);
    sc_threads_separate_waits(evidence, rank);
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        evidence->phase_share[phase] += rank->phase_share[phase] / (double)evidence->ranks.count;
    process->facts.ddp.noted.seen = process->facts.job.world_size > 1;
    for (uint32_t id = (uint32_t)process->frames.count; --id;) {
        const sc_function *function = process->frames.items[id].function;
        if (sc_origin_is_in(function->origin, "torch/nn/parallel/distributed.py"))
            process->facts.ddp.noted = (sc_fact){.seen = true, .frame = id};
    }
    SC_EACH (sample, &process->samples) /* autograd calls this for every operator */
        process->facts.anomaly.seen |=
            sample->record.phase == SC_PHASE_FORWARD &&
            sc_stack_find(process, sample->record.frame, "torch/fx/traceback.py", "format_stack");
}

static bool fetches_from_stream(const sc_process *process) {
    SC_EACH (function, &process->functions)
        if (sc_starts_with((*function)->name, "_IterableDatasetFetcher."))
            return true;
    return false;
}

/* The line that built the loader ran long ago, so the one that takes its batches stands for it. */
static void infer_loader(const sc_evidence *evidence, sc_process *lead) {
    sc_loader_fact loader = {.id = SC_OUTSIDE_LOADER, .dataset = "?", .may_pin_memory = true};
    double in_workers_s = 0, in_process_s = 0;
    SC_EACH (sample, &lead->samples) {
        uint32_t frame = sample->record.frame;
        if (sample->record.phase != SC_PHASE_DATA || !sc_stack_is_in(lead, frame, LOADER_FILE))
            continue;
        uint32_t entry = sc_stack_find(lead, frame, LOADER_FILE, ".__next__");
        loader.noted = (sc_fact){.seen = true, .frame = entry ? entry : loader.noted.frame};
        *(sc_stack_is_in(lead, frame, FETCH_FILE) ? &in_process_s : &in_workers_s) += seconds_of(sample);
    }
    loader.iterable = fetches_from_stream(lead);
    SC_EACH (process, &evidence->processes) {
        if (in_process_s > in_workers_s || !sc_process_is_worker_of(*process, lead, 0))
            continue;
        loader.num_workers =
            (int)fmax(fmax(loader.num_workers, 1), fmin((double)(*process)->facts.outside.workers, 1e4));
        loader.iterable = loader.iterable || fetches_from_stream(*process);
    }
    if (loader.noted.seen)
        *SC_PUSH(evidence->arena, &lead->facts.loaders) = loader;
}

static const sc_process *any_sampled(const sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes)
        if ((*process)->samples.count)
            return *process;
    return sc_process_new(evidence->arena, "none");
}

void sc_outside_measure(sc_evidence *evidence) {
    evidence->lead = any_sampled(evidence);
    sc_sources_attach(evidence);
    evidence->window_end_ns = INT64_MAX;
    evidence->counted_steps = NAN;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        evidence->sampled_share[phase] = 1;
    SC_EACH (process, &evidence->processes) {
        sc_outside_find_phases(evidence->arena, *process);
        weigh(*process, watched_s(*process));
    }
    sc_outside_find_roles(evidence);
    evidence->lead = evidence->ranks.count ? evidence->ranks.items[0].process : evidence->lead;
    evidence->seconds = watched_s(evidence->lead);
    evidence->device = evidence->lead->facts.outside.device ? evidence->lead->facts.outside.device : "cpu";
    SC_EACH (rank, &evidence->ranks)
        sum_rank(evidence, rank);
    infer_loader(evidence, (sc_process *)evidence->lead);
    sc_owners_attach(evidence);
    sc_collectives_reassign(evidence);
}

bool sc_outside_saw_updates(const sc_evidence *evidence) {
    SC_EACH (rank, &evidence->ranks)
        SC_EACH (sample, &rank->process->samples)
            if (sc_sample_updates(sample))
                return true;
    return false;
}
