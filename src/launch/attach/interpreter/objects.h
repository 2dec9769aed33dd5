/* Python's objects, read from outside. Each function accepts any address, 0 included, and gives 0, NULL or nothing for
 * one that is not of the kind that it reads. Large objects are cut. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_OBJECTS_H
#define SC_LAUNCH_ATTACH_INTERPRETER_OBJECTS_H

#include "launch/attach/interpreter/python.h"

typedef SC_VECTOR(uint64_t) sc_objects;

/* A str, as the bytes that would name a file; or a bytes object. */
const char *sc_object_text(sc_arena *arena, const sc_python *python, uint64_t object);

sc_bytes sc_object_bytes(sc_arena *arena, const sc_python *python, uint64_t object);

/* An int that is not negative; -1 for anything else. */
int64_t sc_object_count(const sc_python *python, uint64_t object);

/* Of a list or a tuple. */
sc_objects sc_object_items(sc_arena *arena, const sc_python *python, uint64_t object);

typedef struct {
    uint64_t key, value;
    uint64_t value_at; /* where the value's address is kept, until the dict is next resized */
} sc_object_entry;

typedef SC_VECTOR(sc_object_entry) sc_object_entries;

sc_object_entries sc_object_dict(sc_arena *arena, const sc_python *python, uint64_t dict);

/* What `vars()` would give. */
sc_object_entries sc_object_vars(sc_arena *arena, const sc_python *python, uint64_t object);

/* The entry whose key reads so; all zeros if there is none. */
sc_object_entry sc_object_find(sc_arena *arena, const sc_python *python, const sc_object_entries *entries,
                               const char *key);

/* `vars(object)[name]`, for each of the names that dots separate. */
uint64_t sc_object_follow(sc_arena *arena, const sc_python *python, uint64_t object, const char *path);

#endif
