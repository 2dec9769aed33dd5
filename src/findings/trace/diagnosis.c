#include "findings/trace/diagnosis.h"

#include <math.h>

#include "base/text.h"
#include "findings/engine.h"

double sc_trace_share(const sc_trace *trace, double us) {
    return trace->window_us > 0 ? fmin(1, us / trace->window_us) : 0;
}

static const char *verdict_of(const sc_trace_diagnosis *d) {
    double busy_us = 0, window_us = 0;
    bool is_partial = false;
    SC_EACH (trace, &d->job->ranks) {
        busy_us += trace->usage.busy_us;
        window_us += trace->device_events ? trace->window_us : 0;
        is_partial |= trace->is_cut || !trace->device_events ||
                      sc_trace_share(trace, trace->idle.parts[SC_IDLE_UNKNOWN].us) > 0.05;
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

static void add_limits(sc_trace_diagnosis *d, const sc_case *c) {
    const sc_trace *lead = d->job->ranks.items;
    bool has_places = false;
    SC_EACH (finding, &d->findings)
        has_places |= finding->where.count > 0;
    sc_strings_append(d->arena, &d->limits, &d->job->limits);
    sc_engine_add_unchecked(c, &d->limits);
    if (lead->world_size > (int64_t)d->job->ranks.count)
        *SC_PUSH(d->arena, &d->limits) =
            sc_format(d->arena, "Only %zu of the job's %lld ranks can be seen; a straggler may be among the rest.",
                      d->job->ranks.count, (long long)lead->world_size);
    if (has_places)
        *SC_PUSH(d->arena, &d->limits) =
            "torch.profiler records functions, not lines: a finding's line is where its function starts, or where the "
            "function stood when profiling began. Recording stacks also slows the CPU.";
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
    if (changes->window_us[1] < changes->window_us[0])
        *SC_PUSH(d->arena, &d->limits) =
            "Two traces show what changed, but prove no speed-up: `stepscope compare` does that.";
}

const sc_trace_diagnosis *sc_trace_diagnose(sc_arena *arena, const sc_trace_job *job, const sc_trace_job *baseline) {
    sc_trace_diagnosis *d = SC_NEW(arena, sc_trace_diagnosis);
    *d = (sc_trace_diagnosis){.arena = arena, .job = job};
    sc_case c = {arena, SC_HAS_TRACES, .ranks = job->ranks.count, .job = job};
    if (c.ranks > 1) {
        c.waiting = sc_trace_waiting_of(arena, job);
        sc_case_expect(&c, SC_HAS_RANK_WAITS, !c.waiting.not_checked, c.waiting.not_checked);
    }
    d->findings = sc_engine_find(&c);
    SC_EACH (f, &d->findings)
        f->expected_effect = sc_format(arena, "At most %s less time.%s%s", sc_say_share(arena, f->score),
                                       f->expected_effect ? " " : "", f->expected_effect ? f->expected_effect : "");
    d->subject = &job->ranks.items[d->findings.count ? d->findings.items[0].rank : 0];
    d->verdict = verdict_of(d);
    add_limits(d, &c);
    if (baseline)
        add_baseline(d, baseline);
    return d;
}
