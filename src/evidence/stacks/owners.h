/* Which line answers for a stack's time, where the innermost line of the user's code would say nothing.
 *
 * A loader, a framework or a Compose hands work to objects that the script built earlier: that time belongs to the line
 * that built them. Evaluation belongs to the call that starts it. */
#ifndef SC_EVIDENCE_STACKS_OWNERS_H
#define SC_EVIDENCE_STACKS_OWNERS_H

#include "evidence/evidence.h"

/* Fills in each frame's `part` and `errand`, once its `user` is known. */
void sc_owners_attach(sc_evidence *evidence);

/* The stack that a sample's time goes to: for evaluation, the call that started it. */
uint32_t sc_stack_charged(const sc_process *process, uint32_t frame, sc_phase phase);

/* The frame of user code that answers for a stack; a placeholder that is no user code if there is none. */
const sc_frame *sc_stack_owner(const sc_process *process, uint32_t frame);

#endif
