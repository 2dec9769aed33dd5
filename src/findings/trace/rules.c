/* Rules about traces. Each measures a share of a rank's window, and speaks of the rank where that share is largest,
 * since a job goes at the pace of its slowest rank. */
#include "findings/trace/diagnosis.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "findings/rule.h"

static const char *say_time(const sc_case *c, const sc_trace *trace, double us) {
    const char *rank = c->job->ranks.count < 2 ? ""
                       : trace->rank < 0       ? sc_format(c->arena, " in %s", sc_path_name(trace->file))
                                               : sc_format(c->arena, " on rank %lld", (long long)trace->rank);
    double steps = trace->whole_steps ? (double)trace->whole_steps : 1;
    return sc_format(c->arena, "%s of the time%s (%s%s)", sc_say_share(c->arena, sc_trace_share(trace, us)), rank,
                     sc_say_seconds(c->arena, us / steps / 1e6), trace->whole_steps ? " a step" : "");
}

static void claim(const sc_case *c, sc_finding *f, const sc_trace *trace, double us) {
    f->score = sc_trace_share(trace, us);
    f->is_about_time = true;
    f->rank = (size_t)(trace - c->job->ranks.items);
    sc_json_add_int(f->numbers, "rank", trace->rank < 0 ? 0 : trace->rank);
    sc_json_add_number(f->numbers, "lost_us", us);
    sc_json_add_number(f->numbers, "window_us", trace->window_us);
}

static void blame(const sc_case *c, sc_finding *f, const sc_trace *trace, sc_idle_cause cause) {
    SC_EACH (culprit, &trace->idle.parts[cause].culprits) {
        if (!culprit->place.file || culprit->us < 0.02 * trace->idle.parts[cause].us)
            continue;
        sc_place *place = NULL;
        SC_EACH (known, &f->where)
            if (sc_place_is_same(known, &culprit->place))
                place = known;
        if (!place) {
            *(place = SC_PUSH(c->arena, &f->where)) = culprit->place;
            place->inside = culprit->what;
            place->share = 0;
        }
        place->share += sc_trace_share(trace, culprit->us);
    }
}

/* Claims a cause of idle time on the case's rank, which it returns. NULL if that is below `least_share`. */
static const sc_trace *claim_idle(const sc_case *c, sc_finding *f, sc_idle_cause cause, double least_share) {
    const sc_trace *trace = &c->job->ranks.items[c->rank];
    if (sc_trace_share(trace, trace->idle.parts[cause].us) < least_share)
        return NULL;
    claim(c, f, trace, trace->idle.parts[cause].us);
    blame(c, f, trace, cause);
    return trace;
}

/* A sentence to append, or "". */
static const char *say_culprit(const sc_case *c, const sc_idle_part *part) {
    SC_EACH (culprit, &part->culprits)
        if (culprit->what && culprit->us >= 0.2 * part->us)
            return sc_format(c->arena, " `%s` accounts for %s of that.", sc_shorten(c->arena, culprit->what, 80),
                             sc_say_share(c->arena, culprit->us / part->us));
    return "";
}

static bool check_input(const sc_case *c, sc_finding *f) {
    const sc_trace *trace = claim_idle(c, f, SC_IDLE_INPUT, 0.05);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_INPUT];
    bool has_no_workers = part->culprits.count && sc_contains(part->culprits.items[0].what, "_SingleProcess");
    f->title = trace->device_events ? "The GPU waits for data" : "Training waits for data";
    f->evidence = sc_format(c->arena, "%s the DataLoader%s for %s.",
                            trace->device_events ? "The GPU is idle while the CPU is in" : "The CPU is in",
                            has_no_workers ? ", which has no workers," : "", say_time(c, trace, part->us));
    f->suggestion = has_no_workers ? "Give the DataLoader workers: `num_workers=4, persistent_workers=True`."
                                   : "Raise `num_workers` if cores are free, or make each sample cheaper to "
                                     "load: decode and resize ahead of time, or on the GPU.";
    return true;
}

static bool check_syncs(const sc_case *c, sc_finding *f) {
    const sc_trace *trace = claim_idle(c, f, SC_IDLE_HOST_SYNC, 0.03);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_HOST_SYNC];
    sc_json_add_int(f->numbers, "syncs", (int64_t)trace->idle.syncs);
    sc_json_add_number(f->numbers, "blocked_us", trace->idle.blocked_us);
    f->title = "The GPU sits idle after the CPU waits for it";
    f->evidence = sc_format(c->arena, "The CPU blocks in %zu sync%s for %s in all, which leaves the GPU idle for %s.%s",
                            trace->idle.syncs, trace->idle.syncs == 1 ? "" : "s",
                            sc_say_seconds(c->arena, trace->idle.blocked_us / 1e6), say_time(c, trace, part->us),
                            say_culprit(c, part));
    f->suggestion = "Keep values on the GPU and read them every few steps. `.item()`, `.cpu()`, `nonzero`, boolean "
                    "masks and copies without `non_blocking=True` each wait.";
    return true;
}

static bool check_launches(const sc_case *c, sc_finding *f) {
    const sc_trace *trace = claim_idle(c, f, SC_IDLE_LAUNCH, 0.15);
    if (!trace)
        return false;
    double mean_us = trace->usage.busy_us / (double)trace->device_events;
    sc_json_add_number(f->numbers, "mean_work_us", mean_us);
    f->title = "The GPU finishes kernels faster than the CPU launches them";
    f->evidence = sc_format(
        c->arena, "Short gaps before launches leave the GPU idle for %s. Its %s kernels and copies average %s.",
        say_time(c, trace, trace->idle.parts[SC_IDLE_LAUNCH].us), sc_say_number(c->arena, (double)trace->device_events),
        sc_say_seconds(c->arena, mean_us / 1e6));
    f->suggestion = SC_LAUNCH_ADVICE;
    f->expected_effect = "The profiler slows every launch, so the gain without it is smaller.";
    return true;
}

static bool check_host_work(const sc_case *c, sc_finding *f) {
    const sc_trace *trace = claim_idle(c, f, SC_IDLE_HOST_WORK, 0.1);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_HOST_WORK];
    f->title = "The GPU waits while the CPU does other work";
    f->evidence = sc_format(c->arena, "Long stretches without a launch leave the GPU idle for %s.%s",
                            say_time(c, trace, part->us), say_culprit(c, part));
    f->suggestion = "Move that work out of the step, into DataLoader workers or onto the GPU. "
                    "`stepscope profile` names its exact line.";
    if (trace->whole_steps < 3)
        f->expected_effect = "So short a trace may show warm-up, which a long run does only once.";
    return true;
}

static bool check_pageable_copies(const sc_case *c, sc_finding *f) {
    const sc_trace *trace = &c->job->ranks.items[c->rank];
    if (sc_trace_share(trace, trace->pageable_upload_us) < 0.03)
        return false;
    claim(c, f, trace, trace->pageable_upload_us);
    f->title = "Copies to the GPU come from pageable memory";
    f->evidence = sc_format(c->arena, "They take %s.", say_time(c, trace, trace->pageable_upload_us));
    f->suggestion = "Set `pin_memory=True` on the DataLoader, and copy with `non_blocking=True`.";
    return true;
}

static double exposed_us(const sc_trace *trace) {
    return trace->usage.communication_us - trace->usage.overlap_us + trace->idle.parts[SC_IDLE_OTHER_RANKS].us;
}

/* On the rank with the least, since the others' includes waiting for that one. */
static bool check_communication(const sc_case *c, sc_finding *f) {
    const sc_trace *best = c->job->ranks.items;
    SC_EACH (trace, &c->job->ranks)
        if (sc_trace_share(trace, exposed_us(trace)) < sc_trace_share(best, exposed_us(best)))
            best = trace;
    if (sc_trace_share(best, exposed_us(best)) < 0.05)
        return false;
    claim(c, f, best, exposed_us(best));
    blame(c, f, best, SC_IDLE_OTHER_RANKS);
    f->title = "Communication is not hidden behind compute";
    f->evidence = sc_format(
        c->arena, "Collectives run with no compute overlapping them for %s%s.", say_time(c, best, exposed_us(best)),
        c->job->ranks.count > 1 ? ", and longer on the others" : ", which includes any wait for slower ranks");
    f->suggestion = "Communicate less often (accumulate under `no_sync()`), send less (a bf16 communication "
                    "hook), or start earlier (smaller DDP buckets, FSDP prefetching).";
    return true;
}

/* Waiting that compute hides costs nothing. */
static double straggler_share(const sc_case *c) {
    double ranks = (double)c->job->ranks.count, late = (double)c->waiting.late_ranks, exposed = 0;
    /* `waited_us` is a mean over all but one rank, though the late ones do not wait. */
    double share = fmin(1, c->waiting.waited_us / c->waiting.compared_us * (ranks - 1) / fmax(late, ranks - late));
    if (!c->waiting.last->device_events)
        return share;
    SC_EACH (trace, &c->job->ranks)
        exposed += c->waiting.is_late[trace - c->job->ranks.items] ? 0 : sc_trace_share(trace, exposed_us(trace));
    return fmin(share, exposed / fmax(1, ranks - late));
}

static bool check_straggler(const sc_case *c, sc_finding *f) {
    const sc_trace_waiting *w = &c->waiting;
    /* Halfway from a fair part of all the waiting to the whole of it, and in most steps. */
    double fair = 1 / (double)c->job->ranks.count;
    if (!w->last || w->late_ranks == c->job->ranks.count || w->waited_us < (1 + fair) / 2 * w->all_waits_us ||
        2 * w->steps_last <= w->steps || straggler_share(c) < 0.05)
        return false;
    sc_idle_cause cause = SC_IDLE_INPUT;
    for (sc_idle_cause other = SC_IDLE_HOST_SYNC; other <= SC_IDLE_HOST_WORK; other++)
        cause = w->last->idle.parts[other].us > w->last->idle.parts[cause].us ? other : cause;
    f->score = straggler_share(c);
    f->rank = (size_t)(w->last - c->job->ranks.items);
    if (sc_trace_share(w->last, w->last->idle.parts[cause].us) >= f->score / 2)
        blame(c, f, w->last, cause);
    sc_json_add_int(f->numbers, "rank", w->last->rank);
    sc_doubles late = {0};
    SC_EACH (trace, &c->job->ranks)
        if (w->is_late[trace - c->job->ranks.items])
            *SC_PUSH(c->arena, &late) = (double)trace->rank;
    const char *who = sc_finding_ranks(f, &late);
    sc_json_add_number(f->numbers, "waited_us", w->waited_us);
    sc_json_add_int(f->numbers, "collectives", (int64_t)w->collectives);
    f->title = sc_format(c->arena, "The other ranks wait for %s", who);
    f->evidence = sc_format(
        c->arena, "Over %zu matched collectives, %s %s of all waiting, which costs the others %s of the time.",
        w->collectives, late.count > 1 ? "they cause" : "it causes",
        sc_say_share(c->arena, w->waited_us / w->all_waits_us), sc_say_share(c->arena, f->score));
    f->suggestion = "Look for work that only this rank does, such as logging or longer samples, and for a slower "
                    "GPU or disk. `--baseline` compares its trace with another rank's.";
    return true;
}

const sc_rule sc_trace_rules[] = {
    {"straggler_rank", SC_HAS_RANK_WAITS, check_straggler, "distributed", SC_RISK_LOW,
     "Distributing samples differently changes their order.",
     .trigger = "One rank causes most of the waiting in collectives, in most steps, and that costs the others 5% of "
                "the time or more. `numbers.ranks` lists that rank, and any that are about as late.",
     .fix = "Give every rank the same amount of work."},
    {"dataloader_bound", SC_HAS_TRACES, check_input, "data", SC_RISK_LOW,
     "Workers use more memory, and draw other random numbers.", .each_rank = true,
     .trigger = "The GPU is idle for 5% of the time or more while the CPU is in a DataLoader. In a trace without a "
                "GPU, all time in the DataLoader counts.",
     .fix = "Use more workers, or make each sample cheaper to load."},
    {"host_sync_in_loop", SC_HAS_TRACES, check_syncs, "sync", SC_RISK_LOW, "Logged values arrive later.",
     .each_rank = true, .trigger = "The GPU is idle for 3% of the time or more because the CPU had waited for it.",
     .fix = "Keep values on the GPU, and read them only every few steps."},
    {"launch_bound", SC_HAS_TRACES, check_launches, "compute", SC_RISK_MEDIUM,
     "A larger batch changes training, and CUDA Graphs need fixed shapes.", .each_rank = true,
     .trigger = "Gaps of at most 0.5 ms before kernel launches leave the GPU idle for 15% of the time or more.",
     .fix = "Use a larger batch, fused kernels or CUDA Graphs."},
    {"hot_line", SC_HAS_TRACES, check_host_work, "cpu", SC_RISK_LOW, "It depends on what the work is.",
     .each_rank = true,
     .trigger =
         "Gaps of over 0.5 ms, in which the CPU does other work, leave the GPU idle for 10% of the time or more.",
     .fix = "Move that work out of the step. `stepscope profile` names its exact line."},
    {"pin_memory_off", SC_HAS_TRACES, check_pageable_copies, "data", SC_RISK_NONE,
     "Pinned memory cannot be swapped out.", .each_rank = true,
     .trigger = "Copies to the GPU from pageable (not pinned) memory take 3% of the time or more.",
     .fix = "Pass `pin_memory=True` to the DataLoader, and copy batches with `non_blocking=True`."},
    {"exposed_communication", SC_HAS_TRACES, check_communication, "distributed", SC_RISK_MEDIUM,
     "Accumulating changes the batch size, and compression the rounding.",
     .trigger = "Collectives that no computation overlaps take 5% of the time or more, even on the rank where they "
                "take least.",
     .fix = "Communicate less often, send less, or start communicating earlier."},
    {0},
};
