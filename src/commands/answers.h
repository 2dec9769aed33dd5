/* The answer for a run directory of any kind. It is a pure function of the raw files. */
#ifndef SC_COMMANDS_ANSWERS_H
#define SC_COMMANDS_ANSWERS_H

#include "commands/command.h"
#include "findings/memory/diagnosis.h"

/* The bounds of `memory profile` are the user's wish, and no part of the recording, so they have their own file. */
SC_MUST_USE sc_status sc_answer_save_gate(sc_arena *arena, const char *folder, sc_memory_bounds bounds, sc_error *err);

/* So are those of `check`. */
typedef struct {
    sc_strings ignored;
    bool requires_clean;
} sc_check_gate;

SC_MUST_USE sc_status sc_answer_save_check_gate(sc_arena *arena, const char *folder, const sc_check_gate *gate,
                                                sc_error *err);

/* `exit_code` is as if it had just been run. */
SC_MUST_USE sc_status sc_answer_for_run(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err);

#endif
