/* run.json, which says what a run directory holds. A string may be NULL, and a double NaN, unless it says otherwise. */
#ifndef SC_RUN_MANIFEST_H
#define SC_RUN_MANIFEST_H

#include "base/json.h"
#include "run/kind.h"

/* The version of the run directory's layout. */
enum { SC_RUN_FORMAT = 1 };

/* The folder, inside a profile's, of a second run that was made only for its traced steps. */
#define SC_RUN_TRACED_AGAIN "traced"

/* The folder, inside a check's, of a second run that was made with whole epochs. */
#define SC_RUN_WHOLE_EPOCHS "whole-epochs"

typedef struct {
    const char *cpu, *platform;
    double cores_logical, cores_usable, ram_bytes;
} sc_run_machine;

typedef struct {
    yyjson_val *file_sha256; /* by the file's name in the command */
    const char *git_commit;
    bool git_dirty, git_dirty_is_known;
} sc_run_provenance;

/* Each kind of run has only some of these. */
typedef struct {
    int64_t warmup_steps, steps, profiler_steps, max_disk_bytes, earlier_period, epoch_batches;
    int64_t seed; /* -1 if none was set */
    double seconds, look_ahead_s, timeout_s, time_budget_s;
    bool allow_writes, sample_stacks, inspects, gated, settles, allow_rounding;
} sc_run_settings;

typedef enum {
    SC_END_UNSEEN, /* it is still running, or its launcher was killed */
    SC_END_STOPPED,
    SC_END_HELD,
    SC_END_WINDOW_COMPLETE,
    SC_END_PROCESS_EXIT,
    SC_END_TIMEOUT,
    SC_END_RECORDER_OFF,
} sc_end_reason;

extern const char *const sc_end_reason_names[];

typedef struct {
    sc_end_reason end_reason;
    int exit_code; /* -1 unless the command ended by itself */
    int signal;
    bool traced_too_much, used_time_budget;
    bool look_ahead_was_cut; /* the run ended after the window had met its minimums, but before the window did */
    double wall_s;
} sc_run_outcome;

typedef struct {
    int64_t loaded; /* in how many processes; -1 until the run is over */
    const char *refused, *fault;
    int64_t left_out; /* for lack of room */
    sc_strings files; /* in "captures" at the run's end, so that a lost one is missed */
} sc_run_recorder;

typedef struct {
    sc_strings listed;
    int64_t count; /* which may be more */
} sc_run_paths;

typedef struct {
    bool loaded; /* also true without an overlay */
    sc_run_paths written, removed, created;
    double copying_s;
} sc_run_overlay;

typedef struct {
    const char *folder, *host;
} sc_run_node;

typedef SC_VECTOR(sc_run_node) sc_run_nodes;

typedef struct {
    sc_run_kind kind;
    const char *kind_name, *version, *cwd, *started_at; /* never NULL */
    const char *label;
    int64_t started_unix_ns;
    sc_run_machine machine;
    sc_run_settings settings;

    /* Of one launch. */
    int64_t launched_ns; /* on the captures' clock, from 0 to 2^60 */
    double preloaded_s;  /* that its parent took to start, if it was forked from one; else 0 */
    const char *run_id, *host;
    sc_strings command, warnings;
    const char *executable;
    double load_avg_1m;
    sc_run_provenance provenance;
    int pid, command_pid, own_processes; /* of a recording: its launcher, its command, and how many helpers it has */
    bool is_hosted;                      /* a recording of one block, made by the process that trains */

    /* Of a launch that is over. */
    sc_run_outcome outcome;
    sc_run_recorder recorder;
    sc_run_overlay overlay;

    /* Of a job; see sc_manifest_join. */
    const char *job_folder;
    sc_run_nodes nodes;

    /* As stored, for a report to copy whole. `all` also has what a comparison, a search or a divergence adds. */
    struct {
        yyjson_val *all, *machine, *settings, *outcome, *provenance, *overlay, *nodes;
    } raw;
} sc_manifest;

/* Of a run that starts now, on this machine. `label` may be NULL. */
sc_manifest sc_manifest_new(sc_arena *arena, sc_run_kind kind, const char *label, const char *cwd);

/* What to save, to which a kind of run may add its own record. */
sc_json sc_manifest_json(sc_arena *arena, const sc_manifest *manifest);
SC_MUST_USE sc_status sc_manifest_save(sc_json json, const char *folder, sc_error *err);

/* Accepts any value, and NULL. */
sc_manifest sc_manifest_from_json(sc_arena *arena, yyjson_val *json);

/* Refuses a folder that is no run, a damaged one and one from a newer stepscope, each with its own message. For a job,
 * it gives one node's. */
SC_MUST_USE sc_status sc_manifest_read(sc_arena *arena, const char *folder, sc_manifest *out, sc_error *err);

/* Makes one node's manifest stand for its whole job. */
void sc_manifest_join(sc_arena *arena, sc_manifest *manifest, const char *job_folder, sc_run_nodes nodes);

#endif
