/* What overlay.c, which prepares an overlay, shares with overlay_aftermath.c, which reads and removes it. */
#ifndef SC_LAUNCH_BOUNDED_OVERLAY_PARTS_H
#define SC_LAUNCH_BOUNDED_OVERLAY_PARTS_H

#include <limits.h>

#include "base/file.h"
#include "base/text.h"
#include "launch/bounded/overlay_layout.h"

struct sc_overlay {
    sc_arena *arena;
    const char *folder;
    const char *link_folder; /* made outside `folder` to give the library a plain name, or NULL */
    sc_strings arranged;     /* real paths that were placed or hidden */
    bool is_tidy;            /* the run's temporary files have been removed */
};

static inline const char *inside(const struct sc_overlay *overlay, const char *name) {
    return sc_path_join(overlay->arena, overlay->folder, name);
}

static inline const char *keyed(const struct sc_overlay *overlay, const char *part, const char *key) {
    return sc_format(overlay->arena, "%s/%s/%s", overlay->folder, part, key);
}

/* NULL unless `path` is a symbolic link. */
static inline const char *link_text(sc_arena *arena, const char *path) {
    char text[PATH_MAX];
    ssize_t length = readlink(path, text, sizeof text);
    return length < 0 ? NULL : sc_copy_bytes(arena, text, length);
}

/* A copy of the shared state as it is on disk. */
SC_MUST_USE static inline sc_status read_filter(const struct sc_overlay *overlay, sc_overlay_filter **out,
                                                sc_error *err) {
    sc_bytes stored;
    sc_status status = sc_file_read(overlay->arena, inside(overlay, "filter"), SC_OVERLAY_FILTER_BYTES, &stored, err);
    if (status == SC_OK)
        *out = memcpy(SC_NEW(overlay->arena, sc_overlay_filter), stored.bytes, stored.length);
    return status;
}

#endif
