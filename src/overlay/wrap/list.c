/* Listing a folder. The program always holds one of libc's own streams. If the overlay has something for that folder,
 * the stream's entries come from a merged list, which is made when it is opened or rewound. */
#include <glob.h>
#include <stddef.h>
#include <stdlib.h>

#include "overlay/change.h"
#include "overlay/inspect.h"

typedef struct listing {
    struct listing *next;
    DIR *stream; /* NULL while it is free */
    char *records;
    size_t used, capacity, position;
} listing;

/* Listings are reused and never freed, so that no lock is needed, which a fork could leave held. */
static listing *listings;

static listing *find(const DIR *stream) {
    listing *each = __atomic_load_n(&listings, __ATOMIC_ACQUIRE);
    while (each && __atomic_load_n(&each->stream, __ATOMIC_ACQUIRE) != stream)
        each = each->next;
    return stream ? each : NULL;
}

static listing *claim(DIR *stream) {
    for (listing *each = __atomic_load_n(&listings, __ATOMIC_ACQUIRE); each; each = each->next)
        if (__sync_bool_compare_and_swap(&each->stream, NULL, stream))
            return each;
    listing *added = calloc(1, sizeof *added);
    if (!added)
        return NULL;
    added->stream = stream;
    do
        added->next = __atomic_load_n(&listings, __ATOMIC_ACQUIRE);
    while (!__sync_bool_compare_and_swap(&listings, added->next, added));
    return added;
}

static void release(listing *list) {
    if (!list)
        return;
    free(list->records);
    list->records = NULL;
    list->used = list->capacity = list->position = 0;
    __atomic_store_n(&list->stream, NULL, __ATOMIC_RELEASE);
}

static int append(const struct dirent64 *entry, void *context) {
    listing *list = context;
    /* Room for a whole struct, since programs copy one whatever the name's length. */
    size_t needed = list->used + entry->d_reclen + sizeof *entry;
    if (needed > list->capacity) {
        char *larger = realloc(list->records, 2 * needed);
        if (!larger)
            return -ENOMEM;
        list->records = larger;
        list->capacity = 2 * needed;
    }
    struct dirent64 *record = memcpy(list->records + list->used, entry, entry->d_reclen);
    list->used += entry->d_reclen;
    record->d_off = (off_t)list->used;
    return 0;
}

SC_OUT_OF_LINE static int fill(DIR *stream) {
    char path[PATH_MAX];
    int error = sc_view_descriptor(dirfd(stream), path);
    if (error || sc_overlay_within(path, "/proc"))
        return error;
    listing *list = claim(stream);
    error = list ? sc_view_list(path, append, list) : -ENOMEM;
    if (error)
        release(list);
    return error == -ENOENT ? 0 : error; /* a folder that is gone lists as libc has it */
}

static int merge(DIR *stream) {
    const sc_overlay_filter *filter = sc_state_active() ? sc_state_filter() : NULL;
    struct stat status;
    bool touched = filter && sc_kernel_fstat(dirfd(stream), &status) == 0 &&
                   (sc_state_may_have_inode(status.st_ino) || sc_state_is_parent(&status));
    return touched ? fill(stream) : 0;
}

SC_WRAP(int, closedir, (DIR * stream)) {
    release(find(stream));
    return SC_NEXT(closedir)(stream);
}

static DIR *merged(DIR *stream) {
    int error = stream ? merge(stream) : 0;
    if (!error)
        return stream;
    sc_wrap_closedir(stream);
    errno = -error;
    return NULL;
}

SC_WRAP(DIR *, opendir, (const char *path)) {
    char buffer[PATH_MAX];
    if (sc_kernel_result(sc_view_locate(AT_FDCWD, &path, SC_FOLLOW, buffer)) != 0)
        return NULL;
    return merged(SC_NEXT(opendir)(path));
}

SC_WRAP(DIR *, fdopendir, (int fd)) {
    DIR *stream = SC_NEXT(fdopendir)(fd);
    /* If this fails the descriptor must stay the caller's, so the real entries have to do. */
    if (stream)
        merge(stream);
    return stream;
}

SC_WRAP(struct dirent64 *, readdir, (DIR * stream)) {
    listing *list = find(stream);
    if (!list)
        return SC_NEXT(readdir)(stream);
    if (list->position >= list->used)
        return NULL;
    struct dirent64 *entry = (struct dirent64 *)(list->records + list->position);
    list->position += entry->d_reclen;
    return entry;
}
SC_ALSO(readdir, readdir64);

SC_WRAP(int, readdir_r, (DIR * stream, struct dirent64 *out, struct dirent64 **result)) {
    if (!find(stream))
        return SC_NEXT(readdir_r)(stream, out, result);
    const struct dirent64 *entry = sc_wrap_readdir(stream);
    *result = entry ? memcpy(out, entry, offsetof(struct dirent64, d_name) + strlen(entry->d_name) + 1) : NULL;
    return 0;
}
SC_ALSO(readdir_r, readdir64_r);

SC_WRAP(void, rewinddir, (DIR * stream)) {
    release(find(stream));
    SC_NEXT(rewinddir)(stream);
    merge(stream);
}

SC_WRAP(long, telldir, (DIR * stream)) {
    const listing *list = find(stream);
    return list ? (long)list->position : SC_NEXT(telldir)(stream);
}

SC_WRAP(void, seekdir, (DIR * stream, long position)) {
    listing *list = find(stream);
    if (list)
        list->position = position;
    else
        SC_NEXT(seekdir)(stream, position);
}

typedef int entry_filter(const struct dirent64 *);
typedef int entry_order(const void *, const void *);

static int scan(DIR *stream, struct dirent64 ***out, entry_filter *wanted, entry_order *order) {
    struct dirent64 **found = NULL;
    size_t count = 0, capacity = 0;
    for (const struct dirent64 *entry; (entry = sc_wrap_readdir(stream));) {
        if (wanted && !wanted(entry))
            continue;
        struct dirent64 **room =
            count < capacity ? found : reallocarray(found, capacity = 2 * count + 8, sizeof(void *));
        found = room ? room : found;
        if (!room || !(found[count] = malloc(entry->d_reclen))) {
            while (count)
                free(found[--count]);
            free(found);
            return -ENOMEM;
        }
        memcpy(found[count++], entry, entry->d_reclen);
    }
    if (order && count)
        qsort(found, count, sizeof(void *), order);
    *out = found;
    return (int)count;
}

SC_WRAP(int, scandirat, (int at, const char *path, struct dirent64 ***out, entry_filter *wanted, entry_order *order)) {
    int fd = (int)sc_kernel_result(sc_change_open(at, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0));
    DIR *stream = fd < 0 ? NULL : sc_wrap_fdopendir(fd);
    if (!stream) {
        sc_kernel_close(fd);
        return -1;
    }
    int count = scan(stream, out, wanted, order);
    sc_wrap_closedir(stream);
    return (int)sc_kernel_result(count);
}
SC_ALSO(scandirat, scandirat64);

SC_WRAP(int, scandir, (const char *path, struct dirent64 ***out, entry_filter *wanted, entry_order *order)) {
    return sc_wrap_scandirat(AT_FDCWD, path, out, wanted, order);
}
SC_ALSO(scandir, scandir64);

static void *glob_open(const char *path) {
    return sc_wrap_opendir(path);
}

static struct dirent *glob_read(void *stream) {
    return (struct dirent *)sc_wrap_readdir(stream);
}

static void glob_close(void *stream) {
    sc_wrap_closedir(stream);
}

static int glob_stat(const char *path, struct stat *status) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, 0));
}

static int glob_lstat(const char *path, struct stat *status) {
    return (int)sc_kernel_result(sc_inspect_stat(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW));
}

SC_WRAP(int, glob, (const char *pattern, int flags, int (*on_error)(const char *, int), glob_t *found)) {
    if (sc_state_active() && found && !(flags & GLOB_ALTDIRFUNC)) {
        flags |= GLOB_ALTDIRFUNC;
        found->gl_opendir = glob_open;
        found->gl_readdir = glob_read;
        found->gl_closedir = glob_close;
        found->gl_stat = glob_stat;
        found->gl_lstat = glob_lstat;
    } else if (found && (flags & GLOB_ALTDIRFUNC)) {
        /* A caller built for glibc before 2.27, such as an old make, leaves this one unset. */
        found->gl_lstat = found->gl_stat;
    }
    return SC_NEXT_SINCE(glob, "GLIBC_2.27")(pattern, flags, on_error, found);
}
SC_ALSO(glob, glob64);
