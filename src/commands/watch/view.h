/* One picture of a recording, as lines of text. */
#ifndef SC_COMMANDS_WATCH_VIEW_H
#define SC_COMMANDS_WATCH_VIEW_H

#include "findings/diagnosis.h"

typedef struct {
    size_t columns, rows; /* at least 1 each */
    bool colour;
} sc_view_size;

/* No line is wider than `columns`, and there are at most `rows` of them. The evidence and the positions may be newer
 * than the rest of `run`, and than the diagnosis. */
sc_strings sc_watch_view(sc_arena *arena, const sc_whole_run *run, const sc_diagnosis *diagnosis, sc_view_size size);

/* The same in one plain line, for a log. */
const char *sc_watch_line(sc_arena *arena, const sc_whole_run *run, const sc_diagnosis *diagnosis);

#endif
