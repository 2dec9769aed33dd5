/* The lines and holders in a rank's memory facts. */
#ifndef SC_EVIDENCE_MEMORY_LINES_H
#define SC_EVIDENCE_MEMORY_LINES_H

#include "evidence/evidence.h"
#include "evidence/memory/profile.h"

/* False if the site has no line of the user's. */
bool sc_memory_place_of(const sc_evidence *evidence, const sc_process *process, const sc_memory_site *site,
                        sc_place *out);

/* Summed by line of the user's code and by part, largest first. */
sc_memory_lines sc_memory_lines_of(const sc_evidence *evidence, const sc_process *process,
                                   const sc_memory_sites *sites);

/* The lines that have more in `more` than in `less`, and by how much. */
sc_memory_lines sc_memory_lines_beyond(sc_arena *arena, const sc_memory_lines *more, const sc_memory_lines *less);

/* Compares the rank's last census with an earlier one, to set its growing lines and holders, and its room. */
void sc_memory_compare_censuses(const sc_evidence *evidence, sc_memory_rank *rank);

/* Sets the rank's unused holders, once its growing ones are known. */
void sc_memory_find_unused(const sc_evidence *evidence, sc_memory_rank *rank);

/* The lines that add to a growing holder. */
sc_places sc_memory_storing_lines(const sc_evidence *evidence, const sc_process *process, const char *holder);

#endif
