#include "base/file.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

bool sc_file_pipe(int ends[2]) {
    return pipe2(ends, O_CLOEXEC) == 0;
}

bool sc_file_socket_pair(int type, int ends[2]) {
    return socketpair(AF_UNIX, type | SOCK_CLOEXEC, 0, ends) == 0;
}

/* Reserving the blocks is enough only on file systems that overwrite in place, so not on network and copy-on-write
 * ones, nor on overlayfs, which may hide either. */
bool sc_file_reserve_for_mapping(int fd, size_t bytes) {
    struct statfs info;
    return fstatfs(fd, &info) == 0 &&
           (info.f_type == EXT4_SUPER_MAGIC || info.f_type == XFS_SUPER_MAGIC || info.f_type == TMPFS_MAGIC) &&
           fallocate(fd, 0, 0, (off_t)bytes) == 0;
}

int64_t sc_file_modified_ns(const struct stat *info) {
    return (int64_t)info->st_mtim.tv_sec * 1000000000 + info->st_mtim.tv_nsec;
}

int64_t sc_file_changed_ns(const struct stat *info) {
    return (int64_t)info->st_ctim.tv_sec * 1000000000 + info->st_ctim.tv_nsec;
}
