/* Commands as one line and as words, by a POSIX shell's quoting rules. No shell is ever run. */
#ifndef SC_BASE_SHELL_H
#define SC_BASE_SHELL_H

#include "base/error.h"
#include "base/vector.h"

/* Expands nothing. Refuses an open quote, and unquoted operators such as `&&` or `|`, which would need a shell. */
SC_MUST_USE sc_status sc_shell_split(sc_arena *arena, const char *line, sc_strings *words, sc_error *err);

/* A form that a shell reads back as exactly `word`. */
const char *sc_shell_quote(sc_arena *arena, const char *word);

const char *sc_shell_join(sc_arena *arena, const sc_strings *words);

#endif
