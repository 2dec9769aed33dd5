/* A search's raw record, which is kept under "search" in its run.json. Paths are relative to the run directory. */
#ifndef SC_FIX_RECORD_H
#define SC_FIX_RECORD_H

#include "compare/comparison.h"

#define SC_SEARCH_PROFILE "profile"
#define SC_SEARCH_PATCH "fix.patch"

/* The reason of a suggestion whose own edit is among the attempts. */
#define SC_SUGGESTION_WAS_TRIED "its edit was tried, and is not in the patch"

typedef enum { SC_GOAL_SPEED, SC_GOAL_MEMORY } sc_goal;

extern const char *const sc_goal_names[];

typedef struct {
    const char *id, *title, *from_finding;
    const char *describe;
    sc_strings notes;
    const char *folder; /* of its comparison with the winners before it; or of its memory profile */
    const char *before; /* the memory profile of those winners; NULL for speed */
    bool is_rewrite, in_patch;
} sc_attempt;

/* Runs that lie beside an attempt's folder: a memory profile's first step, and each arm's without dropout. */
const char *sc_attempt_first_step_path(sc_arena *arena, const char *folder);
const char *sc_attempt_no_dropout_path(sc_arena *arena, const char *folder, sc_arm arm);

/* A finding that the patch does not answer. */
typedef struct {
    const char *id, *title, *suggestion, *risk;
    const char *reason;
    const char *place; /* "file:line"; may be NULL */
    double share;      /* of wall time, or of the peak; NaN unless it was measured */
} sc_suggestion;

/* For run.json, and for the result. */
extern const sc_field sc_suggestion_fields[];

typedef struct {
    const char *folder;
    sc_manifest manifest;
    sc_strings command;
    sc_comparison_settings settings;
    sc_goal goal;
    bool profiled, finished;
    SC_VECTOR(sc_attempt) attempts;
    SC_VECTOR(sc_suggestion) suggestions;
    const char *proof;   /* the last comparison of a stack with the original; NULL if there was none */
    const char *leanest; /* the memory profile of the whole stack; NULL if there is none */
    sc_strings targets;  /* the files that the patch changes; empty if there is no patch */
    sc_strings backups;  /* empty unless the patch was applied */
    sc_strings limits;
} sc_search_record;

SC_MUST_USE sc_status sc_search_record_save(sc_arena *arena, const sc_search_record *record, sc_error *err);
SC_MUST_USE sc_status sc_search_record_load(sc_arena *arena, const char *folder, sc_search_record *out, sc_error *err);

#endif
