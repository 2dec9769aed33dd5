/* What the files behind analysis.h share. Failures go to `a->err`. The names in capitals are those of analysis.h. */
#ifndef SC_TENSORS_COMPARE_PARTS_H
#define SC_TENSORS_COMPARE_PARTS_H

#include "base/text.h"
#include "bundle/analysis.h"
#include "bundle/group.h"
#include "tensors/compare/outcome.h"
#include "tensors/run.h"

/* The commands' options. */
typedef struct {
    sc_bundle_source bundle, reference, candidate, group;
    const char *reference_point, *candidate_point, *mode;
    yyjson_val *point_map;
    sc_tensor_rules rules;
    const char *output; /* the folder for the report's files, if they are wanted */
    bool only_changed;
    int64_t limit;
} sc_tensor_request;

/* In the order of the document. */
enum { SC_POINT_TABLE, SC_RANK_POINT_TABLE, SC_TENSOR_TABLE, SC_WORST_TABLE, SC_RANK_TABLE, SC_TENSOR_TABLES };

typedef struct {
    sc_arena *arena;
    const sc_tensor_memory *memory;
    const sc_observer *observer;
    sc_error *err;
    sc_analysis *out;
    sc_result result; /* of `out` */
    sc_table *tables; /* of `out` */
    sc_tensor_request request;
    SC_VECTOR(sc_tensor_step) steps;
} sc_tensor_analysis;

typedef struct {
    sc_bundle_group bundles;
    sc_tensor_run *runs; /* as many as it has members, in their order */
} sc_tensor_group;

/* sources.c. Both take over the warnings of what they open. The first describes it under `key`. */
SC_MUST_USE sc_status sc_tensor_analysis_open(sc_tensor_analysis *a, const char *key, const sc_bundle_source *source,
                                              sc_tensor_run *out);
SC_MUST_USE sc_status sc_tensor_analysis_open_group(sc_tensor_analysis *a, const sc_bundle_source *source,
                                                    sc_tensor_group *out);
void sc_tensor_run_describe(sc_tensor_analysis *a, const char *key, const sc_tensor_run *run);

/* inventory.c */
SC_MUST_USE sc_status sc_tensor_analyse_summary(sc_tensor_analysis *a);
SC_MUST_USE sc_status sc_tensor_analyse_group(sc_tensor_analysis *a);

/* pairing.c. Each fills `steps`. */
SC_MUST_USE sc_status sc_tensor_analyse_points(sc_tensor_analysis *a);
SC_MUST_USE sc_status sc_tensor_analyse_series(sc_tensor_analysis *a);
SC_MUST_USE sc_status sc_tensor_analyse_runs(sc_tensor_analysis *a);
SC_MUST_USE sc_status sc_tensor_analyse_groups(sc_tensor_analysis *a);

/* report.c */
void sc_tensor_add_outcome(sc_json to, sc_tensor_steps steps);    /* OUTCOME */
void sc_tensor_add_point(sc_json to, const sc_tensor_step *step); /* POINT, but for its warnings */
void sc_tensor_add_points(sc_json to, sc_tensor_steps steps);     /* point_comparisons */
void sc_tensor_add_run(sc_json to, sc_tensor_steps steps);        /* RUN, but for its warnings */
void sc_tensor_add_rank_row(sc_tensor_analysis *a, int64_t rank, sc_tensor_steps steps);

/* Ends a comparison with what covers all its steps. The texts say what each side is. */
void sc_tensor_conclude(sc_tensor_analysis *a, const char *reference, const char *candidate);

#endif
