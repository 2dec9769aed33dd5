/* Where CPython keeps things, in bytes from the start of each struct. From 3.13 the interpreter says so itself. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_LAYOUT_H
#define SC_LAUNCH_ATTACH_INTERPRETER_LAYOUT_H

#include "launch/attach/interpreter/memory.h"

enum { SC_OLDEST_MINOR = 11, SC_NEWEST_MINOR = 14 };

/* No offset is larger than this in a thread, a frame or a code object, so a copy of that many bytes holds them all. */
enum { SC_LAYOUT_MOST_BYTES = 248 };

/* The same in every 64-bit build that has a GIL. */
enum {
    SC_OBJECT_TYPE = 8,
    SC_OBJECT_SIZE = 16,
    SC_TYPE_BASIC_SIZE = 32,
    SC_TYPE_FLAGS = 168,
    SC_TYPE_DICT_OFFSET = 288,
    SC_INTEGER_DIGITS = 24,
    SC_BYTES_CONTENT = 32,
    SC_STRING_STATE = 32,
    SC_LIST_ITEMS = 24,
    SC_DICT_KEYS = 32,
    SC_DICT_VALUES = 40,
    SC_KEYS_LOG_INDEX_BYTES = 9,
    SC_KEYS_KIND = 10,
    SC_KEYS_ENTRIES = 24,
    SC_KEYS_INDICES = 32,
    SC_GIL_HOLDER = 8,
    SC_GIL_LOCKED = 16,
};

typedef struct {
    uint64_t interpreters; /* in the runtime */
    struct {
        uint64_t next, threads, modules, sys, collecting;
        uint64_t gil; /* in 3.11, from the runtime */
    } interpreter;
    struct {
        uint64_t next, interpreter, id, native_id;
        uint64_t frame; /* before 3.13, this leads to a struct on the C stack... */
    } thread;
    uint64_t c_frame; /* ...that has the frame here */
    struct {
        uint64_t previous, code, instruction, owner, globals, locals;
    } frame;
    struct {
        uint64_t file, name, lines, first_line, variables, instructions;
    } code;
    uint64_t ascii_bytes, compact_bytes; /* of a string's header */
    uint64_t tuple_items, shared_keys, split_values;
} sc_python_layout;

/* False if the runtime's own table is missing or makes no sense. */
bool sc_python_layout_find(const sc_foreign *memory, uint64_t runtime, int minor, sc_python_layout *out);

bool sc_python_is_free_threaded(const sc_foreign *memory, uint64_t runtime, int minor);

#endif
