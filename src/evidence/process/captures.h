/* The captures in one run directory. */
#ifndef SC_EVIDENCE_PROCESS_CAPTURES_H
#define SC_EVIDENCE_PROCESS_CAPTURES_H

#include "evidence/process/process.h"

typedef SC_VECTOR(sc_process *) sc_processes;

/* The files of one process. */
typedef struct {
    const char *name;
    sc_strings files;
    size_t segments, end; /* how many there are, and one more than the last one's number */
} sc_capture_files;

typedef SC_VECTOR(sc_capture_files) sc_capture_list;

/* `folder` is a run's "captures". */
sc_capture_list sc_captures_list(sc_arena *arena, const char *folder);

/* Adds each process that wrote a capture. */
SC_MUST_USE sc_status sc_captures_load(sc_arena *arena, const char *run_folder, sc_processes *processes, sc_error *err);

/* Marks the processes that lack one of the `files` that the run had at its end, and names those that have none left. */
sc_strings sc_captures_find_lost(sc_arena *arena, const sc_strings *files, const sc_processes *processes);

#endif
