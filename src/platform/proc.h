/* Linux's small files in /proc, read without allocating, as the recorder and its sampler must. */
#ifndef SC_PLATFORM_PROC_H
#define SC_PLATFORM_PROC_H

#include <fcntl.h>
#include <stdbool.h>
#include <unistd.h>

/* As much as fits, ended by a NUL. False if that is nothing. */
static inline bool sc_proc_read(const char *path, char *text, size_t capacity) {
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? 0 : read(fd, text, capacity - 1);
    if (fd >= 0)
        close(fd);
    text[length > 0 ? length : 0] = '\0';
    return length > 0;
}

#endif
