#include "tensors/stream.h"

#include <string.h>

#include "base/text.h"
#include "bundle/payload.h"
#include "tensors/recording.h"

static sc_status has_changed(const sc_tensor_stream *stream, const char *how, sc_error *err) {
    return sc_fail(err, SC_ERR_INPUT, "%s has changed since it was recorded: \"%.200s\" %s", stream->path,
                   stream->observation->name, how);
}

static sc_status open_blob(sc_arena *arena, sc_tensor_stream *stream, sc_error *err) {
    uint64_t bytes;
    sc_status status = sc_bundle_locate(arena, stream->reader->point->bundle->folder, stream->observation->blob_file,
                                        &stream->path, err);
    if (status != SC_OK || (status = sc_payload_open(arena, stream->path, &stream->fd, &bytes, err)) != SC_OK)
        return status;
    return bytes == sc_tensor_bytes(&stream->observation->tensor) ? SC_OK
                                                                  : has_changed(stream, "has another size", err);
}

static void start_at(sc_tensor_stream *stream, const sc_safetensors *file, const sc_safetensors_entry *entry) {
    stream->path = file->origin;
    stream->fd = file->fd;
    stream->offset = entry ? entry->offset : 0;
}

static sc_status open_in_point_file(sc_tensor_stream *stream, sc_error *err) {
    sc_point_reader *reader = stream->reader;
    if (!reader->file) {
        const char *path;
        sc_safetensors *file = SC_NEW(reader->arena, sc_safetensors);
        sc_status status =
            sc_bundle_locate(reader->arena, reader->point->bundle->folder, reader->point->file, &path, err);
        if (status != SC_OK || (status = sc_safetensors_open(reader->arena, path, file, err)) != SC_OK)
            return status;
        reader->file = file;
    }
    const sc_tensor *expected = &stream->observation->tensor;
    const sc_safetensors_entry *entry = sc_safetensors_find(reader->file, stream->observation->tensor_key);
    start_at(stream, reader->file, entry);
    if (!entry || entry->tensor.dtype != expected->dtype || !sc_tensor_same_shape(&entry->tensor, expected))
        return has_changed(stream, "is missing, or has another dtype or shape", err);
    return SC_OK;
}

sc_status sc_stream_open(sc_arena *arena, sc_point_reader *reader, const sc_tensor_observation *observation,
                         sc_tensor_stream *out, sc_error *err) {
    const sc_bundle *bundle = reader->point->bundle;
    *out = (sc_tensor_stream){reader,
                              observation,
                              sc_tensor_count(&observation->tensor),
                              .hashes = bundle->folder,
                              .fd = -1,
                              .hasher = sc_hasher_start()};
    if (!observation->has_payload)
        return sc_fail(err, SC_ERR_USAGE, "%s: only a summary of \"%.200s\" was kept; record it with payload=\"full\"",
                       bundle->origin, observation->name);
    if (observation->file)
        start_at(out, observation->file, observation->entry);
    else if (bundle->folder)
        return sc_equal(bundle->schema, SC_TENSOR_SCHEMA) ? open_in_point_file(out, err) : open_blob(arena, out, err);
    else if (out->left && !observation->tensor.data)
        return sc_fail(err, SC_ERR_INPUT, "%s: the values of \"%.200s\" are neither in memory nor in a bundle",
                       bundle->origin, observation->name);
    return SC_OK;
}

sc_status sc_stream_next(sc_tensor_stream *stream, const void **data, size_t *count, sc_error *err) {
    sc_point_reader *reader = stream->reader;
    if (sc_observer_cancelled(reader->observer))
        return sc_fail(err, SC_ERR_CANCELLED, "stopped");
    *count = stream->left < SC_STREAM_ELEMENTS ? stream->left : SC_STREAM_ELEMENTS;
    size_t bytes = *count * sc_dtypes[stream->observation->tensor.dtype].bytes;
    if (stream->fd < 0) {
        *data = (const char *)stream->observation->tensor.data + stream->offset;
    } else {
        if (!reader->buffer)
            reader->buffer = SC_NEW_ARRAY(reader->arena, double, SC_STREAM_ELEMENTS);
        *data = reader->buffer;
        sc_status status = sc_payload_read(stream->fd, stream->path, stream->offset, reader->buffer, bytes, err);
        if (status != SC_OK)
            return status;
    }
    if (stream->hashes)
        sc_hasher_add(&stream->hasher, *data, bytes);
    stream->offset += bytes;
    stream->left -= *count;
    return SC_OK;
}

sc_status sc_stream_finish(sc_tensor_stream *stream, sc_hash *hash, sc_error *err) {
    if (!stream->hashes)
        return SC_OK;
    while (stream->left) {
        const void *data;
        size_t count;
        sc_status status = sc_stream_next(stream, &data, &count, err);
        if (status != SC_OK)
            return status;
    }
    sc_hash found = sc_hasher_finish(&stream->hasher);
    if (hash)
        *hash = found;
    if (stream->reader->point->bundle->folder && !sc_equal(found.digits, stream->observation->sha256))
        return has_changed(stream, "has another SHA-256", err);
    return SC_OK;
}

sc_status sc_tensor_point_read(const sc_tensor_point *point, const sc_tensor_observation *observation, void *into,
                               sc_error *err) {
    sc_point_reader reader = {sc_arena_new(), point};
    sc_tensor_stream stream;
    sc_status status = sc_stream_open(reader.arena, &reader, observation, &stream, err);
    size_t width = sc_dtypes[observation->tensor.dtype].bytes;
    for (size_t done = 0, count = 0; status == SC_OK && stream.left; done += count) {
        const void *data;
        if ((status = sc_stream_next(&stream, &data, &count, err)) == SC_OK)
            memcpy((char *)into + done * width, data, count * width);
    }
    if (status == SC_OK)
        status = sc_stream_finish(&stream, NULL, err);
    sc_arena_free(reader.arena);
    return status;
}
