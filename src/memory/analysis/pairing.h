/* Which devices and pools of two runs are the same. */
#ifndef SC_MEMORY_ANALYSIS_PAIRING_H
#define SC_MEMORY_ANALYSIS_PAIRING_H

#include "memory/analysis/context.h"

typedef struct {
    sc_selector side[2]; /* reference, candidate */
    bool has[2];
    const char *match;
} sc_pairing;

typedef struct {
    SC_VECTOR(sc_pairing) all;
    sc_index places[2]; /* for each side, by sc_selector_key, plus 1 */
} sc_pairings;

/* Scopes, devices, pools and streams, over all of `points`, whose first half is the reference's. In a group, only the
 * maps for the rank that is tagged apply. */
SC_MUST_USE sc_status sc_pair_up(sc_memory_analysis *a, sc_memory_point *const *points, size_t count, bool same_run,
                                 sc_pairings *out);

/* NULL if there is none. */
const sc_pairing *sc_pairing_find(const sc_pairings *pairings, int side, sc_selector wanted);

/* For a side that is absent, zero and -1. */
sc_usage sc_pairing_usage(const sc_pairing *pairing, int side, const sc_memory_point *point);
int64_t sc_pairing_used_bytes(const sc_pairing *pairing, int side, const sc_memory_point *point);

#endif
