/* Rules about traces. Each measures a share of a rank's window, and speaks of the rank where that share is largest,
 * since a job goes at the pace of its slowest rank. docs/trace.md describes every entry. */
#include "findings/trace/trace.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "trace/ranks.h"

typedef struct {
    sc_arena *arena;
    const sc_trace_job *job;
    const sc_trace_waiting *waiting;
} trace_case;

typedef struct {
    const char *id;
    sc_risk risk;
    const char *risk_note, *tag;
    bool (*check)(const trace_case *c, sc_finding *finding);
} trace_rule;

static double share_of(const sc_trace *trace, double us) {
    return trace->window_us > 0 ? fmin(1, us / trace->window_us) : 0;
}

static const char *say_time(const trace_case *c, const sc_trace *trace, double us) {
    const char *rank = c->job->ranks.count < 2 ? ""
                       : trace->rank < 0       ? sc_format(c->arena, " in %s", sc_path_name(trace->file))
                                               : sc_format(c->arena, " on rank %lld", (long long)trace->rank);
    double steps = trace->whole_steps ? (double)trace->whole_steps : 1;
    return sc_format(c->arena, "%s of the time%s (%s%s)", sc_say_share(c->arena, share_of(trace, us)), rank,
                     sc_say_seconds(c->arena, us / steps / 1e6), trace->whole_steps ? " a step" : "");
}

static void claim(sc_finding *finding, const sc_trace *trace, double us) {
    finding->score = share_of(trace, us);
    sc_json_add_int(finding->numbers, "rank", trace->rank < 0 ? 0 : trace->rank);
    sc_json_add_number(finding->numbers, "lost_us", us);
    sc_json_add_number(finding->numbers, "window_us", trace->window_us);
}

static void blame(const trace_case *c, sc_finding *finding, const sc_trace *trace, sc_idle_cause cause) {
    SC_EACH (culprit, &trace->idle.parts[cause].culprits) {
        if (!culprit->place.file || culprit->us < 0.02 * trace->idle.parts[cause].us)
            continue;
        sc_place *place = NULL;
        SC_EACH (known, &finding->where)
            if (known->line == culprit->place.line && sc_equal(known->file, culprit->place.file))
                place = known;
        if (!place) {
            *(place = SC_PUSH(c->arena, &finding->where)) = culprit->place;
            place->inside = culprit->what;
            place->share = 0;
        }
        place->share += share_of(trace, culprit->us);
    }
}

/* Claims a cause of idle time on the rank that suffers most from it. NULL if it is below `least_share` there. */
static const sc_trace *claim_idle(const trace_case *c, sc_finding *finding, sc_idle_cause cause, double least_share) {
    const sc_trace *worst = c->job->ranks.items;
    SC_EACH (trace, &c->job->ranks)
        if (share_of(trace, trace->idle.parts[cause].us) > share_of(worst, worst->idle.parts[cause].us))
            worst = trace;
    if (share_of(worst, worst->idle.parts[cause].us) < least_share)
        return NULL;
    claim(finding, worst, worst->idle.parts[cause].us);
    blame(c, finding, worst, cause);
    return worst;
}

/* A sentence to append, or "". */
static const char *say_culprit(const trace_case *c, const sc_idle_part *part) {
    SC_EACH (culprit, &part->culprits)
        if (culprit->what && culprit->us >= 0.2 * part->us)
            return sc_format(c->arena, " `%s` accounts for %s of that.", sc_shorten(c->arena, culprit->what, 80),
                             sc_say_share(c->arena, culprit->us / part->us));
    return "";
}

static bool check_input(const trace_case *c, sc_finding *finding) {
    const sc_trace *trace = claim_idle(c, finding, SC_IDLE_INPUT, 0.05);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_INPUT];
    bool has_no_workers = part->culprits.count && sc_contains(part->culprits.items[0].what, "_SingleProcess");
    finding->title = trace->device_events ? "The GPU waits for data" : "Training waits for data";
    finding->evidence = sc_format(c->arena, "%s the DataLoader%s for %s.",
                                  trace->device_events ? "The GPU is idle while the host is in" : "The host is in",
                                  has_no_workers ? ", which has no workers," : "", say_time(c, trace, part->us));
    finding->suggestion = has_no_workers ? "Give the DataLoader workers: `num_workers=4, persistent_workers=True`."
                                         : "Raise `num_workers` if cores are free, or make each sample cheaper to "
                                           "load: decode and resize ahead of time, or on the GPU.";
    return true;
}

static bool check_syncs(const trace_case *c, sc_finding *finding) {
    const sc_trace *trace = claim_idle(c, finding, SC_IDLE_HOST_SYNC, 0.03);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_HOST_SYNC];
    sc_json_add_int(finding->numbers, "syncs", (int64_t)trace->idle.syncs);
    sc_json_add_number(finding->numbers, "blocked_us", trace->idle.blocked_us);
    finding->title = "The GPU runs dry after the host waits for it";
    finding->evidence = sc_format(
        c->arena, "The host blocks in %zu sync%s for %s in all, which leaves the GPU idle for %s.%s", trace->idle.syncs,
        trace->idle.syncs == 1 ? "" : "s", sc_say_seconds(c->arena, trace->idle.blocked_us / 1e6),
        say_time(c, trace, part->us), say_culprit(c, part));
    finding->suggestion = "Keep values on the device and read them every few steps. `.item()`, `.cpu()`, `nonzero`, "
                          "boolean masks and copies without `non_blocking=True` each wait.";
    return true;
}

static bool check_launches(const trace_case *c, sc_finding *finding) {
    const sc_trace *trace = claim_idle(c, finding, SC_IDLE_LAUNCH, 0.15);
    if (!trace)
        return false;
    double mean_us = trace->usage.busy_us / (double)trace->device_events;
    sc_json_add_number(finding->numbers, "mean_work_us", mean_us);
    finding->title = "The GPU finishes kernels faster than the host launches them";
    finding->evidence = sc_format(
        c->arena, "Short gaps before launches leave the GPU idle for %s. Its %s kernels and copies average %s.",
        say_time(c, trace, trace->idle.parts[SC_IDLE_LAUNCH].us), sc_say_number(c->arena, (double)trace->device_events),
        sc_say_seconds(c->arena, mean_us / 1e6));
    finding->suggestion = SC_LAUNCH_ADVICE;
    finding->expected_effect = "The profiler slows every launch, so the gain without it is smaller.";
    return true;
}

static bool check_host_work(const trace_case *c, sc_finding *finding) {
    const sc_trace *trace = claim_idle(c, finding, SC_IDLE_HOST_WORK, 0.1);
    if (!trace)
        return false;
    const sc_idle_part *part = &trace->idle.parts[SC_IDLE_HOST_WORK];
    finding->title = "The GPU waits while the host does other work";
    finding->evidence = sc_format(c->arena, "Long stretches without a launch leave the GPU idle for %s.%s",
                                  say_time(c, trace, part->us), say_culprit(c, part));
    finding->suggestion = "Move that work out of the step, into DataLoader workers or onto the GPU. "
                          "`stepscope profile` names its exact line.";
    if (trace->whole_steps < 3)
        finding->expected_effect = "So short a trace may show warm-up, which a long run does only once.";
    return true;
}

static bool check_pageable_copies(const trace_case *c, sc_finding *finding) {
    const sc_trace *worst = c->job->ranks.items;
    SC_EACH (trace, &c->job->ranks)
        if (share_of(trace, trace->pageable_upload_us) > share_of(worst, worst->pageable_upload_us))
            worst = trace;
    if (share_of(worst, worst->pageable_upload_us) < 0.03)
        return false;
    claim(finding, worst, worst->pageable_upload_us);
    finding->title = "Copies to the GPU come from pageable memory";
    finding->evidence = sc_format(c->arena, "They take %s.", say_time(c, worst, worst->pageable_upload_us));
    finding->suggestion = "Set `pin_memory=True` on the DataLoader, and copy with `non_blocking=True`.";
    return true;
}

static double exposed_us(const sc_trace *trace) {
    return trace->usage.communication_us - trace->usage.overlap_us + trace->idle.parts[SC_IDLE_OTHER_RANKS].us;
}

/* On the rank with the least, since the others' includes waiting for that one. */
static bool check_communication(const trace_case *c, sc_finding *finding) {
    const sc_trace *best = c->job->ranks.items;
    SC_EACH (trace, &c->job->ranks)
        if (share_of(trace, exposed_us(trace)) < share_of(best, exposed_us(best)))
            best = trace;
    if (share_of(best, exposed_us(best)) < 0.05)
        return false;
    claim(finding, best, exposed_us(best));
    blame(c, finding, best, SC_IDLE_OTHER_RANKS);
    finding->title = "Communication is not hidden behind compute";
    finding->evidence = sc_format(
        c->arena, "Collectives run with no compute beside them for %s%s.", say_time(c, best, exposed_us(best)),
        c->job->ranks.count > 1 ? ", and longer on the others" : ", which includes any wait for slower ranks");
    finding->suggestion = "Communicate less often (accumulate under `no_sync()`), send less (a bf16 communication "
                          "hook), or start earlier (smaller DDP buckets, FSDP prefetching).";
    return true;
}

/* Waiting that compute hides costs nothing. */
static double straggler_share(const trace_case *c) {
    double share = fmin(1, c->waiting->waited_us / c->waiting->compared_us), exposed = 0;
    if (!c->waiting->last->device_events)
        return share;
    SC_EACH (trace, &c->job->ranks)
        exposed += trace == c->waiting->last ? 0 : share_of(trace, exposed_us(trace));
    return fmin(share, exposed / (double)(c->job->ranks.count - 1));
}

static bool check_straggler(const trace_case *c, sc_finding *finding) {
    const sc_trace_waiting *w = c->waiting;
    /* Halfway from a fair part of all the waiting to the whole of it, and in most steps. */
    double fair = 1 / (double)c->job->ranks.count;
    if (!w->last || w->waited_us < (1 + fair) / 2 * w->all_waits_us || 2 * w->steps_last <= w->steps ||
        straggler_share(c) < 0.05)
        return false;
    sc_idle_cause cause = SC_IDLE_INPUT;
    for (sc_idle_cause other = SC_IDLE_HOST_SYNC; other <= SC_IDLE_HOST_WORK; other++)
        cause = w->last->idle.parts[other].us > w->last->idle.parts[cause].us ? other : cause;
    finding->score = straggler_share(c);
    if (share_of(w->last, w->last->idle.parts[cause].us) >= finding->score / 2)
        blame(c, finding, w->last, cause);
    sc_json_add_int(finding->numbers, "rank", w->last->rank);
    sc_json_add_number(finding->numbers, "waited_us", w->waited_us);
    sc_json_add_int(finding->numbers, "collectives", (int64_t)w->collectives);
    finding->title = sc_format(c->arena, "The other ranks wait for rank %lld", (long long)w->last->rank);
    finding->evidence = sc_format(
        c->arena, "Over %zu matched collectives, it causes %s of all waiting, which costs the others %s of the time.",
        w->collectives, sc_say_share(c->arena, w->waited_us / w->all_waits_us), sc_say_share(c->arena, finding->score));
    finding->suggestion = "Look for work that only this rank does, such as logging or longer samples, and for a slower "
                          "GPU or disk. `--baseline` compares its trace with another rank's.";
    return true;
}

static const trace_rule trace_rules[] = {
    {"straggler_rank", SC_RISK_LOW, "Sharing samples out differently changes their order.", "distributed",
     check_straggler},
    {"dataloader_bound", SC_RISK_LOW, "Workers use more memory, and draw other random numbers.", "data", check_input},
    {"host_sync_in_loop", SC_RISK_LOW, "Logged values arrive later.", "sync", check_syncs},
    {"launch_bound", SC_RISK_MEDIUM, "A larger batch changes training, and CUDA graphs need fixed shapes.", "compute",
     check_launches},
    {"hot_line", SC_RISK_LOW, "It depends on what the work is.", "cpu", check_host_work},
    {"pin_memory_off", SC_RISK_NONE, "Pinned memory cannot be swapped out.", "data", check_pageable_copies},
    {"exposed_communication", SC_RISK_MEDIUM, "Accumulating changes the batch size, and compression the rounding.",
     "distributed", check_communication},
};

static void check_rules(const trace_case *c, sc_findings *findings) {
    for (const trace_rule *rule = trace_rules; rule < trace_rules + SC_COUNT(trace_rules); rule++) {
        sc_finding finding = {
            .id = rule->id, .numbers = sc_json_new(c->arena), .risk = rule->risk, .risk_note = rule->risk_note};
        if (!rule->check(c, &finding))
            continue;
        *SC_PUSH(c->arena, &finding.tags) = rule->tag;
        finding.expected_effect =
            sc_format(c->arena, "At most %s less time.%s%s", sc_say_share(c->arena, finding.score),
                      finding.expected_effect ? " " : "", finding.expected_effect ? finding.expected_effect : "");
        sc_finding *at = SC_PUSH(c->arena, findings);
        for (; at > findings->items && at[-1].score < finding.score; at--)
            *at = at[-1];
        *at = finding;
    }
}

static const char *verdict_of(const sc_trace_diagnosis *d) {
    double busy_us = 0, window_us = 0;
    bool is_partial = false;
    SC_EACH (trace, &d->job->ranks) {
        busy_us += trace->usage.busy_us;
        window_us += trace->device_events ? trace->window_us : 0;
        is_partial |=
            trace->is_cut || !trace->device_events || share_of(trace, trace->idle.parts[SC_IDLE_UNKNOWN].us) > 0.05;
    }
    const char *usage =
        window_us > 0 ? sc_format(d->arena, "The GPU%s busy %s of the time.", d->job->ranks.count > 1 ? "s are" : " is",
                                  sc_say_share(d->arena, busy_us / window_us))
                      : "No GPU work was recorded.";
    if (d->findings.count)
        return sc_format(d->arena, "%s %s: %s of the time.", usage, d->findings.items[0].title,
                         sc_say_share(d->arena, d->findings.items[0].score));
    return sc_format(d->arena, "%s %s", usage,
                     is_partial                    ? "Nothing stands out in what could be checked."
                     : busy_us >= 0.85 * window_us ? "Nothing holds it up much: to go faster, look at the top kernels."
                                                   : "No single cause of idle time stands out.");
}

static void add_limits(sc_trace_diagnosis *d, const sc_trace_waiting *waiting) {
    const sc_trace *lead = d->job->ranks.items;
    bool has_places = false;
    SC_EACH (finding, &d->findings)
        has_places |= finding->where.count > 0;
    SC_EACH (limit, &d->job->limits)
        *SC_PUSH(d->arena, &d->limits) = *limit;
    if (waiting->not_checked)
        *SC_PUSH(d->arena, &d->limits) =
            sc_format(d->arena, "straggler_rank was not checked: %s.", waiting->not_checked);
    if (lead->world_size > (int64_t)d->job->ranks.count)
        *SC_PUSH(d->arena, &d->limits) =
            sc_format(d->arena, "Only %zu of the job's %lld ranks can be seen; a straggler may be among the rest.",
                      d->job->ranks.count, (long long)lead->world_size);
    if (has_places)
        *SC_PUSH(d->arena, &d->limits) =
            "torch.profiler records functions, not lines: a place is where its function starts, or where it stood "
            "when profiling began. Recording stacks also slows the host.";
    else if (d->findings.count && !lead->has_stacks)
        *SC_PUSH(d->arena, &d->limits) = "Findings name no code: record with `with_stack=True` for that.";
}

static void add_baseline(sc_trace_diagnosis *d, const sc_trace_job *baseline) {
    sc_trace_changes *changes = SC_NEW(d->arena, sc_trace_changes);
    *changes = sc_trace_changes_between(d->arena, baseline, d->job);
    d->changes = changes;
    SC_EACH (limit, &baseline->limits)
        *SC_PUSH(d->arena, &d->limits) = sc_format(d->arena, "Baseline: %s", *limit);
    if (!changes->is_per_step)
        *SC_PUSH(d->arena, &d->limits) =
            "Not every trace marks its steps, so whole traces are compared: they must cover the same work.";
    *SC_PUSH(d->arena, &d->limits) =
        "Two traces show what changed, but prove no speed-up: `stepscope compare` does that.";
}

const sc_trace_diagnosis *sc_trace_diagnose(sc_arena *arena, const sc_trace_job *job, const sc_trace_job *baseline) {
    sc_trace_diagnosis *d = SC_NEW(arena, sc_trace_diagnosis);
    *d = (sc_trace_diagnosis){.arena = arena, .job = job};
    sc_trace_waiting waiting = job->ranks.count > 1 ? sc_trace_waiting_of(arena, job) : (sc_trace_waiting){0};
    check_rules(&(trace_case){arena, job, &waiting}, &d->findings);
    d->verdict = verdict_of(d);
    add_limits(d, &waiting);
    if (baseline)
        add_baseline(d, baseline);
    return d;
}
