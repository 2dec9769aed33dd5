/* What a comparison's runs show, and what to do about it. */
#ifndef SC_COMPARE_JUDGEMENT_H
#define SC_COMPARE_JUDGEMENT_H

#include "compare/comparison.h"
#include "compare/same_work.h"
#include "evidence/steps/coverage.h"

typedef enum { SC_VERDICT_UNCLEAR, SC_VERDICT_FASTER, SC_VERDICT_SLOWER, SC_VERDICT_ERROR } sc_verdict;
typedef enum { SC_DECISION_INCONCLUSIVE, SC_DECISION_KEEP, SC_DECISION_REJECT } sc_decision;

extern const char *const sc_verdict_names[], *const sc_decision_names[];

/* Both arms over the work that both did, with every step counted. */
typedef struct {
    const sc_pair *pair;
    sc_arm_stretch stretch[SC_ARMS];
    double rate[SC_ARMS];
    double log_ratio;
} sc_pair_result;

typedef struct {
    const sc_comparison *comparison;
    SC_VECTOR(sc_pair_result) results;
    sc_interval ratio;    /* the candidate's throughput over the baseline's */
    bool parents_differ;  /* in that ratio, past doubt */
    sc_coverage coverage; /* of the baseline's steps */
    sc_same_work same_work;
    sc_verdict verdict;
    sc_decision decision;
    const char *reason;

    const sc_arm_run *failed; /* the first run that crashed, timed out or made no steps; or NULL */
    sc_arm failed_arm;

    /* Medians over the pairs; NaN if unknown. */
    sc_summary rate[SC_ARMS];
    double time_to_first_step_s[SC_ARMS], host_peak_bytes[SC_ARMS], device_peak_bytes[SC_ARMS];
    double payback_steps; /* of the candidate, to make up for its slower start; NaN unless it is faster */
} sc_judgement;

sc_judgement sc_judge(sc_arena *arena, const sc_comparison *comparison);

/* Whether the first step or the losses show that the candidate computes something else. */
bool sc_judgement_is_of_other_work(const sc_judgement *judgement);

/* Whether the answer stands as it is: a verdict, other work, or an interval inside the band of changes too small to
 * matter. */
bool sc_judgement_is_settled(const sc_judgement *judgement);

/* A sentence. */
const char *sc_judgement_say_first_step(sc_arena *arena, const sc_judgement *judgement);

/* "1.25x (95% interval 1.20 to 1.30, 6 pairs)". */
const char *sc_judgement_say_ratio(sc_arena *arena, const sc_judgement *judgement);

#endif
