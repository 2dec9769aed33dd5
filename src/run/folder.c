#include "run/folder.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "platform/machine.h"
#include "run/manifest.h"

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

sc_status sc_run_folder_create(sc_arena *arena, const char *out, const char *kind, const char *label,
                               const char **folder, sc_error *err) {
    static const char advice[] = "choose a writable folder with --out";
    if (sc_file_make_folders(out, err) != SC_OK)
        return sc_fail(err, SC_ERR_SYSTEM, "%s; %s", err->message, advice);
    const char *name =
        sc_format(arena, "%s-%s%s", sc_say_local_time(arena, "%Y%m%d-%H%M%S"), kind, sc_run_folder_slug(arena, label));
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

sc_status sc_run_folder_newest(sc_arena *arena, const char *out, const char **folder, sc_error *err) {
    sc_strings names = sc_file_list(arena, out);
    int64_t newest_ns = -1;
    /* Names are in local time and whole seconds, so they do not settle the order. */
    SC_EACH (name, &names) {
        const char *path = sc_path_join(arena, out, *name);
        yyjson_val *manifest = NULL;
        struct stat info;
        sc_strings nodes = sc_manifest_find_nodes(arena, path);
        if (stat(sc_path_join(arena, nodes.count ? nodes.items[0] : path, "run.json"), &info) != 0)
            continue;
        int64_t started_ns = ((int64_t)info.st_mtime + 1) * 1000000000; /* for a damaged run */
        if (sc_manifest_load(arena, path, &manifest, NULL) == SC_OK)
            started_ns = sc_json_int(manifest, "started_unix_ns", started_ns);
        if (started_ns >= newest_ns) {
            newest_ns = started_ns;
            *folder = sc_path_absolute(arena, path);
        }
    }
    if (newest_ns < 0)
        return sc_fail(err, SC_ERR_INPUT,
                       "there is no run in %s; make one with `stepscope profile -- CMD`, or name its directory", out);
    return SC_OK;
}

sc_json sc_run_folder_manifest(sc_arena *arena, const char *kind, const char *label, const char *cwd) {
    sc_json manifest = sc_json_new(arena);
    sc_json_add_int(manifest, "format", SC_RUN_FORMAT);
    sc_json_add_string(manifest, "kind", kind);
    sc_json_add_string(manifest, "stepscope", SC_VERSION);
    sc_json_add_string(manifest, "label", label);
    sc_json_add_string(manifest, "cwd", cwd);
    sc_json_add_string(manifest, "started_at", sc_say_local_time(arena, "%Y-%m-%dT%H:%M:%S%z"));
    sc_json_add_int(manifest, "started_unix_ns", sc_clock_read_ns(CLOCK_REALTIME));
    sc_machine_add_json(manifest, "machine");
    return manifest;
}
