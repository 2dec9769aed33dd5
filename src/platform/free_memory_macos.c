#include "platform/free_memory.h"

#include <mach/mach.h>
#include <math.h>

double sc_free_memory_bytes(sc_arena *arena, const char *root) {
    (void)arena, (void)root;
    vm_statistics64_data_t pages;
    mach_msg_type_number_t count = HOST_VM_INFO64_COUNT;
    mach_port_t host = mach_host_self();
    kern_return_t result = host_statistics64(host, HOST_VM_INFO64, (host_info64_t)&pages, &count);
    mach_port_deallocate(mach_task_self(), host);
    return result == KERN_SUCCESS ? ((double)pages.free_count + pages.inactive_count) * (double)vm_kernel_page_size
                                  : NAN;
}
