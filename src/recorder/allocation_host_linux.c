#include "recorder/allocation_host.h"

#include <fcntl.h>
#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* From a line such as "VmRSS:  1724 kB". */
static int64_t read_bytes(const char *path, const char *label) {
    char text[8192];
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -1;
    ssize_t length = read(fd, text, sizeof text - 1);
    close(fd);
    text[length > 0 ? length : 0] = '\0';
    const char *at = strstr(text, label);
    return at ? 1024 * strtoll(at + strlen(label), NULL, 10) : -1;
}

int64_t sc_host_resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmRSS:");
}

int64_t sc_host_peak_resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmHWM:");
}

int64_t sc_host_heap_bytes(void) {
#if defined(__GLIBC__) && __GLIBC_MINOR__ >= 33
    struct mallinfo2 heap = mallinfo2();
    return (int64_t)(heap.uordblks + heap.hblkhd);
#else
    return -1;
#endif
}

int64_t sc_host_used_bytes(void) {
    int64_t total = read_bytes("/proc/meminfo", "MemTotal:"), available = read_bytes("/proc/meminfo", "MemAvailable:");
    return total < 0 || available < 0 ? -1 : total - available;
}

int64_t sc_host_address_room_bytes(void) {
    struct rlimit limit;
    if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur > INT64_MAX)
        return -1;
    int64_t mapped = read_bytes("/proc/self/status", "VmSize:");
    return mapped < 0 ? -1 : (int64_t)limit.rlim_cur - mapped;
}

int64_t sc_host_private_bytes(int64_t pid) {
    char path[64];
    snprintf(path, sizeof path, "/proc/%lld/smaps_rollup", (long long)pid);
    return read_bytes(path, "Private_Dirty:");
}
