/* What the searches for speed and for memory share: the candidates, the stack of winners, and runs of that stack. */
#ifndef SC_FIX_CANDIDATES_H
#define SC_FIX_CANDIDATES_H

#include "compare/judgement.h"
#include "compare/trial.h"
#include "fix/record.h"
#include "fix/remedies/remedy.h"

typedef struct {
    sc_run_spec launch;              /* its `folder` becomes the run directory */
    sc_comparison_settings settings; /* the time budget is for the whole search; NaN to have one chosen */
    sc_goal goal;
    int64_t most_candidates;
    bool apply; /* write a proven patch into the user's files */
} sc_search_request;

typedef struct {
    const sc_remedy *remedy;
    const sc_finding *finding;
    sc_proposal proposal;
    const sc_remedy *follows; /* one that must have won first; may be NULL */
    double worth;             /* the higher is tried first */
    bool won;
    size_t attempt;
} sc_candidate;

typedef struct {
    sc_arena *arena;
    const sc_search_request *request;
    sc_search_record record;
    sc_sources sources;
    SC_VECTOR(sc_candidate) candidates;
    sc_strings leftovers; /* of the profile */
    int64_t period;       /* of what it showed to be costly; or 0 */
    double look_ahead_s;  /* that a trial needs for that */
    int64_t began_ns;
    double run_s; /* what one run of the original takes */
} sc_search;

double sc_search_seconds_left(const sc_search *search);

SC_PRINTF(2, 3) void sc_search_tell(const sc_search *search, const char *format, ...);

/* Runs the original as `spec` says, in the profile's folder, and then settles the time budget. */
SC_MUST_USE sc_status sc_search_profile(sc_search *search, sc_run_spec spec, sc_evidence **out, sc_error *err);

/* Lists a finding, with the reason why it is not in the patch. A finding is listed once. */
void sc_search_suggest(sc_search *search, const sc_finding *finding, const char *reason);

/* Puts the candidates in order of their worth. Equals keep their order. */
void sc_search_sort(sc_search *search);

/* The winners so far, and `also` if it is given. */
SC_MUST_USE sc_status sc_search_render(sc_search *search, const sc_candidate *also, sc_rendering *out, sc_error *err);

/* Where the next candidate's runs go, relative to the run directory. */
const char *sc_search_next_folder(const sc_search *search, const sc_candidate *candidate);

/* Adds the candidate to the record. */
sc_attempt *sc_search_add_attempt(sc_search *search, sc_candidate *candidate);

sc_trial sc_search_trial(const sc_search *search, const char *folder, const char *label);
SC_MUST_USE sc_status sc_search_run_trial(sc_search *search, const sc_trial *trial, sc_judgement *out, sc_error *err);

/* One run with these files, which leaves nothing behind. The spec's folder is relative to the run directory. */
SC_MUST_USE sc_status sc_search_run_alone(sc_search *search, sc_run_spec spec, sc_placed_files files, sc_error *err);

/* Such a run of the first step, for sc_first_step_check. */
SC_MUST_USE sc_status sc_search_observe(sc_search *search, const char *folder, sc_placed_files files, bool has_dropout,
                                        sc_error *err);

/* Observes both arms without dropout, for sc_attempt_check_without_dropout. */
SC_MUST_USE sc_status sc_search_observe_without_dropout(sc_search *search, const char *folder,
                                                        const sc_placed_files arms[SC_ARMS], sc_error *err);

#endif
