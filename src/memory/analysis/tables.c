/* An analysis's tables, for people and as CSV. People see a few columns, rounded; CSV and JSON have everything. */
#include <inttypes.h>
#include <string.h>

#include "bundle/report.h"
#include "memory/analysis/parts.h"

#define USAGE "reserved_bytes allocated_bytes inactive_bytes"
#define PAIRED "device_index pool_id stream match "
#define GAPS "metric baseline_change_bytes candidate_change_bytes change_gap_bytes start_gap_bytes end_gap_bytes"
#define EXTREMES "minimum_bytes minimum_rank maximum_bytes maximum_rank spread_bytes"
#define COHORT_STACKS "cohort_id origin count size_bytes where"

typedef struct {
    const char *key, *title;
    const char *columns; /* one that no row has is left out */
    sc_audience audience;
    const char *hidden_at; /* the values of --depth that hide it */
} layout;

static const layout layouts[] = {
    {"allocator_scopes", "Allocator", "scope " USAGE " requested_bytes"},
    {"devices", "Devices", PAIRED "used_bytes residual_bytes reserved_bytes"},
    {"pools", "Pools", PAIRED USAGE, .hidden_at = "device"},
    {"observations", "Streams", PAIRED USAGE, .hidden_at = "device pool"},
    {"allocation_stacks", "Live blocks, by where they were allocated", "device_index size_bytes count where"},
    {"peak_stacks", "Live at the peak, by where they were allocated", "size_bytes count where"},
    {"allocation_stack_comparisons", "Live blocks, by where they were allocated",
     "device_index pool_id size_bytes count where"},
    {"events", "Events", "device_index pool_id action count size_bytes where"},
    {"cohorts", "Cohorts", "cohort_id born_count freed_count end_active_bytes event_owner_peak_bytes where"},
    {"cohort_points", "Cohorts at each point",
     "cohort_id label owner_active_bytes owner_active_count awaiting_free_bytes", SC_SHOW_IN_FILES},
    {"size_histograms", "Sizes", "cohort_id size_bytes count", SC_SHOW_IN_FILES},
    {"size_outcomes", "Sizes, by final state", "cohort_id size_bytes state count", SC_SHOW_IN_FILES},
    {"birth_stacks", "Allocated at", COHORT_STACKS, SC_SHOW_IN_FILES},
    {"free_request_stacks", "Freed at", COHORT_STACKS, SC_SHOW_IN_FILES},
    {"free_completion_stacks", "Reusable again at", COHORT_STACKS, SC_SHOW_IN_FILES},
    {"allocator_scope_decomposition", "The gap, by scope", "scope " GAPS},
    {"device_decomposition", "The gap, by device", PAIRED GAPS},
    {"pool_decomposition", "The gap, by pool", PAIRED GAPS},
    {"point_aggregates", "Smallest and largest rank", "scope metric " EXTREMES},
    {"phase_aggregates", "Smallest and largest rank", "scope metric quantity " EXTREMES},
    {"rank_points", "Each rank", "scope " USAGE, SC_SHOW_IN_FILES},
    {"rank_devices", "Each rank's devices", "device_index used_bytes residual_bytes reserved_bytes", SC_SHOW_IN_FILES},
    {"rank_decomposition", "The gap, by rank", "scope " GAPS},
    {"rank_device_decomposition", "The gap, by rank and device", PAIRED GAPS, SC_SHOW_IN_FILES},
    {"rank_pool_decomposition", "The gap, by rank and pool", PAIRED GAPS, SC_SHOW_IN_FILES},
};

static const char *say_value(sc_arena *arena, const char *key, yyjson_val *value) {
    int64_t number = yyjson_get_sint(value);
    if (yyjson_is_int(value) && (sc_ends_with(key, "gap_bytes") || sc_ends_with(key, "change_bytes") ||
                                 (number < 0 && sc_ends_with(key, "_bytes"))))
        return sc_say_change(arena, number);
    if (yyjson_is_int(value))
        return sc_ends_with(key, "_bytes") ? sc_say_bytes(arena, (double)number) : sc_format(arena, "%" PRId64, number);
    if (yyjson_is_arr(value))
        return sc_format(arena, "%" PRId64 ",%" PRId64, yyjson_get_sint(yyjson_arr_get(value, 0)),
                         yyjson_get_sint(yyjson_arr_get(value, 1)));
    return sc_json_string(value, "", "-");
}

static yyjson_val *member(sc_arena *arena, yyjson_val *row, const char *prefix, const char *key) {
    yyjson_val *value = yyjson_obj_get(row, sc_format(arena, "%s%s", prefix, key));
    return yyjson_is_null(value) ? NULL : value;
}

/* "2 MiB", "2 MiB (+1 MiB)" or "1 MiB -> 2 MiB (+1 MiB)". NULL if the row has no such column. */
static const char *say_cell(sc_arena *arena, yyjson_val *row, const char *key) {
    yyjson_val *own = member(arena, row, "", key), *before = member(arena, row, "reference_", key),
               *after = member(arena, row, "candidate_", key);
    if (!own && !before && !after)
        return NULL;
    const char *text = say_value(arena, key, own ? own : after);
    if (!own && !yyjson_equals(before, after))
        text = sc_format(arena, "%s -> %s", say_value(arena, key, before), text);
    int64_t change = yyjson_get_sint(member(arena, row, "delta_", key));
    return change && sc_ends_with(key, "_bytes") ? sc_format(arena, "%s (%s)", text, sc_say_change(arena, change))
                                                 : text;
}

static const char *say_heading(sc_arena *arena, const char *key) {
    char *words = sc_copy(arena, key);
    if (sc_ends_with(key, "_bytes") || sc_ends_with(key, "_index") || sc_ends_with(key, "_id"))
        *strrchr(words, '_') = '\0';
    for (char *at = words; *at; at++)
        *at = *at == '_' ? ' ' : *at;
    return sc_format(arena, "%s%s", sc_ends_with(key, "_bytes") || sc_ends_with(key, "count") ? ">" : "", words);
}

static bool is_shown(const sc_analysis *a, yyjson_val *row, bool has_private_pools) {
    const char *metric = sc_json_string(row, "metric", "reserved_bytes");
    return (sc_equal(metric, "reserved_bytes") || sc_equal(metric, "allocated_bytes")) &&
           (has_private_pools || sc_equal(sc_json_string(row, "scope", "all"), "all")) &&
           sc_json_int(row, "order", 0) < sc_json_int(a->arguments, "limit", 20) &&
           (!sc_analysis_wants(a, "only_changed") || sc_json_bool(row, "changed", true));
}

static bool tells_of_private_pools(yyjson_val *rows) {
    size_t i, n, j, m;
    yyjson_val *row, *key, *value;
    yyjson_arr_foreach (rows, i, n, row)
        if (sc_equal(sc_json_string(row, "scope", NULL), "private"))
            yyjson_obj_foreach (row, j, m, key, value)
                if (sc_ends_with(yyjson_get_str(key), "_bytes") && yyjson_get_sint(value))
                    return true;
    return false;
}

static void show_table(sc_analysis *a, const layout *table, yyjson_val *rows) {
    SC_VECTOR(yyjson_val *) shown = {0};
    bool has_private_pools = tells_of_private_pools(rows);
    size_t i, n, beyond_limit = 0;
    yyjson_val *row;
    yyjson_arr_foreach (rows, i, n, row) {
        beyond_limit += sc_json_int(row, "order", 0) >= sc_json_int(a->arguments, "limit", 20);
        if (is_shown(a, row, has_private_pools))
            *SC_PUSH(a->arena, &shown) = row;
    }
    sc_strings wanted = sc_split(a->arena, sc_format(a->arena, "rank comparison point %s", table->columns), ' ');
    sc_strings keys = {0}, cells = {0};
    SC_EACH (key, &wanted)
        SC_EACH (each, &shown)
            if (say_cell(a->arena, *each, *key)) {
                *SC_PUSH(a->arena, &keys) = *key;
                *SC_PUSH(a->arena, &cells) = say_heading(a->arena, *key);
                break;
            }
    if (!keys.count)
        return;
    sc_document_show(a->document, table->audience);
    sc_document_heading(a->document, table->title);
    sc_document_table(a->document, cells.items, cells.count);
    SC_EACH (each, &shown) {
        for (i = 0; i < keys.count; i++) {
            const char *cell = say_cell(a->arena, *each, keys.items[i]);
            cells.items[i] = cell ? cell : "-";
        }
        sc_document_row(a->document, cells.items);
    }
    if (beyond_limit)
        sc_document_paragraph(
            a->document,
            sc_format(a->arena, "%zu more rows are in the JSON and CSV; `--limit` shows more here.", beyond_limit));
    sc_document_show(a->document, SC_SHOW_EVERYWHERE);
}

void sc_analysis_show_tables(sc_analysis *a) {
    yyjson_val *json = sc_json_freeze(a->json);
    for (size_t i = 0; i < SC_COUNT(layouts); i++)
        if (!sc_contains(layouts[i].hidden_at, sc_json_string(a->arguments, "depth", "stream")))
            show_table(a, &layouts[i], sc_json_get(json, layouts[i].key));
}

sc_status sc_analysis_write(const sc_analysis *analysis, const char *folder, bool overwrite, sc_strings *written,
                            sc_error *err) {
    sc_json tables = sc_json_new(analysis->arena);
    yyjson_val *json = sc_json_freeze(analysis->json);
    for (size_t i = 0; i < SC_COUNT(layouts); i++)
        sc_json_add_read(tables, layouts[i].key, sc_json_get(json, layouts[i].key));
    return sc_report_write(analysis->json, analysis->document, sc_json_freeze(tables), folder, overwrite, written, err);
}
