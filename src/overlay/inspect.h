/* The operations that only look, each like the system call that it is named after, in the merged view. They work
 * whether or not the overlay is on, and fail with a negative errno. */
#ifndef SC_OVERLAY_INSPECT_H
#define SC_OVERLAY_INSPECT_H

#include "overlay/view.h"

int sc_inspect_stat(int at, const char *path, struct stat *status, int flags);
int sc_inspect_statx(int at, const char *path, int flags, unsigned mask, struct statx *status);
int sc_inspect_access(int at, const char *path, int mode, int flags);
long sc_inspect_readlink(int at, const char *path, char *text, size_t size);

/* The length, with the terminator. */
long sc_inspect_getcwd(char *buffer, size_t size);
int sc_inspect_chdir(const char *path);

/* To be told of the kernel's path for a folder that is about to become a working directory. */
void sc_inspect_entering(const char *disk);

/* Any system call whose first argument is a path that it reads attributes from. */
long sc_inspect_by_path(long number, const char *path, sc_links links, long b, long c, long d);

#endif
