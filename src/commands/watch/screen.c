#include "commands/watch/screen.h"

#include <signal.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/select.h>
#include <termios.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"
#include "commands/cli/console.h"

enum { PIPE_COLUMNS = 100, PIPE_ROWS = 200, USUAL_ROWS = 24, MOST_COLUMNS = 1000 };

static const int handled[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH};

static volatile sig_atomic_t wants_out, wants_pause;
static struct termios first_modes;
static sigset_t first_mask;
static bool reads_keys;

static void on_signal(int number) {
    if (number == SIGTSTP)
        wants_pause = 1;
    else if (number != SIGCONT && number != SIGWINCH)
        wants_out = 1;
}

static bool say(const char *text) {
    return sc_file_write_all(STDOUT_FILENO, text, strlen(text));
}

bool sc_screen_is_available(void) {
    return isatty(STDOUT_FILENO) && !sc_equal(getenv("TERM"), "dumb");
}

sc_view_size sc_screen_size(void) {
    const char *asked = getenv("COLUMNS");
    long columns = sc_console_columns(STDOUT_FILENO);
    struct winsize window = {.ws_row = PIPE_ROWS};
    if (!columns)
        columns = asked ? strtol(asked, NULL, 10) : 0;
    else if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &window) != 0 || !window.ws_row)
        window.ws_row = USUAL_ROWS;
    columns = columns < 1 ? PIPE_COLUMNS : columns < MOST_COLUMNS ? columns : MOST_COLUMNS;
    return (sc_view_size){(size_t)columns, window.ws_row, sc_console_has_colour(STDOUT_FILENO)};
}

static void enter(void) {
    reads_keys = tcgetpgrp(STDIN_FILENO) == getpgrp() && tcgetattr(STDIN_FILENO, &first_modes) == 0;
    struct termios modes = first_modes;
    modes.c_lflag &= ~(tcflag_t)(ICANON | ECHO);
    modes.c_cc[VMIN] = 1;
    modes.c_cc[VTIME] = 0;
    if (reads_keys)
        tcsetattr(STDIN_FILENO, TCSANOW, &modes);
    say("\033[?1049h\033[?25l");
}

static void leave(void) {
    say("\033[?25h\033[?1049l");
    if (reads_keys)
        tcsetattr(STDIN_FILENO, TCSAFLUSH, &first_modes);
}

/* Signals are let in only while waiting, so that none is missed and none cuts a picture short. */
void sc_screen_open(void) {
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < SC_COUNT(handled); i++) {
        sigaddset(&blocked, handled[i]);
        sigaction(handled[i], &(struct sigaction){.sa_handler = on_signal}, NULL);
    }
    sigprocmask(SIG_BLOCK, &blocked, &first_mask);
    enter();
}

void sc_screen_close(void) {
    leave();
    sigprocmask(SIG_SETMASK, &first_mask, NULL);
}

bool sc_screen_draw(sc_arena *arena, const sc_strings *lines) {
    sc_text picture = {.arena = arena};
    size_t rows = sc_screen_size().rows;
    /* Each row is addressed and cleared first: after a full row, clearing would take its last character. */
    for (size_t i = 0; i < lines->count; i++)
        sc_text_format(&picture, "\033[%zuH\033[K%s", i + 1, lines->items[i]);
    if (lines->count < rows)
        sc_text_format(&picture, "\033[%zuH\033[J", lines->count + 1);
    return say(sc_text_string(&picture));
}

static void pause_until_continued(void) {
    sigset_t blocked;
    wants_pause = 0;
    leave();
    signal(SIGTSTP, SIG_DFL);
    sigprocmask(SIG_SETMASK, &first_mask, &blocked);
    raise(SIGTSTP);
    sigprocmask(SIG_SETMASK, &blocked, NULL);
    sigaction(SIGTSTP, &(struct sigaction){.sa_handler = on_signal}, NULL);
    enter();
}

bool sc_screen_wait(int64_t timeout_ns) {
    fd_set keys;
    FD_ZERO(&keys);
    if (reads_keys)
        FD_SET(STDIN_FILENO, &keys);
    struct timespec timeout = {timeout_ns / 1000000000, timeout_ns % 1000000000};
    char key = 0;
    if (pselect(STDIN_FILENO + 1, &keys, NULL, NULL, &timeout, &first_mask) > 0 && read(STDIN_FILENO, &key, 1) != 1)
        return false;
    if (wants_pause)
        pause_until_continued();
    return !wants_out && key != 'q' && key != 'Q';
}
