/* Slow steps need not fill the usual window. It may end once more steps would not change the answer: the step time and
 * every phase's share are known closely, nothing climbs, and nothing is known to come that the usual window would have
 * held. Every doubt is resolved by measuring on. */
#ifndef SC_RECORDER_STEPS_SETTLING_H
#define SC_RECORDER_STEPS_SETTLING_H

#include "recorder/steps/look_ahead.h"
#include "stats/slope.h"

/* What may be running up or down behind steady steps, as of a step's end. */
typedef struct {
    int64_t memory_bytes;
    int64_t workers;     /* of a loader */
    bool lives_on_stock; /* they are all busy while batches are waiting, so the queue may be draining */
} sc_reserves;

/* Zeroed to begin. */
typedef struct {
    sc_slope step_s, memory_bytes;
    struct {
        double sum, squares, by_step;
    } phase_s[SC_PHASE_COUNT];
    int64_t batches, workers;
    bool has_lived_on_stock;
} sc_settling;

/* `so_far` includes `step`. */
void sc_settling_add_step(sc_settling *settling, const sc_look_ahead *so_far, const sc_step_record *step);

/* Whether the steps are slow enough to end the window early. Only then are reserves worth reading. */
bool sc_settling_is_in_reach(const sc_look_ahead *so_far, const sc_control *control);

void sc_settling_add_reserves(sc_settling *settling, const sc_look_ahead *so_far, const sc_reserves *reserves);

/* The fewest steps, from `margin` more on, after which the window may end; 0 if it is not settled. */
int64_t sc_settling_enough_steps(const sc_settling *settling, const sc_look_ahead *so_far, const sc_control *control,
                                 int64_t margin);

#endif
