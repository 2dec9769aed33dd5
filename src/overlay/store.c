#include "overlay/store.h"

#include <sys/ioctl.h>
#include <time.h>

#ifndef FICLONE
#define FICLONE _IOW(0x94, 9, int)
#endif

static sc_overlay_key key_of(const char *path) {
    return sc_overlay_path_key(path, path[1] ? strlen(path) : 0);
}

int sc_store_stage(char out[PATH_MAX]) {
    static uint64_t count;
    struct timespec now = {0};
    SC_KERNEL(SYS_clock_gettime, CLOCK_MONOTONIC, &now);
    uint64_t who = (uint64_t)SC_KERNEL(SYS_gettid) << 32 | (uint32_t)__atomic_add_fetch(&count, 1, __ATOMIC_RELAXED);
    return sc_state_path(out, "staging", sc_overlay_key_of(who, (uint64_t)now.tv_sec * 1000000000 + now.tv_nsec));
}

static void drop(const char *part, const char *path) {
    char entry[PATH_MAX];
    if (sc_state_path(entry, part, key_of(path)) == 0 && sc_kernel_remove(entry, false) == -EISDIR)
        sc_kernel_remove(entry, true);
}

/* If the note can't be written, the file counts as the user's, which is the safe side. */
static void note_made(const char *path, const char *prefix, ino_t inode) {
    char note[PATH_MAX], text[PATH_MAX];
    drop("made", path);
    if (sc_state_path(note, "made", key_of(path)) == 0 &&
        sc_join(text, sc_numbered(prefix, inode).text, " ", path, NULL) == 0)
        sc_kernel_symlink(text, note);
}

void sc_store_own(const char *path) {
    struct stat status;
    if (sc_state_passes(path) || sc_kernel_lstat(path, &status) != 0)
        return;
    drop("copies", path);
    note_made(path, "", status.st_ino);
}

void sc_store_forget(const char *path) {
    drop("made", path);
    drop("copies", path);
}

void sc_store_pin(const char *path, ino_t inode) {
    if (sc_store_is_own(path, inode))
        note_made(path, SC_OVERLAY_PINNED, inode);
}

bool sc_store_is_own(const char *path, ino_t inode) {
    char note[PATH_MAX], text[PATH_MAX];
    return sc_state_path(note, "made", key_of(path)) == 0 && sc_kernel_readlink(note, text) > 0 &&
           sc_join(note, sc_numbered("", inode).text, " ", path, NULL) == 0 && strcmp(note, text) == 0;
}

static int note_path(sc_overlay_key key, const char *real) {
    char note[PATH_MAX];
    int error = sc_state_path(note, "paths", key);
    error = error ? error : sc_kernel_symlink(real, note);
    return error == -EEXIST ? 0 : error;
}

static int copy_range(int from, int to, off_t start, off_t end) {
    long moved = SC_KERNEL(SYS_lseek, to, start, SEEK_SET);
    while (moved >= 0 && start < end)
        if ((moved = SC_KERNEL(SYS_sendfile, to, from, &start, end - start)) == 0)
            break;
    return moved < 0 ? (int)moved : 0;
}

/* Keeps holes, since a database may be a terabyte of them. */
static int copy_data(int from, int to, off_t size) {
    if (SC_KERNEL(SYS_ioctl, to, FICLONE, from) == 0)
        return 0;
    for (off_t at = 0; at < size;) {
        off_t start = SC_KERNEL(SYS_lseek, from, at, SEEK_DATA);
        if (start == -ENXIO)
            break;
        off_t end = start < 0 ? -1 : SC_KERNEL(SYS_lseek, from, start, SEEK_HOLE);
        start = start < 0 ? at : start;
        at = end <= start ? size : end;
        int error = copy_range(from, to, start, at);
        if (error)
            return error;
    }
    return (int)SC_KERNEL(SYS_ftruncate, to, size);
}

static int copy_file(const sc_node *node, const char *to, bool with_data) {
    int from = with_data ? sc_kernel_open(node->disk, O_RDONLY | O_NOFOLLOW, 0) : -1;
    if (with_data && from < 0)
        return from;
    int fd = sc_kernel_open(to, O_WRONLY | O_CREAT | O_EXCL, 0600);
    int error = fd < 0 ? fd : with_data ? copy_data(from, fd, node->status.st_size) : 0;
    sc_kernel_close(from);
    long closed = fd < 0 ? 0 : SC_KERNEL(SYS_close, fd); /* a network disk may only now say that it is full */
    return error ? error : (int)closed;
}

void sc_store_copy_attributes(const char *from, const char *to) {
    struct stat status;
    if (sc_kernel_lstat(from, &status) != 0)
        return;
    char names[1024] = "", value[PATH_MAX];
    long length = SC_KERNEL(SYS_llistxattr, from, names, sizeof names - 1);
    for (const char *name = names; length > 0 && name < names + length; name += strlen(name) + 1) {
        long size = SC_KERNEL(SYS_lgetxattr, from, name, value, sizeof value);
        if (size >= 0)
            SC_KERNEL(SYS_lsetxattr, to, name, value, size, 0);
    }
    mode_t mode = status.st_mode & 07777;
    if (SC_KERNEL(SYS_fchownat, AT_FDCWD, to, status.st_uid, status.st_gid, AT_SYMLINK_NOFOLLOW) != 0)
        mode &= ~(S_ISUID | S_ISGID);
    if (!S_ISLNK(status.st_mode))
        SC_KERNEL(SYS_fchmodat, AT_FDCWD, to, mode);
    const struct timespec times[] = {status.st_atim, status.st_mtim};
    SC_KERNEL(SYS_utimensat, AT_FDCWD, to, times, AT_SYMLINK_NOFOLLOW);
}

int sc_store_copy(sc_node *node, bool with_data) {
    if (node->copied)
        return 0;
    char staged[PATH_MAX], path[PATH_MAX];
    sc_overlay_key key = sc_overlay_copy_key(node->disk, &node->status);
    int error = node->sealed ? -EROFS : sc_store_stage(staged);
    error = error ? error : note_path(key, node->disk);
    if (error)
        return error;
    if (sc_node_is_folder(node))
        error = sc_kernel_mkdir(staged, 0700);
    else if (!S_ISLNK(node->status.st_mode))
        error = copy_file(node, staged, with_data);
    else if ((error = sc_kernel_readlink(node->disk, path)) >= 0)
        error = sc_kernel_symlink(path, staged);
    error = error ? error : sc_state_path(path, "copies", key);
    if (!error) {
        sc_state_mark_inode(node->status.st_ino);
        if (!sc_node_is_folder(node)) { /* a folder's name in the filter would slow down every read below it */
            sc_state_mark_name(sc_node_name(node));
            sc_store_copy_attributes(node->disk, staged);
        }
        error = sc_kernel_rename(staged, path);
    }
    if (error)
        sc_kernel_remove(staged, sc_node_is_folder(node));
    else if (sc_node_is_folder(node)) /* only now, since a read-only folder can't be renamed */
        sc_store_copy_attributes(node->disk, path);
    node->copied = !error;
    return error;
}

int sc_store_refer(const char *real, const struct stat *status, const char *path) {
    char text[PATH_MAX];
    sc_state_mark_inode(status->st_ino);
    if (S_ISLNK(status->st_mode))
        sc_state_mark_relinked();
    sc_store_pin(real, status->st_ino);
    int error = sc_join(text, SC_OVERLAY_MOVED, real, NULL);
    return error ? error : sc_kernel_symlink(text, path);
}

/* Makes the folder of entries that override those of the node's real folder. */
static int prepare_parent(const sc_node *node) {
    char path[PATH_MAX];
    int length = sc_node_parent_length(node);
    sc_overlay_key key = sc_overlay_path_key(node->seen, length);
    sc_join(path, node->seen, NULL);
    path[length > 0 ? length : 1] = '\0';
    struct stat status;
    int error = sc_kernel_lstat(path, &status);
    error = error ? error : note_path(key, path);
    error = error ? error : sc_state_path(path, "names", key);
    if (error)
        return error;
    sc_state_mark_inode(status.st_ino);
    error = sc_kernel_mkdir(path, 0700);
    return error == -EEXIST ? 0 : error;
}

int sc_store_prepare(const sc_node *node, char entry[PATH_MAX]) {
    sc_state_mark_name(sc_node_name(node));
    if (node->origin != SC_ABSENT) {
        sc_state_mark_inode(node->status.st_ino);
        if (S_ISLNK(node->status.st_mode))
            sc_state_mark_relinked();
    }
    int error = sc_node_has_real_parent(node) ? prepare_parent(node) : 0;
    return error ? error : sc_view_entry(node, entry);
}

void sc_store_touch_parent(const sc_node *node) {
    if (!sc_node_has_real_parent(node))
        return;
    char path[PATH_MAX];
    struct stat status;
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_nsec = UTIME_NOW}};
    int length = sc_node_parent_length(node);
    if (sc_state_path(path, "copies", sc_overlay_path_key(node->seen, length)) == 0 &&
        SC_KERNEL(SYS_utimensat, AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW) == 0)
        return;
    sc_join(path, node->seen, NULL);
    path[length] = '\0';
    if (sc_kernel_lstat(path, &status) == 0 && sc_store_is_own(path, status.st_ino))
        SC_KERNEL(SYS_utimensat, AT_FDCWD, path, times, AT_SYMLINK_NOFOLLOW);
}

int sc_store_publish(const char *from, const char *entry) {
    int error = sc_kernel_rename(from, entry);
    if (error != -ENOTDIR && error != -EISDIR)
        return error;
    /* A folder and a marker can't replace each other in one step. */
    error = sc_kernel_remove(entry, error == -EISDIR);
    return error ? error : sc_kernel_rename(from, entry);
}

int sc_store_plan_removal(const sc_node *node, sc_removal *removal) {
    struct stat status;
    removal->marker[0] = '\0';
    int error = sc_store_prepare(node, removal->entry);
    if (error || !sc_node_has_real_parent(node) || sc_kernel_lstat(node->seen, &status) == -ENOENT)
        return error;
    error = sc_store_stage(removal->marker);
    return error ? error : sc_kernel_symlink(SC_OVERLAY_REMOVED, removal->marker);
}

int sc_store_carry_out(const sc_removal *removal) {
    if (removal->marker[0])
        return sc_store_publish(removal->marker, removal->entry);
    int error = sc_kernel_remove(removal->entry, false);
    error = error == -EISDIR ? sc_kernel_remove(removal->entry, true) : error;
    return error == -ENOENT ? 0 : error;
}
