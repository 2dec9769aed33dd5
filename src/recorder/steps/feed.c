/* Whether a batch is for training shows only in what follows it. So batches wait in a queue, from which each backward
 * pass takes one; that also puts them in the right step when a framework fetches ahead. Where several loaders feed one
 * backward pass, only the first counts.
 *
 * Forward passes that lead to no backward pass are evaluation if the same loader is then asked again, or if they ran a
 * model that is otherwise trained in eval() mode and without gradients. Their time is then moved to that phase. A
 * frozen teacher or a generator under no_grad meets neither test, and stays in `forward`.
 *
 * A policy is run in just that way to gather its training data. So once there is an environment, rollout.h decides. */
#include "recorder/steps/feed.h"

#include <string.h>

static uint64_t bit(unsigned loader) {
    return (uint64_t)1 << loader;
}

/* Removes up to `most` of a loader's oldest batches, and returns what they held. */
static sc_amount dequeue(sc_feed *feed, unsigned loader, unsigned most) {
    sc_amount sum = {0};
    unsigned kept = 0;
    for (unsigned i = 0; i < feed->queued; i++) {
        if (feed->queue[i].loader == loader && i - kept < most) {
            sc_amount amount = sc_amount_in_layout(feed->queue[i].amount, feed->layout);
            sc_amount_add(&sum, &amount);
        } else {
            feed->queue[kept++] = feed->queue[i];
        }
    }
    feed->queued = kept;
    return sum;
}

static void open_stretch(sc_feed *feed, const sc_ledger *ledger, unsigned loader) {
    sc_feed_stretch *stretch = &feed->stretch;
    stretch->open = true;
    stretch->has_batch = stretch->has_forward = stretch->has_gradients = stretch->has_eval_mode = false;
    stretch->loader = loader;
    stretch->in_eval_mode = NULL;
    memcpy(stretch->start_ns, ledger->totals.phase_ns, sizeof stretch->start_ns);
}

static void extend_stretch(sc_feed *feed, const sc_ledger *ledger) {
    memcpy(feed->stretch.end_ns, ledger->totals.phase_ns, sizeof feed->stretch.end_ns);
}

static void count_as_evaluation(sc_feed *feed, sc_ledger *ledger) {
    sc_feed_stretch *stretch = &feed->stretch;
    sc_ledger_move(ledger, stretch->start_ns, stretch->end_ns, SC_PHASE_EVALUATION);
    feed->rollout.is_open = false;
    if (stretch->loader) {
        dequeue(feed, stretch->loader, SC_FEED_QUEUE);
        feed->evaluation_loaders |= bit(stretch->loader);
        feed->evaluated_loader = stretch->loader;
    }
    ledger->totals.tally[SC_TALLY_EVALUATIONS] += !feed->in_pass;
    feed->in_pass = true;
    feed->passes.count = 0;
    stretch->open = false;
}

bool sc_feed_only_evaluates(const sc_feed *feed, unsigned loader) {
    return feed->evaluation_loaders & ~feed->training_loaders & bit(loader);
}

/* Time is moved only once, so what a play has taken ends any stretch. */
static void close_rollout(sc_feed *feed, sc_ledger *ledger) {
    if (sc_rollout_close(&feed->rollout, ledger))
        feed->stretch.open = false;
}

void sc_feed_environment(sc_feed *feed, sc_ledger *ledger, bool is_scored) {
    sc_rollout_acted(&feed->rollout, ledger, is_scored);
    ledger->totals.tally[SC_TALLY_EVALUATIONS] += is_scored && !feed->in_pass;
    feed->in_pass = is_scored;
    feed->has_environment = true;
    feed->stretch.open = false;
    feed->evaluating = false;
}

bool sc_feed_generate(sc_feed *feed, sc_ledger *ledger) {
    const sc_feed_stretch *stretch = &feed->stretch;
    if (!stretch->open || stretch->has_gradients || !feed->queued || !(feed->training_loaders & bit(stretch->loader)))
        return false;
    close_rollout(feed, ledger);
    sc_rollout_acted(&feed->rollout, ledger, false);
    feed->evaluating = false;
    return true;
}

void sc_feed_generated(sc_feed *feed, sc_ledger *ledger) {
    unsigned loader = feed->stretch.loader;
    sc_rollout_acted(&feed->rollout, ledger, false);
    close_rollout(feed, ledger);
    open_stretch(feed, ledger, loader);
    feed->stretch.has_batch = true;
    for (unsigned i = 0; i < feed->queued; i++) /* they are only prompts, so the model's input tells the rest */
        feed->queue[i].amount.values = 0;
}

void sc_feed_ask(sc_feed *feed, sc_ledger *ledger, unsigned loader) {
    close_rollout(feed, ledger);
    sc_feed_stretch *stretch = &feed->stretch;
    bool again = stretch->open && stretch->loader == loader;
    bool trains = feed->training_loaders & bit(loader);
    if (stretch->open && stretch->has_forward) {
        bool continues = feed->in_pass && stretch->loader == feed->evaluated_loader;
        if (again)
            extend_stretch(feed, ledger);
        if (stretch->has_gradients ? again && feed->training_loaders && !trains
                                   : again || stretch->has_eval_mode || continues)
            count_as_evaluation(feed, ledger);
    }
    if (!stretch->open || !again)
        open_stretch(feed, ledger, loader);
    feed->evaluating = sc_feed_only_evaluates(feed, loader);
}

void sc_feed_batch(sc_feed *feed, unsigned loader, const sc_amount *amount, bool is_first) {
    feed->under_way |= is_first ? 0 : bit(loader);
    if (feed->queued == SC_FEED_QUEUE)
        dequeue(feed, feed->queue[0].loader, SC_FEED_QUEUE / 2);
    feed->queue[feed->queued].loader = loader;
    feed->queue[feed->queued++].amount = *amount;
    feed->stretch.has_batch |= feed->stretch.loader == loader;
}

static void end_pass(sc_feed *feed, sc_ledger *ledger, unsigned loader, bool ran_out) {
    if ((feed->training_loaders & bit(loader)) && (ran_out || (feed->under_way & bit(loader))))
        ledger->totals.tally[SC_TALLY_EPOCH_ENDS]++;
    feed->under_way &= ~bit(loader);
}

void sc_feed_exhausted(sc_feed *feed, sc_ledger *ledger, unsigned loader) {
    close_rollout(feed, ledger);
    end_pass(feed, ledger, loader, true);
    if (feed->evaluating && feed->in_pass && feed->stretch.open) {
        extend_stretch(feed, ledger);
        count_as_evaluation(feed, ledger);
        open_stretch(feed, ledger, feed->evaluated_loader); /* a loader that looks ahead has one batch still out */
    }
    feed->evaluating = false;
}

void sc_feed_restarted(sc_feed *feed, sc_ledger *ledger, unsigned loader) {
    end_pass(feed, ledger, loader, false);
    /* A pass that trained nothing was a peek, or gathered statistics. */
    if (!(feed->training_loaders & bit(loader)))
        dequeue(feed, loader, SC_FEED_QUEUE);
}

static bool is_trained(const sc_feed *feed, const void *module) {
    for (unsigned i = 0; i < feed->trained_count; i++)
        if (feed->trained_modules[i] == module)
            return true;
    return false;
}

bool sc_feed_forward(sc_feed *feed, sc_ledger *ledger, const void *module, bool training_mode, bool gradients) {
    sc_feed_stretch *stretch = &feed->stretch;
    bool plays = feed->rollout.gathers || feed->rollout.scores;
    if (plays && !gradients)
        return false;
    if (plays)
        close_rollout(feed, ledger);
    if (!gradients) {
        sc_rollout_open(&feed->rollout, ledger);
        if (!stretch->open || (stretch->has_gradients && !stretch->has_batch))
            open_stretch(feed, ledger, 0);
        stretch->has_forward = true;
        if (!training_mode && (stretch->loader || !feed->has_environment))
            stretch->in_eval_mode = module;
        if (stretch->in_eval_mode == module && !training_mode && is_trained(feed, module))
            feed->evaluating = stretch->has_eval_mode = true;
        return false;
    }
    /* It was evaluated before its very first step. A compiled graph has no module. */
    stretch->has_eval_mode |= training_mode && module && stretch->in_eval_mode == module;
    if (stretch->open && stretch->has_eval_mode && !stretch->has_gradients && !stretch->has_batch)
        count_as_evaluation(feed, ledger);
    sc_rollout_open(&feed->rollout, ledger);
    stretch->has_forward = stretch->has_gradients = true;
    feed->evaluating = feed->evaluating && !training_mode;
    if (training_mode && feed->trained_count < SC_FEED_MODULES && !is_trained(feed, module))
        feed->trained_modules[feed->trained_count++] = module;
    /* A loader's batch says what it holds, unless it has no tensor, as when the loop tokenises it. */
    return feed->queued ? !feed->queue[0].amount.values : !feed->from_loader.values;
}

void sc_feed_sequences(sc_feed *feed, int64_t rows, int64_t length) {
    for (unsigned i = 0; i < feed->queued && !feed->layout; i++)
        feed->layout = sc_amount_layout(&feed->queue[i].amount, rows, length);
    if (feed->passes.count && !feed->layout)
        feed->layout = sc_amount_layout(&feed->passes.items[feed->passes.count - 1].input, rows, length);
}

void sc_feed_forward_done(sc_feed *feed, const sc_ledger *ledger) {
    if (feed->stretch.open && !feed->stretch.has_gradients)
        extend_stretch(feed, ledger);
}

/* Takes one batch from each loader that has more than `spare` waiting. */
static bool use_batches(sc_feed *feed, sc_ledger *ledger, unsigned spare) {
    uint64_t seen = 0;
    bool used = false;
    for (unsigned i = 0; i < feed->queued;) {
        unsigned loader = feed->queue[i].loader, waiting = 0;
        for (unsigned j = i; j < feed->queued && waiting <= spare && !(seen & bit(loader)); j++)
            waiting += feed->queue[j].loader == loader;
        seen |= bit(loader);
        if (waiting <= spare) {
            i++;
            continue;
        }
        sc_amount amount = dequeue(feed, loader, 1);
        feed->training_loaders |= bit(loader);
        feed->loader = feed->loader ? feed->loader : loader;
        if (spare ? loader == feed->loader : !used) {
            sc_amount_add(&feed->from_loader, &amount);
            ledger->totals.tally[SC_TALLY_BATCHES]++;
        }
        used = true;
    }
    return used;
}

/* A thread that fetches ahead, or a pass that was left early, leaves evaluation batches in the queue. */
static void drop_strays(sc_feed *feed) {
    uint64_t waiting = 0;
    for (unsigned i = 0; i < feed->queued; i++)
        waiting |= bit(feed->queue[i].loader);
    uint64_t strays = waiting & ~feed->training_loaders;
    if (!(feed->in_pass && (waiting & feed->training_loaders)))
        strays &= waiting & ~feed->evaluation_loaders ? feed->evaluation_loaders : 0;
    for (unsigned loader = 0; strays && loader < SC_MAX_LOADERS; loader++)
        if (strays & bit(loader))
            dequeue(feed, loader, SC_FEED_QUEUE);
}

/* Where a step's backward passes follow different modules, as a GAN's do, the first counts. */
static void use_passes(sc_feed *feed) {
    sc_pass pass = sc_passes_take(&feed->passes);
    if (!pass.input.samples || (feed->from_input.samples && pass.module != feed->first_module))
        return;
    sc_amount amount = sc_amount_in_layout(pass.input, feed->layout);
    sc_amount_add(&feed->from_input, &amount);
    feed->first_module = pass.module;
}

void sc_feed_train(sc_feed *feed, sc_ledger *ledger) {
    close_rollout(feed, ledger);
    drop_strays(feed);
    use_batches(feed, ledger, 0);
    use_passes(feed);
    feed->stretch.open = feed->in_pass = false;
    feed->evaluating = false;
}

static void add_work(sc_step_work *work, const sc_amount *amount) {
    work->tokens += amount->tokens;
    work->positions += amount->positions;
    work->values += amount->values;
    work->flags |= amount->flags;
}

void sc_feed_settle(sc_feed *feed, sc_ledger *ledger, sc_step_record *step, sc_step_work *work) {
    close_rollout(feed, ledger);
    while (feed->queued > 1 && use_batches(feed, ledger, 1))
        continue;
    if (feed->loader) {
        if (!step->loader) { /* in place of a guess */
            step->samples = 0;
            *work = (sc_step_work){0};
        }
        step->samples += feed->from_loader.samples;
        step->samples_source = SC_SAMPLES_LOADER;
        step->loader = step->loader ? step->loader : (uint16_t)feed->loader;
        feed->from_input.flags &= SC_WORK_PADDED;
        add_work(work, feed->from_loader.values ? &feed->from_loader : &feed->from_input);
    } else if (feed->from_input.samples && !step->samples) {
        step->samples = feed->from_input.samples;
        step->samples_source = SC_SAMPLES_MODEL_INPUT;
        add_work(work, &feed->from_input);
    }
    feed->from_loader = feed->from_input = (sc_amount){0};
    feed->loader = 0;
    feed->stretch.open = false;
}
