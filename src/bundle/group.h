/* The bundles of one job, one for each rank. */
#ifndef SC_BUNDLE_GROUP_H
#define SC_BUNDLE_GROUP_H

#include "bundle/bundle.h"

enum { SC_GROUP_MAX_RANKS = 1 << 20 };

typedef struct {
    const char *origin;             /* what messages call it */
    SC_VECTOR(sc_bundle *) members; /* by rank */
    const sc_bundle *longest;       /* every member's labels are a start of this one's */
    int64_t world_size;             /* -1 if not known */
    SC_VECTOR(int64_t) missing_ranks;
    bool complete;
    sc_strings warnings;
} sc_bundle_group;

/* Takes the source's members, or each direct child of its path that has a manifest. Runs that cannot be one job's are
 * an error; missing and crashed ranks are warnings. */
SC_MUST_USE sc_status sc_bundle_group_open(sc_arena *arena, const sc_bundle_source *source, sc_bundle_group *out,
                                           sc_error *err);

/* `ranks`, `missing_ranks`, `world_size` and `complete`. */
void sc_bundle_group_add_json(sc_json to, const sc_bundle_group *group);

#endif
