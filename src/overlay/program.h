/* Starting a program in the merged view, with an environment that keeps it under the overlay. Nothing here allocates
 * on the heap, since the caller may be a vfork child. Only for when the overlay is on. */
#ifndef SC_OVERLAY_PROGRAM_H
#define SC_OVERLAY_PROGRAM_H

#include "overlay/view.h"

/* Starts the program with its final path, arguments and environment. Fails with a negative errno. */
typedef int sc_starter(const char *path, char *const *arguments, char *const *environment, void *context);

/* With `search`, a name without a slash is looked for on PATH. */
int sc_program_start(const char *name, bool search, char *const *arguments, char *const *environment, sc_starter *start,
                     void *context);

/* Only mends the environment, and hands `path` on as it is. */
int sc_program_start_as_is(const char *path, char *const *arguments, char *const *environment, sc_starter *start,
                           void *context);

/* Puts the overlay's variables back into this process's own environment, if they are gone. */
int sc_program_mend_environment(void);

/* The number of entries before the NULL. */
size_t sc_program_count(char *const *list);

#endif
