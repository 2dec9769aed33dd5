/* The recording half of `memory profile`. It writes raw readings as facts, and evidence/memory/load.c reads them:
 *
 *   memory_latest  the last boundary passed, so that a run that dies in mid-step still has an answer
 *   memory_step    the boundaries of one finished step
 *   memory_peak    what was alive at the peak, by part and by stack
 *   memory_census  everything alive at the end of a few steps, and who holds it; a leak is the difference of two
 *   memory_refused an allocation that failed
 *   memory_evaluation_peak  the evaluation in which memory rose highest
 *
 * The first step is closed only in hindsight, when the second may be under way. So readings gather in `open`, move to
 * `ended` when an optimizer has stepped, and only `ended` is written when the recorder closes a step. */
#include <math.h>

#include "base/clock.h"
#include "extension/bindings/allocations.h"
#include "extension/stacks.h"
#include "platform/host_memory.h"
#include "platform/machine.h"
#include "recorder/allocations/evaluations.h"
#include "recorder/allocations/sites.h"
#include "recorder/allocations/tap.h"

enum { MOST_SITES = 400, SMALLEST_ALARM_STEP_BYTES = 16 << 20, LAST_EARLY_CENSUS = 4 };

typedef struct {
    bool taken;
    long long allocated, reserved, peak, used; /* in bytes; -1 where unknown */
} reading;

typedef struct {
    long long parameters, gradients, optimizer_state;
    long long releasable; /* the gradients that are not views of a bucket */
} weights;

typedef struct {
    reading after_forward, after_backward, after_optimizer;
    long long gradients_before; /* still allocated when the first backward pass began */
    long long gradients, heap;
    uint64_t last_serial;
} step_readings;

static struct {
    PyObject *glue;
    bool on_device, in_forward, in_optimizer;
    reading after_input;
    weights weighed;
    step_readings open, ended;
    uint64_t step_began; /* the last serial of the last closed step */
    sc_evaluations evaluations;
    bool in_framework_evaluation, in_rollout;
    long long device_peak;
    unsigned loader, trained_loader; /* that gave the latest batch, and the latest before a backward pass */
    uint32_t training_stack;
} state;

/* Whether the glue answered with four numbers. */
static bool ask_four(const char *method, PyObject *args, long long *a, long long *b, long long *c, long long *d) {
    PyObject *answer = sc_glue_ask_method(state.glue, method, args);
    bool answered = answer && PyTuple_Check(answer) && PyArg_ParseTuple(answer, "LLLL", a, b, c, d);
    Py_XDECREF(answer);
    PyErr_Clear();
    return answered;
}

static sc_allocation_table read_table(void) {
    sc_allocation_table table = *sc_tap_lock();
    sc_tap_unlock();
    return table;
}

static reading take_reading(void) {
    reading now = {true};
    if (ask_four("read_device", PyTuple_New(0), &now.allocated, &now.reserved, &now.peak, &now.used)) {
        state.on_device = true;
        return now;
    }
    sc_allocation_table table = read_table();
    long long resident = sc_host_resident_bytes();
    return sc_allocations_are_exact()
               ? (reading){true, table.live_bytes, resident, table.peak_bytes, sc_host_used_bytes()}
               : (reading){true, resident, resident, sc_host_peak_resident_bytes(), sc_host_used_bytes()};
}

/* A device's counter shows a high only if it is a new peak. */
static sc_memory_level level_of(reading now) {
    sc_allocation_table *table = sc_tap_lock();
    sc_memory_level level = {table->live_bytes, table->recent_peak_bytes, table->serial};
    table->recent_peak_bytes = table->live_bytes;
    sc_tap_unlock();
    if (state.on_device || !sc_allocations_are_exact()) {
        level = (sc_memory_level){now.allocated, now.peak > state.device_peak ? now.peak : now.allocated};
        state.device_peak = now.peak;
    }
    return level;
}

static void weigh(void) {
    weights *w = &state.weighed;
    ask_four("weigh", PyTuple_New(0), &w->parameters, &w->gradients, &w->optimizer_state, &w->releasable);
}

/* The phase is for the timeline, and the part is that of the tensors that are made from now on. */
static void enter(const char *phase, sc_part part) {
    sc_tap_lock()->tag = part;
    sc_tap_unlock();
    Py_XDECREF(sc_glue_ask_method(state.glue, "mark", Py_BuildValue("(s)", phase)));
}

/* ---- Facts ---- */

static void finish_fact(sc_json fact, uint32_t stack) {
    sc_output_fact(fact, sc_stacks_write(stack), sc_clock_ns());
}

static void add_reading(sc_json to, const char *key, const reading *value) {
    if (!value->taken)
        return;
    sc_json json = sc_json_add_object(to, key);
    sc_json_add_int(json, "allocated", value->allocated);
    sc_json_add_int(json, "reserved", value->reserved);
    sc_json_add_int(json, "peak", value->peak);
    sc_json_add_int(json, "used", value->used);
}

static void write_latest(const char *phase, const reading *now) {
    sc_json fact = sc_output_new_fact("memory_latest");
    sc_json_add_string(fact, "phase", phase);
    add_reading(fact, "now", now);
    add_reading(fact, "after_input", &state.after_input);
    sc_json_add_int(fact, "parameters", state.weighed.parameters);
    sc_json_add_int(fact, "optimizer_state", state.weighed.optimizer_state);
    sc_json_add_bool(fact, "overflowed", read_table().overflowed);
    finish_fact(fact, 0);
}

static void add_site_list(sc_json fact, const sc_allocation_site *sites, size_t count) {
    int64_t totals[SC_PART_COUNT] = {0};
    sc_json list = sc_json_add_array(fact, "sites"), parts = sc_json_add_object(fact, "parts");
    for (size_t i = 0; i < count; i++) {
        totals[sites[i].part] += sites[i].bytes;
        if (i >= MOST_SITES)
            continue;
        sc_json site = sc_json_add_object(list, NULL);
        sc_json_add_int(site, "frame", sc_stacks_write(sites[i].stack));
        sc_json_add_string(site, "part", sc_part_name(sites[i].part));
        sc_json_add_int(site, "bytes", sites[i].bytes);
        sc_json_add_int(site, "count", sites[i].count);
    }
    for (sc_part part = 0; part < SC_PART_COUNT; part++)
        sc_json_add_int(parts, sc_part_name(part), totals[part]);
}

static void tag_evaluation(sc_allocation *allocations, size_t count) {
    const sc_memory_stretch *worst = sc_evaluations_worst(&state.evaluations);
    for (sc_allocation *one = allocations; worst && one < allocations + count; one++)
        if (one->serial > worst->start_serial && one->serial <= worst->last_serial &&
            (one->tag == SC_PART_ACTIVATIONS || one->tag == SC_PART_OTHER))
            one->tag = SC_PART_EVALUATION;
}

static void add_sites(sc_json fact, size_t (*copy)(const sc_allocation_table *, sc_allocation *)) {
    const sc_allocation_table *table = sc_tap_lock();
    size_t room = table->count + table->departed_count + 1;
    sc_allocation *allocations = malloc(room * sizeof *allocations);
    size_t count = allocations ? copy(table, allocations) : 0;
    sc_tap_unlock();
    tag_evaluation(allocations, count);
    sc_allocation_site *sites = count ? malloc(count * sizeof *sites) : NULL;
    if (sites)
        add_site_list(fact, sites, sc_sites_sum(allocations, count, state.step_began, sites));
    free(sites);
    free(allocations);
}

static void write_evaluation(void) {
    const sc_memory_stretch *worst = sc_evaluations_worst(&state.evaluations);
    if (!worst)
        return;
    sc_json fact = sc_output_new_fact("memory_evaluation_peak");
    sc_json_add_int(fact, "start_bytes", worst->start_bytes);
    sc_json_add_int(fact, "high_bytes", worst->high_bytes);
    sc_json_add_int(fact, "gradient_bytes", worst->gradient_bytes);
    sc_json_add_int(fact, "gathered_bytes", worst->gathered_bytes);
    sc_json_add_int(fact, "other_high_bytes", state.evaluations.other_high_bytes);
    sc_json_add_bool(fact, "has_gradients", worst->has_gradients);
    sc_json_add_bool(fact, "has_failed", worst->has_failed);
    sc_json_add_int(fact, "loader", worst->loader == state.trained_loader ? 0 : worst->loader);
    sc_json_add_int(fact, "training_frame", sc_stacks_write(state.training_stack));
    finish_fact(fact, worst->stack);
}

static void on_alarm(int64_t bytes, uint32_t stack, bool failed);

/* Again at each boundary of the peak's own step, which learns only bit by bit what its tensors are. */
static void write_peak(void) {
    sc_allocation_table table = read_table();
    if (state.on_device || !sc_allocations_are_exact() || table.peak_serial <= state.step_began)
        return;
    sc_json fact = sc_output_new_fact("memory_peak");
    sc_json_add_int(fact, "bytes", table.peak_bytes);
    add_sites(fact, sc_allocation_copy_peak);
    finish_fact(fact, 0);
    sc_tap_set_alarm(on_alarm, table.peak_bytes + table.peak_bytes / 16 + SMALLEST_ALARM_STEP_BYTES);
}

/* Memory is climbing in mid-phase, and the process may be killed before the next boundary. */
static void on_alarm(int64_t bytes, uint32_t stack, bool failed) {
    if (!sc_allocations_may_take_gil())
        return;
    PyGILState_STATE gil = PyGILState_Ensure();
    sc_py_raised raised = sc_py_put_aside();
    sc_tap_set_alarm(on_alarm, INT64_MAX);
    if (!state.on_device) {
        bool in_pass = state.in_forward || state.in_framework_evaluation;
        (in_pass ? sc_evaluations_pass : sc_evaluations_between)(&state.evaluations, level_of((reading){0}));
        write_evaluation();
    }
    write_peak();
    if (failed) {
        sc_json fact = sc_output_new_fact("memory_refused");
        sc_json_add_int(fact, "bytes", bytes);
        finish_fact(fact, stack);
    }
    sc_py_put_back(raised);
    PyGILState_Release(gil);
}

static void add_workers(sc_json fact) {
    PyObject *pids = sc_glue_ask_method(state.glue, "worker_pids", PyTuple_New(0));
    int64_t bytes = 0, workers = 0;
    for (Py_ssize_t i = 0; pids && PyList_Check(pids) && i < PyList_Size(pids); i++) {
        int64_t own = sc_host_private_bytes(sc_py_take_int(Py_NewRef(PyList_GetItem(pids, i))));
        bytes += own > 0 ? own : 0;
        workers += own > 0;
    }
    Py_XDECREF(pids);
    sc_json_add_int(fact, "workers", workers);
    sc_json_add_int(fact, "worker_bytes", bytes);
}

static void write_step(int64_t step, const step_readings *readings) {
    sc_json fact = sc_output_new_fact("memory_step");
    sc_json_add_int(fact, "id", step);
    add_reading(fact, "after_forward", &readings->after_forward);
    add_reading(fact, "after_backward", &readings->after_backward);
    add_reading(fact, "after_optimizer_step", &readings->after_optimizer);
    sc_json_add_int(fact, "gradients_before", readings->gradients_before);
    sc_json_add_int(fact, "gradients", readings->gradients);
    sc_json_add_int(fact, "heap", readings->heap);
    add_workers(fact);
    finish_fact(fact, 0);
}

static bool is_census_due(int64_t steps) {
    const sc_control *control = sc_output_control;
    bool is_last = control && steps == control->warmup_steps + control->window_steps;
    return steps > 1 && (steps <= LAST_EARLY_CENSUS || (steps & (steps - 1)) == 0 || is_last);
}

static void write_census(int64_t step) {
    sc_json fact = sc_output_new_fact("memory_census");
    int64_t address_room = sc_host_address_room_bytes();
    sc_json_add_int(fact, "id", step);
    sc_json_add_number(fact, "host_room",
                       fmin(sc_machine_free_bytes(fact.arena, ""), address_room < 0 ? NAN : (double)address_room));
    if (!state.on_device)
        add_sites(fact, sc_allocation_copy_live);
    finish_fact(fact, 0);
    Py_XDECREF(sc_glue_ask_method(state.glue, "take_census", Py_BuildValue("(L)", (long long)step)));
}

/* ---- Evaluation ---- */

static void begin_stretch(uint32_t stack, bool has_gradients) {
    sc_evaluations_open(&state.evaluations, level_of(take_reading()), stack, has_gradients);
    weigh();
    state.evaluations.open.gradient_bytes = state.weighed.releasable;
}

static void end_stretch(void) {
    sc_evaluations *seen = &state.evaluations;
    if (!seen->is_open)
        return;
    seen->open.is_evaluation |= sc_py_take_truth(sc_glue_ask_method(state.glue, "has_left_eval_mode", PyTuple_New(0)));
    seen->open.is_evaluation &= !state.in_rollout;
    state.in_rollout = false;
    sc_evaluations_close(seen, level_of(take_reading()));
    write_evaluation();
    write_peak();
}

typedef struct {
    long long has_gradients, is_model, in_training_mode, was_trained;
} forward_pass;

/* A pass from the same line as the stretch's first begins another batch. */
static void follow_pass(forward_pass pass) {
    sc_evaluations *seen = &state.evaluations;
    if (pass.has_gradients && (pass.in_training_mode || !seen->open.has_gradients))
        end_stretch();
    if (pass.has_gradients && pass.in_training_mode)
        return;
    uint32_t stack = sc_stacks_current(false);
    if (!seen->is_open)
        begin_stretch(stack, pass.has_gradients);
    if (stack == seen->open.stack) {
        sc_evaluations_batch(seen, level_of(take_reading()));
        seen->open.loader = state.loader;
    }
    seen->open.is_evaluation |=
        sc_recorder_phase() == SC_PHASE_EVALUATION || (pass.was_trained && !pass.in_training_mode);
    state.in_rollout |= sc_recorder_phase() == SC_PHASE_DATA;
    seen->open.is_evaluation &= !state.in_rollout;
}

static void before_framework_evaluation(void) {
    end_stretch();
    begin_stretch(sc_stacks_current(false), false);
    state.evaluations.open.is_evaluation = state.in_framework_evaluation = true;
}

static void after_framework_evaluation(bool has_raised) {
    reading now = take_reading();
    state.in_framework_evaluation = false;
    state.evaluations.open.has_failed = has_raised;
    sc_evaluations_pass(&state.evaluations, level_of(now));
    write_latest("after_evaluation", &now);
    end_stretch();
}

void sc_allocations_batch(unsigned loader) {
    state.loader = loader;
    if (!state.in_framework_evaluation || !sc_recorder_is_timing())
        return;
    sc_evaluations_batch(&state.evaluations, level_of(take_reading()));
    state.evaluations.open.loader = loader;
}

/* ---- Boundaries ---- */

static void before_forward(void) {
    PyObject *frame = (PyObject *)PyEval_GetFrame();
    forward_pass pass = {0};
    ask_four("before_forward", Py_BuildValue("(O)", frame ? frame : Py_None), &pass.has_gradients, &pass.is_model,
             &pass.in_training_mode, &pass.was_trained);
    if (pass.is_model)
        follow_pass(pass);
    if (pass.has_gradients && !state.after_input.taken && !state.step_began) {
        weigh();
        state.after_input = take_reading();
        write_latest("after_input", &state.after_input);
    }
    state.in_forward = true;
    bool evaluates = state.evaluations.is_open && state.evaluations.open.is_evaluation;
    enter(evaluates ? "evaluation" : "forward", SC_PART_ACTIVATIONS); /* until the backward pass, for the loss */
}

static void after_forward(bool has_raised) {
    state.in_forward = false;
    reading now = take_reading();
    Py_XDECREF(sc_glue_ask_method(state.glue, "after_forward", PyTuple_New(0)));
    write_latest("after_forward", &now);
    sc_evaluations_pass(&state.evaluations, level_of(now));
    if (state.evaluations.is_open) {
        state.evaluations.open.has_failed = has_raised;
        write_evaluation();
    }
    write_peak();
}

/* With accumulation, a step has several. The largest is kept. */
static void before_backward(int64_t steps) {
    reading now = take_reading();
    state.training_stack = sc_stacks_current(false);
    state.trained_loader = state.loader;
    end_stretch();
    Py_XDECREF(sc_glue_ask_method(state.glue, "before_backward", Py_BuildValue("(L)", (long long)steps)));
    if (!state.open.after_forward.taken) {
        weigh();
        state.open.gradients_before = state.weighed.releasable;
    }
    if (now.allocated >= state.open.after_forward.allocated)
        state.open.after_forward = now;
    enter("backward", SC_PART_TEMPORARIES);
}

static void after_backward(void) {
    state.open.after_backward = take_reading();
    weigh();
    write_latest("after_backward", &state.open.after_backward);
    write_peak();
    if (state.in_forward)
        enter("forward", SC_PART_ACTIVATIONS);
    else if (!sc_recorder_is_in_backward())
        enter(state.in_optimizer ? "optimizer" : "other", SC_PART_TEMPORARIES);
}

static void before_optimizer(void) {
    state.in_optimizer = true;
    enter("optimizer", SC_PART_TEMPORARIES);
}

static void after_optimizer(void) {
    step_readings *open = &state.open, *ended = &state.ended;
    if (!ended->after_forward.taken)
        ended->gradients_before = open->gradients_before;
    if (open->after_forward.taken && open->after_forward.allocated >= ended->after_forward.allocated)
        ended->after_forward = open->after_forward;
    if (open->after_backward.taken)
        ended->after_backward = open->after_backward;
    *open = (step_readings){0};
    weigh();
    ended->after_optimizer = take_reading();
    sc_evaluations_between(&state.evaluations, level_of(ended->after_optimizer));
    write_evaluation();
    ended->gradients = state.weighed.releasable;
    ended->heap = sc_host_heap_bytes();
    ended->last_serial = read_table().serial;
    write_latest("after_optimizer_step", &ended->after_optimizer);
    write_peak();
    state.in_optimizer = false;
    enter("other", SC_PART_OTHER);
}

static void after_step(int64_t steps) {
    if (!state.ended.after_optimizer.taken) /* a marker or a backward pass has ended it */
        after_optimizer();
    write_step(steps - 1, &state.ended);
    Py_XDECREF(sc_glue_ask_method(state.glue, "after_step",
                                  Py_BuildValue("(LL)", state.weighed.parameters, state.weighed.optimizer_state)));
    if (is_census_due(steps))
        write_census(steps - 1);
    state.step_began = state.ended.last_serial;
    state.ended = (step_readings){0};
}

static void on_event(sc_event event, sc_span_kind kind, int64_t steps) {
    bool begins = event == SC_EVENT_SPAN_BEGINS, has_raised = PyErr_Occurred();
    sc_py_raised raised = sc_py_put_aside();
    if (event == SC_EVENT_STEP_ENDED)
        after_step(steps);
    else if (kind == SC_SPAN_FORWARD)
        begins ? before_forward() : after_forward(has_raised);
    else if (kind == SC_SPAN_EVALUATION)
        begins ? before_framework_evaluation() : after_framework_evaluation(has_raised);
    else if (kind == SC_SPAN_SAVE && begins && !state.in_framework_evaluation)
        end_stretch();
    else if (kind == SC_SPAN_BACKWARD)
        begins ? before_backward(steps) : after_backward();
    else if (kind == SC_SPAN_OPTIMIZER && !sc_recorder_is_in_backward())
        begins ? before_optimizer() : after_optimizer();
    else if (kind == SC_SPAN_BATCH && begins)
        enter("other", SC_PART_OTHER);
    sc_py_put_back(raised);
}

void sc_allocations_profile(PyObject *glue) {
    state.glue = Py_NewRef(glue);
    sc_recorder_listen(on_event);
    sc_tap_set_alarm(on_alarm, SMALLEST_ALARM_STEP_BYTES);
}
