#include "report/profile.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/samples.h"
#include "report/device_time.h"
#include "report/flame.h"
#include "report/gpus.h"
#include "report/model.h"
#include "report/run.h"
#include "report/spans.h"
#include "report/threads.h"
#include "report/traced.h"

enum { MOST_LINES = 20, LINES_SHOWN = 10, MOST_STALLS = 50 };

sc_result sc_report_profile_opening(const sc_diagnosis *diagnosis, const sc_report_totals *totals) {
    const sc_evidence *evidence = diagnosis->evidence;
    const char *kind = evidence->is_recording && !evidence->run.is_hosted ? "record" : "profile";
    sc_result result = sc_report_new(evidence, kind,
                                     evidence->run.is_hosted ? "stepscope.profile()"
                                                             : sc_format(evidence->arena, "stepscope %s", kind));
    sc_result_verdict(result, diagnosis->tone, diagnosis->verdict);
    sc_result_strings(result, "left_out", NULL, &diagnosis->coverage.left_out);
    sc_report_error(result, evidence->failure);
    sc_result_text(result, "next_step", NULL, diagnosis->next_step);
    sc_report_steps(result, evidence, totals);
    sc_result_number(result, "stalls.period_steps", NULL, evidence->stall_period ? evidence->stall_period : NAN,
                     SC_UNIT_NONE);
    sc_report_device_time(result, &diagnosis->device);
    sc_report_traced_device(result, evidence, &diagnosis->traced, &diagnosis->device);
    return result;
}

void sc_report_profile_body(sc_result to, const sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_report_step_plot(to, evidence);
    sc_report_ranks(to, evidence);
    sc_report_gpus(to, evidence);
    sc_report_spans(to, evidence);
    sc_report_model(to, diagnosis->model);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
    sc_result_findings(to, &diagnosis->findings);

    double share = diagnosis->avoidable_share, bound = sc_speedup_bound(share);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    sc_result_number(to, "expected_gain.share", NULL, share, SC_UNIT_SHARE);
    sc_result_number(to, "expected_gain.speedup_bound", NULL, bound, SC_UNIT_NONE);
    if (share > 0)
        sc_result_say(to, "all together", "the measured findings cover %s of the time, counted once, so at most %.2fx",
                      sc_say_share(evidence->arena, share), bound);
    sc_result_text(to, NULL, "next", diagnosis->next_step);
}

static void add_lines(sc_result to, const sc_evidence *evidence) {
    sc_costs costs = sc_costs_of_process(evidence, evidence->lead);
    sc_result list = sc_result_list(to, "lines", "Your lines, by time");
    for (size_t i = 0; i < costs.lines.count && i < MOST_LINES; i++) {
        const sc_line_cost *line = &costs.lines.items[i];
        sc_place place = sc_place_of_cost(evidence, line);
        place.share = sc_line_seconds(line) / evidence->seconds;
        sc_result row = sc_result_place_row(list, &place, i < LINES_SHOWN && place.share >= 0.005);
        sc_result_number(row, "running_share", "Running", line->running_s / evidence->seconds, SC_UNIT_SHARE);
        sc_result_number(row, "waiting_share", "Waiting", line->waiting_s / evidence->seconds, SC_UNIT_SHARE);
        sc_report_line(row, &place);
        sc_result_text(row, NULL, "Inside", place.inside);
    }
}

static void add_flames(sc_result to, const sc_evidence *evidence) {
    sc_flame trainer = {0}, workers = {0};
    sc_flame_add(evidence, &trainer, evidence->lead);
    SC_EACH (process, &evidence->processes)
        if (sc_process_is_worker_of(*process, evidence->lead, 0))
            sc_flame_add(evidence, &workers, *process);
    sc_document_flame(to.document, "The trainer's stacks", trainer.items, trainer.count);
    sc_document_flame(to.document, "The DataLoader workers' stacks", workers.items, workers.count);
}

void sc_report_where_time_goes(sc_result to, const sc_evidence *evidence) {
    add_lines(to, evidence);
    sc_report_threads(to, evidence);
    add_flames(to, evidence);
}

void sc_report_end_in_terminal(sc_result to, const sc_diagnosis *diagnosis) {
    sc_arena *arena = diagnosis->evidence->arena;
    const char *leftovers = diagnosis->evidence->leftovers; /* which the launcher has shown */
    sc_strings limits = {0};
    SC_EACH (limit, &diagnosis->limits)
        if (!sc_equal(*limit, diagnosis->next_step) && !sc_equal(*limit, leftovers))
            *SC_PUSH(arena, &limits) = *limit;
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    sc_document_list(to.document, "limit", &limits);
    sc_result_text(to, NULL, "next", diagnosis->next_step);
}

void sc_report_profile_closing(sc_result to, const sc_diagnosis *diagnosis, const sc_report_totals *totals) {
    const sc_evidence *evidence = diagnosis->evidence;
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    sc_report_model_details(to, diagnosis->model);
    sc_report_where_time_goes(to, evidence);
    sc_report_traced_tops(to, &diagnosis->traced);
    sc_result_limits(to, &diagnosis->limits);
    sc_report_run(to, evidence, totals->steps, totals->rss_peak_bytes);
    sc_report_end_in_terminal(to, diagnosis);
}

static void add_stalls(sc_result to, const sc_evidence *evidence) {
    sc_result_number(to, "stalls.count", NULL, (double)evidence->stalls.count, SC_UNIT_COUNT);
    sc_result list = sc_result_list(to, "stalls.first", NULL);
    for (size_t i = 0; i < evidence->stalls.count && i < MOST_STALLS; i++) {
        const sc_stall *stall = &evidence->stalls.items[i];
        sc_result row = sc_result_row(list, false);
        sc_result_number(row, "step", NULL, (double)stall->step + 1, SC_UNIT_COUNT);
        sc_result_number(row, "excess_ms", NULL, 1e3 * stall->excess_s, SC_UNIT_MILLISECONDS);
        sc_result_text(row, "phase", NULL, sc_phase_name(stall->phase));
    }
}

sc_result sc_report_profile(const sc_diagnosis *diagnosis) {
    sc_report_totals totals = sc_report_window_totals(diagnosis->evidence);
    sc_result result = sc_report_profile_opening(diagnosis, &totals);
    add_stalls(result, diagnosis->evidence);
    sc_report_profile_body(result, diagnosis);
    sc_report_profile_closing(result, diagnosis, &totals);
    return result;
}
