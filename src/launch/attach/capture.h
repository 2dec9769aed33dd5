/* Writes what was seen of a process as an ordinary capture. */
#ifndef SC_LAUNCH_ATTACH_CAPTURE_H
#define SC_LAUNCH_ATTACH_CAPTURE_H

#include "launch/attach/watched.h"

/* -1 if nothing gives it one. A rank's workers and helpers have its rank too. */
int64_t sc_watched_rank(const sc_watched *process);

/* `folder` is a run's "captures". */
SC_MUST_USE sc_status sc_watched_write(const sc_watched *process, const char *folder, sc_error *err);

#endif
