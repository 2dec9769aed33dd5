/* What a report needs in order to outlive edits: which code ran, and the lines that it quotes. */
#ifndef SC_LAUNCH_PROVENANCE_H
#define SC_LAUNCH_PROVENANCE_H

#include "evidence/evidence.h"
#include "launch/spec.h"
#include "run/manifest.h"

/* The hashes of the files that the command names, and the git commit. For before the run. */
sc_run_provenance sc_provenance_of(sc_arena *arena, const sc_run_spec *spec);

/* Writes sources.json, with every line of the user's code that the run's captures point at. */
SC_MUST_USE sc_status sc_provenance_keep_sources(const sc_run_spec *spec, int64_t started_unix_ns, sc_error *err);

/* People edit their scripts while a recording runs. This copies the user's files that its captures name so far into
 * "sources/", as long as they are still as they were at the launch, and within `room_bytes`. Lines are then quoted from
 * the copies, which sc_provenance_keep_sources deletes. */
void sc_provenance_copy_sources(const sc_run_spec *spec, int64_t started_unix_ns, int64_t room_bytes);

/* A recording that is still running, or whose launcher was killed, has no sources.json. This quotes its lines from
 * the copies, or else from the files as they are now. */
void sc_provenance_quote_unfinished(sc_evidence *evidence);

#endif
