#include "diverge/report.h"

#include <math.h>

#include "base/file.h"
#include "base/text.h"
#include "diverge/divergence.h"
#include "evidence/stacks/samples.h"

enum { TERMINAL_STEPS = 12, LISTED_TENSORS = 200 };

static const char *say_error(sc_arena *arena, double error) {
    if (isnan(error) || isinf(error))
        return isnan(error) ? "-" : "not finite";
    return error == 0 ? "0" : sc_format(arena, "%.1e", error);
}

static const char *say_where(const sc_divergence *divergence, const sc_difference *at) {
    const sc_observed_ranks *ranks = &divergence->ranks[SC_BASELINE];
    const char *rank =
        ranks->count > 1 ? sc_format(divergence->arena, " on rank %d", ranks->items[divergence->rank_index].rank) : "";
    return sc_format(divergence->arena, "at step %zu%s, in %s", at->any->step, rank,
                     sc_difference_say(divergence->arena, at));
}

/* The arm that gave nothing to compare, or SC_ARMS. */
static sc_arm arm_without_steps(const sc_divergence *divergence) {
    sc_arm arm = 0;
    while (arm < SC_ARMS && divergence->ranks[arm].count && divergence->ranks[arm].items[0].steps)
        arm++;
    return arm;
}

static const char *verdict(const sc_divergence *divergence) {
    static const char *const looks[] = {"rounding", "randomness", "different data",
                                        "a bug, or a change of what is computed"};
    sc_arena *arena = divergence->arena;
    const sc_cause *cause = &divergence->cause;
    const char *steps = divergence->steps == 1 ? "step" : sc_format(arena, "%zu steps", divergence->steps);
    if (cause->first)
        return sc_format(arena, "The runs first differ%s %s. It looks like %s%s.",
                         cause->rounding ? " beyond rounding" : "", say_where(divergence, cause->first),
                         looks[cause->likely],
                         sc_cause_is_swamped(cause) ? " there, but they part too far to rule out a bug" : "");
    if (divergence->failed != SC_ARMS)
        return sc_format(arena, "The %s failed%s.", sc_arm_names[divergence->failed],
                         divergence->tensors ? ", and nothing had differed by then" : ", so nothing was compared");
    if (divergence->matches)
        return sc_format(arena, "The runs compute exactly the same numbers in their first %s.", steps);
    if (arm_without_steps(divergence) != SC_ARMS)
        return sc_format(arena, "No PyTorch training step of the %s was observed, so training was not compared.",
                         sc_arm_names[arm_without_steps(divergence)]);
    return "No loss or gradient was seen in both runs, so training was not compared.";
}

static const char *next_step(const sc_divergence *divergence) {
    static const char *const advice[] = {
        [SC_LIKELY_ROUNDING] = "Nothing points to a bug. Judge the change by its loss over a longer run.",
        [SC_LIKELY_RANDOMNESS] =
            "Give both runs the same random numbers, or set dropout to 0, and run this again: a bug "
            "could hide behind the randomness. Under torch.compile, set "
            "`torch._inductor.config.fallback_random = True`.",
        [SC_LIKELY_DATA] =
            "Feed both runs the same batches (sampler, seed, workers, batch size), and run this again to "
            "check the rest.",
    };
    const sc_cause *cause = &divergence->cause;
    if (cause->first && cause->likely == SC_LIKELY_BUG)
        return sc_format(divergence->arena, "Find what changes %s. If that was not meant, fix it and run this again.",
                         sc_difference_say(divergence->arena, cause->first));
    if (cause->first && sc_difference_is(cause->first, SC_OBSERVED_SETTING))
        return "Lower GradScaler's `init_scale` until no step is skipped, and run this again to check the rest.";
    if (cause->first && divergence->failed == SC_ARMS && sc_cause_is_swamped(cause))
        return "Nothing points to a bug, but the rounding could hide one. Check any other change by itself, at one "
               "precision, and judge this one by its loss over a longer run.";
    if (cause->first && (cause->likely != SC_LIKELY_ROUNDING || divergence->failed == SC_ARMS))
        return advice[cause->likely];
    if (divergence->failed != SC_ARMS)
        return sc_format(divergence->arena, "Make the %s run, then run this again. Its output is in %s.",
                         sc_arm_names[divergence->failed], divergence->evidence[divergence->failed]->folder);
    if (divergence->matches)
        return "Nothing to fix. If the runs diverge later, raise --steps.";
    sc_arm arm = arm_without_steps(divergence);
    const sc_evidence *evidence = arm == SC_ARMS ? NULL : divergence->evidence[arm];
    if (arm != SC_ARMS && !evidence)
        return "The comparison was interrupted; run it again.";
    const sc_run_recorder *recorder = evidence ? &evidence->run.recorder : &(sc_run_recorder){.loaded = -1};
    const char *fault = recorder->fault ? recorder->fault : recorder->refused;
    if (fault)
        return sc_format(divergence->arena, "The recorder could not run (%s). Remove the cause and run this again.",
                         fault);
    if (!recorder->loaded)
        return "The recorder never loaded. Give commands that run Python, let PYTHONPATH reach it, and leave out -I, "
               "-E and -S.";
    return "Give two commands that train a PyTorch model. Elsewhere, record the tensors with "
           "`stepscope.tensors.TensorRecorder`, and use `stepscope tensors compare-runs`.";
}

static bool place_of(const sc_divergence *divergence, const sc_difference *at, sc_arm arm, sc_place *place) {
    const sc_process *process = divergence->ranks[arm].items[divergence->rank_index].process;
    uint32_t frame = at->arms[arm] ? at->arms[arm]->record->frame : 0;
    /* Initial weights are read at their first use, which is not where they were made. */
    return frame && frame < process->frames.count && !sc_difference_is(at, SC_OBSERVED_INITIAL) &&
           sc_place_of(divergence->evidence[arm], process, frame, place);
}

static void report_side(sc_result to, const sc_divergence *divergence, const sc_difference *at, sc_arm arm) {
    const sc_observation *own = at->arms[arm];
    if (!own) {
        sc_result_raw(to, sc_arm_names[arm], NULL);
        return;
    }
    to = sc_result_object(to, sc_arm_names[arm]);
    sc_result_text(to, "class", NULL, *own->module_class ? own->module_class : NULL);
    sc_result_text(to, "dtype", NULL, own->dtype);
    sc_json shape = sc_json_add_array(to.json, "shape");
    for (size_t i = 0; i < own->record->dimensions; i++)
        sc_json_add_int(shape, NULL, own->record->shape[i]);
    sc_result_number(to, "norm", NULL, sqrt(own->record->values.squares), SC_UNIT_NONE);
    sc_result_number(to, "nan_count", NULL, (double)own->record->values.nans, SC_UNIT_COUNT);
    sc_result_number(to, "inf_count", NULL, (double)own->record->values.infinities, SC_UNIT_COUNT);
    sc_place place;
    bool has_place = place_of(divergence, at, arm, &place);
    place.share = NAN;
    sc_places_add_json(to.json, "where", &(sc_places){&place, has_place});
}

/* Returns the member's object, unless `at` is NULL. */
static sc_result report_difference(sc_result to, const char *key, const sc_divergence *divergence,
                                   const sc_difference *at) {
    if (!at) {
        sc_result_raw(to, key, NULL);
        return to;
    }
    to = sc_result_object(to, key);
    sc_result_number(to, "step", NULL, (double)at->any->step, SC_UNIT_INDEX);
    sc_result_text(to, "name", NULL, at->any->name);
    sc_result_text(to, "phase", NULL, sc_difference_phase(at));
    sc_result_text(to, "tensor", NULL, at->any->tensor);
    sc_result_number(to, "call", NULL, (double)at->any->call + 1, SC_UNIT_INDEX);
    sc_result_number(to, "rank", NULL, divergence->ranks[SC_BASELINE].items[divergence->rank_index].rank,
                     SC_UNIT_INDEX);
    sc_result_number(to, "relative_error", NULL, at->error, SC_UNIT_NONE);
    sc_result_number(to, "max_abs_error", NULL, at->largest, SC_UNIT_NONE);
    sc_result_flag(to, "sampled", NULL, at->is_sampled);
    return to;
}

static void report_cause(sc_result to, const sc_divergence *divergence) {
    static const char *const likely[] = {"rounding", "randomness", "data", "bug"};
    sc_arena *arena = divergence->arena;
    const sc_cause *cause = &divergence->cause;
    const sc_difference *at = cause->first;
    sc_result first = report_difference(to, "first", divergence, at);
    report_difference(to, "rounding_from", divergence, cause->rounding);
    if (!at)
        return;
    sc_result_text(first, "likely", NULL, likely[cause->likely]);
    sc_result_text(first, "reason", "why", cause->reason);
    if (!cause->reaches_training && divergence->compared_training)
        sc_result_say(to, "effect", "none: every loss, gradient and weight that was compared is the same");
    if (at->same_size && at->error > 0) {
        const char *a = at->arms[SC_BASELINE]->dtype, *b = at->arms[SC_CANDIDATE]->dtype;
        sc_result_say(to, "size", "relative error %s; largest difference %s%s; %s", say_error(arena, at->error),
                      say_error(arena, at->largest), at->is_sampled ? " in a sample" : "",
                      sc_equal(a, b) ? a : sc_format(arena, "%s against %s", a, b));
    }
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        report_side(first, divergence, at, arm);
    sc_place place;
    bool has_line = cause->mistake.id && sc_place_of(divergence->evidence[cause->mistake.arm], cause->mistake.process,
                                                     cause->mistake.frame, &place);
    if (cause->mistake.id) {
        sc_result_text(first, "cause.id", NULL, cause->mistake.id);
        sc_result_text(first, "cause.arm", NULL, sc_arm_names[cause->mistake.arm]);
        sc_places_add_json(sc_result_object(first, "cause").json, "where", &(sc_places){&place, has_line});
    }
    if (has_line || place_of(divergence, at, SC_CANDIDATE, &place) || place_of(divergence, at, SC_BASELINE, &place)) {
        const char *nearby = sc_path_below(place.file, divergence->manifest.cwd);
        sc_result_say(to, "line", "%s:%d: `%s`", nearby ? nearby : place.file, place.line,
                      place.source ? place.source : place.function);
    }
    if (cause->rounding)
        sc_result_say(to, "rounding", "begins %s", say_where(divergence, cause->rounding));
}

static void report_error(sc_result row, const char *key, double error) {
    sc_arena *arena = row.json.arena;
    sc_result_number(row, key, NULL, error, SC_UNIT_NONE);
    sc_result_text(row, NULL, sc_format(arena, ">%s", key), say_error(arena, error));
}

static void report_steps(sc_result to, const sc_divergence *divergence, size_t first, size_t end) {
    sc_result list = sc_result_list(to, "growth", NULL);
    for (size_t i = first; i < end && i < divergence->rows; i++) {
        const sc_step_errors *errors = &divergence->growth[i];
        sc_result row = sc_result_row(list, true);
        sc_result_number(row, "step", "step", (double)i + 1, SC_UNIT_INDEX);
        report_error(row, "data", errors->data);
        report_error(row, "outputs", errors->outputs);
        report_error(row, "loss", errors->loss);
        report_error(row, "gradients", errors->gradients);
        report_error(row, "weights", errors->weights);
        sc_result_number(row, "baseline_loss", NULL, errors->losses[SC_BASELINE], SC_UNIT_NONE);
        sc_result_number(row, "candidate_loss", NULL, errors->losses[SC_CANDIDATE], SC_UNIT_NONE);
    }
}

static void show_plots(sc_document *document, const sc_divergence *divergence) {
    static const char *const names[] = {"worst output", "loss", "gradients", "weights", "baseline", "candidate"};
    enum { ERROR_SERIES = 4 };
    sc_arena *arena = divergence->arena;
    sc_plot plots[] = {{"How the error grows", "step", "log10 of the relative error, where there is one"},
                       {"Both runs", "step", "loss"}};
    for (size_t i = 0; i < SC_COUNT(names); i++) {
        sc_doubles x = {0}, y = {0};
        for (size_t row = 0; row < divergence->rows; row++) {
            const sc_step_errors *at = &divergence->growth[row];
            double values[] = {at->outputs, at->loss, at->gradients, at->weights, at->losses[0], at->losses[1]};
            if (i < ERROR_SERIES ? !(values[i] > 0) : isnan(at->loss))
                continue;
            *SC_PUSH(arena, &x) = (double)row + 1;
            *SC_PUSH(arena, &y) = i < ERROR_SERIES ? log10(values[i]) : values[i];
        }
        if (x.count)
            *SC_PUSH(arena, &plots[i >= ERROR_SERIES].series) = (sc_series){names[i], x.items, y.items, x.count};
    }
    for (size_t i = 0; i < 2; i++)
        if (plots[i].series.count)
            sc_document_plot(document, &plots[i]);
}

static void show_spread(sc_document *document, const sc_divergence *divergence) {
    static const char *const headings[] = {"phase", "tensor", ">relative error"};
    sc_arena *arena = divergence->arena;
    const sc_difference *at = divergence->cause.first;
    const sc_difference *end = divergence->differences.items.items + divergence->differences.items.count;
    size_t step = at->any->step, listed = 0;
    sc_document_heading(document, sc_format(arena, "How it spreads through step %zu", step));
    sc_document_table(document, headings, SC_COUNT(headings));
    for (; at < end && at->any->step == step; at++) {
        bool is_evidence = sc_difference_is(at, SC_OBSERVED_INPUT) || sc_difference_is(at, SC_OBSERVED_SETTING);
        if (!at->differs || (is_evidence && listed))
            continue;
        if (listed++ < LISTED_TENSORS)
            sc_document_row(document, (const char *[]){sc_difference_phase(at), sc_difference_say(arena, at),
                                                       say_error(arena, at->error)});
    }
    if (listed > LISTED_TENSORS)
        sc_document_paragraph(document, sc_format(arena, "%zu more differ.", listed - LISTED_TENSORS));
}

static void report_growth(sc_result to, const sc_divergence *divergence) {
    if (!divergence->cause.first) {
        report_steps(sc_result_if(to, false), divergence, 0, divergence->rows);
        return;
    }
    size_t first = divergence->cause.first->any->step - 1;
    sc_document_heading(to.document, "Relative error by step");
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    first = divergence->rows <= TERMINAL_STEPS ? 0 : first - (first > 0);
    report_steps(sc_result_again(to), divergence, first, first + TERMINAL_STEPS);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    sc_document_paragraph(to.document, "The length of the difference over that of the baseline's tensor: for the worst "
                                       "batch and output, and for all gradients and all weights together.");
    show_plots(to.document, divergence);
    report_steps(to, divergence, 0, divergence->rows);
    show_spread(to.document, divergence);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}

static sc_tone tone(const sc_divergence *divergence) {
    if (divergence->failed != SC_ARMS || (divergence->cause.first && divergence->cause.likely == SC_LIKELY_BUG))
        return SC_TONE_BAD;
    if (divergence->cause.first && divergence->cause.likely == SC_LIKELY_ROUNDING)
        return SC_TONE_NEUTRAL;
    return divergence->matches ? SC_TONE_GOOD : SC_TONE_WARNING;
}

static sc_result report(const sc_divergence *divergence) {
    sc_arena *arena = divergence->arena;
    const char *status = divergence->cause.first ? "mismatch" : divergence->matches ? "match" : "inconclusive";
    sc_result to = sc_arms_report_begin(arena, &divergence->manifest, divergence->folder, "Divergence");
    sc_result_text(to, "status", NULL, status);
    sc_result_flag(to, "passed", NULL, divergence->passes);
    sc_result_verdict(to, tone(divergence), verdict(divergence));
    report_cause(to, divergence);
    sc_result_number(to, "compared.steps", NULL, (double)divergence->steps, SC_UNIT_COUNT);
    sc_result_number(to, "compared.tensors", NULL, (double)divergence->tensors, SC_UNIT_COUNT);
    sc_result_number(to, "compared.differing", NULL, (double)divergence->differing, SC_UNIT_COUNT);
    sc_result_say(to, "status", "%s (%s of %s tensors differ)", status,
                  sc_say_number(arena, (double)divergence->differing),
                  sc_say_number(arena, (double)divergence->tensors));
    if (divergence->manifest.settings.allow_rounding)
        sc_result_say(to, "gate", "%s, with rounding allowed", divergence->passes ? "passed" : "failed");
    sc_arms_report_commands(to, &divergence->commands);
    sc_result_raw(to, "settings", divergence->manifest.raw.settings);
    sc_result_text(to, "failed", "failed", sc_arm_names[divergence->failed]);
    sc_arms_report_failure(to,
                           divergence->failed == SC_ARMS ? NULL : divergence->evidence[divergence->failed]->failure);
    report_growth(to, divergence);
    sc_result_limits(to, &divergence->limits);
    sc_result_text(to, "next_step", "next", next_step(divergence));
    return to;
}

sc_status sc_divergence_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed, sc_error *err) {
    sc_divergence divergence;
    sc_status status = sc_divergence_load(arena, folder, &divergence, err);
    if (status != SC_OK)
        return status;
    *out = report(&divergence);
    *failed = !divergence.passes;
    return SC_OK;
}
