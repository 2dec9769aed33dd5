/* Repeated blocks of a model. Modules are one group when their patterns and types are equal, and a group of one keeps
 * its own name. */
#ifndef SC_EVIDENCE_GRAPH_PATTERNS_H
#define SC_EVIDENCE_GRAPH_PATTERNS_H

#include "base/arena.h"

/* `name` with `*` for each component that is all digits: "layers.3.mlp" gives "layers.*.mlp". */
const char *sc_module_pattern(sc_arena *arena, const char *name);

#endif
