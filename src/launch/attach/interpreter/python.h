/* A running CPython, found in another process's memory. */
#ifndef SC_LAUNCH_ATTACH_INTERPRETER_PYTHON_H
#define SC_LAUNCH_ATTACH_INTERPRETER_PYTHON_H

#include "launch/attach/interpreter/layout.h"

typedef struct {
    sc_foreign memory;
    int minor;
    const char *version; /* "3.12.4"; NULL before 3.11, which does not say */
    sc_python_layout layout;
    uint64_t interpreter; /* the main one */
    uint64_t gil;
    uint64_t code_type, true_object, false_object;
} sc_python;

typedef enum {
    SC_PYTHON_FOUND,
    SC_PYTHON_ABSENT,
    SC_PYTHON_TOO_OLD,
    SC_PYTHON_TOO_NEW,
    SC_PYTHON_FREE_THREADED,
    SC_PYTHON_IDLE, /* it has not started yet, or has ended, or is not laid out as its version should be */
} sc_python_finding;

/* `images` are where its program and its libpython begin, in that order. */
sc_python_finding sc_python_find(sc_arena *arena, sc_foreign memory, const uint64_t *images, size_t count,
                                 sc_python *out);

typedef struct {
    uint64_t address, id; /* the id is threading.get_ident() */
    pid_t native_id;      /* as the process itself knows it */
} sc_python_thread;

typedef SC_VECTOR(sc_python_thread) sc_python_threads;

/* The newest first, so the main thread is last. */
sc_python_threads sc_python_list_threads(sc_arena *arena, const sc_python *python);

/* The address of the thread that has the GIL, or 0. */
uint64_t sc_python_gil_holder(const sc_python *python);

bool sc_python_is_in_gil(const sc_python *python, uint64_t address);

/* Whether the garbage collector is at work. */
bool sc_python_is_collecting(const sc_python *python);

#endif
