/* What the commands that start or read runs have in common. */
#ifndef SC_COMMANDS_RUNS_H
#define SC_COMMANDS_RUNS_H

#include "commands/command.h"
#include "launch/bounded/run.h"

/* warmup_steps, steps, seconds. */
extern const sc_option sc_window_options[];

/* timeout, cwd, out_dir, label, echo, allow_writes. */
extern const sc_option sc_launch_options[];

/* run_id. */
extern const sc_option sc_job_options[];

/* run_dir, out_dir. */
extern const sc_option sc_reading_options[];

/* A command that runs training begins, does its work in `spec->folder`, and ends with that work's status as `ran`.
 *
 * To begin fills in what `command` and the options above say, and makes a new run directory of this kind. */
SC_MUST_USE sc_status sc_runs_begin(const sc_call *call, sc_run_kind kind, sc_run_spec *spec, sc_error *err);
SC_MUST_USE sc_status sc_runs_end(const sc_call *call, sc_run_spec *spec, sc_status ran, sc_answer *answer,
                                  sc_error *err);

/* The two halves of the end, for a command that adds to its answer between them.
 *
 * SC_ERR_USAGE means that a command never started, so there is nothing to keep. With a run id, `spec->folder` becomes
 * the whole job's. Reports that cannot be written are only a notice, so that the answer is not lost to a full disk. */
SC_MUST_USE sc_status sc_runs_answer(const sc_call *call, sc_run_spec *spec, sc_status ran, sc_answer *answer,
                                     sc_error *err);
void sc_runs_report(const sc_call *call, const char *folder, sc_answer *answer);

const char *sc_runs_out_folder(const sc_call *call);

/* The run directory that sc_reading_options name. */
SC_MUST_USE sc_status sc_runs_locate(const sc_call *call, const char **folder, sc_error *err);

/* The option `look_ahead`, or else its default within `most_s`. */
double sc_runs_look_ahead_s(const sc_call *call, double most_s);

/* The period of what earlier runs of a command showed to be costly, in steps; or 0. */
int64_t sc_runs_earlier_period(const sc_call *call, const sc_run_spec *spec, const sc_strings *command);

#endif
