#include "tensors/run.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "tensors/checkpoint.h"
#include "tensors/kernels/describe.h"
#include "tensors/recording.h"

static const char other_schema[] = "torch-cudagraph-debug/tensor-run";

static int by_digest(const void *a, const void *b) {
    return strcmp(((const sc_tensor_held *)a)->sha256, ((const sc_tensor_held *)b)->sha256);
}

void sc_tensor_memory_sort(sc_tensor_memory *memory) {
    SC_SORT(memory, by_digest);
}

static int by_key(const void *a, const void *b) {
    const sc_tensor_observation *x = *(const sc_tensor_observation *const *)a;
    const sc_tensor_observation *y = *(const sc_tensor_observation *const *)b;
    int order = strcmp(x->name, y->name);
    return order ? order : SC_ORDER(x->invocation_index, y->invocation_index);
}

/* NOLINTBEGIN(bugprone-sizeof-expression) */

static sc_status index_point(sc_arena *arena, sc_tensor_point *point, sc_error *err) {
    size_t count = point->observations.count;
    point->by_key = SC_NEW_ARRAY(arena, const sc_tensor_observation *, count);
    for (size_t i = 0; i < count; i++)
        point->by_key[i] = &point->observations.items[i];
    qsort(point->by_key, count, sizeof *point->by_key, by_key);
    for (size_t i = 1; i < count; i++)
        if (by_key(&point->by_key[i - 1], &point->by_key[i]) == 0)
            return sc_fail(err, SC_ERR_INPUT, "%s: \"%.200s\" holds two tensors named \"%.200s\"",
                           point->bundle->origin, point->label, sc_tensor_observation_say(arena, point->by_key[i]));
    return SC_OK;
}

const sc_tensor_observation *sc_tensor_point_find(const sc_tensor_point *point, const char *name,
                                                  int64_t invocation_index) {
    const sc_tensor_observation *wanted = &(sc_tensor_observation){name, invocation_index};
    const sc_tensor_observation **found =
        bsearch(&wanted, point->by_key, point->observations.count, sizeof *point->by_key, by_key);
    return found ? *found : NULL;
}

/* NOLINTEND(bugprone-sizeof-expression) */

static bool counts_add_up(yyjson_val *summary, int64_t count) {
    static const char *const parts[] = {"finite_count", "nan_count", "pos_inf_count", "neg_inf_count"};
    int64_t left = count;
    for (size_t i = 0; i < SC_COUNT(parts); i++) {
        int64_t part = sc_json_int(summary, parts[i], -1);
        if (part < 0 || part > left)
            return false;
        left -= part;
    }
    return left == 0 && sc_json_int(summary, "numel", -1) == count;
}

/* Gives what is wrong with it, or NULL. */
static const char *read_observation(sc_arena *arena, yyjson_val *record, sc_tensor_observation *out) {
    yyjson_val *shape = sc_json_get(record, "shape"), *strides = sc_json_get(record, "stride");
    const char *payload = sc_json_string(record, "payload", NULL);
    *out = (sc_tensor_observation){
        .name = sc_json_string(record, "name", ""),
        .invocation_index = sc_json_int(record, "invocation_index", -1),
        .tensor = {.dimensions = yyjson_arr_size(shape), .shape = sc_read_dimensions(arena, shape)},
        .strides = sc_read_dimensions(arena, strides),
        .sha256 = sc_json_string(record, "sha256", ""),
        .has_payload = sc_equal(payload, "full"),
        .record = record,
    };
    if (!*out->name || out->invocation_index < 0)
        return "has no name or invocation_index";
    if (!sc_dtype_find(sc_json_string(record, "dtype", NULL), &out->tensor.dtype))
        return "has a dtype that this version does not know";
    if (!out->tensor.shape || !sc_tensor_is_valid(&out->tensor) || !out->strides ||
        yyjson_arr_size(strides) != out->tensor.dimensions)
        return "has no valid shape and stride";
    if (sc_json_int(record, "nbytes", -1) != (int64_t)sc_tensor_bytes(&out->tensor))
        return "has an nbytes that does not fit its shape";
    if (strlen(out->sha256) != 64 || strspn(out->sha256, "0123456789abcdef") != 64)
        return "has no sha256 of 64 lowercase hexadecimal digits";
    if (!counts_add_up(sc_json_get(record, "summary"), (int64_t)sc_tensor_count(&out->tensor)))
        return "has no summary whose counts fit its shape";
    return out->has_payload || sc_equal(payload, "summary") ? NULL : "has a payload that is neither full nor summary";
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
        return sc_equal(sc_json_string(observation->record, "blob_file", NULL),
                        sc_format(arena, "blobs/%s.bin", observation->sha256))
                   ? NULL
                   : "has a blob_file that is not blobs/<sha256>.bin";
    const char *file = sc_json_string(point->record, "file", NULL);
    if (!file || !sc_json_string(observation->record, "tensor_key", NULL))
        return "does not say where it is stored";
    return file[0] == '/' || sc_contains(file, "..") ? "names a file outside the bundle" : NULL;
}

static sc_status read_point(sc_arena *arena, const sc_tensor_memory *memory, sc_tensor_point *point, sc_error *err) {
    yyjson_val *records = sc_json_get(point->record, "observations"), *record;
    if (!yyjson_is_arr(records))
        return sc_fail(err, SC_ERR_INPUT, "%s: point \"%.200s\" has no list of observations", point->bundle->origin,
                       point->label);
    size_t i, n;
    yyjson_arr_foreach (records, i, n, record) {
        sc_tensor_observation *observation = SC_PUSH(arena, &point->observations);
        const char *wrong = read_observation(arena, record, observation);
        if (wrong || (wrong = find_payload(arena, point, memory, observation)))
            return sc_fail(err, SC_ERR_INPUT, "%s: observation %zu of point \"%.200s\" %s", point->bundle->origin, i,
                           point->label, wrong);
    }
    return index_point(arena, point, err);
}

sc_status sc_tensor_run_from_bundle(sc_arena *arena, const sc_bundle *bundle, const sc_tensor_memory *memory,
                                    sc_tensor_run *out, sc_error *err) {
    if (!sc_equal(bundle->schema, SC_TENSOR_SCHEMA) && !sc_equal(bundle->schema, other_schema))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a bundle of tensors: its schema is \"%.200s\"", bundle->origin,
                       bundle->schema);
    *out = (sc_tensor_run){bundle, SC_NEW_ARRAY(arena, sc_tensor_point, bundle->points.count), bundle->points.count};
    sc_status status = SC_OK;
    for (size_t i = 0; i < out->count && status == SC_OK; i++) {
        out->points[i] = (sc_tensor_point){bundle, bundle->points.items[i].label, bundle->points.items[i].record};
        status = read_point(arena, memory, &out->points[i], err);
    }
    return status;
}

static sc_status open_checkpoint(sc_arena *arena, const char *path, sc_tensor_run *out, sc_error *err) {
    sc_tensor_point *point = SC_NEW(arena, sc_tensor_point);
    sc_status status = sc_checkpoint_open(arena, path, point, err);
    *out = (sc_tensor_run){point->bundle, point, 1, .is_checkpoint = true};
    return status == SC_OK ? index_point(arena, point, err) : status;
}

sc_status sc_tensor_run_open(sc_arena *arena, yyjson_val *source, const sc_tensor_memory *memory, sc_tensor_run *out,
                             sc_error *err) {
    const char *path = yyjson_get_str(source);
    if (path ? !*path : !yyjson_is_obj(source))
        return sc_fail(err, SC_ERR_USAGE, "name a bundle or a safetensors file");
    if (path && !sc_file_exists(sc_path_join(arena, path, "manifest.json")))
        return open_checkpoint(arena, path, out, err);
    sc_bundle *bundle;
    sc_status status = path ? sc_bundle_open(arena, path, &bundle, err)
                            : sc_bundle_read(arena, sc_json_get(source, "manifest"),
                                             sc_json_string(source, "folder", NULL), &bundle, err);
    return status == SC_OK ? sc_tensor_run_from_bundle(arena, bundle, memory, out, err) : status;
}

void sc_tensor_run_describe(sc_json to, const sc_tensor_run *run) {
    sc_json_add_string(to, "source", run->bundle->origin);
    sc_json_add_string(to, "name", run->bundle->name);
    sc_json_add_string(to, "run_id", run->bundle->run_id);
    sc_json_add_read(to, "rank", sc_json_get(run->bundle->manifest, "rank"));
    sc_json_add_read(to, "execution", sc_json_get(run->bundle->manifest, "execution"));
    sc_json_add_bool(to, "complete", run->bundle->complete);
}

const char *sc_tensor_observation_say(sc_arena *arena, const sc_tensor_observation *observation) {
    if (!observation->invocation_index)
        return observation->name;
    return sc_format(arena, "%s[%" PRId64 "]", observation->name, observation->invocation_index);
}
