/* The diagnosis of one model's forward pass, from the operators that it ran. docs/profile-model.md describes the rules.
 *
 * A recording is an object:
 *   device, is_compiled, rows    the batch's rows are 0 if unknown
 *   step_ns, issue_ns            for each plain step: its time, and the part until the call returned
 *   places                       [{file, line, function, source}]
 *   passes                       lists of operators, each list from the same input
 *   extra_rows, larger_pass      the same with that many more rows; null if it could not be run
 * An operator has `name`, `place` (an index, or null), `ns`, `bytes`, `flops`, `operand` (its second argument, if that
 * is a plain number), and the flags `is_view`, `is_direct` (its place called it, not a library), `keeps_type`, `waits`
 * (the host needs a value from the device) and `branches` (on that value). */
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

/* Borrows strings from `recording`. Anything that is missing from it counts as absent. */
sc_model_diagnosis sc_operators_diagnose(sc_arena *arena, yyjson_val *recording);

sc_json sc_operators_json(const sc_model_diagnosis *diagnosis);
sc_document *sc_operators_document(const sc_model_diagnosis *diagnosis, const char *folder);

#endif
