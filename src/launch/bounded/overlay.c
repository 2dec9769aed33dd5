#include "launch/bounded/overlay.h"

#include <errno.h>

#include "launch/bounded/overlay_parts.h"

sc_overlay *sc_overlay_at(sc_arena *arena, const char *folder) {
    sc_overlay *overlay = SC_NEW(arena, sc_overlay);
    *overlay = (sc_overlay){.arena = arena, .folder = sc_path_absolute(arena, folder)};
    return overlay;
}

sc_status sc_overlay_create(sc_arena *arena, sc_overlay **out, const char *folder, sc_keeps keeps, sc_error *err) {
    if (folder[0] != '/')
        return sc_fail(err, SC_ERR_USAGE, "%s: the overlay's folder must be an absolute path", folder);
    sc_status status = sc_file_make_folders(folder, err);
    if (status)
        return status;
    if (sc_file_list(arena, folder).count)
        return sc_fail(err, SC_ERR_USAGE, "%s: the overlay needs an empty folder, since it is deleted afterwards",
                       folder);
    /* It will hold copies of files that their own folders keep private. */
    (void)chmod(folder, 0700);

    sc_overlay *overlay = sc_overlay_at(arena, folder);
    static const char *const parts[] = SC_OVERLAY_FOLDERS;
    for (size_t i = 0; i < SC_COUNT(parts) && !status; i++)
        status = sc_file_make_folders(inside(overlay, parts[i]), err);
    sc_overlay_filter *filter = SC_NEW(arena, sc_overlay_filter);
    filter->keeps = keeps;
    if (!status)
        status = sc_file_write(inside(overlay, "filter"), filter, sizeof *filter, err);
    if (status)
        sc_file_remove_tree(overlay->folder);
    else
        *out = overlay;
    return status;
}

/* Tells the library that `name` and `inode` need a closer look. */
static sc_status mark(sc_overlay *overlay, const char *name, ino_t inode, bool relinked, sc_error *err) {
    sc_overlay_filter *filter;
    sc_status status = read_filter(overlay, &filter, err);
    if (status)
        return status;
    sc_overlay_filter_add(filter, sc_overlay_name_hash(name, strlen(name)));
    sc_overlay_filter_add(filter, sc_overlay_inode_hash(inode));
    filter->relinked |= relinked;
    return sc_file_write(inside(overlay, "filter"), filter, sizeof *filter, err);
}

/* The same, and that `key` stands for `real`. */
static sc_status announce(sc_overlay *overlay, const char *key, const char *real, const char *name, ino_t inode,
                          bool relinked, sc_error *err) {
    const char *note = keyed(overlay, "paths", key);
    if (symlink(real, note) != 0 && errno != EEXIST)
        return sc_fail_errno(err, "cannot write %s", note);
    return mark(overlay, name, inode, relinked, err);
}

/* Makes room for an entry that overrides `path` in its real folder, and says where that entry goes. */
static sc_status override_name(sc_overlay *overlay, const char *path, bool relinked, const char **entry,
                               sc_error *err) {
    sc_arena *arena = overlay->arena;
    const char *parent = sc_path_absolute(arena, sc_path_parent(arena, path)), *name = sc_path_name(path);
    struct stat found;
    if (stat(parent, &found) != 0)
        return sc_fail_errno(err, "cannot find the folder of %s", path);
    if (!S_ISDIR(found.st_mode) || !*name || sc_equal(name, ".") || sc_equal(name, ".."))
        return sc_fail(err, SC_ERR_USAGE, "%s: not the name of a file in a folder", path);
    sc_overlay_key key = sc_overlay_path_key(parent, parent[1] ? strlen(parent) : 0);
    const char *names = keyed(overlay, "names", key.text);
    *entry = sc_path_join(arena, names, name);
    (void)unlink(*entry);
    sc_strings_add_once(arena, &overlay->arranged, sc_path_join(arena, parent, name));
    sc_status status = sc_file_make_folders(names, err);
    return status ? status : announce(overlay, key.text, parent, name, found.st_ino, relinked, err);
}

static sc_status write_placed(const char *entry, const sc_placed_file *file, mode_t mode, sc_error *err) {
    sc_status status = sc_file_write(entry, file->content.bytes, file->content.length, err);
    if (!status && chmod(entry, mode | (file->is_executable ? 0111 : 0)) != 0)
        return sc_fail_errno(err, "cannot set the permissions of %s", entry);
    return status;
}

static sc_status place_new(sc_overlay *overlay, const sc_placed_file *file, sc_error *err) {
    sc_arena *arena = overlay->arena;
    const char *missing = file->path, *entry = NULL;
    while (!sc_file_exists(sc_path_parent(arena, missing)))
        missing = sc_path_parent(arena, missing);
    sc_status status = override_name(overlay, missing, link_text(arena, missing) != NULL, &entry, err);
    if (status)
        return status;
    entry = sc_format(arena, "%s%s", entry, file->path + strlen(missing));
    sc_strings_add_once(arena, &overlay->arranged, file->path);
    status = sc_file_make_folders(sc_path_parent(arena, entry), err);
    return status ? status : write_placed(entry, file, 0644, err);
}

/* Unlike sc_overlay_hide, this slows no other path, which one arm of a comparison would pay for alone. */
static sc_status place_nothing(sc_overlay *overlay, const char *path, sc_error *err) {
    struct stat found;
    const char *entry = NULL;
    if (lstat(path, &found) != 0)
        return SC_OK;
    sc_status status = override_name(overlay, path, S_ISLNK(found.st_mode), &entry, err);
    if (!status && symlink(SC_OVERLAY_REMOVED, entry) != 0)
        return sc_fail_errno(err, "cannot write %s", entry);
    return status ? status : mark(overlay, sc_path_name(path), found.st_ino, false, err);
}

sc_status sc_overlay_place(sc_overlay *overlay, const sc_placed_file *file, sc_error *err) {
    const char *path = file->path;
    if (path[0] != '/')
        return sc_fail(err, SC_ERR_USAGE, "%s: only an absolute path can be placed in the overlay", path);
    if (file->is_removed)
        return place_nothing(overlay, path, err);
    struct stat found;
    if (stat(path, &found) != 0)
        return place_new(overlay, file, err);
    if (!S_ISREG(found.st_mode))
        return sc_fail(err, SC_ERR_USAGE, "%s: only a regular file can be replaced in the overlay", path);
    const char *real = sc_path_absolute(overlay->arena, path);
    sc_overlay_key key = sc_overlay_copy_key(real, &found);
    sc_status status = write_placed(keyed(overlay, "copies", key.text), file, (found.st_mode & 0777) | S_IRUSR, err);
    if (status)
        return status;
    sc_strings_add_once(overlay->arena, &overlay->arranged, real);
    return announce(overlay, key.text, real, sc_path_name(real), found.st_ino, false, err);
}

sc_status sc_overlay_hide(sc_overlay *overlay, const char *path, sc_error *err) {
    if (path[0] != '/')
        return sc_fail(err, SC_ERR_USAGE, "%s: only an absolute path can be hidden in the overlay", path);
    const char *entry = NULL;
    /* Links may lead anywhere below a hidden folder, so every path gets the closer look. */
    sc_status status = override_name(overlay, path, true, &entry, err);
    if (!status && symlink(SC_OVERLAY_REMOVED, entry) != 0)
        return sc_fail_errno(err, "cannot write %s", entry);
    return status;
}

/* The dynamic loader splits LD_PRELOAD at spaces and colons, and expands words that start with a dollar sign. */
static bool loader_accepts(const char *path) {
    return !strpbrk(path, " :$");
}

static sc_status name_for_loader(sc_overlay *overlay, const char **library, sc_error *err) {
    if (loader_accepts(*library))
        return SC_OK;
    if (!loader_accepts(overlay->folder) && !overlay->link_folder) {
        const char *temporary = getenv("TMPDIR");
        if (!temporary || temporary[0] != '/' || !loader_accepts(temporary))
            temporary = "/tmp";
        overlay->link_folder = mkdtemp(sc_format(overlay->arena, "%s/stepscope-XXXXXX", temporary));
        if (!overlay->link_folder)
            return sc_fail_errno(err, "cannot make a folder in %s for a link to %s", temporary, *library);
    }
    const char *folder = overlay->link_folder ? overlay->link_folder : overlay->folder;
    const char *link = sc_path_join(overlay->arena, folder, "libstepscope_overlay.so");
    (void)unlink(link);
    if (symlink(*library, link) != 0)
        return sc_fail_errno(err, "cannot make the link %s", link);
    *library = link;
    return SC_OK;
}

static const char *pass_list(sc_arena *arena, const sc_strings *folders) {
    sc_text list = {.arena = arena};
    for (size_t i = 0; folders && i < folders->count; i++) {
        sc_text_add(&list, i ? ":" : "");
        for (const char *at = sc_path_absolute(arena, folders->items[i]); *at; at++)
            sc_text_format(&list, *at == ':' || *at == '%' ? "%%%02X" : "%c", *at);
    }
    return sc_text_string(&list);
}

sc_status sc_overlay_environment(sc_overlay *overlay, const char *library, const sc_strings *pass_through,
                                 sc_strings *out, sc_error *err) {
    sc_arena *arena = overlay->arena;
    /* The loader would only warn about a missing library, and then run the command unprotected. */
    if (access(library, R_OK) != 0)
        return sc_fail_errno(err, "reinstall stepscope: cannot read its overlay library %s", library);
    library = sc_path_absolute(arena, library);
    sc_status status = name_for_loader(overlay, &library, err);
    if (status)
        return status;
    /* Ours goes last: it calls the kernel itself, so a library after it would be skipped. */
    const char *theirs = getenv("LD_PRELOAD");
    const char *preload = theirs && *theirs ? sc_format(arena, "%s:%s", theirs, library) : library;
    *SC_PUSH(arena, out) = sc_format(arena, "LD_PRELOAD=%s", preload);
    *SC_PUSH(arena, out) = sc_format(arena, SC_OVERLAY_VARIABLE "=%s", overlay->folder);
    *SC_PUSH(arena, out) = sc_format(arena, SC_OVERLAY_PASS_VARIABLE "=%s", pass_list(arena, pass_through));
    return SC_OK;
}

const char *sc_overlay_started_path(const sc_overlay *overlay) {
    return inside(overlay, "started");
}

bool sc_overlay_was_loaded(const sc_overlay *overlay) {
    return sc_file_exists(inside(overlay, "loaded"));
}
