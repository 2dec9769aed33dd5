/* From a finding to a change in the source that may cure it. */
#ifndef SC_FIX_REMEDIES_REMEDY_H
#define SC_FIX_REMEDIES_REMEDY_H

#include "document/finding.h"
#include "fix/source/change.h"

/* A remedy's change, as it is put together. */
typedef struct {
    sc_arena *arena;
    sc_sources *sources;
    const sc_finding *finding;
    yyjson_val *numbers; /* the finding's */
    const char *device;

    sc_change change;
    sc_strings steps; /* the change in words, such as "num_workers=2 at train.py:40" */
    sc_strings notes; /* what to know before keeping it */
    sc_error refusal; /* why there is no change */
} sc_proposal;

typedef struct {
    const char *id, *title;
    const char *findings[3]; /* those that it answers */
    const char *caution;     /* what a short trial cannot show; may be NULL */
    /* A remedy that must have been kept first, and after which this one is worth trying if epochs are short. */
    const char *follows;
    bool (*propose)(sc_proposal *proposal);
} sc_remedy;

/* Ended by one with no id. */
extern const sc_remedy sc_remedies[];

/* NULL if the finding has none. */
const sc_remedy *sc_remedy_for(const char *finding_id);

/* Whether acting on the finding alters what the user asked their script to do. */
bool sc_remedy_would_change_intent(const char *finding_id);

/* The proposal has no change if the source cannot be edited safely. */
sc_proposal sc_remedy_propose(const sc_remedy *remedy, sc_sources *sources, const sc_finding *finding,
                              const char *device);

#endif
