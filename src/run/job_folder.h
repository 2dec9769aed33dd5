/* A job on several machines: <out>/<run id>/node-<host>-<token>, one ordinary run directory for each stepscope. The
 * nodes never talk to each other, so the folder may be shared or copied together afterwards. */
#ifndef SC_RUN_JOB_FOLDER_H
#define SC_RUN_JOB_FOLDER_H

#include <stdint.h>

#include "base/arena.h"
#include "base/error.h"
#include "base/observer.h"

/* Makes this node's folder, and gives its absolute path. Refuses an id that a finished run has used. */
SC_MUST_USE sc_status sc_job_folder_join(sc_arena *arena, const char *out, const char *run_id, const char **node_folder,
                                         sc_error *err);

/* The same for nodes that need not run at the same time. If the job's folder already has this rank, or is some minutes
 * old, a new one is begun, and *run_id becomes its name. */
SC_MUST_USE sc_status sc_job_folder_join_late(sc_arena *arena, const char *out, const char **run_id, int64_t first_rank,
                                              const char **node_folder, sc_error *err);

/* Waits a little for the nodes that share the disk to finish, and returns the job's folder. */
const char *sc_job_folder_gather(sc_arena *arena, const char *node_folder, const sc_observer *observer);

#endif
