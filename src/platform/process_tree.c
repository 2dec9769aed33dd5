#include "platform/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/self.h"

enum { MOST_SWEEPS = 8 };

bool sc_pids_have(const sc_pids *pids, pid_t pid) {
    SC_EACH (known, pids)
        if (*known == pid)
            return true;
    return false;
}

void sc_process_signal_tree(pid_t root, int signal_number) {
    sc_arena *arena = sc_arena_new();
    sc_pids signalled = {0};
    for (size_t sweep = 0, before = SIZE_MAX; sweep < MOST_SWEEPS && signalled.count != before; sweep++) {
        before = signalled.count;
        sc_pids tree = sc_process_descendants(arena, root);
        SC_EACH (pid, &tree)
            if (!sc_pids_have(&signalled, *pid))
                kill(*SC_PUSH(arena, &signalled) = *pid, signal_number);
    }
    sc_arena_free(arena);
}

int sc_process_run(sc_arena *arena, const char *const *argv, const char *errors_path, sc_bytes *out) {
    int ends[2];
    if (!sc_file_pipe(ends))
        return -1;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, errors_path, O_WRONLY | O_CREAT | O_TRUNC, 0600);
    pid_t pid;
    bool started = posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, sc_self_environment()) == 0;
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    sc_text output = {.arena = arena};
    char chunk[4096];
    for (ssize_t got; (got = read(ends[0], chunk, sizeof chunk)) > 0 || (got < 0 && errno == EINTR);)
        sc_text_add_bytes(&output, chunk, got > 0 ? (size_t)got : 0);
    close(ends[0]);
    int status = -1;
    while (started && waitpid(pid, &status, 0) < 0 && errno == EINTR)
        continue;
    *out = (sc_bytes){sc_text_string(&output), output.length};
    return started && WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

const char *sc_process_output(sc_arena *arena, const char *const *argv) {
    sc_bytes output;
    return sc_process_run(arena, argv, "/dev/null", &output) == 0 ? output.bytes : NULL;
}

bool sc_process_is_alive(pid_t pid) {
    sc_process_usage usage;
    return pid > 0 && sc_process_read(pid, &usage) && usage.state != 'Z';
}
