/* Named semaphores and shared memory, which are always real.
 *
 * Before glibc 2.34 their functions lie outside libc, and reach it partly through the public names that we replace. A
 * semaphore would be made for real but linked in the overlay, and a spawned child would not find it. */
#include <signal.h>
#include <stdarg.h>

#include "overlay/state.h"

/* The library may have been loaded for one extension module alone, where RTLD_NEXT does not look. */
static void *next_in(const char *library, void **found, const char *name) {
    void *function = sc_kernel_next(found, name);
    void *handle = function ? NULL : dlopen(library, RTLD_LAZY);
    if (handle && (function = dlsym(handle, name)))
        __atomic_store_n(found, function, __ATOMIC_RELAXED);
    return function;
}

/* Signals wait meanwhile, since a handler's writes would be real too. Returns those that were blocked before. */
static uint64_t step_aside(void) {
    uint64_t all = UINT64_MAX, blocked = 0;
    SC_KERNEL(SYS_rt_sigprocmask, SIG_BLOCK, &all, &blocked, sizeof all);
    sc_state_suspend(true);
    return blocked;
}

static void step_back(uint64_t blocked) {
    sc_state_suspend(false);
    SC_KERNEL(SYS_rt_sigprocmask, SIG_SETMASK, &blocked, NULL, sizeof blocked);
}

SC_WRAP(void *, sem_open, (const char *name, int flags, ...)) {
    static void *found;
    void *(*next)(const char *, int, ...) = next_in("libpthread.so.0", &found, "sem_open");
    va_list rest;
    va_start(rest, flags);
    mode_t mode = flags & O_CREAT ? va_arg(rest, mode_t) : 0;
    unsigned value = flags & O_CREAT ? va_arg(rest, unsigned) : 0;
    va_end(rest);
    if (!next) {
        errno = ENOSYS;
        return NULL;
    }
    uint64_t blocked = step_aside();
    void *semaphore = next(name, flags, mode, value);
    step_back(blocked);
    return semaphore;
}

SC_WRAP(int, shm_open, (const char *name, int flags, mode_t mode)) {
    static void *found;
    int (*next)(const char *, int, mode_t) = next_in("librt.so.1", &found, "shm_open");
    uint64_t blocked = step_aside();
    int fd = next ? next(name, flags, mode) : (int)sc_kernel_result(-ENOSYS);
    step_back(blocked);
    return fd;
}

static int remove_name(int (*next)(const char *), const char *name) {
    uint64_t blocked = step_aside();
    int result = next ? next(name) : (int)sc_kernel_result(-ENOSYS);
    step_back(blocked);
    return result;
}

SC_WRAP(int, sem_unlink, (const char *name)) {
    static void *found;
    return remove_name(next_in("libpthread.so.0", &found, "sem_unlink"), name);
}

SC_WRAP(int, shm_unlink, (const char *name)) {
    static void *found;
    return remove_name(next_in("librt.so.1", &found, "shm_unlink"), name);
}
