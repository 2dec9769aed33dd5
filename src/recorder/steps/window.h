/* A trainer's way through a bounded run: warm-up, the measured window and, in lockstep, the holds within it. */
#ifndef SC_RECORDER_STEPS_WINDOW_H
#define SC_RECORDER_STEPS_WINDOW_H

#include "recorder/steps/settling.h"

typedef enum { SC_STAGE_WARMUP, SC_STAGE_MEASURING, SC_STAGE_TRACING, SC_STAGE_DONE } sc_window_stage;

/* Zeroed to begin. */
typedef struct {
    sc_window_stage stage;
    bool gated;
    sc_trainer_slot *slot;
    int64_t total_steps, samples, traced_steps;
    sc_look_ahead so_far;
    sc_settling settling;
} sc_window_state;

/* Whether `step`, which has not been counted yet, is the last of the warm-up, of a slice or of the window. */
bool sc_window_is_edge(const sc_window_state *window, const sc_control *control, const sc_step_record *step);

/* Counts a step and shows the launcher the new totals. */
void sc_window_count(sc_window_state *window, sc_control *control, const sc_step_record *step);

/* Whether the window, which has ended, did so before its usual steps because it had settled. */
bool sc_window_ended_early(const sc_window_state *window, const sc_control *control);

/* Returns when the launcher allows more. */
void sc_window_hold(sc_control *control);

#endif
