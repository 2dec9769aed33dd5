#include "commands/runs.h"

#include <math.h>

#include "base/fields.h"
#include "base/text.h"
#include "commands/answers.h"
#include "commands/options.h"
#include "evidence/earlier.h"
#include "report/files.h"
#include "run/folder.h"
#include "run/job_folder.h"

const sc_option sc_window_options[] = {
    {"warmup_steps", SC_OPTION_INTEGER, "Steps to run before the measured ones; at least 1.", "N", "5"},
    {"steps", SC_OPTION_INTEGER,
     "The fewest steps to measure; by default 50, or down to 10 if they are slow and steady.", "N", .minimum = 1},
    {"seconds", SC_OPTION_NUMBER, "The fewest seconds to measure. Both minimums must be met.", "T", "2"},
    {0},
};

const sc_option sc_launch_options[] = {
    {"timeout", SC_OPTION_NUMBER, "Stop a run of the command after this many seconds.", "T", "600", .minimum = 0.001},
    SC_CWD_OPTION,
    SC_OUT_OPTION,
    SC_LABEL_OPTION,
    {"echo", SC_OPTION_FLAG, "Show the command's output on stderr.", .traits = SC_OPTION_CLI_ONLY},
    {"allow_writes", SC_OPTION_FLAG,
     "Let the command change existing files. A short run may then overwrite a real checkpoint."},
    {0},
};

const sc_option sc_job_options[] = {
    {"run_id", SC_OPTION_STRING,
     "For a job on several nodes: give the same ID on every node, and a new one for each launch. The nodes' runs are "
     "merged.",
     "ID"},
    {0},
};

const sc_option sc_reading_options[] = {
    {"run_dir", SC_OPTION_STRING, "A run directory; by default, the newest.", "RUN", .traits = SC_OPTION_POSITIONAL},
    SC_OUT_OPTION,
    {0},
};

/* Read from whichever of these options a command has. */
static const sc_field spec_fields[] = {
    {SC_FIELD(sc_run_spec, command)},
    {SC_FIELD(sc_run_spec, cwd)},
    {SC_FIELD(sc_run_spec, label)},
    {SC_FIELD(sc_run_spec, run_id)},
    {SC_FIELD(sc_run_spec, echo)},
    {SC_FIELD(sc_run_spec, allow_writes)},
    {SC_FIELD_AS("warmup_steps", sc_run_spec, window.warmup_steps)},
    {SC_FIELD_AS("steps", sc_run_spec, window.steps)},
    {SC_FIELD_AS("seconds", sc_run_spec, window.seconds), SC_OR(0)},
    {SC_FIELD_AS("timeout", sc_run_spec, timeout_s), SC_OR(0)},
    {0},
};

static const char *unless_empty(const char *text, const char *fallback) {
    return text && *text ? text : fallback;
}

const char *sc_runs_out_folder(const sc_call *call) {
    return unless_empty(sc_call_text(call, "out_dir"), SC_USUAL_OUT);
}

sc_status sc_runs_begin(const sc_call *call, sc_run_kind kind, sc_run_spec *spec, sc_error *err) {
    sc_arena *arena = call->arena;
    sc_fields_read(arena, spec_fields, call->arguments, spec);
    const char *cwd = unless_empty(spec->cwd, "."), *out = sc_runs_out_folder(call);
    if (!sc_file_is_folder(cwd))
        return sc_fail(err, SC_ERR_USAGE, "cannot run in %s: no such folder", cwd);
    spec->cwd = sc_path_absolute(arena, cwd);
    spec->kind = kind;
    spec->label = unless_empty(spec->label, NULL);
    spec->window.warmup_steps = spec->window.warmup_steps > 1 ? spec->window.warmup_steps : 1;
    spec->observer = call->observer;
    sc_status status = spec->run_id ? sc_job_folder_join(arena, out, spec->run_id, &spec->folder, err)
                                    : sc_run_folder_create(arena, out, kind, spec->label, &spec->folder, err);
    if (status == SC_OK)
        sc_run_folder_ignore_in_git(arena, out);
    return status;
}

double sc_runs_look_ahead_s(const sc_call *call, double most_s) {
    return sc_json_number(call->arguments, "look_ahead",
                          fmin(10 * sc_json_number(call->arguments, "seconds", 0), most_s));
}

int64_t sc_runs_earlier_period(const sc_call *call, const sc_run_spec *spec, const sc_strings *command) {
    return sc_earlier_period(sc_runs_out_folder(call), spec->cwd, command);
}

sc_status sc_runs_answer(const sc_call *call, sc_run_spec *spec, sc_status ran, sc_answer *answer, sc_error *err) {
    if (ran == SC_ERR_USAGE)
        sc_file_remove_tree(spec->folder);
    if (ran != SC_OK)
        return ran;
    if (spec->run_id)
        spec->folder = sc_job_folder_gather(call->arena, spec->folder, call->observer);
    return sc_answer_for_run(call->arena, spec->folder, answer, err);
}

void sc_runs_report(const sc_call *call, const char *folder, sc_answer *answer) {
    sc_error why;
    if (sc_report_write_files(answer->result, folder, &why) != SC_OK)
        sc_observer_notice(call->observer, sc_format(call->arena, "%s; `stepscope report` tries again.", why.message));
}

sc_status sc_runs_end(const sc_call *call, sc_run_spec *spec, sc_status ran, sc_answer *answer, sc_error *err) {
    sc_status status = sc_runs_answer(call, spec, ran, answer, err);
    if (status == SC_OK)
        sc_runs_report(call, spec->folder, answer);
    return status;
}

sc_status sc_runs_locate(const sc_call *call, const char **folder, sc_error *err) {
    sc_arena *arena = call->arena;
    const char *name = unless_empty(sc_call_text(call, "run_dir"), NULL), *out = sc_runs_out_folder(call);
    if (!name) {
        *folder = sc_run_folder_newest(arena, out, SC_KIND_UNKNOWN);
        return *folder
                   ? SC_OK
                   : sc_fail(err, SC_ERR_INPUT,
                             "there is no run in %s; make one with `stepscope profile -- CMD`, or name its directory",
                             out);
    }
    /* It is a path, or else a name in `out`, so it has to arrive as it was given. */
    const char *path = sc_path_join(arena, sc_path_absolute(arena, sc_json_string(call->arguments, "cwd", ".")), name);
    const char *in_out = sc_path_join(arena, out, name);
    *folder = sc_path_absolute(arena, !sc_file_exists(path) && sc_file_exists(in_out) ? in_out : path);
    return SC_OK;
}
