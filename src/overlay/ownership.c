/* People measure in the folder where a real run is training, and that run writes to the same names. So a file that this
 * run made stays its own only while it is as the run left it.
 *
 * How the run left it is a hash of its size and time, taken when nothing has it open for writing any more. Until then,
 * any change counts as the run's own. The hash is kept as the note's modification time, which one call can set. */
#include "overlay/ownership.h"

#include <signal.h>

#include "overlay/cost.h"
#include "overlay/lock.h"

enum { BEING_WRITTEN = 0, MOST_DESCRIPTORS = 1024 };

typedef struct {
    char link[PATH_MAX], text[PATH_MAX];
    sc_overlay_made made;
    int64_t state;
} note;

static SC_THREAD_LOCAL int expected_temporaries;

/* Only a hint, which spares every other close() the work. */
static bool may_write_own[MOST_DESCRIPTORS];

static int64_t stamp_of(const struct stat *status) {
    return 1 + (int64_t)(sc_overlay_hash(&status->st_mtim, sizeof status->st_mtim, status->st_size) % INT32_MAX);
}

static sc_overlay_key key_of(const char *path) {
    return sc_overlay_path_key(path, path[1] ? strlen(path) : 0);
}

static bool read_note_at(sc_overlay_key key, note *out) {
    struct stat link;
    if (sc_state_path(out->link, "made", key) != 0 || sc_kernel_readlink(out->link, out->text) <= 0 ||
        !sc_overlay_read_made(out->text, &out->made) || sc_kernel_lstat(out->link, &link) != 0)
        return false;
    out->state = link.st_mtim.tv_sec;
    return true;
}

static bool read_note(const char *path, note *out) {
    return read_note_at(key_of(path), out) && strcmp(out->made.path, path) == 0;
}

static void write_state(const char *link, int64_t state) {
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = state}};
    SC_KERNEL(SYS_utimensat, AT_FDCWD, link, times, AT_SYMLINK_NOFOLLOW);
}

static void drop(const char *part, const char *path) {
    char entry[PATH_MAX];
    if (sc_state_path(entry, part, key_of(path)) == 0 && sc_kernel_remove(entry, false) == -EISDIR)
        sc_kernel_remove(entry, true);
}

/* If the note can't be written, the file counts as the user's, which is the safe side. */
SC_OUT_OF_LINE static void write_note(sc_overlay_made made, int64_t state) {
    char link[PATH_MAX], text[PATH_MAX];
    drop("made", made.path);
    if (sc_state_path(link, "made", key_of(made.path)) == 0 &&
        sc_join(text, made.is_pinned ? SC_OVERLAY_PINNED : "", made.is_temporary ? SC_OVERLAY_TEMPORARY : "",
                sc_numbered("", made.inode).text, " ", made.path, NULL) == 0 &&
        sc_kernel_symlink(text, link) == 0)
        write_state(link, state);
}

sc_ownership sc_own_of(const char *path, const struct stat *status) {
    note found;
    if (!read_note(path, &found) || found.made.is_pinned || found.made.inode != status->st_ino)
        return SC_THEIRS;
    if (found.made.is_temporary)
        return SC_TEMPORARY;
    bool has_content = S_ISREG(status->st_mode) || S_ISLNK(status->st_mode);
    return !has_content || found.state == BEING_WRITTEN || found.state == stamp_of(status) ? SC_OWN : SC_THEIRS;
}

void sc_own_expect_temporary(bool expected) {
    expected_temporaries += expected ? 1 : -1;
}

/* The default names of mktemp and of Rust's tempfile, which cannot tell us. */
static bool has_random_name(const char *name) {
    static const struct {
        const char *prefix;
        size_t length;
    } kinds[] = {{"tmp.", 10}, {".tmp", 6}};
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        if (strncmp(name, kinds[i].prefix, strlen(kinds[i].prefix)) == 0 &&
            strlen(name) == strlen(kinds[i].prefix) + kinds[i].length)
            return true;
    return false;
}

SC_OUT_OF_LINE static bool is_in_temporary(const char *path) {
    char parent[PATH_MAX];
    note found;
    sc_join(parent, path, NULL);
    *strrchr(parent, '/') = '\0';
    return *parent && read_note(parent, &found) && found.made.is_temporary;
}

bool sc_own_would_be_temporary(const char *path, mode_t mode) {
    bool is_private = !(mode & (S_IRWXG | S_IRWXO));
    return (is_private && (expected_temporaries || has_random_name(strrchr(path, '/') + 1))) ||
           sc_overlay_is_shared_memory(path) || is_in_temporary(path);
}

static void note_new(const char *path, bool is_temporary, bool is_being_written) {
    struct stat status;
    if (sc_state_passes(path) || sc_kernel_lstat(path, &status) != 0)
        return;
    drop("copies", path);
    write_note((sc_overlay_made){path, status.st_ino, false, is_temporary},
               is_being_written ? BEING_WRITTEN : stamp_of(&status));
}

void sc_own_made(const char *path, bool is_temporary) {
    note_new(path, is_temporary, false);
}

void sc_own_linked(const char *from, const char *to) {
    note source;
    note_new(to, is_in_temporary(to), !read_note(from, &source) || source.state == BEING_WRITTEN);
}

void sc_own_moved(const char *from, const char *to) {
    sc_own_linked(from, to);
    sc_own_forget(from);
}

void sc_own_forget(const char *path) {
    drop("made", path);
    drop("copies", path);
}

void sc_own_pin(const char *path, const struct stat *status) {
    sc_ownership ownership = sc_own_of(path, status);
    if (ownership != SC_THEIRS)
        write_note((sc_overlay_made){path, status->st_ino, true, ownership == SC_TEMPORARY}, BEING_WRITTEN);
}

void sc_own_touched(const char *path) {
    note found;
    struct stat status;
    if (read_note(path, &found) && found.state != BEING_WRITTEN && sc_kernel_lstat(path, &status) == 0)
        write_state(found.link, stamp_of(&status));
}

void sc_own_will_write(const char *path) {
    char link[PATH_MAX];
    if (sc_state_path(link, "made", key_of(path)) == 0)
        write_state(link, BEING_WRITTEN);
}

void sc_own_follow(int fd) {
    if (fd >= 0 && fd < MOST_DESCRIPTORS)
        __atomic_store_n(&may_write_own[fd], true, __ATOMIC_RELAXED);
}

SC_OUT_OF_LINE static void describe_closing(int fd, sc_closing *out) {
    char path[PATH_MAX];
    note found;
    sc_cost_begin();
    out->is_own = sc_view_descriptor(fd, path) == 0 && read_note(path, &found) && !found.made.is_temporary &&
                  (SC_KERNEL(SYS_fcntl, fd, F_GETFL) & O_ACCMODE) != O_RDONLY;
    if (out->is_own)
        out->key = key_of(path);
    sc_cost_end();
}

void sc_own_closing(int fd, sc_closing *out) {
    out->is_own = false;
    if (fd >= 0 && fd < MOST_DESCRIPTORS && __atomic_exchange_n(&may_write_own[fd], false, __ATOMIC_RELAXED))
        describe_closing(fd, out);
}

/* A duplicate, a child's copy or a mapping may still write. The kernel knows: it grants a read lease only if none can.
 * Where it grants none at all, as on NFS, the file never settles. */
static bool read_if_settled(const char *path, struct stat *status) {
    int fd = sc_kernel_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK, 0);
    /* Whoever opens it just now breaks the lease, with a signal. This one is ignored by default, unlike SIGIO. */
    bool is_settled = SC_KERNEL(SYS_fcntl, fd, F_SETSIG, SIGURG) == 0 &&
                      SC_KERNEL(SYS_fcntl, fd, F_SETLEASE, F_RDLCK) == 0 && sc_kernel_fstat(fd, status) == 0;
    SC_KERNEL(SYS_fcntl, fd, F_SETLEASE, F_UNLCK); /* another thread may have forked a child with the descriptor */
    sc_kernel_close(fd);
    return is_settled;
}

SC_OUT_OF_LINE static void settle(sc_overlay_key key) {
    sc_lock lock;
    note found;
    struct stat status;
    if (sc_lock_take(&lock) != 0)
        return;
    if (read_note_at(key, &found) && read_if_settled(found.made.path, &status) && status.st_ino == found.made.inode)
        write_state(found.link, stamp_of(&status));
    sc_lock_release(&lock);
}

void sc_own_closed(const sc_closing *closing) {
    if (closing->is_own)
        settle(closing->key);
}
