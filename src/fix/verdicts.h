/* What an attempt's runs show. The search decides by it, and the report works it out again from the same folders. */
#ifndef SC_FIX_VERDICTS_H
#define SC_FIX_VERDICTS_H

#include "compare/judgement.h"
#include "fix/record.h"

/* What a memory profile says of one version of the script. */
typedef struct {
    sc_arm_run run;
    double peak_bytes; /* NaN if it was not measured */
    bool ran_out, keeps_graphs;
} sc_footprint;

typedef struct {
    sc_judgement judgement; /* for memory it has no pairs */
    sc_footprint memory[SC_ARMS];
} sc_attempt_verdict;

SC_MUST_USE sc_status sc_footprint_load(sc_arena *arena, const char *folder, sc_footprint *out, sc_error *err);

/* Whether the second needs less memory than the first, or at least stops growing. */
bool sc_footprint_is_lower(const sc_footprint memory[SC_ARMS], double min_effect);

/* "The peak falls from 2 GiB to 1 GiB (-50%)". */
const char *sc_footprint_say(sc_arena *arena, const sc_footprint memory[SC_ARMS], double min_effect);

/* Whether the first step lets a rewrite be timed. The user may have turned the check off. */
bool sc_first_step_admits_rewrite(const sc_comparison *comparison);

/* Replaces a first step that randomness hid with what the attempt's runs without dropout show, if it has them. */
SC_MUST_USE sc_status sc_attempt_check_without_dropout(sc_arena *arena, const sc_search_record *record,
                                                       const char *folder, sc_first_step *check, sc_error *err);

SC_MUST_USE sc_status sc_attempt_judge(sc_arena *arena, const sc_search_record *record, const sc_attempt *attempt,
                                       sc_attempt_verdict *out, sc_error *err);

/* Of the whole patch. For memory, its speed is unknown unless the original could be timed. */
SC_MUST_USE sc_status sc_proof_judge(sc_arena *arena, const sc_search_record *record, sc_attempt_verdict *out,
                                     sc_error *err);

#endif
