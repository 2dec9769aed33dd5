#include "diverge/report.h"

#include <math.h>

#include "base/file.h"
#include "base/shell.h"
#include "base/text.h"
#include "compare/report.h"
#include "evidence/stacks/samples.h"
#include "run/manifest.h"

enum { TERMINAL_STEPS = 12, LISTED_TENSORS = 200 };

static const char *say_error(sc_arena *arena, double error) {
    if (isnan(error) || isinf(error))
        return isnan(error) ? "-" : "not finite";
    return error == 0 ? "0" : sc_format(arena, "%.1e", error);
}

static const char *say_tensor(sc_arena *arena, const sc_difference *at) {
    const sc_observation *any = at->any;
    const char *module = sc_divergence_say_module(arena, any->name);
    const char *part = *any->tensor ? sc_format(arena, " `%s`", any->tensor) : "";
    const char *call = any->calls > 1 ? sc_format(arena, ", call %zu of %zu", any->call + 1, any->calls) : "";
    const char *dot = *any->name && !sc_ends_with(any->name, ":") ? "." : "";
    const char *parameter = sc_format(arena, "`%s%s%s`", any->name, dot, any->tensor);
    switch (any->record->kind) {
    case SC_OBSERVED_INITIAL:
        return sc_format(arena, "the initial value of %s", parameter);
    case SC_OBSERVED_BATCH:
        return sc_format(arena, "the batch%s%s", *part ? "'s" : "", part);
    case SC_OBSERVED_INPUT:
        return sc_format(arena, "the input%s of %s%s", part, module, call);
    case SC_OBSERVED_OUTPUT:
        return sc_format(arena, "the output%s of %s (%s%s)", part, module, any->module_class, call);
    case SC_OBSERVED_LOSS:
        return sc_format(arena, "the loss%s%s", part, call);
    case SC_OBSERVED_GRADIENT:
        return sc_format(arena, "the gradient of %s", parameter);
    case SC_OBSERVED_SETTING:
        return "the optimizer's step";
    default:
        return sc_format(arena, "the updated %s", parameter);
    }
}

static const char *say_where(const sc_divergence *divergence, const sc_difference *at) {
    const sc_observed_ranks *ranks = &divergence->ranks[SC_BASELINE];
    const char *rank =
        ranks->count > 1 ? sc_format(divergence->arena, " on rank %d", ranks->items[divergence->rank_index].rank) : "";
    return sc_format(divergence->arena, "at step %zu%s, in %s", at->any->step, rank, say_tensor(divergence->arena, at));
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
        return sc_format(arena, "The runs first differ%s %s. It looks like %s.",
                         cause->rounding ? " beyond rounding" : "", say_where(divergence, cause->first),
                         looks[cause->likely]);
    if (divergence->failed != SC_ARMS)
        return sc_format(arena, "The %s failed%s.", sc_arm_name(divergence->failed),
                         divergence->tensors ? ", and nothing had differed by then" : ", so nothing was compared");
    if (sc_equal(sc_divergence_status(divergence), "match"))
        return sc_format(arena, "The runs compute exactly the same numbers in their first %s.", steps);
    if (arm_without_steps(divergence) != SC_ARMS)
        return sc_format(arena, "No PyTorch training step of the %s was observed, so training was not compared.",
                         sc_arm_name(arm_without_steps(divergence)));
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
        return sc_format(divergence->arena, "Find what changes %s. If that was not meant, mend it and run this again.",
                         say_tensor(divergence->arena, cause->first));
    if (cause->first && sc_observation_is(cause->first->any, SC_OBSERVED_SETTING))
        return "Lower GradScaler's `init_scale` until no step is skipped, and run this again to check the rest.";
    if (cause->first && divergence->failed == SC_ARMS && sc_cause_is_swamped(cause))
        return "Nothing points to a bug, but the rounding could hide one. Check any other change by itself, at one "
               "precision, and judge this one by its loss over a longer run.";
    if (cause->first && (cause->likely != SC_LIKELY_ROUNDING || divergence->failed == SC_ARMS))
        return advice[cause->likely];
    if (divergence->failed != SC_ARMS)
        return sc_format(divergence->arena, "Make the %s run, then run this again. Its output is in %s.",
                         sc_arm_name(divergence->failed), divergence->evidence[divergence->failed]->folder);
    if (sc_equal(sc_divergence_status(divergence), "match"))
        return "Nothing to mend. If the runs part later, raise --steps.";
    sc_arm arm = arm_without_steps(divergence);
    const sc_evidence *evidence = arm == SC_ARMS ? NULL : divergence->evidence[arm];
    if (arm != SC_ARMS && !evidence)
        return "The comparison was interrupted; run it again.";
    yyjson_val *recorder = evidence ? sc_json_get(evidence->manifest, "recorder") : NULL;
    const char *fault = sc_json_string(recorder, "fault", sc_json_string(recorder, "refused", NULL));
    if (fault)
        return sc_format(divergence->arena, "The recorder could not run (%s). Remove the cause and run this again.",
                         fault);
    if (!sc_json_int(recorder, "loaded", 1))
        return "The recorder never loaded. Give commands that run Python, let PYTHONPATH reach it, and leave out -I, "
               "-E "
               "and -S.";
    return "Give two commands that train a PyTorch model. Elsewhere, record the tensors with "
           "`stepscope.tensors.TensorRecorder`, and use `stepscope tensors compare-runs`.";
}

static bool place_of(const sc_divergence *divergence, const sc_difference *at, sc_arm arm, sc_place *place) {
    const sc_process *process = divergence->ranks[arm].items[divergence->rank_index].process;
    uint32_t frame = at->arms[arm] ? at->arms[arm]->record->frame : 0;
    /* Initial weights are read at their first use, which is not where they were made. */
    return frame && frame < process->frames.count && !sc_observation_is(at->any, SC_OBSERVED_INITIAL) &&
           sc_place_of(divergence->evidence[arm], process, frame, place);
}

/* ---- JSON ---- */

static void add_side(sc_json to, const sc_divergence *divergence, const sc_difference *at, sc_arm arm) {
    const sc_observation *own = at->arms[arm];
    if (!own) {
        sc_json_add_null(to, sc_arm_name(arm));
        return;
    }
    sc_json json = sc_json_add_object(to, sc_arm_name(arm));
    sc_json_add_string(json, "class", *own->module_class ? own->module_class : NULL);
    sc_json_add_string(json, "dtype", own->dtype);
    sc_json shape = sc_json_add_array(json, "shape");
    for (size_t i = 0; i < own->record->dimensions; i++)
        sc_json_add_int(shape, NULL, own->record->shape[i]);
    sc_json_add_number(json, "norm", sqrt(own->record->values.squares));
    sc_json_add_int(json, "nan_count", (int64_t)own->record->values.nans);
    sc_json_add_int(json, "inf_count", (int64_t)own->record->values.infinities);
    sc_places where = {0};
    if (!place_of(divergence, at, arm, SC_PUSH(to.arena, &where)))
        where.count = 0;
    SC_EACH (place, &where)
        place->share = NAN;
    sc_places_add_json(json, "where", &where);
}

static void add_difference(sc_json to, const char *key, const sc_divergence *divergence, const sc_difference *at,
                           bool is_cause) {
    if (!at) {
        sc_json_add_null(to, key);
        return;
    }
    sc_json json = sc_json_add_object(to, key);
    sc_json_add_int(json, "step", (int64_t)at->any->step);
    sc_json_add_string(json, "name", at->any->name);
    sc_json_add_string(json, "phase", sc_difference_phase(at));
    sc_json_add_string(json, "tensor", at->any->tensor);
    sc_json_add_int(json, "call", (int64_t)at->any->call + 1);
    sc_json_add_int(json, "rank", divergence->ranks[SC_BASELINE].items[divergence->rank_index].rank);
    sc_json_add_number(json, "relative_error", at->error);
    sc_json_add_number(json, "max_abs_error", at->largest);
    sc_json_add_bool(json, "sampled", at->is_sampled);
    if (!is_cause)
        return;
    sc_json_add_string(json, "likely", sc_likely_name(divergence->cause.likely));
    sc_json_add_string(json, "reason", divergence->cause.reason);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        add_side(json, divergence, at, arm);
}

static void add_growth(sc_json list, const sc_divergence *divergence) {
    for (size_t row = 0; row < divergence->rows; row++) {
        const sc_step_errors *errors = &divergence->growth[row];
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_int(json, "step", (int64_t)row + 1);
        sc_json_add_number(json, "data", errors->data);
        sc_json_add_number(json, "outputs", errors->outputs);
        sc_json_add_number(json, "loss", errors->loss);
        sc_json_add_number(json, "gradients", errors->gradients);
        sc_json_add_number(json, "weights", errors->weights);
        sc_json_add_number(json, "baseline_loss", errors->losses[SC_BASELINE]);
        sc_json_add_number(json, "candidate_loss", errors->losses[SC_CANDIDATE]);
    }
}

static const sc_evidence *failed_evidence(const sc_divergence *divergence) {
    return divergence->failed == SC_ARMS ? NULL : divergence->evidence[divergence->failed];
}

sc_json sc_divergence_json(const sc_divergence *divergence) {
    sc_json json = sc_json_new(divergence->arena);
    sc_json_add_string(json, "kind", "diverge");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "status", sc_divergence_status(divergence));
    sc_json_add_string(json, "verdict", verdict(divergence));
    sc_json_add_string(json, "next_step", next_step(divergence));
    add_difference(json, "first", divergence, divergence->cause.first, true);
    add_difference(json, "rounding_from", divergence, divergence->cause.rounding, false);
    sc_failure_add_json(json, "error", failed_evidence(divergence));
    sc_json_add_string(json, "failed", failed_evidence(divergence) ? sc_arm_name(divergence->failed) : NULL);
    sc_json compared = sc_json_add_object(json, "compared");
    sc_json_add_int(compared, "steps", (int64_t)divergence->steps);
    sc_json_add_int(compared, "tensors", (int64_t)divergence->tensors);
    sc_json_add_int(compared, "differing", (int64_t)divergence->differing);
    add_growth(sc_json_add_array(json, "growth"), divergence);
    sc_json_add_string(json, "run_dir", divergence->folder);
    sc_json_add_string(json, "label", sc_json_string(divergence->manifest, "label", NULL));
    sc_json_add_read(json, "commands", sc_json_get(divergence->manifest, "commands"));
    sc_json_add_read(json, "settings", sc_json_get(divergence->manifest, "settings"));
    sc_json_add_strings(json, "limits", &divergence->limits);
    return json;
}

/* ---- The document ---- */

static void add_cause(sc_document *document, const sc_divergence *divergence) {
    sc_arena *arena = divergence->arena;
    const sc_cause *cause = &divergence->cause;
    const sc_difference *at = cause->first;
    sc_document_fact(document, "why", cause->reason);
    if (!cause->reaches_training && divergence->compared_training)
        sc_document_fact(document, "effect", "none: every loss, gradient and weight that was compared is the same");
    if (at->same_size && at->error > 0) {
        const char *a = at->arms[SC_BASELINE]->dtype, *b = at->arms[SC_CANDIDATE]->dtype;
        sc_document_fact(document, "size",
                         sc_format(arena, "relative error %s; largest difference %s%s; %s", say_error(arena, at->error),
                                   say_error(arena, at->largest), at->is_sampled ? " in a sample" : "",
                                   sc_equal(a, b) ? a : sc_format(arena, "%s against %s", a, b)));
    }
    sc_place place;
    if (place_of(divergence, at, SC_CANDIDATE, &place) || place_of(divergence, at, SC_BASELINE, &place)) {
        const char *nearby = sc_path_below(place.file, sc_json_string(divergence->manifest, "cwd", ""));
        sc_document_fact(document, "line",
                         sc_format(arena, "%s:%d: `%s`", nearby ? nearby : place.file, place.line,
                                   place.source ? place.source : place.function));
    }
    if (cause->rounding)
        sc_document_fact(document, "rounding", sc_format(arena, "begins %s", say_where(divergence, cause->rounding)));
}

static void add_growth_table(sc_document *document, const sc_divergence *divergence, size_t first, size_t end) {
    static const char *const headings[] = {">step", ">data", ">outputs", ">loss", ">gradients", ">weights"};
    sc_arena *arena = divergence->arena;
    sc_document_table(document, headings, SC_COUNT(headings));
    for (size_t row = first; row < end && row < divergence->rows; row++) {
        const sc_step_errors *errors = &divergence->growth[row];
        sc_document_row(document,
                        (const char *[]){sc_format(arena, "%zu", row + 1), say_error(arena, errors->data),
                                         say_error(arena, errors->outputs), say_error(arena, errors->loss),
                                         say_error(arena, errors->gradients), say_error(arena, errors->weights)});
    }
}

static void add_plots(sc_document *document, const sc_divergence *divergence) {
    static const char *const names[] = {"worst output", "loss", "gradients", "weights", "baseline", "candidate"};
    enum { ERROR_SERIES = 4 };
    sc_arena *arena = divergence->arena;
    sc_plot *plots = SC_NEW_ARRAY(arena, sc_plot, 2);
    plots[0] = (sc_plot){"How the error grows", "step", "log10 of the relative error, where there is one"};
    plots[1] = (sc_plot){"Both runs", "step", "loss"};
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

static void add_spread(sc_document *document, const sc_divergence *divergence) {
    static const char *const headings[] = {"phase", "tensor", ">relative error"};
    sc_arena *arena = divergence->arena;
    const sc_difference *at = divergence->cause.first;
    const sc_difference *end = divergence->differences.items.items + divergence->differences.items.count;
    size_t step = at->any->step, listed = 0;
    sc_document_heading(document, sc_format(arena, "How it spreads through step %zu", step));
    sc_document_table(document, headings, SC_COUNT(headings));
    for (; at < end && at->any->step == step; at++) {
        bool is_evidence =
            sc_observation_is(at->any, SC_OBSERVED_INPUT) || sc_observation_is(at->any, SC_OBSERVED_SETTING);
        if (!at->differs || (is_evidence && listed))
            continue;
        if (listed++ < LISTED_TENSORS)
            sc_document_row(document, (const char *[]){sc_difference_phase(at), say_tensor(arena, at),
                                                       say_error(arena, at->error)});
    }
    if (listed > LISTED_TENSORS)
        sc_document_paragraph(document, sc_format(arena, "%zu more differ.", listed - LISTED_TENSORS));
}

static void add_growth_blocks(sc_document *document, const sc_divergence *divergence) {
    size_t first = divergence->cause.first->any->step - 1;
    sc_document_heading(document, "Relative error by step");
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    first = divergence->rows <= TERMINAL_STEPS ? 0 : first - (first > 0);
    add_growth_table(document, divergence, first, first + TERMINAL_STEPS);
    sc_document_show(document, SC_SHOW_IN_FILES);
    sc_document_paragraph(document, "The length of the difference over that of the baseline's tensor: for the worst "
                                    "batch and output, and for all gradients and all weights together.");
    add_plots(document, divergence);
    add_growth_table(document, divergence, 0, divergence->rows);
    add_spread(document, divergence);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
}

static sc_tone tone(const sc_divergence *divergence) {
    if (divergence->failed != SC_ARMS || (divergence->cause.first && divergence->cause.likely == SC_LIKELY_BUG))
        return SC_TONE_BAD;
    if (divergence->cause.first && divergence->cause.likely == SC_LIKELY_ROUNDING)
        return SC_TONE_NEUTRAL;
    return sc_equal(sc_divergence_status(divergence), "match") ? SC_TONE_GOOD : SC_TONE_WARNING;
}

sc_document *sc_divergence_document(const sc_divergence *divergence) {
    sc_arena *arena = divergence->arena;
    const char *label = sc_json_string(divergence->manifest, "label", NULL);
    sc_document *document = sc_document_new(arena, label ? sc_format(arena, "Divergence: %s", label) : "Divergence",
                                            sc_json_string(divergence->manifest, "cwd", NULL));
    sc_document_verdict(document, tone(divergence), verdict(divergence));
    if (divergence->cause.first)
        add_cause(document, divergence);
    sc_document_fact(document, "status",
                     sc_format(arena, "%s (%s of %s tensors differ)", sc_divergence_status(divergence),
                               sc_say_number(arena, (double)divergence->differing),
                               sc_say_number(arena, (double)divergence->tensors)));
    sc_document_show(document, SC_SHOW_IN_FILES);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        sc_strings command = sc_json_strings(arena, sc_json_get(divergence->manifest, "commands"), sc_arm_name(arm));
        sc_document_fact(document, sc_arm_name(arm), sc_shell_join(arena, &command));
    }
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    if (failed_evidence(divergence)) {
        sc_json json = sc_json_new(arena);
        sc_failure_add_json(json, "error", failed_evidence(divergence));
        sc_document_fact(document, "failed", sc_arm_name(divergence->failed));
        sc_failure_add_blocks(document, sc_json_get(sc_json_freeze(json), "error"));
    }
    if (divergence->cause.first)
        add_growth_blocks(document, divergence);
    sc_list_add_blocks(arena, document, "Limits", "limit", divergence->limits);
    sc_document_fact(document, "next", next_step(divergence));
    return document;
}
