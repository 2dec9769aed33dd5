/* A trainer's other Python threads: how long each held the GIL, at which lines, and what that cost training. */
#ifndef SC_EVIDENCE_STACKS_THREADS_H
#define SC_EVIDENCE_STACKS_THREADS_H

#include "evidence/stacks/samples.h"

/* Takes the waits for the GIL out of a rank's weighed samples, since its own lines do not answer for them, and sums
 * them in its process's `gil_share`. */
void sc_threads_separate_waits(const sc_evidence *evidence, const sc_rank *rank);

/* NULL if the process's other threads were watched; otherwise why not. */
const char *sc_threads_why_unseen(const sc_process *process);

/* One thread, or several that run the same function and whose names differ only in their numbers. */
typedef struct {
    const char *name;     /* empty if it had ended before it could be asked */
    const char *function; /* that it was started with; may be NULL */
    bool is_several;
    double held_share, lost_share; /* of the window: it had the GIL, and training waited for that */
    sc_costs lines;                /* in seconds of holding */
    const char *inside;            /* the function that most of that was in, if it has no line; may be NULL */
    bool is_seen_late;             /* its spells are so short that its lines are those at which it sleeps after them */
} sc_busy_thread;

typedef SC_VECTOR(sc_busy_thread) sc_busy_threads;

/* The most costly first. Threads that do the training's own work, as autograd's do, are left out. */
sc_busy_threads sc_threads_of(const sc_evidence *evidence, const sc_rank *rank);

#endif
