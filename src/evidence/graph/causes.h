/* Gives each event of a step graph its pass, its module's call and its line. In a backward pass those are its cause's:
 * autograd's sequence numbers tie each node to the event that made it. */
#ifndef SC_EVIDENCE_GRAPH_CAUSES_H
#define SC_EVIDENCE_GRAPH_CAUSES_H

#include "evidence/graph/log.h"
#include "evidence/process/process.h"

/* A compiled region that is not a whole module is added to the modules. */
void sc_graph_find_causes(sc_step_graph *graph, const sc_process *process);

/* The innermost frame of a stack that is the user's or a library's, other than PyTorch's. */
const sc_frame *sc_graph_site(const sc_process *process, uint32_t frame);

#endif
