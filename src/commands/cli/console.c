#include "commands/cli/console.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "document/printable.h"

enum { USUAL_COLUMNS = 80 };

int sc_console_columns(int fd) {
    struct winsize size;
    if (!isatty(fd))
        return 0;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_COLUMNS;
}

static bool takes_escapes(int fd) {
    return isatty(fd) && !sc_equal(getenv("TERM"), "dumb");
}

bool sc_console_has_colour(int fd) {
    const char *no_colour = getenv("NO_COLOR");
    return takes_escapes(fd) && !(no_colour && *no_colour);
}

static atomic_int caught_signal;
static _Atomic int64_t caught_at_ns;

static void on_stop_signal(int number) {
    /* Wrappers such as `timeout` and `uv run` deliver one request twice, which is not impatience. */
    if (!caught_signal) {
        caught_at_ns = sc_clock_ns();
        caught_signal = number;
    } else if (sc_seconds(sc_clock_ns() - caught_at_ns) > 1) {
        _exit(128 + number);
    }
}

static void on_broken_pipe(int number) {
    (void)number;
}

void sc_console_survive_broken_pipes(void) {
    struct sigaction before;
    if (sigaction(SIGPIPE, NULL, &before) != 0 || before.sa_handler != SIG_IGN)
        sigaction(SIGPIPE, &(struct sigaction){.sa_handler = on_broken_pipe, .sa_flags = SA_RESTART}, NULL);
}

void sc_console_catch_signals(void) {
    struct sigaction action = {.sa_handler = on_stop_signal}, hangup;
    sigaction(SIGINT, &action, NULL);
    sigaction(SIGTERM, &action, NULL);
    bool under_nohup = sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler == SIG_IGN;
    if (!under_nohup)
        sigaction(SIGHUP, &action, NULL);
}

int sc_console_signal(void) {
    return caught_signal;
}

typedef enum { LINE_EMPTY, LINE_PROGRESS, LINE_STDOUT, LINE_STDERR } line_content;

typedef struct {
    sc_observer observer;
    pthread_mutex_t lock;
    line_content line; /* what the unfinished last line of stderr holds */
} console;

static void say(const char *text) {
    sc_file_write_all(STDERR_FILENO, text, strlen(text));
}

static void clear_line(console *c) {
    if (c->line != LINE_EMPTY)
        say(c->line == LINE_PROGRESS ? "\r\033[K" : "\n");
    c->line = LINE_EMPTY;
}

static void show_progress(void *context, const char *message) {
    console *c = context;
    sc_arena *scratch = sc_arena_new();
    int columns = sc_console_columns(STDERR_FILENO);
    const char *fitted = sc_printable_fit(scratch, sc_printable(scratch, message), columns > 4 ? columns - 1 : 4);
    pthread_mutex_lock(&c->lock);
    if (c->line == LINE_EMPTY || c->line == LINE_PROGRESS) {
        say(sc_format(scratch, "\r%s\033[K", fitted));
        c->line = LINE_PROGRESS;
    }
    pthread_mutex_unlock(&c->lock);
    sc_arena_free(scratch);
}

static void show_notice(void *context, const char *message) {
    console *c = context;
    sc_arena *scratch = sc_arena_new();
    pthread_mutex_lock(&c->lock);
    clear_line(c);
    say(sc_format(scratch, "%s\n", sc_printable_lines(scratch, message)));
    pthread_mutex_unlock(&c->lock);
    sc_arena_free(scratch);
}

/* The bytes go through as they are, since the user asked to see them; only the prefixes are added. */
static void show_output(void *context, bool is_stderr, const char *bytes, size_t length) {
    console *c = context;
    line_content stream = is_stderr ? LINE_STDERR : LINE_STDOUT;
    pthread_mutex_lock(&c->lock);
    while (length) {
        if (c->line != stream) {
            clear_line(c);
            say(is_stderr ? "[err] " : "[out] ");
        }
        const char *end = memchr(bytes, '\n', length);
        size_t piece = end ? (size_t)(end - bytes) + 1 : length;
        sc_file_write_all(STDERR_FILENO, bytes, piece);
        c->line = end ? LINE_EMPTY : stream;
        bytes += piece;
        length -= piece;
    }
    pthread_mutex_unlock(&c->lock);
}

static bool is_cancelled(void *context) {
    (void)context;
    return caught_signal != 0;
}

const sc_observer *sc_console_observer(sc_arena *arena, bool quiet) {
    console *c = SC_NEW(arena, console);
    pthread_mutex_init(&c->lock, NULL);
    c->observer = (sc_observer){.context = c,
                                .progress = !quiet && takes_escapes(STDERR_FILENO) ? show_progress : NULL,
                                .notice = quiet ? NULL : show_notice,
                                .output = show_output,
                                .cancelled = is_cancelled,
                                .alert = show_notice};
    return &c->observer;
}

void sc_console_finish(const sc_observer *observer) {
    console *c = observer->context;
    pthread_mutex_lock(&c->lock);
    clear_line(c);
    pthread_mutex_unlock(&c->lock);
}
