/* A comparison as people read it. */
#include <inttypes.h>
#include <math.h>

#include "tensors/compare/parts.h"

typedef struct {
    sc_tensor_analysis *a;
    sc_tensor_steps steps;
    const char *rank, *point; /* these columns' headings, or NULL where they would say nothing */
    bool only_changed;
} writer;

static void add_cells(sc_arena *arena, sc_strings *table, const char *const *cells, size_t count) {
    for (size_t i = 0; i < count; i++)
        *SC_PUSH(arena, table) = cells[i];
}

static const char *say_rank(sc_arena *arena, const sc_tensor_step *step) {
    return step->rank < 0 ? NULL : sc_format(arena, "%" PRId64, step->rank);
}

static const char *say_error(sc_arena *arena, const sc_tensor_difference *difference, double error) {
    return difference->nonfinite_mismatch_count || !isfinite(error) ? "not finite" : sc_format(arena, "%.3g", error);
}

static void add_tensor_row(const writer *w, sc_strings *table, sc_tensor_issue issue) {
    sc_arena *arena = w->a->arena;
    const sc_observation_result *result = issue.result;
    const sc_tensor_difference *d = result->difference;
    const char *cells[] = {
        say_rank(arena, issue.step),
        sc_tensor_step_say(arena, issue.step),
        sc_tensor_observation_say(arena, result->reference ? result->reference : result->candidate),
        sc_agreement_name(result->status),
        d ? say_error(arena, d, d->max_abs_error) : NULL,
        d ? say_error(arena, d, d->relative_l2_error) : NULL,
        result->reason,
    };
    add_cells(arena, table, cells, SC_COUNT(cells));
}

static void show_tensor_table(const writer *w, const char *title, const sc_strings *shown, const sc_strings *all) {
    const char *headings[] = {w->rank, w->point, "tensor", "status", ">max error", ">relative L2", "detail"};
    sc_tensor_show_table(w->a, title, headings, SC_COUNT(headings), shown, all);
}

/* The terminal has little room, so there the tensors that differ come first. */
static void show_tensors(const writer *w) {
    sc_strings all = {0}, changed = {0}, matching = {0};
    SC_EACH (step, &w->steps)
        SC_EACH (result, &step->points.observations) {
            bool matches = result->status == SC_TENSORS_MATCH;
            size_t before = all.count;
            if (matches && w->only_changed)
                continue;
            add_tensor_row(w, &all, (sc_tensor_issue){step, result});
            add_cells(w->a->arena, matches ? &matching : &changed, all.items + before, all.count - before);
        }
    add_cells(w->a->arena, &changed, matching.items, matching.count);
    show_tensor_table(w, "Tensors", &changed, &all);
}

static void show_worst(const writer *w, const sc_tensor_outcome *outcome) {
    sc_tensor_issues worst = sc_tensor_worst(w->a->arena, w->steps);
    sc_json list = sc_json_add_array(w->a->json, "worst_observation_comparisons");
    sc_strings rows = {0};
    for (size_t i = 0; i < worst.count && i < w->a->limit; i++) {
        sc_tensor_add_issue(sc_json_add_object(list, NULL), worst.items[i], false);
        add_tensor_row(w, &rows, worst.items[i]);
    }
    if (outcome->counts[SC_TENSORS_MISMATCH] + outcome->counts[SC_TENSORS_INCONCLUSIVE] > w->a->limit)
        show_tensor_table(w, "Worst tensors", &rows, &rows);
}

static void show_points(const writer *w) {
    sc_arena *arena = w->a->arena;
    sc_strings all = {0}, changed = {0}, matching = {0};
    const char *headings[] = {w->rank, "point", "status", ">matched", ">others", "first issue"};
    SC_EACH (step, &w->steps) {
        sc_tensor_outcome outcome = sc_tensor_outcome_of((sc_tensor_steps){step, 1});
        const sc_observation_result *first = outcome.first.result;
        size_t matched = outcome.counts[SC_TENSORS_MATCH];
        const char *cells[] = {
            say_rank(arena, step),
            sc_tensor_step_say(arena, step),
            sc_agreement_name(outcome.status),
            step->gap.reason ? NULL : sc_say_number(arena, (double)matched),
            step->gap.reason ? NULL : sc_say_number(arena, (double)(step->points.observations.count - matched)),
            first ? sc_tensor_observation_say(arena, first->reference ? first->reference : first->candidate)
                  : step->gap.reason,
        };
        if (outcome.status == SC_TENSORS_MATCH && w->only_changed)
            continue;
        add_cells(arena, &all, cells, SC_COUNT(cells));
        add_cells(arena, outcome.status == SC_TENSORS_MATCH ? &matching : &changed, cells, SC_COUNT(cells));
    }
    add_cells(arena, &changed, matching.items, matching.count);
    bool fits = all.count / SC_COUNT(headings) <= w->a->limit;
    sc_tensor_show_table(w->a, "Points", headings, SC_COUNT(headings), fits ? &all : &changed, &all);
}

static void plot_growth(const writer *w) {
    sc_arena *arena = w->a->arena;
    sc_doubles x = {0}, y = {0};
    bool has_error = false;
    SC_EACH (step, &w->steps) {
        double largest = NAN;
        SC_EACH (result, &step->points.observations)
            if (result->difference)
                largest = fmax(largest, result->difference->relative_l2_error);
        has_error |= largest > 0;
        *SC_PUSH(arena, &x) = (double)(step - w->steps.items + 1);
        *SC_PUSH(arena, &y) = largest;
    }
    sc_plot *plot = SC_NEW(arena, sc_plot);
    *plot = (sc_plot){"How the error grows", "point", "relative L2 error"};
    *SC_PUSH(arena, &plot->series) = (sc_series){"the worst tensor", x.items, y.items, x.count};
    if (has_error)
        sc_document_plot(w->a->document, plot);
}

static const char *say_rule(const writer *w) {
    sc_arena *arena = w->a->arena;
    const sc_tensor_rules *rules = &w->a->rules;
    sc_strings parts = {0};
    bool seen[SC_DTYPE_COUNT][SC_DTYPE_COUNT] = {0};
    SC_EACH (step, &w->steps)
        SC_EACH (result, &step->points.observations) {
            const sc_tensor_difference *d = result->difference;
            if (!d || rules->tolerance.exact || seen[d->reference_dtype][d->candidate_dtype])
                continue;
            seen[d->reference_dtype][d->candidate_dtype] = true;
            sc_dtype coarser = sc_dtypes[d->reference_dtype].epsilon >= sc_dtypes[d->candidate_dtype].epsilon
                                   ? d->reference_dtype
                                   : d->candidate_dtype;
            sc_strings_add_once(arena, &parts,
                                sc_dtype_is_float(coarser)
                                    ? sc_format(arena, "%s within %g + %g * |reference|", sc_dtypes[coarser].name,
                                                d->tolerance.atol, d->tolerance.rtol)
                                    : "integers equal");
        }
    if (!parts.count)
        *SC_PUSH(arena, &parts) = rules->tolerance.exact ? "exact" : "allclose";
    if (rules->tolerance.equal_nan)
        *SC_PUSH(arena, &parts) = "NaN equals NaN";
    if (rules->promote_dtypes)
        *SC_PUSH(arena, &parts) = "dtypes may differ";
    if (rules->ignore_layout)
        *SC_PUSH(arena, &parts) = "strides may differ";
    return sc_strings_join(arena, &parts, "; ");
}

/* What kept the values from being compared, and the way around it. */
static void add_limits(const writer *w) {
    static const char *const advice[][2] = {
        {"stride differs", "Values were not compared where strides differ; `--ignore-layout` compares them."},
        {"dtype differs", "Values were not compared where dtypes differ; `--promote-dtypes` compares them."},
        {"summar", "A summary cannot show whether values are close; record those tensors with `payload=\"full\"`."},
        {"nan against nan", "NaN does not match NaN, except with `--equal-nan`."},
        {"NaN on both sides", "NaN does not match NaN, except with `--equal-nan`."},
    };
    SC_EACH (step, &w->steps)
        SC_EACH (result, &step->points.observations)
            for (size_t i = 0; i < SC_COUNT(advice) && result->status != SC_TENSORS_MATCH; i++)
                if (sc_contains(result->reason, advice[i][0]))
                    sc_strings_add_once(w->a->arena, &w->a->limits, advice[i][1]);
}

void sc_tensor_show_comparison(sc_tensor_analysis *a, const char *reference, const char *candidate) {
    static const sc_tone tones[] = {SC_TONE_GOOD, SC_TONE_WARNING, SC_TONE_BAD};
    writer w = {a,
                {a->steps.items, a->steps.count},
                .point = a->steps.count > 1 ? "point" : NULL,
                .only_changed = sc_json_bool(a->arguments, "only_changed", false)};
    SC_EACH (step, &w.steps)
        w.rank = step->rank >= 0 ? ">rank" : w.rank;
    sc_tensor_outcome outcome = sc_tensor_outcome_of(w.steps);
    sc_document_verdict(a->document, tones[outcome.status], sc_tensor_verdict(a->arena, w.steps));
    sc_document_fact(a->document, "Reference", reference);
    sc_document_fact(a->document, "Candidate", candidate);
    sc_document_fact(a->document, "Rule", say_rule(&w));
    if (w.point)
        show_points(&w);
    if (w.point && !w.rank)
        plot_growth(&w);
    show_tensors(&w);
    show_worst(&w, &outcome);
    add_limits(&w);
}
