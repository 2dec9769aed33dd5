/* The names in a trace, each kept once, and what they mean. */
#ifndef SC_TRACE_NAMES_H
#define SC_TRACE_NAMES_H

#include <stdint.h>

#include "document/finding.h"

typedef enum {
    SC_NAME_PLAIN,
    SC_NAME_BACKWARD, /* the engine's run of one node */
    SC_NAME_COLLECTIVE_OPERATOR,
    SC_NAME_STEP,
    SC_NAME_LOADER,
    SC_NAME_OPTIMIZER,
    SC_NAME_NCCL, /* also RCCL, which uses the same names */
    SC_NAME_HOST_COLLECTIVE,
    SC_NAME_SYNC, /* a runtime call that returns only when the device has caught up */
    SC_NAME_PAGEABLE_UPLOAD,
    SC_NAME_PAGEABLE_DOWNLOAD,
} sc_name_role;

typedef struct {
    const char *text;
    size_t length;
    uint64_t hash;
    sc_name_role role;
} sc_trace_name;

/* Start with `{.arena = arena}`. An id indexes `list`; 0 is the empty name, and stands for none. */
typedef struct {
    sc_arena *arena;
    SC_VECTOR(sc_trace_name) list;
    uint32_t *slots;
    size_t slot_count, bytes;
} sc_trace_names;

uint32_t sc_trace_names_add(sc_trace_names *names, const char *text, size_t length);

/* Whether "file(line): function" is in the user's own code. */
bool sc_trace_frame_is_users(const char *frame, size_t length);

/* The place that a frame, which passed the test above, names. Its strings are copies. */
sc_place sc_trace_frame_place(sc_arena *arena, const char *frame);

#endif
