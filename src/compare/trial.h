/* Carries out a comparison: a warm-up run of each arm alone, and then pairs until there is an answer. */
#ifndef SC_COMPARE_TRIAL_H
#define SC_COMPARE_TRIAL_H

#include "compare/comparison.h"

typedef struct {
    sc_run_spec launch; /* what both arms share; its `folder` is the comparison's, and is made if missing */
    sc_arm_commands commands;
    sc_placed_files placed[SC_ARMS];
    sc_file_change change; /* for the record: where those came from */
    sc_comparison_settings settings;
    int64_t earlier_periods[SC_ARMS];
    sc_strings leftovers; /* what earlier runs of these commands made for real */
    bool is_repeat;       /* they have been run before, so the warm-up runs keep nothing, and seek no unknown stalls */

    /* The time budget only keeps another pair from starting, once there are two. This, on sc_clock_ns, also stops a run
     * that is under way. 0 for none. */
    int64_t deadline_ns;
    bool seeks_gain;   /* stop as soon as a gain looks unlikely, without finding out what there is instead */
    bool is_screening; /* stop at a verdict, however wide its interval */
    bool quiet;        /* no notice for each pair */

    sc_first_step_status least_first_step; /* with a worse one, no pair is run */
} sc_trial;

/* Saves the record as it grows, so that whatever stops it leaves a readable run directory. */
SC_MUST_USE sc_status sc_trial_run(sc_arena *arena, const sc_trial *trial, sc_comparison **out, sc_error *err);

#endif
