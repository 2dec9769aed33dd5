/* An observation's values, read in order and in parts, from wherever they are. */
#ifndef SC_TENSORS_STREAM_H
#define SC_TENSORS_STREAM_H

#include "base/observer.h"
#include "base/sha256.h"
#include "tensors/point.h"

enum { SC_STREAM_ELEMENTS = 32 * 1024 }; /* few enough for two streams to stay in the cache */

/* What the streams of one point share; only one may be open at a time. Start with the first three members. */
typedef struct {
    sc_arena *arena; /* keeps the point's file open */
    const sc_tensor_point *point;
    const sc_observer *observer; /* may cancel; may be NULL */
    sc_safetensors *file;
    void *buffer;
} sc_point_reader;

typedef struct {
    sc_point_reader *reader;
    const sc_tensor_observation *observation;
    size_t left; /* elements */
    bool hashes; /* on wherever a digest must be checked; may be turned on before the first read */
    const char *path;
    int fd; /* -1 for values in memory */
    uint64_t offset;
    sc_hasher hasher;
} sc_tensor_stream;

/* `arena` keeps a file of the observation's own open. SC_ERR_USAGE if only a summary was kept. */
SC_MUST_USE sc_status sc_stream_open(sc_arena *arena, sc_point_reader *reader, const sc_tensor_observation *observation,
                                     sc_tensor_stream *out, sc_error *err);

/* The next SC_STREAM_ELEMENTS, or all that are left. `*data` is valid until the next call. */
SC_MUST_USE sc_status sc_stream_next(sc_tensor_stream *stream, const void **data, size_t *count, sc_error *err);

/* Reads what is left, and checks the digest. `hash` may be NULL, and is set only if the stream `hashes`. */
SC_MUST_USE sc_status sc_stream_finish(sc_tensor_stream *stream, sc_hash *hash, sc_error *err);

/* Copies the values to `into`, which has room for sc_tensor_bytes(), and checks their size and digest. SC_ERR_USAGE if
 * only a summary was kept. */
SC_MUST_USE sc_status sc_tensor_point_read(const sc_tensor_point *point, const sc_tensor_observation *observation,
                                           void *into, sc_error *err);

#endif
