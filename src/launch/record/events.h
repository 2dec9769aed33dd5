/* TensorBoard's event files: protocol buffers, each framed by its length and two checksums. */
#ifndef SC_LAUNCH_RECORD_EVENTS_H
#define SC_LAUNCH_RECORD_EVENTS_H

#include "base/text.h"
#include "capture/curves.h"

/* Each adds one event to the bytes of a file. The first must open it. */
void sc_events_add_header(sc_text *file, double unix_s);
void sc_events_add_scalars(sc_text *file, double unix_s, int64_t step, const sc_curve_point *points, size_t count);
void sc_events_add_text(sc_text *file, double unix_s, int64_t step, const char *tag, const char *text);

#endif
