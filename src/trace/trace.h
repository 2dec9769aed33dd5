/* torch.profiler traces, summed up. Times are microseconds, over all of a file's streams together. */
#ifndef SC_TRACE_TRACE_H
#define SC_TRACE_TRACE_H

#include "trace/idle.h"
#include "trace/modules.h"

/* Every kernel, or every operator, of one name. */
typedef struct {
    const char *name;
    size_t count;
    double total_us;
    double self_us, device_us; /* an operator's: without the operators inside it; of the work that it launched itself */
} sc_trace_total;

typedef SC_VECTOR(sc_trace_total) sc_trace_totals;

/* Unions of intervals. Compute and communication are kernels; busy time has copies too. */
typedef struct {
    double busy_us, compute_us, communication_us, overlap_us;
} sc_trace_usage;

/* A ProfilerStep on the host's clock, and what the device did meanwhile. */
typedef struct {
    int64_t number, start_ns, end_ns;
    sc_trace_usage usage;
} sc_trace_step;

typedef struct {
    int64_t step; /* the number of the step that launched it; 0 in a trace without steps */
    int64_t launch_ns;
    uint64_t name_hash;
    double us;
} sc_trace_collective;

typedef struct {
    const char *file;
    const char *device;       /* the GPU's name, "gpu" if the file gives none, or "cpu" */
    int64_t rank, world_size; /* -1 if the file does not say */
    size_t events, kernel_count, device_events;
    double kernel_us, span_us, pageable_upload_us;
    double window_us; /* from the first step or device event to the last device event; on a CPU, the steps */
    sc_trace_usage usage;
    sc_trace_idle idle;
    sc_trace_totals kernels, operators; /* most costly first */
    sc_trace_modules modules;
    SC_VECTOR(sc_trace_step) steps;
    size_t whole_steps;                         /* without the stub that a profiler leaves when it stops */
    SC_VECTOR(sc_trace_collective) collectives; /* in order of launch */
    bool has_stacks, is_cut;
    sc_strings limits;
} sc_trace;

typedef struct {
    SC_VECTOR(sc_trace) ranks; /* one for each file, in rank order; never empty */
    sc_strings limits;
} sc_trace_job;

/* Each path is a trace, or a folder whose *.json and *.json.gz files are. Files are read on several threads,
 * each with one file's events in memory. Neither the result nor the error depends on how many. */
SC_MUST_USE sc_status sc_trace_job_load(sc_arena *arena, const sc_strings *paths, sc_trace_job *out, sc_error *err);

#endif
