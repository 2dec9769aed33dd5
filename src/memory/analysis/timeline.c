/* Every point of a run, and the change from the one before. */
#include "memory/analysis/parts.h"

static bool add_device_memory(sc_analysis *a, sc_json row, const sc_memory_point *before, const sc_memory_point *point,
                              int64_t device, const sc_usage *usage, const sc_usage *change) {
    int64_t used = sc_memory_point_used_bytes(a->arena, point, device);
    int64_t was = before ? sc_memory_point_used_bytes(a->arena, before, device) : -1;
    if (used >= 0) {
        sc_json_add_int(row, "used_bytes", used);
        sc_json_add_int(row, "residual_bytes", used - usage->of[SC_RESERVED_BYTES]);
        sc_analysis_limit(a, SC_RESIDUAL_LIMIT);
    }
    if (used >= 0 && was >= 0) {
        sc_json_add_int(row, "delta_used_bytes", used - was);
        sc_json_add_int(row, "delta_residual_bytes", used - was - change->of[SC_RESERVED_BYTES]);
    }
    return used != was;
}

static void add_row(sc_analysis *a, const sc_memory_point *before, const sc_memory_point *point, sc_selector selector) {
    sc_json row = sc_analysis_row(a, sc_scope_tables[selector.scope]);
    sc_selector_add_json(row, "", selector);
    sc_usage usage = sc_usage_sum(&point->observations, selector), change = {0};
    sc_usage_add_json(row, "", &usage);
    if (before) {
        sc_usage was = sc_usage_sum(&before->observations, selector);
        change = sc_usage_change(&was, &usage);
        sc_usage_add_json(row, "delta_", &change);
    }
    bool changed = !before || !sc_usage_is_zero(&change);
    if (selector.scope == SC_SCOPE_DEVICE)
        changed |= add_device_memory(a, row, before, point, selector.pool.device, &usage, &change);
    sc_json_add_bool(row, "changed", changed);
}

void sc_timeline_add_rows(sc_analysis *a, const sc_memory_run *run, size_t from, size_t to) {
    sc_selectors seen[SC_SCOPE_STREAM + 1] = {0}; /* a pool that has gone stays, as zeros */
    for (size_t i = from; i <= to; i++) {
        sc_json tags = run->is_pickle ? a->tags : sc_analysis_tag(a, "point", run->points[i].label);
        for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM; scope++) {
            sc_point_list(a->arena, &run->points[i], scope, &seen[scope]);
            SC_EACH (selector, &seen[scope])
                add_row(a, i > from ? &run->points[i - 1] : NULL, &run->points[i], *selector);
        }
        a->tags = tags;
    }
}

/* Every point has a row for each pool and stream that was seen so far. */
static sc_status check_room(sc_analysis *a, const sc_memory_run *run) {
    sc_selectors seen[SC_SCOPE_STREAM + 1] = {0};
    sc_status status = SC_OK;
    for (size_t i = 0, rows = 0; i < run->count && status == SC_OK; i++) {
        for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM; scope++) {
            sc_point_list(a->arena, &run->points[i], scope, &seen[scope]);
            rows += seen[scope].count;
        }
        status = sc_analysis_check_room(a, run, rows);
    }
    return status;
}

void sc_timeline_plot(sc_analysis *a, const sc_memory_run *run) {
    static const struct {
        const char *name;
        sc_scope scope;
        sc_usage_metric metric;
    } lines[] = {
        {"reserved", SC_SCOPE_ALL, SC_RESERVED_BYTES},
        {"allocated", SC_SCOPE_ALL, SC_ALLOCATED_BYTES},
        {"reserved by private pools", SC_SCOPE_PRIVATE, SC_RESERVED_BYTES},
    };
    sc_plot plot = {"Memory at each point", "point", "MiB"};
    double *x = SC_NEW_ARRAY(a->arena, double, run->count);
    for (size_t line = 0; line < SC_COUNT(lines); line++) {
        double *y = SC_NEW_ARRAY(a->arena, double, run->count), sum = 0;
        for (size_t i = 0; i < run->count; i++) {
            x[i] = (double)i;
            sum += y[i] = (double)sc_usage_sum(&run->points[i].observations, (sc_selector){lines[line].scope})
                              .of[lines[line].metric] /
                          (1 << 20);
        }
        if (sum > 0 || lines[line].scope == SC_SCOPE_ALL)
            *SC_PUSH(a->arena, &plot.series) = (sc_series){lines[line].name, x, y, run->count};
    }
    sc_document_plot(a->document, &plot);
}

static void add_verdict(sc_analysis *a, const sc_memory_run *run) {
    int64_t first = 0, last = 0, most = -1;
    const char *fullest = NULL;
    for (size_t i = 0; i < run->count; i++) {
        last = sc_usage_sum(&run->points[i].observations, (sc_selector){SC_SCOPE_ALL}).of[SC_ALLOCATED_BYTES];
        first = i ? first : last;
        fullest = last > most ? run->points[i].label : fullest;
        most = last > most ? last : most;
    }
    sc_document_verdict(
        a->document, SC_TONE_NEUTRAL,
        sc_format(a->arena,
                  "Allocated memory is highest at \"%s\", with %s. From the first point to the last it changes by %s.",
                  fullest, sc_say_bytes(a->arena, (double)most), sc_say_change(a->arena, last - first)));
}

static sc_status attribute_interval(sc_analysis *a, sc_memory_run *run, size_t to) {
    sc_json tags = sc_analysis_tag(a, "point", run->points[to].label);
    sc_status status = sc_analysis_check_room(a, run, 0);
    if (status == SC_OK && sc_analysis_wants(a, "stacks"))
        status = sc_attribute_stacks(a, &run->points[to - 1], &run->points[to], NULL);
    if (status == SC_OK && sc_analysis_wants(a, "events"))
        status = sc_attribute_events(a, run, to - 1, to);
    a->tags = tags;
    return status;
}

sc_status sc_analyse_timeline(sc_analysis *a) {
    sc_memory_run run;
    sc_status status = sc_analysis_open(a, "bundle", &run);
    if (status != SC_OK || (status = check_room(a, &run)) != SC_OK)
        return status;
    sc_timeline_add_rows(a, &run, 0, run.count - 1);
    if (run.is_pickle) {
        if (sc_analysis_wants(a, "stacks") || sc_analysis_wants(a, "events") || sc_analysis_wants(a, "lifetimes"))
            return sc_fail(
                a->err, SC_ERR_USAGE,
                "%s is one snapshot, and attribution needs a bundle's points; see `stepscope memory summary`",
                run.bundle->origin);
        sc_history_describe(a, run.points->state);
        return SC_OK;
    }
    add_verdict(a, &run);
    sc_timeline_plot(a, &run);
    sc_analysis_limit(a, "Memory is sampled at the points only, and may be higher between them.");
    for (size_t i = 1; i < run.count && status == SC_OK; i++)
        status = attribute_interval(a, &run, i);
    return status == SC_OK && sc_analysis_wants(a, "lifetimes") ? sc_attribute_lifetimes(a, &run, 0, run.count - 1)
                                                                : status;
}
