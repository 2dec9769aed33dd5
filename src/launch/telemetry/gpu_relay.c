#include "launch/telemetry/gpu_relay.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "launch/telemetry/gpu_reader.h"
#include "platform/gpu/gpu.h"
#include "platform/self.h"

enum { MOST_STARTS = 5, MOST_MESSAGES_AT_ONCE = 4096, EXIT_WAITS = 200, EXIT_WAIT_NS = 1000000 };
static const int64_t restart_pause_ns = 60000000000;

struct sc_gpu_relay {
    sc_writer *writer;
    pthread_mutex_t lock;
    int starts_left;
    int64_t next_start_ns;
    pid_t child; /* 0 once it has been waited for */
    int socket;
    bool has_heard;
    sc_gpu_message message;
    size_t received_bytes;
};

static void write_message(const sc_gpu_relay *relay, const sc_gpu_message *message) {
    if (message->header.bytes <= sizeof message->fact)
        sc_writer_append(relay->writer, message->header.type, &message->fact, message->header.bytes, NULL, 0);
}

static void write_fault(const sc_gpu_relay *relay, const char *why) {
    sc_gpu_message message = sc_gpu_message_fault(why);
    write_message(relay, &message);
}

static _Noreturn void become_reader(pid_t root, int socket) {
    sigset_t blocked;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGALRM);
    signal(SIGALRM, SIG_DFL);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    sc_self_set_name("sc-gpu-reader");
    sc_self_close_all_but(&socket, 1);
    sc_gpu_reader_run(root, socket);
}

static void start_child(sc_gpu_relay *relay, pid_t root) {
    int ends[2];
    relay->starts_left--;
    relay->next_start_ns = sc_clock_ns() + restart_pause_ns;
    if (!sc_file_socket_pair(SOCK_STREAM, ends))
        return;
    pid_t pid = fork();
    if (pid == 0)
        become_reader(root, ends[1]);
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        return;
    }
    relay->child = pid;
    relay->socket = ends[0];
    relay->received_bytes = 0;
}

static void receive(sc_gpu_relay *relay) {
    for (int count = 0; count < MOST_MESSAGES_AT_ONCE; count++) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.BlockInCriticalSection): it does not wait */
        ssize_t got = recv(relay->socket, (char *)&relay->message + relay->received_bytes,
                           sizeof relay->message - relay->received_bytes, MSG_DONTWAIT);
        if (got <= 0)
            return;
        relay->received_bytes += (size_t)got;
        if (relay->received_bytes == sizeof relay->message) {
            write_message(relay, &relay->message);
            relay->received_bytes = 0;
            relay->has_heard = true;
        }
    }
}

static void forget_child(sc_gpu_relay *relay) {
    close(relay->socket);
    relay->child = 0;
}

/* A child that is stuck in the kernel cannot be waited for, so none is started beside it. */
static void follow_child(sc_gpu_relay *relay) {
    int status = 0;
    pid_t ended = waitpid(relay->child, &status, WNOHANG);
    receive(relay);
    if (!ended)
        return;
    forget_child(relay);
    if (ended > 0 && !status) {
        relay->starts_left = 0;
        return;
    }
    relay->has_heard = true;
    if (ended > 0)
        write_fault(relay, WIFSIGNALED(status) && WTERMSIG(status) == SIGALRM
                               ? "the driver stopped answering"
                               : "the process that read the driver died");
}

static void stop(sc_gpu_relay *relay) {
    relay->starts_left = 0;
    if (!relay->child)
        return;
    for (int waits = 0; waits < EXIT_WAITS && waitpid(relay->child, NULL, WNOHANG) == 0; waits++) {
        kill(relay->child, SIGKILL);
        sc_clock_sleep(EXIT_WAIT_NS);
    }
    forget_child(relay);
}

/* The thread that updates may still be running. */
static void release(void *argument) {
    sc_gpu_relay *relay = argument;
    pthread_mutex_lock(&relay->lock);
    stop(relay);
    pthread_mutex_unlock(&relay->lock);
}

sc_gpu_relay *sc_gpu_relay_new(sc_arena *arena, sc_writer *writer) {
    sc_gpu_relay *relay = SC_NEW(arena, sc_gpu_relay);
    relay->writer = writer;
    relay->starts_left = sc_gpu_driver_is_installed() ? MOST_STARTS : 0;
    pthread_mutex_init(&relay->lock, NULL);
    sc_arena_defer(arena, release, relay);
    return relay;
}

pid_t sc_gpu_relay_update(sc_gpu_relay *relay, pid_t root, bool is_last) {
    pthread_mutex_lock(&relay->lock);
    if (relay->child)
        follow_child(relay);
    else if (!is_last && relay->starts_left && sc_clock_ns() >= relay->next_start_ns)
        start_child(relay, root);
    if (is_last && relay->child && !relay->has_heard)
        write_fault(relay, "the driver had not answered when the run ended");
    if (is_last)
        stop(relay);
    pid_t child = relay->child;
    pthread_mutex_unlock(&relay->lock);
    return child;
}
