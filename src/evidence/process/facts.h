/* What a process noted: its settings, and events that are rare enough to be described in full.
 *
 * A fact is stored as JSON with a topic, and is parsed once, as it is read. To add a topic, give it a struct and a
 * member here, and its fields and a row in facts.c. What was not noted is false, 0, NULL, empty or NaN, unless a
 * comment gives another value. */
#ifndef SC_EVIDENCE_PROCESS_FACTS_H
#define SC_EVIDENCE_PROCESS_FACTS_H

#include "base/fields.h"
#include "document/finding.h"

typedef SC_VECTOR(int64_t) sc_integers;

/* What every fact starts with. */
typedef struct {
    int64_t at_ns;
    uint32_t frame; /* the stack at which it was noted */
    bool seen;
    const char *file, *function; /* a line that it names itself; "?" for an unknown function */
    int line;
    yyjson_val *raw; /* only for passing on whole */
} sc_fact;

typedef struct {
    sc_fact noted;
    const char *executable, *version;
    const char *rank; /* $RANK */
    double cores;     /* that it may run on */
} sc_python_fact;

typedef struct {
    sc_fact noted;
    const char *version, *folder, *device, *hip_version;
    const char *fp32_precision; /* of CUDA's matrix products: "none" unless something has chosen it */
    int64_t num_threads;        /* or 1 */
    bool cuda_available, mps_available, mps_autocast_supported;
    bool tf32_matmul, cudnn_benchmark; /* or true */
    sc_integers cuda_capability;
    sc_strings cuda_uuids;
} sc_torch_fact;

typedef struct {
    sc_fact noted;
    const char *cuda_launch_blocking, *torch_distributed_debug, *torchdynamo_disable;
} sc_environment_fact;

typedef struct {
    sc_fact noted;
    int rank;
    int64_t world_size; /* or 1 */
} sc_job_fact;

typedef struct {
    sc_fact noted;
    bool find_unused_parameters, static_graph;
    int64_t parameters_without_gradient; /* or 1 */
} sc_ddp_fact;

typedef struct {
    sc_fact noted;
    int64_t count;  /* that the optimizers hold */
    double trained; /* those of them that need gradients */
    double total;   /* with the frozen ones of the modules that ran */
    sc_strings dtypes;
} sc_parameters_fact;

/* The call of the largest module. */
typedef struct {
    sc_fact noted;
    int64_t conv_modules;
} sc_forward_fact;

typedef struct {
    sc_fact noted;
    sc_model_variables variables;
} sc_model_variables_fact;

typedef struct {
    sc_fact noted;
    bool enabled;
} sc_grad_scaler_fact;

typedef struct {
    sc_fact noted;
    const char *device, *dtype;
    bool is_compiled; /* it was seen in a compiled graph, which gives neither */
} sc_autocast_fact;

/* The dtype that FSDP or DeepSpeed is set to compute in. */
typedef struct {
    sc_fact noted;
    const char *library, *dtype; /* or "?" */
} sc_mixed_precision_fact;

typedef enum { SC_SWITCH_ABSENT, SC_SWITCH_DEFAULT, SC_SWITCH_OFF, SC_SWITCH_ON } sc_optimizer_switch;

typedef struct {
    sc_fact noted;
    const char *name;
    int64_t tensors;
    sc_optimizer_switch foreach, fused;
} sc_optimizer_fact;

typedef struct {
    sc_fact noted;
    int64_t id;          /* or -1 */
    const char *dataset; /* or "?" */
    int64_t batch_size, prefetch_factor;
    int64_t len; /* in batches */
    int num_workers;
    bool iterable, persistent_workers, pin_memory;
    bool may_pin_memory; /* `pin_memory`, or true */
    bool on_device;      /* its dataset's tensors or its batches are there already */
} sc_loader_fact;

/* A blocking call of `to` or `cuda` on a loader's batch. It ends on the line that `noted` names. */
typedef struct {
    sc_fact noted;
    int64_t loader;
    int end_column;
    bool is_in_loop; /* its function goes on to run the model */
} sc_batch_copy_fact;

/* One start of a loader's workers. */
typedef struct {
    sc_fact noted;
    int64_t loader;
    sc_integers pids;
} sc_workers_fact;

/* Reinforcement learning's environments, noted where Gymnasium made the first. */
typedef struct {
    sc_fact noted;
    sc_strings functions; /* the names of their `step` and `reset` */
} sc_simulation_fact;
/* Objects of one class of a library's, built at one stack before training began. */
typedef struct {
    sc_fact noted;
    sc_strings classes;  /* its own, then its bases */
    sc_integers loaders; /* that hold one of them */
} sc_part_fact;

/* The line of a framework's settings that says how often a phase comes. */
typedef struct {
    sc_fact noted;
    const char *phase;
} sc_interval_fact;

/* Some lines of a notebook's cell. */
typedef struct {
    sc_fact noted;
    const char *file; /* the name that Python knows it by */
    int number, first_line;
    sc_strings lines;
} sc_cell_fact;

/* One padded batch. Its figures default to 0. */
typedef struct {
    sc_fact noted;
    int64_t loader;
    double rows, width, longest, tokens;
} sc_tokens_fact;

/* Something that the script is set to do every so many steps: what the line that `noted` names does, or else `what`. */
typedef struct {
    sc_fact noted;
    int64_t steps;
    const char *what; /* or "something" */
} sc_period_fact;

/* A Python loop over the rows of a batch, from the line that `noted` names. */
typedef struct {
    sc_fact noted;
    int last_line;
    int64_t rows;
} sc_batch_loop_fact;

typedef struct {
    sc_fact noted;
    const char *file;
    sc_integers graph; /* the lines that added to the autograd graph */
    sc_integers loop;  /* those that ran many times in one call */
} sc_surveyed_file_fact;

typedef struct {
    sc_fact noted;
    bool disabled;
} sc_compile_call_fact;

typedef struct {
    sc_fact noted;
    double seconds;    /* or 0 */
    const char *guard; /* the one that failed, if this was a recompilation */
} sc_compilation_fact;

/* In bytes. */
typedef struct {
    sc_fact noted;
    double allocated, peak_allocated_max, reserved_max, total;
} sc_device_memory_fact;

/* A fact that is one string, which the member of sc_facts describes. */
typedef struct {
    sc_fact noted;
    const char *text;
} sc_text_fact;

typedef struct {
    sc_fact noted;
    sc_strings parts;
} sc_unhooked_fact;

typedef struct {
    sc_fact noted;
    double step_ns; /* of all the hooks in a step; or 0 */
    double ns;      /* of one call, which is what earlier recorders gave; or 0 */
} sc_hook_cost_fact;

typedef struct {
    sc_fact noted;
    const char *name, *failure; /* the file, or why there is none */
    int64_t steps;
} sc_trace_fact;

typedef struct {
    sc_fact noted;
    const char *type, *message; /* or "Exception" and "" */
} sc_exception_fact;

/* A module that depends on its mode has run in another than before. It was noted at the call that set that. */
typedef struct {
    sc_fact noted;
    const char *name;
    bool training;
} sc_module_mode_fact;

/* The first forward pass that ended a step without DistributedDataParallel averaging it. */
typedef struct {
    sc_fact noted;
    bool bypasses; /* or else it ran under `no_sync` */
} sc_unaveraged_fact;

/* The figures of single calls are NaN if no call lay wholly in the period. */
typedef struct {
    double calls, total_s, self_s; /* or 0 */
    double mean_s, min_s, p50_s, p90_s, p99_s, max_s;
} sc_span_figures;

/* One name of stepscope.monitor. */
typedef struct {
    sc_fact noted;
    int64_t id;                  /* or -1 */
    const char *name, *category; /* or "?" and "overall" */
    sc_span_figures all, window;
    bool has_window, window_has_ended;
} sc_span_fact;

typedef struct {
    sc_fact noted;
    const char *type, *message, *metric; /* or "?", "" and NULL */
    double value, threshold;
} sc_alert_fact;

typedef struct {
    sc_fact noted;
    int64_t id, index;
    const char *name, *uuid, *parent_uuid, *backend, *driver;
    double total_mib, power_limit_w, max_clock_mhz;
    bool in_container, visible, has_job_process;
    double other_processes;
    int64_t shared_since_ns, shared_until_ns;
} sc_gpu_fact;

extern const sc_field sc_gpu_fact_fields[]; /* the launcher writes by it too */

/* ---- `attach` ---- */

/* The id of the one loader that is inferred from the stacks. */
enum { SC_OUTSIDE_LOADER = 1 };

/* A process that was sampled from outside. It is noted at the first look. */
typedef struct {
    sc_fact noted;
    int64_t watched_ns;
    bool has_ended;
    int64_t workers;          /* of the loader whose worker it is; else 0 or less */
    int64_t local_world_size; /* 0 or less if unknown */
    const char *device;       /* NULL unless it has opened a GPU */
    double stacks_read, stacks_torn;
} sc_outside_fact;

/* It is noted at its last stack. */
typedef struct {
    sc_fact noted;
    int64_t native_id;
    const char *name, *state; /* or ""; the state is a letter, as in ps */
    bool is_sampled;          /* the capture's samples are of this one */
    double running_share;
} sc_outside_thread_fact;

/* ---- `memory profile`. Figures are in bytes, and negative if the recorder could not read them. ---- */

typedef enum {
    SC_MEMORY_PARAMETERS,
    SC_MEMORY_GRADIENTS,
    SC_MEMORY_OPTIMIZER_STATE,
    SC_MEMORY_ACTIVATIONS,
    SC_MEMORY_TEMPORARIES,
    SC_MEMORY_HELD_OVER,
    SC_MEMORY_EVALUATION,
    SC_MEMORY_OTHER,
    SC_MEMORY_PART_COUNT
} sc_memory_part;

extern const char *const sc_memory_part_names[];

typedef struct {
    double allocated, reserved, peak, used;
} sc_memory_reading;

/* What was allocated at one stack, on the CPU, or at one line, on a device. */
typedef struct {
    unsigned frame;
    const char *file, *function;
    int line;
    sc_memory_part part; /* or SC_MEMORY_PART_COUNT */
    double bytes, count; /* or 0 */
} sc_memory_site;

typedef SC_VECTOR(sc_memory_site) sc_memory_sites;

/* A variable or attribute, with the tensors and autograd nodes that it keeps alive. */
typedef struct {
    const char *name;
    double count, bytes, nodes; /* or 0 */
    double viewed;              /* the part of the bytes that its views show */
} sc_memory_holder;

typedef SC_VECTOR(sc_memory_holder) sc_memory_holders;

typedef struct {
    sc_fact noted;
    int rank;
    const char *device;  /* or "cpu" */
    const char *inexact; /* why tensors cannot be told from the rest of the process */
    const char *allocator_settings;
    bool has_stacks;
    double total; /* of a device */
} sc_memory_setup_fact;

/* The last boundary that it passed. */
typedef struct {
    sc_fact noted;
    const char *phase;
    sc_memory_reading now, after_input;
    double parameters, optimizer_state;
    bool overflowed;
} sc_memory_latest_fact;

typedef struct {
    sc_fact noted;
    int64_t id; /* or -1 */
    sc_memory_reading after_forward, after_backward, after_optimizer_step;
    double gradients_before, gradients, heap, worker_bytes;
    int64_t workers;
} sc_memory_step_fact;

/* What was alive at one moment. */
typedef struct {
    sc_fact noted;
    int64_t id; /* the step, of a census */
    double bytes, host_room;
    sc_memory_sites sites;
    bool has_parts;
    double parts[SC_MEMORY_PART_COUNT];
} sc_memory_alive_fact;

/* What Python adds to the census with the same id. */
typedef struct {
    sc_fact noted;
    int64_t id;
    bool collects; /* or true */
    double room;
    sc_memory_sites sites;
    sc_memory_holders holders;
} sc_memory_holders_fact;

typedef struct {
    sc_fact noted;
    double bytes;
} sc_memory_refused_fact;

typedef struct {
    sc_fact noted;
    int64_t passes;
    double bytes;       /* or 0 */
    const char *module; /* or "?" */
    bool proven, was_trained;
} sc_memory_evaluation_fact;

/* The evaluation in which memory rose highest. It was noted at its first pass. */
typedef struct {
    sc_fact noted;
    double start_bytes, high_bytes;
    double gradient_bytes;   /* among those at its start */
    double gathered_bytes;   /* left by its batches */
    double other_high_bytes; /* the most at any other time */
    bool has_gradients, has_failed;
    int64_t loader;
    unsigned training_frame;
} sc_memory_evaluation_peak_fact;

/* A line that adds to a holder. */
typedef struct {
    sc_fact noted;
    const char *holder;
} sc_memory_store_fact;

typedef struct {
    const char *name; /* or "?" */
    double bytes;     /* or 0 */
    bool is_checkpoint;
    sc_memory_sites sites;
} sc_memory_untouched;

/* The large holders that no operator was seen to touch. */
typedef struct {
    sc_fact noted;
    int64_t steps;
    const char *failure; /* why they could not be watched to the end */
    bool sees_every_reader;
    SC_VECTOR(sc_memory_untouched) holders;
} sc_memory_untouched_fact;

typedef enum {
    SC_MEMORY_IN_OTHER,
    SC_MEMORY_IN_FORWARD,
    SC_MEMORY_IN_BACKWARD,
    SC_MEMORY_IN_OPTIMIZER,
    SC_MEMORY_IN_EVALUATION,
} sc_memory_phase;

extern const char *const sc_memory_phase_names[];

/* These two are described in evidence/memory/timeline.h. */
typedef struct {
    sc_fact noted;
    int64_t log;
    sc_memory_phase phase;
    sc_integers addresses, sizes;
} sc_memory_events_fact;

typedef struct {
    sc_fact noted;
    const char *unknown;
    int64_t log, events, earlier_events;
    double start_bytes, end_bytes;
    sc_integers weights, batched, paired;
    bool is_opaque;
} sc_memory_timeline_fact;

/* ---- All of a process's facts ---- */

/* A later fact replaces an earlier one on its topic or, in a list, the one with the same "id". */
typedef struct {
    sc_python_fact python;
    sc_torch_fact torch;
    sc_environment_fact environment;
    sc_job_fact job;
    sc_ddp_fact ddp;
    sc_parameters_fact parameters;
    sc_forward_fact forward;
    SC_VECTOR(sc_model_variables_fact) model_variables;
    sc_grad_scaler_fact grad_scaler;
    sc_fact framework, threads, anomaly; /* where each was set up */
    SC_VECTOR(sc_autocast_fact) autocasts;
    sc_mixed_precision_fact mixed_precision;
    SC_VECTOR(sc_optimizer_fact) optimizers;

    SC_VECTOR(sc_loader_fact) loaders;
    SC_VECTOR(sc_batch_copy_fact) batch_copies;
    SC_VECTOR(sc_workers_fact) workers;
    SC_VECTOR(sc_tokens_fact) tokens;
    SC_VECTOR(sc_fact) padding_calls;
    sc_simulation_fact simulation;
    SC_VECTOR(sc_part_fact) parts;
    SC_VECTOR(sc_interval_fact) intervals;
    SC_VECTOR(sc_cell_fact) cells;
    SC_VECTOR(sc_period_fact) periods;

    sc_fact survey; /* a step was followed line by line */
    SC_VECTOR(sc_surveyed_file_fact) surveyed_files;
    SC_VECTOR(sc_batch_loop_fact) batch_loops;
    SC_VECTOR(sc_fact) batch_sources; /* functions that make batches, where there is no DataLoader */

    SC_VECTOR(sc_compile_call_fact) compile_calls;
    SC_VECTOR(sc_compilation_fact) compilations;
    SC_VECTOR(sc_text_fact) graph_breaks; /* the reason, or "" */

    sc_device_memory_fact device_memory, device_memory_at_start;
    sc_text_fact marker;     /* the device that stepscope.step was given */
    sc_text_fact bad_marker; /* the type of a `samples` that was no number */
    sc_unhooked_fact unhooked;
    sc_hook_cost_fact hook_cost;
    sc_text_fact gil_watch; /* why other threads could not be watched; NULL if they were */
    sc_fact only_last_loss;
    sc_text_fact untimed_device; /* why it got no timing events, or no more */
    sc_fact training_graph;      /* a replay held a backward pass */
    sc_trace_fact trace;
    sc_exception_fact exception;
    SC_VECTOR(sc_text_fact) unread_tensors; /* the name, or "" */
    SC_VECTOR(sc_module_mode_fact) module_modes;
    sc_unaveraged_fact unaveraged;

    SC_VECTOR(sc_span_fact) spans;
    SC_VECTOR(sc_alert_fact) alerts;
    SC_VECTOR(sc_gpu_fact) gpus;
    sc_text_fact gpu_fault; /* why the driver gave no readings */

    sc_outside_fact outside;
    SC_VECTOR(sc_outside_thread_fact) outside_threads;

    sc_memory_setup_fact memory_setup;
    sc_memory_latest_fact memory_latest;
    SC_VECTOR(sc_memory_step_fact) memory_steps;
    sc_memory_alive_fact memory_peak, memory_forward_lines;
    SC_VECTOR(sc_memory_alive_fact) memory_censuses;
    SC_VECTOR(sc_memory_holders_fact) memory_holders;
    sc_memory_refused_fact memory_refused;
    sc_memory_evaluation_fact memory_evaluation;
    sc_memory_evaluation_peak_fact memory_evaluation_peak;
    SC_VECTOR(sc_memory_store_fact) memory_stores;
    sc_memory_untouched_fact memory_untouched;
    SC_VECTOR(sc_memory_events_fact) memory_events;
    sc_memory_timeline_fact memory_timeline;

    SC_VECTOR(sc_fact) with_lines; /* every fact that named a file and a line, whatever its topic */
} sc_facts;

/* With nothing noted. */
void sc_facts_init(sc_facts *facts);

/* Accepts any value for `data`, and borrows its strings. An unknown topic is skipped. */
void sc_facts_add(sc_arena *arena, sc_facts *facts, int64_t at_ns, uint32_t frame, yyjson_val *data);

/* Moves their times to another clock. */
void sc_facts_shift(sc_facts *facts, int64_t by_ns);

#endif
