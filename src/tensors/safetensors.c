#include "tensors/safetensors.h"

#include <inttypes.h>
#include <string.h>

#include "base/text.h"
#include "bundle/payload.h"
#include "tensors/kernels/describe.h"

static const char metadata_key[] = "__metadata__";
enum { PREFIX_BYTES = 8 };

static sc_status damaged(const sc_safetensors *file, const char *name, const char *what, sc_error *err) {
    return sc_fail(err, SC_ERR_INPUT, "%s is damaged: tensor \"%.200s\" %s", file->origin, name, what);
}

static void stand_in(sc_safetensors_entry *entry, const char *dtype, int64_t *shape, uint64_t bytes) {
    entry->stored_as = dtype;
    if (sc_equal(dtype, "C64")) {
        shape[entry->tensor.dimensions] = 2;
        entry->tensor = (sc_tensor){SC_DTYPE_FLOAT32, entry->tensor.dimensions + 1, shape};
    } else {
        shape[0] = (int64_t)bytes;
        entry->tensor = (sc_tensor){SC_DTYPE_UINT8, 1, shape};
    }
}

static sc_status read_entry(sc_arena *arena, sc_safetensors *file, const char *name, yyjson_val *about,
                            uint64_t data_start, sc_error *err) {
    const char *dtype = sc_json_string(about, "dtype", NULL);
    yyjson_val *listed = sc_json_get(about, "shape"), *offsets = sc_json_get(about, "data_offsets");
    int64_t *shape = sc_read_dimensions(arena, listed), *range = sc_read_dimensions(arena, offsets);
    if (!dtype || !shape || !range || yyjson_arr_size(offsets) != 2 || range[0] < 0 || range[1] < range[0])
        return damaged(file, name, "lacks a dtype, a shape of at most 64 dimensions, or a range of bytes", err);
    uint64_t bytes = (uint64_t)(range[1] - range[0]);
    size_t dimensions = yyjson_arr_size(listed);
    sc_safetensors_entry entry = {name, {.dimensions = dimensions, .shape = shape}, data_start + (uint64_t)range[0]};
    if (!sc_dtype_find(dtype, &entry.tensor.dtype))
        stand_in(&entry, dtype,
                 sc_arena_grow(arena, shape, dimensions * sizeof *shape, (dimensions + 1) * sizeof *shape), bytes);
    if (!sc_tensor_is_valid(&entry.tensor) || sc_tensor_bytes(&entry.tensor) != bytes)
        return damaged(file, name, "has a shape that does not fit its bytes", err);
    *SC_PUSH(arena, &file->entries) = entry;
    return SC_OK;
}

static int by_place(const void *a, const void *b) {
    const sc_safetensors_entry *x = a, *y = b;
    return x->offset != y->offset ? SC_ORDER(x->offset, y->offset)
                                  : SC_ORDER(sc_tensor_bytes(&x->tensor), sc_tensor_bytes(&y->tensor));
}

static int by_name(const void *a, const void *b) {
    return strcmp(((const sc_safetensors_entry *)a)->name, ((const sc_safetensors_entry *)b)->name);
}

/* Sorts them, and gives a name that two have, or NULL. */
static const char *repeated_name(sc_safetensors *file) {
    SC_SORT(&file->entries, by_name);
    for (size_t i = 1; i < file->entries.count; i++)
        if (sc_equal(file->entries.items[i - 1].name, file->entries.items[i].name))
            return file->entries.items[i].name;
    return NULL;
}

static sc_status check_layout(sc_safetensors *file, uint64_t at, uint64_t file_bytes, sc_error *err) {
    SC_SORT(&file->entries, by_place);
    SC_EACH (entry, &file->entries) {
        if (entry->offset != at)
            return damaged(file, entry->name, "overlaps another, or follows a gap", err);
        at += sc_tensor_bytes(&entry->tensor);
        if (at > file_bytes)
            return damaged(file, entry->name, "ends after the file does; it may still be being written", err);
    }
    if (at != file_bytes)
        return sc_fail(err, SC_ERR_INPUT, "%s is damaged: %" PRIu64 " bytes follow its last tensor", file->origin,
                       file_bytes - at);
    const char *repeated = repeated_name(file);
    return repeated ? damaged(file, repeated, "appears twice", err) : SC_OK;
}

static sc_status read_header(sc_arena *arena, sc_safetensors *file, const char *header, size_t header_bytes,
                             uint64_t file_bytes, sc_error *err) {
    yyjson_val *root, *key, *about;
    sc_status status = sc_json_parse(arena, header, header_bytes, file->origin, &root, err);
    if (status != SC_OK)
        return status;
    if (!yyjson_is_obj(root))
        return sc_fail(err, SC_ERR_INPUT, "%s is not a safetensors file: its header is not an object", file->origin);
    size_t i, n;
    yyjson_obj_foreach (root, i, n, key, about)
        if (!yyjson_equals_str(key, metadata_key) &&
            (status = read_entry(arena, file, yyjson_get_str(key), about, PREFIX_BYTES + header_bytes, err)))
            return status;
    return check_layout(file, PREFIX_BYTES + header_bytes, file_bytes, err);
}

static sc_status header_length(const char *origin, const void *prefix, uint64_t file_bytes, size_t *out,
                               sc_error *err) {
    uint64_t length = UINT64_MAX;
    if (file_bytes >= PREFIX_BYTES)
        memcpy(&length, prefix, sizeof length);
    *out = (size_t)length;
    if (length <= SC_SAFETENSORS_MAX_HEADER_BYTES && length <= file_bytes - PREFIX_BYTES)
        return SC_OK;
    if (file_bytes >= PREFIX_BYTES && memcmp(prefix, "PK\3\4", 4) == 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "%s is a zip archive, as torch.save writes; convert it with safetensors.torch.save_file",
                       origin);
    return sc_fail(err, SC_ERR_INPUT,
                   "%s is not a safetensors file, or was cut short: it has no whole header of at most 100 MB", origin);
}

sc_status sc_safetensors_open(sc_arena *arena, const char *path, sc_safetensors *out, sc_error *err) {
    *out = (sc_safetensors){path, -1};
    uint64_t file_bytes;
    char prefix[PREFIX_BYTES] = {0};
    size_t header_bytes;
    sc_status status = sc_payload_open(arena, path, &out->fd, &file_bytes, err);
    if (status == SC_OK && file_bytes >= PREFIX_BYTES)
        status = sc_payload_read(out->fd, path, 0, prefix, PREFIX_BYTES, err);
    if (status != SC_OK || (status = header_length(path, prefix, file_bytes, &header_bytes, err)) != SC_OK)
        return status;
    char *header = sc_arena_alloc(arena, header_bytes, 1);
    status = sc_payload_read(out->fd, path, PREFIX_BYTES, header, header_bytes, err);
    return status == SC_OK ? read_header(arena, out, header, header_bytes, file_bytes, err) : status;
}

const sc_safetensors_entry *sc_safetensors_find(const sc_safetensors *file, const char *name) {
    if (!file->entries.count)
        return NULL;
    return bsearch(&(sc_safetensors_entry){name}, file->entries.items, file->entries.count, sizeof *file->entries.items,
                   by_name);
}

/* Wider types first, so that each tensor is aligned. */
static int by_width(const void *a, const void *b) {
    const sc_safetensors_entry *x = a, *y = b;
    int order = SC_ORDER(sc_dtypes[y->tensor.dtype].bytes, sc_dtypes[x->tensor.dtype].bytes);
    return order ? order : by_name(a, b);
}

static sc_text write_header(sc_arena *arena, const sc_safetensors *file, const sc_strings *metadata) {
    sc_json header = sc_json_new(arena);
    if (metadata && metadata->count) {
        sc_json pairs = sc_json_add_object(header, metadata_key);
        for (size_t i = 0; i + 1 < metadata->count; i += 2)
            sc_json_add_string(pairs, metadata->items[i], metadata->items[i + 1]);
    }
    int64_t at = 0;
    SC_EACH (entry, &file->entries) {
        sc_json about = sc_json_add_object(header, entry->name);
        int64_t range[] = {at, at + (int64_t)sc_tensor_bytes(&entry->tensor)};
        sc_json_add_string(about, "dtype", sc_dtypes[entry->tensor.dtype].safetensors_name);
        sc_describe_integers(about, "shape", entry->tensor.dimensions ? entry->tensor.shape : range,
                             entry->tensor.dimensions);
        sc_describe_integers(about, "data_offsets", range, 2);
        at = range[1];
    }
    sc_text text = {.arena = arena};
    sc_text_add(&text, sc_json_write(header, false));
    while (text.length % PREFIX_BYTES)
        sc_text_add(&text, " ");
    return text;
}

sc_status sc_safetensors_write(sc_arena *arena, const char *path, const sc_safetensors_entry *entries, size_t count,
                               const sc_strings *metadata, sc_error *err) {
    sc_safetensors file = {0};
    for (size_t i = 0; i < count; i++) {
        if (!sc_tensor_is_valid(&entries[i].tensor) || sc_equal(entries[i].name, metadata_key))
            return sc_fail(err, SC_ERR_USAGE, "%s cannot hold \"%s\": its name or shape is not allowed", path,
                           entries[i].name);
        *SC_PUSH(arena, &file.entries) =
            (sc_safetensors_entry){sc_utf8_repair(arena, entries[i].name), entries[i].tensor};
    }
    const char *repeated = repeated_name(&file);
    if (repeated)
        return sc_fail(err, SC_ERR_USAGE, "%s cannot hold two tensors named \"%s\"", path, repeated);
    SC_SORT(&file.entries, by_width);
    sc_text header = write_header(arena, &file, metadata);
    if (header.length > SC_SAFETENSORS_MAX_HEADER_BYTES)
        return sc_fail(err, SC_ERR_USAGE, "%s cannot hold %zu tensors: its header would pass 100 MB", path, count);
    uint64_t prefix = header.length;
    sc_bytes *parts = SC_NEW_ARRAY(arena, sc_bytes, count + 2), *next = parts;
    *next++ = (sc_bytes){(const char *)&prefix, sizeof prefix};
    *next++ = (sc_bytes){header.bytes, header.length};
    SC_EACH (entry, &file.entries)
        *next++ = (sc_bytes){entry->tensor.data, sc_tensor_bytes(&entry->tensor)};
    return sc_payload_write(arena, path, parts, count + 2, err);
}
