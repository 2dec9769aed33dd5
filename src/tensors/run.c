#include "tensors/run.h"

#include <string.h>

#include "base/text.h"
#include "tensors/checkpoint.h"
#include "tensors/kernels/describe.h"
#include "tensors/recording.h"

static const char other_schema[] = "torch-cudagraph-debug/tensor-run";

static const sc_field observation_fields[] = {
    {SC_FIELD_AS("", sc_tensor_observation, record)},
    {SC_FIELD(sc_tensor_observation, name), .text = ""},
    {SC_FIELD(sc_tensor_observation, invocation_index), SC_OR(-1)},
    {SC_FIELD(sc_tensor_observation, dtype)},
    {SC_FIELD(sc_tensor_observation, payload)},
    {SC_FIELD(sc_tensor_observation, sha256), .text = ""},
    {SC_OBJECT("summary", sc_tensor_observation, summary, sc_tensor_summary_fields)},
    {SC_FIELD(sc_tensor_observation, tensor_key)},
    {SC_FIELD(sc_tensor_observation, blob_file)},
    {0},
};

static const sc_field point_fields[] = {
    {SC_FIELD(sc_tensor_point, replay_index)},
    {SC_FIELD(sc_tensor_point, file)},
    {SC_LIST("observations", sc_tensor_point, observations, observation_fields)},
    {0},
};

static int by_digest(const void *a, const void *b) {
    return strcmp(((const sc_tensor_held *)a)->sha256, ((const sc_tensor_held *)b)->sha256);
}

void sc_tensor_memory_sort(sc_tensor_memory *memory) {
    SC_SORT(memory, by_digest);
}

static bool counts_add_up(const sc_tensor_summary *summary, size_t count) {
    const size_t parts[] = {summary->finite_count, summary->nan_count, summary->pos_inf_count, summary->neg_inf_count};
    size_t left = count;
    for (size_t i = 0; i < SC_COUNT(parts); i++) {
        if (parts[i] > left)
            return false;
        left -= parts[i];
    }
    return left == 0 && summary->count == count;
}

/* Adds what the table of fields cannot read. Gives what is wrong with the record, or NULL. */
static const char *complete_observation(sc_arena *arena, sc_tensor_observation *out) {
    yyjson_val *shape = sc_json_get(out->record, "shape"), *strides = sc_json_get(out->record, "stride");
    out->tensor = (sc_tensor){.dimensions = yyjson_arr_size(shape), .shape = sc_read_dimensions(arena, shape)};
    out->strides = sc_read_dimensions(arena, strides);
    out->has_payload = sc_equal(out->payload, "full");
    out->has_summary = true;
    if (!*out->name || out->invocation_index < 0)
        return "has no name or invocation_index";
    if (!sc_dtype_find(out->dtype, &out->tensor.dtype))
        return "has a dtype that this version does not know";
    if (!out->tensor.shape || !sc_tensor_is_valid(&out->tensor) || !out->strides ||
        yyjson_arr_size(strides) != out->tensor.dimensions)
        return "has no valid shape and stride";
    if (sc_json_int(out->record, "nbytes", -1) != (int64_t)sc_tensor_bytes(&out->tensor))
        return "has an nbytes that does not fit its shape";
    if (strlen(out->sha256) != 64 || strspn(out->sha256, "0123456789abcdef") != 64)
        return "has no sha256 of 64 lowercase hexadecimal digits";
    if (!counts_add_up(&out->summary, sc_tensor_count(&out->tensor)))
        return "has no summary whose counts fit its shape";
    return out->has_payload || sc_equal(out->payload, "summary") ? NULL
                                                                 : "has a payload that is neither full nor summary";
}

static const char *find_payload(sc_arena *arena, const sc_tensor_point *point, const sc_tensor_memory *memory,
                                sc_tensor_observation *observation) {
    if (!observation->has_payload)
        return NULL;
    if (!point->bundle->folder) {
        const sc_tensor_held *held =
            memory && memory->count
                ? bsearch(&(sc_tensor_held){observation->sha256}, memory->items, memory->count, sizeof *held, by_digest)
                : NULL;
        observation->tensor.data = held ? held->data : NULL;
        return !held || held->bytes == sc_tensor_bytes(&observation->tensor) ? NULL : "is held with another size";
    }
    if (sc_equal(point->bundle->schema, other_schema))
        return sc_equal(observation->blob_file, sc_format(arena, "blobs/%s.bin", observation->sha256))
                   ? NULL
                   : "has a blob_file that is not blobs/<sha256>.bin";
    if (!point->file || !observation->tensor_key)
        return "does not say where it is stored";
    return point->file[0] == '/' || sc_contains(point->file, "..") ? "names a file outside the bundle" : NULL;
}

static sc_status read_point(sc_arena *arena, yyjson_val *record, const sc_tensor_memory *memory, sc_tensor_point *point,
                            sc_error *err) {
    if (!yyjson_is_arr(sc_json_get(record, "observations")))
        return sc_fail(err, SC_ERR_INPUT, "%s: point \"%.200s\" has no list of observations", point->bundle->origin,
                       point->label);
    sc_fields_read(arena, point_fields, record, point);
    SC_EACH (observation, &point->observations) {
        const char *wrong = complete_observation(arena, observation);
        if (wrong || (wrong = find_payload(arena, point, memory, observation)))
            return sc_fail(err, SC_ERR_INPUT, "%s: observation %td of point \"%.200s\" %s", point->bundle->origin,
                           observation - point->observations.items, point->label, wrong);
    }
    yyjson_val *overwrites = sc_json_get(record, "eager_overwrites"), *name, *count;
    size_t i, n;
    yyjson_obj_foreach (overwrites, i, n, name, count)
        if (yyjson_get_num(count) > 0)
            *SC_PUSH(arena, &point->overwritten) = yyjson_get_str(name);
    return sc_tensor_point_index(arena, point, err);
}

sc_status sc_tensor_run_from_bundle(sc_arena *arena, const sc_bundle *bundle, const sc_tensor_memory *memory,
                                    sc_tensor_run *out, sc_error *err) {
    if (!sc_equal(bundle->schema, SC_TENSOR_SCHEMA) && !sc_equal(bundle->schema, other_schema))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a bundle of tensors: its schema is \"%.200s\"", bundle->origin,
                       bundle->schema);
    *out = (sc_tensor_run){bundle, SC_NEW_ARRAY(arena, sc_tensor_point, bundle->points.count), bundle->points.count};
    sc_status status = SC_OK;
    for (size_t i = 0; i < out->count && status == SC_OK; i++) {
        const sc_bundle_point *stored = &bundle->points.items[i];
        out->points[i] = (sc_tensor_point){bundle, stored->label, stored->index, .warnings = stored->warnings};
        status = read_point(arena, stored->record, memory, &out->points[i], err);
    }
    return status;
}

sc_status sc_tensor_run_open(sc_arena *arena, const sc_bundle_source *source, const sc_tensor_memory *memory,
                             sc_tensor_run *out, sc_error *err) {
    if (source->path ? !*source->path : !source->manifest)
        return sc_fail(err, SC_ERR_USAGE, "name a bundle or a safetensors file");
    if (source->path && !sc_file_exists(sc_path_join(arena, source->path, "manifest.json"))) {
        sc_tensor_point *point = SC_NEW(arena, sc_tensor_point);
        sc_status status = sc_checkpoint_open(arena, source->path, point, err);
        *out = (sc_tensor_run){point->bundle, point, 1, .is_checkpoint = true};
        return status;
    }
    sc_bundle *bundle;
    sc_status status = sc_bundle_open(arena, source, &bundle, err);
    return status == SC_OK ? sc_tensor_run_from_bundle(arena, bundle, memory, out, err) : status;
}
