/* Finds the run directories of a job's nodes, which may have been copied together in several ways. */
#ifndef SC_RUN_NODES_H
#define SC_RUN_NODES_H

#include <stdbool.h>

#include "base/vector.h"

#define SC_NODE_PREFIX "node"

typedef struct {
    sc_strings folders; /* sorted; empty if it is no job */
    bool gave_up;       /* on a part that was too large to search */
} sc_node_search;

/* Looks in `folder`, unless that is a run itself, and two levels below. The work is bounded, whatever it is given. */
sc_node_search sc_run_find_nodes(sc_arena *arena, const char *folder);

#endif
