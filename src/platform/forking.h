/* What a process must know and do for its forked children to pass for processes that were started afresh. */
#ifndef SC_PLATFORM_FORKING_H
#define SC_PLATFORM_FORKING_H

#include <stdbool.h>

#include "base/vector.h"

/* What this process has that a child would lack or share, as in "starts a thread"; or NULL. Its own descriptors are
 * those up to `last_own_fd`. */
const char *sc_forking_hazard(sc_arena *arena, int last_own_fd);

typedef struct {
    char *start;
    size_t bytes;
    bool is_written;
} sc_page_run;

typedef SC_VECTOR(sc_page_run) sc_page_runs;

/* The private pages that are in memory now. */
sc_page_runs sc_forking_resident_pages(sc_arena *arena);

/* A child copies its parent's pages when it first writes to them, and maps its files' pages anew. This does all that
 * at once, so that no timed step pays for it, and the child's resident memory is what a fresh process's would be. */
void sc_forking_take_pages(const sc_page_runs *runs);

#endif
