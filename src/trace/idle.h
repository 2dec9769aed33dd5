/* Why a device was idle. */
#ifndef SC_TRACE_IDLE_H
#define SC_TRACE_IDLE_H

#include "trace/events.h"
#include "trace/intervals.h"

typedef enum {
    SC_IDLE_INPUT,
    SC_IDLE_OTHER_RANKS, /* the host was in a collective of its own, such as gloo's */
    SC_IDLE_PROFILER,
    SC_IDLE_HOST_SYNC,
    SC_IDLE_LAUNCH,
    SC_IDLE_HOST_WORK,
    SC_IDLE_QUEUED, /* the next work was already launched */
    SC_IDLE_UNKNOWN,
    SC_IDLE_COUNT,
} sc_idle_cause;

/* What the host was doing. */
typedef struct {
    sc_place place;   /* `file` is NULL if no frame of the user's was open */
    const char *what; /* an operator, an annotation or a runtime call; may be NULL */
    double us;
} sc_trace_culprit;

typedef struct {
    double us;
    SC_VECTOR(sc_trace_culprit) culprits; /* the few most costly, in order */
} sc_idle_part;

typedef struct {
    sc_idle_part parts[SC_IDLE_COUNT]; /* they sum to the window less the busy time */
    size_t syncs;
    double input_us;   /* in the DataLoader, whether or not the device was idle meanwhile */
    double blocked_us; /* in those syncs, whether or not the device was idle afterwards */
} sc_trace_idle;

/* "host_sync", as in JSON. */
const char *sc_idle_cause_name(sc_idle_cause cause);

/* Explains the gaps in `busy` from `start_ns` on. The result lives in `arena`; work is done in the events' own. */
sc_trace_idle sc_trace_idle_explain(sc_arena *arena, const sc_trace_events *events, const sc_stretches *busy,
                                    int64_t start_ns);

/* For a trace without device work: the time that the host itself waited for input. */
sc_trace_idle sc_trace_idle_of_host(sc_arena *arena, const sc_trace_events *events, int64_t start_ns, int64_t end_ns);

#endif
