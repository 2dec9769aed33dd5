/* What to do about activations: a fused attention, then checkpointing, and only then a smaller batch. */
#ifndef SC_FINDINGS_MEMORY_ACTIVATIONS_H
#define SC_FINDINGS_MEMORY_ACTIVATIONS_H

#include "findings/rule.h"

/* Sets the suggestion and its effect, and adds to the evidence, the numbers and the lines. The forward pass keeps
 * `bytes`. */
void sc_memory_advise_on_activations(const sc_case *c, sc_finding *f, double bytes);

#endif
