/* The capture format, version 1. docs/reference/formats.md describes it for other readers.
 *
 * A segment is a header and then records, each a multiple of 8 bytes. A reader skips types that it does not know, and
 * takes fields missing from the end of a record as zero, so both can be added without a new version. */
#ifndef SC_CAPTURE_FORMAT_H
#define SC_CAPTURE_FORMAT_H

#include <stdint.h>

#include "capture/layout.h"

#define SC_CAPTURE_MAGIC "STEPSCAP"
#define SC_CAPTURE_SUFFIX ".capture"
#define SC_SUMMARY_SUFFIX ".summary"
enum { SC_CAPTURE_VERSION = 1, SC_RECORD_MAX_BYTES = 64 * 1024 };

typedef struct {
    char magic[8];
    uint32_t version;
    uint32_t segment; /* from 0 */
    int32_t pid, parent_pid;
    int64_t opened_ns;
} sc_segment_header;
SC_ASSERT_BYTES(sc_segment_header, 32);

typedef struct {
    uint32_t type;  /* stored last; 0 where nothing has been written yet */
    uint32_t bytes; /* of the payload, without its padding */
} sc_record_header;
SC_ASSERT_BYTES(sc_record_header, 8);

typedef enum {
    SC_RECORD_STEP = 1,
    SC_RECORD_WINDOW = 2,
    SC_RECORD_LOSS = 3,
    SC_RECORD_FACT = 4,
    SC_RECORD_FUNCTION = 5,
    SC_RECORD_FRAME = 6,
    SC_RECORD_SAMPLE = 7,
    SC_RECORD_SPAN = 8,
    SC_RECORD_CLOCKS = 9,
    SC_RECORD_FINGERPRINTS = 10,
    SC_RECORD_RESOURCES = 11,
    SC_RECORD_LOGGED_LOSS = 12,
    SC_RECORD_USER_SPAN = 13,
    SC_RECORD_DEVICE = 14,
    SC_RECORD_TAIL = 15, /* as a step, for what a recorded process did after its last */
    SC_RECORD_HISTORY = 16,
    SC_RECORD_STEP_SUMS = 17,
    SC_RECORD_STACK_SUM = 18,
    SC_RECORD_NON_FINITE = 19,
    SC_RECORD_DEVICE_STEP = 20,
    SC_RECORD_HOLDER = 21,
    SC_RECORD_ACT = 22, /* of a rehearsal: see rehearsal_format.h */
} sc_record_type;

typedef enum {
    SC_PHASE_DATA,
    SC_PHASE_FORWARD,
    SC_PHASE_BACKWARD,
    SC_PHASE_OPTIMIZER,
    SC_PHASE_COMMUNICATION,
    SC_PHASE_HOST_SYNC,
    SC_PHASE_EVALUATION,
    SC_PHASE_CHECKPOINT,
    SC_PHASE_LOGGING,
    SC_PHASE_GC,
    SC_PHASE_COMPILE,
    SC_PHASE_OTHER,
    SC_PHASE_COUNT
} sc_phase;

/* What a step counts. */
typedef enum {
    SC_TALLY_BATCHES,
    SC_TALLY_BACKWARDS,
    SC_TALLY_ACCUMULATED,      /* backward passes before the step's first optimizer step */
    SC_TALLY_SYNCED_BACKWARDS, /* those of them that DDP all-reduced */
    SC_TALLY_OPTIMIZER_STEPS,
    SC_TALLY_SKIPPED_STEPS, /* by GradScaler */
    SC_TALLY_SYNCS,
    SC_TALLY_SAVES,
    SC_TALLY_LOG_CALLS,
    SC_TALLY_LOG_LINES,
    SC_TALLY_FORCED_COLLECTIONS,
    SC_TALLY_EMPTY_CACHES,
    SC_TALLY_COMPILED_CALLS,
    SC_TALLY_EVALUATIONS, /* passes, not batches */
    SC_TALLY_EPOCH_ENDS,
    SC_TALLY_HOOKS, /* calls that the recorder timed */
    SC_TALLY_COUNT
} sc_tally;

typedef enum { SC_BOUNDARY_OPTIMIZER, SC_BOUNDARY_MARKER, SC_BOUNDARY_BACKWARD, SC_BOUNDARY_LOG_LINE } sc_boundary;
typedef enum { SC_SAMPLES_UNKNOWN, SC_SAMPLES_LOADER, SC_SAMPLES_MODEL_INPUT, SC_SAMPLES_MARKER } sc_samples_source;

/* Its phases sum to end_ns - start_ns. A step starts where the last ended, but for time that was stepscope's own. */
typedef struct {
    int64_t number; /* from 1; starts again when the first stepscope.step() takes over from the optimizer */
    int64_t start_ns, end_ns;
    int64_t samples;
    uint8_t boundary, samples_source;
    uint16_t loader; /* of its batches, from 1 */
    uint32_t reserved;
    int64_t phase_ns[SC_PHASE_COUNT];
    int64_t fetch_ns; /* the part of the data phase spent in this process's dataset and collate function */
    uint32_t tally[SC_TALLY_COUNT];
} sc_step_record;
SC_ASSERT_BYTES(sc_step_record, 208);

enum {
    SC_WORK_GUESSED = 1, /* its samples are a first dimension, which might be time */
    SC_WORK_PADDED = 2,  /* its tokens may include padding, which could not be read */
};

/* Follows a step in its record, unless it is all zeros: what the step trained on, and what it took to gather that. */
typedef struct {
    int64_t tokens;    /* 0 unless the input is token ids */
    int64_t positions; /* batch times length for sequences, whichever comes first; else the rows */
    int64_t values;    /* in the input's main tensor */
    int64_t environment_steps;
    int64_t environment_ns, acting_ns; /* parts of the data phase: in environments, and in choosing or generating */
    uint32_t environment_calls, flags;
} sc_step_work;
SC_ASSERT_BYTES(sc_step_work, 56);

typedef struct {
    int64_t after_step;
    uint32_t is_end, reserved;
} sc_window_record;
SC_ASSERT_BYTES(sc_window_record, 16);

enum {
    SC_LOSS_SCALED = 1,    /* it was divided or multiplied last, as a micro-batch's share is */
    SC_LOSS_SECONDARY = 2, /* an optimizer had already stepped in this step */
    SC_LOSS_MARKER = 4,    /* given to stepscope.step() */
};

/* Belongs to the step that holds `at_ns`. A loss on a device is written later than that. */
typedef struct {
    int64_t at_ns;
    double value;
    uint32_t flags, reserved;
} sc_loss_record;
SC_ASSERT_BYTES(sc_loss_record, 24);

/* Followed by a JSON object with a "topic". */
typedef struct {
    int64_t at_ns;
    uint32_t frame, reserved;
} sc_fact_record;
SC_ASSERT_BYTES(sc_fact_record, 16);

/* Followed by its name and its file, each ended by a NUL. Ids count from 1, as do those of frames. */
typedef struct {
    uint32_t id, first_line;
} sc_function_record;
SC_ASSERT_BYTES(sc_function_record, 8);

/* A line of a function, called from an earlier frame or (0) from nothing. So a frame's id stands for a whole stack. */
typedef struct {
    uint32_t id, caller, function, line;
} sc_frame_record;
SC_ASSERT_BYTES(sc_frame_record, 16);

/* About what a sample's ticks stand for. The second is 199 Hz, which no round sleep stays in step with. */
enum { SC_RUNNING_TICK_NS = 4000000, SC_WAITING_TICK_NS = 5025126 };

/* Only in a capture that was made from outside. Its samples get their phases when they are read. */
enum {
    SC_SAMPLE_PROGRESSED = 1,     /* the user's variables have changed, or the thread has read or written a good deal */
    SC_SAMPLE_COLLECTING = 2,     /* the garbage collector is at work on this thread */
    SC_SAMPLE_EVAL_MODE = 4,      /* of the outermost module that is being called... */
    SC_SAMPLE_TRAINED_MODULE = 8, /* ...which was in training mode at some time */
    SC_SAMPLE_ENVIRONMENT = 16,   /* it is in the `step` of a reinforcement learning environment */
};

typedef struct {
    int64_t at_ns;
    uint32_t frame;
    uint16_t running_ticks, waiting_ticks;
    uint32_t phase;
    uint32_t cost_ns;   /* of taking it */
    uint32_t gil_ticks; /* the waiting ticks that were for the GIL; left off if there are none */
    uint32_t flags;
} sc_sample_record;
SC_ASSERT_BYTES(sc_sample_record, 32);

enum {
    SC_HOLDER_ASLEEP = 1,  /* its work was over when its stack was taken, so that shows where it then slept */
    SC_HOLDER_SEVERAL = 2, /* a sum over threads whose names differ in their digits */
};

/* Another thread than the sampled one had the GIL. In a summary, the sum of such records since the warm-up. */
typedef struct {
    int64_t at_ns;
    uint32_t frame;
    uint16_t phase, flags;             /* the phase is the sampled thread's */
    double held_ticks, blocking_ticks; /* waiting ticks, and those of them in which the sampled thread wanted the GIL */
    char name[64];                     /* ended by a NUL; empty if the thread had ended */
} sc_holder_record;
SC_ASSERT_BYTES(sc_holder_record, 96);

/* The calls that the recorder times. */
typedef enum {
    SC_SPAN_BATCH,
    SC_SPAN_LOADER_START,
    SC_SPAN_FETCH,
    SC_SPAN_FORWARD,
    SC_SPAN_BACKWARD,
    SC_SPAN_OPTIMIZER,
    SC_SPAN_CLOSURE,
    SC_SPAN_COLLECTIVE,
    SC_SPAN_SYNC,
    SC_SPAN_EVALUATION,
    SC_SPAN_SAVE,
    SC_SPAN_LOG,
    SC_SPAN_GC,
    SC_SPAN_FORCED_GC,
    SC_SPAN_EMPTY_CACHE,
    SC_SPAN_COMPILE,
    SC_SPAN_EPOCH_EDGE, /* starting a pass over a loader, its first batch, or its end */
    SC_SPAN_ENVIRONMENT,
    SC_SPAN_COUNT
} sc_span_kind;

/* One such call, with the stack that made it. Frequent short ones are only counted in their step. */
typedef struct {
    int64_t end_ns, duration_ns;
    uint32_t frame;
    uint16_t kind;
    uint16_t detail; /* for an epoch edge, the loader */
} sc_span_record;
SC_ASSERT_BYTES(sc_span_record, 24);

/* Running totals for the sampled thread. */
typedef struct {
    int64_t at_ns, cpu_ns, run_queue_ns;
} sc_clocks_record;
SC_ASSERT_BYTES(sc_clocks_record, 24);

/* Followed by a 64-bit hash of each of a training batch's samples. */
typedef struct {
    int64_t at_ns;
} sc_fingerprints_record;
SC_ASSERT_BYTES(sc_fingerprints_record, 8);

/* The whole process tree, as the launcher sees it. Times are running totals. */
typedef struct {
    int64_t at_ns, tree_cpu_ns, machine_busy_ns;
    int64_t tree_rss_bytes, largest_rss_bytes;
    uint32_t processes, reserved;
    int64_t tree_proportional_bytes; /* with each shared page counted once; only in the last reading, else 0 */
} sc_resources_record;
SC_ASSERT_BYTES(sc_resources_record, 56);

/* A loss that the command printed. */
typedef struct {
    int64_t at_ns;
    double value;
    int64_t step; /* how many steps the log has shown so far; lines may be several steps apart */
} sc_logged_loss_record;
SC_ASSERT_BYTES(sc_logged_loss_record, 24);

/* One use of a span of stepscope.monitor. `name` is the id of a "span" fact. */
typedef struct {
    int64_t end_ns, duration_ns;
    uint32_t name, track; /* spans on one track nest */
} sc_user_span_record;
SC_ASSERT_BYTES(sc_user_span_record, 24);

/* A GPU that the command uses, as its driver sees it. `device` is the id of a "gpu" fact. A figure that the driver does
 * not give is NaN, or -1. */
typedef struct {
    int64_t at_ns;
    int64_t used_bytes, job_bytes;         /* by everyone, and by the command's processes */
    int64_t throttle_reasons;              /* NVML's bits */
    float utilisation, memory_utilisation; /* 0 to 1 */
    float power_w, clock_mhz, temperature_c;
    uint32_t device;
} sc_device_record;
SC_ASSERT_BYTES(sc_device_record, 56);

/* What the device did with the work of one of the host's phases. */
typedef struct {
    double host_ns;
    double device_ns, idle_ns;           /* from reaching the phase to leaving it, and the part without work */
    double maybe_busy_ns, maybe_idle_ns; /* the parts of the idle time, and of the rest, that are guesses */
} sc_device_phase;
SC_ASSERT_BYTES(sc_device_phase, 40);

/* A step that was timed on the device or, in a summary, the sum of those since the warm-up. It is written once the
 * device has finished it. A wait for the device is `host_sync` on the host, and takes none of the device's time. */
typedef struct {
    int64_t end_ns, passed_ns; /* when the host ended it, and when the device did; of the latest in a sum */
    double steps;
    double cost_ns;               /* of timing it */
    double idle_after_waits_ns;   /* the lesser of its idle time and the host's waits, which would have been its lead */
    double read_ns, read_busy_ns; /* that the back end's readings of utilisation have covered since the last record */
    sc_device_phase phases[SC_PHASE_COUNT];
} sc_device_step_record;
SC_ASSERT_BYTES(sc_device_step_record, 536);

/* Only in a summary. Followed by the bytes of an sc_history, from `offset` on. */
typedef struct {
    uint32_t version, offset;
} sc_history_record;
SC_ASSERT_BYTES(sc_history_record, 8);

typedef struct {
    double total;
    double steps, first_step, last_step; /* of those in which it was not 0 */
} sc_tally_sum;
SC_ASSERT_BYTES(sc_tally_sum, 32);

/* Only in a summary: what its history does not count of the steps after the warm-up. */
typedef struct {
    double steps, fetch_ns;
    sc_tally_sum tallies[SC_TALLY_COUNT];
    double tokens, positions, values, environment_steps, environment_ns, acting_ns, environment_calls; /* their work */
    uint32_t work_flags, reserved;
} sc_step_sums_record;
SC_ASSERT_BYTES(sc_step_sums_record, 592);

/* Only in a summary: the samples of one stack and phase, or the timed calls of one stack and kind, since the warm-up.
 */
typedef struct {
    int64_t at_ns; /* of the latest */
    uint32_t frame;
    uint8_t is_call, kind; /* an sc_span_kind, or else an sc_phase */
    uint16_t detail;
    double ns; /* that the calls took, or that taking the samples cost */
    double running_ticks, waiting_ticks;
    double calls, longest_ns;
    double gil_ticks;
} sc_stack_sum_record;
SC_ASSERT_BYTES(sc_stack_sum_record, 64);

/* Only in a summary. A step is bad if one of its losses is NaN or infinite. A step's number is 0 for none. */
typedef struct {
    double steps, latest_step;               /* with a loss */
    double bad_steps, first_step, last_step; /* of the bad ones */
    double since_step;                       /* from which no step was good, if `last_step` is the latest */
    double first_loss;
    uint32_t has_estimates, reserved; /* a loss came too late from its device for its step to be known exactly */
} sc_non_finite_record;
SC_ASSERT_BYTES(sc_non_finite_record, 64);

const char *sc_phase_name(sc_phase phase);

#endif
