/* From a finding to a change in the source that may cure it. */
#ifndef SC_FIX_REMEDIES_REMEDY_H
#define SC_FIX_REMEDIES_REMEDY_H

#include "fix/remedies/proposal.h"

/* Ended by NULL. */
extern const sc_remedy *const sc_remedy_tables[];

/* NULL if the finding has none. */
const sc_remedy *sc_remedy_for(const char *finding_id);

/* Whether acting on the finding alters what the user asked their script to do. */
bool sc_remedy_would_change_intent(const char *finding_id);

/* The proposal has no change if the source cannot be edited safely. */
sc_proposal sc_remedy_propose(const sc_remedy *remedy, sc_sources *sources, const sc_finding *finding,
                              const char *device);

#endif
