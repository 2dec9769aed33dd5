/* Appends to this process's step graph. Callers hold the recorder's lock. A failure costs only the graph. */
#ifndef SC_RECORDER_GRAPH_WRITER_H
#define SC_RECORDER_GRAPH_WRITER_H

#include <stdbool.h>
#include <stddef.h>

#include "capture/graph_format.h"

void sc_graph_writer_open(uint32_t flags);

/* False before it is opened, after a failure, and in a forked child. Writing then does nothing. */
bool sc_graph_writer_is_open(void);

void sc_graph_write(sc_graph_type type, const void *fixed, size_t fixed_bytes, const void *tail, size_t tail_bytes);

/* The tail is one text, or two unless `second` is NULL. */
void sc_graph_write_texts(sc_graph_type type, const void *fixed, size_t fixed_bytes, const char *first,
                          const char *second);

/* Notes why, and closes it. */
void sc_graph_writer_fail(const char *why);

void sc_graph_writer_close(void);

/* Fills in an event's phase and gap. The time from here to the next `sc_graph_clock_resume` is the logger's own. */
void sc_graph_clock_pause(sc_graph_event_record *event);
void sc_graph_clock_resume(void);

/* The time in backward passes since the clock was last resumed. */
int64_t sc_graph_clock_backward_ns(void);

/* Marks a step's edge, and returns whether another step is worth its time. */
bool sc_graph_writer_step(void);

#endif
