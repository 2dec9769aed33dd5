/* How step time and memory moved during a run: from its steps or, once they have been folded, from its history. */
#ifndef SC_EVIDENCE_STEPS_TREND_H
#define SC_EVIDENCE_STEPS_TREND_H

#include "evidence/evidence.h"

enum { SC_MOST_TREND_PARTS = 5, SC_FEWEST_TREND_STEPS = 20 };

/* The usual step in equal parts of a run. */
typedef struct {
    size_t parts;                                            /* 0 if there are too few steps to say */
    double usual_s[SC_MOST_TREND_PARTS][SC_PHASE_COUNT + 1]; /* by phase, and then the whole step */
    double part_steps, seconds;
    int64_t last_part_ns; /* samples from then on are of the last part */
} sc_trend;

/* A window has fifths. A long run has quarters, since the machine's own speed wanders more over it. */
sc_trend sc_trend_of(const sc_evidence *evidence);

/* In quarters, without stalls, validation and checkpoints. */
sc_trend sc_trend_of_history(const sc_history *history);

typedef struct {
    double bytes, steps;
} sc_growth;

/* Of the whole process tree, if it was steady. Without `whole_run`, only over the steps that have not been folded. */
sc_growth sc_trend_resident_growth(const sc_evidence *evidence, bool whole_run);

#endif
