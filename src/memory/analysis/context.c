#include "memory/analysis/context.h"

#include <string.h>

enum { MAX_ROWS = 1000000, MAX_FRAME_BYTES = 256 << 20, FRAME_OVERHEAD_BYTES = 200 };

const sc_table sc_memory_tables[] = {
    [SC_TABLE_SCOPES] = {"allocator_scopes", "Allocator"},
    [SC_TABLE_DEVICES] = {"devices", "Devices"},
    [SC_TABLE_POOLS] = {"pools", "Pools"},
    [SC_TABLE_STREAMS] = {"observations", "Streams"},
    [SC_TABLE_LIVE_STACKS] = {"allocation_stacks", "Live blocks, by where they were allocated"},
    [SC_TABLE_PEAK_STACKS] = {"peak_stacks", "Live at the peak, by where they were allocated"},
    [SC_TABLE_STACK_CHANGES] = {"allocation_stack_comparisons", "Live blocks, by where they were allocated"},
    [SC_TABLE_EVENTS] = {"events", "Events"},
    [SC_TABLE_COHORTS] = {"cohorts", "Cohorts"},
    [SC_TABLE_COHORT_POINTS] = {"cohort_points", "Cohorts at each point", SC_SHOW_IN_FILES},
    [SC_TABLE_SIZES] = {"size_histograms", "Sizes", SC_SHOW_IN_FILES},
    [SC_TABLE_SIZE_OUTCOMES] = {"size_outcomes", "Sizes, by final state", SC_SHOW_IN_FILES},
    [SC_TABLE_BIRTH_STACKS] = {"birth_stacks", "Allocated at", SC_SHOW_IN_FILES},
    [SC_TABLE_FREE_REQUEST_STACKS] = {"free_request_stacks", "Freed at", SC_SHOW_IN_FILES},
    [SC_TABLE_FREE_COMPLETION_STACKS] = {"free_completion_stacks", "Reusable again at", SC_SHOW_IN_FILES},
    [SC_TABLE_SCOPE_GAPS] = {"allocator_scope_decomposition", "The gap, by scope"},
    [SC_TABLE_DEVICE_GAPS] = {"device_decomposition", "The gap, by device"},
    [SC_TABLE_POOL_GAPS] = {"pool_decomposition", "The gap, by pool"},
    [SC_TABLE_POINT_EXTREMES] = {"point_aggregates", "Smallest and largest rank"},
    [SC_TABLE_PHASE_EXTREMES] = {"phase_aggregates", "Smallest and largest rank"},
    [SC_TABLE_RANK_SCOPES] = {"rank_points", "Each rank", SC_SHOW_IN_FILES},
    [SC_TABLE_RANK_DEVICES] = {"rank_devices", "Each rank's devices", SC_SHOW_IN_FILES},
    [SC_TABLE_RANK_SCOPE_GAPS] = {"rank_decomposition", "The gap, by rank"},
    [SC_TABLE_RANK_DEVICE_GAPS] = {"rank_device_decomposition", "The gap, by rank and device", SC_SHOW_IN_FILES},
    [SC_TABLE_RANK_POOL_GAPS] = {"rank_pool_decomposition", "The gap, by rank and pool", SC_SHOW_IN_FILES},
    [SC_TABLE_STACK_COVERAGE] = {"stack_coverage", .lacks_csv = true},
    [SC_TABLE_OUT_OF_MEMORY] = {"out_of_memory", .lacks_csv = true},
};

sc_status sc_memory_open(sc_memory_analysis *a, const char *key, const sc_bundle_source *source, sc_memory_run *out) {
    sc_status status = sc_memory_run_open(a->arena, source, out, a->err);
    if (status != SC_OK)
        return status;
    if (!out->count)
        return sc_fail(a->err, SC_ERR_INPUT, "%s has no points yet", out->bundle->origin);
    sc_bundle_add_json(sc_json_add_object(a->result.json, key), out->bundle);
    sc_analysis_warn(a->out, &out->bundle->warnings);
    SC_EACH (point, &out->bundle->points)
        sc_analysis_warn(a->out, &point->warnings);
    return SC_OK;
}

sc_status sc_memory_check_room(const sc_memory_analysis *a, const sc_memory_run *run, size_t more) {
    if (a->rows + more <= MAX_ROWS)
        return SC_OK;
    return sc_fail(a->err, SC_ERR_INPUT,
                   "%s: the result would have over a million rows; compare two of its points instead",
                   run->bundle->origin);
}

static void add_order(const sc_memory_analysis *a, sc_memory_table table, sc_row *row, size_t order) {
    sc_json_add_int(row->json, "order", (int64_t)order);
    row->is_hidden |= order >= a->request.limit;
    a->out->tables.items[table].left_out += order >= a->request.limit;
}

sc_row *sc_memory_row(sc_memory_analysis *a, sc_memory_table table) {
    sc_row *row = sc_table_row(&a->out->tables.items[table]);
    a->rows++;
    if (a->tags.point)
        sc_row_text(row, "point", "point", a->tags.point);
    if (a->tags.rank >= 0)
        sc_row_number(row, "rank", "rank", a->tags.rank, SC_UNIT_INDEX);
    if (a->tags.comparison)
        sc_row_text(row, "comparison", "comparison", a->tags.comparison);
    if (a->tags.cohort_id) {
        sc_row_text(row, "cohort_id", "cohort", a->tags.cohort_id);
        add_order(a, table, row, a->tags.cohort_order);
    }
    return row;
}

sc_row *sc_memory_ranked_row(sc_memory_analysis *a, sc_memory_table table, size_t order) {
    sc_row *row = sc_memory_row(a, table);
    add_order(a, table, row, order);
    return row;
}

sc_row *sc_memory_scope_row(sc_memory_analysis *a, sc_memory_table first, sc_scope scope, bool has_bytes) {
    sc_row *row = sc_memory_row(a, sc_memory_table_at(first, scope));
    row->is_detail = scope == SC_SCOPE_DEFAULT || scope == SC_SCOPE_PRIVATE;
    a->out->tables.items[first].shows_details |= scope == SC_SCOPE_PRIVATE && has_bytes;
    return row;
}

void sc_memory_add_changed(const sc_memory_analysis *a, sc_row *row, bool changed) {
    sc_json_add_bool(row->json, "changed", changed);
    row->is_hidden |= a->request.only_changed && !changed;
}

void sc_memory_add_stack(sc_memory_analysis *a, sc_row *row, const sc_call_stack *stack) {
    sc_row_text(row, "where", "where", sc_call_stack_label(a->arena, stack, a->request.stack_depth));
    sc_row_text(row, "stack_id", NULL, stack ? sc_format(a->arena, "%016llx", (unsigned long long)stack->id) : NULL);
    /* A snapshot shares its frames, and the answer cannot. */
    for (size_t i = 0; stack && i < stack->count && a->frame_bytes <= MAX_FRAME_BYTES; i++)
        a->frame_bytes += strlen(stack->frames[i]->file) + strlen(stack->frames[i]->function) + FRAME_OVERHEAD_BYTES;
    bool is_full = a->frame_bytes > MAX_FRAME_BYTES;
    if (is_full)
        sc_analysis_limit(a->out, "The stacks take over 256 MiB, so later rows have `where` but no `stack_frames`.");
    sc_call_stack_add_json(row->json, "stack_frames", is_full ? NULL : stack);
}
