/* One memory analysis while it runs: what was asked, and the tables that it fills. Private to this folder. Failures go
 * to `a->err`. */
#ifndef SC_MEMORY_ANALYSIS_CONTEXT_H
#define SC_MEMORY_ANALYSIS_CONTEXT_H

#include "base/text.h"
#include "bundle/analysis.h"
#include "memory/snapshot/run.h"

/* The commands' options. */
typedef struct {
    sc_bundle_source bundle, reference, baseline, candidate, group;
    const char *reference_point, *candidate_point;
    const char *phase[4]; /* the baseline's start and end, then the candidate's */
    const char *active_at, *born_between, *born_by, *through;
    sc_strings device_map, pool_map;
    bool stacks, events, lifetimes, only_changed;
    size_t stack_depth, limit;
    enum { SC_DEPTH_DEVICE, SC_DEPTH_POOL, SC_DEPTH_STREAM } depth;
} sc_memory_request;

/* The columns that each new row starts with, as far as they are set. */
typedef struct {
    int64_t rank; /* or -1 */
    const char *comparison, *point, *cohort_id;
    size_t cohort_order;
} sc_row_tags;

typedef struct {
    sc_arena *arena;
    sc_error *err;
    sc_analysis *out;
    sc_result result; /* of `out` */
    sc_memory_request request;
    sc_row_tags tags;
    size_t rows;
    size_t frame_bytes; /* about how much of the JSON is stacks */
    struct {
        bool stacks, events, lifetimes, blocks_without_stack;
    } attributed;
} sc_memory_analysis;

/* In the order of the document. Tables for scopes, devices, pools and streams follow each other: see
 * sc_memory_table_at. */
typedef enum {
    SC_TABLE_SCOPES,
    SC_TABLE_DEVICES,
    SC_TABLE_POOLS,
    SC_TABLE_STREAMS,
    SC_TABLE_LIVE_STACKS,
    SC_TABLE_PEAK_STACKS,
    SC_TABLE_STACK_CHANGES,
    SC_TABLE_EVENTS,
    SC_TABLE_COHORTS,
    SC_TABLE_COHORT_POINTS,
    SC_TABLE_SIZES,
    SC_TABLE_SIZE_OUTCOMES,
    SC_TABLE_BIRTH_STACKS, /* these three are in the order of the stages */
    SC_TABLE_FREE_REQUEST_STACKS,
    SC_TABLE_FREE_COMPLETION_STACKS,
    SC_TABLE_SCOPE_GAPS,
    SC_TABLE_DEVICE_GAPS,
    SC_TABLE_POOL_GAPS,
    SC_TABLE_POINT_EXTREMES,
    SC_TABLE_PHASE_EXTREMES,
    SC_TABLE_RANK_SCOPES,
    SC_TABLE_RANK_DEVICES,
    SC_TABLE_RANK_SCOPE_GAPS,
    SC_TABLE_RANK_DEVICE_GAPS,
    SC_TABLE_RANK_POOL_GAPS,
    SC_TABLE_STACK_COVERAGE,
    SC_TABLE_OUT_OF_MEMORY,
    SC_MEMORY_TABLES,
} sc_memory_table;

extern const sc_table sc_memory_tables[SC_MEMORY_TABLES];

/* Of the tables that start with `first`, the one for this scope. */
static inline sc_memory_table sc_memory_table_at(sc_memory_table first, sc_scope scope) {
    return scope < SC_SCOPE_DEVICE ? first : first + (scope - SC_SCOPE_PRIVATE);
}

/* Opens a run, and describes it under `key`. It has at least one point. */
SC_MUST_USE sc_status sc_memory_open(sc_memory_analysis *a, const char *key, const sc_bundle_source *source,
                                     sc_memory_run *out);

/* Fails if `more` rows would take the answer past its limit. For tables that grow as a product of two counts. */
SC_MUST_USE sc_status sc_memory_check_room(const sc_memory_analysis *a, const sc_memory_run *run, size_t more);

/* A new row, which starts with the tags. */
sc_row *sc_memory_row(sc_memory_analysis *a, sc_memory_table table);

/* One with an `order`. People see it if that is below the limit. */
sc_row *sc_memory_ranked_row(sc_memory_analysis *a, sc_memory_table table, size_t order);

/* One of the table for `scope`. People see the default and private scopes apart only in a table where the private one
 * `has_bytes` in some row. */
sc_row *sc_memory_scope_row(sc_memory_analysis *a, sc_memory_table first, sc_scope scope, bool has_bytes);

/* `changed`. People may have asked to see only such rows. */
void sc_memory_add_changed(const sc_memory_analysis *a, sc_row *row, bool changed);

/* Whether people see the rows of a metric, in the tables that have a row for each. */
static inline bool sc_memory_shows(sc_usage_metric metric) {
    return metric == SC_RESERVED_BYTES || metric == SC_ALLOCATED_BYTES;
}

/* `where`, `stack_id` and `stack_frames`. */
void sc_memory_add_stack(sc_memory_analysis *a, sc_row *row, const sc_call_stack *stack);

#endif
