/* Changes to a file's mode, owner, times and extended attributes, by path or through a descriptor. */
#include "overlay/change.h"
#include "overlay/lock.h"
#include "overlay/ownership.h"
#include "overlay/policy.h"
#include "overlay/store.h"

typedef struct {
    enum { MODE, OWNER, TIMES, SET_XATTR, REMOVE_XATTR } kind;
    long values[4]; /* the system call's arguments after the file */
} edit;

static int edit_path(int at, const char *path, int flags, const edit *change) {
    const long *v = change->values;
    bool follows = !(flags & AT_SYMLINK_NOFOLLOW);
    struct stat status;
    switch (change->kind) {
    case MODE:
        if (!follows && sc_kernel_stat(at, path, &status, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(status.st_mode))
            return -EOPNOTSUPP;
        return (int)SC_KERNEL(SYS_fchmodat, at, path, v[0]);
    case OWNER:
        return (int)SC_KERNEL(SYS_fchownat, at, path, v[0], v[1], flags);
    case TIMES:
        return (int)SC_KERNEL(SYS_utimensat, at, path, v[0], flags);
    case SET_XATTR:
        return (int)SC_KERNEL(follows ? SYS_setxattr : SYS_lsetxattr, path, v[0], v[1], v[2], v[3]);
    default:
        return (int)SC_KERNEL(follows ? SYS_removexattr : SYS_lremovexattr, path, v[0]);
    }
}

static int edit_descriptor(int fd, const edit *change) {
    const long *v = change->values;
    switch (change->kind) {
    case MODE:
        return (int)SC_KERNEL(SYS_fchmod, fd, v[0]);
    case OWNER:
        return (int)SC_KERNEL(SYS_fchownat, fd, "", v[0], v[1], AT_EMPTY_PATH);
    case TIMES:
        return (int)SC_KERNEL(SYS_utimensat, fd, NULL, v[0], 0);
    case SET_XATTR:
        return (int)SC_KERNEL(SYS_fsetxattr, fd, v[0], v[1], v[2], v[3]);
    default:
        return (int)SC_KERNEL(SYS_fremovexattr, fd, v[0]);
    }
}

/* The copy will be ours, so the kernel can't say this for us. */
static int check_allowed(const sc_node *node, const edit *change) {
    uid_t user = SC_KERNEL(SYS_geteuid);
    if (node->copied || user == 0 || user == node->status.st_uid)
        return 0;
    bool needs_owner = change->kind == MODE || change->kind == OWNER || (change->kind == TIMES && change->values[0]);
    return needs_owner ? -EPERM : sc_kernel_access(AT_FDCWD, node->disk, W_OK, AT_EACCESS);
}

static int edit_node(sc_node *node, const edit *change) {
    int error = 0;
    if (node->origin != SC_HELD && !sc_node_is_special(node) && !sc_policy_changes_real(node)) {
        /* Programs set the mode that a file already has, which should not cost a copy of it. */
        if (change->kind == MODE && !node->copied && (node->status.st_mode & 07777) == (change->values[0] & 07777) &&
            !S_ISLNK(node->status.st_mode))
            return check_allowed(node, change);
        error = check_allowed(node, change);
        error = error ? error : sc_store_copy(node, true);
    }
    char place[PATH_MAX];
    error = error ? error : sc_view_attributes(node, place);
    error = error ? error : edit_path(AT_FDCWD, place, S_ISLNK(node->status.st_mode) ? AT_SYMLINK_NOFOLLOW : 0, change);
    if (!error && change->kind == TIMES && node->origin == SC_REAL && !node->copied)
        sc_own_touched(place);
    return error;
}

/* A descriptor opened only to read still lets its holder change these, so it must not reach the real file. */
static int edit_open_file(int fd, const edit *change) {
    sc_node node;
    struct stat status;
    int error = sc_kernel_fstat(fd, &status);
    error = error ? error : sc_view_descriptor(fd, node.seen);
    if (error)
        return error;
    bool special = !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode) && !S_ISLNK(status.st_mode);
    if (special || status.st_nlink == 0 || node.seen[0] != '/' || sc_state_passes(node.seen))
        return edit_descriptor(fd, change);
    if (sc_view_real(&node) != 0 || node.status.st_ino != status.st_ino || node.status.st_dev != status.st_dev)
        return -EROFS;
    /* What is written through the descriptor reaches the real file anyway. */
    if (sc_policy_owns(&node) && (SC_KERNEL(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY)
        return edit_descriptor(fd, change);
    return edit_node(&node, change);
}

SC_OUT_OF_LINE static int edit_named_file(int at, const char *path, int flags, const edit *change) {
    sc_node node;
    int error = sc_view_find(at, path, sc_links_of(flags), &node);
    if (error || !node.passes || !sc_overlay_within(node.disk, "/proc") || !S_ISREG(node.status.st_mode))
        return error ? error : edit_node(&node, change);
    /* /proc/self/fd/N, which may be open for writing on a file of the user's. */
    int fd = sc_kernel_open(node.disk, O_RDONLY, 0);
    error = fd < 0 ? fd : edit_open_file(fd, change);
    sc_kernel_close(fd);
    return error;
}

static int apply(int at, const char *path, int flags, edit change) {
    bool by_descriptor = (flags & AT_EMPTY_PATH) && path && !*path;
    if (by_descriptor && at == AT_FDCWD && change.kind != OWNER)
        return -EBADF;
    if (!sc_state_active())
        return by_descriptor ? edit_descriptor(at, &change) : edit_path(at, path, flags, &change);
    /* Before the lock, whose descriptor could take the number of one that is closed. */
    if (by_descriptor && at != AT_FDCWD && SC_KERNEL(SYS_fcntl, at, F_GETFD) < 0)
        return -EBADF;
    sc_lock lock;
    int error = sc_lock_take(&lock);
    if (error)
        return error;
    error = by_descriptor ? edit_open_file(at, &change) : edit_named_file(at, path, flags, &change);
    sc_lock_release(&lock);
    return error;
}

int sc_change_mode(int at, const char *path, mode_t mode, int flags) {
    return apply(at, path, flags, (edit){MODE, {mode}});
}

int sc_change_owner(int at, const char *path, uid_t user, gid_t group, int flags) {
    return apply(at, path, flags, (edit){OWNER, {user, group}});
}

int sc_change_times(int at, const char *path, const struct timespec times[2], int flags) {
    return apply(at, path ? path : "", path ? flags : flags | AT_EMPTY_PATH, (edit){TIMES, {(long)times}});
}

int sc_change_old_times(int at, const char *path, const struct timeval times[2], int flags) {
    struct timespec exact[2] = {{0}};
    for (int i = 0; times && i < 2; i++) {
        if (times[i].tv_usec < 0 || times[i].tv_usec > 999999)
            return -EINVAL;
        exact[i] = (struct timespec){times[i].tv_sec, times[i].tv_usec * 1000};
    }
    return sc_change_times(at, path, times ? exact : NULL, flags);
}

int sc_change_set_xattr(int at, const char *path, int flags, const char *name, const void *value, size_t size,
                        int how) {
    return apply(at, path, flags, (edit){SET_XATTR, {(long)name, (long)value, (long)size, how}});
}

int sc_change_remove_xattr(int at, const char *path, int flags, const char *name) {
    return apply(at, path, flags, (edit){REMOVE_XATTR, {(long)name}});
}
