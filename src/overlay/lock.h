/* One change at a time, across all threads and processes. Signals wait meanwhile, since a handler may write files.
 * The time until the lock is given back counts as the overlay's. */
#ifndef SC_OVERLAY_LOCK_H
#define SC_OVERLAY_LOCK_H

#include "overlay/state.h"

typedef struct {
    int fd;
    uint64_t signals;
} sc_lock;

int sc_lock_take(sc_lock *lock);
void sc_lock_release(const sc_lock *lock);

#endif
