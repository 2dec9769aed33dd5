/* The parents that a comparison's pairs are forked from.
 *
 * Forks of one parent share its hash seed and its libraries' addresses. Both arms of a pair have the same parent, so
 * what that does to both cancels. What it does to one alone shows only from parent to parent: so there are several at a
 * time, the pairs go to them in turn, and they are replaced as often as time allows. */
#ifndef SC_COMPARE_PARENTS_H
#define SC_COMPARE_PARENTS_H

#include "compare/preload.h"
#include "launch/bounded/run.h"

enum { SC_MOST_PARENTS = 4 };

typedef struct {
    /* Set by the caller. */
    sc_arena *arena;
    sc_run_spec launch; /* the comparison's, with the first parent's seed */
    sc_preload preload;
    size_t count; /* at a time */
    int64_t deadline_ns;

    sc_arena *alive; /* NULL while there are none */
    sc_run *runs[SC_MOST_PARENTS];
    size_t started, turn;
    int64_t ready_ns, starting_ns;
} sc_parents;

/* Starts them, in place of any earlier ones. Imports that prove unsafe are dropped from `preload`. If too little is
 * left, none is `alive`, and `preload.stopped` says why. */
SC_MUST_USE sc_status sc_parents_start(sc_parents *parents, sc_error *err);

/* Whether new ones could earn back their start in `left_s`. */
bool sc_parents_could_repay(const sc_parents *parents, double left_s);

/* The same, if they would also cost little beside what these have served. */
bool sc_parents_are_due(const sc_parents *parents, double left_s);

/* The next in turn. Its number, from 1, is its own within the comparison. */
sc_run *sc_parents_next(sc_parents *parents, size_t *number);

/* May be called again. */
void sc_parents_stop(sc_parents *parents);

#endif
