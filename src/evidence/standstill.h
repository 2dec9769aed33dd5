/* Whether a job has stopped moving, and what each rank then waits for. The same for a recording and from outside. */
#ifndef SC_EVIDENCE_STANDSTILL_H
#define SC_EVIDENCE_STANDSTILL_H

#include "document/finding.h"
#include "evidence/evidence.h"

typedef enum {
    SC_WAIT_OWN_LINE, /* for nothing that the rest of the job is known to hold up */
    SC_WAIT_WORKERS,
    SC_WAIT_COLLECTIVE,
    SC_WAIT_DEVICE, /* which may itself be in a collective */
    SC_WAIT_ENDED,
    SC_WAIT_UNSEEN, /* there are no samples of it */
} sc_wait;

typedef struct sc_stand {
    const sc_process *process; /* NULL for a rank that had ended before it could be seen */
    int rank;
    uint32_t frame;
    sc_wait wait;
    const char *collective;        /* for a sentence */
    const struct sc_stand *worker; /* one of its own that is stuck in a batch; may be NULL */
    bool is_running;
    bool is_routine; /* the call is a part of every step, and not one that the script added */
    char state;      /* as in ps; 0 in a recording */
    bool has_place;
    sc_place place;
} sc_stand;

typedef struct {
    bool is_stuck;
    double seconds; /* for which no rank has moved, as far as was seen; a job that is not stuck may have some too */
    SC_VECTOR(sc_stand) ranks;
    int64_t absent_ranks; /* of the job, on other machines */
} sc_standstill;

sc_standstill sc_standstill_find(const sc_evidence *evidence);

/* A recording is not stuck until it has gone this long without a step. */
double sc_standstill_patience_s(double longest_step_s);

/* Whether two ranks have the same stack. */
bool sc_stacks_are_same(const sc_process *a, uint32_t a_frame, const sc_process *b, uint32_t b_frame);

#endif
