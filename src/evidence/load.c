#include "evidence/load.h"

#include <math.h>

#include "base/clock.h"
#include "capture/sums.h"
#include "evidence/history/folded.h"
#include "evidence/history/positions.h"
#include "evidence/nodes.h"
#include "evidence/outcome.h"
#include "evidence/outside/window.h"
#include "evidence/stacks/owners.h"
#include "evidence/stacks/samples.h"
#include "evidence/stacks/sources.h"
#include "evidence/stacks/survey.h"
#include "evidence/stacks/threads.h"
#include "evidence/steps/collectives.h"
#include "evidence/steps/stalls.h"

enum { FEWEST_LOGGED_LOSSES = 3, MOST_LOGGED_STEPS = 2000000 };

/* The records of other machines have been moved to one clock. Each history follows its process's latest. */
static void shift_histories(const sc_evidence *evidence) {
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        sc_history *history = p->history;
        if (p->steps.count)
            sc_history_shift(history, (double)p->steps.items[p->steps.count - 1].record.end_ns -
                                          (double)sc_history_latest(history)->end_ns);
        else if (p->resources.count && history->level_count)
            sc_history_shift(history, (double)p->resources.items[p->resources.count - 1].at_ns -
                                          history->levels[history->level_count - 1].at_ns);
    }
}

static double first_start_ns(const sc_process *process) {
    return process->folded_steps ? process->history->first.start_ns : (double)process->steps.items[0].record.start_ns;
}

/* The trainers are those that finished the window or, if none did, that went about as far as any and at the same time.
 * A warm-up in a parent, or an earlier stage of a shell script, is not one of them. */
static void find_ranks(sc_evidence *evidence) {
    const sc_process *furthest = NULL;
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        bool ended = p->window_end_step, other_ended = furthest && furthest->window_end_step;
        if (p->steps.count && (!furthest || ended > other_ended ||
                               (ended == other_ended && sc_process_total_steps(p) > sc_process_total_steps(furthest))))
            furthest = p;
    }
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        if (!furthest || !p->steps.count ||
            (!p->window_end_step && 2 * sc_process_total_steps(p) < sc_process_total_steps(furthest)))
            continue;
        bool overlaps = (double)p->steps.items[p->steps.count - 1].record.end_ns >= first_start_ns(furthest) &&
                        first_start_ns(p) <= (double)furthest->steps.items[furthest->steps.count - 1].record.end_ns;
        if (overlaps)
            *SC_PUSH(evidence->arena, &evidence->ranks) = (sc_rank){p, p->facts.job.rank};
    }
    sc_evidence_order_ranks(evidence);
}

/* Without a trainer, the process whose stacks are most worth reading is the one that ran the most. */
static sc_process *busiest_process(const sc_evidence *evidence) {
    sc_process *busiest = sc_process_new(evidence->arena, "none");
    int64_t most_ns = -1;
    SC_EACH (entry, &evidence->processes) {
        const sc_process *p = *entry;
        int64_t own_ns = p->clocks.count ? p->clocks.items[p->clocks.count - 1].cpu_ns : p->samples.count ? 0 : -1;
        if (own_ns > most_ns) {
            most_ns = own_ns;
            busiest = *entry;
        }
    }
    return busiest;
}

/* Lines that are several steps apart share their time evenly among those steps. */
static void make_steps_from_log(sc_evidence *evidence, sc_process *process) {
    const sc_process *launcher = sc_evidence_launcher(evidence);
    int64_t at_ns = evidence->run.launched_ns;
    SC_EACH (loss, &launcher->logged_losses) {
        if (loss->step > MOST_LOGGED_STEPS)
            break;
        at_ns = at_ns > loss->at_ns ? loss->at_ns : at_ns;
        for (int64_t left = loss->step - (int64_t)process->steps.count; left > 0; left--) {
            int64_t step_ns = (loss->at_ns - at_ns) / left;
            sc_step step = {.record = {(int64_t)process->steps.count + 1, at_ns, at_ns + step_ns,
                                       .boundary = SC_BOUNDARY_LOG_LINE}};
            step.record.phase_ns[SC_PHASE_OTHER] = step_ns;
            step.has_loss = left == 1;
            step.loss = left == 1 ? loss->value : NAN;
            *SC_PUSH(evidence->arena, &process->steps) = step;
            at_ns += step_ns;
        }
        sc_sums_add_loss(&process->non_finite, (double)loss->step, false, loss->value);
    }
    process->window_start_step = launcher->window_start_step;
    process->window_end_step = launcher->window_end_step;
}

static void choose_source(sc_evidence *evidence) {
    find_ranks(evidence);
    if (evidence->ranks.count) {
        evidence->source = SC_SOURCE_HOOK;
        evidence->lead = evidence->ranks.items[0].process;
        return;
    }
    sc_process *process = busiest_process(evidence);
    evidence->lead = process;
    if (sc_evidence_launcher(evidence)->logged_losses.count >= FEWEST_LOGGED_LOSSES)
        make_steps_from_log(evidence, process);
    if (process->steps.count) {
        evidence->source = SC_SOURCE_LOG_LINES;
        *SC_PUSH(evidence->arena, &evidence->ranks) = (sc_rank){process};
    }
}

/* Each rank of a recording folds at its own pace. Those that have step numbers in common start from the same one. */
static void align_ranks(sc_evidence *evidence) {
    int64_t most_folded = 0;
    SC_EACH (rank, &evidence->ranks)
        most_folded = rank->process->folded_steps > most_folded ? rank->process->folded_steps : most_folded;
    SC_EACH (rank, &evidence->ranks) {
        sc_process *p = (sc_process *)rank->process;
        size_t surplus = (size_t)(most_folded - p->folded_steps);
        if (!surplus || surplus >= p->steps.count)
            continue;
        memmove(p->steps.items, p->steps.items + surplus, (p->steps.count -= surplus) * sizeof *p->steps.items);
        p->folded_steps = most_folded;
        p->window_start_step = 0;
    }
}

/* The steps that every rank has, after the latest warm-up. A run too short for that gives up all but its first step. */
static void choose_window(sc_evidence *evidence) {
    size_t first = 0, end = SIZE_MAX;
    bool started = true;
    evidence->window_complete = true;
    SC_EACH (rank, &evidence->ranks) {
        const sc_process *p = rank->process;
        size_t own_end = p->window_end_step && (size_t)p->window_end_step < p->steps.count ? (size_t)p->window_end_step
                                                                                           : p->steps.count;
        first = (size_t)p->window_start_step > first ? (size_t)p->window_start_step : first;
        end = own_end < end ? own_end : end;
        started = started && p->window_start_step;
        evidence->window_complete = evidence->window_complete && p->window_end_step;
    }
    evidence->window_complete |=
        evidence->run.outcome.end_reason == SC_END_HELD || evidence->run.outcome.look_ahead_was_cut;
    evidence->window_complete |= evidence->is_recording && evidence->run.outcome.end_reason != SC_END_UNSEEN;
    evidence->warmup = evidence->lead->folded_steps ? 0 : started && first < end ? first : end > 1;
    evidence->measured = end - evidence->warmup;
    evidence->counted_steps = (double)evidence->measured;
    evidence->window_start_ns = evidence->lead->steps.items[evidence->warmup].record.start_ns;
    evidence->window_end_ns = evidence->lead->steps.items[end - 1].record.end_ns;
}

/* Its phases are left in seconds. */
static void sum_rank(const sc_evidence *evidence, sc_rank *rank) {
    for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++) {
        const sc_step *step = &rank->process->steps.items[i];
        rank->seconds += sc_step_seconds(step);
        rank->samples += (double)step->record.samples;
        rank->fetch_s += sc_seconds(step->record.fetch_ns);
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            rank->phase_share[phase] += sc_seconds(step->record.phase_ns[phase]);
        for (int tally = 0; tally < SC_TALLY_COUNT; tally++)
            rank->tally[tally] += step->record.tally[tally];
    }
}

/* Input that bypasses DataLoader has no call to time, so its share comes from the stack samples. */
static void find_manual_input(sc_rank *rank) {
    double in_source_s = 0, in_other_s = 0;
    if (!rank->process->facts.batch_sources.count)
        return;
    SC_EACH (sample, &rank->process->samples) {
        double seconds = sample->record.phase == SC_PHASE_OTHER ? sample->running_s + sample->waiting_s : 0;
        in_other_s += seconds;
        in_source_s += seconds > 0 && sc_stack_makes_batch(rank->process, sample->record.frame) ? seconds : 0;
    }
    rank->manual_input_share = in_other_s > 0 ? rank->phase_share[SC_PHASE_OTHER] * in_source_s / in_other_s : 0;
    rank->phase_share[SC_PHASE_OTHER] -= rank->manual_input_share;
    rank->phase_share[SC_PHASE_DATA] += rank->manual_input_share;
}

static void sum_steps(sc_evidence *evidence) {
    SC_EACH (rank, &evidence->ranks)
        sum_rank(evidence, rank);
    double *times = SC_NEW_ARRAY(evidence->arena, double, evidence->measured);
    for (size_t i = 0; i < evidence->measured; i++)
        times[i] = 1e3 * sc_step_seconds(&evidence->lead->steps.items[evidence->warmup + i]);
    evidence->step_ms = sc_summary_of(evidence->arena, times, evidence->measured);
    for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
        evidence->sampled_share[phase] = 1;
    if (evidence->lead->folded_steps)
        sc_folded_widen(evidence);
    SC_EACH (rank, &evidence->ranks) {
        rank->seconds = fmax(rank->seconds, 1e-9);
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            rank->phase_share[phase] /= rank->seconds;
    }
    evidence->seconds = evidence->ranks.items[0].seconds;
}

static void weigh_samples(sc_evidence *evidence) {
    const sc_step_record *first = &evidence->lead->steps.items[evidence->warmup].record;
    double detail_s = 0;
    for (size_t i = evidence->warmup; i < evidence->warmup + evidence->measured; i++)
        detail_s += sc_step_seconds(&evidence->lead->steps.items[i]);
    SC_EACH (process, &evidence->processes) {
        bool lacks = (*process)->lacks_sums;
        double waiting = sc_samples_weigh(*process, lacks ? first->start_ns : evidence->window_start_ns,
                                          evidence->window_end_ns, lacks ? detail_s : evidence->seconds);
        if (*process == evidence->lead)
            evidence->waiting_share = waiting;
    }
    if (evidence->is_recording)
        sc_folded_stretch_workers(evidence);
}

static void sum_window(sc_evidence *evidence) {
    sum_steps(evidence);
    weigh_samples(evidence);
    double samples_per_s = 0;
    SC_EACH (rank, &evidence->ranks) {
        sc_samples_fit_phases(rank);
        find_manual_input(rank);
        sc_threads_separate_waits(evidence, rank);
        samples_per_s += rank->samples / rank->seconds;
        for (int phase = 0; phase < SC_PHASE_COUNT; phase++)
            evidence->phase_share[phase] += rank->phase_share[phase] / (double)evidence->ranks.count;
    }
    evidence->samples_per_s = samples_per_s > 0 ? samples_per_s : NAN;
    evidence->steps_per_s = evidence->counted_steps / evidence->seconds;
    const sc_process *lead = evidence->lead;
    double first_end_ns = lead->folded_steps ? lead->history->first.end_ns : (double)lead->steps.items[0].record.end_ns;
    double launched_ns = evidence->run.launched_ns ? (double)evidence->run.launched_ns : NAN;
    evidence->time_to_first_step_s = first_end_ns > 0 ? (first_end_ns - launched_ns) * 1e-9 : NAN;
}

static void sum_resources(sc_evidence *evidence) {
    const sc_resources_record *first = NULL, *last = NULL;
    sc_resources *sum = &evidence->resources;
    const sc_process *launcher = sc_evidence_launcher(evidence);
    SC_EACH (reading, &launcher->resources) {
        if (evidence->measured && reading->at_ns < evidence->window_start_ns)
            continue;
        first = first ? first : reading;
        last = reading;
        sum->readings++;
        sum->tree_rss_peak_bytes = fmax(sum->tree_rss_peak_bytes, (double)reading->tree_rss_bytes);
        sum->largest_rss_peak_bytes = fmax(sum->largest_rss_peak_bytes, (double)reading->largest_rss_bytes);
        sum->processes = fmax(sum->processes, (double)reading->processes - evidence->run.own_processes);
        if (evidence->measured && reading->at_ns >= evidence->window_end_ns)
            break;
    }
    const sc_history *history = launcher->history;
    for (size_t i = 0; first && i < history->level_count && history->levels[i].at_ns < (double)first->at_ns; i++)
        if (history->levels[i].at_ns >= (double)evidence->window_start_ns) /* its readings were folded */
            sum->tree_rss_peak_bytes = fmax(sum->tree_rss_peak_bytes, history->levels[i].tree_rss_bytes);
    if (!first || !last || last->at_ns - first->at_ns < 200000000) /* the kernel counts in ticks of 10 ms */
        return;
    double span_ns = (double)(last->at_ns - first->at_ns);
    sum->tree_cores = fmax(0, (double)(last->tree_cpu_ns - first->tree_cpu_ns) / span_ns);
    sum->machine_cores = fmax(0, (double)(last->machine_busy_ns - first->machine_busy_ns) / span_ns);
}

/* Forked workers share most of their pages with the trainer. A single process is left as it is, since its libraries
 * would otherwise be divided with whatever else happens to run. */
static void discount_shared_pages(sc_evidence *evidence) {
    sc_resources *sum = &evidence->resources;
    const sc_process *launcher = sc_evidence_launcher(evidence);
    sum->tree_peak_bytes = sum->tree_rss_peak_bytes;
    SC_EACH (reading, &launcher->resources)
        if (reading->processes > 1 && reading->tree_proportional_bytes > 0 && reading->tree_rss_bytes > 0)
            sum->tree_peak_bytes =
                fmax(sum->largest_rss_peak_bytes, sum->tree_rss_peak_bytes * (double)reading->tree_proportional_bytes /
                                                      (double)reading->tree_rss_bytes);
}

static void estimate_own_cost(sc_evidence *evidence) {
    const sc_hook_cost_fact *hooks = &evidence->lead->facts.hook_cost;
    double cost_ns =
        hooks->step_ns * (double)evidence->measured + hooks->ns * evidence->ranks.items[0].tally[SC_TALLY_HOOKS];
    SC_EACH (sample, &evidence->lead->samples)
        cost_ns += sample->running_s + sample->waiting_s + sample->gil_s > 0 ? sample->record.cost_ns : 0;
    SC_EACH (step, &evidence->lead->device_steps)
        cost_ns += step->cost_ns;
    /* What a recording leaves out of its steps is the time of its own writing and folding. */
    double left_out_s =
        evidence->is_recording && !evidence->lead->lost_steps
            ? fmax(0, sc_seconds(evidence->window_end_ns - evidence->window_start_ns) - evidence->seconds)
            : 0;
    evidence->recorder_share = (cost_ns * 1e-9 + left_out_s) / (evidence->seconds + left_out_s);
}

static void find_device(sc_evidence *evidence) {
    const sc_facts *facts = &evidence->lead->facts;
    evidence->device = facts->marker.text ? facts->marker.text : facts->torch.device;
    SC_EACH (rank, &evidence->ranks)
        evidence->device_peak_bytes =
            fmax(evidence->device_peak_bytes, rank->process->facts.device_memory.peak_allocated_max);
}

sc_status sc_evidence_load(sc_arena *arena, const char *folder, sc_evidence **out, sc_error *err) {
    sc_evidence *evidence = SC_NEW(arena, sc_evidence);
    *evidence = (sc_evidence){
        .arena = arena,
        .folder = folder,
        .steps_per_s = NAN,
        .samples_per_s = NAN,
        .time_to_first_step_s = NAN,
        .waiting_share = NAN,
        .device_peak_bytes = NAN,
        .recorder_share = NAN,
        .resources = {0, NAN, NAN, NAN, NAN, NAN, NAN},
    };
    sc_status status = sc_nodes_load(evidence, err);
    if (status != SC_OK)
        return status;
    evidence->is_recording = evidence->run.kind == SC_KIND_RECORD;
    evidence->is_outside = evidence->run.kind == SC_KIND_ATTACH;
    if (evidence->is_outside) {
        sc_outside_measure(evidence);
        sc_outcome_explain(*out = evidence);
        return SC_OK;
    }
    evidence->is_live = evidence->is_recording && sc_evidence_find_live(evidence);
    if (evidence->nodes > 1)
        shift_histories(evidence);
    choose_source(evidence);
    sc_sources_attach(evidence);
    sc_owners_attach(evidence);
    find_device(evidence);
    if (evidence->ranks.count) {
        align_ranks(evidence);
        choose_window(evidence);
        sum_window(evidence);
        sc_collectives_reassign(evidence);
        estimate_own_cost(evidence);
        sc_stalls_find(evidence);
    }
    sum_resources(evidence);
    discount_shared_pages(evidence);
    sc_outcome_explain(evidence);
    *out = evidence;
    return SC_OK;
}
