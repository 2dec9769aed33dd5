#include "evidence/history/folded.h"

#include <math.h>

#include "base/clock.h"

static int64_t as_time(double ns) {
    return (int64_t)fmin(fmax(ns, 0), 0x1p60);
}

static sc_summary step_times(const sc_history *h, const sc_period *sum) {
    double n = fmin(fmax(sum->steps, 1), 0x1p53), mean_ns = sum->total_ns / n;
    sc_summary ms = {(size_t)n, mean_ns * 1e-6,
                     1e-6 * sqrt(fmax(0, h->squares_ns2 - n * mean_ns * mean_ns) / fmax(1, n - 1)),
                     h->shortest_ns * 1e-6, .max = sum->longest_ns * 1e-6};
    double *const quantiles[] = {&ms.p10, &ms.p25, &ms.median, &ms.p75, &ms.p90};
    static const double levels[] = {0.1, 0.25, 0.5, 0.75, 0.9};
    for (size_t i = 0; i < SC_COUNT(levels); i++)
        *quantiles[i] = fmin(fmax(1e-6 * sc_history_quantile_ns(h, levels[i]), ms.min), ms.max);
    return ms;
}

/* Each rank is brought to the lead's number of steps. */
static void widen_rank(const sc_evidence *evidence, sc_rank *rank) {
    sc_period own = sc_history_measured(rank->process->history);
    const sc_step_sums_record *sums = &rank->process->step_sums;
    double scale = evidence->counted_steps / fmax(own.steps, 1),
           sums_scale = evidence->counted_steps / fmax(sums->steps, 1);
    rank->seconds = scale * own.total_ns * 1e-9;
    rank->samples = scale * own.samples;
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        rank->phase_share[phase] = scale * own.phase_ns[phase] * 1e-9;
    rank->fetch_s = sums_scale * sums->fetch_ns * 1e-9;
    for (int tally = 0; tally < SC_TALLY_COUNT; tally++)
        rank->tally[tally] = sums_scale * sums->tallies[tally].total;
    rank->tally[SC_TALLY_SAVES] = scale * own.saves;
    rank->tally[SC_TALLY_EVALUATIONS] = scale * own.evaluations;
}

void sc_folded_widen(sc_evidence *evidence) {
    const sc_history *history = evidence->lead->history;
    sc_period all = sc_history_measured(history);
    for (int phase = 0; phase < SC_PHASE_COUNT && evidence->lead->lacks_sums; phase++)
        evidence->sampled_share[phase] = evidence->ranks.items[0].phase_share[phase] * 1e9 / fmax(all.total_ns, 1);
    evidence->counted_steps = fmin(fmax(all.steps, 1), 0x1p53);
    evidence->window_start_ns = as_time(all.start_ns);
    evidence->window_end_ns = as_time(all.end_ns);
    evidence->step_ms = step_times(history, &all);
    SC_EACH (rank, &evidence->ranks)
        widen_rank(evidence, rank);
}

static void stretch_workers_of(const sc_evidence *evidence, int64_t loader_id) {
    const sc_process *lead = evidence->lead;
    int64_t from_ns = INT64_MAX; /* when the earliest set of workers that is still here was started */
    bool has_lost_some = false;
    SC_EACH (workers, &lead->facts.workers) {
        bool is_here = false;
        if (workers->loader != loader_id || workers->noted.at_ns > from_ns)
            continue;
        SC_EACH (process, &evidence->processes)
            SC_EACH (pid, &workers->pids)
                is_here = is_here || (*pid == (*process)->pid && (*process)->node == lead->node);
        from_ns = is_here ? workers->noted.at_ns : from_ns;
        has_lost_some = has_lost_some || !is_here;
    }
    if (!has_lost_some || from_ns <= evidence->window_start_ns || from_ns >= evidence->window_end_ns)
        return;
    double stretch =
        sc_seconds(evidence->window_end_ns - evidence->window_start_ns) / sc_seconds(evidence->window_end_ns - from_ns);
    SC_EACH (process, &evidence->processes) {
        if (!sc_process_is_worker_of(*process, lead, loader_id))
            continue;
        SC_EACH (sample, &(*process)->samples) {
            sample->running_s *= stretch;
            sample->waiting_s *= stretch;
        }
    }
}

void sc_folded_stretch_workers(const sc_evidence *evidence) {
    SC_EACH (loader, &evidence->lead->facts.loaders)
        stretch_workers_of(evidence, loader->id);
}
