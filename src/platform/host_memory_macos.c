#include "platform/host_memory.h"

#include <libproc.h>
#include <mach/mach.h>
#include <malloc/malloc.h>
#include <math.h>
#include <stdbool.h>
#include <sys/resource.h>

static bool read_task(mach_task_basic_info_data_t *info) {
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    return task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)info, &count) == KERN_SUCCESS;
}

sc_own_memory sc_own_memory_read(void) {
    mach_task_basic_info_data_t info;
    return read_task(&info) ? (sc_own_memory){(double)info.resident_size, (double)info.virtual_size}
                            : (sc_own_memory){NAN, NAN};
}

int64_t sc_host_resident_bytes(void) {
    mach_task_basic_info_data_t info;
    return read_task(&info) ? (int64_t)info.resident_size : -1;
}

int64_t sc_host_peak_resident_bytes(void) {
    mach_task_basic_info_data_t info;
    return read_task(&info) ? (int64_t)info.resident_size_max : -1;
}

int64_t sc_host_heap_bytes(void) {
    malloc_statistics_t heap = {0};
    malloc_zone_statistics(NULL, &heap);
    return (int64_t)heap.size_in_use;
}

int64_t sc_host_used_bytes(void) {
    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    if (result != KERN_SUCCESS)
        return -1;
    return ((int64_t)pages.active_count + pages.wire_count + pages.compressor_page_count) *
           (int64_t)vm_kernel_page_size;
}

int64_t sc_host_address_room_bytes(void) {
    return -1;
}

int64_t sc_host_private_bytes(int64_t pid) {
    struct rusage_info_v2 usage;
    bool known = proc_pid_rusage((int)pid, RUSAGE_INFO_V2, (rusage_info_t *)&usage) == 0;
    return known ? (int64_t)usage.ri_phys_footprint : -1;
}
