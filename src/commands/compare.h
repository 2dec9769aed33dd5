/* What `fix` shares with `compare`. */
#ifndef SC_COMMANDS_COMPARE_H
#define SC_COMMANDS_COMPARE_H

#include "commands/command.h"

/* repeats, warmup_runs, seed, loss_tol, min_effect, order_seed and protocol. */
extern const sc_option sc_comparison_options[];

#endif
