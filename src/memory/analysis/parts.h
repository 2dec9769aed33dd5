/* The analyses, and the parts of them that others use. Private to this folder. */
#ifndef SC_MEMORY_ANALYSIS_PARTS_H
#define SC_MEMORY_ANALYSIS_PARTS_H

#include "memory/analysis/columns.h"
#include "memory/analysis/ranking.h"

SC_MUST_USE sc_status sc_analyse_summary(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_timeline(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_lifetimes(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_points(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_phases(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_group(sc_memory_analysis *a);
SC_MUST_USE sc_status sc_analyse_group_phases(sc_memory_analysis *a);

/* compare.c. Within one run, from one point to a later one, with the attribution that was asked for. */
SC_MUST_USE sc_status sc_compare_range(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to);
SC_MUST_USE sc_status sc_compare_across(sc_memory_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                                        const sc_pairings *pairings);

/* timeline.c. A row for each scope, device, pool and stream at each point; after the first, with its change. */
void sc_timeline_add_rows(sc_memory_analysis *a, const sc_memory_run *run, size_t from, size_t to);
void sc_timeline_plot(sc_memory_analysis *a, const sc_memory_run *run);

/* lifecycle.c. What `own` has and `other` lacks: segments as reserved bytes, and blocks as active bytes. */
sc_stream_usages sc_lifecycle_unmatched(sc_arena *arena, const sc_snapshot *own, const sc_snapshot *other);

/* events.c. Loads points `from` to `to`, checks that the history between them is whole, and finds each event's pool. */
SC_MUST_USE sc_status sc_events_load(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to);
SC_MUST_USE sc_status sc_attribute_events(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to);

/* stacks.c. `pairings` is NULL within one run. */
SC_MUST_USE sc_status sc_attribute_stacks(sc_memory_analysis *a, sc_memory_point *reference, sc_memory_point *candidate,
                                          const sc_pairings *pairings);

/* lifetimes.c. Every allocation that is alive at some time from `from` to `to`. */
SC_MUST_USE sc_status sc_attribute_lifetimes(sc_memory_analysis *a, sc_memory_run *run, size_t from, size_t to);

/* peak.c. Adds `history`, the peak's stacks and a plot, from a loaded snapshot's own events. Returns the peak of
 * requested bytes on the fullest device, or -1. */
int64_t sc_peak_describe(sc_memory_analysis *a, const sc_snapshot *snapshot);

#endif
