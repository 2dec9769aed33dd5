/* The figures that a tracker plots beside the user's own: means over the steps since the last point. Allocates nothing.
 */
#ifndef SC_CAPTURE_CURVES_H
#define SC_CAPTURE_CURVES_H

#include "capture/reader.h"

/* Zeroed to begin. */
typedef struct {
    int64_t step, end_ns; /* of the latest */
    unsigned phases_seen; /* as bits; a phase that has never come has no curve */
    struct {
        double steps, samples, phase_ns[SC_PHASE_COUNT];
        double timed_steps, device_ns, busy_ns[SC_PHASE_COUNT];
        double alerts; /* the caller counts these */
    } since;
} sc_curves;

/* Takes any record. The first step is left out, since it holds the start-up. */
void sc_curves_add(sc_curves *curves, const sc_record *record);

double sc_curves_seconds(const sc_curves *curves);

typedef struct {
    char name[48];
    double value;
} sc_curve_point;

enum { SC_MOST_CURVES = SC_PHASE_COUNT + 7 };

/* Gives a point for each curve, and begins anew. Without a step since the last time, it gives none. */
size_t sc_curves_take(sc_curves *curves, sc_curve_point points[SC_MOST_CURVES]);

#endif
