/* System calls by number: from syscall(2), and those that trap.c catches. */
#include <stdarg.h>
#include <utime.h>

#include "overlay/change.h"
#include "overlay/inspect.h"
#include "overlay/program.h"
#include "overlay/trap.h"

/* Newer than some headers. Their numbers are the same on every architecture. */
enum { OPENAT2 = 437, FACCESSAT2 = 439, FCHMODAT2 = 452, SETXATTRAT = 463, REMOVEXATTRAT = 466 };

const int sc_trap_numbers[] = {
    SYS_openat,
    SYS_mkdirat,
    SYS_mknodat,
    SYS_symlinkat,
    SYS_linkat,
    SYS_renameat,
    SYS_renameat2,
    SYS_unlinkat,
    SYS_truncate,
    SYS_fchmod,
    SYS_fchmodat,
    FCHMODAT2,
    SYS_fchown,
    SYS_fchownat,
    SYS_utimensat,
    SYS_setxattr,
    SYS_lsetxattr,
    SYS_fsetxattr,
    SYS_removexattr,
    SYS_lremovexattr,
    SYS_fremovexattr,
    OPENAT2,
    SETXATTRAT,
    REMOVEXATTRAT,
    SYS_newfstatat,
    SYS_statx,
    SYS_faccessat,
    FACCESSAT2,
    SYS_readlinkat,
    SYS_chdir,
    SYS_getcwd,
#ifdef SYS_open
    SYS_open,
    SYS_creat,
    SYS_mkdir,
    SYS_mknod,
    SYS_symlink,
    SYS_link,
    SYS_rename,
    SYS_unlink,
    SYS_rmdir,
    SYS_chmod,
    SYS_chown,
    SYS_lchown,
    SYS_utime,
    SYS_utimes,
    SYS_futimesat,
    SYS_stat,
    SYS_lstat,
    SYS_access,
    SYS_readlink,
#endif
    -1,
};

static int replace_process(const char *path, char *const *arguments, char *const *environment, void *context) {
    (void)context;
    return (int)SC_KERNEL(SYS_execve, path, arguments, environment);
}

/* The calls from before the "at" family, which only x86-64 has. */
static long dispatch_old(long number, const long *n, void *const *p) {
    switch (number) {
#ifdef SYS_open
    case SYS_open:
        return sc_change_open(AT_FDCWD, p[0], n[1], n[2]);
    case SYS_creat:
        return sc_change_open(AT_FDCWD, p[0], O_WRONLY | O_CREAT | O_TRUNC, n[1]);
    case SYS_mkdir:
        return sc_change_mkdir(AT_FDCWD, p[0], n[1]);
    case SYS_mknod:
        return sc_change_mknod(AT_FDCWD, p[0], n[1], n[2]);
    case SYS_symlink:
        return sc_change_symlink(p[0], AT_FDCWD, p[1]);
    case SYS_link:
        return sc_change_link(AT_FDCWD, p[0], AT_FDCWD, p[1], 0);
    case SYS_rename:
        return sc_change_rename(AT_FDCWD, p[0], AT_FDCWD, p[1], 0);
    case SYS_unlink:
    case SYS_rmdir:
        return sc_change_unlink(AT_FDCWD, p[0], number == SYS_rmdir ? AT_REMOVEDIR : 0);
    case SYS_chmod:
        return sc_change_mode(AT_FDCWD, p[0], n[1], 0);
    case SYS_chown:
    case SYS_lchown:
        return sc_change_owner(AT_FDCWD, p[0], n[1], n[2], number == SYS_lchown ? AT_SYMLINK_NOFOLLOW : 0);
    case SYS_utime: {
        const struct utimbuf *times = p[1];
        const struct timeval both[2] = {{times ? times->actime : 0}, {times ? times->modtime : 0}};
        return sc_change_old_times(AT_FDCWD, p[0], times ? both : NULL, 0);
    }
    case SYS_utimes:
        return sc_change_old_times(AT_FDCWD, p[0], p[1], 0);
    case SYS_futimesat:
        return sc_change_old_times(n[0], p[1], p[2], 0);
    case SYS_stat:
    case SYS_lstat:
        return sc_inspect_stat(AT_FDCWD, p[0], p[1], number == SYS_lstat ? AT_SYMLINK_NOFOLLOW : 0);
    case SYS_access:
        return sc_inspect_access(AT_FDCWD, p[0], n[1], 0);
    case SYS_readlink:
        return sc_inspect_readlink(AT_FDCWD, p[0], p[1], n[2]);
#endif
    default:
        return SC_KERNEL(number, p[0], n[1], n[2], n[3], n[4], n[5]);
    }
}

long sc_trap_dispatch(long number, const long n[6]) {
    void *const p[] = {(void *)n[0], (void *)n[1], (void *)n[2], (void *)n[3], (void *)n[4], (void *)n[5]};
    switch (number) {
    case SYS_openat:
        return sc_change_open(n[0], p[1], n[2], n[3]);
    case SYS_mkdirat:
        return sc_change_mkdir(n[0], p[1], n[2]);
    case SYS_mknodat:
        return sc_change_mknod(n[0], p[1], n[2], n[3]);
    case SYS_symlinkat:
        return sc_change_symlink(p[0], n[1], p[2]);
    case SYS_linkat:
        return sc_change_link(n[0], p[1], n[2], p[3], n[4]);
    case SYS_renameat:
    case SYS_renameat2:
        return sc_change_rename(n[0], p[1], n[2], p[3], number == SYS_renameat2 ? n[4] : 0);
    case SYS_unlinkat:
        return sc_change_unlink(n[0], p[1], n[2]);
    case SYS_truncate:
        return sc_change_truncate(p[0], n[1]);
    case SYS_fchmod:
        return sc_change_mode(n[0], "", n[1], AT_EMPTY_PATH);
    case SYS_fchmodat:
    case FCHMODAT2:
        return sc_change_mode(n[0], p[1], n[2], number == FCHMODAT2 ? n[3] : 0);
    case SYS_fchown:
        return sc_change_owner(n[0], "", n[1], n[2], AT_EMPTY_PATH);
    case SYS_fchownat:
        return sc_change_owner(n[0], p[1], n[2], n[3], n[4]);
    case SYS_utimensat:
        return sc_change_times(n[0], p[1], p[2], n[3]);
    case SYS_setxattr:
    case SYS_lsetxattr:
        return sc_change_set_xattr(AT_FDCWD, p[0], number == SYS_lsetxattr ? AT_SYMLINK_NOFOLLOW : 0, p[1], p[2], n[3],
                                   n[4]);
    case SYS_fsetxattr:
        return sc_change_set_xattr(n[0], "", AT_EMPTY_PATH, p[1], p[2], n[3], n[4]);
    case SYS_removexattr:
    case SYS_lremovexattr:
        return sc_change_remove_xattr(AT_FDCWD, p[0], number == SYS_lremovexattr ? AT_SYMLINK_NOFOLLOW : 0, p[1]);
    case SYS_fremovexattr:
        return sc_change_remove_xattr(n[0], "", AT_EMPTY_PATH, p[1]);
    case OPENAT2:
    case SETXATTRAT:
    case REMOVEXATTRAT:
        return -ENOSYS; /* callers fall back to the older calls */
    case SYS_newfstatat:
        return sc_inspect_stat(n[0], p[1], p[2], n[3]);
    case SYS_statx:
        return sc_inspect_statx(n[0], p[1], n[2], n[3], p[4]);
    case SYS_faccessat:
    case FACCESSAT2:
        return sc_inspect_access(n[0], p[1], n[2], number == FACCESSAT2 ? n[3] : 0);
    case SYS_readlinkat:
        return sc_inspect_readlink(n[0], p[1], p[2], n[3]);
    case SYS_chdir:
        return sc_inspect_chdir(p[0]);
    case SYS_getcwd:
        return sc_inspect_getcwd(p[0], n[1]);
    case SYS_execve:
        return sc_program_start(p[0], false, p[1], p[2], replace_process, NULL);
    default:
        return dispatch_old(number, n, p);
    }
}

SC_WRAP(long, syscall, (long number, ...)) {
    va_list rest;
    va_start(rest, number);
    long n[6];
    for (int i = 0; i < 6; i++)
        n[i] = va_arg(rest, long);
    va_end(rest);
    return sc_kernel_result(sc_state_active() ? sc_trap_dispatch(number, n)
                                              : sc_kernel_call(number, n[0], n[1], n[2], n[3], n[4], n[5]));
}
