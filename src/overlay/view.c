/* The overlay is a library preloaded into a bounded run. It takes the place of libc's path calls, so that no file that
 * existed is ever changed, while the run still sees its own writes. launch/bounded/overlay_layout.h describes its
 * folder.
 *
 *   wrap_*.c   libc's functions, each reduced to one of a few operations; trap.c catches Rust's inline system calls
 *   view.c     what a path means in the merged view
 *   policy.c   which changes may be real
 *   change.c, move.c, attributes.c   the operations, with the errors that the kernel would give
 *   store.c    the overlay's own entries; database.c puts off the copy of a database
 *   ownership.c   what the run made for real
 *   cost.c     the time that all this takes
 *
 * A change always resolves its path one name at a time, following links in the merged view, so no alias gets round it.
 * A read does so only if the shared filter knows one of the path's names or the inode that it leads to. A mistake on
 * that fast path could show a stale file, but never harm one. */
#include "overlay/view.h"

#include "overlay/cost.h"

enum { MOST_LINKS = 40 };

static bool names_untouched(int at, const char *path) {
    bool leading = true;
    for (const char *name = path + strspn(path, "/"); *name;) {
        size_t length = strcspn(name, "/");
        bool up = length == 2 && name[0] == '.' && name[1] == '.';
        /* Going up may leave a folder of the overlay's. Entering one marks ".." in the filter. */
        if ((up && (!leading || at != AT_FDCWD)) || sc_state_may_have_name(name, length))
            return false;
        leading = leading && (up || (length == 1 && name[0] == '.'));
        name += length + strspn(name + length, "/");
    }
    return true;
}

bool sc_view_untouched(int at, const char *path, sc_links links) {
    if (!sc_state_active() || !path || !*path)
        return true;
    const sc_overlay_filter *filter = sc_state_filter();
    if (filter && !__atomic_load_n(&filter->in_use, __ATOMIC_ACQUIRE))
        return true;
    if (!filter || __atomic_load_n(&filter->relinked, __ATOMIC_ACQUIRE) || !names_untouched(at, path))
        return false;
    /* A link on the way may still lead to something that the overlay has. The inode gives that away. */
    struct stat status;
    int error = sc_kernel_stat(at, path, &status, AT_SYMLINK_NOFOLLOW);
    if (error) {
        char last = path[strlen(path) - 1];
        return error == -ENOENT && last != '/' && last != '.';
    }
    if (S_ISLNK(status.st_mode) && links == SC_FOLLOW && sc_kernel_stat(at, path, &status, 0) != 0)
        return false;
    return !sc_state_may_have_inode(status.st_ino);
}

static int copy_path(const sc_node *node, char out[PATH_MAX]) {
    return sc_state_path(out, "copies", sc_overlay_copy_key(node->disk, &node->status));
}

int sc_view_attributes(const sc_node *node, char out[PATH_MAX]) {
    return node->copied ? copy_path(node, out) : sc_join(out, node->disk, NULL);
}

int sc_view_hollow(const sc_node *node, char out[PATH_MAX]) {
    return sc_state_path(out, "hollow", sc_overlay_copy_key(node->disk, &node->status));
}

int sc_view_content(const sc_node *node, char out[PATH_MAX]) {
    return sc_node_is_folder(node) ? sc_join(out, node->disk, NULL) : sc_view_attributes(node, out);
}

int sc_view_entry(const sc_node *node, char out[PATH_MAX]) {
    int length = node->real_length < 0 ? sc_node_parent_length(node) : node->real_length;
    int error = sc_state_path(out, "names", sc_overlay_path_key(node->seen, length));
    return error ? error : sc_join(out, out, node->seen + length, NULL);
}

/* The real path in the text of a link that marks a moved file, or NULL. */
static const char *moved_from(const char *text) {
    return strncmp(text, SC_OVERLAY_MOVED "/", sizeof SC_OVERLAY_MOVED) == 0 ? text + sizeof SC_OVERLAY_MOVED - 1
                                                                             : NULL;
}

static int read_status(sc_node *node, sc_whereabouts origin) {
    int error = sc_kernel_lstat(node->disk, &node->status);
    node->origin = error ? SC_ABSENT : origin;
    return error == -ENOENT ? 0 : error;
}

/* Looks up the last name of `node->seen`. `scratch` is overwritten. */
static int look_up(sc_node *node, char scratch[PATH_MAX]) {
    const char *name = sc_node_name(node);
    node->origin = SC_ABSENT;
    if (node->real_length >= 0 || (*name && sc_state_may_have_name(name, strlen(name)))) {
        int error = sc_view_entry(node, node->disk);
        error = error ? error : read_status(node, SC_HELD);
        /* A process that may not look into the overlay folder still gets to read the real files. */
        if (error && (node->real_length >= 0 || sc_state_filter()))
            return error;
    }
    if (node->origin == SC_ABSENT) {
        if (node->real_length >= 0)
            return 0;
        sc_join(node->disk, node->seen, NULL);
        return read_status(node, SC_REAL);
    }
    if (node->real_length < 0)
        node->real_length = sc_node_parent_length(node);
    if (!S_ISLNK(node->status.st_mode) || sc_kernel_readlink(node->disk, scratch) < 0)
        return 0;
    if (strcmp(scratch, SC_OVERLAY_REMOVED) == 0)
        node->origin = SC_ABSENT;
    if (!moved_from(scratch))
        return 0;
    sc_join(node->disk, moved_from(scratch), NULL);
    return read_status(node, SC_MOVED);
}

static void finish(sc_node *node, char scratch[PATH_MAX]) {
    struct stat copy;
    node->passes = node->real_length < 0 && sc_state_passes(node->seen);
    bool real = !node->passes && (node->origin == SC_REAL || node->origin == SC_MOVED);
    const char *name = sc_node_name(node);
    node->copied = real &&
                   (sc_state_may_have_inode(node->status.st_ino) || sc_state_may_have_name(name, strlen(name))) &&
                   copy_path(node, scratch) == 0 && sc_kernel_lstat(scratch, &copy) == 0;
}

static void reset(sc_node *node) {
    node->origin = SC_ABSENT;
    node->status = (struct stat){0};
    node->real_length = -1;
    node->dots = 0;
    node->copied = node->passes = node->sealed = node->slash = false;
}

int sc_view_real(sc_node *node) {
    char scratch[PATH_MAX];
    reset(node);
    sc_join(node->disk, node->seen, NULL);
    int error = read_status(node, SC_REAL);
    finish(node, scratch);
    return error ? error : node->origin == SC_ABSENT ? -ENOENT : 0;
}

int sc_view_translate(char path[PATH_MAX]) {
    if (!sc_overlay_within(path, sc_state_folder()))
        return 0;
    const char *inside = path + strlen(sc_state_folder());
    sc_overlay_key key = {{0}};
    size_t skip = strncmp(inside, "/names/", 7) == 0                                           ? 7
                  : strncmp(inside, "/copies/", 8) == 0 || strncmp(inside, "/hollow/", 8) == 0 ? 8
                                                                                               : 0;
    if (!skip || strlen(inside + skip) < sizeof key.text - 1)
        return 0;
    memcpy(key.text, inside + skip, sizeof key.text - 1);
    const char *rest = inside + skip + sizeof key.text - 1;
    char real[PATH_MAX], note[PATH_MAX];
    int error = sc_state_path(note, "paths", key);
    error = error ? error : sc_kernel_readlink(note, real);
    if (error < 0)
        return error;
    error = sc_join(note, strcmp(real, "/") != 0 || !*rest ? real : "", rest, NULL);
    return error ? error : sc_join(path, note, NULL);
}

int sc_view_descriptor(int fd, char out[PATH_MAX]) {
    out[0] = '\0';
    if (fd == AT_FDCWD) {
        long length = SC_KERNEL(SYS_getcwd, out, PATH_MAX);
        return length < 0 ? (int)length : out[0] == '/' ? 0 : -ENOENT;
    }
    if (fd < 0 || SC_KERNEL(SYS_fcntl, fd, F_GETFD) < 0)
        return -EBADF;
    int length = sc_kernel_readlink(sc_numbered("/proc/self/fd/", fd).text, out);
    return length < 0 ? length : 0;
}

/* Links in /proc lead to an open file, whatever their text says. False if this one's text will not do in its place. */
static bool proc_link_is_plain(sc_node *node, const char *text, bool last) {
    if (text[0] != '/' && !strchr(text, ':'))
        return true; /* such as /proc/self */
    /* The link's mode shows how the descriptor was opened. Reopening one that can write gives nothing new. */
    bool writable = strstr(node->seen, "/fd/") && (node->status.st_mode & S_IWUSR);
    struct stat named;
    if (sc_kernel_stat(AT_FDCWD, node->seen, &node->status, 0) != 0)
        return true;
    node->passes = last && (writable || sc_node_is_special(node) || node->status.st_nlink == 0);
    return !node->passes && text[0] == '/' && sc_kernel_lstat(text, &named) == 0 &&
           named.st_ino == node->status.st_ino && named.st_dev == node->status.st_dev;
}

/* Leaves the rest of the path to the kernel. */
static int seal(sc_node *node, const char *rest, sc_links links) {
    node->sealed = !node->passes;
    int error = sc_join(node->disk, node->seen, rest, NULL);
    int flags = *rest && links != SC_FOLLOW ? AT_SYMLINK_NOFOLLOW : 0;
    return error ? error : sc_kernel_stat(AT_FDCWD, node->disk, &node->status, flags);
}

static void go_up(sc_node *node) {
    char *slash = strrchr(node->seen, '/');
    if (slash)
        *slash = '\0';
    if ((int)strlen(node->seen) <= node->real_length)
        node->real_length = -1;
}

static int go_down(sc_node *node, const char *name, size_t length, bool direct, char scratch[PATH_MAX]) {
    size_t used = strlen(node->seen);
    if (length > NAME_MAX || used + 1 + length >= PATH_MAX)
        return -ENAMETOOLONG;
    node->seen[used] = '/';
    memcpy(node->seen + used + 1, name, length);
    node->seen[used + 1 + length] = '\0';
    if (!direct)
        return look_up(node, scratch);
    sc_join(node->disk, node->seen, NULL);
    return read_status(node, SC_REAL);
}

/* Puts a link's text in front of what is left of the path, and steps back to where that text starts from. */
static int follow(sc_node *node, char text[PATH_MAX], const char *rest, char pending[PATH_MAX]) {
    int error = sc_overlay_within(node->seen, "/proc") ? sc_view_translate(text) : 0;
    error = error ? error : sc_join(text, text, rest, NULL);
    if (text[0] == '/')
        node->seen[0] = '\0';
    go_up(node);
    return error ? error : sc_join(pending, text, NULL);
}

static int walk(sc_node *node, char pending[PATH_MAX], sc_links links) {
    char scratch[PATH_MAX];
    const char *rest = pending;
    /* A folder that passes through stays within reach, even if the run has removed or renamed one above it. */
    bool direct = sc_state_passes(pending);
    for (int followed = 0; *(rest += strspn(rest, "/"));) {
        const char *name = rest;
        size_t length = strcspn(name, "/");
        rest += length;
        bool last = !rest[strspn(rest, "/")];
        node->slash = last && *rest;
        node->dots = length <= 2 && strspn(name, ".") == length ? (int)length : 0;
        if (node->dots == 2)
            go_up(node);
        direct = direct && node->dots != 2 && !followed;
        if (node->dots)
            continue;
        int error = go_down(node, name, length, direct, scratch);
        if (error || node->origin == SC_ABSENT) {
            if (error || !last)
                return error ? error : -ENOENT;
        } else if (S_ISLNK(node->status.st_mode) &&
                   (!last || links == SC_FOLLOW || (links == SC_NO_FOLLOW && node->slash))) {
            error = ++followed > MOST_LINKS ? -ELOOP : sc_kernel_readlink(node->disk, scratch);
            if (error < 0)
                return error;
            if (sc_overlay_within(node->seen, "/proc") && !proc_link_is_plain(node, scratch, last))
                return seal(node, rest, links);
            if ((error = follow(node, scratch, rest, pending)))
                return error;
            rest = pending;
            node->dots = 3;
        } else if (!sc_node_is_folder(node) && (!last || (node->slash && links != SC_ENTRY))) {
            return -ENOTDIR;
        }
    }
    if (!node->seen[0])
        sc_join(node->seen, "/", NULL);
    int error = node->dots ? look_up(node, scratch) : 0;
    finish(node, scratch);
    return error;
}

int sc_view_resolve(int at, const char *path, sc_links links, sc_node *node) {
    reset(node);
    node->seen[0] = node->disk[0] = '\0';
    node->dots = 3;
    if (!path || !*path)
        return path ? -ENOENT : -EFAULT;
    char pending[PATH_MAX];
    sc_cost_begin();
    int error = path[0] == '/' ? sc_join(pending, path, NULL) : sc_view_descriptor(at, pending);
    if (path[0] != '/') {
        error = error ? error : pending[0] == '/' ? sc_view_translate(pending) : -ENOTDIR;
        error = error ? error : sc_join(pending, pending, "/", path, NULL);
    }
    error = error ? error : walk(node, pending, links);
    sc_cost_end();
    return error;
}

int sc_view_find(int at, const char *path, sc_links links, sc_node *node) {
    int error = sc_view_resolve(at, path, links, node);
    return error ? error : node->origin == SC_ABSENT ? -ENOENT : 0;
}

SC_OUT_OF_LINE static int locate_slowly(int at, const char *path, sc_links links, char out[PATH_MAX]) {
    sc_node node;
    int error = sc_view_find(at, path, links, &node);
    return error ? error : sc_view_content(&node, out);
}

int sc_view_locate(int at, const char **path, sc_links links, char buffer[PATH_MAX]) {
    if (sc_view_untouched(at, *path, links))
        return 0;
    int error = locate_slowly(at, *path, links, buffer);
    *path = buffer;
    return error;
}

/* Gives a link among the overlay's entries the type of what it stands for. False if it stands for nothing. */
SC_OUT_OF_LINE static bool interpret(int folder, struct dirent64 *entry) {
    char text[PATH_MAX] = "";
    if (SC_KERNEL(SYS_readlinkat, folder, entry->d_name, text, sizeof text - 1) < 0)
        return true;
    if (!moved_from(text))
        return strcmp(text, SC_OVERLAY_REMOVED) != 0;
    struct stat status;
    int error = sc_kernel_lstat(moved_from(text), &status);
    entry->d_type = IFTODT(status.st_mode);
    entry->d_ino = status.st_ino;
    return !error;
}

typedef struct {
    int (*visit)(const struct dirent64 *, void *);
    void *context;
    int overrides; /* the open folder of entries that hide those being read, or negative */
    bool held;     /* the entries being read are the overlay's */
    bool skip_dots;
    const char *unlisted; /* a name to leave out, or NULL */
} reading;

static bool shows(int folder, struct dirent64 *entry, const reading *how) {
    struct stat status;
    if (sc_is_dots(entry->d_name))
        return !how->skip_dots;
    if (how->unlisted && strcmp(entry->d_name, how->unlisted) == 0)
        return false;
    if (how->held)
        return (entry->d_type != DT_LNK && entry->d_type != DT_UNKNOWN) || interpret(folder, entry);
    return how->overrides < 0 || !sc_state_may_have_name(entry->d_name, strlen(entry->d_name)) ||
           sc_kernel_stat(how->overrides, entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0;
}

static int read_folder(int folder, reading how) {
    _Alignas(struct dirent64) char buffer[2048] = "";
    long length;
    while ((length = SC_KERNEL(SYS_getdents64, folder, buffer, sizeof buffer)) > 0)
        for (long at = 0; at < length;) {
            struct dirent64 *entry = (struct dirent64 *)(buffer + at);
            at += entry->d_reclen;
            int result = shows(folder, entry, &how) ? how.visit(entry, how.context) : 0;
            if (result)
                return result;
        }
    return (int)length;
}

SC_OUT_OF_LINE static int open_overrides(const char *real) {
    char path[PATH_MAX];
    int error = sc_state_path(path, "names", sc_overlay_path_key(real, real[1] ? strlen(real) : 0));
    return error ? error : sc_kernel_open(path, O_RDONLY | O_DIRECTORY, 0);
}

int sc_view_list(const char *disk, int (*visit)(const struct dirent64 *, void *), void *context) {
    const char *folder = sc_state_folder();
    bool held = sc_overlay_within(disk, folder) && strncmp(disk + strlen(folder), "/names/", 7) == 0;
    int overrides = held ? -ENOENT : open_overrides(disk);
    if (overrides < 0 && overrides != -ENOENT && sc_state_filter())
        return overrides;
    int fd = sc_kernel_open(disk, O_RDONLY | O_DIRECTORY, 0);
    /* A script that copies or empties the folder above the overlay's must not find its way in. */
    struct stat status;
    bool above = sc_kernel_fstat(fd, &status) == 0 && sc_state_is_parent(&status);
    const char *unlisted = above ? strrchr(folder, '/') + 1 : NULL;
    int result = fd < 0 ? fd : read_folder(fd, (reading){visit, context, overrides, held, false, unlisted});
    sc_kernel_close(fd);
    if (!result && overrides >= 0)
        result = read_folder(overrides, (reading){visit, context, -1, true, true});
    sc_kernel_close(overrides);
    return result;
}
