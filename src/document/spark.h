/* A series as one line of block characters. */
#ifndef SC_DOCUMENT_SPARK_H
#define SC_DOCUMENT_SPARK_H

#include "base/arena.h"

/* One column for each value: the lowest block at `low`, the highest at `high`, and a space where it is not finite. */
const char *sc_sparkline(sc_arena *arena, const double *values, size_t count, double low, double high);

#endif
