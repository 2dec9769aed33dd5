#include "platform/fork_server.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "platform/forking.h"

enum { LIFELINE, STDOUT, STDERR, DESCRIPTORS, LARGEST_REQUEST_BYTES = 128 << 10 };

typedef union {
    struct cmsghdr header;
    char room[CMSG_SPACE(DESCRIPTORS * sizeof(int))];
} descriptors;

static struct msghdr message_of(struct iovec *words, descriptors *fds) {
    return (struct msghdr){.msg_iov = words, .msg_iovlen = 1, .msg_control = fds, .msg_controllen = sizeof *fds};
}

bool sc_fork_server_await(int socket, int timeout_ms, sc_parent_news *out) {
    if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, timeout_ms) <= 0)
        return false;
    if (recv(socket, out, sizeof *out, MSG_WAITALL) != sizeof *out)
        *out = (sc_parent_news){.hazard = "the libraries could not be imported without the script"};
    return true;
}

sc_status sc_fork_server_request(int socket, sc_supervisor *supervisor, const sc_supervised *command, sc_error *err) {
    int ends[2];
    if (!sc_file_socket_pair(SOCK_SEQPACKET, ends))
        return sc_fail_errno(err, "cannot start %s", command->argv[0]);
    sc_text words = {.arena = sc_arena_new()};
    for (char *const *variable = command->environment; *variable; variable++)
        if (sc_starts_with(*variable, "STEPSCOPE_"))
            sc_text_add_bytes(&words, *variable, strlen(*variable) + 1);
    sc_text_add_bytes(&words, "", 1);
    for (char *const *word = command->argv; *word; word++)
        sc_text_add_bytes(&words, *word, strlen(*word) + 1);

    const int sent[DESCRIPTORS] = {ends[1], command->stdout_fd, command->stderr_fd};
    descriptors fds = {0};
    fds.header = (struct cmsghdr){.cmsg_len = CMSG_LEN(sizeof sent), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&fds.header), sent, sizeof sent);
    struct iovec all = {words.bytes, words.length};
    struct msghdr message = message_of(&all, &fds);
    if (words.length <= LARGEST_REQUEST_BYTES)
        (void)sendmsg(socket, &message, MSG_NOSIGNAL); /* if that fails, no supervisor answers */
    close(ends[1]);
    sc_arena_free(words.arena);
    return sc_supervisor_adopt(supervisor, ends[0]) ? SC_OK : sc_fail(err, SC_ERR_SYSTEM, "its parent could not fork");
}

void sc_fork_server_announce(int64_t harmless, const char *hazard) {
    sc_parent_news news = {sc_clock_ns(), harmless};
    snprintf(news.hazard, sizeof news.hazard, "%s", hazard ? hazard : "");
    (void)send(SC_SUPERVISED_FD, &news, sizeof news, MSG_NOSIGNAL);
}

sc_bytes sc_fork_server_serve(sc_arena *arena) {
    sc_page_runs pages = sc_forking_resident_pages(arena);
    struct iovec words = {sc_arena_alloc(arena, LARGEST_REQUEST_BYTES + 1, 1), LARGEST_REQUEST_BYTES};
    for (;;) {
        descriptors fds = {0};
        struct msghdr message = message_of(&words, &fds);
        ssize_t got = recvmsg(SC_SUPERVISED_FD, &message, 0);
        int given[DESCRIPTORS];
        if (got < 0 && errno == EINTR)
            continue;
        if (got <= 0 || fds.header.cmsg_len != CMSG_LEN(sizeof given))
            _exit(0);
        memcpy(given, CMSG_DATA(&fds.header), sizeof given);
        while (waitpid(-1, NULL, WNOHANG) > 0)
            continue;
        if (fork() == 0) {
            close(SC_SUPERVISED_FD);
            sc_supervisor_branch(given[LIFELINE], given[STDOUT], given[STDERR]);
            sc_forking_take_pages(&pages);
            return (sc_bytes){words.iov_base, (size_t)got};
        }
        for (int i = 0; i < DESCRIPTORS; i++)
            close(given[i]);
    }
}
