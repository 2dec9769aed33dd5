/* Starts runs by forking a parent: an interpreter that has imported libraries, and has run nothing of the user's.
 *
 * The parent is a bounded run itself, and holds a socket to the launcher. For each request it forks a supervisor, and
 * that forks the command's process, so a forked run has the same tree as a fresh one. */
#ifndef SC_PLATFORM_FORK_SERVER_H
#define SC_PLATFORM_FORK_SERVER_H

#include "base/file.h"
#include "platform/supervisor.h"

/* The paths of what a run is to write about its imports, and of what a parent is to import. */
#define SC_IMPORTS_VARIABLE "STEPSCOPE_IMPORTS"
#define SC_PRELOAD_VARIABLE "STEPSCOPE_PRELOAD"

/* What a parent says, once. */
typedef struct {
    int64_t at_ns;
    int64_t harmless; /* how many of its imports came before the hazard */
    char hazard[400]; /* empty if it is ready */
} sc_parent_news;

/* ---- In the launcher ---- */

/* False if there is none within `timeout_ms`. A parent that has ended gives a hazard. */
bool sc_fork_server_await(int socket, int timeout_ms, sc_parent_news *out);

/* As sc_supervisor_start. Of the command's variables, only stepscope's own are passed on. */
SC_MUST_USE sc_status sc_fork_server_request(int socket, sc_supervisor *supervisor, const sc_supervised *command,
                                             sc_error *err);

/* ---- In the parent ---- */

/* `hazard` is NULL if it is ready. */
void sc_fork_server_announce(int64_t harmless, const char *hazard);

/* Returns only in a command's process: its variables, an empty word and its arguments, each ended by a NUL. */
sc_bytes sc_fork_server_serve(sc_arena *arena);

#endif
