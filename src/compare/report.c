#include "compare/report.h"

#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "compare/unit.h"

static const double NOTABLE_MEMORY_RATIO = 1.1, NOTABLE_DELAY_S = 1, NOTABLE_HIDDEN_ERROR = 0.01;

static const char *unit(const sc_judgement *judgement) {
    return judgement->comparison->plan.by_samples ? sc_work_unit_names[judgement->comparison->unit] : "steps";
}

/* Of the first warm-up run, when no cache had been filled. */
static double first_start_s(const sc_comparison *comparison, sc_arm arm) {
    const sc_arm_run *run = comparison->warmups.count ? comparison->warmups.items[0].runs[arm] : NULL;
    return run ? run->time_to_first_step_s : NAN;
}

static void add_method_limits(sc_arena *arena, const sc_judgement *judgement, sc_strings *limits) {
    const sc_comparison *comparison = judgement->comparison;
    const sc_pair_result *first = &judgement->results.items[0];
    if (!sc_judgement_is_of_other_work(judgement)) /* no later step could undo that */
        *SC_PUSH(arena, limits) = sc_format(
            arena, "Only the first %zu steps were compared: what happens later, or more rarely, was not seen.",
            judgement->coverage.last_step);
    if (!comparison->plan.by_samples)
        *SC_PUSH(arena, limits) =
            "Samples could not be counted, so steps were: this misleads if the batch size changed.";
    sc_arm_run *const *scouts = comparison->warmups.count ? comparison->warmups.items[0].runs : first->pair->runs;
    const char *of_unit = scouts[SC_BASELINE] && scouts[SC_CANDIDATE]
                              ? sc_unit_limit(arena, scouts[SC_BASELINE], scouts[SC_CANDIDATE])
                              : NULL;
    if (of_unit)
        *SC_PUSH(arena, limits) = of_unit;
    if (comparison->plan.protocol == SC_PROTOCOL_WHOLE_RUNS)
        *SC_PUSH(arena, limits) = "The sides ran one after the other, which does not cancel out changes in the "
                                  "machine's speed, so the interval is wider.";
    bool waits = false;
    SC_EACH (pair, &comparison->warmups)
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            waits |= pair->runs[arm] && sc_protocol_must_allow_for_waits(pair->runs[arm]);
    if (waits && comparison->plan.protocol == SC_PROTOCOL_LOCKSTEP)
        *SC_PUSH(arena, limits) = "One side is often blocked (on I/O, a sleep or a lock), which lockstep's short turns "
                                  "can hide; leave --protocol out.";
    if (judgement->results.count < SC_INTERVAL_FIRST_LOOK)
        *SC_PUSH(arena, limits) = "With so few pairs, the interval assumes that their ratios are normally distributed.";
}

static void add_work_limits(sc_arena *arena, const sc_same_work *work, sc_strings *limits) {
    if (work->status == SC_LOSS_WITHIN && !work->baseline_learns)
        *SC_PUSH(arena, limits) = "The baseline's loss did not clearly fall, so a candidate that has stopped learning "
                                  "could pass; raise --steps.";
    if (work->status == SC_LOSS_WITHIN && isnan(work->repeat_rate[SC_CANDIDATE]))
        *SC_PUSH(arena, limits) = "Repeated samples were not checked, since no DataLoader's batches were seen.";
}

static void add_cost_limits(sc_arena *arena, const sc_judgement *judgement, sc_strings *limits) {
    const double *device = judgement->device_peak_bytes;
    if (device[SC_CANDIDATE] > NOTABLE_MEMORY_RATIO * device[SC_BASELINE] && device[SC_BASELINE] > 0)
        *SC_PUSH(arena, limits) = sc_format(arena, "The candidate needs %s more GPU memory.",
                                            sc_say_share(arena, device[SC_CANDIDATE] / device[SC_BASELINE] - 1));
    const double *usual_s = judgement->time_to_first_step_s;
    double first_s = first_start_s(judgement->comparison, SC_CANDIDATE);
    double observing_s = fmax(0, first_start_s(judgement->comparison, SC_BASELINE) - usual_s[SC_BASELINE]);
    if (first_s - observing_s > 2 * usual_s[SC_CANDIDATE] + NOTABLE_DELAY_S)
        *SC_PUSH(arena, limits) =
            sc_format(arena, "The candidate's very first start, before caches were filled, took %s.",
                      sc_say_seconds(arena, first_s));
}

sc_strings sc_judgement_limits(sc_arena *arena, const sc_judgement *judgement) {
    sc_strings limits = {0};
    if (judgement->comparison->ending == SC_ENDED_NOT)
        *SC_PUSH(arena, &limits) = "The comparison was interrupted.";
    if (judgement->failed || !judgement->results.count)
        return limits;
    add_method_limits(arena, judgement, &limits);
    add_work_limits(arena, &judgement->same_work, &limits);
    double hidden_error = judgement->comparison->first_step.hidden_error;
    if (hidden_error >= NOTABLE_HIDDEN_ERROR)
        *SC_PUSH(arena, &limits) =
            sc_format(arena, "A bug that changes an output by less than %.2g could hide in the first step's rounding.",
                      hidden_error);
    add_cost_limits(arena, judgement, &limits);
    const sc_pairs *warmups = &judgement->comparison->warmups;
    for (sc_arm arm = 0; arm < SC_ARMS && warmups->count; arm++)
        if (warmups->items[0].runs[arm])
            SC_EACH (limit, &warmups->items[0].runs[arm]->limits)
                sc_strings_add_once(arena, &limits, *limit);
    return limits;
}

static const char *diverge_command(sc_arena *arena, const sc_comparison *comparison) {
    sc_text text = {.arena = arena};
    sc_text_add(&text, "stepscope tensors diverge");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_text_format(&text, " --%s %s", sc_arm_names[arm],
                       sc_shell_quote(arena, sc_shell_join(arena, &comparison->commands.of[arm])));
    if (comparison->settings.seed)
        sc_text_format(&text, " --seed %lld", (long long)comparison->settings.seed);
    if (!sc_path_below(comparison->folder, comparison->manifest.cwd)) /* so it may not be where the user stands */
        sc_text_format(&text, " --cwd %s", sc_shell_quote(arena, comparison->manifest.cwd));
    return sc_text_string(&text);
}

/* After other work, it leads up to a command. */
static const char *next_step(sc_arena *arena, const sc_judgement *judgement) {
    const sc_file_change *change = &judgement->comparison->change;
    if (judgement->failed)
        return sc_format(arena, "Make the %s run, then compare again. Its output is in %s.",
                         sc_arm_names[judgement->failed_arm], judgement->failed->folder);
    if (judgement->decision == SC_DECISION_KEEP)
        return change->patch ? sc_format(arena, "Apply %s in %s, then profile again for the next cause.", change->patch,
                                         change->root)
                             : "Keep the change, then profile again for the next cause.";
    if (judgement->comparison->first_step.status == SC_FIRST_STEP_DIFFERENT)
        return "If the change was meant to alter the numbers, pass --no-first-step-check and judge it on a full run. "
               "If not, find the line:";
    if (judgement->same_work.cause == SC_WORK_DIFFERENT_LOSS)
        return "If the change was meant to alter the loss, raise --loss-tol and judge it on a full run. If not, find "
               "where the numbers first differ:";
    if (judgement->same_work.status == SC_LOSS_OUTSIDE)
        return "Find where the numbers first differ:";
    if (judgement->coverage.left_out.count && judgement->verdict != SC_VERDICT_FASTER)
        return sc_format(arena, "If the change affects work that comes less often, that was not measured yet. %s",
                         sc_coverage_advice(arena, &judgement->coverage));
    if (judgement->decision == SC_DECISION_REJECT)
        return change->patch ? "Do not apply the patch." : "Revert the change.";
    if (judgement->verdict == SC_VERDICT_FASTER)
        return "Make the loss visible, with `stepscope.step(loss=loss)` if need be, and compare again.";
    if (judgement->ratio.high <= 1 + judgement->comparison->settings.min_effect)
        return "The change brings no gain that matters; keep it only if there is another reason to.";
    return judgement->comparison->settings.repeats
               ? "To narrow the interval, leave --repeats out or raise it."
               : "To halve the interval, compare again with four times the --time-budget.";
}

static void report_both(sc_result to, const double *values) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_result_number(to, sc_arm_names[arm], NULL, values[arm], SC_UNIT_NONE);
}

static const sc_field loss_check_fields[] = {
    {SC_FIELD(sc_same_work, reason)},
    {SC_FIELD(sc_same_work, points)},
    {SC_FIELD(sc_same_work, final_points)},
    {SC_FIELD_AS("tol", sc_same_work, tolerance)},
    {SC_FIELD(sc_same_work, mean_rel_diff)},
    {SC_FIELD(sc_same_work, mean_allowed)},
    {SC_FIELD(sc_same_work, final_rel_diff)},
    {SC_FIELD(sc_same_work, final_allowed)},
    {SC_FIELD(sc_same_work, max_rel_diff)},
    {SC_FIELD_AS("baseline_final", sc_same_work, final[SC_BASELINE])},
    {SC_FIELD_AS("baseline_fall", sc_same_work, fall[SC_BASELINE])},
    {SC_FIELD_AS("baseline_repeat_rate", sc_same_work, repeat_rate[SC_BASELINE])},
    {SC_FIELD_AS("candidate_final", sc_same_work, final[SC_CANDIDATE])},
    {SC_FIELD_AS("candidate_fall", sc_same_work, fall[SC_CANDIDATE])},
    {SC_FIELD_AS("candidate_repeat_rate", sc_same_work, repeat_rate[SC_CANDIDATE])},
    {0},
};

static void report_first_step(sc_result to, const sc_first_step *check) {
    static const sc_field fields[] = {
        {SC_FIELD(sc_first_step, reason)}, {SC_FIELD(sc_first_step, name)},           {SC_FIELD(sc_first_step, phase)},
        {SC_FIELD(sc_first_step, detail)}, {SC_FIELD(sc_first_step, relative_error)}, {0},
    };
    to = sc_result_object(to, "first_step_check");
    sc_result_text(to, "status", "first-step check", sc_first_step_status_names[check->status]);
    sc_fields_write(to.json, fields, check);
    if (check->status == SC_FIRST_STEP_DIFFERENT)
        sc_result_text(to, NULL, "why", check->detail);
}

void sc_judgement_report_measures(sc_result to, const sc_judgement *judgement) {
    static const char *const statuses[] = {"unavailable", "identical", "within tolerance", "outside tolerance"};
    static const char *const causes[] = {NULL, "not_finite", "repeated_samples", "stopped_learning", "different_loss"};
    sc_arena *arena = to.json.arena;
    to = sc_result_if(to, judgement->results.count);
    sc_result_say(to, "throughput", "%s to %s %s/s (medians)",
                  sc_say_number(arena, judgement->rate[SC_BASELINE].median),
                  sc_say_number(arena, judgement->rate[SC_CANDIDATE].median), unit(judgement));
    if (judgement->results.count) {
        sc_result_number(to, "ratio.point", NULL, judgement->ratio.point, SC_UNIT_NONE);
        sc_result_number(to, "ratio.low", NULL, judgement->ratio.low, SC_UNIT_NONE);
        sc_result_number(to, "ratio.high", NULL, judgement->ratio.high, SC_UNIT_NONE);
        sc_result_number(to, "ratio.n_pairs", NULL, (double)judgement->results.count, SC_UNIT_COUNT);
        sc_result_text(to, NULL, "ratio", sc_judgement_say_ratio(arena, judgement));
    } else {
        sc_result_raw(to, "ratio", NULL);
    }
    const sc_same_work *work = &judgement->same_work;
    sc_result check = sc_result_object(to, "loss_check");
    sc_result_text(check, "status", "loss check", statuses[work->status]);
    sc_result_text(check, "cause", NULL, causes[work->cause]);
    sc_result_text(check, "axis", NULL, work->by_samples ? unit(judgement) : "step");
    sc_fields_write(check.json, loss_check_fields, work);
    report_first_step(to, &judgement->comparison->first_step);
    sc_result_strings(to, "left_out", NULL, &judgement->coverage.left_out);
}

static void report_memory(sc_result to, const char *key, const char *label, const double *bytes) {
    report_both(sc_result_object(to, key), bytes);
    if (bytes[SC_BASELINE] > 0 && bytes[SC_CANDIDATE] > 0)
        sc_result_say(to, label, "%s to %s (%+.0f%%)", sc_say_bytes(to.json.arena, bytes[SC_BASELINE]),
                      sc_say_bytes(to.json.arena, bytes[SC_CANDIDATE]),
                      round(100 * (bytes[SC_CANDIDATE] / bytes[SC_BASELINE] - 1)) + 0.0);
}

void sc_judgement_report_costs(sc_result to, const sc_judgement *judgement) {
    sc_arena *arena = to.json.arena;
    const double *start = judgement->time_to_first_step_s, payback = judgement->payback_steps;
    const sc_plan *plan = &judgement->comparison->plan;
    report_both(sc_result_object(to, "time_to_first_step_s"), start);
    sc_result_number(to, "payback_steps", NULL, payback, SC_UNIT_NONE);
    if (isfinite(start[SC_BASELINE] + start[SC_CANDIDATE]))
        sc_result_say(to, "start-up", "%s to %s%s", sc_say_seconds(arena, start[SC_BASELINE]),
                      sc_say_seconds(arena, start[SC_CANDIDATE]),
                      payback > 0 ? sc_format(arena, ", repaid by step %s", sc_say_number(arena, payback)) : "");
    report_memory(to, "peak_memory_bytes.host", "peak CPU memory", judgement->host_peak_bytes);
    report_memory(to, "peak_memory_bytes.device", "peak GPU memory", judgement->device_peak_bytes);
    if (plan->reason && judgement->results.count)
        sc_result_say(to, "protocol", "%s, because %s", sc_protocol_names[plan->protocol], plan->reason);
    const sc_start *how = &judgement->comparison->start;
    sc_result_text(to, "start", NULL, how->is_forked ? "forked" : "fresh");
    sc_result_text(to, "start_reason", NULL, how->reason);
    if (how->reason && judgement->results.count)
        sc_result_say(to, "starts", "%s, because %s", how->is_forked ? "forked" : "fresh", how->reason);
}

void sc_judgement_report_pictures(sc_result to, const sc_judgement *judgement) {
    sc_arena *arena = to.json.arena;
    size_t count = judgement->results.count;
    if (!count)
        return;
    sc_estimate *estimates = SC_NEW_ARRAY(arena, sc_estimate, count + 1);
    estimates[0] = (sc_estimate){"all pairs", judgement->ratio.point, judgement->ratio.low, judgement->ratio.high};
    for (size_t i = 0; i < count; i++)
        estimates[i + 1] =
            (sc_estimate){sc_format(arena, "pair %zu", i + 1), exp(judgement->results.items[i].log_ratio), NAN, NAN};
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    sc_document_estimates(to.document, "Candidate's throughput over the baseline's", 1, estimates, count + 1);

    const sc_same_work *work = &judgement->same_work;
    sc_plot plot = {"Loss, averaged over the pairs",
                    work->by_samples ? sc_format(to.json.arena, "%s seen", unit(judgement)) : "step", "loss"};
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        *SC_PUSH(arena, &plot.series) = (sc_series){sc_arm_names[arm], work->x, work->curve[arm], work->points};
    if (work->points)
        sc_document_plot(to.document, &plot);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}

static void report_pairs(sc_result to, const sc_judgement *judgement) {
    sc_result list = sc_result_list(to, "pairs", NULL);
    double wins = 0;
    SC_EACH (result, &judgement->results) {
        sc_result row = sc_result_row(list, false);
        sc_result_number(row, "pair", NULL, (double)result->pair->number, SC_UNIT_INDEX);
        report_both(row, result->rate);
        sc_result_number(row, "ratio", NULL, exp(result->log_ratio), SC_UNIT_NONE);
        sc_result_number(row, "log_ratio", NULL, result->log_ratio, SC_UNIT_NONE);
        sc_result_text(row, "protocol", NULL, sc_protocol_names[result->pair->protocol]);
        sc_result_number(row, "parent", NULL, result->pair->parent ? (double)result->pair->parent : NAN, SC_UNIT_INDEX);
        report_both(sc_result_object(row, unit(judgement)),
                    (double[]){result->stretch[SC_BASELINE].work, result->stretch[SC_CANDIDATE].work});
        if (judgement->comparison->plan.by_samples && judgement->comparison->unit != SC_UNIT_OF_SAMPLES)
            for (sc_arm arm = 0; arm < SC_ARMS; arm++)
                sc_result_number(sc_result_object(row, "samples"), sc_arm_names[arm], NULL,
                                 round(result->stretch[arm].work / sc_arm_run_work_per_sample(result->pair->runs[arm])),
                                 SC_UNIT_NONE);
        wins += result->log_ratio > 0;
    }
    sc_result_number(to, "wins.candidate_faster", NULL, wins, SC_UNIT_COUNT);
    sc_result_number(to, "wins.pairs", NULL, (double)judgement->results.count, SC_UNIT_COUNT);
}

static void report_runs(sc_result to, const sc_comparison *comparison) {
    sc_result list = sc_result_list(to, "runs", NULL);
    double order = 0;
    for (int is_measured = 0; is_measured < 2; is_measured++) {
        SC_EACH (pair, is_measured ? &comparison->pairs : &comparison->warmups) {
            for (int turn = 0; turn < SC_ARMS; turn++) {
                sc_arm arm = turn ? !pair->first : pair->first;
                const sc_arm_run *run = pair->runs[arm];
                if (!run)
                    continue;
                sc_arm_stretch all = sc_arm_run_stretch(run, comparison->plan.by_samples, INFINITY);
                sc_result row = sc_result_row(list, false);
                sc_result_number(row, "order", NULL, order++, SC_UNIT_INDEX);
                sc_result_text(row, "phase", NULL, is_measured ? "measure" : "warmup");
                sc_result_text(row, "arm", NULL, sc_arm_names[arm]);
                sc_result_number(row, "index", NULL, (double)pair->number, SC_UNIT_INDEX);
                sc_result_text(row, "dir", NULL, run->folder);
                sc_result_number(row, "value", NULL, all.work / all.seconds, SC_UNIT_NONE);
                sc_result_number(row, "exit_code", NULL, run->failure ? run->failure->exit_code : 0, SC_UNIT_INDEX);
                sc_result_number(row, "time_to_first_step_s", NULL, run->time_to_first_step_s, SC_UNIT_SECONDS);
            }
        }
    }
}

/* What only the JSON has. */
static void report_method(sc_result to, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    sc_protocol protocol = comparison->plan.protocol;
    sc_result_text(to, "root", NULL, comparison->folder);
    sc_result_text(to, "metric", NULL, sc_format(to.json.arena, "%s_per_s", unit(judgement)));
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_summary_add_json(sc_result_object(to, "throughput").json, sc_arm_names[arm], &judgement->rate[arm]);
    sc_result_text(to, "protocol", NULL, protocol == SC_PROTOCOL_AUTO ? NULL : sc_protocol_names[protocol]);
    sc_result_text(to, "protocol_reason", NULL, comparison->plan.reason);
    sc_result_text(to, "ended", NULL, sc_ending_names[comparison->ending]);
    sc_result_number(to, "wall_s", NULL, comparison->wall_s, SC_UNIT_SECONDS);
    sc_comparison_settings_report(to, &comparison->settings);
    report_pairs(to, judgement);
    report_runs(to, comparison);
    sc_result_raw(to, "machine", comparison->manifest.raw.machine);
}

/* A command must not be wrapped like prose. */
static void report_next_step(sc_result to, const sc_judgement *judgement) {
    sc_arena *arena = to.json.arena;
    const char *advice = next_step(arena, judgement);
    if (judgement->failed || !sc_judgement_is_of_other_work(judgement)) {
        sc_result_text(to, "next_step", "next", advice);
        return;
    }
    if (judgement->comparison->change.root) { /* `tensors diverge` takes only commands */
        sc_result_text(to, "next_step", "next",
                       sc_format(arena,
                                 "%s put the change behind a flag, and give `stepscope tensors diverge` the command "
                                 "with and without it.",
                                 advice));
        return;
    }
    const char *command = diverge_command(arena, judgement->comparison);
    sc_result_text(to, "next_step", NULL, sc_format(arena, "%s %s", advice, command));
    sc_result_text(to, NULL, "next", advice);
    sc_document_code(to.document, "sh", command);
}

static void report_change(sc_result to, const sc_file_change *change) {
    sc_arena *arena = to.json.arena;
    if (!change->root) {
        sc_result_raw(to, "change", NULL);
        return;
    }
    sc_fields_write(sc_result_object(to, "change").json, sc_file_change_fields, change);
    const char *files = sc_shorten(arena, sc_strings_join(arena, &change->files, ", "), 160);
    if (change->patch)
        sc_result_say(to, "change", "%s, to %s", change->patch, files);
    else if (change->against && change->commit)
        sc_result_say(to, "change", "since %s (%.12s), to %s", change->against, change->commit, files);
}

static sc_tone tone(const sc_judgement *judgement) {
    if (judgement->decision == SC_DECISION_KEEP)
        return SC_TONE_GOOD;
    if (judgement->decision == SC_DECISION_REJECT || judgement->failed)
        return SC_TONE_BAD;
    return sc_judgement_is_settled(judgement) && judgement->verdict == SC_VERDICT_UNCLEAR ? SC_TONE_NEUTRAL
                                                                                          : SC_TONE_WARNING;
}

sc_result sc_judgement_report(sc_arena *arena, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    const char *decision = sc_decision_names[judgement->decision], *verdict = sc_verdict_names[judgement->verdict];
    sc_result to = sc_arms_report_begin(arena, &comparison->manifest, comparison->folder, "Comparison");
    sc_result_text(to, "decision", NULL, decision);
    sc_result_text(to, "verdict", NULL, verdict);
    sc_result_text(to, "reason", NULL, judgement->reason);
    sc_document_verdict(to.document, tone(judgement), judgement->reason);
    sc_result_say(to, "decision", "%s (%s)", decision, verdict);
    report_change(to, &comparison->change);
    sc_judgement_report_measures(to, judgement);
    sc_judgement_report_costs(to, judgement);
    sc_arms_report_failure(to, judgement->failed ? judgement->failed->failure : NULL);
    sc_result_strings(to, "errors", NULL,
                      &(sc_strings){(const char *[]){judgement->reason}, judgement->failed != NULL});
    sc_arms_report_commands(to, &comparison->commands);
    sc_judgement_report_pictures(to, judgement);
    sc_strings limits = sc_judgement_limits(arena, judgement);
    sc_result_limits(to, &limits);
    report_next_step(to, judgement);
    report_method(to, judgement);
    return to;
}

sc_status sc_comparison_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed, sc_error *err) {
    sc_comparison *comparison;
    sc_status status = sc_comparison_load(arena, folder, &comparison, err);
    if (status != SC_OK)
        return status;
    sc_judgement judgement = sc_judge(arena, comparison);
    *out = sc_judgement_report(arena, &judgement);
    *failed = judgement.failed;
    return SC_OK;
}
