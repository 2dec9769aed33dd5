/* Boils a run's evidence down, so that a comparison of many pairs holds little memory. */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "compare/arm_run.h"
#include "evidence/load.h"
#include "evidence/outcome.h"

/* Each rank's loss is of its own share of the batch, so their mean is the one to set beside another arm's. */
static sc_arm_step step_of_all_ranks(const sc_evidence *evidence, size_t index) {
    const sc_step *lead = &evidence->lead->steps.items[index];
    sc_arm_step merged = {.seconds = sc_step_seconds(lead)};
    size_t losses = 0;
    SC_EACH (rank, &evidence->ranks) {
        if (index >= rank->process->steps.count)
            continue;
        const sc_step *step = &rank->process->steps.items[index];
        merged.samples += (double)step->record.samples;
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

static void extract(sc_arena *arena, const sc_evidence *evidence, sc_arm_run *run) {
    *run = (sc_arm_run){
        .folder = sc_copy(arena, evidence->folder),
        .source = evidence->source,
        .exit_code = evidence->failure ? evidence->failure->exit_code : 0,
        .ended_early = !evidence->window_complete,
        .ranks = evidence->ranks.count,
        .on_accelerator = sc_evidence_on_accelerator(evidence),
        .waiting_share = evidence->waiting_share,
        .stall_period = evidence->stall_period,
        .time_to_first_step_s = evidence->time_to_first_step_s,
        .host_peak_bytes = evidence->resources.tree_peak_bytes,
        .device_peak_bytes = evidence->device_peak_bytes,
    };
    if (evidence->failure) {
        sc_json json = sc_json_new(arena);
        sc_failure_add_json(json, "failure", evidence);
        run->failure = sc_json_get(sc_json_freeze(json), "failure");
    }
    sc_strings created = sc_json_strings(evidence->arena, evidence->manifest, "overlay.created");
    SC_EACH (path, &created)
        *SC_PUSH(arena, &run->created) = sc_copy(arena, *path);
    run->leftovers = sc_outcome_leftovers(arena, evidence->manifest);
    SC_EACH (limit, &evidence->limits)
        *SC_PUSH(arena, &run->limits) = sc_copy(arena, *limit);
    copy_steps(arena, evidence, run);
    copy_samples(arena, evidence->lead, run);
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
