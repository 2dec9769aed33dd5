/* Follows a training loop's calls, and says where each step ends and what it holds. It reads no clock and writes
 * nothing: time comes in through the ledger, which the caller brings up to date first, and steps go out through
 * `closed`. */
#ifndef SC_RECORDER_STEPS_LOOP_H
#define SC_RECORDER_STEPS_LOOP_H

#include "recorder/steps/cadence.h"
#include "recorder/steps/feed.h"

/* Zeroed to begin, and then given its callbacks, and the time with sc_loop_start. */
typedef struct {
    /* The open step may end now. `is_tentative` says that the loop's pattern is still being learnt. If this waits for
     * a device, it brings the ledger up to date again, and the wait belongs to the step. */
    void (*at_boundary)(void *context, const sc_step_record *step, bool is_tentative);
    /* It did end at the last boundary. */
    void (*closed)(void *context, const sc_step_record *step, const sc_step_work *work);
    void *context;

    sc_ledger ledger;
    sc_feed feed;
    sc_cadence cadence;
    bool is_marked;     /* stepscope.step() has taken over */
    sc_totals base;     /* at the open step's start */
    sc_totals boundary; /* at the last optimizer step, where the open step may have ended */
    bool has_boundary;
    sc_step_record step; /* the open step, as far as the boundary */
    sc_step_work work;
    int64_t closed_steps, closed_samples;
} sc_loop;

void sc_loop_start(sc_loop *loop, int64_t now_ns);

/* The training thread asks a loader for a batch, or to start a pass. What it gets goes to the feed. */
void sc_loop_ask(sc_loop *loop, unsigned loader);

/* A backward pass begins that accumulates gradients. `all_reduced` says that DDP synchronises it. */
void sc_loop_backward(sc_loop *loop, bool all_reduced);

/* Such a pass has ended, in a process that has no optimizer. */
void sc_loop_end_at_backward(sc_loop *loop);

/* Before an optimizer steps: whether that shows the open step to have ended at its boundary. If so, close it. */
bool sc_loop_is_repeat(const sc_loop *loop, const void *optimizer);
void sc_loop_close(sc_loop *loop);

/* An optimizer has stepped, or GradScaler has skipped its step. */
void sc_loop_stepped(sc_loop *loop, const void *optimizer);

/* stepscope.step(). The first takes in all steps so far, and nothing else ends one afterwards. `samples` is -1 if it
 * was not given. */
void sc_loop_mark(sc_loop *loop, int64_t samples);

/* The process ends: closes a step that was waiting to learn whether it was over. */
void sc_loop_finish(sc_loop *loop);

/* What has happened since the last step ended, as a step with number 0. */
sc_step_record sc_loop_tail(const sc_loop *loop);

/* Backward passes begun in the open step, and whether one of its optimizers has stepped. */
uint32_t sc_loop_backwards(const sc_loop *loop);
bool sc_loop_is_past_optimizer(const sc_loop *loop);

#endif
