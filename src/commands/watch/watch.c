/* Reading a whole recording and running the rules can take a good part of a second, so that is done only as often as
 * keeps it to a fiftieth of one processor. In between, a refresh reads just what the trainers have added. */
#include <unistd.h>

#include "base/clock.h"
#include "base/text.h"
#include "commands/runs.h"
#include "commands/watch/screen.h"
#include "evidence/load.h"
#include "evidence/process/files.h"
#include "launch/provenance.h"
#include "run/folder.h"

enum { REST_FACTOR = 50, MOST_NEW_SEGMENTS = 8, FINAL_ROWS = 40, SETTLING_NS = 100000000, SETTLING_TRIES = 20 };

typedef struct {
    const char *folder;
    sc_arena *arena; /* of everything below */
    sc_evidence *evidence;
    sc_whole_run run; /* a copy of the diagnosis's, which a refresh brings up to date */
    const sc_diagnosis *diagnosis;
    int64_t stale_at_ns;
} follower;

static void release(void *f) {
    sc_arena_free(((follower *)f)->arena);
}

static sc_status load(follower *f, sc_error *err) {
    int64_t began_ns = sc_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID);
    sc_arena_free(f->arena);
    f->arena = sc_arena_new();
    sc_status status = sc_evidence_load(f->arena, f->folder, &f->evidence, err);
    if (status != SC_OK)
        return status;
    sc_provenance_quote_unfinished(f->evidence);
    f->diagnosis = sc_diagnose(f->evidence);
    f->run = *f->diagnosis->run;
    f->stale_at_ns = sc_clock_ns() + REST_FACTOR * (sc_clock_read_ns(CLOCK_PROCESS_CPUTIME_ID) - began_ns);
    return SC_OK;
}

static bool catch_up(follower *f) {
    sc_evidence *evidence = f->evidence;
    bool is_current = sc_process_catch_up(f->arena, sc_evidence_launcher(evidence), MOST_NEW_SEGMENTS);
    bool has_new_lines = false;
    SC_EACH (position, &f->run.positions) {
        size_t frames = position->process->frames.count;
        is_current = is_current && sc_process_catch_up(f->arena, (sc_process *)position->process, MOST_NEW_SEGMENTS);
        has_new_lines = has_new_lines || position->process->frames.count != frames;
    }
    if (!is_current)
        return false;
    if (has_new_lines)
        sc_provenance_quote_unfinished(evidence);
    f->run.positions = sc_positions_find(evidence);
    f->run.wall_s = sc_seconds(sc_evidence_latest_ns(evidence, 0) - evidence->run.launched_ns);
    return true;
}

static sc_status refresh(follower *f, sc_error *err) {
    bool is_fresh = sc_clock_ns() < f->stale_at_ns && sc_evidence_find_live(f->evidence);
    bool has_one_clock = f->evidence->nodes == 1; /* new records of other machines would need moving to ours */
    return is_fresh && (!has_one_clock || catch_up(f)) ? SC_OK : load(f, err);
}

static const char *picture(sc_arena *arena, const follower *f) {
    sc_view_size size = sc_screen_size();
    size.rows = size.rows > FINAL_ROWS ? size.rows : FINAL_ROWS;
    sc_strings lines = sc_watch_view(arena, &f->run, f->diagnosis, size);
    return sc_format(arena, "%s\n", sc_trim(arena, sc_strings_join(arena, &lines, "\n")));
}

static sc_status show_live(follower *f, int64_t interval_ns, sc_error *err) {
    sc_status status = SC_OK;
    sc_screen_open();
    for (bool stays = true; stays && status == SC_OK && f->evidence->is_live;) {
        sc_arena *scratch = sc_arena_new();
        sc_strings lines = sc_watch_view(scratch, &f->run, f->diagnosis, sc_screen_size());
        stays = sc_screen_draw(scratch, &lines) && sc_screen_wait(interval_ns);
        sc_arena_free(scratch);
        status = stays ? refresh(f, err) : SC_OK;
    }
    sc_screen_close();
    return status;
}

static sc_status log_live(follower *f, int64_t interval_ns, sc_error *err) {
    sc_status status = SC_OK;
    for (bool is_read = true; is_read && status == SC_OK && f->evidence->is_live;) {
        sc_arena *scratch = sc_arena_new();
        const char *line = sc_format(scratch, "%s\n", sc_watch_line(scratch, &f->run, f->diagnosis));
        is_read = sc_file_write_all(STDOUT_FILENO, line, strlen(line));
        sc_arena_free(scratch);
        sc_clock_sleep(is_read ? interval_ns : 0);
        status = refresh(f, err);
    }
    return status;
}

static sc_status locate(const sc_call *call, const char **folder, sc_error *err) {
    if (sc_call_has(call, "run_dir") && *sc_call_text(call, "run_dir")) {
        sc_manifest manifest;
        sc_status status = sc_runs_locate(call, folder, err);
        if (status != SC_OK || (status = sc_manifest_read(call->arena, *folder, &manifest, err)) != SC_OK)
            return status;
        return manifest.kind == SC_KIND_RECORD
                   ? SC_OK
                   : sc_fail(err, SC_ERR_USAGE, "%s is a `%s` run, not a recording; read it with `stepscope diagnose`",
                             *folder, manifest.kind_name);
    }
    const char *out = sc_call_text(call, "out_dir");
    /* `stepscope record ... & stepscope watch` may get here first. */
    for (int tries = 0; !(*folder = sc_run_folder_newest(call->arena, out, SC_KIND_RECORD)) && tries < SETTLING_TRIES;
         tries++)
        sc_clock_sleep(SETTLING_NS);
    return *folder ? SC_OK
                   : sc_fail(err, SC_ERR_INPUT,
                             "there is no recording in %s; start one with `stepscope record -- CMD`, or name its "
                             "directory",
                             out);
}

static sc_status run_watch(const sc_call *call, sc_answer *answer, sc_error *err) {
    follower *f = SC_NEW(call->arena, follower);
    sc_arena_defer(call->arena, release, f);
    sc_status status = locate(call, &f->folder, err);
    if (status != SC_OK || (status = load(f, err)) != SC_OK)
        return status;
    int64_t interval_ns = sc_nanoseconds(sc_call_number(call, "interval"));
    if (sc_call_flag(call, "follow"))
        status = log_live(f, interval_ns, err);
    else if (f->evidence->is_live && sc_screen_is_available() && !sc_call_flag(call, "once"))
        status = show_live(f, interval_ns, err);
    if (status == SC_OK)
        answer->text = picture(call->arena, f);
    return status;
}

static const sc_option options[] = {
    {.name = "interval",
     .type = SC_OPTION_NUMBER,
     .value = "T",
     .fallback = "1",
     .minimum = 0.05,
     .maximum = 86400,
     .help = "Seconds between refreshes."},
    {.name = "once",
     .type = SC_OPTION_FLAG,
     .help = "Print the view once and exit. This is the default for a pipe, and for a run that has ended."},
    {.name = "follow",
     .type = SC_OPTION_FLAG,
     .help = "Print one plain line at each refresh, for a log, until the run ends."},
    {0},
};

const sc_command sc_watch_command = {
    .name = "watch",
    .group = SC_GROUP_LONG_RUNS,
    .summary = "Show a recording live, in the terminal",
    .description = "Shows the throughput, step time, memory, phases, ranks, alerts and findings of a run that "
                   "`stepscope record` is recording; by default, the newest. It only reads the run's files. Press q "
                   "to leave; it also leaves when the run ends.",
    .example = "stepscope watch --interval 2",
    .options = {sc_reading_options, options},
    .run = run_watch,
    .owns_stdout = true,
};
