/* What one run of a training command showed. A pure function of its run directory. */
#ifndef SC_EVIDENCE_EVIDENCE_H
#define SC_EVIDENCE_EVIDENCE_H

#include "capture/format.h"
#include "evidence/process/captures.h"
#include "run/manifest.h"
#include "stats/summary.h"

typedef enum { SC_SOURCE_NONE, SC_SOURCE_HOOK, SC_SOURCE_LOG_LINES } sc_source;

/* Why a run gave no full answer. */
typedef struct {
    int exit_code; /* 128 + N after signal N; -1 if stepscope stopped it */
    bool timed_out, recorder_off;
    const char *stderr_tail, *hint;
    const char *executable, *missing_module; /* may be NULL */
} sc_failure;

/* One trainer's figures over the window. */
typedef struct {
    const sc_process *process;
    int rank;
    double seconds;
    double samples; /* 0 if unknown */
    double phase_share[SC_PHASE_COUNT];
    double tally[SC_TALLY_COUNT]; /* totals */
    double fetch_s;
    double manual_input_share; /* the part of the data phase that was estimated from stack samples */
} sc_rank;

/* The process tree and the machine, over the window. NaN where unknown. */
typedef struct {
    size_t readings;
    double tree_cores, machine_cores; /* busy on average */
    double tree_rss_peak_bytes, largest_rss_peak_bytes, processes;
    double tree_peak_bytes; /* the tree's peak, less the part that the last reading showed to be counted twice */
} sc_resources;

/* A step far slower than its neighbours. */
typedef struct {
    size_t step; /* an index into the lead's steps */
    double excess_s;
    sc_phase phase; /* where most of the excess went */
} sc_stall;

typedef struct {
    long number;
    const char *text; /* may be NULL */
} sc_quoted_line;

/* What sources.json kept of one of the user's files. */
typedef struct {
    const char *file;
    bool edited_during_run;
    SC_VECTOR(sc_quoted_line) lines;
} sc_quoted_file;

typedef struct {
    sc_arena *arena;
    const char *folder;
    sc_manifest run;
    sc_source source;
    const sc_failure *failure; /* NULL if the command did not crash or time out */
    bool window_complete;      /* false if the command ended, or was stopped, before it */

    size_t nodes; /* machines */
    sc_processes processes;
    sc_strings lost_captures; /* the names of processes whose files have all gone */
    SC_VECTOR(sc_rank) ranks; /* in rank order; empty without steps */
    const sc_process *lead;   /* the first rank; without steps, the likeliest trainer or an empty process */

    /* The window is lead->steps.items[warmup .. warmup + measured), and the same range of every rank. In a folded
     * recording it also reaches back over the folded steps, so divide totals by `counted_steps`, not by `measured`. */
    size_t warmup, measured;
    double counted_steps;
    int64_t window_start_ns, window_end_ns;
    double seconds; /* the sum of the lead's step times */
    sc_summary step_ms;
    double steps_per_s;
    double samples_per_s;                 /* of all ranks; NaN if unknown */
    double phase_share[SC_PHASE_COUNT];   /* the mean over ranks */
    double sampled_share[SC_PHASE_COUNT]; /* the most of that which samples and calls show; 1 unless `lacks_sums` */
    double time_to_first_step_s;          /* from the launch to the first step's end; NaN without one */

    /* The share of the window in which the lead neither ran nor stood ready to: it slept, or waited for a disk, a
     * network, another process or its device. NaN if unknown. */
    double waiting_share;

    const char *device;       /* "cpu", "cuda", ...; NULL if unknown */
    double device_peak_bytes; /* NaN on the CPU */
    sc_resources resources;
    SC_VECTOR(sc_stall) stalls;
    double stall_period;   /* in steps, if the stalls are regular; else 0 */
    double recorder_share; /* the recorder's own estimated cost; NaN if unknown */
    SC_VECTOR(sc_quoted_file) quoted;
    bool has_sources; /* a sources.json was read */
    sc_strings limits;
    sc_strings run_limits; /* those of `limits` that hold whatever was measured, since they are not about timing */
    const char *leftovers; /* the one of those that names what the run left among the user's files; may be NULL */
    bool is_recording;     /* made by `record`: the window is everything after the warm-up */
    bool is_outside;       /* made by `attach`: it has ranks, phases and samples, but no steps */
    bool is_live;          /* and its command is still running */
} sc_evidence;

/* What stepscope itself recorded; an empty process if nothing. */
sc_process *sc_evidence_launcher(const sc_evidence *evidence);

/* Sorts the ranks, and numbers on where several claim the same. */
void sc_evidence_order_ranks(sc_evidence *evidence);

/* The lead's count of something, on average over the window's steps. */
double sc_evidence_per_step(const sc_evidence *evidence, sc_tally tally);

/* The sum of a rank's sc_step_work over the window. */
typedef struct {
    double tokens, positions, values;
    double environment_steps, environment_calls, environment_s, acting_s;
    uint32_t flags;
} sc_work_totals;

sc_work_totals sc_rank_work(const sc_evidence *evidence, const sc_rank *rank);

bool sc_evidence_on_accelerator(const sc_evidence *evidence);

/* Whether the window ended before its usual steps, because they were slow and had settled. */
bool sc_evidence_ended_early(const sc_evidence *evidence);

/* By a process's `node`. The host is NULL outside a job. */
const char *sc_nodes_folder(const sc_evidence *evidence, size_t index);
const char *sc_nodes_host(const sc_evidence *evidence, size_t index);

/* The folder that was loaded, which receives the reports. */
const char *sc_nodes_run_folder(const sc_evidence *evidence);

#endif
