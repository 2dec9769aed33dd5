/* Reads a step graph as a compiler would: which results does nothing need, and which are the same in every step? */
#ifndef SC_EVIDENCE_GRAPH_FLOW_H
#define SC_EVIDENCE_GRAPH_FLOW_H

#include "evidence/graph/log.h"

/* Sets each event's `unused_part`. A value is needed if it leads to a gradient for a parameter that is trained, to a
 * read, or to anything that outlives the log. Returns, by storage, whether it is a parameter that gets a gradient and
 * is not trained. */
const bool *sc_graph_find_unused(sc_step_graph *graph);

/* Sets each event's `is_constant`: every step makes it alike, from nothing but numbers and buffers that stay. */
void sc_graph_find_constants(sc_step_graph *graph);

#endif
