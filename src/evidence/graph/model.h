/* The inside of the lead's model: an average step of the window, by module and by line, from its step graph. */
#ifndef SC_EVIDENCE_GRAPH_MODEL_H
#define SC_EVIDENCE_GRAPH_MODEL_H

#include "evidence/graph/log.h"
#include "evidence/steps/device_time.h"

typedef struct {
    double seconds[SC_PASS_RECOMPUTE + 1]; /* by pass */
    double flops;                          /* NaN if compiled code has a part in it */
} sc_model_cost;

typedef struct {
    const sc_graph_module *module;
    double calls;
    sc_model_cost cost; /* with its children, and with whatever else it called */
    double own_s;
    bool was_used;
} sc_model_row;

typedef struct {
    const sc_graph_event *heaviest;
    sc_model_cost cost;
} sc_model_line;

typedef SC_VECTOR(sc_model_line) sc_model_lines;

typedef enum { SC_BOUND_ARITHMETIC, SC_BOUND_MEMORY, SC_BOUND_LAUNCHES, SC_BOUND_UNSEEN, SC_BOUNDS } sc_model_bound;

typedef struct {
    const char *absence;         /* why there is nothing else here; NULL if there is */
    const sc_evidence *evidence; /* that has the graph's frames */
    sc_step_graph graph;
    const bool *is_untrained; /* by storage, as flow.h says */
    bool on_device, has_compiled, recomputes;
    double step_s, logged_s[SC_PHASE_COUNT], window_s[SC_PHASE_COUNT];
    sc_model_row *rows;                                           /* by module */
    const char *dtype;                                            /* of most of the arithmetic; may be NULL */
    double flops, uncounted_flops, peak_flops_per_s, utilisation; /* NaN where unknown */
    double bound_share[SC_BOUNDS]; /* of the time in forward, backward, the loss and the optimizer */
    sc_model_bound bound;
    sc_strings limits;
} sc_model;

/* For evidence with measured steps. */
sc_model *sc_model_load(const sc_evidence *evidence, const sc_device_time *device);

static inline double sc_model_cost_seconds(const sc_model_cost *cost) {
    return cost->seconds[SC_PASS_FORWARD] + cost->seconds[SC_PASS_BACKWARD] + cost->seconds[SC_PASS_RECOMPUTE];
}

void sc_model_cost_add(sc_model_cost *to, const sc_model_cost *more);

/* The user's lines, most costly first. `parts` weighs each event; with NULL it is all that has to do with gradients. */
sc_model_lines sc_model_lines_of(const sc_model *model, const double *parts);

/* Its place. In a library's model, `inside` is the function there that ran the operators. */
sc_place sc_model_line_place(const sc_model *model, const sc_model_line *line);

/* Whether starting it costs about as much as running it. */
bool sc_model_is_small(const sc_model *model, const sc_graph_event *event);

/* "arithmetic", "memory traffic", ... */
const char *sc_model_say_bound(sc_model_bound bound);

#endif
