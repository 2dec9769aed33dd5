#include "launch/record/tensorboard.h"

#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "evidence/process/captures.h"
#include "launch/record/events.h"
#include "run/folder.h"

#define ALERT_TAG "stepscope/alert_messages"

/* A point stands for a hundredth of the steps so far, and for at most this long. */
enum { POINTS_IN_VIEW = 100, LONGEST_POINT_S = 30 };

typedef struct {
    const char *name;
    size_t segment, offset;
    int64_t rank;
    sc_curves curves;
} followed;

struct sc_tensorboard {
    sc_arena *arena; /* its own, since it is used from another thread than the launcher's */
    const char *folder, *path;
    SC_VECTOR(followed) trainers;
    int64_t latest_step;
    bool has_failed;
};

typedef struct {
    sc_tensorboard *board;
    const sc_launch *launch;
    sc_text events;
} update;

static void release(void *arena) {
    sc_arena_free(arena);
}

sc_status sc_tensorboard_new(sc_arena *arena, const char *folder, sc_tensorboard **out, sc_error *err) {
    folder = sc_path_absolute(arena, folder);
    const char *nearest = folder;
    while (!sc_file_exists(nearest) && strlen(nearest) > 1)
        nearest = sc_path_parent(arena, nearest);
    if (!sc_file_is_folder(nearest) || access(nearest, W_OK | X_OK) != 0)
        return sc_fail(err, SC_ERR_USAGE, "--tensorboard needs a folder that can be written to, and %s is not one",
                       nearest);
    const char *name = sc_format(arena, "events.out.tfevents.%lld.%s.%ld.stepscope", (long long)time(NULL),
                                 sc_run_folder_host(arena), (long)getpid());
    *out = SC_NEW(arena, sc_tensorboard);
    **out = (sc_tensorboard){sc_arena_new(), folder, sc_path_join(arena, folder, name)};
    sc_arena_defer(arena, release, (*out)->arena);
    return SC_OK;
}

static double unix_s(const update *u, int64_t at_ns) {
    const sc_manifest *manifest = &u->launch->manifest;
    return sc_seconds(manifest->started_unix_ns) + sc_seconds(at_ns) - sc_seconds(manifest->launched_ns);
}

static void add_point(update *u, followed *trainer) {
    sc_curve_point points[SC_MOST_CURVES];
    size_t count = sc_curves_take(&trainer->curves, points);
    sc_events_add_scalars(&u->events, unix_s(u, trainer->curves.end_ns), trainer->curves.step, points,
                          trainer->rank ? 0 : count);
}

static void take_fact(update *u, followed *trainer, const sc_record *record) {
    sc_arena *arena = u->events.arena;
    sc_fact_record fixed;
    sc_bytes text = sc_record_take(record, &fixed, sizeof fixed);
    yyjson_val *fact;
    if (sc_json_parse(arena, text.bytes, text.length, "", &fact, NULL) != SC_OK)
        return;
    const char *topic = sc_json_string(fact, "topic", "");
    if (sc_equal(topic, "python"))
        trainer->rank = strtoll(sc_json_string(fact, "rank", "0"), NULL, 10);
    else if (sc_equal(topic, "job"))
        trainer->rank = sc_json_int(fact, "rank", 0);
    if (!sc_equal(topic, "alert"))
        return;
    const char *message = sc_json_string(fact, "message", "");
    trainer->curves.since.alerts++;
    sc_events_add_text(&u->events, unix_s(u, fixed.at_ns), trainer->curves.step, ALERT_TAG,
                       trainer->rank ? sc_format(arena, "Rank %lld: %s", (long long)trainer->rank, message) : message);
}

/* A process's rank may be known only just after its first step, which has no point. */
static void take_record(update *u, followed *trainer, const sc_record *record) {
    sc_curves *curves = &trainer->curves;
    if (record->type == SC_RECORD_FACT)
        take_fact(u, trainer, record);
    /* What follows a step belongs to it, so a point waits for the next. */
    if (record->type == SC_RECORD_STEP &&
        (curves->since.steps * POINTS_IN_VIEW >= (double)curves->step || sc_curves_seconds(curves) >= LONGEST_POINT_S))
        add_point(u, trainer);
    sc_curves_add(curves, record);
    u->board->latest_step = curves->step > u->board->latest_step ? curves->step : u->board->latest_step;
}

/* A segment that has been folded meanwhile leaves a gap. */
static void catch_up(update *u, followed *trainer, size_t end) {
    for (; trainer->segment < end; trainer->segment++, trainer->offset = 0) {
        sc_arena *scratch = sc_arena_new();
        const char *path = sc_format(scratch, "%s/%s.%zu" SC_CAPTURE_SUFFIX, u->launch->control->captures,
                                     trainer->name, trainer->segment);
        sc_reader reader;
        if (sc_reader_open_file(scratch, &reader, path, NULL) == SC_OK && trainer->offset <= reader.content.length) {
            reader.offset = trainer->offset ? trainer->offset : reader.offset;
            for (sc_record record; sc_reader_next(&reader, &record);)
                take_record(u, trainer, &record);
            trainer->offset = reader.offset;
        }
        sc_arena_free(scratch);
        if (trainer->segment + 1 == end)
            return;
    }
}

/* NULL unless it is a trainer's. Its name begins with its process id. */
static followed *follow(update *u, const char *name) {
    sc_tensorboard *board = u->board;
    const sc_control *control = u->launch->control;
    SC_EACH (trainer, &board->trainers)
        if (sc_equal(trainer->name, name))
            return trainer;
    for (uint32_t slot = 0; slot < control->trainers && slot < SC_MAX_TRAINERS; slot++) {
        if (!control->slots[slot].pid || control->slots[slot].pid != strtol(name, NULL, 10))
            continue;
        followed *added = SC_PUSH(board->arena, &board->trainers);
        *added = (followed){sc_copy(board->arena, name)};
        return added;
    }
    return NULL;
}

static sc_status append(const update *u, sc_error *err) {
    const sc_tensorboard *board = u->board;
    sc_text header = {u->events.arena};
    if (!sc_file_exists(board->path))
        sc_events_add_header(&header, unix_s(u, sc_clock_ns()));
    sc_status status = sc_file_make_folders(board->folder, err);
    if (status != SC_OK)
        return status;
    int fd = open(board->path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (fd < 0 || !sc_file_write_all(fd, header.bytes, header.length) ||
        !sc_file_write_all(fd, u->events.bytes, u->events.length))
        status = sc_fail_errno(err, "cannot write %s", board->path);
    if (fd >= 0)
        close(fd);
    return status;
}

void sc_tensorboard_update(sc_tensorboard *board, const sc_launch *launch, const char *alert, bool is_last) {
    if (board->has_failed)
        return;
    sc_arena *arena = sc_arena_new();
    update u = {board, launch, {arena}};
    sc_capture_list captures = sc_captures_list(arena, launch->control->captures);
    SC_EACH (capture, &captures) {
        followed *trainer = follow(&u, capture->name);
        if (trainer)
            catch_up(&u, trainer, capture->end);
    }
    SC_EACH (trainer, &board->trainers)
        if (is_last || alert || sc_seconds(sc_clock_ns() - trainer->curves.end_ns) > 1)
            add_point(&u, trainer);
    if (alert)
        sc_events_add_text(&u.events, unix_s(&u, sc_clock_ns()), board->latest_step, ALERT_TAG, alert);
    sc_error err;
    board->has_failed = u.events.length && append(&u, &err) != SC_OK;
    if (board->has_failed)
        sc_observer_alert(
            launch->spec.observer,
            sc_format(arena, "stepscope: %s; TensorBoard gets no more, and training goes on.", err.message));
    sc_arena_free(arena);
}
