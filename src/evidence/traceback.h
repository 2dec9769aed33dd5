/* Finds the user's lines in the traceback that ended a command. */
#ifndef SC_EVIDENCE_TRACEBACK_H
#define SC_EVIDENCE_TRACEBACK_H

#include "document/finding.h"
#include "run/origin.h"

typedef struct {
    const char *exception; /* "KeyError: 'loss'"; NULL if there is no traceback through the user's code */
    sc_places where;       /* the innermost first */
} sc_traceback;

/* Reads what Python prints, with torchrun's prefixes or a loader worker's own traceback inside it. The last such
 * traceback counts, unless it only says that another rank has gone. */
sc_traceback sc_traceback_find(sc_arena *arena, const char *output, const sc_libraries *libraries);

#endif
