/* libc's functions that make, move, remove or alter a file. */
#include <utime.h>

#include "overlay/change.h"

SC_WRAP(int, mkdir, (const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mkdir(AT_FDCWD, path, mode));
}

SC_WRAP(int, mkdirat, (int at, const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mkdir(at, path, mode));
}

SC_WRAP(int, mknod, (const char *path, mode_t mode, dev_t device)) {
    return (int)sc_kernel_result(sc_change_mknod(AT_FDCWD, path, mode, device));
}

SC_WRAP(int, mknodat, (int at, const char *path, mode_t mode, dev_t device)) {
    return (int)sc_kernel_result(sc_change_mknod(at, path, mode, device));
}

SC_WRAP(int, __xmknod, (int version __attribute__((unused)), const char *path, mode_t mode, const dev_t *device)) {
    return (int)sc_kernel_result(sc_change_mknod(AT_FDCWD, path, mode, *device));
}

SC_WRAP(int, __xmknodat,
        (int version __attribute__((unused)), int at, const char *path, mode_t mode, const dev_t *device)) {
    return (int)sc_kernel_result(sc_change_mknod(at, path, mode, *device));
}

SC_WRAP(int, mkfifo, (const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mknod(AT_FDCWD, path, mode | S_IFIFO, 0));
}

SC_WRAP(int, mkfifoat, (int at, const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mknod(at, path, mode | S_IFIFO, 0));
}

SC_WRAP(int, symlink, (const char *text, const char *path)) {
    return (int)sc_kernel_result(sc_change_symlink(text, AT_FDCWD, path));
}

SC_WRAP(int, symlinkat, (const char *text, int at, const char *path)) {
    return (int)sc_kernel_result(sc_change_symlink(text, at, path));
}

SC_WRAP(int, link, (const char *from, const char *to)) {
    return (int)sc_kernel_result(sc_change_link(AT_FDCWD, from, AT_FDCWD, to, 0));
}

SC_WRAP(int, linkat, (int from_at, const char *from, int to_at, const char *to, int flags)) {
    return (int)sc_kernel_result(sc_change_link(from_at, from, to_at, to, flags));
}

SC_WRAP(int, rename, (const char *from, const char *to)) {
    return (int)sc_kernel_result(sc_change_rename(AT_FDCWD, from, AT_FDCWD, to, 0));
}

SC_WRAP(int, renameat, (int from_at, const char *from, int to_at, const char *to)) {
    return (int)sc_kernel_result(sc_change_rename(from_at, from, to_at, to, 0));
}

SC_WRAP(int, renameat2, (int from_at, const char *from, int to_at, const char *to, unsigned flags)) {
    return (int)sc_kernel_result(sc_change_rename(from_at, from, to_at, to, flags));
}

SC_WRAP(int, unlink, (const char *path)) {
    return (int)sc_kernel_result(sc_change_unlink(AT_FDCWD, path, 0));
}

SC_WRAP(int, unlinkat, (int at, const char *path, int flags)) {
    return (int)sc_kernel_result(sc_change_unlink(at, path, flags));
}

SC_WRAP(int, rmdir, (const char *path)) {
    return (int)sc_kernel_result(sc_change_unlink(AT_FDCWD, path, AT_REMOVEDIR));
}

SC_WRAP(int, remove, (const char *path)) {
    int error = sc_change_unlink(AT_FDCWD, path, 0);
    return (int)sc_kernel_result(error == -EISDIR ? sc_change_unlink(AT_FDCWD, path, AT_REMOVEDIR) : error);
}

SC_WRAP(int, truncate, (const char *path, off_t length)) {
    return (int)sc_kernel_result(sc_change_truncate(path, length));
}
SC_ALSO(truncate, truncate64);

SC_WRAP(int, chmod, (const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mode(AT_FDCWD, path, mode, 0));
}

SC_WRAP(int, lchmod, (const char *path, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mode(AT_FDCWD, path, mode, AT_SYMLINK_NOFOLLOW));
}

SC_WRAP(int, fchmod, (int fd, mode_t mode)) {
    return (int)sc_kernel_result(sc_change_mode(fd, "", mode, AT_EMPTY_PATH));
}

SC_WRAP(int, fchmodat, (int at, const char *path, mode_t mode, int flags)) {
    return (int)sc_kernel_result(sc_change_mode(at, path, mode, flags));
}

SC_WRAP(int, chown, (const char *path, uid_t user, gid_t group)) {
    return (int)sc_kernel_result(sc_change_owner(AT_FDCWD, path, user, group, 0));
}

SC_WRAP(int, lchown, (const char *path, uid_t user, gid_t group)) {
    return (int)sc_kernel_result(sc_change_owner(AT_FDCWD, path, user, group, AT_SYMLINK_NOFOLLOW));
}

SC_WRAP(int, fchown, (int fd, uid_t user, gid_t group)) {
    return (int)sc_kernel_result(sc_change_owner(fd, "", user, group, AT_EMPTY_PATH));
}

SC_WRAP(int, fchownat, (int at, const char *path, uid_t user, gid_t group, int flags)) {
    return (int)sc_kernel_result(sc_change_owner(at, path, user, group, flags));
}

SC_WRAP(int, utimensat, (int at, const char *path, const struct timespec times[2], int flags)) {
    return (int)sc_kernel_result(path ? sc_change_times(at, path, times, flags) : -EINVAL);
}

SC_WRAP(int, futimens, (int fd, const struct timespec times[2])) {
    return (int)sc_kernel_result(sc_change_times(fd, NULL, times, 0));
}

SC_WRAP(int, utime, (const char *path, const struct utimbuf *times)) {
    const struct timeval both[2] = {{times ? times->actime : 0}, {times ? times->modtime : 0}};
    return (int)sc_kernel_result(sc_change_old_times(AT_FDCWD, path, times ? both : NULL, 0));
}

SC_WRAP(int, utimes, (const char *path, const struct timeval times[2])) {
    return (int)sc_kernel_result(sc_change_old_times(AT_FDCWD, path, times, 0));
}

SC_WRAP(int, lutimes, (const char *path, const struct timeval times[2])) {
    return (int)sc_kernel_result(sc_change_old_times(AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW));
}

SC_WRAP(int, futimes, (int fd, const struct timeval times[2])) {
    return (int)sc_kernel_result(sc_change_old_times(fd, NULL, times, 0));
}

SC_WRAP(int, futimesat, (int at, const char *path, const struct timeval times[2])) {
    return (int)sc_kernel_result(sc_change_old_times(at, path, times, 0));
}

SC_WRAP(int, setxattr, (const char *path, const char *name, const void *value, size_t size, int how)) {
    return (int)sc_kernel_result(sc_change_set_xattr(AT_FDCWD, path, 0, name, value, size, how));
}

SC_WRAP(int, lsetxattr, (const char *path, const char *name, const void *value, size_t size, int how)) {
    return (int)sc_kernel_result(sc_change_set_xattr(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, name, value, size, how));
}

SC_WRAP(int, fsetxattr, (int fd, const char *name, const void *value, size_t size, int how)) {
    return (int)sc_kernel_result(sc_change_set_xattr(fd, "", AT_EMPTY_PATH, name, value, size, how));
}

SC_WRAP(int, removexattr, (const char *path, const char *name)) {
    return (int)sc_kernel_result(sc_change_remove_xattr(AT_FDCWD, path, 0, name));
}

SC_WRAP(int, lremovexattr, (const char *path, const char *name)) {
    return (int)sc_kernel_result(sc_change_remove_xattr(AT_FDCWD, path, AT_SYMLINK_NOFOLLOW, name));
}

SC_WRAP(int, fremovexattr, (int fd, const char *name)) {
    return (int)sc_kernel_result(sc_change_remove_xattr(fd, "", AT_EMPTY_PATH, name));
}
