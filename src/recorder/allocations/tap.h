/* Counts PyTorch's CPU tensor memory exactly, by standing between libc10 and the C library. One for each process. */
#ifndef SC_RECORDER_ALLOCATIONS_TAP_H
#define SC_RECORDER_ALLOCATIONS_TAP_H

#include "recorder/allocations/table.h"

/* Rebinds the `posix_memalign` and `free` imports of the loaded library with this file name, for good. Returns NULL, or
 * why it could not. May be called again. */
const char *sc_tap_install(const char *library);

/* Asked for each allocation's stack, on the allocating thread and without the lock. NULL switches stacks off. */
typedef uint32_t (*sc_tap_stack_source)(void);
void sc_tap_take_stacks(sc_tap_stack_source source);

/* Called in the same way for an allocation that fails, and for each one that leaves more than `live_bytes` alive. */
typedef void (*sc_tap_alarm)(int64_t bytes, uint32_t stack, bool failed);
void sc_tap_set_alarm(sc_tap_alarm alarm, int64_t live_bytes);

/* Every allocating thread waits until the unlock, so do nothing in between that could make or free a tensor. */
sc_allocation_table *sc_tap_lock(void);
void sc_tap_unlock(void);

#endif
