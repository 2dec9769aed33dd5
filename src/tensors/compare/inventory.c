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

static void count_point(sc_arena *arena, totals *sum, const sc_tensor_point *point, const char *of_rank) {
    SC_EACH (observation, &point->observations) {
        double nans = (double)observation->summary.nan_count;
        double infinities = (double)(observation->summary.pos_inf_count + observation->summary.neg_inf_count);
        sum->observations++;
        sum->full += observation->has_payload;
        sum->bytes += (double)sc_tensor_bytes(&observation->tensor);
        sum->nans += nans;
        sum->infinities += infinities;
        if (!(nans > 0 && !sum->first_nan) && !(infinities > 0 && !sum->first_infinity))
            continue;
        const char *place =
            sc_format(arena, "\"%s\"%s%s", sc_tensor_observation_say(arena, observation),
                      point->bundle->manifest ? sc_format(arena, " at point \"%s\"", point->label) : "", of_rank);
        sum->first_nan = nans > 0 && !sum->first_nan ? place : sum->first_nan;
        sum->first_infinity = infinities > 0 && !sum->first_infinity ? place : sum->first_infinity;
    }
}

static void add_totals(sc_row *row, const totals *sum) {
    sc_row_number(row, "observation_count", ">tensors", (int64_t)sum->observations, SC_UNIT_COUNT);
    sc_row_number(row, "full_payload_count", ">in full", (int64_t)sum->full, SC_UNIT_COUNT);
    sc_row_number(row, "summary_payload_count", NULL, (int64_t)(sum->observations - sum->full), SC_UNIT_COUNT);
    sc_row_number(row, "total_bytes", ">size", (int64_t)fmin(sum->bytes, 0x1p62), SC_UNIT_BYTES);
    sc_row_number(row, "nan_count", ">NaN", (int64_t)fmin(sum->nans, 0x1p62), SC_UNIT_COUNT);
    sc_row_number(row, "inf_count", ">infinite", (int64_t)fmin(sum->infinities, 0x1p62), SC_UNIT_COUNT);
}

/* An infinity is often meant, as in an attention mask, so only a NaN is bad news. */
static void give_verdict(sc_tensor_analysis *a, const char *whole, const totals *sum) {
    sc_text text = {.arena = a->arena};
    sc_text_format(&text, "%s%s, %s.", whole, sc_say_several(a->arena, sum->observations, "tensor"),
                   sc_say_bytes(a->arena, sum->bytes));
    if (sum->first_nan)
        sc_text_format(&text, " The first NaN is in %s.", sum->first_nan);
    if (sum->first_infinity)
        sc_text_format(&text, " The first infinity is in %s.", sum->first_infinity);
    if (sum->observations && !sum->first_nan && !sum->first_infinity)
        sc_text_add(&text, " Every value is finite.");
    sc_result_verdict(a->result, sum->first_nan ? SC_TONE_BAD : SC_TONE_NEUTRAL, sc_text_string(&text));
}

static void add_point(sc_row *row, const sc_tensor_point *point) {
    totals sum = {0};
    count_point(row->json.arena, &sum, point, "");
    sc_json_add_read(row->json, "replay_index", point->replay_index);
    add_totals(row, &sum);
}

static sc_status measure(sc_tensor_analysis *a, sc_point_reader *reader, sc_tensor_observation *observation) {
    sc_tensor_stream stream;
    sc_tensor_summary_add(&observation->summary, observation->tensor.dtype, NULL, 0);
    observation->has_summary = true;
    sc_status status = sc_stream_open(a->arena, reader, observation, &stream, a->err);
    while (status == SC_OK && stream.left) {
        const void *data;
        size_t count;
        if ((status = sc_stream_next(&stream, &data, &count, a->err)) == SC_OK)
            sc_tensor_summary_add(&observation->summary, observation->tensor.dtype, data, count);
    }
    return status;
}

static void show_statistic(sc_row *row, const char *heading, double value) {
    sc_row_text(row, NULL, heading, isfinite(value) ? sc_format(row->json.arena, "%.4g", value) : "-");
}

static void add_tensor_row(sc_tensor_analysis *a, const sc_tensor_point *point,
                           const sc_tensor_observation *observation) {
    const sc_tensor *tensor = &observation->tensor;
    const sc_tensor_summary *summary = &observation->summary;
    sc_row *row = sc_table_row(&a->tables[SC_TENSOR_TABLE]);
    row->is_urgent = summary->nan_count;
    sc_row_text(row, "point", point->bundle->points.count > 1 ? "point" : NULL, point->label);
    sc_row_text(row, "name", NULL, observation->name);
    sc_row_number(row, "invocation_index", NULL, observation->invocation_index, SC_UNIT_INDEX);
    sc_row_text(row, NULL, "tensor", sc_tensor_observation_say(a->arena, observation));
    sc_describe_integers(row->json, "shape", tensor->shape, tensor->dimensions);
    sc_row_text(row, "dtype", "dtype", observation->dtype);
    sc_row_text(row, NULL, "shape", sc_say_integers(a->arena, tensor->shape, tensor->dimensions));
    sc_row_number(row, "nbytes", NULL, (int64_t)sc_tensor_bytes(tensor), SC_UNIT_BYTES);
    sc_row_text(row, "payload", NULL, observation->payload);
    sc_row_text(row, "sha256", NULL, observation->sha256);
    sc_describe_summary(row->json, "summary_", summary);
    show_statistic(row, ">min", summary->minimum);
    show_statistic(row, ">max", summary->maximum);
    show_statistic(row, ">mean", summary->mean);
    show_statistic(row, ">std", summary->std);
    sc_row_number(row, NULL, ">NaN", (int64_t)summary->nan_count, SC_UNIT_COUNT);
    sc_row_number(row, NULL, ">infinite", (int64_t)(summary->pos_inf_count + summary->neg_inf_count), SC_UNIT_COUNT);
}

sc_status sc_tensor_analyse_summary(sc_tensor_analysis *a) {
    sc_tensor_run run;
    sc_status status = sc_tensor_analysis_open(a, "bundle", &a->request.bundle, &run);
    if (status != SC_OK)
        return status;
    sc_point_reader reader = {a->arena, run.points, a->observer};
    for (size_t i = 0; run.is_checkpoint && i < run.points->observations.count; i++)
        if ((status = measure(a, &reader, &run.points->observations.items[i])) != SC_OK)
            return status;
    totals sum = {0};
    for (size_t i = 0; i < run.count; i++)
        count_point(a->arena, &sum, &run.points[i], "");
    give_verdict(a, run.is_checkpoint ? "" : sc_format(a->arena, "%s, ", sc_say_several(a->arena, run.count, "point")),
                 &sum);
    add_totals(&(sc_row){a->result.json, .is_hidden = true}, &sum);
    sc_result_text(a->result, NULL, "Source", run.bundle->origin);
    if (run.is_checkpoint)
        a->tables[SC_POINT_TABLE].title = NULL;
    else
        sc_result_say(a->result, "Run", "%s (%s)", run.bundle->name,
                      run.bundle->execution ? run.bundle->execution : "execution not recorded");
    sc_json labels = sc_json_add_array(a->result.json, "point_labels");
    sc_table_start(&a->tables[SC_POINT_TABLE]);
    for (const sc_tensor_point *point = run.points; point < run.points + run.count; point++) {
        sc_row *row = sc_table_row(&a->tables[SC_POINT_TABLE]);
        sc_row_number(row, "index", NULL, point->index, SC_UNIT_INDEX);
        sc_row_text(row, "label", "point", point->label);
        sc_json_add_string(labels, NULL, point->label);
        add_point(row, point);
        sc_json observations = sc_json_add_array(row->json, "observations");
        SC_EACH (observation, &point->observations) {
            sc_tensor_observation_add_json(observations, NULL, observation);
            add_tensor_row(a, point, observation);
        }
    }
    return SC_OK;
}

sc_status sc_tensor_analyse_group(sc_tensor_analysis *a) {
    sc_tensor_group group;
    sc_status status = sc_tensor_analysis_open_group(a, &a->request.group, &group);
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
                 sc_format(a->arena, "%s, %s, ", sc_say_several(a->arena, group.bundles.members.count, "rank"),
                           sc_say_several(a->arena, longest, "point")),
                 &sum);
    sc_result_text(a->result, NULL, "Source", group.bundles.origin);
    sc_json_add_string(a->result.json, "name", group.bundles.longest->name);
    sc_bundle_group_add_json(a->result.json, &group.bundles);
    sc_table_start(&a->tables[SC_RANK_POINT_TABLE]);
    for (const sc_tensor_run *run = group.runs; run < end; run++)
        for (size_t i = 0; i < run->count; i++) {
            sc_row *row = sc_table_row(&a->tables[SC_RANK_POINT_TABLE]);
            sc_row_number(row, "rank", ">rank", run->bundle->rank, SC_UNIT_INDEX);
            sc_row_number(row, "point_index", NULL, (int64_t)i, SC_UNIT_INDEX);
            sc_row_text(row, "point_label", "point", run->points[i].label);
            add_point(row, &run->points[i]);
        }
    return SC_OK;
}
