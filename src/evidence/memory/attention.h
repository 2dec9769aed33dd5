/* Attention that keeps its score matrices: a product of activations, a softmax and another product, joined only by what
 * a fused kernel can do as well. */
#ifndef SC_EVIDENCE_MEMORY_ATTENTION_H
#define SC_EVIDENCE_MEMORY_ATTENTION_H

#include "evidence/evidence.h"
#include "evidence/memory/graph.h"
#include "evidence/memory/profile.h"

/* Of the kind that keeps most; it has no bytes if there is none. Instead of its `block`, *module is set to the module
 * around the largest, or to -1. */
sc_memory_attention sc_memory_find_attention(const sc_evidence *evidence, const sc_process *process,
                                             const sc_saved_graph *graph, int *module);

#endif
