/* Files that are too large to hold twice, or at all: read and written in parts. */
#ifndef SC_BUNDLE_PAYLOAD_H
#define SC_BUNDLE_PAYLOAD_H

#include <stdint.h>

#include "base/file.h"

/* Refuses anything but a regular file, without waiting on a pipe. `*fd` is closed with the arena. */
SC_MUST_USE sc_status sc_payload_open(sc_arena *arena, const char *path, int *fd, uint64_t *bytes, sc_error *err);

/* All of `length`, or an error that names `path`. */
SC_MUST_USE sc_status sc_payload_read(int fd, const char *path, uint64_t offset, void *into, size_t length,
                                      sc_error *err);

/* The parts, one after another. Readers see the whole file or none, and a failure leaves nothing behind. */
SC_MUST_USE sc_status sc_payload_write(sc_arena *arena, const char *path, const sc_bytes *parts, size_t count,
                                       sc_error *err);

#endif
