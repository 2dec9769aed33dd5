/* macOS has no public call for this before 14.4, so the waiter looks again every millisecond. */
#include "base/futex.h"

#include "base/clock.h"

enum { LOOK_NS = 1000000 };

void sc_futex_wait(_Atomic uint32_t *word, uint32_t seen, int64_t timeout_ns) {
    int64_t deadline_ns = sc_clock_ns() + timeout_ns;
    for (int64_t left_ns = timeout_ns; left_ns > 0 && *word == seen; left_ns = deadline_ns - sc_clock_ns())
        sc_clock_sleep(left_ns < LOOK_NS ? left_ns : LOOK_NS);
}

void sc_futex_wake(_Atomic uint32_t *word) {
    (void)word;
}
