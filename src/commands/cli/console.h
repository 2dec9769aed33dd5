/* The terminal of a person who runs a command: its size and colours, progress on stderr, and Ctrl-C. */
#ifndef SC_COMMANDS_CLI_CONSOLE_H
#define SC_COMMANDS_CLI_CONSOLE_H

#include "base/arena.h"
#include "base/observer.h"

/* 0 if `fd` is not a terminal. */
int sc_console_columns(int fd);

/* Whether `fd` is a terminal that shows colour, and NO_COLOR does not forbid it. */
bool sc_console_has_colour(int fd);

/* Makes writing to a closed pipe an error instead of the end. Programs that we start do not inherit this. */
void sc_console_survive_broken_pipes(void);

/* From now on SIGINT, SIGTERM and SIGHUP only ask to stop. Another, over a second after the first, exits at once. */
void sc_console_catch_signals(void);

/* The signal that asked to stop, or 0. */
int sc_console_signal(void);

/* Writes to stderr. `quiet` leaves out progress and notices, but not the output that --echo asks for. */
const sc_observer *sc_console_observer(sc_arena *arena, bool quiet);

/* Erases that observer's progress line, so that something else can be printed. */
void sc_console_finish(const sc_observer *observer);

#endif
