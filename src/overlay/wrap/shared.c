/* Named semaphores and shared memory. They are real, but only those that the run made are ever removed: Python removes
 * even a segment that it merely attached to, which may be a real run's.
 *
 * Before glibc 2.34 their functions lie outside libc, and reach it partly through the public names that we replace. A
 * semaphore would be made for real but linked in the overlay, and a spawned child would not find it. */
#include <signal.h>
#include <stdarg.h>

#include "overlay/change.h"

enum { SLOTS_TRIED = 32 };

/* The file behind a name. `kind` is "sem." or "". */
static bool path_of(const char *kind, const char *name, char path[PATH_MAX]) {
    return sc_state_active() && sc_state_filter() && name &&
           sc_join(path, "/dev/shm/", kind, name + strspn(name, "/"), NULL) == 0;
}

/* The slot that has this name, or with `claim` a free one, which then has it. NULL if there is none. */
static sc_overlay_segment *find_slot(const char *path, bool claim) {
    sc_overlay_filter *filter = sc_state_filter();
    const char *name = path + strlen("/dev/shm/");
    uint64_t hash = sc_overlay_name_hash(name, strlen(name)) | 1;
    for (size_t i = 0; i < SLOTS_TRIED && strlen(name) < sizeof filter->segments->name; i++) {
        sc_overlay_segment *slot = &filter->segments[(hash / 2 + i) % (sizeof filter->segments / sizeof *slot)];
        uint64_t wanted = claim ? 0 : hash;
        if (!__atomic_compare_exchange_n(&slot->hash, &wanted, hash, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST))
            continue;
        if (claim)
            memcpy(slot->name, name, strlen(name) + 1);
        return slot;
    }
    return NULL;
}

/* Before it is made, so that a kill in between leaves nothing unknown. */
static void note_if_new(const char *path, int flags) {
    struct stat status;
    if ((flags & O_CREAT) && sc_kernel_lstat(path, &status) == -ENOENT && !find_slot(path, false) &&
        !find_slot(path, true))
        __atomic_store_n(&sc_state_filter()->lost_segments, 1, __ATOMIC_SEQ_CST);
}

/* Has the run removed the real one from its view? */
SC_OUT_OF_LINE static bool is_diverted(const char *path) {
    sc_node node;
    return !sc_view_untouched(AT_FDCWD, path, SC_NO_FOLLOW) && sc_view_resolve(AT_FDCWD, path, SC_ENTRY, &node) == 0 &&
           node.real_length >= 0;
}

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
    char path[PATH_MAX];
    if (path_of("sem.", name, path))
        note_if_new(path, flags);
    uint64_t blocked = step_aside();
    void *semaphore = next(name, flags, mode, value);
    step_back(blocked);
    return semaphore;
}

SC_WRAP(int, shm_open, (const char *name, int flags, mode_t mode)) {
    static void *found;
    int (*next)(const char *, int, mode_t) = next_in("librt.so.1", &found, "shm_open");
    char path[PATH_MAX];
    if (path_of("", name, path)) {
        if (is_diverted(path))
            return (int)sc_kernel_result(sc_change_open(AT_FDCWD, path, flags | O_CLOEXEC, mode));
        note_if_new(path, flags);
    }
    uint64_t blocked = step_aside();
    int fd = next ? next(name, flags, mode) : (int)sc_kernel_result(-ENOSYS);
    step_back(blocked);
    return fd;
}

static int remove_name(int (*next)(const char *), const char *kind, const char *name) {
    char path[PATH_MAX];
    sc_overlay_segment *slot = NULL;
    if (path_of(kind, name, path) && (is_diverted(path) || !(slot = find_slot(path, false))) &&
        !(sc_state_filter()->lost_segments && sc_overlay_is_shared_memory(path)))
        return (int)sc_kernel_result(sc_change_unlink(AT_FDCWD, path, 0));
    uint64_t blocked = step_aside();
    int result = next ? next(name) : (int)sc_kernel_result(-ENOSYS);
    step_back(blocked);
    if (slot)
        __atomic_store_n(&slot->hash, 0, __ATOMIC_SEQ_CST);
    return result;
}

SC_WRAP(int, sem_unlink, (const char *name)) {
    static void *found;
    return remove_name(next_in("libpthread.so.0", &found, "sem_unlink"), "sem.", name);
}

SC_WRAP(int, shm_unlink, (const char *name)) {
    static void *found;
    return remove_name(next_in("librt.so.1", &found, "shm_unlink"), "", name);
}
