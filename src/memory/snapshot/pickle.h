/* Reads pickles of protocols 2 to 5 that hold only dicts, lists, tuples, strings, numbers, bools and None. It knows no
 * opcode that names a class or calls anything, so a file cannot run code. */
#ifndef SC_MEMORY_SNAPSHOT_PICKLE_H
#define SC_MEMORY_SNAPSHOT_PICKLE_H

#include "memory/snapshot/values.h"

enum {
    SC_PICKLE_MAX_HELD_MIB = 4096, /* of memory, for all that it holds */
    SC_PICKLE_UNCHECKED_MIB = 64,  /* beyond which it may hold the next number of times its stored size */
    SC_PICKLE_MAX_GROWTH = 500,
    SC_PICKLE_MAX_STACK = 1 << 20,      /* values not yet in a container; Python adds 1,000 at a time */
    SC_PICKLE_MAX_TEXT_BYTES = 1 << 20, /* of one string */
    SC_PICKLE_MAX_DEPTH = 200,          /* containers being filled at once */
};

/* Streams the file, which may be gzipped. */
SC_MUST_USE sc_status sc_pickle_load(sc_arena *arena, const char *path, sc_values **out, sc_error *err);

/* `name` says where the bytes came from, in an error. */
SC_MUST_USE sc_status sc_pickle_parse(sc_arena *arena, const void *bytes, size_t length, const char *name,
                                      sc_values **out, sc_error *err);

#endif
