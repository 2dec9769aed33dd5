#include "memory/analysis/columns.h"

#include <inttypes.h>
#include <string.h>

static const char *const level_headings[] = {[SC_SCOPE_DEVICE] = "device", "pool", "stream"};

static const char *say_level(sc_arena *arena, sc_selector selector, sc_scope level) {
    if (level == SC_SCOPE_POOL)
        return sc_format(arena, "%" PRId64 ",%" PRId64, selector.pool.id[0], selector.pool.id[1]);
    return sc_say_integer(arena, level == SC_SCOPE_DEVICE ? selector.pool.device : selector.stream, SC_UNIT_INDEX);
}

void sc_columns_selector(sc_row *row, sc_selector selector) {
    sc_selector_add_json(row->json, "", selector);
    if (selector.scope < SC_SCOPE_DEVICE)
        sc_row_text(row, NULL, "scope", sc_scope_names[selector.scope]);
    for (sc_scope level = SC_SCOPE_DEVICE; level <= selector.scope; level++)
        sc_row_text(row, NULL, level_headings[level], say_level(row->json.arena, selector, level));
}

void sc_columns_pairing(sc_row *row, const sc_pairing *pairing) {
    sc_arena *arena = row->json.arena;
    if (pairing->side[0].scope < SC_SCOPE_DEVICE) {
        sc_columns_selector(row, pairing->side[0]);
        return;
    }
    for (int side = 0; side < 2; side++)
        if (pairing->has[side])
            sc_selector_add_json(row->json, side ? "candidate_" : "reference_", pairing->side[side]);
    for (sc_scope level = SC_SCOPE_DEVICE; level <= pairing->side[0].scope; level++) {
        const char *before = pairing->has[0] ? say_level(arena, pairing->side[0], level) : "-";
        const char *after = pairing->has[1] ? say_level(arena, pairing->side[1], level) : "-";
        sc_row_text(row, NULL, level_headings[level],
                    sc_equal(before, after) ? after : sc_format(arena, "%s -> %s", before, after));
    }
    sc_row_text(row, "match", "match", pairing->match);
}

void sc_columns_pool(sc_row *row, sc_pool pool, bool has_id, bool is_shown) {
    sc_row *to = is_shown ? row : &(sc_row){row->json, .is_hidden = true};
    sc_columns_selector(to, (sc_selector){has_id ? SC_SCOPE_POOL : SC_SCOPE_DEVICE, pool});
    if (!has_id)
        sc_json_add_null(row->json, "pool_id");
}

typedef struct {
    bool has[2];
    bool names_both; /* or else the second goes by the bare key, and the first shows only in the change */
} sides;

/* `values` has, for each side, a figure for each key. */
static void add_figures(sc_row *row, const char *const *keys, size_t count, const int64_t *const *values, sides which) {
    const char *const prefixes[] = {"reference_", which.names_both ? "candidate_" : "", "delta_"};
    const bool has[] = {which.has[0] && which.names_both, which.has[1], which.has[0] && which.has[1]};
    for (size_t part = 0; part < SC_COUNT(prefixes); part++)
        for (size_t i = 0; has[part] && i < count; i++)
            sc_json_add_int(row->json, sc_format(row->json.arena, "%s%s", prefixes[part], keys[i]),
                            part < 2 ? values[part][i] : values[1][i] - values[0][i]);
}

static void show_figure(sc_row *row, const char *heading, int64_t before, int64_t after, sides which, sc_unit unit) {
    sc_arena *arena = row->json.arena;
    if (row->is_hidden || !(which.has[1] || (which.has[0] && which.names_both)))
        return;
    bool has_both = which.has[0] && which.has[1], differs = !has_both || before != after;
    const char *text = which.has[1] ? sc_say_integer(arena, after, unit) : "-";
    if (differs && which.names_both)
        text = sc_format(arena, "%s -> %s", which.has[0] ? sc_say_integer(arena, before, unit) : "-", text);
    if (differs && has_both && unit == SC_UNIT_BYTES)
        text = sc_format(arena, "%s (%s)", text, sc_say_change(arena, after - before));
    sc_row_text(row, NULL, heading, text);
}

void sc_columns_sides(sc_row *row, const char *key, const char *heading, const int64_t *values, sc_unit unit) {
    sides both = {{true, true}, true};
    add_figures(row, &key, 1, (const int64_t *[]){&values[0], &values[1]}, both);
    if (heading)
        show_figure(row, heading, values[0], values[1], both, unit);
}

static void add_device_use(sc_memory_analysis *a, sc_row *row, const int64_t *used, const sc_usage *usage,
                           sides which) {
    const int64_t before[] = {used[0], used[0] - usage[0].of[SC_RESERVED_BYTES]};
    const int64_t after[] = {used[1], used[1] - usage[1].of[SC_RESERVED_BYTES]};
    which = (sides){{used[0] >= 0, used[1] >= 0}, which.names_both};
    add_figures(row, (const char *[]){"used_bytes", "residual_bytes"}, 2, (const int64_t *[]){before, after}, which);
    show_figure(row, ">used", before[0], after[0], which, SC_UNIT_BYTES);
    show_figure(row, ">residual", before[1], after[1], which, SC_UNIT_BYTES);
    if (which.has[0] || which.has[1])
        sc_analysis_limit(a->out, "The residual is what the GPU uses beyond this allocator: the CUDA context, "
                                  "libraries such as NCCL, and other processes.");
}

static sc_row *add_row(sc_memory_analysis *a, sc_memory_table first, const sc_pairing *pairing,
                       const sc_memory_point *before, const sc_memory_point *after, sides which, bool *changed) {
    static const struct {
        const char *heading;
        sc_usage_metric metric;
    } shown[] = {{">reserved", SC_RESERVED_BYTES},
                 {">allocated", SC_ALLOCATED_BYTES},
                 {">inactive", SC_INACTIVE_BYTES},
                 {">requested", SC_REQUESTED_BYTES}};
    sc_scope scope = pairing->side[0].scope;
    const sc_usage usage[] = {sc_pairing_usage(pairing, 0, before), sc_pairing_usage(pairing, 1, after)};
    sc_row *row =
        sc_memory_scope_row(a, first, scope, usage[0].of[SC_RESERVED_BYTES] || usage[1].of[SC_RESERVED_BYTES]);
    *changed = memcmp(&usage[0], &usage[1], sizeof *usage) != 0;
    if (which.names_both)
        sc_columns_pairing(row, pairing);
    else
        sc_columns_selector(row, pairing->side[1]);
    add_figures(row, sc_usage_names, SC_USAGE_METRICS, (const int64_t *[]){usage[0].of, usage[1].of}, which);
    if (scope == SC_SCOPE_DEVICE) {
        const int64_t used[] = {sc_pairing_used_bytes(pairing, 0, before), sc_pairing_used_bytes(pairing, 1, after)};
        add_device_use(a, row, used, usage, which);
        *changed |= used[0] != used[1];
    }
    /* People get the first of a device, all of the whole allocator, and otherwise all but the last. */
    size_t count =
        scope == SC_SCOPE_DEVICE ? 1 : SC_COUNT(shown) - (first != SC_TABLE_SCOPES || scope > SC_SCOPE_DEVICE);
    for (size_t i = 0; i < count; i++)
        show_figure(row, shown[i].heading, usage[0].of[shown[i].metric], usage[1].of[shown[i].metric], which,
                    SC_UNIT_BYTES);
    return row;
}

sc_row *sc_columns_usage_row(sc_memory_analysis *a, sc_memory_table first, sc_selector selector,
                             const sc_memory_point *before, const sc_memory_point *point, bool *changed) {
    sc_pairing same = {{selector, selector}, {before != NULL, true}};
    return add_row(a, first, &same, before, point, (sides){{before != NULL, true}}, changed);
}

sc_row *sc_columns_compared_row(sc_memory_analysis *a, const sc_pairing *pairing, sc_memory_point *const *points,
                                bool *changed) {
    return add_row(a, SC_TABLE_SCOPES, pairing, points[0], points[1], (sides){{true, true}, true}, changed);
}
