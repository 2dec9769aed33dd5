/* This process's memory, in a few microseconds and without allocating. */
#ifndef SC_PLATFORM_OWN_MEMORY_H
#define SC_PLATFORM_OWN_MEMORY_H

/* NaN where unknown. */
typedef struct {
    double resident_bytes, virtual_bytes;
} sc_own_memory;

sc_own_memory sc_own_memory_read(void);

#endif
