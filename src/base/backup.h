/* A copy of one of the user's files, kept beside it before it is changed: NAME.stepscope-backup-YYYYMMDDHHMMSS[-2]. */
#ifndef SC_BASE_BACKUP_H
#define SC_BASE_BACKUP_H

#include <sys/types.h>

#include "base/file.h"

#define SC_BACKUP_MARK ".stepscope-backup-"

/* Gives its path once it is on the disk. Never replaces an earlier backup, and leaves no part of one. */
SC_MUST_USE sc_status sc_backup_write(sc_arena *arena, const char *original, sc_bytes content, mode_t permissions,
                                      const char **out, sc_error *err);

#endif
