/* What `fix` shares with `compare`. */
#ifndef SC_COMMANDS_COMPARE_H
#define SC_COMMANDS_COMPARE_H

#include "commands/command.h"
#include "compare/comparison.h"

/* repeats, warmup_runs, seed, loss_tol, min_effect, order_seed and protocol. */
extern const sc_option sc_comparison_options[];

/* As sc_window_options, but a comparison fits what is left out to its budget. */
extern const sc_option sc_comparison_window_options[];

/* What those, the window's options and `time_budget` say. */
sc_comparison_settings sc_comparison_settings_read(const sc_call *call);

#endif
