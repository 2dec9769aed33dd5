/* Counts PyTorch's CPU tensor memory exactly, by standing between libc10 and the C library. One for each process. */
#ifndef SC_RECORDER_ALLOCATION_TAP_H
#define SC_RECORDER_ALLOCATION_TAP_H

#include "recorder/allocation_table.h"

/* Rebinds the `posix_memalign` and `free` imports of the loaded library with this file name, for good. Returns NULL, or
 * why it could not. May be called again. */
const char *sc_tap_install(const char *library);

/* Asked for each allocation's stack, on the allocating thread and without the lock. `bytes` is negative for an
 * allocation that failed. NULL switches stacks off. */
typedef uint32_t (*sc_tap_stack_source)(int64_t bytes);
void sc_tap_take_stacks(sc_tap_stack_source source);

/* Every allocating thread waits until the unlock, so do nothing in between that could make or free a tensor. */
sc_allocation_table *sc_tap_lock(void);
void sc_tap_unlock(void);

#endif
