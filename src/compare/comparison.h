/* A comparison's raw record: what was asked, and the runs that were made. It is kept as run.json beside those runs'
 * folders, and everything that is said about the comparison is worked out from it. */
#ifndef SC_COMPARE_COMPARISON_H
#define SC_COMPARE_COMPARISON_H

#include "compare/protocol.h"
#include "diverge/first_step.h"
#include "stats/interval.h"

#define SC_WARM_UP_UNFINISHED "the warm-up runs did not finish"

typedef struct {
    sc_window window;
    int64_t repeats;     /* 0: as many as it takes */
    int64_t warmup_runs; /* at least 1 */
    int64_t seed, order_seed;
    double loss_tolerance, min_effect, time_budget_s;
    sc_protocol protocol;
    bool no_first_step_check, fresh_starts;
    bool fits_steps, fits_seconds; /* the window's were not asked for, so they may be lowered to suit the budget */
} sc_comparison_settings;

/* For run.json, and for a command's arguments. */
extern const sc_field sc_comparison_settings_fields[];

/* `settings`. */
void sc_comparison_settings_report(sc_result to, const sc_comparison_settings *settings);

typedef struct {
    size_t number; /* from 0; names its runs' folders */
    sc_protocol protocol;
    sc_arm first;
    sc_arm_run *runs[SC_ARMS]; /* NULL for one that was not started, because the other failed */
    bool has_run[SC_ARMS];     /* what run.json keeps of `runs` */
    size_t parent;             /* that both were forked from, from 1; 0 for fresh starts */
} sc_pair;

typedef SC_VECTOR(sc_pair) sc_pairs;

typedef enum {
    SC_ENDED_NOT,     /* still going, or killed */
    SC_ENDED_DECIDED, /* more pairs would not change the decision */
    SC_ENDED_REPEATS, /* the fixed number of pairs is done */
    SC_ENDED_BUDGET,  /* no time, or no room, for another pair */
    SC_ENDED_FAILURE, /* a run crashed, timed out or made no steps */
} sc_ending;

extern const char *const sc_ending_names[];

/* What sets the arms apart, if they have one command. */
typedef struct {
    const char *against, *commit; /* as it was asked for, and its hash */
    const char *patch;
    const char *root; /* that `files` start from; NULL if there is no such change */
    sc_strings files;
} sc_file_change;

extern const sc_field sc_file_change_fields[];

/* How the latest pairs were started. */
typedef struct {
    bool is_forked;
    const char *reason; /* completes "..., because"; NULL until the warm-up runs are done */
} sc_start;

typedef struct {
    const char *folder;
    sc_manifest manifest;
    sc_arm_commands commands;
    sc_file_change change;
    sc_comparison_settings settings;
    sc_plan plan; /* zeroed until the warm-up runs are done */
    sc_start start;
    sc_pairs warmups, pairs;
    sc_first_step first_step; /* worked out from the warm-up runs */
    sc_ending ending;
    double wall_s;
    sc_work_unit unit; /* if the plan is `by_samples` */
} sc_comparison;

/* Where one of its runs is kept, relative to its folder. */
const char *sc_comparison_run_path(sc_arena *arena, bool is_warmup, sc_arm arm, size_t number);

/* The warm-up runs from which the plan was made, or NULL. */
const sc_pair *sc_comparison_scouts(const sc_comparison *comparison);

/* The kind of interval that the way it ended allows. */
sc_look sc_comparison_look(const sc_comparison *comparison);

/* Loads the run of one arm of a pair from its folder. */
SC_MUST_USE sc_status sc_comparison_load_run(sc_arena *arena, const char *folder, sc_pair *pair, sc_arm arm,
                                             sc_error *err);

/* Counts all its runs in the unit that its first warm-up runs call for. */
void sc_comparison_count_work(sc_comparison *comparison);

/* Sets `first_step` from the latest warm-up runs. */
SC_MUST_USE sc_status sc_comparison_check_first_step(sc_arena *arena, sc_comparison *comparison, sc_error *err);

SC_MUST_USE sc_status sc_comparison_save(const sc_comparison *comparison, sc_error *err);
SC_MUST_USE sc_status sc_comparison_load(sc_arena *arena, const char *folder, sc_comparison **out, sc_error *err);

#endif
