/* The captures in one run directory. */
#ifndef SC_EVIDENCE_CAPTURES_H
#define SC_EVIDENCE_CAPTURES_H

#include "evidence/process.h"

typedef SC_VECTOR(sc_process *) sc_processes;

/* Adds each process that wrote a capture. */
SC_MUST_USE sc_status sc_captures_load(sc_arena *arena, const char *run_folder, sc_processes *processes, sc_error *err);

#endif
