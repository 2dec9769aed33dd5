#include "tensors/recording.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/sha256.h"
#include "base/text.h"
#include "bundle/bundle.h"
#include "tensors/kernels/describe.h"
#include "tensors/safetensors.h"

enum { CHUNK_ELEMENTS = 32 * 1024 }; /* hashed while the summary has left them in the cache */

static bool lacks(sc_json object, const char *key) {
    return !yyjson_mut_obj_get(object.value, key);
}

/* `defaults` is a JSON object. */
static void add_defaults(sc_json to, const char *defaults) {
    yyjson_val *parsed, *key, *value;
    if (sc_json_parse(to.arena, defaults, strlen(defaults), "defaults", &parsed, NULL) != SC_OK)
        return;
    size_t i, n;
    yyjson_obj_foreach (parsed, i, n, key, value)
        if (lacks(to, yyjson_get_str(key)))
            sc_json_add_read(to, yyjson_get_str(key), value);
}

static void add_time(sc_json to, const char *key) {
    if (lacks(to, key))
        sc_describe_number(to, key, sc_seconds(sc_clock_read_ns(CLOCK_REALTIME)));
}

/* A version 4 UUID, without dashes. */
static const char *new_run_id(sc_arena *arena) {
    uint64_t bits[2] = {0};
    int fd = open("/dev/urandom", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || read(fd, bits, sizeof bits) != sizeof bits)
        bits[0] = (uint64_t)sc_clock_read_ns(CLOCK_REALTIME), bits[1] = (uint64_t)getpid();
    if (fd >= 0)
        close(fd);
    return sc_format(arena, "%016" PRIx64 "%016" PRIx64, (bits[0] & ~UINT64_C(0xF000)) | 0x4000,
                     bits[1] << 2 >> 2 | UINT64_C(1) << 63);
}

sc_status sc_tensor_recording_open(sc_json manifest, const char *folder, sc_error *err) {
    sc_arena *arena = manifest.arena;
    add_defaults(manifest, sc_format(arena, "{\"schema\": \"%s\", \"format_version\": %d, \"run_id\": \"%s\"}",
                                     SC_TENSOR_SCHEMA, SC_BUNDLE_FORMAT, new_run_id(arena)));
    add_time(manifest, "created_at");
    add_defaults(manifest, "{\"name\": \"run\", \"execution\": \"eager\", \"rank\": null, \"group_id\": null,"
                           "\"world_size\": null, \"finished_at\": null, \"complete\": false,"
                           "\"default_payload\": \"full\", \"run_metadata\": {}, \"provenance\":"
                           "{\"producer\": {\"name\": \"stepscope\", \"version\": \"" SC_VERSION "\"}}}");
    if (!folder)
        return SC_OK;
    sc_status status = sc_bundle_create(arena, folder, err);
    return status == SC_OK ? sc_bundle_write_manifest(folder, manifest, err) : status;
}

typedef struct {
    const char *name;
    size_t order;
} call;

static int by_name_then_order(const void *a, const void *b) {
    const call *x = a, *y = b;
    int order = strcmp(x->name, y->name);
    return order ? order : SC_ORDER(x->order, y->order);
}

static size_t *count_invocations(sc_arena *arena, const sc_tensor_input *inputs, size_t count) {
    SC_VECTOR(call) calls = {0};
    for (size_t i = 0; i < count; i++)
        *SC_PUSH(arena, &calls) = (call){sc_utf8_repair(arena, inputs[i].name), i};
    SC_SORT(&calls, by_name_then_order);
    size_t *invocations = SC_NEW_ARRAY(arena, size_t, count);
    for (size_t i = 1; i < count; i++)
        if (sc_equal(calls.items[i - 1].name, calls.items[i].name))
            invocations[calls.items[i].order] = invocations[calls.items[i - 1].order] + 1;
    return invocations;
}

/* The name itself wherever that cannot be mistaken for another's key. */
static const char *key_of(sc_arena *arena, const char *name, size_t invocation) {
    if (invocation == 0 && !strchr(name, '#') && !sc_equal(name, "__metadata__"))
        return name;
    return sc_format(arena, "%s#%zu", name, invocation);
}

static void describe_values(sc_json to, const sc_tensor *tensor) {
    sc_tensor_summary summary = {0};
    sc_hasher hasher = sc_hasher_start();
    size_t count = sc_tensor_count(tensor), width = sc_dtypes[tensor->dtype].bytes;
    sc_tensor_summary_add(&summary, tensor->dtype, NULL, 0);
    for (size_t at = 0; at < count; at += CHUNK_ELEMENTS) {
        const char *chunk = (const char *)tensor->data + at * width;
        size_t length = count - at < CHUNK_ELEMENTS ? count - at : CHUNK_ELEMENTS;
        sc_tensor_summary_add(&summary, tensor->dtype, chunk, length);
        sc_hasher_add(&hasher, chunk, length * width);
    }
    sc_hash hash = sc_hasher_finish(&hasher);
    sc_json_add_string(to, "sha256", hash.digits);
    sc_describe_summary(sc_json_add_object(to, "summary"), "", &summary);
}

static void describe_input(sc_json to, const sc_tensor_input *input, size_t order, size_t invocation) {
    const sc_tensor *tensor = &input->tensor;
    int64_t dense[SC_TENSOR_MAX_DIMENSIONS] = {0};
    sc_tensor_dense_strides(tensor, dense);
    sc_json_add_int(to, "order", (int64_t)order);
    sc_json_add_string(to, "name", input->name);
    sc_json_add_int(to, "invocation_index", (int64_t)invocation);
    sc_describe_integers(to, "shape", tensor->dimensions ? tensor->shape : dense, tensor->dimensions);
    sc_describe_integers(to, "stride", input->strides ? input->strides : dense, tensor->dimensions);
    sc_json_add_string(to, "dtype", sc_dtypes[tensor->dtype].name);
    sc_json_add_string(to, "source_device", input->device ? input->device : "cpu");
    sc_json_add_int(to, "nbytes", (int64_t)sc_tensor_bytes(tensor));
    sc_json_add_string(to, "payload", input->summary_only ? "summary" : "full");
    describe_values(to, tensor);
}

static sc_status store(sc_json record, yyjson_val *given, const sc_safetensors *file, const char *folder,
                       sc_error *err) {
    sc_arena *arena = record.arena;
    const char *name = sc_format(arena, "tensors/%04" PRId64 ".safetensors", sc_json_int(given, "index", 0));
    const char *path = sc_path_join(arena, folder, name), *pairs[] = {"label", sc_json_string(given, "label", "")};
    sc_json_add_string(record, "file", file->entries.count ? name : NULL);
    sc_status status = file->entries.count ? sc_file_make_folders(sc_path_parent(arena, path), err) : SC_OK;
    if (status == SC_OK && file->entries.count)
        status = sc_safetensors_write(arena, path, file->entries.items, file->entries.count,
                                      &(sc_strings){pairs, SC_COUNT(pairs)}, err);
    return status == SC_OK ? sc_bundle_append(folder, record, err) : status;
}

sc_status sc_tensor_recording_add(sc_json record, const sc_tensor_input *inputs, size_t count, const char *folder,
                                  sc_error *err) {
    sc_arena *arena = record.arena;
    yyjson_val *given = sc_json_freeze(record);
    int64_t index = sc_json_int(given, "index", -1);
    if (index < 0 || !*sc_json_string(given, "label", "") || !lacks(record, "observations"))
        return sc_fail(err, SC_ERR_USAGE, "a new point needs an index and a label that is not empty");
    if (folder && index >= SC_BUNDLE_MAX_POINTS)
        return sc_fail(err, SC_ERR_USAGE, "%s is full: a bundle holds %d points", folder, SC_BUNDLE_MAX_POINTS);
    for (size_t i = 0; i < count; i++)
        if (!inputs[i].name || !*inputs[i].name || !sc_tensor_is_valid(&inputs[i].tensor) ||
            (!inputs[i].tensor.data && sc_tensor_count(&inputs[i].tensor)))
            return sc_fail(err, SC_ERR_USAGE, "observation %zu needs a name, data and at most 64 dimensions", i);
    add_time(record, "timestamp");
    add_defaults(record, "{\"metadata\": {}, \"replay_index\": null}");
    size_t *invocations = count_invocations(arena, inputs, count);
    sc_json observations = sc_json_add_array(record, "observations");
    sc_safetensors file = {0};
    for (size_t i = 0; i < count; i++) {
        sc_json observation = sc_json_add_object(observations, NULL);
        describe_input(observation, &inputs[i], i, invocations[i]);
        if (!folder || inputs[i].summary_only)
            continue;
        const char *key = key_of(arena, inputs[i].name, invocations[i]);
        sc_json_add_string(observation, "tensor_key", key);
        *SC_PUSH(arena, &file.entries) = (sc_safetensors_entry){key, inputs[i].tensor};
    }
    return folder ? store(record, given, &file, folder, err) : SC_OK;
}

sc_status sc_tensor_recording_finish(sc_json manifest, size_t point_count, bool complete, const char *folder,
                                     sc_error *err) {
    static const char *const replaced[] = {"finished_at", "complete", "point_count"};
    for (size_t i = 0; i < SC_COUNT(replaced); i++)
        yyjson_mut_obj_remove_key(manifest.value, replaced[i]);
    add_time(manifest, "finished_at");
    sc_json_add_bool(manifest, "complete", complete);
    sc_json_add_int(manifest, "point_count", (int64_t)point_count);
    return folder ? sc_bundle_write_manifest(folder, manifest, err) : SC_OK;
}
