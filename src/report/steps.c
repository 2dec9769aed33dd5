#include "report/steps.h"

#include <math.h>

#include "base/text.h"
#include "report/run.h"

enum { RANKS_IN_TERMINAL = 8 };

sc_report_totals sc_report_window_totals(const sc_evidence *evidence) {
    sc_report_totals totals = {(double)evidence->warmup, evidence->counted_steps, evidence->seconds, NAN,
                               evidence->resources.tree_rss_peak_bytes};
    SC_EACH (step, &evidence->lead->steps) {
        if (step->has_loss) {
            totals.first_loss = step->loss;
            break;
        }
    }
    if (evidence->measured)
        totals.steps = sc_format(evidence->arena, "%zu of warm-up and %zu measured, from %s; the first ended after %s",
                                 evidence->warmup, evidence->measured,
                                 evidence->source == SC_SOURCE_HOOK ? "the recorder" : "log lines",
                                 sc_say_seconds(evidence->arena, evidence->time_to_first_step_s));
    return totals;
}

static void add_window(sc_result to, const sc_evidence *evidence, const sc_report_totals *totals) {
    static const char *const sources[] = {
        [SC_SOURCE_NONE] = "none", [SC_SOURCE_HOOK] = "hook", [SC_SOURCE_LOG_LINES] = "log_lines"};
    static const char *const boundaries[] = {"optimizer", "marker", "backward", "stdout loss line"};
    size_t boundary = evidence->measured ? evidence->lead->steps.items[evidence->warmup].record.boundary : SIZE_MAX;
    sc_result_text(to, "source", NULL, sources[evidence->source]);
    sc_result_text(to, "device", NULL, evidence->device);
    sc_result_number(to, "steps.total", NULL, (double)sc_process_total_steps(evidence->lead), SC_UNIT_COUNT);
    sc_result_number(to, "steps.warmup", NULL, totals->warmup, SC_UNIT_COUNT);
    sc_result_number(to, "steps.measured", NULL, totals->measured, SC_UNIT_COUNT);
    sc_result_text(to, "steps.boundary", NULL, boundary < SC_COUNT(boundaries) ? boundaries[boundary] : NULL);
    sc_result_text(to, "steps.end_reason", NULL,
                   evidence->is_live ? "running" : sc_end_reason_names[evidence->run.outcome.end_reason]);
    sc_result_number(to, "window.duration_s", NULL, totals->seconds, SC_UNIT_SECONDS);
    sc_result_flag(to, "window.complete", NULL, evidence->window_complete);
    sc_result_flag(to, "window.ended_early", NULL, sc_evidence_ended_early(evidence));
    sc_result_number(to, "window.time_to_first_step_s", NULL, evidence->time_to_first_step_s, SC_UNIT_SECONDS);
}

/* Of all ranks. */
static double tokens_per_sample(const sc_evidence *evidence) {
    double tokens = 0, samples = 0;
    SC_EACH (rank, &evidence->ranks) {
        tokens += sc_rank_work(evidence, rank).tokens;
        samples += rank->samples;
    }
    if (tokens > 0)
        return samples > 0 ? tokens / samples : NAN;
    samples = 0;
    SC_EACH (batch, &evidence->lead->facts.tokens) { /* the first release looked at only a few batches */
        tokens += batch->tokens;
        samples += batch->rows;
    }
    return samples > 0 ? tokens / samples : NAN;
}

/* Of all ranks. */
static double environment_steps_per_s(const sc_evidence *evidence) {
    double steps = 0;
    SC_EACH (rank, &evidence->ranks)
        steps += sc_rank_work(evidence, rank).environment_steps;
    return steps > 0 ? steps / evidence->seconds : NAN;
}

static void add_speed(sc_result to, const sc_evidence *evidence, double measured) {
    sc_arena *arena = evidence->arena;
    const sc_summary *ms = &evidence->step_ms;
    sc_summary_add_json(to.json, "step_time_ms", ms);
    sc_result_say(to, "step time", "%s on average over %s steps (median %s, p90 %s)",
                  sc_say_seconds(arena, ms->mean / 1e3), sc_say_number(arena, measured),
                  sc_say_seconds(arena, ms->median / 1e3), sc_say_seconds(arena, ms->p90 / 1e3));

    bool has_samples = !isnan(evidence->samples_per_s);
    sc_result_number(to, "throughput.steps_per_s", NULL, evidence->steps_per_s, SC_UNIT_NONE);
    sc_result_number(to, "throughput.samples_per_s", NULL, evidence->samples_per_s, SC_UNIT_NONE);
    double tokens_per_s = evidence->samples_per_s * tokens_per_sample(evidence);
    sc_result_number(to, "throughput.tokens_per_s", NULL, tokens_per_s, SC_UNIT_NONE);
    double environment_per_s = environment_steps_per_s(evidence);
    sc_result_number(to, "throughput.environment_steps_per_s", NULL, environment_per_s, SC_UNIT_NONE);
    sc_result_text(to, "throughput.metric", NULL, has_samples ? "samples_per_s" : "steps_per_s");
    sc_result_number(to, "recorder_overhead_share", NULL, evidence->recorder_share, SC_UNIT_SHARE);
    sc_text rate = {.arena = arena};
    if (!isnan(environment_per_s))
        sc_text_format(&rate, "%s environment steps/s, ", sc_say_number(arena, environment_per_s));
    if (!isnan(tokens_per_s))
        sc_text_format(&rate, "%s tokens/s, ", sc_say_number(arena, tokens_per_s));
    if (has_samples)
        sc_text_format(&rate, "%s samples/s, ", sc_say_number(arena, evidence->samples_per_s));
    sc_text_format(&rate, "%s steps/s", sc_say_number(arena, evidence->steps_per_s));
    if (evidence->ranks.count > 1)
        sc_text_format(&rate, ", %zu ranks", evidence->ranks.count);
    if (evidence->nodes > 1)
        sc_text_format(&rate, " in %zu nodes", evidence->nodes);
    if (evidence->device)
        sc_text_format(&rate, " on %s", evidence->device);
    sc_result_say(to, "throughput", "%s (recording cost about %s)", sc_text_string(&rate),
                  sc_say_share(arena, fmax(evidence->recorder_share, 0.001)));
}

static void add_phases(sc_result to, const sc_evidence *evidence) {
    static const struct {
        const char *key;
        sc_phase phase;
    } waits[] = {{"data_wait", SC_PHASE_DATA},
                 {"host_sync", SC_PHASE_HOST_SYNC},
                 {"checkpoint_save", SC_PHASE_CHECKPOINT},
                 {"log_write", SC_PHASE_LOGGING}};
    sc_arena *arena = evidence->arena;
    sc_result phases = sc_result_object(to, "phases"), split = sc_result_object(to, "split");
    sc_share shares[SC_PHASE_COUNT];
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        double share = evidence->phase_share[phase];
        sc_result_number(phases, sc_phase_name(phase), NULL, share, SC_UNIT_SHARE);
        shares[phase] = (sc_share){sc_phase_name(phase), share,
                                   sc_format(arena, "%s a step", sc_say_seconds(arena, share / evidence->steps_per_s))};
    }
    bool is_hooked = evidence->source == SC_SOURCE_HOOK;
    if (is_hooked)
        sc_document_shares(to.document, "phases", shares, SC_PHASE_COUNT);
    double other = 1;
    for (size_t i = 0; i < SC_COUNT(waits); other -= shares[waits[i++].phase].share)
        sc_result_number(split, waits[i].key, NULL, shares[waits[i].phase].share, SC_UNIT_SHARE);
    sc_result_number(split, "other", NULL, other, SC_UNIT_SHARE);
    sc_result_text(split, "basis", NULL, is_hooked ? "the host's wall time" : "log lines, which show no phases");
}

static double samples_per_step(const sc_evidence *evidence, const sc_rank *rank) {
    return rank && rank->samples > 0 ? rank->samples / evidence->counted_steps : NAN;
}

static void add_per_step(sc_result to, const sc_evidence *evidence) {
    static const struct {
        const char *key;
        sc_tally tally;
    } counts[] = {
        {"batches", SC_TALLY_BATCHES},
        {"backward_calls", SC_TALLY_BACKWARDS},
        {"optimizer_steps", SC_TALLY_OPTIMIZER_STEPS},
        {"skipped_steps", SC_TALLY_SKIPPED_STEPS},
        {"sync_calls", SC_TALLY_SYNCS},
        {"save_calls", SC_TALLY_SAVES},
        {"log_lines", SC_TALLY_LOG_LINES},
        {"compiled_graphs", SC_TALLY_COMPILED_CALLS},
    };
    const double *share = evidence->phase_share;
    double samples = samples_per_step(evidence, evidence->ranks.items);
    double known = evidence->source == SC_SOURCE_HOOK ? 1 : NAN;
    sc_result_number(to, "samples", NULL, samples, SC_UNIT_NONE);
    sc_result_number(to, "tokens", NULL, samples * tokens_per_sample(evidence), SC_UNIT_NONE);
    for (size_t i = 0; i < SC_COUNT(counts); i++)
        sc_result_number(to, counts[i].key, NULL, known * sc_evidence_per_step(evidence, counts[i].tally),
                         SC_UNIT_NONE);
    sc_result_number(to, "data_wait_ms", NULL, known * 1e3 * share[SC_PHASE_DATA] / evidence->steps_per_s,
                     SC_UNIT_MILLISECONDS);
    sc_result_number(to, "sync_ms", NULL, known * 1e3 * share[SC_PHASE_HOST_SYNC] / evidence->steps_per_s,
                     SC_UNIT_MILLISECONDS);
}

void sc_report_steps(sc_result to, const sc_evidence *evidence, const sc_report_totals *totals) {
    add_window(to, evidence, totals);
    add_speed(sc_result_if(to, evidence->measured), evidence, totals->measured);
    if (evidence->measured) {
        add_phases(to, evidence);
    } else {
        sc_result_raw(to, "phases", NULL);
        sc_result_raw(to, "split", NULL);
    }
    add_per_step(sc_result_object(to, "per_step"), evidence);
    double last_loss = NAN;
    SC_EACH (step, &evidence->lead->steps)
        last_loss = step->has_loss ? step->loss : last_loss;
    sc_result_number(to, "loss.first", NULL, totals->first_loss, SC_UNIT_NONE);
    sc_result_number(to, "loss.last", NULL, last_loss, SC_UNIT_NONE);
}

void sc_report_step_plot(sc_result to, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    sc_plot plot = {.title = "Step time", .x_label = "step", .y_label = "ms"};
    double *x = SC_NEW_ARRAY(arena, double, evidence->measured), *y = SC_NEW_ARRAY(arena, double, evidence->measured);
    for (size_t i = 0; i < evidence->measured; i++) {
        x[i] = (double)(evidence->warmup + i + 1);
        y[i] = 1e3 * sc_step_seconds(&evidence->lead->steps.items[evidence->warmup + i]);
    }
    *SC_PUSH(arena, &plot.series) = (sc_series){"step time", x, y, evidence->measured};
    SC_EACH (stall, &evidence->stalls) {
        size_t i = stall->step - evidence->warmup;
        *SC_PUSH(arena, &plot.marks) = (sc_mark){x[i], y[i], sc_phase_name(stall->phase)};
    }
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    if (evidence->measured)
        sc_document_plot(to.document, &plot);
}

static bool has_column(sc_phase phase) {
    return phase == SC_PHASE_DATA || phase == SC_PHASE_FORWARD || phase == SC_PHASE_BACKWARD ||
           phase == SC_PHASE_OPTIMIZER || phase == SC_PHASE_COMMUNICATION;
}

static void add_rank(sc_result row, const sc_evidence *evidence, const sc_rank *rank) {
    sc_result_number(row, "rank", "Rank", rank->rank, SC_UNIT_INDEX);
    sc_result_number(row, "pid", NULL, rank->process->pid, SC_UNIT_INDEX);
    sc_result_number(row, "steps", NULL, evidence->is_outside ? NAN : (double)sc_process_total_steps(rank->process),
                     SC_UNIT_COUNT);
    sc_result_number(row, "step_time_ms", evidence->is_outside ? NULL : "Step",
                     1e3 * rank->seconds / evidence->counted_steps, SC_UNIT_MILLISECONDS);
    sc_result_number(row, "samples_per_step", NULL, samples_per_step(evidence, rank), SC_UNIT_NONE);
    sc_result_number(row, "samples_per_s", NULL, rank->samples > 0 ? rank->samples / rank->seconds : NAN, SC_UNIT_NONE);
    sc_result phases = sc_result_object(row, "phases");
    double rest = 1;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        const char *name = sc_phase_name(phase);
        sc_result_number(phases, name, has_column(phase) ? name : NULL, rank->phase_share[phase], SC_UNIT_SHARE);
        rest -= has_column(phase) ? rank->phase_share[phase] : 0;
    }
    sc_result_number(row, NULL, "the rest", fmax(0, rest), SC_UNIT_SHARE);
    sc_result_text(row, "host", evidence->nodes > 1 ? "Node" : NULL, sc_nodes_host(evidence, rank->process->node));
}

static double waiting_share(const sc_rank *rank) {
    return rank->phase_share[SC_PHASE_COMMUNICATION] + rank->phase_share[SC_PHASE_HOST_SYNC];
}

static int least_waiting_first(const void *a, const void *b) {
    int order = SC_ORDER(waiting_share(a), waiting_share(b));
    return order ? order : SC_ORDER(((const sc_rank *)a)->rank, ((const sc_rank *)b)->rank);
}

void sc_report_ranks(sc_result to, const sc_evidence *evidence) {
    size_t count = evidence->ranks.count;
    sc_document_show(to.document, count > RANKS_IN_TERMINAL ? SC_SHOW_IN_FILES : SC_SHOW_EVERYWHERE);
    sc_result list = sc_result_list(to, "ranks", "Ranks");
    SC_EACH (rank, &evidence->ranks)
        add_rank(sc_result_row(list, count > 1), evidence, rank);
    if (count <= RANKS_IN_TERMINAL)
        return;
    sc_rank *sorted =
        memcpy(SC_NEW_ARRAY(evidence->arena, sc_rank, count), evidence->ranks.items, count * sizeof *sorted);
    qsort(sorted, count, sizeof *sorted, least_waiting_first);
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    list = sc_result_list(to, NULL, "The ranks that wait least for the others");
    for (size_t i = 0; i < RANKS_IN_TERMINAL / 2; i++)
        add_rank(sc_result_row(list, true), evidence, &sorted[i]);
}
