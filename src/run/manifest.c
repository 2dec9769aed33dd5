#include "run/manifest.h"

#include "base/file.h"
#include "base/text.h"

enum { DEEPEST_NODE = 3 };

static bool is_run(sc_arena *arena, const char *folder) {
    return sc_file_exists(sc_path_join(arena, folder, "run.json"));
}

static void find_nodes(sc_arena *arena, const char *folder, int depth, sc_strings *found) {
    sc_strings names = sc_file_list(arena, folder);
    SC_EACH (name, &names) {
        const char *path = sc_path_join(arena, folder, *name);
        bool has_manifest = is_run(arena, path);
        if (has_manifest && sc_starts_with(*name, SC_NODE_PREFIX "-"))
            *SC_PUSH(arena, found) = path;
        else if (!has_manifest && depth < DEEPEST_NODE && **name != '.')
            find_nodes(arena, path, depth + 1, found);
    }
}

sc_strings sc_manifest_find_nodes(sc_arena *arena, const char *folder) {
    sc_strings found = {0};
    if (!is_run(arena, folder))
        find_nodes(arena, folder, 1, &found);
    return found;
}

sc_status sc_manifest_load(sc_arena *arena, const char *folder, yyjson_val **out, sc_error *err) {
    sc_strings nodes = sc_manifest_find_nodes(arena, folder);
    const char *path = sc_path_join(arena, nodes.count ? nodes.items[0] : folder, "run.json");
    if (!sc_file_is_folder(folder))
        return sc_fail(err, SC_ERR_INPUT, "%s: no such run directory; leave it out to use the newest run", folder);
    if (!sc_file_exists(path))
        return sc_fail(err, SC_ERR_INPUT,
                       "%s: not a run directory, as it has no run.json; name one of the folders in .stepscope/runs",
                       folder);
    sc_error why;
    if (sc_json_load(arena, path, out, &why) != SC_OK)
        return sc_fail(err, SC_ERR_INPUT, "%s; the run directory is damaged, so profile again", why.message);
    int64_t format = sc_json_int(*out, "format", 0);
    if (format > SC_RUN_FORMAT)
        return sc_fail(err, SC_ERR_INPUT, "%s: written by a newer stepscope (format %lld); upgrade to read it", path,
                       (long long)format);
    if (format < 1 || !sc_json_string(*out, "kind", NULL))
        return sc_fail(err, SC_ERR_INPUT, "%s: damaged, or not written by stepscope; profile again", path);
    return SC_OK;
}
