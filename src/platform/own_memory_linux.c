#include "platform/own_memory.h"

#include <fcntl.h>
#include <math.h>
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
