/* What the rules about the step graph share. A rule marks the part of each event's time that it is about. */
#ifndef SC_FINDINGS_GRAPH_PARTS_H
#define SC_FINDINGS_GRAPH_PARTS_H

#include "findings/rule.h"

/* Zeros, by event. */
double *sc_parts_new(const sc_case *c);

/* Gives each event of a backward pass its cause's part. */
void sc_parts_add_backward(const sc_case *c, double *parts);

/* Their share of the window, less what earlier rules about the graph have claimed. */
double sc_parts_share(const sc_case *c, const double *parts);

/* If they come to `least_share`, the finding claims them and names their lines, and later rules do without them. */
bool sc_finding_claim_parts(const sc_case *c, sc_finding *f, double *parts, double least_share);

/* The costliest operator among them that is in no backward pass or, failing that, the cause of one that is. */
const sc_graph_event *sc_parts_heaviest(const sc_case *c, const double *parts);

/* Names the user's line on a stack of the graph's, ahead of the finding's other places. */
void sc_finding_blame_first(const sc_case *c, sc_finding *f, uint32_t frame);

/* For a remedy: the user's files that ran, and what each line did in the forward passes of the first step. */
void sc_finding_note_files(const sc_case *c, sc_finding *f);
void sc_finding_note_lines(const sc_case *c, sc_finding *f, bool (*is_marked)(const sc_graph_event *event));

/* " in `layers.*.mlp`", or "". It also sets `numbers.module` and, for a library's code, `numbers.inside`. */
const char *sc_finding_say_module(const sc_case *c, sc_finding *f, const sc_graph_event *event);

/* A module's name, or its pattern if others share that. The model itself goes by its class. */
const char *sc_case_module_name(const sc_case *c, uint32_t module);

/* "2 x 4 x 512". */
const char *sc_say_shape(sc_arena *arena, const sc_graph_tensor *tensor);

/* An event's first value; the placeholder if it has none. */
const sc_graph_tensor *sc_graph_result(const sc_step_graph *graph, const sc_graph_event *event);

#endif
