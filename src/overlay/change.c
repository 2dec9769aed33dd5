#include "overlay/change.h"

#include "overlay/policy.h"
#include "overlay/store.h"

static int open_at(int at, const char *path, int flags, mode_t mode) {
    return (int)SC_KERNEL(SYS_openat, at, path, flags, mode);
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
    result = make(AT_FDCWD, place, context);
    if (marked)
        (void)(result < 0 ? sc_kernel_rename(marker, place) : sc_kernel_remove(marker, false));
    if (result >= 0 && type == S_IFDIR && sc_kernel_lstat(place, &status) == 0)
        sc_state_mark_inode(status.st_ino);
    return result;
}

/* Calls `make` for an absent node, for real or in the overlay, and returns what it does. `place` says where. */
static int create(const sc_node *node, mode_t type, sc_maker *make, const void *context, char place[PATH_MAX]) {
    int result = sc_policy_may_edit_parent(node);
    if (result)
        return result;
    sc_join(place, node->seen, NULL);
    if (!sc_policy_creates_real(node, type))
        result = create_in_overlay(node, type, make, context, place);
    else if ((result = make(AT_FDCWD, place, context)) >= 0)
        sc_store_own(place);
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

/* Says where an existing file may be opened with `flags`, after copying it if need be. */
static int writable_place(sc_node *node, int flags, char place[PATH_MAX]) {
    bool writes = (flags & (O_ACCMODE | O_TRUNC)) && !sc_node_is_special(node);
    if (writes && node->origin != SC_HELD && !node->copied && !sc_policy_writes_real(node, flags)) {
        int mode = (flags & O_ACCMODE) == O_WRONLY ? W_OK : R_OK | W_OK;
        int error = sc_kernel_access(AT_FDCWD, node->disk, mode, AT_EACCESS);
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

enum { OPEN_IT_THERE = -4096 };

/* A descriptor for a new file, an error, or OPEN_IT_THERE for one that exists at `place`. */
static int create_or_place(int at, const char *path, opening how, char place[PATH_MAX]) {
    sc_node node;
    int result = resolve_for_open(at, path, how.flags, &node);
    if (!result && (node.passes || sc_node_is_special(&node))) {
        sc_join(place, node.disk, NULL);
        return OPEN_IT_THERE;
    }
    sc_lock lock;
    result = result ? result : sc_state_lock(&lock);
    if (result)
        return result;
    for (int tries = 0; tries < 3; tries++) {
        if ((result = resolve_for_open(at, path, how.flags, &node)))
            break;
        if (node.origin == SC_ABSENT)
            result = create(&node, S_IFREG, make_file, &how, place);
        else if (!(result = writable_place(&node, how.flags, place)))
            result = OPEN_IT_THERE;
        if (result != -EEXIST)
            break;
    }
    sc_state_unlock(&lock);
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
        int result = create_or_place(at, path, (opening){flags, mode}, place);
        if (result != OPEN_IT_THERE)
            return result;
        /* Outside the lock, since opening a FIFO waits. Another process may remove the file meanwhile. */
        result = open_at(AT_FDCWD, place, flags, mode);
        if (result != -ENOTDIR || tries == 2)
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
    int result = create_or_place(AT_FDCWD, *path, (opening){flags | O_CLOEXEC, mode}, buffer);
    sc_kernel_close(result);
    /* /dev/stdout and its like must go on meaning the descriptor of whoever opens them. */
    if (result != OPEN_IT_THERE || !sc_overlay_within(buffer, "/proc"))
        *path = buffer;
    return result >= 0 || result == OPEN_IT_THERE ? 0 : result;
}

static int resolve_new(int at, const char *path, mode_t type, sc_node *node) {
    int error = sc_view_resolve(at, path, SC_ENTRY, node);
    if (error)
        return error;
    return node->origin != SC_ABSENT ? -EEXIST : node->slash && type != S_IFDIR ? -ENOENT : 0;
}

int sc_change_make(int at, const char *path, mode_t type, sc_maker *make, const void *context) {
    if (!sc_state_active())
        return make(at, path, context);
    sc_node node;
    int error = resolve_new(at, path, type, &node);
    if (!error && node.passes)
        return make(AT_FDCWD, node.seen, context);
    sc_lock lock;
    error = error ? error : sc_state_lock(&lock);
    if (error)
        return error;
    char place[PATH_MAX];
    error = resolve_new(at, path, type, &node);
    error = error ? error : create(&node, type, make, context, place);
    sc_state_unlock(&lock);
    return error;
}

static int make_folder(int at, const char *path, const void *mode) {
    return (int)SC_KERNEL(SYS_mkdirat, at, path, *(const mode_t *)mode);
}

int sc_change_mkdir(int at, const char *path, mode_t mode) {
    return sc_change_make(at, path, S_IFDIR, make_folder, &mode);
}

static int make_node(int at, const char *path, const void *context) {
    const struct stat *wanted = context;
    return (int)SC_KERNEL(SYS_mknodat, at, path, wanted->st_mode, wanted->st_rdev);
}

int sc_change_mknod(int at, const char *path, mode_t mode, dev_t device) {
    mode_t type = mode & S_IFMT ? mode & S_IFMT : S_IFREG;
    return sc_change_make(at, path, type, make_node, &(struct stat){.st_mode = mode, .st_rdev = device});
}

static int make_link(int at, const char *path, const void *text) {
    return (int)SC_KERNEL(SYS_symlinkat, text, at, path);
}

int sc_change_symlink(const char *text, int at, const char *path) {
    return text && !*text ? -ENOENT : sc_change_make(at, path, S_IFLNK, make_link, text);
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
    /* A folder of the run's own may still hold real files that the overlay hides. */
    if (sc_policy_removes_real(node) && sc_kernel_remove(node->seen, folder) == 0) {
        sc_store_forget(node->seen);
        return 0;
    }
    sc_removal removal;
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
    error = error ? error : sc_state_lock(&lock);
    if (error)
        return error;
    error = resolve_doomed(at, path, folder, &node);
    error = error ? error : remove_node(&node);
    if (!error)
        sc_store_touch_parent(&node);
    sc_state_unlock(&lock);
    return error;
}
