/* The events of one trace that an analysis needs, in a few words each: what the host did, as a tree for each thread,
 * and what the device did, tied to the calls that launched it. */
#ifndef SC_TRACE_EVENTS_H
#define SC_TRACE_EVENTS_H

#include "trace/names.h"
#include "trace/stream.h"

enum {
    SC_TRACE_MOST_KEPT = 32000000, /* about 10 GB of trace */
    SC_TRACE_MOST_STEPS = 100000,
    SC_TRACE_MOST_NAMES = 1000000, /* different ones, threads included */
    SC_TRACE_MOST_NAMES_MIB = 256,
};

typedef enum {
    SC_EVENT_MODULE,
    SC_EVENT_FRAME, /* a function of the user's; other Python calls are dropped */
    SC_EVENT_ANNOTATION,
    SC_EVENT_OPERATOR,
    SC_EVENT_RUNTIME,
    SC_EVENT_OVERHEAD, /* the profiler's own */
    SC_EVENT_KERNEL,
    SC_EVENT_TRANSFER,   /* a copy or a memset */
    SC_EVENT_ARROW_TAIL, /* at a forward operator */
    SC_EVENT_ARROW_HEAD, /* at its backward node */
    SC_EVENT_OTHER,
} sc_event_kind;

typedef struct {
    int64_t start_ns, end_ns;
    uint32_t name, thread; /* ids of names */
    uint32_t frame;        /* the name of the innermost user frame, or 0 */
    uint32_t parent;       /* an index in `host` plus 1, or 0: what encloses it, or for device work its launch */
    union {
        uint32_t correlation; /* of a runtime call, device work or an arrow */
        uint32_t sequence;    /* of an operator: autograd's number plus 1, or 0 */
    };
    uint16_t forward_thread; /* of a backward node: the profiler's own id for the thread that made it; else 0 */
    uint8_t kind;
    bool blocks; /* a runtime call that waits for the device */
} sc_trace_event;

typedef SC_VECTOR(sc_trace_event) sc_trace_event_list;

typedef struct {
    sc_trace_names names;
    sc_trace_event_list host;   /* by thread, then by start; parents first */
    sc_trace_event_list device; /* by start */
    /* Calls of modules, in the order of `host` but outside its tree. Their `name` is a class's. */
    sc_trace_event_list modules;
    sc_trace_event_list arrows; /* by id, tails first */
    bool *drives;               /* by thread: it marks steps or launches device work */
    sc_trace_reading reading;
    const char *bad_number;   /* the first that should have been one, for a message; or NULL */
    size_t untimed;           /* events skipped because their time makes no sense */
    int64_t rank, world_size; /* -1 if the file does not say */
    const char *device_name;  /* may be NULL */
    bool has_several_devices, has_stacks, has_runtime_calls;
} sc_trace_events;

/* After a failure, only `out->reading` means anything. */
SC_MUST_USE sc_status sc_trace_events_load(sc_arena *arena, const char *path, sc_trace_events *out, sc_error *err);

static inline const sc_trace_name *sc_trace_event_name(const sc_trace_events *events, const sc_trace_event *event) {
    return &events->names.list.items[event->name];
}

static inline const sc_trace_event *sc_trace_event_parent(const sc_trace_events *events, const sc_trace_event *event) {
    return event->parent ? &events->host.items[event->parent - 1] : NULL;
}

/* The order of `host`, as a comparison for qsort. */
int sc_trace_event_order(const void *left, const void *right);

/* The innermost event of a thread at a moment, or NULL. */
const sc_trace_event *sc_trace_event_at(const sc_trace_events *events, uint32_t thread, int64_t at_ns);

/* The nearest or the furthest operator around a host event, itself included; NULL if there is none. */
const sc_trace_event *sc_trace_event_operator(const sc_trace_events *events, const sc_trace_event *event,
                                              bool outermost);

#endif
