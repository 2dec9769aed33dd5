/* Activation checkpointing for the block that keeps most. The names of parameters stay as they are. */
#ifndef SC_FIX_REMEDIES_CHECKPOINTING_H
#define SC_FIX_REMEDIES_CHECKPOINTING_H

#include "fix/remedies/proposal.h"

bool sc_checkpointing_propose(sc_proposal *proposal);

#endif
