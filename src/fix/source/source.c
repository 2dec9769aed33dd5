#include "fix/source/source.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "platform/process_tree.h"

enum { MAX_SOURCE_BYTES = 4 << 20 };

/* The locator is given a copy, so that its offsets are those of the bytes that we hold. */
static sc_status locate(const sc_sources *sources, sc_source_file *file, sc_error *err) {
    sc_status status = sc_file_write(sources->scratch, file->content.bytes, file->content.length, err);
    if (status != SC_OK)
        return status;
    const char *words[] = {sources->python, "-I", "-S", sources->locator, sources->scratch, NULL};
    const char *answer = sc_process_output(sources->arena, words);
    unlink(sources->scratch);
    if (!answer)
        return sc_fail(err, SC_ERR_SYSTEM, "%s cannot be started, or could not run %s", sources->python,
                       sources->locator);
    yyjson_val *layout;
    status = sc_json_parse(sources->arena, answer, strlen(answer), sources->locator, &layout, err);
    return status == SC_OK ? sc_source_read_layout(sources->arena, file, layout, err) : status;
}

sc_status sc_sources_check(sc_sources *sources, sc_bytes content, sc_error *err) {
    return locate(sources, &(sc_source_file){.relative = "the edited file", .content = content}, err);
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
    if ((status = locate(sources, file, err)) == SC_OK)
        *out = *SC_PUSH(arena, &sources->files) = file;
    return status;
}
