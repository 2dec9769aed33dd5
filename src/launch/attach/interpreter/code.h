/* Code objects: a function's name, its file and its lines. Each is read once, and checked now and then. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_CODE_H
#define SC_LAUNCH_ATTACH_INTERPRETER_CODE_H

#include "base/index.h"
#include "launch/attach/interpreter/python.h"

typedef struct {
    const char *name, *file;
    int first_line;
    uint32_t number;    /* from 1, in the order in which they were met */
    uint64_t variables; /* the tuple of its locals' names */
    size_t variable_count;
    size_t instructions;
    int *lines; /* of each instruction; 0 for none */

    uint64_t fingerprint; /* tells it from a later one at the same address */
    uint64_t checked_in;  /* the era */
} sc_code;

typedef struct {
    sc_arena *arena;
    const sc_python *python;
    uint64_t era;        /* raise it to have each checked again at its next use */
    sc_index by_address; /* needs the arena too */
    SC_VECTOR(sc_code *) all;
    size_t instructions;
} sc_codes;

/* NULL if there is no code object at that address. It lives as long as the arena. */
const sc_code *sc_codes_find(sc_codes *codes, uint64_t address);

#endif
