#include "platform/own_memory.h"

#include <math.h>

#ifdef __APPLE__
#include <mach/mach.h>

sc_own_memory sc_own_memory_read(void) {
    mach_task_basic_info_data_t info;
    mach_msg_type_number_t count = MACH_TASK_BASIC_INFO_COUNT;
    if (task_info(mach_task_self(), MACH_TASK_BASIC_INFO, (task_info_t)&info, &count) != KERN_SUCCESS)
        return (sc_own_memory){NAN, NAN};
    return (sc_own_memory){(double)info.resident_size, (double)info.virtual_size};
}
#else
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

sc_own_memory sc_own_memory_read(void) {
    char text[128], *rest;
    int fd = open("/proc/self/statm", O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, sizeof text - 1);
    if (fd >= 0)
        close(fd);
    if (length <= 0)
        return (sc_own_memory){NAN, NAN};
    text[length] = '\0';
    double page_bytes = (double)sysconf(_SC_PAGESIZE), mapped_pages = (double)strtoll(text, &rest, 10);
    return (sc_own_memory){(double)strtoll(rest, NULL, 10) * page_bytes, mapped_pages * page_bytes};
}
#endif
