/* run.json, which says what a run directory holds. */
#ifndef SC_RUN_MANIFEST_H
#define SC_RUN_MANIFEST_H

#include "base/json.h"

/* The version of the run directory's layout, and of the JSON answers (their `schema`). */
enum { SC_RUN_FORMAT = 1, SC_ANSWER_SCHEMA = 1 };

#define SC_NODE_PREFIX "node"

/* The run directories of a job's nodes, in `folder` or in folders below it. Empty if it is no job. */
sc_strings sc_manifest_find_nodes(sc_arena *arena, const char *folder);

/* Refuses a folder that is no run, a damaged one and one from a newer stepscope, each with its own message. For a job,
 * it gives one node's. */
SC_MUST_USE sc_status sc_manifest_load(sc_arena *arena, const char *folder, yyjson_val **out, sc_error *err);

#endif
