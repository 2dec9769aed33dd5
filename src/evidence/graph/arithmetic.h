/* What an operator computes and moves, from its name and its tensors' shapes. A multiply-add counts as 2. */
#ifndef SC_EVIDENCE_GRAPH_ARITHMETIC_H
#define SC_EVIDENCE_GRAPH_ARITHMETIC_H

#include "evidence/graph/log.h"

/* Fills in each event's `flops` and `bytes`. */
void sc_graph_count(sc_step_graph *graph);

/* For a product of matrices, the position of its left operand; else -1. */
int sc_graph_product_at(const sc_graph_event *event);

/* PyTorch's FlopCounterMode has no formula for these, so a total that is to agree with it leaves them out. */
bool sc_graph_is_uncounted(const sc_graph_event *event);

/* Whether an operator's name says that it computes much, whether or not there is a count of that. */
bool sc_work_is_heavy(const char *name);

/* An operator that touches no more than this, and computes little, costs about as much to start as to run. */
double sc_work_tiny_bytes(bool on_accelerator);
bool sc_work_is_small(bool on_accelerator, double bytes, double flops);

#endif
