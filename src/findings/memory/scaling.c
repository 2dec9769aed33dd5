/* Each moment of a step grows with the batch at its own rate, so the peak is the highest of them, wherever that is. */
#include "findings/memory/scaling.h"

#include <math.h>

#include "base/text.h"
#include "evidence/memory/timeline.h"

enum { MOST_BATCH = 1 << 30, MIB = 1 << 20 };
static const double same_size = 0.01, well_filled = 0.95;
/* A caching allocator rounds each block up, and cannot join the free parts of different segments. */
static const double stranded_share = 0.04, stranded_share_if_expandable = 0.015, stranded_bytes = 40 * MIB;
/* Libraries choose other kernels, with other workspaces, for another batch. */
static const double spare_share = 0.005;

typedef struct {
    sc_memory_timeline timeline;
    double batch;
    double start_up_bytes; /* a peak that no step makes */
    double unlogged_bytes; /* that later steps added */
} model;

typedef struct {
    double bytes;
    const char *phase;
} peak;

static peak peak_at(const model *m, double batch, bool is_hopeful) {
    peak highest = {m->start_up_bytes, "start-up"};
    SC_EACH (moment, &m->timeline.moments) {
        double bytes = sc_memory_moment_bytes(moment, batch / m->batch, is_hopeful) + m->unlogged_bytes;
        if (bytes > highest.bytes)
            highest = (peak){bytes, sc_memory_phase_names[moment->phase]};
    }
    return highest;
}

static double largest_batch(const model *m, double usable_bytes, bool is_hopeful) {
    double fits = 0, too_large = MOST_BATCH;
    while (too_large - fits > 1) {
        double middle = floor((fits + too_large) / 2);
        *(peak_at(m, middle, is_hopeful).bytes <= usable_bytes ? &fits : &too_large) = middle;
    }
    return fits;
}

typedef struct {
    int64_t size; /* 0 if unknown */
    bool is_guessed, has_other_lengths;
} batches;

/* A loader's batch, or else what one backward pass was given. An epoch's short last one does not count. */
static batches batches_of(const sc_process *process) {
    batches found = {0};
    const sc_step *full = NULL;
    for (size_t i = 1; i < process->steps.count; i++) {
        const sc_step *step = &process->steps.items[i];
        const sc_step_record *record = &step->record;
        bool has_loader = record->samples_source == SC_SAMPLES_LOADER;
        uint32_t passes = record->tally[has_loader ? SC_TALLY_BATCHES : SC_TALLY_ACCUMULATED];
        int64_t size = record->samples / (passes ? passes : 1);
        if (size > found.size) {
            bool is_input = record->samples_source == SC_SAMPLES_MODEL_INPUT;
            found = (batches){size, is_input && ((step->work.flags & SC_WORK_GUESSED) || !step->work.values),
                              found.has_other_lengths};
            full = step;
        }
        if (full && record->samples == full->record.samples)
            found.has_other_lengths |=
                fabs((double)step->work.values - (double)full->work.values) > same_size * (double)full->work.values;
    }
    return found;
}

static void find_room(const sc_memory_profile *run, const sc_memory_rank *rank, sc_memory_scaling *s) {
    if (!run->on_accelerator) {
        s->capacity_bytes = isnan(s->capacity_bytes)
                                ? rank->host_room / (double)run->ranks.count + rank->latest.allocated
                                : s->capacity_bytes;
        s->usable_bytes = s->capacity_bytes * (1 - spare_share);
        return;
    }
    double total = rank->process->facts.memory_setup.total,
           outside = fmax(0, rank->latest.used - rank->latest.reserved);
    s->capacity_bytes = isnan(s->capacity_bytes) && total > 0 ? total : s->capacity_bytes;
    double share = run->has_expandable_segments ? stranded_share_if_expandable : stranded_share;
    s->usable_bytes = (s->capacity_bytes - outside) * (1 - share) - stranded_bytes;
    if (s->usable_bytes < 0)
        s->usable_bytes = 0;
}

/* Its batch is taken to follow the training's, unless it has a loader with another. What it gathers does not. */
static void add_evaluation(sc_arena *arena, model *m, const sc_memory_rank *rank, sc_memory_scaling *s) {
    const sc_memory_evaluation_peak_fact *seen = &rank->process->facts.memory_evaluation_peak;
    const sc_loader_fact *loader = rank->evaluation_peak.loader;
    if (!seen->noted.seen || !(seen->high_bytes > seen->start_bytes))
        return;
    bool follows = !loader || loader->batch_size <= 0 || (double)loader->batch_size == m->batch;
    sc_memory_moment moment = m->timeline.between_steps;
    moment.phase = SC_MEMORY_IN_EVALUATION;
    const sc_memory_reading *last = rank->steps.items[rank->steps.count - 1].after;
    double freed = last[SC_AFTER_OPTIMIZER_STEP].allocated - last[SC_AFTER_CLEAR_GRADIENTS].allocated;
    moment.bytes[SC_BYTES_FIXED] -= seen->gradient_bytes > 0 ? 0 : fmax(0, freed);
    double own = follows ? fmax(0, seen->high_bytes - seen->start_bytes - fmax(0, seen->gathered_bytes)) : 0;
    if (follows) /* its first batch is there before it starts */
        moment.bytes[SC_BYTES_DOUBTFUL] += fmax(0, seen->start_bytes - sc_memory_moment_bytes(&moment, 1, false));
    moment.bytes[loader ? SC_BYTES_BATCHED : SC_BYTES_DOUBTFUL] += own;
    moment.bytes[SC_BYTES_FIXED] += seen->high_bytes - sc_memory_moment_bytes(&moment, 1, false);
    *SC_PUSH(arena, &m->timeline.moments) = moment;
    if (!follows)
        *SC_PUSH(arena, &s->limits) = sc_format(arena, "The largest batch is for training; evaluation keeps its %lld.",
                                                (long long)loader->batch_size);
}

/* Returns how many times the logged batch the highest step stands for. */
static double fit_to_peak(model *m, const sc_memory_profile *run, const sc_memory_rank *rank) {
    double logged = peak_at(m, m->batch, false).bytes, highest = rank->indicators[SC_MAXIMUM_PEAK];
    double slack = same_size * logged + (run->on_accelerator ? stranded_share * logged + stranded_bytes : 0);
    double first = rank->steps.items[0].after[SC_AFTER_OPTIMIZER_STEP].peak;
    double times = 1;
    if (highest <= logged + slack)
        m->unlogged_bytes = fmax(0, highest - logged);
    else if (!(highest <= first))
        times = (largest_batch(m, highest, false) + 1) / m->batch;
    m->start_up_bytes = first > logged + slack ? first : fmax(0, rank->after_input.peak);
    return times;
}

static void predict(const sc_memory_profile *run, const sc_memory_rank *rank, bool leaks, sc_memory_scaling *s) {
    sc_arena *arena = run->arena;
    batches seen = batches_of(rank->process);
    s->profiled_batch = seen.size ? (double)seen.size : NAN;
    s->unknown = run->is_resident_memory  ? "tensors could not be told from the rest of the process"
                 : run->ran_out           ? "the command ran out of memory; profile it with a batch that fits"
                 : rank->steps.count < 2  ? "no whole step after the first was recorded"
                 : !seen.size             ? "the batch size is unknown; `stepscope.step(samples=n)` gives it"
                 : isnan(s->usable_bytes) ? "the capacity is unknown; --capacity gives it"
                                          : NULL;
    if (s->unknown)
        return;
    model m = {sc_memory_timeline_load(arena, rank->process, seen.size), s->profiled_batch};
    if ((s->unknown = m.timeline.unknown))
        return;
    add_evaluation(arena, &m, rank, s);
    double times = fit_to_peak(&m, run, rank), fitting = largest_batch(&m, s->usable_bytes, false);
    if (leaks && rank->indicators[SC_BETWEEN_STEP_GROWTH] > same_size * rank->indicators[SC_MAXIMUM_PEAK])
        s->unknown = "memory grows with every step";
    else if (fitting + 1 >= MOST_BATCH)
        s->unknown = "no memory was seen to grow with the batch";
    if (s->unknown)
        return;
    s->unknown = seen.has_other_lengths ? "the inputs' lengths vary, and a longer one may come"
                 : times > 1            ? "some steps need more memory than others"
                                        : NULL;
    s->batch = floor(fitting / times);
    peak predicted = peak_at(&m, fmax(1, s->batch) * times, false);
    s->peak_bytes = predicted.bytes;
    s->phase = predicted.phase;
    if (seen.is_guessed)
        *SC_PUSH(arena, &s->limits) = "The batch is assumed to be the first dimension of the model's input; "
                                      "`stepscope.step(samples=n)` overrides that.";
    if (!s->unknown && peak_at(&m, s->batch + 1, true).bytes < well_filled * s->usable_bytes)
        *SC_PUSH(arena, &s->limits) =
            "A larger batch than the one predicted may fit, since some tensors could be the batch's or the weights'. "
            "Profiling with an odd batch size near the predicted one narrows that down.";
}

static const char *say_where(const char *phase) {
    static const char *const places[][2] = {
        {"forward", "in the forward pass"},       {"backward", "in the backward pass"}, {"evaluation", "in evaluation"},
        {"optimizer", "in the optimizer's step"}, {"start-up", "at start-up"},
    };
    for (size_t i = 0; i < SC_COUNT(places); i++)
        if (sc_equal(phase, places[i][0]))
            return places[i][1];
    return "between passes";
}

static const char *summarise(sc_arena *arena, const sc_memory_scaling *s) {
    const char *capacity = sc_say_bytes(arena, s->capacity_bytes), *bytes = sc_say_bytes(arena, s->peak_bytes);
    if (!s->batch)
        return sc_format(arena, "No batch fits in %s: one sample has a peak of %s, %s.", capacity, bytes,
                         say_where(s->phase));
    if (s->unknown)
        return sc_format(
            arena, "About %.0f would fit in %s, going by the largest step seen. That is only an estimate, because %s.",
            s->batch, capacity, s->unknown);
    return sc_format(arena, "Up to %.0f fits in %s, against %.0f now. The peak would be %s, %s.", s->batch, capacity,
                     s->profiled_batch, bytes, say_where(s->phase));
}

static bool is_of_first_release(const sc_memory_profile *run) {
    const sc_memory_rank *rank = run->ranks.items;
    return !rank->process ||
           (rank->steps.count > 1 && !run->is_resident_memory && !rank->process->facts.memory_timeline.noted.seen);
}

static bool is_tighter(const sc_memory_scaling *a, const sc_memory_scaling *b) {
    return !isnan(b->batch) && !(a->batch >= b->batch);
}

sc_memory_scaling sc_memory_scale(const sc_memory_profile *run, double capacity_bytes, bool leaks) {
    sc_arena *arena = run->arena;
    const sc_memory_scaling blank = {capacity_bytes, NAN, NAN, NAN, NAN, .unknown = "no training was seen"};
    sc_memory_scaling tightest = blank;
    const char *unknown = NULL;
    SC_EACH (rank, &run->ranks) {
        if (!rank->process)
            continue;
        sc_memory_scaling own = blank;
        find_room(run, rank, &own);
        predict(run, rank, leaks, &own);
        unknown = unknown ? unknown : own.unknown;
        if (rank == run->ranks.items || is_tighter(&own, &tightest))
            tightest = own;
    }
    tightest.unknown = tightest.unknown ? tightest.unknown : unknown;
    if (isnan(tightest.batch) && run->ranks.count && !is_of_first_release(run))
        *SC_PUSH(arena, &tightest.limits) =
            sc_format(arena, "The largest batch was not predicted, because %s.", tightest.unknown);
    tightest.summary = isnan(tightest.batch) ? NULL : summarise(arena, &tightest);
    return tightest;
}
