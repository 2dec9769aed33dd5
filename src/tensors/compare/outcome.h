/* What a list of steps comes to, as a status and a sentence. */
#ifndef SC_TENSORS_COMPARE_OUTCOME_H
#define SC_TENSORS_COMPARE_OUTCOME_H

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

const char *sc_agreement_name(sc_agreement status);
sc_tensor_outcome sc_tensor_outcome_of(sc_tensor_steps steps);
sc_tensor_issues sc_tensor_worst(sc_arena *arena, sc_tensor_steps steps);    /* every value mismatch, worst first */
const char *sc_tensor_step_say(sc_arena *arena, const sc_tensor_step *step); /* its label, or "a -> b" */
const char *sc_tensor_verdict(sc_arena *arena, sc_tensor_steps steps);

static inline const sc_tensor_observation *sc_tensor_either(const sc_observation_result *result) {
    return result->reference ? result->reference : result->candidate;
}

#endif
