/* What the analyses share. Private to this folder. Failures go to `a->err`. */
#ifndef SC_MEMORY_ANALYSIS_PARTS_H
#define SC_MEMORY_ANALYSIS_PARTS_H

#include "base/text.h"
#include "bundle/group.h"
#include "memory/analysis/analysis.h"
#include "memory/snapshot/run.h"

#define SC_RESIDUAL_LIMIT                                                                                              \
    "The residual is what the device uses beyond this allocator: the CUDA context, libraries such as NCCL, and other " \
    "processes."

/* The analyses. */
SC_MUST_USE sc_status sc_analyse_summary(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_timeline(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_lifetimes(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_points(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_phases(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_group(sc_analysis *a);
SC_MUST_USE sc_status sc_analyse_group_phases(sc_analysis *a);

/* analysis.c */

static inline bool sc_analysis_wants(const sc_analysis *a, const char *flag) {
    return sc_json_bool(a->arguments, flag, false);
}

/* Opens the run that an argument names, and describes it under the same key. It has at least one point. */
SC_MUST_USE sc_status sc_analysis_open(sc_analysis *a, const char *argument, sc_memory_run *out);

/* The point that an argument names. Without the argument, `fallback`; SIZE_MAX makes it required. */
SC_MUST_USE sc_status sc_analysis_point(sc_analysis *a, const sc_memory_run *run, const char *argument, size_t fallback,
                                        size_t *out);

void sc_analysis_warn(sc_analysis *a, const sc_strings *warnings);
void sc_analysis_limit(sc_analysis *a, const char *limit);

/* A new row, which starts with the tags. */
sc_json sc_analysis_row(sc_analysis *a, const char *table);

/* Fails if `more` rows would take the answer past its limit. For tables that grow as a product of two counts. */
SC_MUST_USE sc_status sc_analysis_check_room(const sc_analysis *a, const sc_memory_run *run, size_t more);

/* Adds a tag, and returns what to put back in `a->tags` afterwards. */
sc_json sc_analysis_tag(sc_analysis *a, const char *key, const char *value);

/* Adds `where`, `stack_id` and `stack_frames`. */
void sc_analysis_add_stack(sc_analysis *a, sc_json row, const sc_call_stack *stack);

/* "+1.5 MiB". */
const char *sc_say_change(sc_arena *arena, int64_t bytes);

/* tables.c: adds the JSON's tables to the document. */
void sc_analysis_show_tables(sc_analysis *a);

/* tally.c: sums by key, for the tables that rank stacks. */

typedef struct {
    uint64_t key;
    const void *sample;                       /* the first thing counted */
    int64_t bytes[2], requested[2], count[2]; /* a comparison uses both sides; anything else, the first */
} sc_tally_row;

typedef struct {
    sc_index places;
    SC_VECTOR(sc_tally_row) rows;
} sc_tally;

/* Start with `{.places.arena = arena}`. Returns the row's position. */
size_t sc_tally_add(sc_tally *tally, uint64_t key, const void *sample, int side, int64_t bytes, int64_t requested);

/* By the difference between the sides, largest first. Nothing can be added afterwards. */
void sc_tally_rank(sc_tally *tally);

/* pairing.c: which devices and pools of two runs are the same. */

typedef struct {
    sc_selector side[2]; /* reference, candidate */
    bool has[2];
    const char *match;
} sc_pairing;

typedef SC_VECTOR(sc_pairing) sc_pairings;

/* Scopes, devices, pools and streams, over all of `points`; `sides` says which side each is on. `rank` picks the
 * maps with that "RANK@" prefix, and is -1 outside a group. */
SC_MUST_USE sc_status sc_pair_up(sc_analysis *a, sc_memory_point *const *points, const int *sides, size_t count,
                                 bool same_run, int64_t rank, sc_pairings *out);

/* Each device, pool or stream that the point has and `list` lacks. */
void sc_point_list(sc_arena *arena, const sc_memory_point *point, sc_scope scope, sc_selectors *list);

/* Zero for a side that is absent. */
sc_usage sc_pairing_usage(const sc_pairing *pairing, int side, const sc_memory_point *point);
int64_t sc_pairing_used_bytes(const sc_analysis *a, const sc_pairing *pairing, int side,
                              const sc_memory_point *point); /* or -1 */
void sc_pairing_add_json(sc_json row, const sc_pairing *pairing);

/* compare.c */

extern const char *const sc_scope_tables[];

/* Within one run, from one point to a later one, with the attribution that was asked for. */
SC_MUST_USE sc_status sc_compare_range(sc_analysis *a, sc_memory_run *run, size_t from, size_t to);
SC_MUST_USE sc_status sc_compare_across(sc_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                                        const sc_pairings *pairings);

/* timeline.c */

/* A row for each scope, device, pool and stream at each point; after the first, with its change. */
void sc_timeline_add_rows(sc_analysis *a, const sc_memory_run *run, size_t from, size_t to);
void sc_timeline_plot(sc_analysis *a, const sc_memory_run *run);

/* lifecycle.c: adds the four address figures of two loaded points to a row. False if all are zero. */
bool sc_lifecycle_add_json(sc_json row, const sc_memory_point *before, const sc_memory_point *after,
                           sc_selector selector);

/* attribution.c */

/* Loads points `from` to `to`, checks that the history between them is whole, and works out each event's pool. */
SC_MUST_USE sc_status sc_attribution_load(sc_analysis *a, sc_memory_run *run, size_t from, size_t to);
SC_MUST_USE sc_status sc_attribute_stacks(sc_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                                          const sc_pairings *pairings);
SC_MUST_USE sc_status sc_attribute_events(sc_analysis *a, sc_memory_run *run, size_t from, size_t to);

/* lifetimes.c: every allocation that is alive at some time from `from` to `to`. */
SC_MUST_USE sc_status sc_attribute_lifetimes(sc_analysis *a, sc_memory_run *run, size_t from, size_t to);

/* history.c: adds `history`, the peak's stacks and a plot, from a loaded snapshot's own events. Returns the peak of
 * requested bytes on the fullest device, or -1. */
int64_t sc_history_describe(sc_analysis *a, const sc_snapshot *snapshot);

#endif
