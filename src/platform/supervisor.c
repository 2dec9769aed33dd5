/* A process group is not the tree (torchrun gives its ranks sessions of their own), and a frozen process cannot notice
 * that its parent died. So the supervisor is a subreaper, to which every orphan returns, and it watches a socket that
 * only the launcher holds. When that closes, for whatever reason, it kills every descendant.
 *
 * macOS has no subreapers, so there a process whose parent has already ended is missed.
 *
 * It kills rather than asks: a handler or a `finally` block would save a half-trained model, or go on training. */
#include "platform/supervisor.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "platform/process_tree.h"
#include "platform/self.h"

#ifdef __linux__
#define EVERY_CHILD __WALL /* also those that were cloned without SIGCHLD */
#else
#define EVERY_CHILD 0
#endif

enum { JANITOR_GRACE_NS = 500000000, SWEEP_PAUSE_NS = 2000000 };

static bool send_int(int socket, int value) {
    return send(socket, &value, sizeof value, MSG_NOSIGNAL) == sizeof value;
}

static ssize_t receive_int(int socket, int *value, int flags) {
    ssize_t got;
    while ((got = recv(socket, value, sizeof *value, flags)) < 0 && errno == EINTR)
        continue;
    return got;
}

static bool leave_supervisor(int stdout_fd, int stderr_fd) {
    setsid(); /* a script's `kill 0` must not reach the supervisor */
    sc_self_die_with_parent();
    return dup2(stdout_fd, STDOUT_FILENO) >= 0 && dup2(stderr_fd, STDERR_FILENO) >= 0;
}

static bool pass_on(int fd) {
    return !fd || (dup2(fd, SC_SUPERVISED_FD) >= 0 && fcntl(SC_SUPERVISED_FD, F_SETFD, 0) == 0);
}

static _Noreturn void become_command(const sc_supervised *command, int report) {
    sigset_t none;
    sigemptyset(&none);
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    if (leave_supervisor(command->stdout_fd, command->stderr_fd) && pass_on(command->other_fd) &&
        chdir(command->cwd) == 0)
        execve(command->program, command->argv, command->environment);
    send_int(report, errno);
    _exit(127);
}

/* Returns 0 or an errno value. */
static int start_command(const sc_supervised *command, pid_t *pid) {
    int ends[2], failure = 0;
    if (!sc_file_socket_pair(SOCK_SEQPACKET, ends) || (*pid = fork()) < 0)
        return errno;
    if (*pid == 0)
        become_command(command, ends[1]);
    close(ends[1]);
    receive_int(ends[0], &failure, 0);
    close(ends[0]);
    return failure;
}

/* These remove the shared memory of their dead clients, and then exit by themselves. */
static bool is_janitor(sc_arena *arena, pid_t pid) {
    const char *line = sc_process_command_line(arena, pid);
    return sc_contains(line, "multiprocessing.resource_tracker") || sc_contains(line, "torch_shm_manager");
}

static void kill_descendants(void) {
    sc_process_signal_tree(getpid(), SIGSTOP); /* first, so that none can react to another's death */
    for (int64_t grace_end_ns = sc_clock_ns() + JANITOR_GRACE_NS;; sc_clock_sleep(SWEEP_PAUSE_NS)) {
        sc_arena *arena = sc_arena_new();
        sc_pids tree = sc_process_descendants(arena, getpid());
        SC_EACH (pid, &tree)
            kill(*pid, sc_clock_ns() < grace_end_ns && is_janitor(arena, *pid) ? SIGCONT : SIGKILL);
        sc_arena_free(arena);
        pid_t reaped;
        while ((reaped = waitpid(-1, NULL, WNOHANG | EVERY_CHILD)) > 0)
            continue;
        if (reaped < 0 && errno == ECHILD)
            return;
    }
}

static void reap(pid_t first, int socket) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;)
        if (pid == first)
            send_int(socket, WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status));
}

typedef struct {
    sigset_t mask;
    struct sigaction on_child;
} signal_state;

/* Returns how it was before. */
static signal_state become_supervisor(void) {
    signal_state before;
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, &before.mask);
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL, .sa_flags = SA_NOCLDSTOP}, &before.on_child);
    setsid();
    sc_self_adopt_orphans();
    return before;
}

/* Until the tree is gone. Returns whether the launcher asked for that, rather than died. */
static bool watch_over(pid_t first, int socket, int children) {
    sc_self_set_name("sc-supervisor"); /* so that `pkill -9 stepscope` leaves it to do its job */
    struct pollfd watched[] = {{socket, POLLIN, 0}, {children, POLLIN, 0}};
    while (!watched[0].revents) {
        char info[128];
        if (poll(watched, 2, -1) > 0 && watched[1].revents && read(children, info, sizeof info) > 0)
            reap(first, socket);
    }
    int asked = 0;
    receive_int(socket, &asked, MSG_DONTWAIT);
    kill_descendants();
    return asked;
}

static _Noreturn void supervise(const sc_supervised *command, int socket) {
    become_supervisor();
    /* The launcher's other descriptors include the lifelines of other runs. */
    sc_self_close_all_but((const int[]){socket, command->stdout_fd, command->stderr_fd, command->other_fd}, 4);
    pid_t first = -1;
    int children = sc_self_watch_children(), failure = children < 0 ? errno : start_command(command, &first);
    close(command->stdout_fd);
    close(command->stderr_fd);
    if (command->other_fd)
        close(command->other_fd);
    send_int(socket, failure);
    if (failure)
        kill_descendants();
    else if (!watch_over(first, socket, children))
        command->clean_up(command->context);
    _exit(0);
}

void sc_supervisor_branch(int socket, int stdout_fd, int stderr_fd) {
    signal_state before = become_supervisor();
    int children = sc_self_watch_children();
    pid_t first = children < 0 ? -1 : fork();
    if (first < 0 || (first == 0 && !leave_supervisor(stdout_fd, stderr_fd)))
        _exit(127);
    close(stdout_fd);
    close(stderr_fd);
    if (first > 0) {
        send_int(socket, getpid());
        watch_over(first, socket, children);
        _exit(0);
    }
    close(socket);
    close(children);
    sigaction(SIGCHLD, &before.on_child, NULL);
    sigprocmask(SIG_SETMASK, &before.mask, NULL);
}

bool sc_supervisor_adopt(sc_supervisor *supervisor, int socket) {
    int pid = 0;
    if (receive_int(socket, &pid, 0) > 0)
        *supervisor = (sc_supervisor){.pid = pid, .socket = socket, .is_adopted = true};
    else
        close(socket);
    return pid > 0;
}

sc_status sc_supervisor_start(sc_supervisor *supervisor, const sc_supervised *command, sc_error *err) {
    int ends[2];
    if (!sc_file_socket_pair(SOCK_SEQPACKET, ends))
        return sc_fail_errno(err, "cannot start %s", command->argv[0]);
    pid_t pid = fork();
    if (pid == 0)
        supervise(command, ends[1]);
    int failure = pid < 0 ? errno : ECHILD;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
    } else {
        *supervisor = (sc_supervisor){.pid = pid, .socket = ends[0]};
        receive_int(ends[0], &failure, 0);
    }
    if (!failure)
        return SC_OK;
    sc_supervisor_stop(supervisor);
    const char *advice = failure == ENOEXEC  ? "; it needs a #! line, or put its interpreter before it"
                         : failure == ENOENT ? "; check the interpreter on its #! line"
                                             : "";
    return sc_fail(err, SC_ERR_USAGE, "cannot start %s: %s%s", command->argv[0], strerror(failure), advice);
}

bool sc_supervisor_has_exited(sc_supervisor *supervisor) {
    if (!supervisor->exited && supervisor->pid) {
        supervisor->exit_code = 128 + SIGKILL; /* if the supervisor itself is gone, the command went with it */
        supervisor->exited = receive_int(supervisor->socket, &supervisor->exit_code, MSG_DONTWAIT) >= 0;
    }
    return supervisor->exited;
}

void sc_supervisor_stop(sc_supervisor *supervisor) {
    if (!supervisor->pid)
        return;
    send_int(supervisor->socket, 1);
    for (int ignored; supervisor->is_adopted && receive_int(supervisor->socket, &ignored, 0) > 0;)
        continue;
    while (!supervisor->is_adopted && waitpid(supervisor->pid, NULL, 0) < 0 && errno == EINTR)
        continue;
    close(supervisor->socket);
    supervisor->pid = 0;
}
