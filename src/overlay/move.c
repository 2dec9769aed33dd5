/* Renames and hard links. A real file is never moved or copied for one: its new name is an entry that refers to it. */
#include <stdio.h>

#include "overlay/change.h"
#include "overlay/lock.h"
#include "overlay/ownership.h"
#include "overlay/policy.h"
#include "overlay/store.h"

enum { DEEPEST = 64 }; /* bounds the stack that a walk of a tree takes */

/* Two paths that go down a tree together. */
typedef struct {
    char from[PATH_MAX], to[PATH_MAX];
    int depth;
    bool commit;
} tree;

static int descend(tree *walk, const char *name, int (*act)(tree *)) {
    if (sc_is_dots(name))
        return 0;
    size_t from_length = strlen(walk->from), to_length = strlen(walk->to);
    if ((from_length > to_length ? from_length : to_length) + strlen(name) + 2 > PATH_MAX || walk->depth == DEEPEST)
        return -ENAMETOOLONG;
    sc_join(walk->from, walk->from, "/", name, NULL);
    sc_join(walk->to, walk->to, "/", name, NULL);
    walk->depth++;
    int error = act(walk);
    walk->depth--;
    walk->from[from_length] = walk->to[to_length] = '\0';
    return error;
}

enum { GO_DOWN = 1 };

/* The first pass builds a stand-in for the real entries, which can fail harmlessly. The second moves the overlay's own
 * entries into it. */
SC_OUT_OF_LINE static int mirror_one(const tree *walk) {
    sc_node node;
    int error = sc_view_find(AT_FDCWD, walk->from, SC_ENTRY, &node);
    if (error || node.passes)
        return error;
    sc_state_mark_name(sc_node_name(&node));
    sc_state_mark_inode(node.status.st_ino);
    if (node.origin != SC_REAL) {
        sc_removal removal;
        if (!walk->commit)
            return 0;
        error = sc_store_plan_removal(&node, &removal);
        error = error ? error : sc_kernel_rename(removal.entry, walk->to);
        return error ? error : sc_store_carry_out(&removal);
    }
    if (!sc_node_is_folder(&node))
        return walk->commit ? 0 : sc_store_refer(node.disk, &node.status, walk->to);
    if (walk->commit)
        return GO_DOWN;
    struct stat made;
    error = sc_kernel_mkdir(walk->to, 0700);
    error = error ? error : sc_kernel_lstat(walk->to, &made);
    if (error)
        return error;
    sc_state_mark_inode(made.st_ino);
    return GO_DOWN;
}

SC_OUT_OF_LINE static void mirror_attributes(const tree *walk) {
    sc_node node;
    char path[PATH_MAX];
    if (sc_view_find(AT_FDCWD, walk->from, SC_ENTRY, &node) == 0 && sc_view_attributes(&node, path) == 0)
        sc_store_copy_attributes(path, walk->to);
}

static int mirror(tree *walk);

static int mirror_entry(const struct dirent64 *entry, void *walk) {
    return descend(walk, entry->d_name, mirror);
}

static int mirror(tree *walk) {
    int result = mirror_one(walk);
    if (result != GO_DOWN)
        return result;
    result = sc_view_list(walk->from, mirror_entry, walk);
    if (!result && walk->commit)
        mirror_attributes(walk);
    return result;
}

/* Puts a folder of the overlay's at `entry`, with everything that the real `folder` has in the view. */
SC_OUT_OF_LINE static int mirror_folder(const sc_node *folder, const char *entry) {
    tree walk = {.depth = 0};
    sc_join(walk.from, folder->seen, NULL);
    int error = sc_store_stage(walk.to);
    error = error ? error : mirror(&walk);
    error = error ? error : sc_store_publish(walk.to, entry);
    if (error)
        return error;
    walk.commit = true;
    sc_join(walk.to, entry, NULL);
    return mirror(&walk);
}

static bool has_overrides(const char *folder) {
    char names[PATH_MAX];
    struct stat status;
    return sc_state_path(names, "names", sc_overlay_path_key(folder, strlen(folder))) != 0 ||
           sc_kernel_lstat(names, &status) != -ENOENT;
}

SC_OUT_OF_LINE static int check_own_one(const tree *walk) {
    sc_node node;
    if (sc_view_find(AT_FDCWD, walk->from, SC_ENTRY, &node) != 0 || node.copied || !sc_policy_owns(&node))
        return -EPERM;
    return !sc_node_is_folder(&node) ? 0 : has_overrides(node.seen) ? -EPERM : GO_DOWN;
}

static int check_own(tree *walk);

static int check_own_entry(const struct dirent64 *entry, void *walk) {
    return descend(walk, entry->d_name, check_own);
}

/* 0 if the run made all of the tree, and the overlay has nothing in it. */
static int check_own(tree *walk) {
    int result = check_own_one(walk);
    return result == GO_DOWN ? sc_view_list(walk->from, check_own_entry, walk) : result;
}

static int note_moved(tree *walk);

static int note_moved_entry(const struct dirent64 *entry, void *walk) {
    return descend(walk, entry->d_name, note_moved);
}

static int note_moved(tree *walk) {
    struct stat status;
    sc_own_moved(walk->from, walk->to);
    bool folder = sc_kernel_lstat(walk->to, &status) == 0 && S_ISDIR(status.st_mode);
    return folder ? sc_view_list(walk->to, note_moved_entry, walk) : 0;
}

/* May `to` become a real name for `file`? */
static bool may_name(const sc_node *to, const sc_node *file) {
    return sc_policy_creates_real(to, file->status.st_mode & S_IFMT, sc_own_would_be_temporary(to->seen, 0777));
}

/* A rename among the run's own files, made for real. -EPERM if this is not one. */
SC_OUT_OF_LINE static int rename_own(const sc_node *from, const sc_node *to) {
    tree walk = {.depth = 0};
    sc_join(walk.from, from->seen, NULL);
    sc_join(walk.to, to->seen, NULL);
    bool vacant = to->origin == SC_ABSENT;
    if (!sc_policy_changes_real(from) || !may_name(to, from) || (!vacant && !sc_policy_changes_real(to)))
        return -EPERM;
    if (sc_node_is_folder(from) && (has_overrides(to->seen) || (!from->passes && check_own(&walk) != 0)))
        return -EPERM;
    /* Never over a file of the user's that has appeared there since we looked, where the file system can promise that.
     */
    long error = SC_KERNEL(SYS_renameat2, AT_FDCWD, from->seen, AT_FDCWD, to->seen, vacant ? RENAME_NOREPLACE : 0);
    if (error == -EINVAL || error == -ENOSYS)
        error = sc_kernel_rename(from->seen, to->seen);
    if (!error)
        note_moved(&walk);
    return (int)error;
}

/* Makes `entry` another name for a file that is real. */
static int refer_to(const sc_node *file, const char *entry) {
    char staged[PATH_MAX];
    int error = sc_store_stage(staged);
    error = error ? error : sc_store_refer(file->disk, &file->status, staged);
    return error ? error : sc_store_publish(staged, entry);
}

static int rename_in_overlay(const sc_node *from, const sc_node *to) {
    char entry[PATH_MAX];
    int error = to->passes ? -EXDEV : sc_store_prepare(to, entry);
    if (error)
        return error;
    /* The run's own temporary file takes its data along, and leaves nothing behind. */
    if (S_ISREG(from->status.st_mode) && from->status.st_nlink == 1 && sc_policy_changes_real(from) &&
        sc_kernel_rename(from->seen, entry) == 0) {
        sc_own_forget(from->seen);
        return 0;
    }
    sc_removal removal;
    if ((error = from->passes ? -EXDEV : sc_store_plan_removal(from, &removal)))
        return error;
    if (from->origin != SC_REAL)
        error = sc_store_publish(removal.entry, entry);
    else
        error = sc_node_is_folder(from) ? mirror_folder(from, entry) : refer_to(from, entry);
    return error ? error : sc_store_carry_out(&removal);
}

static bool is_below(const sc_node *node, const sc_node *folder) {
    return sc_overlay_within(node->seen, folder->seen) && strcmp(node->seen, folder->seen) != 0;
}

enum { NOTHING_TO_DO = 1 };

/* What the kernel would refuse, in the order in which it would. */
static int check_rename(const sc_node *from, const sc_node *to, unsigned flags) {
    bool occupied = to->origin != SC_ABSENT;
    if (from->dots || to->dots)
        return -EBUSY;
    if (from->origin == SC_ABSENT)
        return -ENOENT;
    if (occupied && (flags & RENAME_NOREPLACE))
        return -EEXIST;
    if (!sc_node_is_folder(from) && (from->slash || to->slash))
        return -ENOTDIR;
    if (is_below(to, from) || is_below(from, to))
        return is_below(to, from) ? -EINVAL : -ENOTEMPTY;
    if (occupied && from->status.st_ino == to->status.st_ino && from->status.st_dev == to->status.st_dev)
        return NOTHING_TO_DO;
    int error = sc_policy_may_edit_parent(from);
    error = error ? error : sc_policy_may_edit_parent(to);
    if (error || !occupied)
        return error;
    if (sc_node_is_folder(from) != sc_node_is_folder(to))
        return sc_node_is_folder(from) ? -ENOTDIR : -EISDIR;
    return sc_node_is_folder(to) ? sc_change_require_empty(to) : 0;
}

static int rename_nodes(const sc_node *from, const sc_node *to, unsigned flags) {
    if (from->passes && to->passes)
        return (int)SC_KERNEL(flags ? SYS_renameat2 : SYS_renameat, AT_FDCWD, from->seen, AT_FDCWD, to->seen, flags);
    /* As on a file system that can't exchange two names, which callers are ready for. */
    int result = flags & ~RENAME_NOREPLACE ? -EINVAL : check_rename(from, to, flags);
    if (result)
        return result == NOTHING_TO_DO ? 0 : result;
    result = rename_own(from, to);
    if (result == -EPERM)
        result = rename_in_overlay(from, to);
    if (!result) {
        sc_store_touch_parent(from);
        sc_store_touch_parent(to);
    }
    return result;
}

int sc_change_rename(int from_at, const char *from, int to_at, const char *to, unsigned flags) {
    if (!sc_state_active())
        return (int)SC_KERNEL(flags ? SYS_renameat2 : SYS_renameat, from_at, from, to_at, to, flags);
    sc_lock lock;
    int error = sc_lock_take(&lock);
    if (error)
        return error;
    sc_node source, target;
    error = sc_view_resolve(from_at, from, SC_ENTRY, &source);
    error = error ? error : sc_view_resolve(to_at, to, SC_ENTRY, &target);
    error = error ? error : rename_nodes(&source, &target, flags);
    sc_lock_release(&lock);
    return error;
}

static int link_at(const sc_node *from, const char *to) {
    int flags = sc_overlay_within(from->disk, "/proc") ? AT_SYMLINK_FOLLOW : 0;
    return (int)SC_KERNEL(SYS_linkat, AT_FDCWD, from->disk, AT_FDCWD, to, flags);
}

/* A descriptor may be open for writing on a file that has a name, which is then the user's for all we know. */
static bool links_freely(const sc_node *file) {
    return sc_overlay_within(file->disk, "/proc") ? file->status.st_nlink == 0 : sc_policy_changes_real(file);
}

static int link_nodes(const sc_node *from, const sc_node *to) {
    if (to->origin != SC_ABSENT || to->slash)
        return to->origin != SC_ABSENT ? -EEXIST : -ENOENT;
    int error = sc_policy_may_edit_parent(to);
    if (error || sc_node_is_folder(from))
        return error ? error : -EPERM;
    if (links_freely(from) && may_name(to, from)) {
        if (!(error = link_at(from, to->seen)))
            sc_own_linked(from->seen, to->seen);
        return error;
    }
    bool nameless = from->passes && from->status.st_nlink == 0;
    if (to->passes || from->sealed || (from->passes && !nameless))
        return -EXDEV;
    char entry[PATH_MAX], staged[PATH_MAX];
    if ((error = sc_store_prepare(to, entry)))
        return error;
    if (from->origin != SC_HELD && !nameless)
        return refer_to(from, entry);
    error = sc_store_stage(staged);
    error = error ? error : link_at(from, staged);
    if (error)
        return error;
    return sc_store_publish(staged, entry);
}

int sc_change_link(int from_at, const char *from, int to_at, const char *to, int flags) {
    if (!sc_state_active())
        return (int)SC_KERNEL(SYS_linkat, from_at, from, to_at, to, flags);
    sc_short_text descriptor = sc_numbered("/proc/self/fd/", (unsigned)from_at);
    if ((flags & AT_EMPTY_PATH) && from && !*from) {
        from = descriptor.text;
        flags |= AT_SYMLINK_FOLLOW;
    }
    sc_lock lock;
    int error = sc_lock_take(&lock);
    if (error)
        return error;
    sc_node source, target;
    error = sc_view_find(from_at, from, flags & AT_SYMLINK_FOLLOW ? SC_FOLLOW : SC_NO_FOLLOW, &source);
    error = error ? error : sc_view_resolve(to_at, to, SC_ENTRY, &target);
    error = error ? error : link_nodes(&source, &target);
    if (!error)
        sc_store_touch_parent(&target);
    sc_lock_release(&lock);
    return error;
}
