#include "findings/steps/caveats.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/threads.h"
#include "evidence/steps/trend.h"
#include "findings/steps/gpus.h"

static void note_short_window(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    sc_strings unseen = {0};
    if (c->loader && !sc_evidence_per_step(evidence, SC_TALLY_EPOCH_ENDS))
        *SC_PUSH(arena, &unseen) = "epoch end";
    if (c->facts->torch.noted.seen && !c->share[SC_PHASE_EVALUATION])
        *SC_PUSH(arena, &unseen) = "validation";
    if (c->facts->torch.noted.seen && !evidence->phase_share[SC_PHASE_CHECKPOINT])
        *SC_PUSH(arena, &unseen) = "checkpoint";
    const char *last = unseen.count > 1 ? sc_format(arena, " or %s", unseen.items[--unseen.count]) : "";
    if (unseen.count)
        *SC_PUSH(arena, limits) = sc_format(arena,
                                            "No %s%s happened in the measured steps, so any such cost is unknown; "
                                            "raise --seconds to measure for longer.",
                                            sc_strings_join(arena, &unseen, ", "), last);
    double ahead = c->loader ? c->loader->num_workers * (double)c->loader->prefetch_factor : 0;
    if (sc_evidence_ended_early(evidence)) /* which it does only if the workers keep up */
        *SC_PUSH(arena, limits) = sc_format(
            arena,
            "The steps were slow and steady, so only %zu were measured, and anything that comes less often is "
            "missed%s. Pass --steps %lld to measure more.",
            evidence->measured,
            evidence->measured < SC_FEWEST_TREND_STEPS ? "; step_time_drift and memory_leak were not checked" : "",
            (long long)evidence->run.settings.steps);
    else if (ahead > 0.25 * evidence->ranks.items[0].tally[SC_TALLY_BATCHES])
        *SC_PUSH(arena, limits) = sc_format(arena,
                                            "The workers keep up to %.0f batches ready, which can hide a slow "
                                            "DataLoader in so few steps; raise --steps.",
                                            ahead);
}

/* A process that records itself reaches only the workers that it forks meanwhile. */
static void note_unseen_workers(const sc_case *c, sc_strings *limits) {
    bool is_seen = false;
    SC_EACH (process, &c->evidence->processes)
        is_seen = is_seen || sc_process_is_worker_of(*process, c->lead, c->loader->id);
    if (!is_seen)
        *SC_PUSH(c->arena, limits) =
            "The DataLoader's workers have no stack samples, since they were spawned, or started before the block. So "
            "their lines are not checked; `stepscope attach` on this process reads them.";
}

static void note_missing_ranks(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    int64_t world_size = c->facts->job.world_size;
    if (world_size <= (int64_t)evidence->ranks.count)
        return;
    *SC_PUSH(c->arena, limits) = sc_format(
        c->arena,
        "Only %zu of the job's %lld ranks are here: throughput is theirs alone, and a straggler may be among "
        "the rest. %s",
        evidence->ranks.count, (long long)world_size,
        evidence->run.run_id ? "Copy every node's folder of this run id into one, and run `stepscope report` on it."
                             : "Run stepscope on every node, with one --run-id.");
}

static void note_events(const sc_case *c, sc_strings *limits) {
    sc_arena *arena = c->arena;
    const sc_device_time *device = c->device;
    if (device->guessed_share >= 0.1)
        *SC_PUSH(arena, limits) =
            sc_format(arena,
                      "For %s of the time the GPU kept pace with the CPU's kernel launches. Timing events cannot tell "
                      "how much of that time the GPU was working, and no trace or driver reading showed it, so `busy` "
                      "may be wrong by that much.",
                      sc_say_share(arena, device->guessed_share));
    double seen = device->busy_share + device->busy[SC_PHASE_COMMUNICATION];
    if (fabs(device->driver_share - seen) > 0.2)
        *SC_PUSH(arena, limits) =
            sc_format(arena,
                      "The driver shows the GPU busy for %s of the time, and the events for %s. Events see only the "
                      "model's stream, and the driver lags by up to a second.",
                      sc_say_share(arena, device->driver_share), sc_say_share(arena, seen));
    if (c->facts->job.world_size > 1 && !sc_traced_saw_device(c->traced))
        *SC_PUSH(arena, limits) = "Waiting for DDP's or FSDP's collectives counts as GPU work, as far as every rank "
                                  "does it; the traced steps of `profile` tell the two apart.";
}

static void note_device(const sc_case *c, sc_strings *limits) {
    sc_arena *arena = c->arena;
    const char *why = c->facts->untimed_device.text;
    const char *because = why ? sc_format(arena, ", because %s", why) : "";
    const char *rest = "Findings count only time in which the GPU was idle.";
    if (c->device->source == SC_DEVICE_UNSEEN)
        rest = sc_format(arena,
                         "The GPU was not timed%s, so those figures can mislead: findings about time are only general "
                         "advice, and launch_bound was not checked.",
                         because);
    else if (c->device->source != SC_DEVICE_BY_EVENTS)
        rest = sc_format(arena, "The GPU's phases were not timed%s, so a finding counts at most its whole idle time%s.",
                         because, c->device->source == SC_DEVICE_BY_DRIVER ? ", and launch_bound was not checked" : "");
    else if (why)
        rest = sc_format(arena, "%s Its timing broke off%s.", rest, because);
    /* With timing events throughout, the report has the GPU's own phases beside the CPU's. */
    if (why || c->device->source != SC_DEVICE_BY_EVENTS)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "Phases are timed on the CPU: work queued on the GPU shows up where the CPU next waits for it. %s",
            rest);
    if (c->device->source == SC_DEVICE_BY_EVENTS)
        note_events(c, limits);
}

static void note_all_reduce(const sc_case *c, sc_strings *limits) {
    if (!(c->has & SC_HAS_STACKS))
        *SC_PUSH(c->arena, limits) = "There are no stack samples, so the wait for DDP's all-reduce counts as backward.";
    else if (c->evidence->phase_share[SC_PHASE_COMMUNICATION] >= 0.01)
        *SC_PUSH(c->arena, limits) = "The wait for DDP's all-reduce is estimated from stack samples.";
}

void sc_caveats_add(const sc_case *c, sc_strings *limits) {
    const sc_evidence *evidence = c->evidence;
    sc_arena *arena = c->arena;
    sc_gpus_add_limits(evidence, limits);
    if (!evidence->is_recording)
        note_short_window(c, limits);
    if (evidence->run.is_hosted && c->loader && c->loader->num_workers)
        note_unseen_workers(c, limits);
    note_missing_ranks(c, limits);
    if (c->device->source != SC_DEVICE_IS_HOST)
        note_device(c, limits);
    if (evidence->ranks.count > 1)
        *SC_PUSH(arena, limits) = "Lines and settings are those of the first rank, except a straggler's.";
    if (c->facts->ddp.noted.seen && !sc_evidence_on_accelerator(evidence))
        note_all_reduce(c, limits);
    const sc_step_record *step = &c->lead->steps.items[evidence->warmup].record;
    sc_work_totals work = sc_rank_work(evidence, evidence->ranks.items);
    if (work.flags & SC_WORK_PADDED)
        *SC_PUSH(arena, limits) = "Tokens include any padding, since reading it would have meant waiting for the GPU.";
    if (step->samples_source == SC_SAMPLES_MODEL_INPUT && ((work.flags & SC_WORK_GUESSED) || !work.values))
        *SC_PUSH(arena, limits) =
            "Samples are the first dimension of the model's input; `stepscope.step(samples=n)` overrides that.";
    if (c->facts->training_graph.seen)
        *SC_PUSH(arena, limits) =
            "Training is replayed as a CUDA graph, which is not split into phases: all of a replay counts as backward.";
    if (step->boundary == SC_BOUNDARY_BACKWARD)
        *SC_PUSH(arena, limits) = "There is no torch.optim optimizer, so each backward pass was taken as a step.";
    double others = evidence->resources.machine_cores - evidence->resources.tree_cores;
    if (others > 0.25 * evidence->run.machine.cores_logical)
        *SC_PUSH(arena, limits) = sc_format(
            arena, "Other programs kept %.1f cores busy during the measured steps, which disturbs the timings.",
            others);
    const char *why = sc_threads_why_unseen(c->lead);
    if (why && (c->has & SC_HAS_STACKS))
        *SC_PUSH(arena, limits) = sc_format(arena, "Not checked, because %s: gil_contention.", why);
}

void sc_caveats_add_recording(const sc_evidence *evidence, sc_strings *limits) {
    const char *steps_left = sc_say_number(evidence->arena, (double)evidence->measured);
    if (evidence->lead->folded_steps > evidence->lead->lost_steps && evidence->measured)
        *SC_PUSH(evidence->arena, limits) =
            sc_format(evidence->arena,
                      evidence->lead->lacks_sums
                          ? "An earlier version of stepscope summarized this run, and kept stacks and losses only for "
                            "its latest %s steps. So a line's share counts only its time there, and a costly line or a "
                            "NaN from before is missed."
                          : "Older steps were summarized to stay within --max-disk. Findings, lines and totals are of "
                            "the whole run; the plot of single steps and the timeline are of its latest %s.",
                      steps_left);
    double trainers = -(double)evidence->ranks.count, steps = 0;
    SC_EACH (process, &evidence->processes) {
        trainers += (*process)->steps.count > 0;
        steps += (double)sc_process_total_steps(*process);
    }
    SC_EACH (rank, &evidence->ranks)
        steps -= (double)sc_process_total_steps(rank->process);
    if (trainers > 0)
        *SC_PUSH(evidence->arena, limits) =
            sc_format(evidence->arena,
                      "The figures are of the training that went furthest. They leave out %s steps in %.0f other "
                      "process%s, such as a restart or another stage.",
                      sc_say_number(evidence->arena, steps), trainers, trainers == 1 ? "" : "es");
    if (evidence->lead->facts.only_last_loss.seen)
        *SC_PUSH(evidence->arena, limits) =
            "Reading the losses would have meant waiting for the GPU, so only the last is read, at the end.";
}
