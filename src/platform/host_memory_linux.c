#include "platform/host_memory.h"

#include <dlfcn.h>
#include <malloc.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>

#include "platform/proc.h"

sc_own_memory sc_own_memory_read(void) {
    char text[128], *rest;
    if (!sc_proc_read("/proc/self/statm", text, sizeof text))
        return (sc_own_memory){NAN, NAN};
    double page_bytes = (double)sysconf(_SC_PAGESIZE), mapped_pages = (double)strtoll(text, &rest, 10);
    return (sc_own_memory){(double)strtoll(rest, NULL, 10) * page_bytes, mapped_pages * page_bytes};
}

/* From a line such as "VmRSS:  1724 kB". */
static int64_t read_bytes(const char *path, const char *label) {
    char text[8192];
    sc_proc_read(path, text, sizeof text);
    const char *at = strstr(text, label);
    return at ? 1024 * strtoll(at + strlen(label), NULL, 10) : -1;
}

int64_t sc_host_resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmRSS:");
}

int64_t sc_host_peak_resident_bytes(void) {
    return read_bytes("/proc/self/status", "VmHWM:");
}

#ifdef __GLIBC__
/* mallinfo2 came with glibc 2.33. It is looked up, so that a build for older systems has it on newer ones. */
typedef struct {
    size_t arena, ordblks, smblks, hblks, hblkhd, usmblks, fsmblks, uordblks, fordblks, keepcost;
} wide_mallinfo;

/* From the last element such as <total type="mmap" count="1" size="4096"/>, which sums up all arenas. */
static int64_t last_size(const char *xml, const char *element) {
    const char *size = NULL;
    for (const char *at = xml; (at = strstr(at, element)); at++)
        size = strstr(at, "size=\"");
    return size ? strtoll(size + strlen("size=\""), NULL, 10) : 0;
}

/* mallinfo is exact but has only the low 32 bits. malloc_info has the rest, but counts each arena's top as used. */
static int64_t heap_bytes_before_mallinfo2(void) {
    struct mallinfo (*narrow)(void) = dlsym(RTLD_DEFAULT, "mallinfo"); /* newer headers warn of the name */
    char *xml = NULL;
    size_t length;
    FILE *stream = narrow ? open_memstream(&xml, &length) : NULL;
    if (!stream)
        return -1;
    malloc_info(0, stream);
    int64_t rough = -1;
    if (fclose(stream) == 0 && xml)
        rough = last_size(xml, "<system type=\"current\"") + last_size(xml, "<total type=\"mmap\"") -
                last_size(xml, "<total type=\"fast\"") - last_size(xml, "<total type=\"rest\"");
    free(xml);
    struct mallinfo heap = narrow();
    return rough < 0 ? -1 : rough + (int32_t)((uint32_t)heap.uordblks + (uint32_t)heap.hblkhd - (uint32_t)rough);
}

int64_t sc_host_heap_bytes(void) {
    wide_mallinfo (*wide)(void) = dlsym(RTLD_DEFAULT, "mallinfo2");
    if (!wide)
        return heap_bytes_before_mallinfo2();
    wide_mallinfo heap = wide();
    return (int64_t)(heap.uordblks + heap.hblkhd);
}
#else
int64_t sc_host_heap_bytes(void) {
    return -1;
}
#endif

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
