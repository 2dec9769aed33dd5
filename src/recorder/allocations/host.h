/* Main memory, as the system and the C library count it. Each gives -1 where it cannot be known. */
#ifndef SC_RECORDER_ALLOCATIONS_HOST_H
#define SC_RECORDER_ALLOCATIONS_HOST_H

#include <stdint.h>

int64_t sc_host_resident_bytes(void);
int64_t sc_host_peak_resident_bytes(void);

/* What malloc has handed out. Unlike resident memory, it leaves out what is only cached. */
int64_t sc_host_heap_bytes(void);

/* By everything on the machine. */
int64_t sc_host_used_bytes(void);

/* What is left under `ulimit -v`. */
int64_t sc_host_address_room_bytes(void);

/* The pages that another process shares with no one: those it has made, and those it has copied since its fork. */
int64_t sc_host_private_bytes(int64_t pid);

#endif
