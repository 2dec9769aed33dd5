/* A command's whole trip through the front end, in a child process whose streams are files or a terminal. */
#include "support.h"

#include <fcntl.h>
#include <pty.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/cli/cli.h"

static sc_status talk(const sc_call *call, sc_answer *answer, sc_error *err) {
    const sc_observer *observer = call->observer;
    sc_observer_progress(observer, "step 1");
    sc_observer_notice(observer, "careful");
    observer->output(observer->context, false, "a\nb", 3);
    observer->output(observer->context, false, "c", 1);
    observer->output(observer->context, true, "d\n", 2);
    sc_observer_progress(observer, "step 2");
    raise((int)sc_json_int(call->arguments, "signal", 0));
    if (sc_observer_cancelled(observer))
        return sc_fail(err, SC_ERR_CANCELLED, "stopped");
    sc_json_add_string(answer->result.json, "kind", "talk");
    answer->result.document = sc_document_new(call->arena, "", NULL);
    sc_document_verdict(answer->result.document, SC_TONE_BAD, "Failed.");
    answer->exit_code = SC_EXIT_COMMAND_FAILED;
    return SC_OK;
}

static const sc_option options[] = {{.name = "signal", .type = SC_OPTION_INTEGER}, {0}};
static const sc_command command = {.name = "talk", .options = {options}, .runs_training = true, .run = talk};

static int run_with(const char *flag, int out_fd, int err_fd) {
    if (out_fd < 0 || err_fd < 0)
        return -1;
    pid_t pid = fork();
    if (pid == 0) {
        dup2(out_fd, STDOUT_FILENO);
        dup2(err_fd, STDERR_FILENO);
        signal(SIGHUP, SIG_DFL);
        _exit(sc_cli_run((const sc_command *[]){&command, NULL}, (const char *[]){"talk", flag, NULL}));
    }
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void expect(sc_arena *arena, const char *flag, int exit_code, const char *out, const char *err) {
    const char *out_path = sc_path_join(arena, scratch_folder(arena), "out"),
               *err_path = sc_format(arena, "%s2", out_path);
    int out_fd = creat(out_path, 0600), err_fd = creat(err_path, 0600);
    assert_int_equal(run_with(flag, out_fd, err_fd), exit_code);
    close(out_fd);
    close(err_fd);
    assert_string_equal(sc_file_text(arena, out_path), out);
    assert_string_equal(sc_file_text(arena, err_path), err);
}

#define ECHOED "[out] a\n[out] bc\n[err] d\n"

static void stdout_holds_only_the_answer(void **state) {
    expect(*state, "--json", 1, "{\n  \"kind\": \"talk\"\n}\n", "careful\n" ECHOED);
    expect(*state, "--quiet", 1, "Failed.\n\n", ECHOED);
    expect(*state, "--signal=x", 2, "", "stepscope: --signal needs a whole number, not \"x\"\n");
}

static void a_signal_cancels_and_sets_the_exit_code(void **state) {
    const int signals[] = {SIGINT, SIGTERM, SIGHUP};
    for (size_t i = 0; i < SC_COUNT(signals); i++)
        expect(*state, sc_format(*state, "--signal=%d", signals[i]), 128 + signals[i], "",
               "careful\n" ECHOED "stepscope: stopped\n");
}

static void a_closed_pipe_is_harmless_and_a_full_disk_is_not(void **state) {
    (void)state;
    int ends[2], full = open("/dev/full", O_WRONLY);
    assert_int_equal(pipe(ends), 0);
    close(ends[0]);
    assert_int_equal(run_with(NULL, ends[1], ends[1]), SC_EXIT_COMMAND_FAILED);
    assert_int_equal(run_with(NULL, full, ends[1]), SC_EXIT_USAGE);
    close(ends[1]);
    close(full);
}

static const char *on_a_terminal(sc_arena *arena) {
    int ours, theirs;
    assert_int_equal(openpty(&ours, &theirs, NULL, NULL, NULL), 0);
    run_with(NULL, theirs, theirs);
    close(theirs);
    sc_text seen = {.arena = arena};
    char chunk[256];
    for (ssize_t got; (got = read(ours, chunk, sizeof chunk)) > 0;)
        sc_text_add_bytes(&seen, chunk, (size_t)got);
    close(ours);
    return sc_text_string(&seen);
}

static void a_terminal_gets_progress_that_is_erased(void **state) {
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
    const char *seen = on_a_terminal(*state);
    assert_true(sc_starts_with(seen, "\rstep 1\033[K\r\033[Kcareful\r\n"));
    assert_contains(seen, "\rstep 2\033[K\r\033[K\033[1;31mFailed.");
    setenv("NO_COLOR", "1", 1);
    assert_contains(on_a_terminal(*state), "\r\033[KFailed.");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        ARENA_TEST(stdout_holds_only_the_answer),
        ARENA_TEST(a_signal_cancels_and_sets_the_exit_code),
        ARENA_TEST(a_closed_pipe_is_harmless_and_a_full_disk_is_not),
        ARENA_TEST(a_terminal_gets_progress_that_is_erased),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
