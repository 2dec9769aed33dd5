/* The answer for a run directory of any kind. It is a pure function of the raw files. */
#ifndef SC_COMMANDS_ANSWERS_H
#define SC_COMMANDS_ANSWERS_H

#include "commands/command.h"

/* The limit of `memory profile` is the user's wish, not something that the run recorded, so it has a file of its own.
 */
SC_MUST_USE sc_status sc_answer_save_gate(sc_arena *arena, const char *folder, int64_t max_peak_bytes, sc_error *err);

/* `exit_code` is as if it had just been run. */
SC_MUST_USE sc_status sc_answer_for_run(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);

/* Writes report.md, report.json and report.html, and adds their paths to the answer. */
SC_MUST_USE sc_status sc_answer_write_reports(const char *folder, sc_answer *answer, sc_error *err);

#endif
