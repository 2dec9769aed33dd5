/* What a run or a group holds, and where its first NaN or infinity is. */
#include <inttypes.h>
#include <math.h>

#include "tensors/compare/parts.h"
#include "tensors/kernels/describe.h"
#include "tensors/stream.h"

typedef struct {
    size_t observations, full;
    double bytes, nans, infinities; /* a record may claim sizes whose sum no integer holds */
    /* The first observation with a NaN, and the first with an infinity. */
    const char *first_nan, *first_infinity;
} totals;

static double count_infinities(yyjson_val *record) {
    return sc_json_number(record, "summary.pos_inf_count", 0) + sc_json_number(record, "summary.neg_inf_count", 0);
}

static void count_point(sc_arena *arena, totals *sum, const sc_tensor_point *point, const char *of_rank) {
    SC_EACH (observation, &point->observations) {
        double nans = sc_json_number(observation->record, "summary.nan_count", 0);
        double infinities = count_infinities(observation->record);
        sum->observations++;
        sum->full += observation->has_payload;
        sum->bytes += (double)sc_tensor_bytes(&observation->tensor);
        sum->nans += nans;
        sum->infinities += infinities;
        if (!(nans > 0 && !sum->first_nan) && !(infinities > 0 && !sum->first_infinity))
            continue;
        const char *place = sc_format(arena, "\"%s\"%s%s", sc_tensor_observation_say(arena, observation),
                                      point->record ? sc_format(arena, " at point \"%s\"", point->label) : "", of_rank);
        sum->first_nan = nans > 0 && !sum->first_nan ? place : sum->first_nan;
        sum->first_infinity = infinities > 0 && !sum->first_infinity ? place : sum->first_infinity;
    }
}

static void add_totals(sc_json to, const totals *sum) {
    sc_json_add_int(to, "observation_count", (int64_t)sum->observations);
    sc_json_add_int(to, "full_payload_count", (int64_t)sum->full);
    sc_json_add_int(to, "summary_payload_count", (int64_t)(sum->observations - sum->full));
    sc_json_add_int(to, "total_bytes", (int64_t)fmin(sum->bytes, 0x1p62));
    sc_json_add_int(to, "nan_count", (int64_t)fmin(sum->nans, 0x1p62));
    sc_json_add_int(to, "inf_count", (int64_t)fmin(sum->infinities, 0x1p62));
}

/* An infinity is often meant, as in an attention mask, so only a NaN is bad news. */
static void give_verdict(sc_tensor_analysis *a, const char *whole, const totals *sum) {
    sc_text text = {.arena = a->arena};
    sc_text_format(&text, "%s%s, %s.", whole, sc_tensor_say_count(a->arena, sum->observations, "tensor"),
                   sc_say_bytes(a->arena, sum->bytes));
    if (sum->first_nan)
        sc_text_format(&text, " The first NaN is in %s.", sum->first_nan);
    if (sum->first_infinity)
        sc_text_format(&text, " The first infinity is in %s.", sum->first_infinity);
    if (sum->observations && !sum->first_nan && !sum->first_infinity)
        sc_text_add(&text, " Every value is finite.");
    sc_json_add_string(a->json, "verdict", sc_text_string(&text));
    sc_document_verdict(a->document, sum->first_nan ? SC_TONE_BAD : SC_TONE_NEUTRAL, sc_text_string(&text));
}

/* Adds the point's totals to `to`, and its row to the table. */
static void add_point(sc_tensor_analysis *a, sc_json to, sc_strings *table, const sc_tensor_point *point) {
    totals sum = {0};
    count_point(a->arena, &sum, point, "");
    sc_json_add_read(to, "replay_index", sc_json_get(point->record, "replay_index"));
    add_totals(to, &sum);
    const char *cells[] = {
        sc_format(a->arena, "%" PRId64, point->bundle->rank),
        point->label,
        sc_say_number(a->arena, (double)sum.observations),
        sc_say_number(a->arena, (double)sum.full),
        sc_say_bytes(a->arena, sum.bytes),
        sc_say_number(a->arena, sum.nans),
        sc_say_number(a->arena, sum.infinities),
    };
    for (size_t i = 0; i < SC_COUNT(cells); i++)
        *SC_PUSH(a->arena, table) = cells[i];
}

static void show_points(sc_tensor_analysis *a, const sc_strings *table, bool with_rank) {
    const char *headings[] = {
        with_rank ? ">rank" : NULL, "point", ">tensors", ">in full", ">size", ">NaN", ">infinite"};
    sc_tensor_show_table(a, "Points", headings, SC_COUNT(headings), table, table);
}

static sc_status measure(sc_tensor_analysis *a, sc_point_reader *reader, sc_tensor_observation *observation) {
    sc_tensor_stream stream;
    sc_tensor_summary summary = {0};
    sc_tensor_summary_add(&summary, observation->tensor.dtype, NULL, 0);
    sc_status status = sc_stream_open(a->arena, reader, observation, &stream, a->err);
    while (status == SC_OK && stream.left) {
        const void *data;
        size_t count;
        if ((status = sc_stream_next(&stream, &data, &count, a->err)) == SC_OK)
            sc_tensor_summary_add(&summary, observation->tensor.dtype, data, count);
    }
    sc_json record = {a->arena, a->json.doc, yyjson_val_mut_copy(a->json.doc, observation->record)};
    sc_describe_summary(sc_json_add_object(record, "summary"), &summary);
    observation->record = sc_json_freeze(record);
    return status;
}

static const char *say_statistic(sc_arena *arena, yyjson_val *record, const char *path) {
    double value = sc_json_number(record, path, NAN);
    return isnan(value) ? NULL : sc_format(arena, "%.4g", value);
}

static void add_tensor_row(sc_arena *arena, sc_strings *table, const sc_tensor_point *point,
                           const sc_tensor_observation *observation) {
    yyjson_val *record = observation->record;
    const char *cells[] = {
        point->label,
        sc_tensor_observation_say(arena, observation),
        sc_json_string(record, "dtype", NULL),
        sc_say_integers(arena, observation->tensor.shape, observation->tensor.dimensions),
        say_statistic(arena, record, "summary.minimum"),
        say_statistic(arena, record, "summary.maximum"),
        say_statistic(arena, record, "summary.mean"),
        say_statistic(arena, record, "summary.std"),
        sc_say_number(arena, sc_json_number(record, "summary.nan_count", 0)),
        sc_say_number(arena, count_infinities(record)),
    };
    for (size_t i = 0; i < SC_COUNT(cells); i++)
        *SC_PUSH(arena, table) = cells[i];
}

/* In the terminal, the tensors with a NaN come first. */
static void show_tensors(sc_tensor_analysis *a, const sc_tensor_run *run) {
    const char *headings[] = {run->count > 1 ? "point" : NULL,
                              "tensor",
                              "dtype",
                              "shape",
                              ">min",
                              ">max",
                              ">mean",
                              ">std",
                              ">NaN",
                              ">infinite"};
    sc_strings all = {0}, shown = {0}, others = {0};
    for (const sc_tensor_point *point = run->points; point < run->points + run->count; point++)
        SC_EACH (observation, &point->observations) {
            add_tensor_row(a->arena, &all, point, observation);
            sc_strings *part = sc_json_int(observation->record, "summary.nan_count", 0) ? &shown : &others;
            for (size_t i = all.count - SC_COUNT(headings); i < all.count; i++)
                *SC_PUSH(a->arena, part) = all.items[i];
        }
    SC_EACH (cell, &others)
        *SC_PUSH(a->arena, &shown) = *cell;
    sc_tensor_show_table(a, "Tensors", headings, SC_COUNT(headings), &shown, &all);
}

sc_status sc_tensor_analyse_summary(sc_tensor_analysis *a) {
    sc_tensor_run run;
    sc_status status = sc_tensor_analysis_open(a, "bundle", &run);
    if (status != SC_OK)
        return status;
    sc_point_reader reader = {a->arena, run.points, a->observer};
    for (size_t i = 0; run.is_checkpoint && i < run.points->observations.count; i++)
        if ((status = measure(a, &reader, &run.points->observations.items[i])) != SC_OK)
            return status;
    totals sum = {0};
    for (size_t i = 0; i < run.count; i++)
        count_point(a->arena, &sum, &run.points[i], "");
    give_verdict(
        a, run.is_checkpoint ? "" : sc_format(a->arena, "%s, ", sc_tensor_say_count(a->arena, run.count, "point")),
        &sum);
    sc_tensor_run_describe(sc_json_add_object(a->json, "bundle"), &run);
    add_totals(a->json, &sum);
    sc_json labels = sc_json_add_array(a->json, "point_labels"), points = sc_json_add_array(a->json, "points");
    sc_strings table = {0};
    for (size_t i = 0; i < run.count; i++) {
        sc_json point = sc_json_add_object(points, NULL);
        sc_json_add_int(point, "index", sc_json_int(run.points[i].record, "index", 0));
        sc_json_add_string(point, "label", run.points[i].label);
        sc_json_add_string(labels, NULL, run.points[i].label);
        add_point(a, point, &table, &run.points[i]);
        sc_json observations = sc_json_add_array(point, "observations");
        SC_EACH (observation, &run.points[i].observations)
            sc_json_add_read(observations, NULL, observation->record);
    }
    sc_document_fact(a->document, "Source", run.bundle->origin);
    if (!run.is_checkpoint) {
        sc_document_fact(a->document, "Run",
                         sc_format(a->arena, "%s (%s)", run.bundle->name,
                                   sc_json_string(run.bundle->manifest, "execution", "execution not recorded")));
        show_points(a, &table, false);
    }
    show_tensors(a, &run);
    return SC_OK;
}

sc_status sc_tensor_analyse_group(sc_tensor_analysis *a) {
    sc_tensor_group group;
    sc_status status = sc_tensor_analysis_open_group(a, "group", &group);
    if (status != SC_OK)
        return status;
    const sc_tensor_run *end = group.runs + group.bundles.members.count;
    size_t longest = group.bundles.longest->points.count;
    totals sum = {0};
    for (size_t i = 0; i < longest; i++) /* point by point, so that "first" is first in time */
        for (const sc_tensor_run *run = group.runs; run < end; run++)
            if (i < run->count)
                count_point(a->arena, &sum, &run->points[i],
                            sc_format(a->arena, " of rank %" PRId64, run->bundle->rank));
    give_verdict(a,
                 sc_format(a->arena, "%s, %s, ", sc_tensor_say_count(a->arena, group.bundles.members.count, "rank"),
                           sc_tensor_say_count(a->arena, longest, "point")),
                 &sum);
    sc_json_add_string(a->json, "name", group.bundles.longest->name);
    sc_bundle_group_add_json(a->json, &group.bundles);
    sc_json rows = sc_json_add_array(a->json, "rank_points");
    sc_strings table = {0};
    for (const sc_tensor_run *run = group.runs; run < end; run++)
        for (size_t i = 0; i < run->count; i++) {
            sc_json row = sc_json_add_object(rows, NULL);
            sc_json_add_int(row, "rank", run->bundle->rank);
            sc_json_add_int(row, "point_index", (int64_t)i);
            sc_json_add_string(row, "point_label", run->points[i].label);
            add_point(a, row, &table, &run->points[i]);
        }
    sc_document_fact(a->document, "Source", group.origin);
    show_points(a, &table, true);
    return SC_OK;
}
