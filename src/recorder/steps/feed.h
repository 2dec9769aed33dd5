/* Follows batches from their loaders to the backward pass that uses them, and so tells training from evaluation. */
#ifndef SC_RECORDER_STEPS_FEED_H
#define SC_RECORDER_STEPS_FEED_H

#include "recorder/steps/passes.h"
#include "recorder/steps/rollout.h"

enum { SC_MAX_LOADERS = 64, SC_FEED_QUEUE = 1024, SC_FEED_MODULES = 32 };

/* The time since the script turned to a loader or ran a model without gradients. It may prove to be evaluation. */
typedef struct {
    bool open, has_batch, has_forward, has_gradients, has_eval_mode;
    unsigned loader;
    const void *in_eval_mode;                                 /* the last module that ran so, without gradients */
    int64_t start_ns[SC_PHASE_COUNT], end_ns[SC_PHASE_COUNT]; /* the ledger's totals */
} sc_feed_stretch;

/* Zeroed to begin. Loaders are numbered from 1, below SC_MAX_LOADERS. */
typedef struct {
    struct {
        uint32_t loader;
        sc_amount amount;
    } queue[SC_FEED_QUEUE]; /* fetched, and not yet trained on */
    unsigned queued;
    uint64_t training_loaders, evaluation_loaders; /* bit sets */
    uint64_t under_way;                            /* the loaders that are past a pass's first batch */
    const void *trained_modules[SC_FEED_MODULES];
    unsigned trained_count;
    sc_feed_stretch stretch;
    unsigned evaluated_loader;
    bool in_pass;           /* evaluation has been seen since the last training */
    atomic_bool evaluating; /* and seems to be going on now; the sampler reads it */
    sc_rollout rollout;
    bool has_environment;
    sc_passes passes;
    sc_layout layout; /* of batches whose size is a guess */

    /* The open step's. */
    sc_amount from_loader, from_input;
    unsigned loader;
    const void *first_module;
} sc_feed;

/* The training thread asks a loader for a batch, or to start a pass. The ledger must be up to date, here and below. */
void sc_feed_ask(sc_feed *feed, sc_ledger *ledger, unsigned loader);

/* A loader gave a batch, to any thread. */
void sc_feed_batch(sc_feed *feed, unsigned loader, const sc_amount *amount, bool is_first);

/* A loader had none left, or began a new pass. Either ends an epoch: Lightning counts batches, and never runs out. */
void sc_feed_exhausted(sc_feed *feed, sc_ledger *ledger, unsigned loader);
void sc_feed_restarted(sc_feed *feed, sc_ledger *ledger, unsigned loader);

/* Whether the loader has been seen to feed evaluation, and never training. */
bool sc_feed_only_evaluates(const sc_feed *feed, unsigned loader);

/* Around an outermost forward call. Returns whether to add it to `passes`. */
bool sc_feed_forward(sc_feed *feed, sc_ledger *ledger, const void *module, bool training_mode, bool gradients);
void sc_feed_forward_done(sc_feed *feed, const sc_ledger *ledger);

/* A module that knows its layout was given this many sequences of this length. */
void sc_feed_sequences(sc_feed *feed, int64_t rows, int64_t length);

/* An environment is called; afterwards, `rollout` is told that it has stepped. */
void sc_feed_environment(sc_feed *feed, sc_ledger *ledger, bool is_scored);

/* Around generating text. If a training batch awaits its forward pass, that is training data, and the first is true. */
bool sc_feed_generate(sc_feed *feed, sc_ledger *ledger);
void sc_feed_generated(sc_feed *feed, sc_ledger *ledger);

/* A backward pass uses up a batch. */
void sc_feed_train(sc_feed *feed, sc_ledger *ledger);

/* An optimizer has stepped, so what was fetched, beyond one batch of look-ahead, has been trained on. Adds the samples
 * since the last call to `step`, and what they held to `work`. */
void sc_feed_settle(sc_feed *feed, sc_ledger *ledger, sc_step_record *step, sc_step_work *work);

#endif
