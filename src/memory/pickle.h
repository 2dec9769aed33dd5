/* Reads pickles of protocols 2 to 5 that hold only dicts, lists, tuples, strings, numbers, bools and None. It knows no
 * opcode that names a class or calls anything, so a file cannot run code. */
#ifndef SC_MEMORY_PICKLE_H
#define SC_MEMORY_PICKLE_H

#include "memory/values.h"

enum {
    SC_PICKLE_MAX_VALUES = 1 << 28,     /* also the limit on the memo and on the stack */
    SC_PICKLE_MAX_ITEMS = 1 << 30,      /* in all containers together, equal lists counting once */
    SC_PICKLE_MAX_TEXT_BYTES = 1 << 20, /* of one string */
    SC_PICKLE_MAX_DEPTH = 200,          /* containers being filled at once */
};

/* Streams the file, which may be gzipped. */
SC_MUST_USE sc_status sc_pickle_load(sc_arena *arena, const char *path, sc_values **out, sc_error *err);

/* `name` says where the bytes came from, in an error. */
SC_MUST_USE sc_status sc_pickle_parse(sc_arena *arena, const void *bytes, size_t length, const char *name,
                                      sc_values **out, sc_error *err);

#endif
