/* The operators that one model's forward pass ran, as profile_model recorded them.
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
#ifndef SC_EVIDENCE_GRAPH_OPERATORS_H
#define SC_EVIDENCE_GRAPH_OPERATORS_H

#include "document/finding.h"
#include "stats/summary.h"

typedef struct {
    const char *name;
    size_t place; /* the last place stands for none */
    double ns, bytes, flops, operand;
    bool is_view, is_direct, keeps_type, waits, branches;
} sc_operator;

typedef SC_VECTOR(sc_operator) sc_operators;

typedef struct {
    sc_place place;
    double growth; /* operators more, given the extra rows */
} sc_operator_site;

typedef struct {
    const char *device;
    sc_operators operators;
    SC_VECTOR(sc_operator_site) sites;
    sc_summary step_ms;
    double total_ns, rows, extra_rows;
    double issue_share; /* of a step, until the call returned */
    bool on_accelerator, is_compiled, has_larger_pass, has_batch_loop;
} sc_operator_log;

/* Borrows strings from `recording`. Anything that is missing from it counts as absent. */
const sc_operator_log *sc_operator_log_read(sc_arena *arena, yyjson_val *recording);

bool sc_operator_is_small(const sc_operator_log *log, const sc_operator *op);

#endif
