#include "compare/report.h"

#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "run/manifest.h"

static const double NOTABLE_MEMORY_RATIO = 1.1, NOTABLE_DELAY_S = 1;

static const char *unit(const sc_judgement *judgement) {
    return judgement->comparison->plan.by_samples ? "samples" : "steps";
}

/* Of the first warm-up run, when no cache had been filled. */
static double first_start_s(const sc_comparison *comparison, sc_arm arm) {
    const sc_arm_run *run = comparison->warmups.count ? comparison->warmups.items[0].runs[arm] : NULL;
    return run ? run->time_to_first_step_s : NAN;
}

static void add_method_limits(sc_arena *arena, const sc_judgement *judgement, sc_strings *limits) {
    const sc_comparison *comparison = judgement->comparison;
    const sc_pair_result *first = &judgement->results.items[0];
    *SC_PUSH(arena, limits) =
        sc_format(arena, "Only the first %zu steps were compared: what happens later, or more rarely, was not seen.",
                  first->pair->runs[SC_BASELINE]->warmup + first->stretch[SC_BASELINE].steps);
    if (!comparison->plan.by_samples)
        *SC_PUSH(arena, limits) =
            "Samples could not be counted, so steps were: this misleads if the batch size changed.";
    if (comparison->plan.protocol == SC_PROTOCOL_WHOLE_RUNS)
        *SC_PUSH(arena, limits) = "Whole runs do not cancel changes in the machine's speed, so the interval is wider.";
    bool waits = false;
    SC_EACH (pair, &comparison->warmups)
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            waits |= pair->runs[arm] && sc_protocol_must_allow_for_waits(pair->runs[arm]);
    if (waits && comparison->plan.protocol == SC_PROTOCOL_LOCKSTEP)
        *SC_PUSH(arena, limits) = "An arm waits off the processor, which lockstep can hide; leave --protocol out.";
    if (judgement->results.count < SC_INTERVAL_FIRST_LOOK)
        *SC_PUSH(arena, limits) = "With so few pairs, the interval rests on their being normally distributed.";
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
        *SC_PUSH(arena, limits) = sc_format(arena, "The candidate needs %s more device memory.",
                                            sc_say_share(arena, device[SC_CANDIDATE] / device[SC_BASELINE] - 1));
    double first_s = first_start_s(judgement->comparison, SC_CANDIDATE);
    if (first_s > 2 * judgement->time_to_first_step_s[SC_CANDIDATE] + NOTABLE_DELAY_S)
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
        sc_text_format(&text, " --%s %s", sc_arm_name(arm),
                       sc_shell_quote(arena, sc_shell_join(arena, &comparison->commands[arm])));
    if (comparison->settings.seed)
        sc_text_format(&text, " --seed %lld", (long long)comparison->settings.seed);
    const char *cwd = sc_json_string(comparison->manifest, "cwd", NULL);
    if (cwd && !sc_path_below(comparison->folder, cwd)) /* so it may not be where the user stands */
        sc_text_format(&text, " --cwd %s", sc_shell_quote(arena, cwd));
    return sc_text_string(&text);
}

static bool is_rejected_for_its_loss(const sc_judgement *judgement) {
    return !judgement->failed && judgement->decision == SC_DECISION_REJECT &&
           judgement->same_work.status == SC_LOSS_OUTSIDE;
}

/* It leads up to the command. */
static const char *advice_on_loss(const sc_judgement *judgement) {
    return sc_equal(judgement->same_work.cause, "different_loss")
               ? "If the change was meant to alter the loss, raise --loss-tol and judge it on a full run. If not, find "
                 "where the numbers first differ:"
               : "Find where the numbers first differ:";
}

static const char *next_step(sc_arena *arena, const sc_judgement *judgement) {
    if (judgement->failed)
        return sc_format(arena, "Make the %s run, then compare again. Its output is in %s.",
                         sc_arm_name(judgement->failed_arm), judgement->failed->folder);
    if (judgement->decision == SC_DECISION_KEEP)
        return "Keep the change, then profile again for the next cause.";
    if (is_rejected_for_its_loss(judgement))
        return sc_format(arena, "%s %s", advice_on_loss(judgement), diverge_command(arena, judgement->comparison));
    if (judgement->decision == SC_DECISION_REJECT)
        return "Revert the change.";
    if (judgement->verdict == SC_VERDICT_FASTER)
        return "Make the loss visible, with `stepscope.step(loss=loss)` if need be, and compare again.";
    if (judgement->ratio.high <= 1 + judgement->comparison->settings.min_effect)
        return "The change brings no gain that matters; keep it only if there is another reason to.";
    return judgement->comparison->settings.repeats
               ? "To narrow the interval, leave --repeats out or raise it."
               : "To halve the interval, compare again with four times the --time-budget.";
}

void sc_judgement_add_ratio(sc_json to, const char *key, const sc_judgement *judgement) {
    if (!judgement->results.count) {
        sc_json_add_null(to, key);
        return;
    }
    sc_json json = sc_json_add_object(to, key);
    sc_json_add_number(json, "point", judgement->ratio.point);
    sc_json_add_number(json, "low", judgement->ratio.low);
    sc_json_add_number(json, "high", judgement->ratio.high);
    sc_json_add_int(json, "n_pairs", (int64_t)judgement->results.count);
}

static void add_both(sc_json json, const double *values) {
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_json_add_number(json, sc_arm_name(arm), values[arm]);
}

void sc_judgement_add_costs(sc_json to, const sc_judgement *judgement) {
    add_both(sc_json_add_object(to, "time_to_first_step_s"), judgement->time_to_first_step_s);
    sc_json_add_number(to, "payback_steps", judgement->payback_steps);
    sc_json memory = sc_json_add_object(to, "peak_memory_bytes");
    add_both(sc_json_add_object(memory, "host"), judgement->host_peak_bytes);
    add_both(sc_json_add_object(memory, "device"), judgement->device_peak_bytes);
}

static void add_pairs(sc_json to, const sc_judgement *judgement) {
    sc_json list = sc_json_add_array(to, "pairs");
    int64_t wins = 0;
    SC_EACH (result, &judgement->results) {
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_int(json, "pair", (int64_t)result->pair->number);
        add_both(json, result->rate);
        sc_json_add_number(json, "ratio", exp(result->log_ratio));
        sc_json_add_number(json, "log_ratio", result->log_ratio);
        sc_json_add_string(json, "protocol", sc_protocol_name(result->pair->protocol));
        add_both(sc_json_add_object(json, unit(judgement)),
                 (double[]){result->stretch[SC_BASELINE].work, result->stretch[SC_CANDIDATE].work});
        wins += result->log_ratio > 0;
    }
    sc_json tally = sc_json_add_object(to, "wins");
    sc_json_add_int(tally, "candidate_faster", wins);
    sc_json_add_int(tally, "pairs", (int64_t)judgement->results.count);
}

static void add_runs(sc_json list, const sc_pairs *pairs, const char *phase, bool by_samples) {
    SC_EACH (pair, pairs) {
        for (int turn = 0; turn < SC_ARMS; turn++) {
            sc_arm arm = turn ? !pair->first : pair->first;
            const sc_arm_run *run = pair->runs[arm];
            if (!run)
                continue;
            sc_arm_stretch all = sc_arm_run_stretch(run, by_samples, INFINITY);
            int64_t order = (int64_t)yyjson_mut_arr_size(list.value);
            sc_json json = sc_json_add_object(list, NULL);
            sc_json_add_int(json, "order", order);
            sc_json_add_string(json, "phase", phase);
            sc_json_add_string(json, "arm", sc_arm_name(arm));
            sc_json_add_int(json, "index", (int64_t)pair->number);
            sc_json_add_string(json, "dir", run->folder);
            sc_json_add_number(json, "value", all.work / all.seconds);
            sc_json_add_int(json, "exit_code", run->exit_code);
            sc_json_add_number(json, "time_to_first_step_s", run->time_to_first_step_s);
        }
    }
}

static void add_method(sc_json json, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    bool planned = comparison->plan.protocol != SC_PROTOCOL_AUTO;
    sc_json_add_string(json, "protocol", planned ? sc_protocol_name(comparison->plan.protocol) : NULL);
    sc_json_add_string(json, "protocol_reason", comparison->plan.reason);
    sc_json_add_string(json, "ended", sc_ending_name(comparison->ending));
    sc_json_add_number(json, "wall_s", comparison->wall_s);
    sc_json commands = sc_json_add_object(json, "commands");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_json_add_strings(commands, sc_arm_name(arm), &comparison->commands[arm]);
    sc_comparison_settings_add_json(json, "settings", &comparison->settings);
    sc_json runs = sc_json_add_array(json, "runs");
    add_runs(runs, &comparison->warmups, "warmup", comparison->plan.by_samples);
    add_runs(runs, &comparison->pairs, "measure", comparison->plan.by_samples);
    sc_json_add_read(json, "machine", sc_json_get(comparison->manifest, "machine"));
}

sc_json sc_judgement_json(sc_arena *arena, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    sc_json json = sc_json_new(arena);
    sc_json_add_string(json, "kind", "compare");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "decision", sc_decision_name(judgement->decision));
    sc_json_add_string(json, "verdict", sc_verdict_name(judgement->verdict));
    sc_json_add_string(json, "reason", judgement->reason);
    sc_json_add_string(json, "next_step", next_step(arena, judgement));
    sc_json_add_string(json, "run_dir", comparison->folder);
    sc_json_add_string(json, "root", comparison->folder);
    sc_json_add_string(json, "label", sc_json_string(comparison->manifest, "label", NULL));
    sc_json_add_read(json, "error", judgement->failed ? judgement->failed->failure : NULL);
    sc_json errors = sc_json_add_array(json, "errors");
    if (judgement->failed)
        sc_json_add_string(errors, NULL, judgement->reason);

    sc_judgement_add_ratio(json, "ratio", judgement);
    sc_json_add_string(json, "metric", sc_format(arena, "%s_per_s", unit(judgement)));
    sc_json throughput = sc_json_add_object(json, "throughput");
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_summary_add_json(throughput, sc_arm_name(arm), &judgement->rate[arm]);
    sc_same_work_add_json(json, "loss_check", &judgement->same_work);
    sc_judgement_add_costs(json, judgement);
    add_pairs(json, judgement);
    add_method(json, judgement);
    sc_strings limits = sc_judgement_limits(arena, judgement);
    sc_json_add_strings(json, "limits", &limits);
    return json;
}

static void add_memory_fact(sc_arena *arena, sc_document *document, const char *name, const double *bytes) {
    if (bytes[SC_BASELINE] > 0 && bytes[SC_CANDIDATE] > 0)
        sc_document_fact(document, name,
                         sc_format(arena, "%s to %s (%+.0f%%)", sc_say_bytes(arena, bytes[SC_BASELINE]),
                                   sc_say_bytes(arena, bytes[SC_CANDIDATE]),
                                   round(100 * (bytes[SC_CANDIDATE] / bytes[SC_BASELINE] - 1)) + 0.0));
}

void sc_judgement_add_facts(sc_arena *arena, sc_document *document, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    if (!judgement->results.count)
        return;
    sc_document_fact(document, "throughput",
                     sc_format(arena, "%s to %s %s/s (medians)",
                               sc_say_number(arena, judgement->rate[SC_BASELINE].median),
                               sc_say_number(arena, judgement->rate[SC_CANDIDATE].median), unit(judgement)));
    sc_document_fact(document, "ratio", sc_judgement_say_ratio(arena, judgement));
    sc_document_fact(document, "loss check", sc_loss_status_name(judgement->same_work.status));
    const double *start = judgement->time_to_first_step_s;
    const char *repaid = judgement->payback_steps > 0
                             ? sc_format(arena, ", repaid by step %s", sc_say_number(arena, judgement->payback_steps))
                             : "";
    if (isfinite(start[SC_BASELINE] + start[SC_CANDIDATE]))
        sc_document_fact(document, "first step",
                         sc_format(arena, "%s to %s%s", sc_say_seconds(arena, start[SC_BASELINE]),
                                   sc_say_seconds(arena, start[SC_CANDIDATE]), repaid));
    add_memory_fact(arena, document, "peak host memory", judgement->host_peak_bytes);
    add_memory_fact(arena, document, "peak device memory", judgement->device_peak_bytes);
    if (comparison->plan.reason)
        sc_document_fact(
            document, "protocol",
            sc_format(arena, "%s, because %s", sc_protocol_name(comparison->plan.protocol), comparison->plan.reason));
}

void sc_judgement_add_pictures(sc_arena *arena, sc_document *document, const sc_judgement *judgement) {
    size_t count = judgement->results.count;
    if (!count)
        return;
    sc_estimate *estimates = SC_NEW_ARRAY(arena, sc_estimate, count + 1);
    estimates[0] = (sc_estimate){"all pairs", judgement->ratio.point, judgement->ratio.low, judgement->ratio.high};
    for (size_t i = 0; i < count; i++)
        estimates[i + 1] =
            (sc_estimate){sc_format(arena, "pair %zu", i + 1), exp(judgement->results.items[i].log_ratio), NAN, NAN};
    sc_document_estimates(document, "Candidate's throughput over the baseline's", 1, estimates, count + 1);

    const sc_same_work *work = &judgement->same_work;
    if (!work->points)
        return;
    sc_plot *plot = SC_NEW(arena, sc_plot);
    *plot = (sc_plot){"Loss, averaged over the pairs", work->by_samples ? "samples seen" : "step", "loss"};
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        *SC_PUSH(arena, &plot->series) = (sc_series){sc_arm_name(arm), work->x, work->curve[arm], work->points};
    sc_document_plot(document, plot);
}

static sc_tone tone(const sc_judgement *judgement) {
    if (judgement->decision == SC_DECISION_KEEP)
        return SC_TONE_GOOD;
    if (judgement->decision == SC_DECISION_REJECT || judgement->failed)
        return SC_TONE_BAD;
    return sc_judgement_is_settled(judgement) && judgement->verdict == SC_VERDICT_UNCLEAR ? SC_TONE_NEUTRAL
                                                                                          : SC_TONE_WARNING;
}

void sc_failure_add_blocks(sc_document *document, yyjson_val *failure) {
    const char *hint = sc_json_string(failure, "hint", ""), *tail = sc_json_string(failure, "stderr_tail", "");
    if (*hint)
        sc_document_fact(document, "error", hint);
    if (*tail)
        sc_document_code(document, "text", tail);
}

sc_document *sc_judgement_document(sc_arena *arena, const sc_judgement *judgement) {
    const sc_comparison *comparison = judgement->comparison;
    const char *label = sc_json_string(comparison->manifest, "label", NULL);
    sc_document *document = sc_document_new(arena, label ? sc_format(arena, "Comparison: %s", label) : "Comparison",
                                            sc_json_string(comparison->manifest, "cwd", NULL));
    sc_document_verdict(document, tone(judgement), judgement->reason);
    sc_document_fact(
        document, "decision",
        sc_format(arena, "%s (%s)", sc_decision_name(judgement->decision), sc_verdict_name(judgement->verdict)));
    sc_judgement_add_facts(arena, document, judgement);
    if (judgement->failed)
        sc_failure_add_blocks(document, judgement->failed->failure);

    sc_document_show(document, SC_SHOW_IN_FILES);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_document_fact(document, sc_arm_name(arm), sc_shell_join(arena, &comparison->commands[arm]));
    sc_judgement_add_pictures(arena, document, judgement);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_list_add_blocks(arena, document, "Limits", "limit", sc_judgement_limits(arena, judgement));
    bool ends_in_command = is_rejected_for_its_loss(judgement); /* which must not be wrapped like prose */
    sc_document_fact(document, "next", ends_in_command ? advice_on_loss(judgement) : next_step(arena, judgement));
    if (ends_in_command)
        sc_document_code(document, "sh", diverge_command(arena, comparison));
    return document;
}

void sc_list_add_blocks(sc_arena *arena, sc_document *document, const char *heading, const char *prefix,
                        sc_strings items) {
    if (!items.count)
        return;
    sc_strings *kept = SC_NEW(arena, sc_strings);
    *kept = items;
    sc_document_show(document, SC_SHOW_IN_FILES);
    sc_document_heading(document, heading);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_document_list(document, prefix, kept);
}
