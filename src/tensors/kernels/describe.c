#include "tensors/kernels/describe.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

void sc_describe_number(sc_json to, const char *key, double value) {
    if (isfinite(value))
        sc_json_add_built(to, key, (sc_json){to.arena, to.doc, yyjson_mut_real(to.doc, value)});
    else
        sc_json_add_null(to, key);
}

void sc_describe_integers(sc_json to, const char *key, const int64_t *values, size_t count) {
    if (!values) {
        sc_json_add_null(to, key);
        return;
    }
    sc_json array = sc_json_add_array(to, key);
    for (size_t i = 0; i < count; i++)
        sc_json_add_int(array, NULL, values[i]);
}

/* A bool, an integer, a number, or one of the strings "nan", "inf" and "-inf". */
static void add_scalar(sc_json to, const char *key, sc_scalar scalar) {
    double number = sc_scalar_number(scalar);
    if (scalar.dtype == SC_DTYPE_BOOL)
        sc_json_add_bool(to, key, number != 0);
    else if (scalar.dtype == SC_DTYPE_UINT64)
        sc_json_add_built(to, key,
                          (sc_json){to.arena, to.doc, yyjson_mut_uint(to.doc, (uint64_t)sc_scalar_integer(scalar))});
    else if (!sc_dtype_is_float(scalar.dtype))
        sc_json_add_int(to, key, (int64_t)sc_scalar_integer(scalar));
    else if (isfinite(number))
        sc_describe_number(to, key, number);
    else
        sc_json_add_string(to, key, isnan(number) ? "nan" : number > 0 ? "inf" : "-inf");
}

const sc_field sc_tensor_summary_fields[] = {
    {SC_FIELD_AS("numel", sc_tensor_summary, count), SC_OR(-1)},
    {SC_FIELD(sc_tensor_summary, finite_count), SC_OR(-1)},
    {SC_FIELD(sc_tensor_summary, nan_count), SC_OR(-1)},
    {SC_FIELD(sc_tensor_summary, pos_inf_count), SC_OR(-1)},
    {SC_FIELD(sc_tensor_summary, neg_inf_count), SC_OR(-1)},
    {SC_FIELD(sc_tensor_summary, zero_count)},
    {SC_FIELD(sc_tensor_summary, minimum)},
    {SC_FIELD(sc_tensor_summary, maximum)},
    {SC_FIELD(sc_tensor_summary, mean)},
    {SC_FIELD(sc_tensor_summary, std)},
    {SC_FIELD(sc_tensor_summary, l2_norm)},
    {0},
};

/* Not sc_fields_write, which rounds. */
void sc_describe_summary(sc_json to, const char *prefix, const sc_tensor_summary *summary) {
    for (const sc_field *field = sc_tensor_summary_fields; field->key; field++) {
        const char *key = *prefix ? sc_format(to.arena, "%s%s", prefix, field->key) : field->key;
        const void *member = (const char *)summary + field->offset;
        if (field->type == SC_FIELD_NUMBER)
            sc_describe_number(to, key, *(const double *)member);
        else
            sc_json_add_int(to, key, (int64_t)*(const size_t *)member);
    }
}

static void add_count(sc_json to, const char *key, bool is_known, size_t count) {
    if (is_known)
        sc_json_add_int(to, key, (int64_t)count);
    else
        sc_json_add_null(to, key);
}

void sc_describe_difference(sc_json to, const sc_tensor_difference *difference, const sc_tensor *shaped) {
    const sc_tensor_difference *d = difference ? difference : &(sc_tensor_difference){0};
    double known = difference ? 1 : NAN, finite = d->nonfinite_mismatch_count ? NAN : known; /* factors */
    sc_describe_number(to, "rtol", known * d->tolerance.rtol);
    sc_describe_number(to, "atol", known * d->tolerance.atol);
    add_count(to, "mismatch_count", difference, d->mismatch_count);
    sc_describe_number(to, "mismatch_fraction", known * (d->count ? (double)d->mismatch_count / (double)d->count : 0));
    add_count(to, "nonfinite_mismatch_count", difference, d->nonfinite_mismatch_count);
    sc_describe_number(to, "max_abs_error", finite * d->max_abs_error);
    sc_describe_number(to, "max_relative_error", finite * d->max_relative_error);
    sc_describe_number(to, "mean_abs_error", finite * d->mean_abs_error);
    sc_describe_number(to, "error_l2", finite * d->error_l2);
    sc_describe_number(to, "relative_l2_error", finite * d->relative_l2_error);
    sc_describe_number(to, "reference_l2", known * d->reference_l2);
    sc_describe_number(to, "candidate_l2", known * d->candidate_l2);
    if (!d->mismatch_count || d->first_mismatch == SIZE_MAX) {
        sc_json_add_null(to, "first_mismatch_index");
        sc_json_add_null(to, "reference_value");
        sc_json_add_null(to, "candidate_value");
        return;
    }
    int64_t coordinates[SC_TENSOR_MAX_DIMENSIONS];
    sc_tensor_coordinates(shaped, d->first_mismatch, coordinates);
    sc_describe_integers(to, "first_mismatch_index", coordinates, shaped->dimensions);
    add_scalar(to, "reference_value", d->reference_value);
    add_scalar(to, "candidate_value", d->candidate_value);
}

const char *sc_say_integers(sc_arena *arena, const int64_t *values, size_t count) {
    sc_text text = {.arena = arena};
    sc_text_add(&text, "[");
    for (size_t i = 0; i < count; i++)
        sc_text_format(&text, "%s%" PRId64, i ? ", " : "", values[i]);
    sc_text_add(&text, "]");
    return sc_text_string(&text);
}

int64_t *sc_read_dimensions(sc_arena *arena, yyjson_val *array) {
    if (!yyjson_is_arr(array) || yyjson_arr_size(array) > SC_TENSOR_MAX_DIMENSIONS)
        return NULL;
    int64_t *values = SC_NEW_ARRAY(arena, int64_t, yyjson_arr_size(array));
    size_t i, n;
    yyjson_val *item;
    yyjson_arr_foreach (array, i, n, item) {
        if (!yyjson_is_int(item))
            return NULL;
        values[i] = yyjson_get_sint(item);
    }
    return values;
}
