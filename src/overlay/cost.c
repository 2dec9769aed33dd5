/* A detour costs the thread that makes it. A large copy also costs whoever waits for that thread: the trainer for its
 * worker, or one rank for another. Who waits cannot be known, so every trainer stands still for it, and leaves it out.
 */
#include "overlay/cost.h"

#include <time.h>

#include "overlay/state.h"

enum { ACCOUNTS = 1024 };

/* By thread id. Only differences count, so what an earlier thread or the parent left there does no harm. */
static struct {
    int64_t detours_ns, copying_cpu_ns;
} accounts[ACCOUNTS];

static SC_THREAD_LOCAL struct {
    int depth;
    int64_t began_ns, copy_began_cpu_ns;
} thread;

static int64_t read_clock(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000 + now.tv_nsec;
}

static int64_t load(const int64_t *value) {
    return __atomic_load_n(value, __ATOMIC_SEQ_CST);
}

bool sc_cost_is_copying(void) {
    const sc_overlay_filter *filter = sc_state_filter();
    return filter && load(&filter->copy_began_ns);
}

/* A clock that stands still during large copies, so that no time is counted twice. */
static int64_t clock_without_copies(void) {
    const sc_overlay_filter *filter = sc_state_filter();
    int64_t began_ns = filter ? load(&filter->copy_began_ns) : 0;
    return (began_ns ? began_ns : read_clock(CLOCK_MONOTONIC)) - (filter ? load(&filter->copying_ns) : 0);
}

void sc_cost_begin(void) {
    if (thread.depth++ == 0)
        thread.began_ns = clock_without_copies();
}

void sc_cost_end(void) {
    int64_t spent_ns = thread.depth == 1 ? clock_without_copies() - thread.began_ns : 0;
    if (spent_ns > 0)
        __atomic_add_fetch(&accounts[SC_KERNEL(SYS_gettid) % ACCOUNTS].detours_ns, spent_ns, __ATOMIC_RELAXED);
    thread.depth--;
}

int sc_cost_pause(void) {
    int depth = thread.depth;
    if (depth) {
        thread.depth = 1;
        sc_cost_end();
    }
    return depth;
}

void sc_cost_resume(int depth) {
    if (depth)
        sc_cost_begin();
    thread.depth = depth;
}

void sc_cost_begin_copy(void) {
    thread.copy_began_cpu_ns = read_clock(CLOCK_THREAD_CPUTIME_ID);
    __atomic_store_n(&sc_state_filter()->copy_began_ns, read_clock(CLOCK_MONOTONIC), __ATOMIC_SEQ_CST);
}

void sc_cost_end_abandoned_copy(void) {
    sc_overlay_filter *filter = sc_state_filter();
    int64_t began_ns = load(&filter->copy_began_ns);
    if (!began_ns)
        return;
    __atomic_add_fetch(&filter->copying_ns, read_clock(CLOCK_MONOTONIC) - began_ns, __ATOMIC_SEQ_CST);
    __atomic_store_n(&filter->copy_began_ns, 0, __ATOMIC_SEQ_CST);
}

void sc_cost_end_copy(void) {
    __atomic_add_fetch(&accounts[SC_KERNEL(SYS_gettid) % ACCOUNTS].copying_cpu_ns,
                       read_clock(CLOCK_THREAD_CPUTIME_ID) - thread.copy_began_cpu_ns, __ATOMIC_RELAXED);
    sc_cost_end_abandoned_copy();
}

int64_t sc_cost_lost_ns(pid_t id) {
    const sc_overlay_filter *filter = sc_state_filter();
    return load(&accounts[id % ACCOUNTS].detours_ns) + (filter ? load(&filter->copying_ns) : 0);
}

int64_t sc_cost_lost_cpu_ns(pid_t id) {
    return load(&accounts[id % ACCOUNTS].detours_ns) + load(&accounts[id % ACCOUNTS].copying_cpu_ns);
}
