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

/* run_dir, out_dir, and for tools cwd. */
extern const sc_option sc_reading_options[];

/* Fills in what the window and launch options say, and makes a new run directory of this kind as `spec->folder`. */
SC_MUST_USE sc_status sc_runs_prepare(const sc_call *call, const char *kind, sc_run_spec *spec, sc_error *err);

/* Once the run is over, the folder to answer from: its own, or with a run id the whole job's. */
const char *sc_runs_gather(const sc_call *call, const sc_run_spec *spec);

/* The run directory that sc_reading_options name. */
SC_MUST_USE sc_status sc_runs_locate(const sc_call *call, const char **folder, sc_error *err);

/* The answer for a run directory of any kind, from its raw files. `exit_code` is as if it had just been run. */
SC_MUST_USE sc_status sc_runs_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);

/* Writes report.md, report.json and report.html, and adds their paths to the answer. */
SC_MUST_USE sc_status sc_runs_write_reports(const char *folder, sc_answer *answer, sc_error *err);

/* Each kind of run makes its answer in its command's file. */
SC_MUST_USE sc_status sc_profile_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);
SC_MUST_USE sc_status sc_compare_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);
SC_MUST_USE sc_status sc_fix_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);
SC_MUST_USE sc_status sc_memory_profile_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);
SC_MUST_USE sc_status sc_record_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);
SC_MUST_USE sc_status sc_diverge_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);

#endif
