#include "platform/self.h"

#include <fcntl.h>
#include <unistd.h>

#include "base/file.h"

void sc_self_close_all_but(const int *kept, size_t count) {
    sc_arena *arena = sc_arena_new();
    sc_strings names = sc_file_list(arena, sc_file_exists("/proc/self/fd") ? "/proc/self/fd" : "/dev/fd");
    SC_EACH (name, &names) {
        int fd = (int)strtol(*name, NULL, 10);
        bool keep = fd <= STDERR_FILENO;
        for (size_t i = 0; i < count; i++)
            keep = keep || kept[i] == fd;
        if (!keep)
            close(fd);
    }
    sc_arena_free(arena);
    int null = open("/dev/null", O_RDWR);
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO && null >= 0; fd++)
        dup2(null, fd);
    if (null > STDERR_FILENO)
        close(null);
}
