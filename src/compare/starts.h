/* Decides whether a comparison's pairs are forked or started afresh, and keeps its record's `start` up to date. */
#ifndef SC_COMPARE_STARTS_H
#define SC_COMPARE_STARTS_H

#include "compare/comparison.h"
#include "compare/parents.h"

typedef struct {
    /* Set by the caller. */
    sc_arena *arena;
    sc_comparison *comparison;
    const sc_placed_files *placed; /* of each arm */
    const sc_observer *observer;
    int64_t deadline_ns; /* 0 for none */

    sc_import_list lists[SC_ARMS];
    sc_parents parents;
    bool wants_more;
    bool is_proven; /* a forked pair has done as the warm-up runs did */
} sc_starts;

/* Takes a warm-up run's list out of its folder. */
void sc_starts_read_imports(sc_starts *starts, sc_arm arm, const char *folder);

/* After the warm-up runs: starts the parents, unless that is not safe. `launch` is what their runs share. */
SC_MUST_USE sc_status sc_starts_choose(sc_starts *starts, const sc_run_spec *launch, const sc_scout scouts[SC_ARMS],
                                       sc_error *err);

/* About how long an arm now takes to reach its first step. */
double sc_starts_seconds(const sc_starts *starts, const sc_scout scouts[SC_ARMS]);

/* Whether the next pair is forked, and has yet to show that a fork does as a fresh start does. */
bool sc_starts_are_on_trial(const sc_starts *starts);

/* Ends that trial, by the losses of a usable pair with the warm-up runs' seed. */
void sc_starts_judge_fork(sc_starts *starts, const sc_pair *pair);

/* For an answer that a few parents could have given by their luck. Returns whether more will be heard, as they are if
 * there is time. */
bool sc_starts_seek_more_parents(sc_starts *starts, double left_s);

/* Replaces the parents, if they are due. */
SC_MUST_USE sc_status sc_starts_renew(sc_starts *starts, double left_s, sc_error *err);

/* For all further pairs. Does nothing if they are fresh already. */
void sc_starts_go_fresh(sc_starts *starts, const char *reason);

#endif
