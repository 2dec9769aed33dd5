#include "launch/record/sweep.h"

#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "capture/fold.h"
#include "capture/reader.h"
#include "evidence/process/captures.h"
#include "platform/process_tree.h"

enum { MOST_ENDED_HELPERS = 64 };

/* A process's name is its id, a dash and, in hexadecimal, when it started. */
static pid_t pid_of(const sc_capture_files *capture) {
    return (pid_t)strtol(capture->name, NULL, 10);
}

static uint64_t start_of(const sc_capture_files *capture) {
    const char *dash = strchr(capture->name, '-');
    return dash ? strtoull(dash + 1, NULL, 16) : 0;
}

static int newest_first(const void *a, const void *b) {
    return SC_ORDER(start_of(b), start_of(a));
}

static bool has_ended(const sc_capture_files *capture) {
    return pid_of(capture) > 0 && !sc_process_is_alive(pid_of(capture));
}

static int64_t bytes_of(sc_arena *arena, const char *stem, const sc_capture_files *capture) {
    struct stat info;
    bool has_summary = stat(sc_format(arena, "%s" SC_SUMMARY_SUFFIX, stem), &info) == 0;
    return (int64_t)capture->segments * SC_BUDGET_SEGMENT_BYTES + (has_summary ? info.st_size : 0);
}

static void drop(sc_arena *arena, sc_control *control, const sc_capture_files *capture, int64_t bytes) {
    SC_EACH (file, &capture->files)
        unlink(sc_path_join(arena, control->captures, *file));
    control->budget.used_bytes -= bytes;
}

static int slot_of(const sc_control *control, pid_t pid) {
    for (uint32_t slot = 0; slot < control->trainers && slot < SC_MAX_TRAINERS; slot++)
        if (control->slots[slot].pid == pid)
            return (int)slot;
    return -1;
}

/* Those that nothing has followed may be the workers that the report is about to need, so they are given more room.
 * `captures` has the newest first. */
static void sweep_helpers(sc_arena *arena, sc_control *control, const sc_capture_list *captures) {
    int64_t kept = 0, kept_bytes = 0, sixteenth_bytes = control->budget.cap_bytes / 16;
    bool is_followed = false;
    SC_EACH (capture, captures) {
        bool is_over = has_ended(capture);
        is_followed = is_followed || !is_over;
        if (!is_over || slot_of(control, pid_of(capture)) >= 0)
            continue;
        int64_t bytes = bytes_of(arena, sc_path_join(arena, control->captures, capture->name), capture);
        bool must_fit = is_followed || control->budget.used_bytes > 11 * sixteenth_bytes;
        if (++kept > MOST_ENDED_HELPERS || (must_fit && kept_bytes + bytes > 2 * sixteenth_bytes))
            drop(arena, control, capture, bytes);
        else
            kept_bytes += bytes;
    }
}

static void sweep_trainer(sc_arena *arena, sc_sweeper *sweeper, const sc_capture_files *capture) {
    sc_control *control = sweeper->control;
    int slot = slot_of(control, pid_of(capture));
    if (slot < 0 || !has_ended(capture))
        return;
    uint32_t *trainers_at_end = &sweeper->trainers_at_end[slot];
    *trainers_at_end = *trainers_at_end ? *trainers_at_end : control->trainers;
    int64_t eighths_used = control->budget.used_bytes / (control->budget.cap_bytes / 8), summary_bytes;
    if (control->trainers == *trainers_at_end || eighths_used < 4)
        return;
    const char *stem = sc_path_join(arena, control->captures, capture->name);
    int64_t bytes = bytes_of(arena, stem, capture);
    if (capture->segments && sc_fold(stem, (uint32_t)capture->end, &summary_bytes) == 0) {
        control->budget.used_bytes += summary_bytes - bytes;
    } else if (!capture->segments && eighths_used >= 6) {
        drop(arena, control, capture, bytes);
        sweeper->dropped_trainers++;
    }
}

void sc_sweeper_sweep(sc_sweeper *sweeper) {
    sc_arena *arena = sc_arena_new();
    sc_capture_list captures = sc_captures_list(arena, sweeper->control->captures);
    SC_SORT(&captures, newest_first);
    sweep_helpers(arena, sweeper->control, &captures);
    for (size_t i = captures.count; i--;)
        sweep_trainer(arena, sweeper, &captures.items[i]);
    sc_arena_free(arena);
}

void sc_sweeper_finish(const sc_sweeper *sweeper) {
    sc_arena *arena = sc_arena_new();
    const char *folder = sweeper->control->captures;
    sc_capture_list captures = sc_captures_list(arena, folder);
    SC_EACH (capture, &captures) /* one that the command left running still has its last segment mapped */
        if (capture->segments && (has_ended(capture) || sc_equal(capture->name, "launcher")))
            sc_reader_trim(sc_format(arena, "%s/%s.%zu" SC_CAPTURE_SUFFIX, folder, capture->name, capture->end - 1));
    sc_arena_free(arena);
}
