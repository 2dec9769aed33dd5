/* What following one warm-up step line by line showed. */
#ifndef SC_EVIDENCE_STACKS_SURVEY_H
#define SC_EVIDENCE_STACKS_SURVEY_H

#include "evidence/process/process.h"

/* Whether a line from `first` to `last` is of a kind: "graph" if it added to the autograd graph, "loop" if it ran many
 * times in one call. */
bool sc_survey_has(const sc_process *process, const char *kind, const char *file, int64_t first, int64_t last);

/* Whether the stack is inside the function that makes the batches, where there is no DataLoader. */
bool sc_stack_makes_batch(const sc_process *process, uint32_t frame);

#endif
