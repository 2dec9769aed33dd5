/* Main memory, as the system and the C library count it. A figure that cannot be known is -1, or NaN. */
#ifndef SC_PLATFORM_HOST_MEMORY_H
#define SC_PLATFORM_HOST_MEMORY_H

#include <stdint.h>

/* This process's, in a few microseconds. */
typedef struct {
    double resident_bytes, virtual_bytes;
} sc_own_memory;

sc_own_memory sc_own_memory_read(void);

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
