#include "launch/bounded/pump.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/thread.h"
#include "evidence/steps/log_line.h"

enum { LINE_BYTES = 4096, LARGEST_LOG_BYTES = 256 << 20, READING_PERIOD_MS = 250, FEWEST_LOGGED_LINES = 3 };

typedef struct {
    int from, command_end, log;
    size_t logged_bytes, line_length;
    char line[LINE_BYTES];
} stream;

struct sc_pump {
    sc_launch *launch;
    pid_t root;
    stream streams[2];
    pthread_t thread;
    bool running;
    atomic_bool stopping;

    sc_log_follower follower;
    sc_logged_loss_record window_start;
    int64_t lines_in_window;
    pthread_mutex_t lock; /* for: */
    sc_logged_window logged;
};

static void close_fd(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static bool open_terminal(stream *s) {
    char name[64];
    struct termios settings;
    s->from = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (s->from >= 0 && grantpt(s->from) == 0 && unlockpt(s->from) == 0 && ptsname_r(s->from, name, sizeof name) == 0)
        s->command_end = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC);
    if (s->command_end < 0 || tcgetattr(s->command_end, &settings) != 0) {
        close_fd(&s->from);
        close_fd(&s->command_end);
        return false;
    }
    cfmakeraw(&settings);
    tcsetattr(s->command_end, TCSANOW, &settings);
    ioctl(s->from, TIOCSWINSZ, &(struct winsize){.ws_row = 50, .ws_col = 160});
    return true;
}

static sc_status open_stream(stream *s, const char *log_path, sc_error *err) {
    s->log = open(log_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (s->log < 0)
        return sc_fail_errno(err, "cannot write %s", log_path);
    if (open_terminal(s))
        return SC_OK;
    int ends[2];
    if (!sc_file_pipe(ends))
        return sc_fail_errno(err, "cannot make a pipe for the command's output");
    s->from = ends[0];
    s->command_end = ends[1];
    return SC_OK;
}

sc_status sc_pump_open(sc_pump **out, sc_launch *launch, int command_fds[2], sc_error *err) {
    static const char *const logs[] = {"stdout.log", "stderr.log"};
    sc_pump *pump = *out = SC_NEW(launch->arena, sc_pump);
    pump->launch = launch;
    pthread_mutex_init(&pump->lock, NULL);
    for (size_t i = 0; i < 2; i++)
        pump->streams[i].from = pump->streams[i].command_end = pump->streams[i].log = -1;
    sc_status status = SC_OK;
    for (size_t i = 0; i < 2 && status == SC_OK; i++) {
        status = open_stream(&pump->streams[i], sc_path_join(launch->arena, launch->spec.folder, logs[i]), err);
        command_fds[i] = pump->streams[i].command_end;
    }
    return status;
}

static void write_window(sc_pump *pump, int64_t after_step, bool is_end) {
    sc_window_record record = {.after_step = after_step, .is_end = is_end};
    sc_writer_append(&pump->launch->writer, SC_RECORD_WINDOW, &record, sizeof record, NULL, 0);
}

static void count_loss(sc_pump *pump, const sc_logged_loss_record *loss) {
    const sc_window *window = &pump->launch->spec.window;
    sc_logged_window logged = {.total_steps = loss->step};
    sc_writer_append(&pump->launch->writer, SC_RECORD_LOGGED_LOSS, loss, sizeof *loss, NULL, 0);
    if (pump->window_start.step) {
        logged.steps = loss->step - pump->window_start.step;
        logged.active_ns = loss->at_ns - pump->window_start.at_ns;
        pump->lines_in_window++;
        bool enough_lines = pump->lines_in_window >= FEWEST_LOGGED_LINES || pump->lines_in_window >= window->steps;
        logged.done =
            enough_lines && logged.steps >= window->steps && logged.active_ns >= sc_nanoseconds(window->seconds);
    } else if (loss->step >= window->warmup_steps) {
        pump->window_start = *loss;
        write_window(pump, loss->step, false);
    }
    if (logged.done)
        write_window(pump, loss->step, true);
    pthread_mutex_lock(&pump->lock);
    pump->logged = logged;
    pthread_mutex_unlock(&pump->lock);
    if (logged.done)
        sc_control_signal(&pump->launch->control->events);
}

/* The first loss is the sign that training has begun, for the overlay and for the samplers. */
static void on_first_loss(sc_pump *pump) {
    sc_control_mark_started(pump->launch->control);
    pump->launch->control->sample_everyone = !pump->launch->control->expects_steps;
}

static void end_line(sc_pump *pump, stream *s, int64_t at_ns) {
    s->line[s->line_length] = '\0';
    s->line_length = 0;
    sc_log_strip_escapes(s->line);
    sc_logged_loss_record losses[2];
    size_t keys_before = pump->follower.keys, count = sc_log_follow(&pump->follower, s->line, at_ns, losses);
    if (!keys_before && pump->follower.keys)
        on_first_loss(pump);
    for (size_t i = 0; i < count && !pump->logged.done; i++)
        count_loss(pump, &losses[i]);
}

static void follow(sc_pump *pump, stream *s, const char *bytes, size_t length) {
    int64_t now_ns = sc_clock_ns();
    for (size_t i = 0; i < length && !pump->launch->control->trainers && !pump->logged.done; i++) {
        if (bytes[i] == '\n' || bytes[i] == '\r')
            end_line(pump, s, now_ns);
        else if (s->line_length + 1 < sizeof s->line && bytes[i])
            s->line[s->line_length++] = bytes[i];
    }
}

static void drain(sc_pump *pump, stream *s) {
    char chunk[16384];
    ssize_t got = read(s->from, chunk, sizeof chunk);
    if (got <= 0) {
        if (got == 0 || errno != EINTR) {
            follow(pump, s, "\n", 1);
            close_fd(&s->from);
        }
        return;
    }
    /* A full disk, or an endless log, must not hold up the command. */
    if (s->logged_bytes < LARGEST_LOG_BYTES && sc_file_write_all(s->log, chunk, (size_t)got))
        s->logged_bytes += (size_t)got;
    const sc_observer *observer = pump->launch->spec.observer;
    if (pump->launch->spec.echo && observer && observer->output)
        observer->output(observer->context, s != pump->streams, chunk, (size_t)got);
    follow(pump, s, chunk, (size_t)got);
}

static void *run_pump(void *argument) {
    sc_pump *pump = argument;
    for (int64_t next_reading_ns = 0;;) {
        bool stopping = pump->stopping;
        struct pollfd watched[] = {{pump->streams[0].from, POLLIN, 0}, {pump->streams[1].from, POLLIN, 0}};
        if (poll(watched, 2, stopping ? 0 : READING_PERIOD_MS / 5) == 0 && stopping)
            return NULL;
        for (size_t i = 0; i < 2; i++)
            if (watched[i].revents)
                drain(pump, &pump->streams[i]);
        if (!stopping && !pump->launch->spec.preload && sc_clock_ns() >= next_reading_ns) {
            sc_telemetry_read(pump->launch->telemetry, pump->root, false);
            next_reading_ns = sc_clock_ns() + READING_PERIOD_MS * 1000000;
        }
    }
}

sc_status sc_pump_start(sc_pump *pump, pid_t root, sc_error *err) {
    pump->root = root;
    for (size_t i = 0; i < 2; i++)
        close_fd(&pump->streams[i].command_end);
    errno = sc_thread_start(&pump->thread, run_pump, pump);
    pump->running = errno == 0;
    return pump->running ? SC_OK : sc_fail_errno(err, "cannot start a thread for the command's output");
}

sc_logged_window sc_pump_logged_window(sc_pump *pump) {
    pthread_mutex_lock(&pump->lock);
    sc_logged_window logged = pump->logged;
    pthread_mutex_unlock(&pump->lock);
    return logged;
}

void sc_pump_stop(sc_pump *pump) {
    if (!pump)
        return;
    pump->stopping = true;
    if (pump->running)
        pthread_join(pump->thread, NULL);
    pump->running = false;
    for (size_t i = 0; i < 2; i++) {
        close_fd(&pump->streams[i].from);
        close_fd(&pump->streams[i].command_end);
        close_fd(&pump->streams[i].log);
    }
    sc_writer_close(&pump->launch->writer);
}
