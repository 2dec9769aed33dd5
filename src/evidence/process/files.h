/* Reads a process's summary and segments. A recording may be folding them meanwhile. */
#ifndef SC_EVIDENCE_PROCESS_FILES_H
#define SC_EVIDENCE_PROCESS_FILES_H

#include "evidence/process/process.h"

/* Reads the summary of `name` in `folder`, if it has one, and the segments numbered below `segments`. Fails only on a
 * file that cannot be read, is of another kind or has a newer format. */
SC_MUST_USE sc_status sc_process_load(sc_arena *arena, const char *folder, const char *name, size_t segments,
                                      sc_process **out, sc_error *err);

/* Adds what has been written since. False if that is more than `most_segments`, or cannot be joined to what is here:
 * load it again. New frames have no `user` until sc_sources_attach. */
bool sc_process_catch_up(sc_arena *arena, sc_process *process, size_t most_segments);

#endif
