#include "fix/source/source.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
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
static sc_status locate(const sc_sources *sources, sc_source_file *file, sc_error *err) {
    const char *answer_path = sc_format(sources->arena, "%s.json", sources->scratch);
    yyjson_val *layout = NULL;
    sc_status status = sc_file_write(sources->scratch, file->content.bytes, file->content.length, err);
    if (status == SC_OK)
        status = run_locator(sources, answer_path, err);
    if (status == SC_OK)
        status = sc_json_load(sources->arena, answer_path, &layout, err);
    unlink(sources->scratch);
    unlink(answer_path);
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
