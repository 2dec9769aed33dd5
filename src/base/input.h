/* Streams a file or a pipe, plain or gzip, and refuses gzip data that unpacks to more than any real input does. */
#ifndef SC_BASE_INPUT_H
#define SC_BASE_INPUT_H

#include <stdbool.h>
#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"

/* Real traces and snapshots stay below 50 times. Small files may unpack to anything. */
enum { SC_INPUT_MOST_EXPANSION = 250, SC_INPUT_UNCHECKED_BYTES = 16 << 20 };

typedef struct sc_input sc_input;

/* `path` is borrowed. The file is closed when the arena is freed. */
SC_MUST_USE sc_status sc_input_open(sc_arena *arena, const char *path, sc_input **out, sc_error *err);

/* `*got` is less than `bytes`, which must be below 4 GiB, only at the end or on failure. */
SC_MUST_USE sc_status sc_input_read(sc_input *input, void *to, size_t bytes, size_t *got, sc_error *err);

/* How much of the file, as it is stored, has been used so far. */
uint64_t sc_input_stored_bytes(const sc_input *input);

/* After the end: whether the gzip data stopped before its checksum. */
bool sc_input_is_cut(const sc_input *input);

#endif
