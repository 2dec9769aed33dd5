/* Which ranks hold copies of one model. */
#ifndef SC_FINDINGS_REHEARSAL_REPLICAS_H
#define SC_FINDINGS_REHEARSAL_REPLICAS_H

#include "findings/rule.h"

/* The lowest other rank that DistributedDataParallel keeps in step with this one; or NULL. */
const sc_rehearsed *sc_replica_of(const sc_rehearsal *rehearsal, const sc_rehearsed *rank);

/* Why no replicas could be compared; or NULL. */
const char *sc_replicas_doubt(const sc_case *c);

#endif
