/* The search of `fix --goal memory`. */
#ifndef SC_FIX_MEMORY_SEARCH_H
#define SC_FIX_MEMORY_SEARCH_H

#include "fix/candidates.h"

/* Sets `proven` if the winners are a patch to hand over. */
SC_MUST_USE sc_status sc_memory_search(sc_search *search, bool *proven, sc_error *err);

#endif
