/* The merged view: what a path means once the overlay is laid over the real files. Nothing here changes a file. */
#ifndef SC_OVERLAY_VIEW_H
#define SC_OVERLAY_VIEW_H

#include <dirent.h>

#include "overlay/state.h"

/* What to do with a symbolic link at the end of a path. */
typedef enum {
    SC_FOLLOW,
    SC_NO_FOLLOW, /* unless a slash comes after it */
    SC_ENTRY,     /* never: the name itself is to be made, moved or removed */
} sc_links;

static inline sc_links sc_links_of(int at_flags) {
    return at_flags & AT_SYMLINK_NOFOLLOW ? SC_NO_FOLLOW : SC_FOLLOW;
}

typedef enum {
    SC_ABSENT, /* its folder exists, but it does not */
    SC_REAL,   /* a real file, under its own name */
    SC_MOVED,  /* a real file, under a name that the overlay gave it */
    SC_HELD,   /* in the overlay alone */
} sc_whereabouts;

typedef struct {
    sc_whereabouts origin;
    struct stat status; /* of `disk` */
    /* How much of `seen` is the real folder whose entry the overlay overrides; -1 if all of it is real. */
    int real_length;
    bool copied;         /* a copy stands in for `disk` */
    bool passes;         /* the overlay leaves it alone */
    bool sealed;         /* reached through /proc by a way that we can't follow, so not to be changed */
    bool slash;          /* the path ended in a slash */
    int dots;            /* 1 or 2 if the path ended in "." or "..", and 3 if it was the root */
    char seen[PATH_MAX]; /* the canonical path, as the program sees it */
    char disk[PATH_MAX]; /* the real file, or the overlay's own */
} sc_node;

static inline bool sc_node_is_folder(const sc_node *node) {
    return node->origin != SC_ABSENT && S_ISDIR(node->status.st_mode);
}

/* A device, socket or FIFO. */
static inline bool sc_node_is_special(const sc_node *node) {
    mode_t mode = node->status.st_mode;
    return node->origin != SC_ABSENT && !S_ISREG(mode) && !S_ISDIR(mode) && !S_ISLNK(mode);
}

static inline const char *sc_node_name(const sc_node *node) {
    return strrchr(node->seen, '/') + 1;
}

static inline int sc_node_parent_length(const sc_node *node) {
    return (uint16_t)(sc_node_name(node) - 1 - node->seen);
}

/* Is its folder a real one? */
static inline bool sc_node_has_real_parent(const sc_node *node) {
    return node->real_length < 0 || node->real_length == sc_node_parent_length(node);
}

/* True if the kernel's own answer for `path` is right. Usually costs one system call, and none until the overlay holds
 * something. Also true while the overlay is off. */
bool sc_view_untouched(int at, const char *path, sc_links links);

/* Follows `path` one name at a time. A missing last name is not an error, but gives SC_ABSENT. */
int sc_view_resolve(int at, const char *path, sc_links links, sc_node *node);

/* The same, but it must exist. */
int sc_view_find(int at, const char *path, sc_links links, sc_node *node);

/* Describes the real file at the canonical path in `node->seen`, whatever became of its name in the view. */
int sc_view_real(sc_node *node);

/* Where the node's content is, and where its mode, owner and times are. They differ for a real folder. */
int sc_view_content(const sc_node *node, char out[PATH_MAX]);
int sc_view_attributes(const sc_node *node, char out[PATH_MAX]);

/* Where a real file's hollow copy is, or would be. */
int sc_view_hollow(const sc_node *node, char out[PATH_MAX]);

/* Where the overlay's entry for the node's name is, or would be. */
int sc_view_entry(const sc_node *node, char out[PATH_MAX]);

/* Leaves `*path` as it is if it is untouched, and otherwise points it at `buffer`, which names the content. */
int sc_view_locate(int at, const char **path, sc_links links, char buffer[PATH_MAX]);

/* Turns a path that the kernel gave, which may lie in the overlay folder, into the one that the program should see. */
int sc_view_translate(char path[PATH_MAX]);

/* The kernel's path for a descriptor, or for AT_FDCWD. */
int sc_view_descriptor(int fd, char out[PATH_MAX]);

/* Calls `visit` for each entry in the view of the folder at the kernel's canonical path `disk`, "." and ".." included,
 * until it returns something other than 0. */
int sc_view_list(const char *disk, int (*visit)(const struct dirent64 *entry, void *context), void *context);

static inline bool sc_is_dots(const char *name) {
    return strcmp(name, ".") == 0 || strcmp(name, "..") == 0;
}

#endif
