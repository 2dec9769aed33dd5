/* A report's CSV files. Their rows are cut from its JSON, so the two cannot disagree. */
#include "base/text.h"
#include "bundle/report.h"
#include "tensors/compare/analysis.h"

/* `keys` are paths; "a.b" becomes the column "a_b". */
static void copy_columns(sc_json row, yyjson_val *from, const sc_strings *keys) {
    SC_EACH (key, keys) {
        char *column = sc_copy(row.arena, *key);
        for (char *at = column; *at; at++)
            *at = *at == '.' ? '_' : *at;
        sc_json_add_read(row, column, sc_json_get(from, *key));
    }
}

/* The members that are not objects. */
static void copy_flat(sc_json row, yyjson_val *from) {
    size_t i, n;
    yyjson_val *key, *value;
    yyjson_obj_foreach (from, i, n, key, value)
        if (!yyjson_is_obj(value) && !yyjson_equals_str(key, "reference") && !yyjson_equals_str(key, "candidate"))
            sc_json_add_read(row, yyjson_get_str(key), value);
}

static void add_compared(sc_json rows, yyjson_val *point, yyjson_val *rank) {
    sc_strings labels = sc_split(rows.arena, "reference_point candidate_point", ' ');
    sc_strings sides = sc_split(rows.arena,
                                "reference.shape candidate.shape reference.dtype candidate.dtype reference.payload "
                                "candidate.payload reference.sha256 candidate.sha256",
                                ' ');
    yyjson_val *observations = sc_json_get(point, "observation_comparisons"), *observation;
    size_t i, n;
    yyjson_arr_foreach (observations, i, n, observation) {
        sc_json row = sc_json_add_object(rows, NULL);
        if (rank)
            sc_json_add_read(row, "rank", rank);
        copy_columns(row, point, &labels);
        copy_flat(row, observation);
        copy_columns(row, observation, &sides);
    }
}

static void add_run(sc_json rows, yyjson_val *run) {
    yyjson_val *points = sc_json_get(run, "point_comparisons"), *point;
    size_t i, n;
    yyjson_arr_foreach (points, i, n, point)
        add_compared(rows, point, sc_json_get(run, "rank"));
}

static void add_summarised(sc_json rows, yyjson_val *points) {
    sc_strings keys = sc_split(rows.arena,
                               "name invocation_index shape dtype nbytes payload sha256 summary.numel "
                               "summary.finite_count summary.nan_count summary.pos_inf_count summary.neg_inf_count "
                               "summary.zero_count summary.minimum summary.maximum summary.mean summary.std "
                               "summary.l2_norm",
                               ' ');
    size_t i, n, j, m;
    yyjson_val *point, *observation;
    yyjson_arr_foreach (points, i, n, point) {
        yyjson_val *observations = sc_json_get(point, "observations");
        yyjson_arr_foreach (observations, j, m, observation) {
            sc_json row = sc_json_add_object(rows, NULL);
            sc_json_add_read(row, "point", sc_json_get(point, "label"));
            copy_columns(row, observation, &keys);
        }
    }
}

sc_status sc_tensor_report_write(const sc_tensor_report *report, const char *folder, bool overwrite,
                                 sc_strings *written, sc_error *err) {
    sc_json tables = sc_json_new(report->json.arena);
    yyjson_val *json = sc_json_freeze(report->json), *ranks = sc_json_get(json, "rank_comparisons"), *rank;
    sc_json observations = sc_json_add_array(tables, "observations");
    sc_json rank_rows = sc_json_add_array(tables, "rank_comparisons");
    sc_json_add_read(tables, "rank_points", sc_json_get(json, "rank_points"));
    add_summarised(observations, sc_json_get(json, "points"));
    add_compared(observations, json, NULL);
    add_run(observations, json);
    sc_strings keys = sc_split(tables.arena,
                               "rank status conclusive matched_count mismatched_count inconclusive_count "
                               "reference_only_points candidate_only_points verdict",
                               ' ');
    size_t i, n;
    yyjson_arr_foreach (ranks, i, n, rank) {
        copy_columns(sc_json_add_object(rank_rows, NULL), rank, &keys);
        add_run(observations, rank);
    }
    return sc_report_write(report->json, report->document, sc_json_freeze(tables), folder, overwrite, written, err);
}
