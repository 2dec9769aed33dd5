/* libc's ways to start a program. None goes through another's public name, so each needs its own wrapper. */
#include <alloca.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>

#include "overlay/change.h"
#include "overlay/inspect.h"
#include "overlay/program.h"

static int replace_process(const char *path, char *const *arguments, char *const *environment, void *shell_fallback) {
    int error = (int)SC_KERNEL(SYS_execve, path, arguments, environment);
    if (error != -ENOEXEC || !shell_fallback)
        return error;
    size_t count = sc_program_count(arguments), used = 0;
    const char **longer = alloca((count + 3) * sizeof *longer);
    longer[used++] = "/bin/sh";
    longer[used++] = path;
    for (size_t i = 1; i < count; i++)
        longer[used++] = arguments[i];
    longer[used] = NULL;
    return (int)SC_KERNEL(SYS_execve, longer[0], longer, environment);
}

SC_WRAP(int, execve, (const char *path, char *const *arguments, char *const *environment)) {
    return (int)sc_kernel_result(sc_state_active()
                                     ? sc_program_start(path, false, arguments, environment, replace_process, NULL)
                                     : replace_process(path, arguments, environment, NULL));
}

SC_WRAP(int, execvpe, (const char *name, char *const *arguments, char *const *environment)) {
    if (!sc_state_active())
        return SC_NEXT(execvpe)(name, arguments, environment);
    return (int)sc_kernel_result(sc_program_start(name, true, arguments, environment, replace_process, &(bool){true}));
}

SC_WRAP(int, execv, (const char *path, char *const *arguments)) {
    return sc_wrap_execve(path, arguments, environ);
}

SC_WRAP(int, execvp, (const char *name, char *const *arguments)) {
    return sc_wrap_execvpe(name, arguments, environ);
}

static int exec_list(const char *name, char *first, va_list rest, bool search, bool with_environment) {
    va_list again;
    va_copy(again, rest);
    size_t count = 0;
    for (const char *each = first; each; each = va_arg(again, char *))
        count++;
    va_end(again);
    char **arguments = alloca((count + 1) * sizeof *arguments);
    arguments[0] = first;
    for (size_t i = 1; i <= count; i++)
        arguments[i] = va_arg(rest, char *);
    char *const *environment = with_environment ? va_arg(rest, char *const *) : environ;
    return (search ? sc_wrap_execvpe : sc_wrap_execve)(name, arguments, environment);
}

SC_WRAP(int, execl, (const char *path, char *first, ...)) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(path, first, rest, false, false);
    va_end(rest);
    return result;
}

SC_WRAP(int, execle, (const char *path, char *first, ...)) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(path, first, rest, false, true);
    va_end(rest);
    return result;
}

SC_WRAP(int, execlp, (const char *name, char *first, ...)) {
    va_list rest;
    va_start(rest, first);
    int result = exec_list(name, first, rest, true, false);
    va_end(rest);
    return result;
}

static int replace_at(const char *path, char *const *arguments, char *const *environment, void *context) {
    const int *at_and_flags = context;
    return (int)SC_KERNEL(SYS_execveat, at_and_flags[0], path, arguments, environment, at_and_flags[1]);
}

SC_WRAP(int, execveat, (int at, const char *path, char *const *arguments, char *const *environment, int flags)) {
    char buffer[PATH_MAX];
    int how[] = {at, flags}, error = sc_view_locate(at, &path, sc_links_of(flags), buffer);
    if (!error)
        error = sc_state_active() ? sc_program_start_as_is(path, arguments, environment, replace_at, how)
                                  : replace_at(path, arguments, environment, how);
    return (int)sc_kernel_result(error);
}

SC_WRAP(int, fexecve, (int fd, char *const *arguments, char *const *environment)) {
    return sc_wrap_execveat(fd, "", arguments, environment, AT_EMPTY_PATH);
}

/* The folder that the file actions being put together will have moved to, as the program sees it. */
static _Thread_local struct {
    const posix_spawn_file_actions_t *actions;
    char folder[PATH_MAX];
} planned;

static int after_actions(const posix_spawn_file_actions_t *actions, const char **path, char buffer[PATH_MAX]) {
    if (!actions || planned.actions != actions || (*path)[0] == '/')
        return 0;
    int error = sc_join(buffer, planned.folder, "/", *path, NULL);
    *path = buffer;
    return error;
}

SC_WRAP(int, posix_spawn_file_actions_init, (posix_spawn_file_actions_t * actions)) {
    if (planned.actions == actions)
        planned.actions = NULL;
    return SC_NEXT(posix_spawn_file_actions_init)(actions);
}

/* libc will open the file in the child, out of our sight, so it is given a path that is safe by then. */
SC_WRAP(int, posix_spawn_file_actions_addopen,
        (posix_spawn_file_actions_t * actions, int fd, const char *path, int flags, mode_t mode)) {
    char joined[PATH_MAX], buffer[PATH_MAX];
    int error = after_actions(actions, &path, joined);
    error = error ? error : sc_change_ready(&path, flags, mode, buffer);
    if (error)
        return -error;
    return SC_NEXT(posix_spawn_file_actions_addopen)(actions, fd, path, path == buffer ? flags & ~O_EXCL : flags, mode);
}

SC_WRAP(int, posix_spawn_file_actions_addchdir_np, (posix_spawn_file_actions_t * actions, const char *path)) {
    __auto_type next = SC_NEXT(posix_spawn_file_actions_addchdir_np); /* since glibc 2.29 */
    if (!next || !sc_state_active())
        return next ? next(actions, path) : ENOSYS;
    char joined[PATH_MAX];
    sc_node folder;
    int error = after_actions(actions, &path, joined);
    error = error ? error : sc_view_find(AT_FDCWD, path, SC_FOLLOW, &folder);
    if (error)
        return -error;
    planned.actions = actions;
    sc_join(planned.folder, folder.seen, NULL);
    sc_inspect_entering(folder.disk);
    return next(actions, folder.disk);
}
SC_ALSO(posix_spawn_file_actions_addchdir_np, posix_spawn_file_actions_addchdir);

SC_WRAP(int, posix_spawn_file_actions_addfchdir_np, (posix_spawn_file_actions_t * actions, int fd)) {
    __auto_type next = SC_NEXT(posix_spawn_file_actions_addfchdir_np);
    if (next && sc_state_active() && sc_view_descriptor(fd, planned.folder) == 0) {
        sc_inspect_entering(planned.folder);
        planned.actions = sc_view_translate(planned.folder) == 0 ? actions : NULL;
    }
    return next ? next(actions, fd) : ENOSYS;
}
SC_ALSO(posix_spawn_file_actions_addfchdir_np, posix_spawn_file_actions_addfchdir);

typedef int spawner(pid_t *, const char *, const posix_spawn_file_actions_t *, const posix_spawnattr_t *, char *const *,
                    char *const *);

typedef struct {
    spawner *next;
    pid_t *pid;
    const posix_spawn_file_actions_t *actions;
    const posix_spawnattr_t *attributes;
} spawning;

static int spawn_child(const char *path, char *const *arguments, char *const *environment, void *context) {
    const spawning *how = context;
    return -how->next(how->pid, path, how->actions, how->attributes, arguments, environment);
}

static int spawn(spawning how, const char *name, bool search, char *const *arguments, char *const *environment) {
    if (!sc_state_active())
        return -spawn_child(name, arguments, environment, &how);
    char joined[PATH_MAX];
    int error = search && !strchr(name, '/') ? 0 : after_actions(how.actions, &name, joined);
    return -(error ? error : sc_program_start(name, search, arguments, environment, spawn_child, &how));
}

SC_WRAP(int, posix_spawn,
        (pid_t * pid, const char *path, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
         char *const *arguments, char *const *environment)) {
    spawner *next = SC_NEXT_SINCE(posix_spawn, "GLIBC_2.15");
    return spawn((spawning){next, pid, actions, attributes}, path, false, arguments, environment);
}

SC_WRAP(int, posix_spawnp,
        (pid_t * pid, const char *name, const posix_spawn_file_actions_t *actions, const posix_spawnattr_t *attributes,
         char *const *arguments, char *const *environment)) {
    spawner *next = SC_NEXT_SINCE(posix_spawnp, "GLIBC_2.15");
    return spawn((spawning){next, pid, actions, attributes}, name, true, arguments, environment);
}

static bool environment_is_safe(void) {
    return !sc_state_active() || sc_kernel_result(sc_program_mend_environment()) == 0;
}

SC_WRAP(int, system, (const char *command)) {
    return environment_is_safe() ? SC_NEXT(system)(command) : -1;
}

SC_WRAP(FILE *, popen, (const char *command, const char *mode)) {
    return environment_is_safe() ? SC_NEXT(popen)(command, mode) : NULL;
}
