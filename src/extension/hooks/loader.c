/* DataLoader: starting a pass, taking a batch, and building one. */
#include <string.h>

#include "extension/hooks/batch.h"
#include "extension/hooks/hooks.h"
#include "extension/sampler.h"

enum { BATCHES_SHOWN_AT_FIRST = 8, SHOWN_BATCH_PERIOD = 16, MOST_BATCHES_SHOWN = 64, MOST_ITERATORS = 256 };

typedef struct {
    sc_batch_habit habit;
    bool pass_is_new;
    uint64_t batches, shown;
} loader_state;

/* Loaders that the glue has not seen share number 1; those past the limit share the last. */
static loader_state loaders[SC_MAX_LOADERS];
static unsigned last_loader = 1;

unsigned sc_hooks_add_loader(int64_t batch_size) {
    last_loader += last_loader + 1 < SC_MAX_LOADERS;
    loaders[last_loader].habit = (sc_batch_habit){.full_size = batch_size > 0 ? batch_size : 0};
    return last_loader;
}

static unsigned checked(int64_t loader) {
    return loader >= 1 && loader < SC_MAX_LOADERS ? (unsigned)loader : 1;
}

/* The most recently used come first, so the search is short, and those that drop out are long gone. */
static struct iterator {
    const PyObject *address;
    unsigned loader;
} iterators[MOST_ITERATORS];

static struct iterator *bring_forward(const PyObject *address) {
    size_t at = 0;
    while (at < MOST_ITERATORS - 1 && iterators[at].address != address)
        at++;
    struct iterator found = iterators[at].address == address ? iterators[at] : (struct iterator){address, 1};
    memmove(iterators + 1, iterators, at * sizeof *iterators);
    iterators[0] = found;
    return iterators;
}

void sc_hooks_forget_loaders(void) {
    memset(loaders, 0, sizeof loaders);
    memset(iterators, 0, sizeof iterators);
    last_loader = 1;
}

void sc_hooks_add_iterator(const PyObject *iterator, int64_t loader) {
    bring_forward(iterator)->loader = checked(loader);
}

unsigned sc_hooks_loader_of(const PyObject *iterator) {
    return checked(bring_forward(iterator)->loader);
}

/* The callback gives a loader's number. */
static PyObject *start_pass(const sc_intercepted *call) {
    unsigned loader = checked(sc_py_take_int(sc_glue_ask(call->callback, sc_intercepted_args(call, 0), NULL)));
    sc_span span = sc_recorder_begin_load(SC_SPAN_LOADER_START, loader);
    PyObject *iterator = sc_intercepted_pass(call);
    sc_recorder_end_load(&span, loader, NULL, false);
    loaders[loader].pass_is_new = true;
    return iterator;
}

/* The glue notes the shape and the padding of a few of the batches. */
static void show_batch(const sc_intercepted *call, PyObject *batch, unsigned loader, const sc_token_count *text) {
    loader_state *state = &loaders[loader];
    bool due = state->batches < BATCHES_SHOWN_AT_FIRST || state->batches % SHOWN_BATCH_PERIOD == 0;
    state->batches++;
    if (due && state->shown++ < MOST_BATCHES_SHOWN)
        sc_glue_call(call->callback,
                     Py_BuildValue("(IOLLLL)", loader, batch, (long long)(text->is_read ? text->rows : 0),
                                   (long long)text->width, (long long)text->tokens, (long long)text->longest),
                     NULL);
}

static PyObject *take_batch(const sc_intercepted *call) {
    const sc_control *control = sc_output_control;
    if (!control)
        return sc_intercepted_pass(call);
    unsigned loader = sc_hooks_loader_of(sc_intercepted_argument(call, 0));
    loader_state *state = &loaders[loader];
    sc_span span = sc_recorder_begin_load(SC_SPAN_BATCH, loader);
    PyObject *batch = sc_intercepted_pass(call);
    sc_unseen unseen = sc_unseen_begin();
    sc_token_count text = {0};
    sc_amount amount = batch ? sc_batch_measure(batch, &state->habit, &text) : (sc_amount){0};
    bool for_training = sc_recorder_end_load(&span, loader, batch ? &amount : NULL, state->pass_is_new) && batch;
    state->pass_is_new = false;
    if (for_training && control->fingerprints && amount.samples > 0)
        sc_batch_write_fingerprints(batch, amount.samples);
    if (for_training && control->sample_stacks)
        show_batch(call, batch, loader, &text);
    sc_unseen_end(&unseen);
    return batch;
}

static PyObject *run_worker(const sc_intercepted *call) {
    sc_sampler_activate();
    return sc_intercepted_pass(call);
}

const sc_role sc_loader_roles[] = {
    {"start_pass", start_pass, SC_SPAN_LOADER_START},
    {"batch", take_batch, SC_SPAN_BATCH},
    {"fetch", sc_intercepted_time, SC_SPAN_FETCH},
    {"worker", run_worker, SC_SPAN_FETCH},
    {0},
};
