/* The scale along one side of a picture. */
#ifndef SC_DOCUMENT_HTML_AXIS_H
#define SC_DOCUMENT_HTML_AXIS_H

#include "base/text.h"

typedef struct {
    double low, high; /* logarithms, on a logarithmic axis */
    bool logarithmic;
    sc_doubles ticks; /* round values, ascending */
    double tick_gap;
} sc_axis;

/* Covers `low` to `high`, which are finite and may be equal. With `whole`, ticks are integers. */
sc_axis sc_axis_linear(sc_arena *arena, double low, double high, bool whole);

/* Both are positive and finite, and `high` is at least ten times `low`. */
sc_axis sc_axis_logarithmic(sc_arena *arena, double low, double high);

/* From 0 to 100; values beyond the ends are held there. */
double sc_axis_percent(const sc_axis *axis, double value);

/* "0.25", "400", "20k". */
const char *sc_axis_label(sc_arena *arena, const sc_axis *axis, double tick);

#endif
