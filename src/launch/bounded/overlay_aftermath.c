/* After a run: what it diverted, what it leaves, and the removal of what is temporary.
 *
 * Nothing else that the run made for real is removed, not even an empty folder: a real run in the same place may have
 * found it there, and be about to use it. */
#include <fcntl.h>

#include "launch/bounded/overlay.h"
#include "launch/bounded/overlay_parts.h"

typedef SC_VECTOR(sc_overlay_made) made_list;

static int by_text(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static bool sorted_have(const sc_strings *sorted, const char *path) {
    return sorted->count && bsearch(&path, sorted->items, sorted->count, sizeof *sorted->items, by_text);
}

/* Sorted, each once, and only those worth telling the user about. */
static sc_strings for_report(const sc_overlay *overlay, sc_strings paths) {
    sc_strings kept = {0};
    SC_SORT(&paths, by_text);
    SC_EACH (path, &paths) {
        bool repeated = kept.count && sc_equal(kept.items[kept.count - 1], *path);
        bool cache = sc_overlay_is_scratch(*path) || sc_overlay_bytecode_tag(*path) ||
                     sc_equal(sc_path_name(*path), "__pycache__");
        if (!repeated && !cache && !sc_strings_have(&overlay->arranged, *path))
            *SC_PUSH(overlay->arena, &kept) = *path;
    }
    return kept;
}

/* Sorts the entries of `folder`, which the run sees at `seen_at`, into written and removed. */
static void collect_names(sc_arena *arena, const char *folder, const char *seen_at, sc_diverted *found) {
    sc_strings names = sc_file_list(arena, folder);
    SC_EACH (name, &names) {
        const char *entry = sc_path_join(arena, folder, *name), *path = sc_path_join(arena, seen_at, *name);
        const char *text = link_text(arena, entry);
        if (sc_equal(text, SC_OVERLAY_REMOVED))
            *SC_PUSH(arena, &found->removed) = path;
        else if (text || !sc_file_is_folder(entry))
            *SC_PUSH(arena, &found->written) = path;
        else
            collect_names(arena, entry, path, found);
    }
}

static int by_path(const void *a, const void *b) {
    return strcmp(((const sc_overlay_made *)a)->path, ((const sc_overlay_made *)b)->path);
}

static void add_segments(const sc_overlay *overlay, made_list *made) {
    sc_overlay_filter *filter;
    if (read_filter(overlay, &filter, NULL) != SC_OK)
        return;
    for (sc_overlay_segment *slot = filter->segments; slot < filter->segments + SC_COUNT(filter->segments); slot++) {
        struct stat status;
        if (!slot->hash)
            continue;
        const char *path = sc_format(overlay->arena, "/dev/shm/%.*s", (int)sizeof slot->name, slot->name);
        if (lstat(path, &status) == 0 && S_ISREG(status.st_mode))
            *SC_PUSH(overlay->arena, made) =
                (sc_overlay_made){path, status.st_ino, .is_temporary = sc_overlay_is_shared_memory(path)};
    }
}

/* An empty folder that this run only seemed to make. */
static bool is_earlier_runs(const char *path) {
    struct stat status;
    return lstat(path, &status) == 0 && S_ISDIR(status.st_mode) &&
           sc_file_modified_ns(&status) % 1000000000 == SC_OVERLAY_LEFT_EMPTY_NS;
}

/* What the run made for real and has not itself removed. A folder comes before what it holds. */
static made_list made_for_real(const sc_overlay *overlay) {
    sc_strings keys = sc_file_list(overlay->arena, inside(overlay, "made"));
    made_list made = {0};
    SC_EACH (key, &keys) {
        const char *text = link_text(overlay->arena, keyed(overlay, "made", *key));
        sc_overlay_made note;
        if (text && sc_overlay_read_made(text, &note) && !is_earlier_runs(note.path))
            *SC_PUSH(overlay->arena, &made) = note;
    }
    add_segments(overlay, &made);
    SC_SORT(&made, by_path);
    return made;
}

static bool is_still_there(const sc_overlay_made *made, struct stat *status) {
    return lstat(made->path, status) == 0 && status->st_ino == made->inode;
}

static bool holds_a_file(sc_arena *arena, const char *path) {
    if (link_text(arena, path) || !sc_file_is_folder(path))
        return true;
    sc_strings names = sc_file_list(arena, path);
    SC_EACH (name, &names) {
        if (holds_a_file(arena, sc_path_join(arena, path, *name)))
            return true;
    }
    return false;
}

static void tidy(sc_overlay *overlay, const made_list *made) {
    overlay->is_tidy = true;
    for (size_t i = made->count; i-- > 0;) {
        const sc_overlay_made *own = &made->items[i];
        struct stat status;
        if (!is_still_there(own, &status))
            continue;
        if (own->is_temporary) {
            (void)(S_ISDIR(status.st_mode) ? rmdir(own->path) : unlink(own->path));
        } else if (S_ISDIR(status.st_mode) && !holds_a_file(overlay->arena, own->path)) {
            const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {status.st_mtime, SC_OVERLAY_LEFT_EMPTY_NS}};
            (void)utimensat(AT_FDCWD, own->path, times, AT_SYMLINK_NOFOLLOW);
        }
    }
}

/* A folder stands for all that the run made in it. */
static sc_strings outermost_left(const sc_overlay *overlay, const made_list *made) {
    sc_strings left = {0}, outermost = {0};
    struct stat status;
    SC_EACH (own, made)
        if (is_still_there(own, &status))
            *SC_PUSH(overlay->arena, &left) = own->path;
    left = for_report(overlay, left);
    SC_EACH (path, &left)
        if (!sorted_have(&left, sc_path_parent(overlay->arena, *path)))
            *SC_PUSH(overlay->arena, &outermost) = *path;
    return outermost;
}

static sc_diverted list_changes(sc_overlay *overlay) {
    sc_arena *arena = overlay->arena;
    sc_diverted found = {0};
    sc_strings keys = sc_file_list(arena, inside(overlay, "names"));
    SC_EACH (key, &keys) {
        const char *real = link_text(arena, keyed(overlay, "paths", *key));
        if (real)
            collect_names(arena, keyed(overlay, "names", *key), real, &found);
    }
    sc_strings removed = for_report(overlay, found.removed);

    keys = sc_file_list(arena, inside(overlay, "copies"));
    SC_EACH (key, &keys) {
        const char *real = link_text(arena, keyed(overlay, "paths", *key));
        if (real && !sorted_have(&removed, real))
            *SC_PUSH(arena, &found.written) = real;
    }
    return (sc_diverted){for_report(overlay, found.written), removed};
}

sc_strings sc_overlay_written(sc_overlay *overlay) {
    return list_changes(overlay).written;
}

sc_diverted sc_overlay_settle(sc_overlay *overlay) {
    sc_arena *arena = overlay->arena;
    sc_diverted found = list_changes(overlay);
    sc_strings removed = found.removed;
    made_list made = made_for_real(overlay);
    tidy(overlay, &made);
    found.created = outermost_left(overlay, &made);
    found.removed = (sc_strings){0};
    struct stat status;
    SC_EACH (path, &removed) /* the run's own temporary files, which are gone now, are no news */
        if (lstat(*path, &status) == 0)
            *SC_PUSH(arena, &found.removed) = *path;

    sc_overlay_filter *filter;
    found.copying_ns = read_filter(overlay, &filter, NULL) == SC_OK ? filter->copying_ns : 0;
    return found;
}

void sc_overlay_remove(sc_overlay *overlay) {
    if (!overlay->is_tidy) {
        made_list made = made_for_real(overlay);
        tidy(overlay, &made);
    }
    sc_file_remove_tree(overlay->folder);
    if (overlay->link_folder)
        sc_file_remove_tree(overlay->link_folder);
    overlay->link_folder = NULL;
}
