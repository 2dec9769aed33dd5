/* A bundle whose points are allocator states: ours, torch-cudagraph-debug's, or a lone pickle as a run of one point.
 *
 * A point's record holds its statistics, so most analyses never open a payload. The payload holds the segments, and the
 * events since the point before. */
#ifndef SC_MEMORY_SNAPSHOT_RUN_H
#define SC_MEMORY_SNAPSHOT_RUN_H

#include "bundle/bundle.h"
#include "memory/snapshot/usage.h"

#define SC_MEMORY_SCHEMA "stepscope/memory-run"

typedef struct {
    const sc_bundle *bundle;
    const char *label;
    yyjson_val *record;
    sc_observations observations;
    sc_snapshot *state; /* once loaded */
} sc_memory_point;

typedef struct {
    const sc_bundle *bundle;
    sc_memory_point *points; /* as many as the bundle has */
    size_t count;
    bool is_pickle;
} sc_memory_run;

/* `source` is a path, or an object with a `manifest` and perhaps a `folder`. */
SC_MUST_USE sc_status sc_memory_run_open(sc_arena *arena, yyjson_val *source, sc_memory_run *out, sc_error *err);
SC_MUST_USE sc_status sc_memory_run_from_bundle(sc_arena *arena, const sc_bundle *bundle, sc_memory_run *out,
                                                sc_error *err);

/* Sets `point->state`, after checking the payload against the record. */
SC_MUST_USE sc_status sc_memory_point_load(sc_arena *arena, sc_memory_point *point, sc_error *err);

/* What all processes use of a device, or -1 if that was not sampled. */
int64_t sc_memory_point_used_bytes(sc_arena *arena, const sc_memory_point *point, int64_t device);

/* Completes `record` from the snapshot. Appends it to the bundle in `folder`, or without one keeps the payload in it.
 */
SC_MUST_USE sc_status sc_memory_point_record(sc_json record, const sc_snapshot *snapshot, const char *folder,
                                             sc_error *err);

#endif
