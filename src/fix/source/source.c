#include "fix/source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/json.h"
#include "base/text.h"
#include "platform/self.h"

enum { MAX_SOURCE_BYTES = 4 << 20 };

static sc_status run_locator(const sc_sources *sources, const char *answer_path, sc_error *err) {
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, answer_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    const char *words[] = {sources->python, "-I", "-S", sources->locator, sources->scratch, NULL};
    pid_t child;
    errno = posix_spawnp(&child, sources->python, &actions, NULL, (char *const *)words, sc_self_environment());
    int failure = errno, ending = 0;
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return sc_fail(err, SC_ERR_SYSTEM, "%s cannot be started: %s", sources->python, strerror(failure));
    while (waitpid(child, &ending, 0) < 0 && errno == EINTR) {
    }
    return ending ? sc_fail(err, SC_ERR_SYSTEM, "%s could not run %s", sources->python, sources->locator) : SC_OK;
}

/* The locator is given a copy, so that its offsets are those of the bytes that we hold. */
static sc_status locate(const sc_sources *sources, sc_bytes content, const char *name, yyjson_val **out,
                        sc_error *err) {
    const char *answer_path = sc_format(sources->arena, "%s.json", sources->scratch);
    sc_status status = sc_file_write(sources->scratch, content.bytes, content.length, err);
    if (status == SC_OK)
        status = run_locator(sources, answer_path, err);
    if (status == SC_OK)
        status = sc_json_load(sources->arena, answer_path, out, err);
    unlink(sources->scratch);
    unlink(answer_path);
    if (status == SC_OK && sc_json_get(*out, "error"))
        return sc_fail(err, SC_ERR_INPUT, "%s is not valid Python: %s", name, sc_json_string(*out, "error", ""));
    return status;
}

sc_status sc_sources_check(sc_sources *sources, sc_bytes content, sc_error *err) {
    yyjson_val *unused;
    return locate(sources, content, "the edited file", &unused, err);
}

static size_t read_offset(const sc_source_file *file, yyjson_val *json, const char *key) {
    int64_t offset = sc_json_int(json, key, 0);
    return offset > 0 && (size_t)offset <= file->content.length ? (size_t)offset : 0;
}

static sc_extent read_span(const sc_source_file *file, yyjson_val *json) {
    size_t start = read_offset(file, json, "start"), end = read_offset(file, json, "end");
    return (sc_extent){start < end ? start : end, end};
}

static const sc_statement *read_reference(const sc_source_file *file, yyjson_val *json, const char *key) {
    int64_t index = sc_json_int(json, key, -1);
    return index >= 0 && (size_t)index < file->statements.count ? &file->statements.items[index] : NULL;
}

static void read_statements(sc_arena *arena, sc_source_file *file, yyjson_val *list) {
    size_t i, n;
    yyjson_val *json;
    file->statements.items = SC_NEW_ARRAY(arena, sc_statement, yyjson_arr_size(list));
    yyjson_arr_foreach (list, i, n, json) {
        file->statements.items[i] = (sc_statement){
            .span = read_span(file, json),
            .indent = sc_json_string(json, "indent", NULL),
            .line_start = read_offset(file, json, "line_start"),
            .line_end = read_offset(file, json, "line_end"),
            .block = (size_t)sc_json_int(json, "block", 0),
            .block_size = (size_t)sc_json_int(json, "block_size", 1),
            .loop = read_reference(file, json, "loop"),
            .compound = sc_json_bool(json, "compound", false),
            .assigns = sc_json_bool(json, "assigns", false),
            .has_long_string = sc_json_bool(json, "has_long_string", false),
            .targets = sc_json_strings(arena, json, "targets"),
        };
        file->statements.count++;
    }
}

static sc_source_call read_call(sc_arena *arena, const sc_source_file *file, yyjson_val *json) {
    sc_source_call call = {
        .span = read_span(file, json),
        .line = (int)sc_json_int(json, "line", 0),
        .last_line = (int)sc_json_int(json, "last_line", 0),
        .statement = read_reference(file, json, "statement"),
        .callee = sc_json_string(json, "callee", NULL),
        .origin = sc_json_string(json, "origin", NULL),
        .name = sc_json_string(json, "name", ""),
        .is_variable = sc_json_bool(json, "is_variable", false),
        .is_statement = sc_json_bool(json, "is_statement", false),
        .is_context = sc_json_bool(json, "is_context", false),
        .tail = read_offset(file, json, "tail"),
        .trailing_comma = sc_json_bool(json, "trailing_comma", false),
        .tail_line_end = read_offset(file, json, "tail_line_end"),
        .argument_indent = sc_json_string(json, "argument_indent", NULL),
    };
    size_t i, n;
    yyjson_val *list = sc_json_get(json, "arguments"), *item;
    yyjson_arr_foreach (list, i, n, item)
        *SC_PUSH(arena, &call.arguments) = (sc_argument){
            .span = read_span(file, item),
            .keyword = sc_json_string(item, "keyword", NULL),
            .starred = sc_json_bool(item, "starred", false),
            .is_atom = sc_json_bool(item, "is_atom", false),
            .is_literal = sc_json_bool(item, "is_literal", false),
            .is_name = sc_json_bool(item, "is_name", false),
        };
    return call;
}

static void read_index(sc_arena *arena, sc_source_file *file, yyjson_val *index) {
    read_statements(arena, file, sc_json_get(index, "statements"));
    size_t i, n;
    yyjson_val *calls = sc_json_get(index, "calls"), *imports = sc_json_get(index, "imports"), *json;
    yyjson_arr_foreach (calls, i, n, json) {
        sc_source_call call = read_call(arena, file, json);
        if (call.statement)
            *SC_PUSH(arena, &file->calls) = call;
    }
    yyjson_arr_foreach (imports, i, n, json)
        *SC_PUSH(arena, &file->imports) =
            (sc_import){sc_json_string(json, "name", ""),
                        sc_json_string(json, "origin", ""),
                        {read_offset(file, json, "end"), read_offset(file, json, "scope.end")}};
    const char *first = strpbrk(file->content.bytes, "\r\n");
    file->newline = !first || *first == '\n' ? "\n" : first[1] == '\n' ? "\r\n" : "\r";
}

/* A time in the future is another machine's clock, and says nothing. */
static bool changed_since(const char *path, int64_t since_ns) {
    struct stat status;
    if (stat(path, &status) != 0)
        return true;
    int64_t changed_ns = sc_file_changed_ns(&status);
    return changed_ns > since_ns && changed_ns <= sc_clock_read_ns(CLOCK_REALTIME);
}

sc_status sc_sources_open(sc_sources *sources, const char *path, const sc_source_file **out, sc_error *err) {
    sc_arena *arena = sources->arena;
    path = sc_path_absolute(arena, path);
    SC_EACH (known, &sources->files) {
        if (sc_equal((*known)->path, path)) {
            *out = *known;
            return SC_OK;
        }
    }
    sc_source_file *file = SC_NEW(arena, sc_source_file);
    *file = (sc_source_file){path, sc_path_below(path, sources->cwd)};
    if (!file->relative)
        return sc_fail(err, SC_ERR_INPUT, "%s is outside the command's directory", path);
    sc_status status = sc_file_read(arena, path, MAX_SOURCE_BYTES, &file->content, err);
    if (status != SC_OK)
        return status;
    if (changed_since(path, sources->profiled_at_ns))
        return sc_fail(err, SC_ERR_INPUT, "%s has changed since it was profiled", file->relative);
    yyjson_val *index;
    if ((status = locate(sources, file->content, file->relative, &index, err)) != SC_OK)
        return status;
    read_index(arena, file, index);
    *out = *SC_PUSH(arena, &sources->files) = file;
    return SC_OK;
}

const char *sc_source_text(sc_arena *arena, const sc_source_file *file, sc_extent span) {
    return sc_copy_bytes(arena, file->content.bytes + span.start, span.end - span.start);
}

const char *sc_source_name_of(const sc_source_file *file, const char *module, size_t offset) {
    SC_EACH (import, &file->imports)
        if (sc_equal(import->origin, module) && import->in_force.start <= offset && offset < import->in_force.end)
            return import->name;
    return NULL;
}

const sc_argument *sc_source_argument(const sc_source_call *call, const char *keyword, int position) {
    bool counted = true;
    SC_EACH (argument, &call->arguments) {
        counted &= !argument->starred;
        if (argument->keyword ? sc_equal(argument->keyword, keyword)
                              : counted && argument - call->arguments.items == position)
            return argument;
    }
    return NULL;
}
