/* Reads a Chrome trace, plain or gzip, one event at a time. Memory is bounded by the largest event. */
#ifndef SC_TRACE_STREAM_H
#define SC_TRACE_STREAM_H

#include <stdbool.h>

#include "base/json.h"

enum {
    SC_TRACE_CHUNK_BYTES = 1 << 17, /* read at a time */
    SC_TRACE_MOST_VALUE_MIB = 16,   /* one event, one other top-level member, or the blanks between two */
    SC_TRACE_MOST_DEPTH = 64,
    SC_TRACE_UNCHECKED_EVENTS = 1000000, /* beyond these, gzip must take the next number of bytes for each */
    SC_TRACE_FEWEST_STORED_BYTES = 2,    /* real traces take over 10 */
    SC_TRACE_MOST_MEMBERS = 10000,
    SC_TRACE_MOST_UNREADABLE = 100000,
};

/* Values are borrowed for the length of the call. */
typedef struct {
    sc_status (*event)(void *context, yyjson_val *event, sc_error *err);
    void (*member)(void *context, const char *key, yyjson_val *value); /* the top-level ones but traceEvents */
    void *context;
} sc_trace_visitor;

typedef struct {
    size_t events;     /* whole items of traceEvents */
    size_t unreadable; /* those of them that are not JSON objects, and were skipped */
    bool is_cut;       /* the file ends early, or stops being a trace */
    bool is_foreign;   /* set with a failure: this is some other kind of file */
} sc_trace_reading;

/* A file that is cut after its first event is not an error. */
SC_MUST_USE sc_status sc_trace_stream(const char *path, const sc_trace_visitor *visitor, sc_trace_reading *out,
                                      sc_error *err);

#endif
