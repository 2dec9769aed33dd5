/* Only the one library's import slots are changed, so the rest of the process allocates as before. They are never
 * changed back, because another thread may be inside the replacement. */
#include "recorder/allocations/tap.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "platform/imports.h"

enum { SPINS_BEFORE_YIELDING = 64 };

static sc_allocation_table table;
static atomic_bool locked;
static _Atomic sc_tap_stack_source stack_source;
static sc_tap_alarm on_alarm;
static int64_t alarm_bytes;

sc_allocation_table *sc_tap_lock(void) {
    for (unsigned spins = 0; atomic_exchange_explicit(&locked, true, memory_order_acquire); spins++)
        if (spins >= SPINS_BEFORE_YIELDING)
            sched_yield();
    return &table;
}

void sc_tap_unlock(void) {
    atomic_store_explicit(&locked, false, memory_order_release);
}

void sc_tap_take_stacks(sc_tap_stack_source source) {
    stack_source = source;
}

void sc_tap_set_alarm(sc_tap_alarm wanted, int64_t live_bytes) {
    sc_tap_lock();
    on_alarm = wanted;
    alarm_bytes = live_bytes;
    sc_tap_unlock();
}

static int tapped_memalign(void **out, size_t alignment, size_t bytes) {
    int error = posix_memalign(out, alignment, bytes);
    sc_tap_stack_source source = atomic_load_explicit(&stack_source, memory_order_relaxed);
    int64_t size = (int64_t)(bytes & INT64_MAX);
    uint32_t stack = source ? source() : 0;
    sc_tap_lock();
    if (!error && *out)
        sc_allocation_add(&table, (uintptr_t)*out, size, stack);
    sc_tap_alarm due = error || table.live_bytes > alarm_bytes ? on_alarm : NULL;
    sc_tap_unlock();
    if (due)
        due(size, stack, error);
    return error;
}

/* The entry goes first: once the memory is free, another thread may be given the same address. */
static void tapped_free(void *memory) {
    sc_allocation_remove(sc_tap_lock(), (uintptr_t)memory);
    sc_tap_unlock();
    free(memory);
}

static void lock_for_fork(void) {
    sc_tap_lock();
}

const char *sc_tap_install(const char *name) {
    static bool survives_fork;
    if (!sc_imports_can_rebind(name))
        return "PyTorch's allocator library is not loaded, or this system is not Linux";
    if (!survives_fork && pthread_atfork(lock_for_fork, sc_tap_unlock, sc_tap_unlock) != 0)
        return "there is no memory to spare";
    survives_fork = true;
    if (!sc_imports_rebind(name, "free", (uintptr_t)tapped_free) ||
        !sc_imports_rebind(name, "posix_memalign", (uintptr_t)tapped_memalign))
        return "this build of PyTorch does not allocate through the C library's posix_memalign";
    return NULL;
}
