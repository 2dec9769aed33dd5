/* One process's step graph, checked and indexed. capture/graph_format.h describes what was logged.
 *
 * In every vector, item 0 is a placeholder, so an index of 0 means none. */
#ifndef SC_EVIDENCE_GRAPH_LOG_H
#define SC_EVIDENCE_GRAPH_LOG_H

#include "base/file.h"
#include "capture/graph_format.h"
#include "evidence/evidence.h"

typedef struct {
    const char *text;
    uint32_t traits;
    double peak_per_s; /* of a dtype; 0 if it was not measured */
} sc_graph_name;

typedef struct {
    const char *name, *type;
    uint32_t parent, frame;
    bool is_loose, is_compiled;
} sc_graph_module;

typedef struct {
    uint32_t held, module; /* SC_HELD_AS_PARAMETER and the like */
    uint32_t freed_at;     /* the first event after that */
    bool is_written;
} sc_graph_storage;

/* One that an event returned or wrote is a value. Writing to a storage makes a new value from its last. */
typedef struct {
    sc_graph_tensor_record record;
    uint32_t event;
    uint32_t source; /* the value that the event was given in it; 0 for one from before the log, or from outside it */
    bool is_value;
    bool is_read;  /* without an operator */
    bool is_final; /* the last of its storage */
    bool is_older; /* its storage was not made by a logged operator */
} sc_graph_tensor;

typedef enum {
    SC_PASS_FORWARD,
    SC_PASS_BACKWARD,
    SC_PASS_RECOMPUTE,
    SC_PASS_OPTIMIZER,
    SC_PASS_BETWEEN,   /* outside any module: a loss, or clipping */
    SC_PASS_ELSEWHERE, /* loading, evaluation and so on */
} sc_graph_pass;

typedef struct {
    sc_graph_event_record record;
    const char *name; /* of an operator or an autograd function; else empty */
    uint32_t step, first_tensor, tensors;
    double gap_device_s, device_s;

    /* From causes.h. */
    sc_graph_pass pass;
    uint32_t scope; /* the event that began the innermost one; an end is inside the scope that it ends */
    uint32_t call;
    uint32_t cause; /* in a backward pass, the event that made the running node */
    uint32_t frame; /* its own stack, or its cause's */
    uint32_t line;  /* a stack with the user's line: the same, unless a library recomputes for `backward()` */
    bool has_backward;

    /* From times.h and arithmetic.h: its part in an average step. On an accelerator, only `host_s` is the host's. */
    double work_s; /* in an operator, or in whatever a custom function or compiled region ran unseen */
    double gap_s, host_s;
    double flops, bytes;

    /* From flow.h. */
    double unused_part; /* of its results, which nothing needs */
    bool is_constant;
} sc_graph_event;

typedef struct {
    uint32_t module, caller, event;
    bool counts; /* as a call of its module: it is no recomputation, and no wrapper's call of what it wraps */
} sc_graph_call;

typedef struct {
    sc_arena *arena;
    SC_VECTOR(sc_graph_name) names;
    SC_VECTOR(sc_graph_module) modules;
    SC_VECTOR(sc_graph_storage) storages;
    SC_VECTOR(sc_graph_tensor) tensors;
    SC_VECTOR(sc_graph_event) events;                /* of whole steps, which count from 1 */
    SC_VECTOR(sc_graph_event) idle;                  /* operators that did nothing; no placeholder */
    SC_VECTOR(sc_graph_optimizer_record) optimizers; /* no placeholder */
    SC_VECTOR(sc_graph_call) calls;                  /* from causes.h */
    uint32_t steps, widened_frame;
    double peak_bytes_per_s, took_s; /* 0 if unknown */
    bool sees_reads, has_device_times;
    const char *failure; /* may be NULL */
} sc_step_graph;

/* A log that is cut or damaged keeps its whole steps. `frames` is the number that its process's capture has. */
SC_MUST_USE sc_status sc_step_graph_read(sc_arena *arena, sc_bytes content, const char *name, size_t frames,
                                         sc_step_graph *out, sc_error *err);

/* The same from a process's file. One that wrote none has a graph without steps. */
SC_MUST_USE sc_status sc_step_graph_load(const sc_evidence *evidence, const sc_process *process, sc_step_graph *out,
                                         sc_error *err);

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define SC_EACH_EVENT(event, graph)                                                                                    \
    for (sc_graph_event *event = (graph)->events.items + 1; event < (graph)->events.items + (graph)->events.count;     \
         event++)

#define SC_EACH_TENSOR(tensor, graph, event)                                                                           \
    for (sc_graph_tensor *tensor = (graph)->tensors.items + (event)->first_tensor;                                     \
         tensor < (graph)->tensors.items + (event)->first_tensor + (event)->tensors; tensor++)
/* NOLINTEND(bugprone-macro-parentheses) */

static inline size_t sc_graph_index(const sc_step_graph *graph, const sc_graph_event *event) {
    return (size_t)(event - graph->events.items);
}

static inline bool sc_graph_is_operator(const sc_graph_event *event) {
    return event->record.kind == SC_GRAPH_OPERATOR;
}

/* Whether it computes the model's values, and not gradients. */
static inline bool sc_graph_goes_forward(const sc_graph_event *event) {
    return event->pass == SC_PASS_FORWARD || event->pass == SC_PASS_RECOMPUTE || event->pass == SC_PASS_BETWEEN;
}

static inline uint32_t sc_graph_traits(const sc_step_graph *graph, const sc_graph_event *event) {
    return sc_graph_is_operator(event) ? graph->names.items[event->record.subject].traits : 0;
}

/* The event that made what a tensor held when it was given; the placeholder if none did. */
static inline sc_graph_event *sc_graph_maker(const sc_step_graph *graph, const sc_graph_tensor *given) {
    return &graph->events.items[graph->tensors.items[given->source].event];
}

/* An event's first tensor with that flag and position; the placeholder if it has none. */
const sc_graph_tensor *sc_graph_tensor_at(const sc_step_graph *graph, const sc_graph_event *event, unsigned flag,
                                          unsigned position);

double sc_graph_values(const sc_graph_tensor *tensor);

/* Counted from the last, which is 0. It is 1 where there is no such dimension. */
double sc_graph_length(const sc_graph_tensor *tensor, unsigned from_end);

/* Whether it is one of these operators of ATen, or its in-place form: "mul div". */
bool sc_graph_is(const sc_graph_event *event, const char *names);

#endif
