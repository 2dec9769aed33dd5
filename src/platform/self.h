/* What this process asks of the system about itself. */
#ifndef SC_PLATFORM_SELF_H
#define SC_PLATFORM_SELF_H

#include <stddef.h>

#include "base/arena.h"

/* With links resolved; NULL if unknown. */
const char *sc_self_executable(sc_arena *arena);

/* Its variables, as NAME=value, and then NULL. */
char **sc_self_environment(void);

/* As ps and pkill see it. macOS does not allow that. */
void sc_self_set_name(const char *name);

/* The core that the calling thread is on; or -1. */
int sc_self_core(void);

/* Moves the calling thread there, if it may run there, and leaves it as free to move on as it was. */
void sc_self_move_to_core(int core);

/* Closes every other descriptor, and points the three standard ones at /dev/null. */
void sc_self_close_all_but(const int *kept, size_t count);

/* Descendants that lose their parent become this process's children. macOS has no such thing: they leave the tree. */
void sc_self_adopt_orphans(void);

/* It is killed when its parent ends. Not on macOS. */
void sc_self_die_with_parent(void);

/* A descriptor that is readable once a child has ended, until 128 bytes or more are read from it; or -1. For a process
 * with one thread, which has blocked SIGCHLD. */
int sc_self_watch_children(void);

#endif
