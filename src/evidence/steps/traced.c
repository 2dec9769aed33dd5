#include "evidence/steps/traced.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "evidence/load.h"

/* Returns why there is no trace, or NULL. */
static const char *read_trace(const sc_evidence *evidence, const sc_process *process, const sc_trace **out) {
    sc_arena *arena = evidence->arena;
    const sc_trace_fact *trace = &process->facts.trace;
    if (!trace->name && evidence->run.outcome.traced_too_much)
        return "the run's memory grew by more than 1 GiB under the profiler";
    if (!trace->name)
        return trace->failure ? trace->failure : "the command did not get that far";
    sc_strings paths = {0};
    *SC_PUSH(arena, &paths) =
        sc_format(arena, "%s/traces/%s", sc_nodes_folder(evidence, process->node), sc_path_name(trace->name));
    sc_trace_job job;
    sc_error err;
    if (sc_trace_job_load(arena, &paths, &job, &err) != SC_OK)
        return sc_copy(arena, err.message);
    if (job.ranks.items[0].is_cut)
        return sc_format(arena, "%s is cut short", paths.items[0]);
    *out = job.ranks.items;
    return NULL;
}

/* A median, because a rank that starts or stops its profiler holds the others up for a step. */
static double exposed_share_of(sc_arena *arena, const sc_trace *trace) {
    sc_doubles shares = {0};
    SC_EACH (step, &trace->steps)
        if (step->end_ns > step->start_ns)
            *SC_PUSH(arena, &shares) =
                1e3 * (step->usage.communication_us - step->usage.overlap_us) / (double)(step->end_ns - step->start_ns);
    return shares.count ? sc_summary_of(arena, shares.items, shares.count).median : 0;
}

double sc_traced_share(const sc_evidence *evidence, const sc_traced_rank *rank, double traced_us) {
    return fmax(0, 1e-6 * traced_us / rank->steps * evidence->steps_per_s);
}

const sc_evidence *sc_traced_run(const sc_evidence *evidence) {
    const char *folder = sc_path_join(evidence->arena, evidence->folder, SC_RUN_TRACED_AGAIN);
    sc_evidence *again;
    return evidence->run.outcome.look_ahead_was_cut &&
                   sc_evidence_load(evidence->arena, folder, &again, NULL) == SC_OK &&
                   again->ranks.count == evidence->ranks.count
               ? again
               : evidence;
}

static sc_traced_rank load_rank(const sc_evidence *evidence, const sc_evidence *from, size_t index,
                                const char **failure) {
    const sc_process *process = from->ranks.items[index].process;
    sc_traced_rank rank = {NULL, fmax(1, (double)process->facts.trace.steps), NAN, NAN, NAN};
    *failure = read_trace(from, process, &rank.trace);
    if (!rank.trace || !rank.trace->device_events)
        return rank;
    const sc_trace_usage *usage = &rank.trace->usage;
    rank.busy_share =
        fmin(1, sc_traced_share(evidence, &rank, usage->busy_us - (usage->communication_us - usage->overlap_us)));
    rank.exposed_share = fmin(1 - rank.busy_share, exposed_share_of(evidence->arena, rank.trace));
    rank.idle_share = 1 - rank.busy_share - rank.exposed_share;
    return rank;
}

static void load_other_ranks(const sc_evidence *evidence, const sc_evidence *from, sc_traced *traced) {
    sc_traced_rank *ranks = SC_NEW_ARRAY(evidence->arena, sc_traced_rank, evidence->ranks.count);
    ranks[0] = traced->lead;
    for (size_t i = 1; i < evidence->ranks.count; i++) {
        const char *failure;
        ranks[i] = load_rank(evidence, from, i, &failure);
        if (isnan(ranks[i].busy_share))
            return;
    }
    traced->ranks = ranks;
}

sc_traced sc_traced_load(const sc_evidence *evidence) {
    sc_traced traced = {.lead = {NULL, 0, NAN, NAN, NAN}};
    if (!evidence->run.settings.profiler_steps || !evidence->lead->facts.torch.noted.seen)
        return traced;
    const char *failure;
    const sc_evidence *from = sc_traced_run(evidence);
    traced.lead = load_rank(evidence, from, 0, &failure);
    if (failure && evidence->window_complete)
        *SC_PUSH(evidence->arena, &traced.limits) =
            sc_format(evidence->arena, "No operators were traced after the measured steps: %s.", failure);
    if (sc_traced_saw_device(&traced) && evidence->ranks.count <= SC_MOST_TRACED_RANKS)
        load_other_ranks(evidence, from, &traced);
    return traced;
}

bool sc_traced_saw_device(const sc_traced *traced) {
    return !isnan(traced->lead.busy_share);
}
