/* What the files behind analysis.h share. */
#ifndef SC_TENSORS_COMPARE_PARTS_H
#define SC_TENSORS_COMPARE_PARTS_H

#include "base/text.h"
#include "bundle/group.h"
#include "tensors/compare/analysis.h"
#include "tensors/compare/comparison.h"

/* One step of a comparison: two points, or a gap where something could not be paired. */
typedef struct {
    int64_t rank;           /* -1 outside a group */
    sc_point_result points; /* in a gap it has no observations, and at most one side */
    struct {
        sc_agreement status;
        const char *kind, *reason; /* NULL if this is no gap */
    } gap;
} sc_tensor_step;

typedef struct {
    const sc_tensor_step *items;
    size_t count;
} sc_tensor_steps;

/* An observation's result and where it is; for a gap, only the place. */
typedef struct {
    const sc_tensor_step *step;
    const sc_observation_result *result;
} sc_tensor_issue;

typedef SC_VECTOR(sc_tensor_issue) sc_tensor_issues;

typedef struct {
    sc_agreement status;
    bool conclusive;
    size_t counts[3];                      /* of observations, by sc_agreement */
    sc_tensor_issue first, first_mismatch; /* `step` is NULL if there is none */
} sc_tensor_outcome;

typedef struct {
    sc_arena *arena;
    yyjson_val *arguments;
    const sc_tensor_memory *memory;
    const sc_observer *observer;
    sc_error *err;
    sc_tensor_rules rules;
    size_t limit;
    sc_json json;
    sc_document *document;
    sc_strings warnings, limits;
    SC_VECTOR(sc_tensor_step) steps;
} sc_tensor_analysis;

typedef struct {
    sc_bundle_group bundles;
    sc_tensor_run *runs; /* as many as it has members, in their order */
    const char *origin;
} sc_tensor_group;

/* analysis.c. Both open what `argument` names, and take over its warnings. */
sc_status sc_tensor_analysis_open(sc_tensor_analysis *a, const char *argument, sc_tensor_run *out);
sc_status sc_tensor_analysis_open_group(sc_tensor_analysis *a, const char *argument, sc_tensor_group *out);
void sc_tensor_analysis_warn(sc_tensor_analysis *a, const sc_strings *warnings);

/* inventory.c */
sc_status sc_tensor_analyse_summary(sc_tensor_analysis *a);
sc_status sc_tensor_analyse_group(sc_tensor_analysis *a);

/* pairing.c. Each fills `steps`, and the JSON that is its own. */
sc_status sc_tensor_analyse_points(sc_tensor_analysis *a);
sc_status sc_tensor_analyse_series(sc_tensor_analysis *a);
sc_status sc_tensor_analyse_runs(sc_tensor_analysis *a);
sc_status sc_tensor_analyse_groups(sc_tensor_analysis *a);

/* outcome.c. The names in capitals are those of analysis.h. */
const char *sc_agreement_name(sc_agreement status);
sc_tensor_outcome sc_tensor_outcome_of(sc_tensor_steps steps);
sc_tensor_issues sc_tensor_worst(sc_arena *arena, sc_tensor_steps steps);    /* every value mismatch, worst first */
const char *sc_tensor_step_say(sc_arena *arena, const sc_tensor_step *step); /* its label, or "a -> b" */
const char *sc_tensor_verdict(sc_arena *arena, sc_tensor_steps steps);
void sc_tensor_add_outcome(sc_json to, sc_tensor_steps steps);    /* OUTCOME */
void sc_tensor_add_point(sc_json to, const sc_tensor_step *step); /* POINT, but for its warnings */
void sc_tensor_add_points(sc_json to, sc_tensor_steps steps);     /* point_comparisons */
void sc_tensor_add_issue(sc_json to, sc_tensor_issue issue, bool with_records);

/* comparison_document.c */
void sc_tensor_show_comparison(sc_tensor_analysis *a, const char *reference, const char *candidate);

/* "1 tensor", "2 tensors" */
static inline const char *sc_tensor_say_count(sc_arena *arena, size_t count, const char *noun) {
    return sc_format(arena, "%s %s%s", sc_say_number(arena, (double)count), noun, count == 1 ? "" : "s");
}

/* A table's rows, which lack the columns that are NULL in `headings`. The terminal gets the first `limit` of `shown`,
 * and the files get `all`. */
void sc_tensor_show_table(sc_tensor_analysis *a, const char *title, const char *const *headings, size_t columns,
                          const sc_strings *shown, const sc_strings *all);

#endif
