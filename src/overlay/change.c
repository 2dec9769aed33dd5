#include "overlay/change.h"

#include "overlay/cost.h"
#include "overlay/database.h"
#include "overlay/lock.h"
#include "overlay/ownership.h"
#include "overlay/policy.h"
#include "overlay/store.h"

static int open_at(int at, const char *path, int flags, mode_t mode) {
    return (int)SC_KERNEL(SYS_openat, at, path, flags, mode);
}

/* This much the program would have done alone. */
static int make_at(const char *place, sc_maker *make, const void *context) {
    int depth = sc_cost_pause();
    int result = make(AT_FDCWD, place, context);
    sc_cost_resume(depth);
    return result;
}

static int create_in_overlay(const sc_node *node, mode_t type, sc_maker *make, const void *context,
                             char place[PATH_MAX]) {
    int result = sc_store_prepare(node, place);
    if (result)
        return result;
    if (type == S_IFLNK)
        sc_state_mark_relinked();
    /* A marker may be in the way. It is kept until the new entry is there. */
    char marker[PATH_MAX];
    struct stat status;
    bool marked = sc_kernel_lstat(place, &status) == 0;
    if (marked && !S_ISLNK(status.st_mode))
        return -EEXIST;
    if (marked) {
        result = sc_store_stage(marker);
        result = result ? result : sc_kernel_rename(place, marker);
        if (result)
            return result;
    }
    result = make_at(place, make, context);
    if (marked)
        (void)(result < 0 ? sc_kernel_rename(marker, place) : sc_kernel_remove(marker, false));
    if (result >= 0 && type == S_IFDIR && sc_kernel_lstat(place, &status) == 0)
        sc_state_mark_inode(status.st_ino);
    return result;
}

/* Calls `make` for an absent node, for real or in the overlay, and returns what it does. `place` says where. `mode` is
 * its type and permissions. */
static int create(const sc_node *node, mode_t mode, sc_maker *make, const void *context, char place[PATH_MAX]) {
    int result = sc_policy_may_edit_parent(node);
    if (result)
        return result;
    sc_join(place, node->seen, NULL);
    bool is_temporary = node->real_length < 0 && sc_own_would_be_temporary(node->seen, mode);
    if (!sc_policy_creates_real(node, mode & S_IFMT, is_temporary))
        result = create_in_overlay(node, mode & S_IFMT, make, context, place);
    else if ((result = make_at(place, make, context)) >= 0)
        sc_own_made(place, is_temporary);
    if (result >= 0)
        sc_store_touch_parent(node);
    return result;
}

typedef struct {
    int flags;
    mode_t mode;
} opening;

static int make_file(int at, const char *path, const void *context) {
    const opening *how = context;
    /* Exclusive, in case a file of the user's has appeared there since we looked. */
    return open_at(at, path, how->flags | O_EXCL, how->mode);
}

/* What the kernel would refuse before it opened anything. */
static int check_open(const sc_node *node, int flags) {
    if ((flags & O_CREAT) && node->slash)
        return -EISDIR;
    if (node->origin == SC_ABSENT)
        return flags & O_CREAT ? 0 : -ENOENT;
    if ((flags & O_CREAT) && (flags & O_EXCL))
        return -EEXIST;
    if (S_ISLNK(node->status.st_mode))
        return -ELOOP;
    return sc_node_is_folder(node) ? -EISDIR : flags & O_DIRECTORY ? -ENOTDIR : 0;
}

static int resolve_for_open(int at, const char *path, int flags, sc_node *node) {
    bool follows = !(flags & O_NOFOLLOW) && (flags & (O_CREAT | O_EXCL)) != (O_CREAT | O_EXCL);
    int error = sc_view_resolve(at, path, follows ? SC_FOLLOW : SC_NO_FOLLOW, node);
    return error ? error : check_open(node, flags);
}

enum { OPEN_IT_THERE = -4096, OPEN_IT_HOLLOW = -4097 };

/* Says where an existing file may be opened with `flags`, after copying it if need be. */
static int writable_place(sc_node *node, int flags, bool may_defer, char place[PATH_MAX]) {
    bool writes = (flags & (O_ACCMODE | O_TRUNC)) && !sc_node_is_special(node);
    if (writes && node->origin != SC_HELD && !node->copied && !sc_policy_writes_real(node, flags)) {
        int mode = (flags & O_ACCMODE) == O_WRONLY ? W_OK : R_OK | W_OK;
        int error = sc_kernel_access(AT_FDCWD, node->disk, mode, AT_EACCESS);
        if (!error && may_defer && sc_database_defer(node, flags, place))
            return OPEN_IT_HOLLOW;
        error = error ? error : sc_store_copy(node, !(flags & O_TRUNC));
        if (error)
            return error;
        /* We own the copy, and may have had the right to write through the group alone. */
        if (!(node->status.st_mode & S_IWUSR) && node->status.st_uid != (uid_t)SC_KERNEL(SYS_geteuid) &&
            SC_KERNEL(SYS_geteuid) != 0 && sc_view_content(node, place) == 0)
            SC_KERNEL(SYS_fchmodat, AT_FDCWD, place, (node->status.st_mode & 0777) | S_IRUSR | S_IWUSR);
    }
    return sc_view_content(node, place);
}

/* For a `place` that has been found fit to open: a real file that may be written is one of the run's own. */
static bool is_own_write(const char *place, int flags) {
    return (flags & (O_ACCMODE | O_TRUNC)) && !sc_state_passes(place);
}

/* A descriptor for a new file, an error, or an OPEN_IT value for one that exists at `place`. */
static int create_or_place(int at, const char *path, opening how, bool may_defer, char place[PATH_MAX]) {
    sc_node node;
    int result = resolve_for_open(at, path, how.flags, &node);
    if (!result && (node.passes || sc_node_is_special(&node))) {
        sc_join(place, node.disk, NULL);
        return OPEN_IT_THERE;
    }
    sc_lock lock;
    result = result ? result : sc_lock_take(&lock);
    if (result)
        return result;
    for (int tries = 0; tries < 3; tries++) {
        if ((result = resolve_for_open(at, path, how.flags, &node)))
            break;
        if (node.origin == SC_ABSENT)
            result = create(&node, S_IFREG | (how.mode & 0777), make_file, &how, place);
        else if (!(result = writable_place(&node, how.flags, may_defer, place)))
            result = OPEN_IT_THERE;
        if (result != -EEXIST)
            break;
    }
    if ((result >= 0 || result == OPEN_IT_THERE) && is_own_write(place, how.flags))
        sc_own_will_write(place);
    sc_lock_release(&lock);
    /* Programs count on getting the lowest free descriptor, and the lock had that. */
    if (result > lock.fd) {
        long lowest = SC_KERNEL(SYS_fcntl, result, how.flags & O_CLOEXEC ? F_DUPFD_CLOEXEC : F_DUPFD, 0);
        sc_kernel_close(lowest >= 0 ? result : -1);
        result = lowest >= 0 ? (int)lowest : result;
    }
    return result;
}

SC_OUT_OF_LINE static int open_to_write(int at, const char *path, int flags, mode_t mode) {
    char place[PATH_MAX];
    for (int tries = 0;; tries++) {
        int result = create_or_place(at, path, (opening){flags, mode}, true, place);
        bool is_hollow = result == OPEN_IT_HOLLOW, may_have_gone = is_hollow || result == OPEN_IT_THERE;
        /* Outside the lock, since opening a FIFO waits. Another process may remove the file meanwhile, or fill it. */
        if (may_have_gone)
            result = open_at(AT_FDCWD, place, is_hollow ? flags & ~O_CREAT : flags, mode);
        if (result >= 0 && is_hollow)
            return sc_database_follow(result, place);
        if (result >= 0 && is_own_write(place, flags))
            sc_own_follow(result);
        if (!may_have_gone || result != (is_hollow ? -ENOENT : -ENOTDIR) || tries == 2)
            return result;
    }
}

SC_OUT_OF_LINE static int open_to_read(int at, const char *path, int flags, mode_t mode, bool stale) {
    char place[PATH_MAX];
    sc_node node;
    int error = sc_view_find(at, path, flags & O_NOFOLLOW ? SC_NO_FOLLOW : SC_FOLLOW, &node);
    /* Stale bytecode reads as empty, which makes Python compile the source. Hiding it would trip up a copy of the tree.
     */
    if (!error)
        error = stale ? sc_join(place, sc_state_folder(), "/loaded", NULL) : sc_view_content(&node, place);
    return error ? error : open_at(AT_FDCWD, place, flags, mode);
}

int sc_change_open(int at, const char *path, int flags, mode_t mode) {
    if (!sc_state_active() || !path)
        return open_at(at, path, flags, mode);
    if (sc_flags_write(flags))
        return open_to_write(at, path, flags, mode);
    bool stale = !(flags & O_PATH) && sc_overlay_bytecode_tag(path) && sc_policy_stale_bytecode(at, path);
    if (!stale && sc_view_untouched(at, path, flags & O_NOFOLLOW ? SC_NO_FOLLOW : SC_FOLLOW))
        return open_at(at, path, flags, mode);
    return open_to_read(at, path, flags, mode, stale);
}

int sc_change_ready(const char **path, int flags, mode_t mode, char buffer[PATH_MAX]) {
    if (!sc_state_active() || !sc_flags_write(flags))
        return sc_view_locate(AT_FDCWD, path, flags & O_NOFOLLOW ? SC_NO_FOLLOW : SC_FOLLOW, buffer);
    int result = create_or_place(AT_FDCWD, *path, (opening){flags | O_CLOEXEC, mode}, false, buffer);
    sc_kernel_close(result);
    /* /dev/stdout and its like must go on meaning the descriptor of whoever opens them. */
    if (result != OPEN_IT_THERE || !sc_overlay_within(buffer, "/proc"))
        *path = buffer;
    return result >= 0 || result == OPEN_IT_THERE ? 0 : result;
}

static int resolve_new(int at, const char *path, mode_t mode, sc_node *node) {
    int error = sc_view_resolve(at, path, SC_ENTRY, node);
    if (error)
        return error;
    return node->origin != SC_ABSENT ? -EEXIST : node->slash && !S_ISDIR(mode) ? -ENOENT : 0;
}

/* An earlier run left this folder empty, so it is as good as new, once. */
static bool makes_again(const sc_node *node, mode_t mode) {
    sc_lock lock;
    if (!S_ISDIR(mode) || node->origin != SC_REAL || node->dots || !sc_node_is_folder(node) ||
        node->status.st_mtim.tv_nsec != SC_OVERLAY_LEFT_EMPTY_NS || sc_lock_take(&lock) != 0)
        return false;
    bool is_first = !sc_policy_owns(node);
    if (is_first)
        sc_own_made(node->seen, false);
    sc_lock_release(&lock);
    return is_first;
}

int sc_change_make(int at, const char *path, mode_t mode, sc_maker *make, const void *context) {
    if (!sc_state_active())
        return make(at, path, context);
    sc_node node;
    int error = resolve_new(at, path, mode, &node);
    if (!error && node.passes)
        return make(AT_FDCWD, node.seen, context);
    if (error == -EEXIST && makes_again(&node, mode))
        return 0;
    sc_lock lock;
    error = error ? error : sc_lock_take(&lock);
    if (error)
        return error;
    char place[PATH_MAX];
    error = resolve_new(at, path, mode, &node);
    error = error ? error : create(&node, mode, make, context, place);
    sc_lock_release(&lock);
    return error;
}

static int make_folder(int at, const char *path, const void *mode) {
    return (int)SC_KERNEL(SYS_mkdirat, at, path, *(const mode_t *)mode);
}

int sc_change_mkdir(int at, const char *path, mode_t mode) {
    return sc_change_make(at, path, S_IFDIR | (mode & 0777), make_folder, &mode);
}

static int make_node(int at, const char *path, const void *context) {
    const struct stat *wanted = context;
    return (int)SC_KERNEL(SYS_mknodat, at, path, wanted->st_mode, wanted->st_rdev);
}

int sc_change_mknod(int at, const char *path, mode_t mode, dev_t device) {
    mode_t type = mode & S_IFMT ? mode & S_IFMT : S_IFREG;
    return sc_change_make(at, path, type | (mode & 0777), make_node,
                          &(struct stat){.st_mode = mode, .st_rdev = device});
}

static int make_link(int at, const char *path, const void *text) {
    return (int)SC_KERNEL(SYS_symlinkat, text, at, path);
}

int sc_change_symlink(const char *text, int at, const char *path) {
    return text && !*text ? -ENOENT : sc_change_make(at, path, S_IFLNK | 0777, make_link, text);
}

int sc_change_truncate(const char *path, off_t length) {
    char place[PATH_MAX];
    int error = length < 0 ? -EINVAL : sc_change_ready(&path, O_WRONLY | (length ? 0 : O_TRUNC), 0, place);
    return error ? error : (int)SC_KERNEL(SYS_truncate, path, length);
}

static int refuse_entry(const struct dirent64 *entry, void *context) {
    (void)context;
    return sc_is_dots(entry->d_name) ? 0 : -ENOTEMPTY;
}

int sc_change_require_empty(const sc_node *folder) {
    return sc_view_list(folder->disk, refuse_entry, NULL);
}

static int resolve_doomed(int at, const char *path, bool folder, sc_node *node) {
    int error = sc_view_find(at, path, SC_ENTRY, node);
    if (error)
        return error;
    if (!folder)
        return sc_node_is_folder(node) ? -EISDIR : node->slash ? -ENOTDIR : 0;
    if (node->dots)
        return node->dots == 1 ? -EINVAL : node->dots == 2 ? -ENOTEMPTY : -EBUSY;
    return sc_node_is_folder(node) ? 0 : -ENOTDIR;
}

static int remove_node(const sc_node *node) {
    bool folder = sc_node_is_folder(node);
    int error = sc_policy_may_edit_parent(node);
    if (!error && folder)
        error = sc_change_require_empty(node);
    if (error)
        return error;
    sc_removal removal;
    bool is_real = sc_policy_removes_real(node);
    int depth = sc_cost_pause();
    /* A folder of the run's own may still hold real files that the overlay hides. */
    is_real = is_real && sc_kernel_remove(node->seen, folder) == 0;
    sc_cost_resume(depth);
    if (is_real) {
        sc_own_forget(node->seen);
        return 0;
    }
    error = sc_store_plan_removal(node, &removal);
    return error ? error : sc_store_carry_out(&removal);
}

int sc_change_unlink(int at, const char *path, int flags) {
    if (!sc_state_active())
        return (int)SC_KERNEL(SYS_unlinkat, at, path, flags);
    sc_node node;
    bool folder = flags & AT_REMOVEDIR;
    int error = flags & ~AT_REMOVEDIR ? -EINVAL : resolve_doomed(at, path, folder, &node);
    if (!error && node.passes)
        return sc_kernel_remove(node.seen, folder);
    sc_lock lock;
    error = error ? error : sc_lock_take(&lock);
    if (error)
        return error;
    error = resolve_doomed(at, path, folder, &node);
    error = error ? error : remove_node(&node);
    if (!error)
        sc_store_touch_parent(&node);
    sc_lock_release(&lock);
    return error;
}
