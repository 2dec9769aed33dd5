/* Why a rehearsal did not go through, and whether being a rehearsal may be the reason. */
#ifndef SC_FINDINGS_REHEARSAL_FAILURE_H
#define SC_FINDINGS_REHEARSAL_FAILURE_H

#include "evidence/rehearsal/rehearsal.h"

typedef struct {
    sc_failure common;
    const char *summary;   /* a sentence */
    const char *exception; /* may be NULL */
    sc_places where;
    bool may_be_from_rehearsal;
} sc_check_failure;

/* NULL unless the command crashed, timed out, came to a standstill or trained nothing. */
const sc_check_failure *sc_check_failure_of(const sc_rehearsal *rehearsal);

/* Whether the script asked for torch.compile, which a rehearsal does without. */
bool sc_check_skipped_compiling(const sc_evidence *evidence);

#endif
