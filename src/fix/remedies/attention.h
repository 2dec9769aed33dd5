/* Attention that is written out by hand, turned into one call of `scaled_dot_product_attention`. */
#ifndef SC_FIX_REMEDIES_ATTENTION_H
#define SC_FIX_REMEDIES_ATTENTION_H

#include "fix/remedies/proposal.h"

/* At the place that was opened last: any line from the scores to their product with the values. `dimensions` are the
 * scores', or 0 if unknown; fused kernels take four, so three get one more. With false, the proposal is as it was but
 * for its refusal. */
bool sc_attention_fuse(sc_proposal *proposal, int dimensions);

#endif
