#include "platform/forking.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/process_tree.h"

enum { POPULATE_READ = 22, POPULATE_WRITE = 23, CUDA_NOT_INITIALIZED = 3, LARGEST_MAPS_BYTES = 16 << 20 };

/* Loading the driver's library does no harm. Starting it does, and asking for a device does not start it. */
static bool cuda_has_started(void) {
    void *library = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return false;
    void *address = dlsym(library, "cuDeviceGet");
    unsigned (*get_device)(int *, int);
    memcpy((void *)&get_device, (const void *)&address, sizeof address);
    int device;
    bool has_started = address && get_device(&device, 0) != CUDA_NOT_INITIALIZED;
    dlclose(library);
    return has_started;
}

/* Children would share a file's position, or a connection. NVIDIA's nodes are also open for NVML, which survives a
 * fork. */
static const char *open_file(sc_arena *arena, int last_own_fd) {
    static const char *const harmless[] = {"/dev/null", "/dev/zero", "/dev/random", "/dev/urandom", "/dev/nvidia"};
    sc_strings names = sc_file_list(arena, "/proc/self/fd");
    SC_EACH (name, &names) {
        char target[PATH_MAX] = "";
        bool is_harmless = strtol(*name, NULL, 10) <= last_own_fd ||
                           readlink(sc_path_join(arena, "/proc/self/fd", *name), target, sizeof target - 1) < 0;
        for (size_t i = 0; i < SC_COUNT(harmless); i++)
            is_harmless |= sc_starts_with(target, harmless[i]);
        if (!is_harmless)
            return sc_copy(arena, target);
    }
    return NULL;
}

/* Arrow's allocator has a thread that only gives memory back, and does without it after a fork. */
static bool has_other_threads(sc_arena *arena) {
    sc_strings threads = sc_file_list(arena, "/proc/self/task");
    size_t count = 0;
    SC_EACH (thread, &threads) {
        const char *name = sc_file_text(arena, sc_format(arena, "/proc/self/task/%s/comm", *thread));
        count += name && !sc_starts_with(name, "jemalloc_bg_thd");
    }
    return count > 1;
}

/* OpenBLAS ends its threads at a fork, and starts them again when it needs them. They take a moment to go. */
static bool threads_outlast_a_fork(sc_arena *arena) {
    if (!has_other_threads(arena))
        return false;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    for (int tries = 0; tries < 20 && has_other_threads(arena); tries++)
        usleep(5000);
    return has_other_threads(arena);
}

const char *sc_forking_hazard(sc_arena *arena, int last_own_fd) {
    if (cuda_has_started())
        return "starts the CUDA driver";
    const char *file = open_file(arena, last_own_fd);
    if (file)
        return sc_format(arena, "keeps %s open", file);
    if (sc_process_descendants(arena, getpid()).count)
        return "starts a process";
    return threads_outlast_a_fork(arena) ? "starts a thread" : NULL;
}

static void add_resident(sc_arena *arena, int pagemap, char *at, const char *end, bool is_writable,
                         sc_page_runs *runs) {
    const size_t page = (size_t)sysconf(_SC_PAGESIZE);
    uint64_t entries[512];
    for (ssize_t got; at < end;) {
        if ((got = pread(pagemap, entries, sizeof entries, (off_t)((uintptr_t)at / page * sizeof *entries))) <= 0)
            return;
        for (size_t i = 0; i < (size_t)got / sizeof *entries && at < end; i++, at += page) {
            bool is_present = entries[i] >> 63, is_written = is_writable && !(entries[i] >> 61 & 1);
            sc_page_run *last = runs->count ? &runs->items[runs->count - 1] : NULL;
            if (is_present && last && last->start + last->bytes == at && last->is_written == is_written)
                last->bytes += page;
            else if (is_present)
                *SC_PUSH(arena, runs) = (sc_page_run){at, page, is_written};
        }
    }
}

sc_page_runs sc_forking_resident_pages(sc_arena *arena) {
    sc_page_runs runs = {0};
    sc_bytes maps;
    if (sc_file_read(arena, "/proc/self/maps", LARGEST_MAPS_BYTES, &maps, NULL) != SC_OK)
        return runs;
    int pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    sc_strings lines = sc_split(arena, maps.bytes, '\n');
    SC_EACH (line, &lines) {
        char *rest;
        uintptr_t start = strtoull(*line, &rest, 16), end = strtoull(rest + 1, &rest, 16);
        if (strlen(rest) > 4 && rest[1] == 'r' && rest[4] == 'p' && !strstr(rest, "[v"))
            add_resident(arena, pagemap, (char *)start, (char *)end, rest[2] == 'w', &runs); /* NOLINT(*-int-to-ptr) */
    }
    if (pagemap >= 0)
        close(pagemap);
    return runs;
}

void sc_forking_take_pages(const sc_page_runs *runs) {
    SC_EACH (run, runs) {
        struct iovec all = {run->start, run->bytes};
        if (madvise(run->start, run->bytes, run->is_written ? POPULATE_WRITE : POPULATE_READ) != 0 && run->is_written)
            process_vm_writev(getpid(), &all, 1, &all, 1, 0); /* before Linux 5.14 */
    }
}
