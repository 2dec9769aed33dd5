/* A signal does not say whether it was meant for one process or for many. The terminal and `kill -- -PGID` signal the
 * group, and a scheduler each process in turn, so the command has it already; `kill PID` reaches only us. To tell them
 * apart there is a witness: a sibling of the command that blocks every signal, and says which it has had when asked.
 * What the witness did not get within a moment of us, the command did not get either. */
#include "launch/record/relay.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"

extern char **environ; /* NOLINT(readability-redundant-declaration): not every system declares it */

enum { MOMENT_NS = 150000000, MEMORY_NS = 1000000000, ANSWER_MS = 3000, CANNOT_EXECUTE = 126 };

static const int relayed[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2,  SIGALRM, SIGABRT,
                              SIGXCPU, SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT, SIGWINCH, SIGCHLD};
enum { SIGNALS = SC_COUNT(relayed) };

static volatile sig_atomic_t caught[SIGNALS];

struct sc_relay {
    pid_t command, witness;
    int socket;
    sigset_t first_mask, open_mask;
    struct sigaction first_actions[SIGNALS];
    int64_t due_ns[SIGNALS], witnessed_ns[SIGNALS]; /* 0 for none */
    int stop_signal;                                /* that we have had since we were last continued */
    bool command_is_stopped;
};

static void on_signal(int number) {
    for (size_t i = 0; i < SIGNALS; i++)
        if (relayed[i] == number)
            caught[i] = 1;
}

static void take_signals(sc_relay *relay) {
    sigset_t taken;
    sigemptyset(&taken);
    for (size_t i = 0; i < SIGNALS; i++)
        sigaddset(&taken, relayed[i]);
    sigaddset(&taken, SIGXFSZ); /* a limit on file size must give us an error, as a full disk does */
    sigprocmask(SIG_BLOCK, &taken, &relay->first_mask);
    relay->open_mask = relay->first_mask;
    sigaddset(&relay->open_mask, SIGXFSZ);
    for (size_t i = 0; i < SIGNALS; i++) {
        sigaction(relayed[i], &(struct sigaction){.sa_handler = on_signal}, &relay->first_actions[i]);
        sigdelset(&relay->open_mask, relayed[i]);
    }
}

/* Runs the handlers of whatever is pending, waiting for some for at most `timeout_ns`. False if none came. */
static bool let_signals_in(const sc_relay *relay, int64_t timeout_ns) {
    return pselect(0, NULL, NULL, NULL, &(struct timespec){timeout_ns / 1000000000, timeout_ns % 1000000000},
                   &relay->open_mask) != 0;
}

static _Noreturn void witness(const sc_relay *relay, int socket) {
    for (char question; read(socket, &question, 1) == 1;) {
        sigset_t closed;
        sigprocmask(SIG_SETMASK, &relay->open_mask, &closed);
        sigprocmask(SIG_SETMASK, &closed, NULL);
        char answer[SIGNALS];
        for (size_t i = 0; i < SIGNALS; i++) {
            answer[i] = (char)caught[i];
            caught[i] = 0;
        }
        if (!sc_file_write_all(socket, answer, sizeof answer))
            break;
    }
    _exit(0);
}

static sc_status start_witness(sc_relay *relay, sc_error *err) {
    int ends[2];
    if (!sc_file_socket_pair(SOCK_STREAM, ends))
        return sc_fail_errno(err, "cannot start the command");
    relay->witness = fork();
    if (!relay->witness) {
        close(ends[0]);
        witness(relay, ends[1]);
    }
    close(ends[1]);
    relay->socket = ends[0];
    return relay->witness > 0 ? SC_OK : sc_fail_errno(err, "cannot start the command");
}

static _Noreturn void become_command(const sc_relay *relay, const sc_environment *environment, const char *cwd) {
    for (size_t i = 0; i < SIGNALS; i++)
        sigaction(relayed[i], &relay->first_actions[i], NULL);
    sigprocmask(SIG_SETMASK, &relay->first_mask, NULL);
    environ = (char **)environment->variables.items;
    if (chdir(cwd) == 0)
        execvp(environment->program, (char *const *)environment->argv.items);
    fprintf(stderr, "stepscope: cannot start %s: %s\n", environment->program, strerror(errno));
    _exit(CANNOT_EXECUTE);
}

sc_status sc_relay_start(sc_arena *arena, sc_relay **out, sc_environment *environment, const char *cwd, sc_error *err) {
    sc_relay *relay = *out = SC_NEW(arena, sc_relay);
    *SC_PUSH(arena, &environment->argv) = NULL;
    *SC_PUSH(arena, &environment->variables) = NULL;
    take_signals(relay);
    sc_status status = start_witness(relay, err);
    if (status != SC_OK)
        return status;
    relay->command = fork();
    if (!relay->command)
        become_command(relay, environment, cwd);
    return relay->command > 0 ? SC_OK : sc_fail_errno(err, "cannot start %s", environment->program);
}

pid_t sc_relay_pid(const sc_relay *relay) {
    return relay->command;
}

/* A witness that has been killed, or stopped by itself, has seen nothing. */
static void ask_witness(sc_relay *relay) {
    char answer[SIGNALS];
    struct pollfd reply = {relay->socket, POLLIN, 0};
    if (write(relay->socket, "?", 1) != 1)
        return;
    for (int wait_ms = ANSWER_MS; poll(&reply, 1, wait_ms) == 1; wait_ms = 0) {
        if (read(relay->socket, answer, sizeof answer) != sizeof answer)
            return;
        for (size_t i = 0; i < SIGNALS; i++)
            relay->witnessed_ns[i] = answer[i] ? sc_clock_ns() : relay->witnessed_ns[i];
    }
}

static bool is_stop(int number) {
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

/* As in the kernel, a stop and a continue cancel each other while they wait, and repeats of one signal merge. */
static void note_caught(sc_relay *relay) {
    for (size_t i = 0; i < SIGNALS; i++) {
        int number = relayed[i];
        if (!caught[i] || number == SIGCHLD)
            continue;
        caught[i] = 0;
        relay->due_ns[i] = relay->due_ns[i] ? relay->due_ns[i] : sc_clock_ns() + MOMENT_NS;
        if (!is_stop(number) && number != SIGCONT)
            continue;
        relay->stop_signal = is_stop(number) ? number : 0;
        for (size_t other = 0; other < SIGNALS; other++)
            if (is_stop(number) ? relayed[other] == SIGCONT : is_stop(relayed[other]))
                relay->due_ns[other] = relay->witnessed_ns[other] = 0;
    }
}

/* Returns how long it is until the next is due. */
static int64_t pass_on(sc_relay *relay) {
    int64_t now_ns = sc_clock_ns(), next_ns = MEMORY_NS;
    for (size_t i = 0; i < SIGNALS; i++) {
        if (relay->due_ns[i] > now_ns && relay->due_ns[i] - now_ns < next_ns)
            next_ns = relay->due_ns[i] - now_ns;
        if (!relay->due_ns[i] || relay->due_ns[i] > now_ns)
            continue;
        ask_witness(relay);
        bool was_shared = relay->witnessed_ns[i] && relay->witnessed_ns[i] > relay->due_ns[i] - MEMORY_NS;
        if (!was_shared || getpgid(relay->command) != getpgrp())
            kill(relay->command, relayed[i]);
        relay->due_ns[i] = relay->witnessed_ns[i] = 0;
    }
    return next_ns;
}

/* The shell waits for us, not for the command, so Ctrl-Z must stop us too. A command that someone else has stopped will
 * be continued by them, and we would not be. */
static void stop_with_command(sc_relay *relay) {
    int number = relay->stop_signal;
    sigset_t only, pending;
    if (!number || !relay->command_is_stopped || sigpending(&pending) != 0 || sigismember(&pending, SIGCONT))
        return;
    relay->stop_signal = 0;
    sigemptyset(&only);
    sigaddset(&only, number);
    signal(number, SIG_DFL);
    raise(number);
    pthread_sigmask(SIG_UNBLOCK, &only, NULL);
    pthread_sigmask(SIG_BLOCK, &only, NULL);
    sigaction(number, &(struct sigaction){.sa_handler = on_signal}, NULL);
}

/* Whether it has ended. */
static bool reap(sc_relay *relay, int *status) {
    while (waitpid(relay->command, status, WNOHANG | WUNTRACED | WCONTINUED) == relay->command) {
        if (WIFEXITED(*status) || WIFSIGNALED(*status))
            return true;
        relay->command_is_stopped = WIFSTOPPED(*status);
    }
    return false;
}

int sc_relay_wait(sc_relay *relay) {
    int status = 0;
    while (!reap(relay, &status)) {
        stop_with_command(relay);
        int64_t timeout_ns = pass_on(relay);
        if (!let_signals_in(relay, timeout_ns) && timeout_ns == MEMORY_NS)
            ask_witness(relay); /* a signal that it has had without us must not be matched with a later one of ours */
        note_caught(relay);
    }
    close(relay->socket);
    kill(relay->witness, SIGKILL);
    waitpid(relay->witness, NULL, 0);
    return status;
}
