/* System calls that don't come through one of libc's named functions. */
#ifndef SC_OVERLAY_TRAP_H
#define SC_OVERLAY_TRAP_H

#include "overlay/kernel.h"

/* In wrap/syscall.c: carries out any system call in the merged view. Fails with a negative errno. */
long sc_trap_dispatch(long number, const long arguments[6]);

/* The numbers of the calls that it treats specially, up to a -1. */
extern const int sc_trap_numbers[];

/* Arranges to catch the inline system calls of the Rust libraries loaded so far. After a failure, it is not safe to
 * let the caller create a file. */
int sc_trap_refresh(void);

#endif
