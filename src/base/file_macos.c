#include "base/file.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

static bool close_on_exec(const int ends[2]) {
    fcntl(ends[0], F_SETFD, FD_CLOEXEC);
    fcntl(ends[1], F_SETFD, FD_CLOEXEC);
    return true;
}

bool sc_file_pipe(int ends[2]) {
    return pipe(ends) == 0 && close_on_exec(ends);
}

bool sc_file_socket_pair(int type, int ends[2]) {
    return socketpair(AF_UNIX, type == SOCK_SEQPACKET ? SOCK_STREAM : type, 0, ends) == 0 && close_on_exec(ends);
}

/* APFS copies on write. */
bool sc_file_reserve_for_mapping(int fd, size_t bytes) {
    (void)fd, (void)bytes;
    return false;
}

int64_t sc_file_modified_ns(const struct stat *info) {
    return (int64_t)info->st_mtimespec.tv_sec * 1000000000 + info->st_mtimespec.tv_nsec;
}

int64_t sc_file_changed_ns(const struct stat *info) {
    return (int64_t)info->st_ctimespec.tv_sec * 1000000000 + info->st_ctimespec.tv_nsec;
}
