/* The diagnosis of one model's forward pass, from the operators that it ran. docs/reference/findings.md describes the
 * rules.
 */
#ifndef SC_FINDINGS_OPERATORS_OPERATORS_H
#define SC_FINDINGS_OPERATORS_OPERATORS_H

#include "document/document.h"
#include "stats/summary.h"

typedef struct {
    const char *name;
    size_t count;
    double share; /* of the operators' time */
} sc_operator_total;

typedef struct {
    sc_arena *arena;
    const char *device, *verdict;
    const char *dominant; /* "compute", "memory" or "overhead"; NULL if no operator ran */
    double compute_share, memory_share, overhead_share;
    size_t operator_count;
    sc_summary step_ms;
    SC_VECTOR(sc_operator_total) totals; /* most costly first */
    sc_findings findings;                /* ranked */
    sc_strings limits;
} sc_model_diagnosis;

/* evidence/graph/operators.h describes `recording`, whose strings are borrowed. */
sc_model_diagnosis sc_operators_diagnose(sc_arena *arena, yyjson_val *recording);

#endif
