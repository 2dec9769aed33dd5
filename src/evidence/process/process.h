/* Everything that one process recorded, checked and indexed. */
#ifndef SC_EVIDENCE_PROCESS_PROCESS_H
#define SC_EVIDENCE_PROCESS_PROCESS_H

#include <string.h>

#include "capture/history.h"
#include "capture/rehearsal_format.h"
#include "evidence/process/facts.h"
#include "run/origin.h"

typedef struct {
    sc_step_record record;
    bool has_loss;
    double loss; /* what the step's first optimizer minimised; may be NaN */
    bool has_second_loss;
    double second_loss; /* the same for its later optimizers, as in a GAN */
    sc_step_work work;
} sc_step;

typedef struct {
    const char *name, *file;
    sc_origin origin;
    bool is_user_code; /* short for its origin's owner being the user */
} sc_function;

/* An object or function of a library's, that a loader, a framework or a Compose handed work to. */
typedef struct {
    const char *name; /* "ColorJitter" */
    const sc_function *function;
    const struct sc_frame *owner; /* the lead's line that answers for it; NULL for the stack's own */
    bool is_built_there;
} sc_library_part;

typedef struct sc_frame {
    uint32_t caller; /* always a smaller id */
    const sc_function *function;
    int line;
    const char *source;          /* of a line of user code; may be NULL */
    uint32_t user;               /* the innermost frame of user code, this one included; 0 if there is none */
    uint32_t errand;             /* the outermost call on its stack that leads to no training; 0 if there is none */
    const sc_library_part *part; /* the innermost one below `user`; may be NULL */
} sc_frame;

/* A stack, and the part of the window that it stands for. */
typedef struct {
    sc_sample_record record;
    double running_s, waiting_s; /* 0 outside the window */
    double gil_s;                /* a trainer's wait for the GIL, which is no part of those */
} sc_sample;

typedef struct {
    int64_t at_ns;
    uint64_t hash;
} sc_fingerprint;

/* One thing that happened in a rehearsal. evidence/rehearsal/rehearsal.h fills in what follows the tail. */
typedef struct {
    sc_act_record record;
    const char *tail; /* aligned, and followed by two NULs */
    size_t tail_bytes;
    uint32_t updates, evaluated; /* as in sc_course, before it */
    uint32_t pass;               /* of the batch that was in hand; 0 for none */
} sc_act;

typedef struct {
    const char *name; /* of its files, without the segment */
    int pid, parent_pid;
    SC_VECTOR(sc_step) steps;
    int64_t window_start_step, window_end_step; /* 0 if not reached */
    sc_facts facts;
    sc_libraries libraries;
    SC_VECTOR(sc_function *) functions; /* by id; 0 is a placeholder, as it is for frames */
    SC_VECTOR(sc_frame) frames;
    SC_VECTOR(sc_sample) samples;
    SC_VECTOR(sc_holder_record) holders;
    SC_VECTOR(sc_span_record) spans;
    SC_VECTOR(sc_clocks_record) clocks;
    SC_VECTOR(sc_fingerprint) fingerprints; /* one for each training sample, in order */
    SC_VECTOR(sc_act) acts;
    SC_VECTOR(sc_resources_record) resources;
    SC_VECTOR(sc_logged_loss_record) logged_losses;
    SC_VECTOR(sc_user_span_record) user_spans;
    SC_VECTOR(sc_device_record) devices;
    SC_VECTOR(sc_device_step_record) device_steps; /* the first may be the sum of those that were folded */
    size_t node;                      /* in a job on several machines; process ids are unique only within one */
    double run_queue_share;           /* of its running time in the window: ready, but without a processor */
    double gil_share[SC_PHASE_COUNT]; /* of a trainer's window: waiting for other threads to let go of the GIL */
    bool damaged;                     /* a file of it was cut, missing or malformed; what the rest hold is here */
    int64_t lost_steps;               /* that those files held, as far as later steps show */

    int64_t folded_steps;                        /* in a long recording, those before the first of `steps` */
    double first_loss;                           /* of its very first step, folded or not; NaN if that has none */
    sc_history *history;                         /* of all its steps; never NULL */
    sc_step_sums_record step_sums;               /* likewise */
    sc_non_finite_record non_finite;             /* likewise */
    SC_VECTOR(sc_stack_sum_record) folded_calls; /* folded samples are among `samples` */
    bool lacks_sums;  /* its summary is of the first release, so those three and its samples are of the detail only */
    const char *stem; /* its files' path, and how far they have been read */
    size_t segment, offset;
} sc_process;

/* A process that recorded nothing. */
sc_process *sc_process_new(sc_arena *arena, const char *name);

static inline int64_t sc_process_total_steps(const sc_process *process) {
    return process->folded_steps + (int64_t)process->steps.count;
}

/* Whether it worked for one of the trainer's loaders; with 0, for any. */
bool sc_process_is_worker_of(const sc_process *process, const sc_process *trainer, int64_t loader_id);

static inline double sc_step_seconds(const sc_step *step) {
    return (double)(step->record.end_ns - step->record.start_ns) * 1e-9;
}

#endif
