/* The recorder: turns the calls that the hooks report into steps. One for each process.
 *
 * Callers hold a common lock (the GIL). Only the training thread is timed. That is the main thread, until another one
 * trains while it does not. */
#ifndef SC_RECORDER_RECORDER_H
#define SC_RECORDER_RECORDER_H

#include "recorder/language.h"
#include "recorder/output.h"
#include "recorder/steps/feed.h"

/* `language` is kept. */
SC_MUST_USE sc_status sc_recorder_start(const char *control_path, const char *about, const sc_language *language,
                                        sc_error *err);

/* Closes a step that was waiting to learn whether it was over. For the end of the process. */
void sc_recorder_finish(void);

/* After that, for a process that lives on and may start it again. */
void sc_recorder_stop(void);

/* Whether a call of this kind, made now by this thread, would be timed. */
bool sc_recorder_would_time(sc_span_kind kind);

/* Whether this is the training thread, and it is being timed. */
bool sc_recorder_is_timing(void);

/* Whether this is the training thread, timed or not. */
bool sc_recorder_is_training_thread(void);

sc_span sc_recorder_begin(sc_span_kind kind);
void sc_recorder_end(const sc_span *span);

/* Ends a span that proved to be nothing, giving its time back to the phase around it. */
void sc_recorder_cancel(const sc_span *span);

void sc_recorder_tally(sc_tally tally, uint32_t count);

/* Around starting a pass over a loader (SC_SPAN_LOADER_START) and taking a batch from it (SC_SPAN_BATCH). `batch` is
 * NULL if there was no batch. `is_first` marks the first batch of a pass. Returns whether it may be for training. */
sc_span sc_recorder_begin_load(sc_span_kind kind, unsigned loader);
bool sc_recorder_end_load(const sc_span *span, unsigned loader, const sc_amount *batch, bool is_first);

/* Sets *wants_input if the caller should add the pass to sc_recorder_passes. */
sc_span sc_recorder_begin_forward(const void *module, bool training_mode, bool gradients, bool *wants_input);
void sc_recorder_end_forward(const sc_span *span);

/* A module has returned that had no span of its own. */
void sc_recorder_end_inner_call(void);

sc_passes *sc_recorder_passes(void);

/* A module that knows its layout was given this many sequences of this length. */
void sc_recorder_sequences(int64_t rows, int64_t length);

/* Around an environment's step or reset, which must be one that would be timed. `is_scored` says that it evaluates. */
sc_span sc_recorder_begin_environment(bool is_scored);
void sc_recorder_end_environment(const sc_span *span, int64_t steps);

/* Around generating text. The second is called only if the first returned true. */
bool sc_recorder_begin_generation(void);
void sc_recorder_end_generation(void);

/* `trains` is false for autograd.grad(). `all_reduced` says that DDP synchronises this pass. */
sc_span sc_recorder_begin_backward(bool trains, bool all_reduced);
void sc_recorder_end_backward(const sc_span *span, bool trains);

/* Backward passes begun in the open step, and whether one of its optimizers has stepped. */
uint32_t sc_recorder_backwards(void);
bool sc_recorder_is_past_optimizer(void);

/* Unless one is expected, each backward pass ends a step. */
void sc_recorder_expect_optimizer(bool expects);
sc_span sc_recorder_begin_optimizer(const void *optimizer);
void sc_recorder_end_optimizer(const sc_span *span, const void *optimizer);

/* Whether the training thread is in a backward pass. If so, an optimizer that steps in one of its hooks begins with the
 * second, on whichever thread autograd runs it. */
bool sc_recorder_is_in_backward(void);
sc_span sc_recorder_begin_hooked_optimizer(void);

/* What the training thread called while it captured a device's graph. */
typedef struct {
    uint32_t backwards, optimizer_steps;
    const void *optimizer; /* the last to step */
    sc_pass pass;          /* that the last backward pass used */
} sc_graph;

/* Whether any thread is capturing a graph, so that the device must be left alone; and whether this one is, and trains.
 */
bool sc_recorder_is_capturing(void);
bool sc_recorder_is_capturing_here(void);

/* Between these, backward passes and optimizers are timed, but count only at each replay. */
void sc_recorder_begin_capture(void);
sc_graph sc_recorder_end_capture(void);

/* Around the replay of a graph that holds either. */
sc_span sc_recorder_begin_replay(const sc_graph *graph);
void sc_recorder_end_replay(const sc_span *span, const sc_graph *graph);

/* Whether this thread's steps are recorded. It may become the training thread by asking. */
bool sc_recorder_takes_steps(void);

/* stepscope.step(). After the first, nothing else ends a step. `samples` is -1 if it was not given. */
void sc_recorder_mark(int64_t samples);

/* Tells the launcher the size of the job and, at the window's start, the device's memory. */
void sc_recorder_set_job(uint32_t local_ranks, uint32_t world_size);
void sc_recorder_set_device_memory(int64_t reserved_bytes, int64_t free_bytes);

/* From the next step on, the language's `look_at_device` is used. See device_marks.h. */
void sc_recorder_time_device(bool reading_waits);

/* Whether that has begun. Safe in a signal handler. */
bool sc_recorder_times_device(void);

/* For a step, lately; 0 if that is not known yet. */
double sc_recorder_hook_cost_ns(void);

/* The script may run any code of ours at this point. It is called some hundred times a second. */
void sc_recorder_tick(void);

/* While GradScaler decides whether to step, its reads are waits for the device, and not the optimizer's work. */
void sc_recorder_set_in_scaler(bool is_in);

void sc_recorder_listen(sc_listener listener);

/* The phase that a stack sample taken now belongs to. Safe in a signal handler. */
sc_phase sc_recorder_phase(void);

#endif
