/* The terminal's alternate screen, for a view that is drawn again and again. Whatever ends or suspends it, short of
 * SIGKILL, the terminal is left as it was found. */
#ifndef SC_COMMANDS_WATCH_SCREEN_H
#define SC_COMMANDS_WATCH_SCREEN_H

#include "commands/watch/view.h"

/* Whether stdout is a terminal that can be drawn on. */
bool sc_screen_is_available(void);

/* Of stdout; where that is no terminal, COLUMNS or 100 wide, and as tall as needed. */
sc_view_size sc_screen_size(void);

void sc_screen_open(void);
void sc_screen_close(void);

/* False if the terminal is gone. */
bool sc_screen_draw(sc_arena *arena, const sc_strings *lines);

/* Returns after `timeout_ns`, or sooner if the screen needs drawing again. False if the user wants to leave. */
bool sc_screen_wait(int64_t timeout_ns);

#endif
