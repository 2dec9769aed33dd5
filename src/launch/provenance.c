#include "launch/provenance.h"

#include <string.h>
#include <sys/stat.h>

#include "base/sha256.h"
#include "base/text.h"
#include "evidence/load.h"
#include "evidence/stacks/sources.h"
#include "platform/process_tree.h"

enum { LARGEST_SOURCE_BYTES = 8 << 20, LONGEST_QUOTE = 400 };

static bool read_source(sc_arena *arena, const sc_run_spec *spec, const char *path, sc_bytes *content) {
    SC_EACH (placed, &spec->placed) {
        if (sc_equal(placed->path, path)) {
            *content = placed->content;
            return !placed->is_removed;
        }
    }
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && info.st_size <= LARGEST_SOURCE_BYTES &&
           sc_file_read(arena, path, LARGEST_SOURCE_BYTES, content, NULL) == SC_OK;
}

static yyjson_val *hash_named_files(sc_arena *arena, const sc_run_spec *spec) {
    sc_json hashes = sc_json_new(arena);
    sc_strings hashed = {0};
    for (size_t i = 0; i < spec->command.count; i++) {
        const char *word = spec->command.items[i], *equals = word[0] == '-' ? strchr(word, '=') : NULL;
        const char *name = equals ? equals + 1 : word;
        sc_bytes content;
        bool is_interpreter = i == 0 && sc_starts_with(sc_path_name(name), "python");
        if (is_interpreter || sc_strings_have(&hashed, name) ||
            !read_source(arena, spec, sc_path_join(arena, spec->cwd, name), &content))
            continue;
        *SC_PUSH(arena, &hashed) = name;
        sc_json_add_string(hashes, name, sc_sha256(arena, content.bytes, content.length));
    }
    return sc_json_freeze(hashes);
}

sc_run_provenance sc_provenance_of(sc_arena *arena, const sc_run_spec *spec) {
    const char *commit = sc_process_output(arena, (const char *[]){"git", "-C", spec->cwd, "rev-parse", "HEAD", NULL});
    const char *status[] = {"git", "--no-optional-locks", "-C", spec->cwd, "status", "--porcelain", "-uno", NULL};
    const char *changes =
        commit && sc_run_kinds[spec->kind].notes_git_changes ? sc_process_output(arena, status) : NULL;
    return (sc_run_provenance){.file_sha256 = hash_named_files(arena, spec),
                               .git_commit = commit ? sc_trim(arena, commit) : NULL,
                               .git_dirty = changes && *changes,
                               .git_dirty_is_known = changes};
}

static const char *inline_script(const sc_run_spec *spec) {
    for (size_t i = 0; i + 1 < spec->command.count; i++)
        if (sc_equal(spec->command.items[i], "-c"))
            return spec->command.items[i + 1];
    return NULL;
}

static bool was_edited(const char *path, int64_t started_unix_ns) {
    struct stat info;
    return stat(path, &info) == 0 && sc_file_modified_ns(&info) > started_unix_ns;
}

static const char *copies_folder(sc_arena *arena, const sc_run_spec *spec) {
    return sc_path_join(arena, spec->folder, "sources");
}

static const char *copy_of(sc_arena *arena, const sc_run_spec *spec, const char *path) {
    return sc_path_join(arena, copies_folder(arena, spec), sc_sha256(arena, path, strlen(path)));
}

void sc_provenance_copy_sources(const sc_run_spec *spec, int64_t started_unix_ns, int64_t room_bytes) {
    sc_arena *arena = sc_arena_new();
    sc_evidence *evidence;
    sc_wanted_files wanted = {0};
    if (sc_evidence_load(arena, spec->folder, &evidence, NULL) == SC_OK &&
        sc_file_make_folders(copies_folder(arena, spec), NULL) == SC_OK)
        wanted = sc_sources_wanted(evidence);
    SC_EACH (file, &wanted) {
        const char *path = sc_path_join(arena, spec->cwd, file->file), *copy = copy_of(arena, spec, path);
        sc_bytes content;
        if (!read_source(arena, spec, path, &content) || (room_bytes -= (int64_t)content.length) < 0 ||
            was_edited(path, started_unix_ns) || sc_file_exists(copy))
            continue;
        if (sc_file_write(copy, content.bytes, content.length, NULL) != SC_OK)
            break;
    }
    sc_arena_free(arena);
}

static void keep_file(sc_json files, const sc_run_spec *spec, const sc_wanted_file *wanted, int64_t started_unix_ns) {
    sc_arena *arena = files.arena;
    const char *path = sc_path_join(arena, spec->cwd, wanted->file), *script = inline_script(spec);
    path = spec->root ? sc_format(arena, "%s%s", spec->root, path) : path;
    sc_bytes content = {script, script ? strlen(script) : 0};
    bool has_copy = read_source(arena, spec, copy_of(arena, spec, path), &content);
    if (!has_copy && (sc_equal(wanted->file, "<string>") ? !script : !read_source(arena, spec, path, &content)))
        return;
    bool edited = !has_copy && was_edited(path, started_unix_ns);
    sc_json file = sc_json_add_object(files, wanted->file);
    sc_json_add_string(file, "sha256", sc_sha256(arena, content.bytes, content.length));
    sc_json_add_bool(file, "edited_during_run", edited);
    sc_json quoted = sc_json_add_object(file, "lines");
    sc_strings lines = sc_split(arena, content.bytes + (sc_starts_with(content.bytes, "\xEF\xBB\xBF") ? 3 : 0), '\n');
    SC_EACH (number, &wanted->lines)
        if (*number >= 1 && (size_t)*number <= lines.count)
            sc_json_add_string(quoted, sc_format(arena, "%d", *number),
                               sc_shorten(arena, sc_trim(arena, lines.items[*number - 1]), LONGEST_QUOTE));
}

static sc_json quote_sources(const sc_evidence *evidence, const sc_run_spec *spec, int64_t started_unix_ns) {
    sc_json sources = sc_json_new(evidence->arena), files = sc_json_add_object(sources, "files");
    sc_wanted_files wanted = sc_sources_wanted(evidence);
    SC_EACH (file, &wanted)
        keep_file(files, spec, file, started_unix_ns);
    return sources;
}

void sc_provenance_quote_unfinished(sc_evidence *evidence) {
    const sc_manifest *run = &evidence->run;
    if (run->outcome.end_reason != SC_END_UNSEEN && evidence->has_sources)
        return;
    sc_run_spec spec = {.command = run->command, .cwd = run->cwd, .folder = evidence->folder};
    sc_sources_add(evidence, sc_json_freeze(quote_sources(evidence, &spec, run->started_unix_ns)));
    sc_sources_attach(evidence);
}

sc_status sc_provenance_keep_sources(const sc_run_spec *spec, int64_t started_unix_ns, sc_error *err) {
    sc_arena *arena = sc_arena_new();
    sc_evidence *evidence;
    sc_status status = sc_evidence_load(arena, spec->folder, &evidence, err);
    if (status == SC_OK)
        status = sc_json_save(quote_sources(evidence, spec, started_unix_ns),
                              sc_path_join(arena, spec->folder, "sources.json"), err);
    if (status == SC_OK)
        sc_file_remove_tree(copies_folder(arena, spec));
    sc_arena_free(arena);
    return status;
}
