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
    const char *text;          /* in a run that is only in memory */
    const char *file, *sha256; /* in a folder */
} sc_memory_payload;

typedef struct {
    int64_t device, used_bytes; /* by all processes; -1 if the sample is impossible */
} sc_device_use;

typedef struct {
    const sc_bundle *bundle;
    const char *label;
    sc_stream_usages observations;
    SC_VECTOR(sc_device_use) devices; /* by device */
    sc_strings history;               /* of each device since the point before: "complete", or why not */
    sc_memory_payload stored_state, stored_events;
    sc_snapshot *state; /* once loaded */
} sc_memory_point;

typedef struct {
    const sc_bundle *bundle;
    sc_memory_point *points; /* as many as the bundle has */
    size_t count;
    bool is_pickle;
} sc_memory_run;

SC_MUST_USE sc_status sc_memory_run_open(sc_arena *arena, const sc_bundle_source *source, sc_memory_run *out,
                                         sc_error *err);
SC_MUST_USE sc_status sc_memory_run_from_bundle(sc_arena *arena, const sc_bundle *bundle, sc_memory_run *out,
                                                sc_error *err);

/* Sets `point->state`, after checking the payload against the record. */
SC_MUST_USE sc_status sc_memory_point_load(sc_arena *arena, sc_memory_point *point, sc_error *err);

/* What all processes use of a device, or -1 if that was not sampled. */
int64_t sc_memory_point_used_bytes(const sc_memory_point *point, int64_t device);

/* Adds each scope, device, pool or stream that the point has. */
void sc_memory_point_list(sc_arena *arena, const sc_memory_point *point, sc_scope scope, sc_selectors *list);

/* Completes `record` from the snapshot. Appends it to the bundle in `folder`, or without one keeps the payload in it.
 */
SC_MUST_USE sc_status sc_memory_point_record(sc_json record, const sc_snapshot *snapshot, const char *folder,
                                             sc_error *err);

#endif
