/* Every point of a run, and the change from the one before. */
#include "memory/analysis/parts.h"

void sc_timeline_add_rows(sc_memory_analysis *a, const sc_memory_run *run, size_t from, size_t to) {
    sc_selectors seen[SC_SCOPE_STREAM + 1] = {0}; /* a pool that has gone stays, as zeros */
    for (size_t i = from; i <= to; i++) {
        a->tags.point = run->is_pickle ? NULL : run->points[i].label;
        const sc_memory_point *before = i > from ? &run->points[i - 1] : NULL;
        for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM; scope++) {
            sc_memory_point_list(a->arena, &run->points[i], scope, &seen[scope]);
            SC_EACH (selector, &seen[scope].all) {
                bool changed;
                sc_row *row = sc_columns_usage_row(a, SC_TABLE_SCOPES, *selector, before, &run->points[i], &changed);
                sc_memory_add_changed(a, row, changed || !before);
            }
        }
    }
    a->tags.point = NULL;
}

/* Every point has a row for each pool and stream that was seen so far. */
static sc_status check_room(sc_memory_analysis *a, const sc_memory_run *run) {
    sc_selectors seen[SC_SCOPE_STREAM + 1] = {0};
    sc_status status = SC_OK;
    for (size_t i = 0, rows = 0; i < run->count && status == SC_OK; i++) {
        for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM; scope++) {
            sc_memory_point_list(a->arena, &run->points[i], scope, &seen[scope]);
            rows += seen[scope].all.count;
        }
        status = sc_memory_check_room(a, run, rows);
    }
    return status;
}

void sc_timeline_plot(sc_memory_analysis *a, const sc_memory_run *run) {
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
    sc_document_plot(a->result.document, &plot);
}

static void add_verdict(sc_memory_analysis *a, const sc_memory_run *run) {
    int64_t first = 0, last = 0, most = -1;
    const char *fullest = NULL;
    for (size_t i = 0; i < run->count; i++) {
        last = sc_usage_sum(&run->points[i].observations, (sc_selector){SC_SCOPE_ALL}).of[SC_ALLOCATED_BYTES];
        first = i ? first : last;
        fullest = last > most ? run->points[i].label : fullest;
        most = last > most ? last : most;
    }
    sc_result_verdict(
        a->result, SC_TONE_NEUTRAL,
        sc_format(a->arena,
                  "Allocated memory is highest at \"%s\", with %s. From the first point to the last it changes by %s.",
                  fullest, sc_say_bytes(a->arena, (double)most), sc_say_change(a->arena, last - first)));
}

static sc_status attribute_interval(sc_memory_analysis *a, sc_memory_run *run, size_t to) {
    a->tags.point = run->points[to].label;
    sc_status status = sc_memory_check_room(a, run, 0);
    if (status == SC_OK && a->request.stacks)
        status = sc_attribute_stacks(a, &run->points[to - 1], &run->points[to], NULL);
    if (status == SC_OK && a->request.events)
        status = sc_attribute_events(a, run, to - 1, to);
    a->tags.point = NULL;
    return status;
}

sc_status sc_analyse_timeline(sc_memory_analysis *a) {
    sc_memory_run run;
    sc_status status = sc_memory_open(a, "bundle", &a->request.bundle, &run);
    if (status != SC_OK || (status = check_room(a, &run)) != SC_OK)
        return status;
    sc_timeline_add_rows(a, &run, 0, run.count - 1);
    if (run.is_pickle) {
        if (a->request.stacks || a->request.events || a->request.lifetimes)
            return sc_fail(
                a->err, SC_ERR_USAGE,
                "%s is one snapshot, and attribution needs a bundle's points; see `stepscope memory summary`",
                run.bundle->origin);
        sc_peak_describe(a, run.points->state);
        return SC_OK;
    }
    add_verdict(a, &run);
    sc_timeline_plot(a, &run);
    sc_analysis_limit(a->out, "Memory is sampled at the points only, and may be higher between them.");
    for (size_t i = 1; i < run.count && status == SC_OK; i++)
        status = attribute_interval(a, &run, i);
    return status == SC_OK && a->request.lifetimes ? sc_attribute_lifetimes(a, &run, 0, run.count - 1) : status;
}
