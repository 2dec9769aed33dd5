/* The time in which a model plays in an environment, or generates text to be trained on. What a forward pass was for
 * shows only when an environment is stepped next, so the time since then is moved afterwards: to `data`, or to
 * `evaluation` if the play is only scored. The ledger must be up to date for each call. */
#ifndef SC_RECORDER_STEPS_ROLLOUT_H
#define SC_RECORDER_STEPS_ROLLOUT_H

#include "recorder/steps/ledger.h"

/* Zeroed to begin. */
typedef struct {
    bool is_open;
    int64_t start_ns[SC_PHASE_COUNT]; /* the ledger's totals, from which on nothing has been moved */
    atomic_bool gathers, scores;      /* what is known to be going on; the sampler reads them */
} sc_rollout;

/* A forward pass begins, which may prove to choose an action. */
void sc_rollout_open(sc_rollout *rollout, const sc_ledger *ledger);

/* All since then was acting, and the play goes on. */
void sc_rollout_acted(sc_rollout *rollout, sc_ledger *ledger, bool is_scored);

/* All since sc_rollout_acted was an environment's call, which made this many steps. */
void sc_rollout_stepped(sc_rollout *rollout, sc_ledger *ledger, int64_t steps);

/* The loop turns to something else. Returns whether a play was going on, which then includes the time up to now. */
bool sc_rollout_close(sc_rollout *rollout, sc_ledger *ledger);

#endif
