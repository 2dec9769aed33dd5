#include "compare/edition.h"

#include <string.h>
#include <sys/stat.h>

#include "base/text.h"
#include "platform/process_tree.h"

sc_tool_result sc_edition_run(const sc_edition *edition, const char *const *argv) {
    sc_arena *arena = edition->arena;
    const char *errors = sc_path_join(arena, edition->scratch, "errors");
    sc_tool_result result = {.exit_code = -1, .output = {""}, .complaint = ""};
    if (sc_file_make_folders(edition->scratch, NULL) != SC_OK)
        return result;
    result.exit_code = sc_process_run(arena, argv, errors, &result.output);
    const char *said = sc_trim(arena, sc_file_tail(arena, errors, 1024));
    sc_strings lines = sc_split(arena, *said || !result.exit_code ? said : result.output.bytes, '\n');
    result.complaint = sc_shorten(arena, sc_strings_join(arena, &lines, "; "), 300);
    return result;
}

const char *sc_edition_repository(const sc_edition *edition) {
    const char *up = sc_process_output(edition->arena,
                                       (const char *[]){"git", "-C", edition->cwd, "rev-parse", "--show-cdup", NULL});
    return up ? sc_path_absolute(edition->arena,
                                 sc_format(edition->arena, "%s/%s", edition->cwd, sc_trim(edition->arena, up)))
              : NULL;
}

sc_strings sc_edition_counted_names(sc_arena *arena, sc_bytes output) {
    sc_strings names = {0};
    for (const char *at = output.bytes; at < output.bytes + output.length; at += strlen(at) + 1) {
        const char *tab = strchr(at, '\t');
        if (tab && (tab = strchr(tab + 1, '\t')))
            *SC_PUSH(arena, &names) = tab + 1;
    }
    return names;
}

/* patch says "checking file NAME", and may add " (renamed from NAME)". */
sc_strings sc_edition_checked_names(sc_arena *arena, const char *output) {
    sc_strings lines = sc_split(arena, output, '\n'), names = {0};
    SC_EACH (line, &lines) {
        if (!sc_starts_with(*line, "checking file "))
            continue;
        const char *name = *line + strlen("checking file "), *from = strstr(name, " (renamed from ");
        from = from ? from : strstr(name, " (copied from ");
        *SC_PUSH(arena, &names) = sc_copy_bytes(arena, name, from ? (size_t)(from - name) : strlen(name));
        if (from && sc_ends_with(from = strstr(from, "from ") + strlen("from "), ")"))
            *SC_PUSH(arena, &names) = sc_copy_bytes(arena, from, strlen(from) - 1);
    }
    return names;
}

void sc_edition_add(sc_edition *edition, sc_placed_file file) {
    sc_arena *scratch = sc_arena_new();
    struct stat status;
    sc_bytes now;
    bool is_same = file.is_removed ? lstat(file.path, &status) != 0
                                   : sc_file_read(scratch, file.path, file.content.length, &now, NULL) == SC_OK &&
                                         now.length == file.content.length &&
                                         memcmp(now.bytes, file.content.bytes, now.length) == 0;
    sc_arena_free(scratch);
    if (!is_same)
        *SC_PUSH(edition->arena, &edition->files) = file;
}

static bool is_emptied(const sc_edition *edition, const char *folder) {
    sc_strings names = sc_file_list(edition->arena, folder);
    size_t gone = sc_strings_have(&names, "__pycache__");
    SC_EACH (file, &edition->files) {
        const char *name = sc_path_below(file->path, folder);
        if (name && !file->is_removed)
            return false;
        gone += name && !strchr(name, '/');
    }
    return gone == names.count;
}

void sc_edition_finish(sc_edition *edition) {
    sc_strings removed = {0};
    for (size_t i = 0; i < edition->files.count; i++) {
        const char *folder = sc_path_parent(edition->arena, edition->files.items[i].path);
        if (!edition->files.items[i].is_removed || sc_strings_have(&removed, folder) ||
            sc_equal(folder, edition->cwd) || sc_path_below(edition->cwd, folder) || !is_emptied(edition, folder))
            continue;
        *SC_PUSH(edition->arena, &removed) = folder;
        *SC_PUSH(edition->arena, &edition->files) = (sc_placed_file){folder, {""}, .is_removed = true};
    }
}
