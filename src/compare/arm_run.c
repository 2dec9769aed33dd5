/* Boils a run's evidence down, so that a comparison of many pairs holds little memory. */
#include "compare/arm_run.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/load.h"
#include "evidence/steps/device_steps.h"

const char *const sc_work_unit_names[] = {"samples", "tokens", "positions"};

/* Each rank's loss is of its own share of the batch, so their mean is the one to set beside another arm's. */
static sc_arm_step step_of_all_ranks(const sc_evidence *evidence, size_t index) {
    const sc_step *lead = &evidence->lead->steps.items[index];
    sc_arm_step merged = {.seconds = sc_step_seconds(lead)};
    size_t losses = 0;
    SC_EACH (rank, &evidence->ranks) {
        if (index >= rank->process->steps.count)
            continue;
        const sc_step *step = &rank->process->steps.items[index];
        merged.amounts[SC_UNIT_OF_SAMPLES] += (double)step->record.samples;
        merged.amounts[SC_UNIT_OF_TOKENS] += (double)step->work.tokens;
        merged.amounts[SC_UNIT_OF_POSITIONS] += (double)step->work.positions;
        losses += step->has_loss;
        merged.loss += step->has_loss ? step->loss : 0;
        merged.second_loss += step->has_second_loss ? step->second_loss : 0;
    }
    merged.has_loss = losses > 0;
    merged.loss /= losses ? (double)losses : 1;
    return merged;
}

static void copy_steps(sc_arena *arena, const sc_evidence *evidence, sc_arm_run *run) {
    for (size_t i = 0; i < evidence->warmup + evidence->measured && i < evidence->lead->steps.count; i++) {
        *SC_PUSH(arena, &run->steps) = step_of_all_ranks(evidence, i);
        if (i >= evidence->warmup)
            run->longest_wait_s =
                fmax(run->longest_wait_s, sc_seconds(evidence->lead->steps.items[i].record.phase_ns[SC_PHASE_DATA]));
    }
    run->warmup = evidence->warmup < run->steps.count ? evidence->warmup : run->steps.count;
}

static sc_arm_sample_size size_of_sample(const sc_evidence *evidence) {
    const sc_rank *lead = evidence->ranks.items;
    if (!evidence->measured || lead->samples <= 0)
        return (sc_arm_sample_size){0};
    sc_work_totals work = sc_rank_work(evidence, lead);
    return (sc_arm_sample_size){
        .tokens = work.tokens / lead->samples,
        .positions = work.positions / lead->samples,
        .values = work.values / lead->samples,
        .environment_steps = work.environment_steps / lead->samples,
        .is_marked = evidence->lead->steps.items[evidence->warmup].record.samples_source == SC_SAMPLES_MARKER,
        .is_guessed = work.flags & SC_WORK_GUESSED,
        .may_be_padded = work.flags & SC_WORK_PADDED,
    };
}

/* A pass over a loader ends inside the step that then takes the next pass's first batch. */
static void copy_samples(sc_arena *arena, const sc_process *lead, sc_arm_run *run) {
    size_t next = 0;
    SC_EACH (fingerprint, &lead->fingerprints) {
        bool starts_epoch = false;
        for (; next < lead->steps.count && (!next || lead->steps.items[next - 1].record.end_ns <= fingerprint->at_ns);
             next++)
            starts_epoch |= lead->steps.items[next].record.tally[SC_TALLY_EPOCH_ENDS] > 0;
        starts_epoch &= run->samples.count > 0;
        *SC_PUSH(arena, &run->samples) = (sc_arm_sample){fingerprint->hash, starts_epoch};
    }
}

/* A host sleeps or spins for its device in any phase, and always while autograd's thread runs backward. So a wait
 * counts only as far as the device lost time to the phases that read and write. */
static double waiting_share(const sc_evidence *evidence) {
    static const sc_phase may_wait[] = {SC_PHASE_DATA, SC_PHASE_CHECKPOINT, SC_PHASE_LOGGING, SC_PHASE_OTHER};
    if (!sc_evidence_on_accelerator(evidence) || isnan(evidence->waiting_share))
        return evidence->waiting_share;
    sc_device_split split = sc_device_split_of(evidence, evidence->ranks.items);
    double most = 0;
    for (size_t i = 0; i < SC_COUNT(may_wait); i++)
        most += split.steps ? split.idle[may_wait[i]] : evidence->ranks.items[0].phase_share[may_wait[i]];
    return fmin(evidence->waiting_share, most);
}

/* It cannot be more than a step. Unless it was timed, it is taken to be the wait for a batch. */
static double refill_seconds(const sc_evidence *evidence) {
    if (!sc_evidence_on_accelerator(evidence) || !evidence->measured)
        return 0;
    double timed_s = sc_device_refill_s(evidence), step_s = 1 / evidence->steps_per_s;
    return isnan(timed_s) ? evidence->phase_share[SC_PHASE_DATA] * step_s : fmin(timed_s, step_s);
}

static double stray_share(const sc_evidence *evidence) {
    double excess_s = 0;
    SC_EACH (stall, &evidence->stalls)
        excess_s += stall->excess_s;
    return evidence->measured && !(evidence->stall_period > 0) ? excess_s / evidence->seconds : 0;
}

static const sc_failure *copy_failure(sc_arena *arena, const sc_failure *failure) {
    sc_failure *copy = SC_NEW(arena, sc_failure);
    *copy = *failure;
    const char **texts[] = {&copy->executable, &copy->stderr_tail, &copy->hint, &copy->missing_module};
    for (size_t i = 0; i < SC_COUNT(texts); i++)
        *texts[i] = *texts[i] ? sc_copy(arena, *texts[i]) : NULL;
    return copy;
}

static void extract(sc_arena *arena, const sc_evidence *evidence, sc_arm_run *run) {
    *run = (sc_arm_run){
        .folder = sc_copy(arena, evidence->folder),
        .source = evidence->source,
        .failure = evidence->failure ? copy_failure(arena, evidence->failure) : NULL,
        .leftovers = evidence->leftovers ? sc_copy(arena, evidence->leftovers) : NULL,
        .ended_early = !evidence->window_complete || evidence->run.outcome.look_ahead_was_cut,
        .ranks = evidence->ranks.count,
        .on_accelerator = sc_evidence_on_accelerator(evidence),
        .waiting_share = waiting_share(evidence),
        .refill_s = refill_seconds(evidence),
        .stray_share = stray_share(evidence),
        .busy_cores = evidence->resources.tree_cores,
        .cycles = sc_cycles_find(arena, evidence),
        .time_to_first_step_s = evidence->time_to_first_step_s + evidence->run.preloaded_s,
        .host_peak_bytes = evidence->resources.tree_peak_bytes,
        .device_peak_bytes = evidence->device_peak_bytes,
    };
    SC_EACH (path, &evidence->run.overlay.created.listed)
        *SC_PUSH(arena, &run->created) = sc_copy(arena, *path);
    SC_EACH (limit, &evidence->limits)
        *SC_PUSH(arena, &run->limits) = sc_copy(arena, *limit);
    copy_steps(arena, evidence, run);
    copy_samples(arena, evidence->lead, run);
    run->sample = size_of_sample(evidence);
    sc_arm_run_count_in(run, SC_UNIT_OF_SAMPLES);
}

sc_status sc_arm_run_load(sc_arena *arena, const char *folder, sc_arm_run *out, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_evidence *evidence;
    sc_status status = sc_evidence_load(scratch, folder, &evidence, err);
    if (status == SC_OK)
        extract(arena, evidence, out);
    sc_arena_free(scratch);
    return status;
}

bool sc_arm_run_is_usable(const sc_arm_run *run) {
    return !run->failure && sc_arm_run_stretch(run, false, INFINITY).seconds > 0;
}

bool sc_arm_run_counts_samples(const sc_arm_run *run) {
    return sc_arm_run_stretch(run, true, INFINITY).work > 0;
}

void sc_arm_run_count_in(sc_arm_run *run, sc_work_unit unit) {
    run->unit = unit;
    SC_EACH (step, &run->steps)
        step->work = step->amounts[unit];
}

double sc_arm_run_work_per_sample(const sc_arm_run *run) {
    return run->unit == SC_UNIT_OF_TOKENS      ? run->sample.tokens
           : run->unit == SC_UNIT_OF_POSITIONS ? run->sample.positions
                                               : 1;
}

sc_arm_stretch sc_arm_run_stretch(const sc_arm_run *run, bool by_samples, double work) {
    sc_arm_stretch stretch = {0};
    for (size_t i = run->warmup; i < run->steps.count && stretch.work < work; i++) {
        stretch.work += sc_arm_step_work(&run->steps.items[i], by_samples);
        stretch.seconds += run->steps.items[i].seconds;
        stretch.steps++;
    }
    return stretch;
}
