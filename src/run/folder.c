#include "run/folder.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "run/manifest.h"
#include "run/nodes.h"

enum { SLUG_BYTES = 40 };

const char *sc_run_folder_slug(sc_arena *arena, const char *label) {
    sc_text slug = {.arena = arena};
    bool separate = true;
    for (; label && *label && slug.length < SLUG_BYTES; label++) {
        if (isalnum((unsigned char)*label))
            sc_text_format(&slug, "%s%c", separate ? "-" : "", tolower((unsigned char)*label));
        separate = !isalnum((unsigned char)*label);
    }
    return sc_text_string(&slug);
}

const char *sc_run_folder_host(sc_arena *arena) {
    char name[256] = "";
    gethostname(name, sizeof name - 1);
    return sc_copy(arena, name);
}

sc_status sc_run_folder_create(sc_arena *arena, const char *out, sc_run_kind kind, const char *label,
                               const char **folder, sc_error *err) {
    static const char advice[] = "choose a writable folder with --out";
    if (sc_file_make_folders(out, err) != SC_OK)
        return sc_fail(err, SC_ERR_SYSTEM, "%s; %s", err->message, advice);
    const char *name = sc_format(arena, "%s-%s%s", sc_say_local_time(arena, "%Y%m%d-%H%M%S"), sc_run_kinds[kind].name,
                                 sc_run_folder_slug(arena, label));
    const char *stem = sc_path_join(arena, sc_path_absolute(arena, out), name);
    for (int attempt = 1;; attempt++) {
        *folder = attempt == 1 ? stem : sc_format(arena, "%s-%d", stem, attempt);
        if (mkdir(*folder, 0777) == 0)
            return SC_OK;
        if (errno != EEXIST)
            return sc_fail(err, SC_ERR_SYSTEM, "cannot make a run directory in %s: %s; %s", out, strerror(errno),
                           advice);
    }
}

void sc_run_folder_ignore_in_git(sc_arena *arena, const char *out) {
    const char *own = sc_equal(sc_path_name(out), ".stepscope") ? out : sc_path_parent(arena, out);
    const char *file = sc_path_join(arena, own, ".gitignore");
    if (sc_equal(sc_path_name(own), ".stepscope") && !sc_file_exists(file) &&
        sc_file_write(file, "*\n", 2, NULL) != SC_OK)
        (void)unlink(file);
}

const char *sc_run_folder_newest(sc_arena *arena, const char *out, sc_run_kind kind) {
    sc_strings names = sc_file_list(arena, out);
    const char *newest = NULL;
    int64_t newest_ns = -1;
    /* Names are in local time and whole seconds, so they do not settle the order. */
    SC_EACH (name, &names) {
        const char *path = sc_path_join(arena, out, *name);
        sc_strings nodes = sc_run_find_nodes(arena, path).folders;
        const char *run = nodes.count ? nodes.items[0] : path;
        struct stat info;
        if (stat(sc_path_join(arena, run, "run.json"), &info) != 0)
            continue;
        sc_manifest manifest;
        if (sc_manifest_read(arena, run, &manifest, NULL) != SC_OK || !manifest.started_unix_ns)
            manifest.started_unix_ns = ((int64_t)info.st_mtime + 1) * 1000000000; /* for a damaged run */
        if ((kind == SC_KIND_UNKNOWN || kind == manifest.kind) && manifest.started_unix_ns >= newest_ns) {
            newest_ns = manifest.started_unix_ns;
            newest = sc_path_absolute(arena, path);
        }
    }
    return newest;
}
