/* Text from outside, made safe to show. */
#ifndef SC_DOCUMENT_PRINTABLE_H
#define SC_DOCUMENT_PRINTABLE_H

#include "base/text.h"

/* Valid UTF-8 that cannot steer a terminal or reorder its neighbours: colour and cursor sequences are dropped, and
 * other control characters become U+FFFD. Tabs stay, and every kind of line end becomes "\n". NULL gives "". */
const char *sc_printable_lines(sc_arena *arena, const char *text);

/* The same, with a space for each tab and line end. */
const char *sc_printable(sc_arena *arena, const char *text);

/* The terminal columns that printable text takes. East Asian characters and emoji take two. */
size_t sc_printable_width(const char *text, size_t length);

/* The longest start of printable text that fits in `columns`, ending in "..." if it was cut. */
const char *sc_printable_fit(sc_arena *arena, const char *text, size_t columns);

/* The length of the `code span` that starts at `at`, with both backticks, or 0 if none starts there. */
size_t sc_code_span_length(const char *at);

#endif
