/* libc's functions that look at a file without opening it. */
#include <stdlib.h>

#include "overlay/inspect.h"

SC_WRAP(int, stat, (const char *path, struct stat *status)) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, 0));
}
SC_ALSO(stat, stat64);

SC_WRAP(int, lstat, (const char *path, struct stat *status)) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}
SC_ALSO(lstat, lstat64);

SC_WRAP(int, fstatat, (int at, const char *path, struct stat *status, int flags)) {
    return (int)sc_kernel_result(sc_inspect_stat(at, path, status, flags));
}
SC_ALSO(fstatat, fstatat64);

/* What programs built against glibc before 2.33 call. */
SC_WRAP(int, __xstat, (int version __attribute__((unused)), const char *path, struct stat *status)) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, 0));
}
SC_ALSO(__xstat, __xstat64);

SC_WRAP(int, __lxstat, (int version __attribute__((unused)), const char *path, struct stat *status)) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}
SC_ALSO(__lxstat, __lxstat64);

SC_WRAP(int, __fxstatat,
        (int version __attribute__((unused)), int at, const char *path, struct stat *status, int flags)) {
    return (int)sc_kernel_result(sc_inspect_stat(at, path, status, flags));
}
SC_ALSO(__fxstatat, __fxstatat64);

SC_WRAP(int, statx, (int at, const char *path, int flags, unsigned mask, struct statx *status)) {
    char buffer[PATH_MAX];
    int error = sc_inspect_statx(at, path, flags, mask, status);
    if (error != -ENOSYS)
        return (int)sc_kernel_result(error);
    /* libc makes up for a kernel without the call. */
    error = sc_view_locate(at, &path, sc_links_of(flags), buffer);
    return error ? (int)sc_kernel_result(error) : SC_NEXT(statx)(at, path, flags, mask, status);
}

SC_WRAP(int, access, (const char *path, int mode)) {
    return (int)sc_kernel_result(sc_inspect_access(AT_FDCWD, path, mode, 0));
}

SC_WRAP(int, eaccess, (const char *path, int mode)) {
    return (int)sc_kernel_result(sc_inspect_access(AT_FDCWD, path, mode, AT_EACCESS));
}
SC_ALSO(eaccess, euidaccess);

SC_WRAP(int, faccessat, (int at, const char *path, int mode, int flags)) {
    return (int)sc_kernel_result(sc_inspect_access(at, path, mode, flags));
}

SC_WRAP(ssize_t, readlink, (const char *path, char *text, size_t size)) {
    return sc_kernel_result(sc_inspect_readlink(AT_FDCWD, path, text, size));
}

SC_WRAP(ssize_t, readlinkat, (int at, const char *path, char *text, size_t size)) {
    return sc_kernel_result(sc_inspect_readlink(at, path, text, size));
}

SC_WRAP(ssize_t, __readlink_chk, (const char *path, char *text, size_t size, size_t room)) {
    return sc_kernel_result(size > room ? -EINVAL : sc_inspect_readlink(AT_FDCWD, path, text, size));
}

SC_WRAP(ssize_t, __readlinkat_chk, (int at, const char *path, char *text, size_t size, size_t room)) {
    return sc_kernel_result(size > room ? -EINVAL : sc_inspect_readlink(at, path, text, size));
}

SC_WRAP(ssize_t, getxattr, (const char *path, const char *name, void *value, size_t size)) {
    return sc_kernel_result(sc_inspect_by_path(SYS_getxattr, path, SC_FOLLOW, (long)name, (long)value, (long)size));
}

SC_WRAP(ssize_t, lgetxattr, (const char *path, const char *name, void *value, size_t size)) {
    return sc_kernel_result(sc_inspect_by_path(SYS_lgetxattr, path, SC_NO_FOLLOW, (long)name, (long)value, (long)size));
}

SC_WRAP(ssize_t, listxattr, (const char *path, char *names, size_t size)) {
    return sc_kernel_result(sc_inspect_by_path(SYS_listxattr, path, SC_FOLLOW, (long)names, (long)size, 0));
}

SC_WRAP(ssize_t, llistxattr, (const char *path, char *names, size_t size)) {
    return sc_kernel_result(sc_inspect_by_path(SYS_llistxattr, path, SC_NO_FOLLOW, (long)names, (long)size, 0));
}

SC_WRAP(int, statfs, (const char *path, void *status)) {
    return (int)sc_kernel_result(sc_inspect_by_path(SYS_statfs, path, SC_FOLLOW, (long)status, 0, 0));
}
SC_ALSO(statfs, statfs64);

SC_WRAP(int, chdir, (const char *path)) {
    return (int)sc_kernel_result(sc_inspect_chdir(path));
}

SC_WRAP(int, fchdir, (int fd)) {
    char path[PATH_MAX];
    if (sc_state_active() && sc_view_descriptor(fd, path) == 0)
        sc_inspect_entering(path);
    return (int)sc_kernel_result(SC_KERNEL(SYS_fchdir, fd));
}

static bool locate(const char **path, char buffer[PATH_MAX]) {
    return sc_kernel_result(sc_view_locate(AT_FDCWD, path, SC_FOLLOW, buffer)) == 0;
}

SC_WRAP(int, statvfs, (const char *path, void *status)) {
    char buffer[PATH_MAX];
    return locate(&path, buffer) ? SC_NEXT(statvfs)(path, status) : -1;
}
SC_ALSO(statvfs, statvfs64);

SC_WRAP(long, pathconf, (const char *path, int name)) {
    char buffer[PATH_MAX];
    return locate(&path, buffer) ? SC_NEXT(pathconf)(path, name) : -1;
}

SC_WRAP(int, inotify_add_watch, (int fd, const char *path, uint32_t mask)) {
    char buffer[PATH_MAX];
    return locate(&path, buffer) ? (int)sc_kernel_result(SC_KERNEL(SYS_inotify_add_watch, fd, path, mask)) : -1;
}

SC_WRAP(char *, getcwd, (char *buffer, size_t size)) {
    char path[PATH_MAX] = "";
    if (!sc_state_active() || (buffer && !size) || sc_view_descriptor(AT_FDCWD, path) != 0 ||
        !sc_overlay_within(path, sc_state_folder()))
        return SC_NEXT(getcwd)(buffer, size);
    long length = sc_kernel_result(sc_inspect_getcwd(path, size && size < sizeof path ? size : sizeof path));
    if (length <= 0 || (!buffer && !(buffer = malloc(size ? size : (size_t)length))))
        return NULL;
    return memcpy(buffer, path, length);
}

SC_WRAP(char *, __getcwd_chk, (char *buffer, size_t size, size_t room)) {
    return sc_wrap_getcwd(buffer, size < room ? size : room);
}

SC_WRAP(char *, get_current_dir_name, (void)) {
    char path[PATH_MAX];
    bool held =
        sc_state_active() && sc_view_descriptor(AT_FDCWD, path) == 0 && sc_overlay_within(path, sc_state_folder());
    return held ? sc_wrap_getcwd(NULL, 0) : SC_NEXT(get_current_dir_name)();
}

SC_WRAP(char *, canonicalize_file_name, (const char *path)) {
    sc_node node;
    if (!sc_state_active() || !path)
        return SC_NEXT(canonicalize_file_name)(path);
    if (sc_kernel_result(sc_view_find(AT_FDCWD, path, SC_FOLLOW, &node)) != 0)
        return NULL;
    return sc_overlay_within(node.seen, "/proc") ? SC_NEXT(canonicalize_file_name)(path) : strdup(node.seen);
}

/* Not through libc's realpath, of which dlsym may find the old version that can't allocate its result. */
SC_WRAP(char *, realpath, (const char *path, char *out)) {
    char *found = sc_wrap_canonicalize_file_name(path);
    if (!found || !out)
        return found;
    int error = sc_join(out, found, NULL);
    free(found);
    return sc_kernel_result(error) ? NULL : out;
}

SC_WRAP(char *, __realpath_chk, (const char *path, char *out, size_t room)) {
    return sc_kernel_result(room < PATH_MAX ? -EINVAL : 0) ? NULL : sc_wrap_realpath(path, out);
}
