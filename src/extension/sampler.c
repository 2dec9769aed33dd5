/* A stack can be read only with the GIL, and the GIL comes free only at certain points, so samplers that just wake up
 * and ask for it blame whichever line releases it next. This one decides *when* to sample without the GIL, and then
 * races for the stack:
 *
 * - Running: a timer on the thread's CPU clock raises SIGURG. The raw handler counts a tick, asks the interpreter to
 * run our Python-level handler, and wakes the watcher thread. In Python code the handler comes first; in a native call
 *   that released the GIL, the watcher does. Either way the stack is still the one that was interrupted. A CPU timer
 *   never fires during a sleep, so no system call is interrupted.
 * - Waiting: the watcher wakes by itself, and counts a tick if the kernel says that the thread is not runnable.
 * - Other threads: at the same moments the watcher reads who has the GIL. Only if that is a third thread does it ask
 *   the kernel whether the GIL is what the sampled one waits for. It then leaves the stacks to the Python-level handler
 *   if it can: by queueing for the GIL it would miss its next looks, and lengthen the wait that it measures.
 *
 * The kernel looks at CPU timers only on its own clock tick. A timer of 4 ms would skip the ticks that come soon after
 * a sleep, and so undercount whatever follows one. Ours is always due: it fires on every tick that finds the thread
 * running, and the handler keeps as many of those as make about 250 a second.
 *
 * Ticks carry the phase in which they were counted. Inside the model, where stacks are deep and say least, only every
 * second or fourth tick takes a stack, and the others join it. The reader scales them to the thread's clocks.
 * A recording thins its running ticks further: see recorder/thinning.h. */
#include "extension/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/thread.h"
#include "extension/gil.h"
#include "extension/holders.h"
#include "extension/stacks.h"
#include "platform/imports.h"
#include "platform/threads.h"
#include "recorder/thinning.h"

enum {
    CHORES_PERIOD_NS = 100000000,
    CHORES_BEFORE_GLANCES = 3, /* a short-lived helper leaves no capture */
    CHORES_WITH_GLANCE = 600,  /* and after these, only every tenth */
};

static const unsigned char ticks_for_a_stack[SC_PHASE_COUNT] = {
    [SC_PHASE_FORWARD] = 2, [SC_PHASE_BACKWARD] = 4, [SC_PHASE_OPTIMIZER] = 4};

static bool prepared, has_tried_sparing;
static struct sigaction earlier_action;
static const char *why_gil_is_unseen;
static atomic_bool signal_given_up, may_interrupt = true;
static pthread_mutex_t timer_lock = PTHREAD_MUTEX_INITIALIZER;

static struct {
    pid_t process; /* that the rest belongs to */
    pthread_t watcher;
    sc_semaphore wake;
    bool has_watcher;
    atomic_bool has_timer;
    sc_cpu_timer timer;
    bool is_timer_paused;
    atomic_uint keep_one_in, kernel_ticks, device_ticks;
    atomic_uint weight;       /* by which running ticks are thinned */
    atomic_uint drawn_weight; /* what one counts until `drawn_until_ns`; after that, 1 */
    _Atomic int64_t drawn_until_ns;
    atomic_bool active, stopping;

    _Atomic sc_thread_id thread;
    _Atomic sc_thread_clock cpu_clock;
    unsigned long python_thread;
    PyThreadState *_Atomic state;      /* only for comparing */
    PyThreadState *_Atomic main_state; /* NULL when another thread is sampled, whose state may be freed at any time */

    atomic_uint pending; /* the phases whose ticks await the stack, as bits */
    atomic_uint running[SC_PHASE_COUNT], waiting[SC_PHASE_COUNT];
    atomic_uint blocked[SC_PHASE_COUNT]; /* more waiting ticks: those for the GIL */
    _Atomic int64_t taken_ns;
    atomic_uint overhead_ns; /* spent on the sampled thread, outside take_sample */
    _Atomic uint32_t last_frame;
} sampler;

/* ---- Interrupting the interpreter ----
 *
 * PyErr_SetInterruptEx is the only way to do that from a signal handler, and it also writes the signal's number to the
 * descriptor of signal.set_wakeup_fd. An event loop that is busy training would have that filled within seconds, and
 * lose the next SIGTERM. So once a script sets such a descriptor, the interpreter's calls to write() come through here,
 * and that one byte is dropped. Where they cannot be redirected, the interpreter is no longer interrupted. */

typedef enum { FROM_HANDLER, FROM_WATCHER } interrupter;
static _Atomic uintptr_t interrupting[2]; /* threads */

static void interrupt(interrupter from) {
    interrupting[from] = (uintptr_t)pthread_self();
    if (sampler.main_state && may_interrupt)
        PyErr_SetInterruptEx(SIGURG);
    interrupting[from] = 0;
}

static ssize_t write_unless_ours(int fd, const void *bytes, size_t count) {
    uintptr_t self = (uintptr_t)pthread_self();
    bool is_ours = count == 1 && (interrupting[FROM_HANDLER] == self || interrupting[FROM_WATCHER] == self) &&
                   *(const char *)bytes == SIGURG;
    return is_ours ? 1 : write(fd, bytes, count);
}

static void stop_interrupting(void) {
    may_interrupt = false;
    while (interrupting[FROM_WATCHER] && sampler.process == getpid())
        sched_yield();
}

static bool redirect_writes(uintptr_t function) {
    const char *interpreter = sc_imports_library_of((uintptr_t)PyErr_SetInterruptEx);
    return interpreter && sc_imports_rebind(interpreter, "write", function);
}

void sc_sampler_spare_wakeup_fd(void) {
    if (!prepared || has_tried_sparing)
        return;
    has_tried_sparing = true;
    if (!redirect_writes((uintptr_t)write_unless_ours))
        stop_interrupting();
}

/* ---- Samples ---- */

static bool is_stack_due(sc_phase phase) {
    return sampler.running[phase] >= ticks_for_a_stack[phase] * sampler.weight;
}

/* A device's timeline needs its turns at the full rate, but no stacks. */
static void tick_for_device(sc_phase phase) {
    if (!sc_recorder_times_device() || ++sampler.device_ticks < ticks_for_a_stack[phase])
        return;
    int saved_errno = errno;
    sampler.device_ticks = 0;
    interrupt(FROM_HANDLER);
    errno = saved_errno;
}

static void on_tick(int signal_number, siginfo_t *info, void *context) {
    (void)signal_number, (void)context;
    if (info->si_code != SI_TIMER || sampler.stopping || sc_output_is_busy())
        return;
    if (++sampler.kernel_ticks % sampler.keep_one_in)
        return;
    sc_phase phase = sc_recorder_phase();
    bool is_thinned = sampler.weight > 1;
    if (is_thinned)
        tick_for_device(phase);
    unsigned weight = is_thinned && sc_clock_ns() < sampler.drawn_until_ns ? sampler.drawn_weight : 1;
    sampler.running[phase] += weight;
    if (!weight || !is_stack_due(phase))
        return;
    int saved_errno = errno;
    int64_t began_ns = sc_clock_ns();
    sampler.pending |= 1u << phase;
    interrupt(FROM_HANDLER);
    sc_semaphore_post(&sampler.wake);
    sampler.overhead_ns += (unsigned)(sc_clock_ns() - began_ns);
    errno = saved_errno;
}

static PyObject *sampled_frame(void) {
    if (sampler.main_state)
        return (PyObject *)PyThreadState_GetFrame(sampler.main_state);
    PyObject *list_frames = PySys_GetObject("_current_frames");
    PyObject *frames = list_frames ? PyObject_CallNoArgs(list_frames) : NULL;
    PyObject *key = PyLong_FromUnsignedLong(sampler.python_thread);
    PyObject *frame = frames && key ? Py_XNewRef(PyDict_GetItem(frames, key)) : NULL;
    Py_XDECREF(key);
    Py_XDECREF(frames);
    PyErr_Clear();
    return frame;
}

static void write_ticks(uint32_t frame, unsigned phases, int64_t began_ns) {
    sc_sample_record record = {.at_ns = sc_clock_ns(), .frame = frame};
    record.cost_ns = (began_ns ? (uint32_t)(record.at_ns - began_ns) : 0) + atomic_exchange(&sampler.overhead_ns, 0);
    for (record.phase = 0; record.phase < SC_PHASE_COUNT; record.phase++) {
        if (!(phases & 1u << record.phase))
            continue;
        unsigned blocked = atomic_exchange(&sampler.blocked[record.phase], 0);
        unsigned waiting = atomic_exchange(&sampler.waiting[record.phase], 0) + blocked;
        unsigned running = is_stack_due(record.phase) ? atomic_exchange(&sampler.running[record.phase], 0) : 0;
        record.running_ticks = running < UINT16_MAX ? running : UINT16_MAX;
        record.waiting_ticks = waiting < UINT16_MAX ? waiting : UINT16_MAX;
        record.gil_ticks = blocked < UINT16_MAX ? blocked : UINT16_MAX;
        sc_output_write(SC_RECORD_SAMPLE, &record, blocked ? sizeof record : offsetof(sc_sample_record, gil_ticks),
                        NULL, 0);
        record.cost_ns = 0;
    }
}

/* Returns whether there was anything to take. */
static bool take_sample(void) {
    unsigned phases = atomic_exchange(&sampler.pending, 0);
    if (!phases)
        return false;
    int64_t began_ns = sampler.taken_ns = sc_clock_ns();
    int collector_was_on = PyGC_Disable();
    PyObject *frame = sampled_frame();
    sampler.last_frame = sc_stacks_write(sc_stacks_identify((PyFrameObject *)frame));
    Py_XDECREF(frame);
    sc_holders_write();
    if (collector_was_on)
        PyGC_Enable();
    write_ticks(sampler.last_frame, phases, began_ns);
    return true;
}

static PyObject *on_signal(PyObject *unused, PyObject *args) {
    (void)unused, (void)args;
    take_sample();
    sc_recorder_tick();
    Py_RETURN_NONE;
}

PyObject *sc_sampler_handler(void) {
    static PyMethodDef definition = {"take_sample", on_signal, METH_VARARGS, NULL};
    return PyCFunction_NewEx(&definition, NULL, NULL);
}

bool sc_sampler_is_handler(PyObject *handler) {
    return PyCFunction_CheckExact(handler) && PyCFunction_GetFunction(handler) == on_signal;
}

/* A script may take SIGURG for itself, and so may a native library. Our timer must not then ring its handler. */
static bool signal_is_ours(void) {
    struct sigaction current;
    return !signal_given_up && sigaction(SIGURG, NULL, &current) == 0 && (current.sa_flags & SA_SIGINFO) &&
           current.sa_sigaction == on_tick;
}

/* Stops the timer, and starts it again for the sampled thread if it is `wanted` and may run. */
static void set_timer(bool wanted) {
    pthread_mutex_lock(&timer_lock);
    if (sampler.has_timer)
        sc_cpu_timer_stop(&sampler.timer);
    sampler.is_timer_paused = false;
    sampler.keep_one_in = sc_cpu_timer_rings_in(SC_RUNNING_TICK_NS);
    sampler.has_timer =
        wanted && signal_is_ours() && sc_cpu_timer_start(&sampler.timer, sampler.thread, sampler.cpu_clock, SIGURG);
    pthread_mutex_unlock(&timer_lock);
}

static void pause_timer(bool is_paused) {
    pthread_mutex_lock(&timer_lock);
    if (sampler.has_timer && sampler.is_timer_paused != is_paused)
        sc_cpu_timer_pause(&sampler.timer, is_paused);
    sampler.is_timer_paused = is_paused;
    pthread_mutex_unlock(&timer_lock);
}

void sc_sampler_give_up_signal(void) {
    signal_given_up = true;
    stop_interrupting();
    if (sampler.process == getpid())
        set_timer(false);
}

/* The watcher's own state. */
typedef struct {
    PyThreadState *python;
    sc_thread_id timed_thread;
    uint64_t chores;
    int64_t glanced_ns;
    sc_thinning thinning;
    int64_t next_look_ns, next_chores_ns;
    int64_t still_at_cpu_ns; /* the thread's CPU clock when last_frame was taken from it asleep; else 0 */
} watcher_state;

/* A native call may keep the GIL for many looks. None is drawn meanwhile, so all of its ticks must be counted. */
static void take_lock(watcher_state *watcher) {
    pause_timer(false);
    PyEval_RestoreThread(watcher->python);
}

static void sample_with_lock(watcher_state *watcher, int64_t asleep_at_cpu_ns) {
    take_lock(watcher);
    watcher->still_at_cpu_ns = take_sample() ? asleep_at_cpu_ns : 0;
    PyEval_SaveThread();
}

static PyThreadState *other_holder(void) {
    PyThreadState *holder = sc_gil_holder();
    return holder == sampler.state ? NULL : holder;
}

static bool has_handler(void) {
    return sampler.main_state && sampler.has_timer && may_interrupt;
}

/* The handler does not come while the sampled thread stays in one long call. */
static bool can_leave_to_handler(void) {
    return has_handler() && sc_clock_ns() - sampler.taken_ns < CHORES_PERIOD_NS;
}

static void look_beside(watcher_state *watcher, PyThreadState *holder, bool is_running) {
    sc_gil_wait wait = is_running ? SC_GIL_RUNNABLE : sc_gil_wait_of(sampler.thread);
    sc_phase phase = sc_recorder_phase();
    bool is_blocked = wait == SC_GIL_AWAITED;
    sc_holders_count(holder, phase, 1, is_blocked);
    if (wait == SC_GIL_RUNNABLE)
        return;
    (is_blocked ? sampler.blocked : sampler.waiting)[phase]++;
    sampler.pending |= 1u << phase;
    if (has_handler())
        interrupt(FROM_WATCHER);
    if (is_blocked ? has_handler() : can_leave_to_handler())
        return;
    /* The looks that are missed meanwhile would have seen the same, if the thread has not run. */
    int64_t began_ns = sc_clock_ns(), cpu_ns = sc_thread_cpu_ns(sampler.cpu_clock);
    take_lock(watcher);
    int64_t still_ns = sc_clock_ns() - began_ns - (sc_thread_cpu_ns(sampler.cpu_clock) - cpu_ns);
    unsigned missed = is_blocked && still_ns > 0 ? (unsigned)(still_ns / SC_WAITING_TICK_NS) : 0;
    if (missed) {
        sc_holders_count(holder, phase, missed, true);
        sampler.blocked[phase] += missed;
        sampler.pending |= 1u << phase;
        watcher->next_look_ns += (int64_t)missed * SC_WAITING_TICK_NS;
    }
    take_sample();
    watcher->still_at_cpu_ns = 0;
    PyEval_SaveThread();
}

static void look_for_waiting(watcher_state *watcher) {
    int64_t cpu_ns = sc_thread_cpu_ns(sampler.cpu_clock);
    /* A thread that is on a processor shows it in two readings of its clock, which is cheaper than /proc. */
    bool is_running = sc_thread_cpu_ns(sampler.cpu_clock) != cpu_ns;
    PyThreadState *holder = other_holder();
    if (holder)
        look_beside(watcher, holder, is_running);
    if (holder || is_running || sc_thread_is_runnable(sampler.thread))
        return;
    sc_phase phase = sc_recorder_phase();
    sampler.waiting[phase]++;
    if (cpu_ns == watcher->still_at_cpu_ns && !sampler.pending) {
        write_ticks(sampler.last_frame, 1u << phase, 0); /* it has not run, so its stack has not changed */
        return;
    }
    sampler.pending |= 1u << phase;
    if (sampler.has_timer)
        interrupt(FROM_WATCHER); /* it may be asleep with the GIL */
    sample_with_lock(watcher, cpu_ns);
}

/* In a recording, a process that is not training yet is looked at now and then. That shows what start-up is spent on,
 * and where a rank is that never reaches its first step. */
static void glance(watcher_state *watcher) {
    unsigned periods = ++watcher->chores > CHORES_WITH_GLANCE ? 10 : 1;
    int64_t now_ns = sc_clock_ns(), since_ns = watcher->glanced_ns ? now_ns - watcher->glanced_ns : CHORES_PERIOD_NS;
    if (watcher->chores <= CHORES_BEFORE_GLANCES || watcher->chores % periods)
        return;
    watcher->glanced_ns = now_ns;
    sc_phase phase = sc_recorder_phase();
    if (sc_thread_is_runnable(sampler.thread))
        sampler.running[phase] += (unsigned)(since_ns / SC_RUNNING_TICK_NS);
    else
        sampler.waiting[phase] += (unsigned)(since_ns / SC_WAITING_TICK_NS);
    sampler.pending |= 1u << phase;
    sample_with_lock(watcher, 0);
}

/* A signal costs the thread more than all that its handler does, so the timer rests between the sampled looks. */
static void thin(watcher_state *watcher, int64_t now_ns) {
    sampler.drawn_weight = sc_thinning_look(&watcher->thinning, now_ns);
    sampler.drawn_until_ns = watcher->next_look_ns;
    sampler.weight = watcher->thinning.weight;
    pause_timer(!sampler.drawn_weight && !sc_recorder_times_device());
}

static void note_gil_watch(void) {
    sc_json fact = sc_output_new_fact("gil_watch");
    sc_json_add_string(fact, "why", why_gil_is_unseen);
    sc_output_fact(fact, 0, sc_clock_ns());
}

static void do_chores(watcher_state *watcher, const sc_control *control) {
    sampler.active = sampler.active || control->sample_everyone;
    if (!sampler.active && control->recording)
        glance(watcher);
    if (!sampler.active)
        return;
    if (!watcher->timed_thread)
        note_gil_watch();
    if (watcher->timed_thread != sampler.thread) {
        watcher->timed_thread = sampler.thread;
        set_timer(true);
    } else if (sampler.has_timer && !signal_is_ours()) {
        set_timer(false);
    }
    sc_output_clocks(sampler.thread, sampler.cpu_clock);
}

static void *watch(void *unused) {
    sc_thread_become_watcher("stepscope");
    PyGILState_STATE gil = PyGILState_Ensure();
    watcher_state watcher = {.python = PyEval_SaveThread()};
    for (const sc_control *control; !sampler.stopping && (control = sc_output_control);) {
        int64_t now_ns = sc_clock_ns();
        if (now_ns >= watcher.next_chores_ns || (sampler.active && watcher.timed_thread != sampler.thread)) {
            watcher.next_chores_ns = now_ns + CHORES_PERIOD_NS;
            do_chores(&watcher, control);
        }
        if (sampler.active && now_ns >= watcher.next_look_ns) {
            /* A look that came late was held up by the GIL, and so by running code: taking it now would be biased. */
            bool on_time = now_ns - watcher.next_look_ns < SC_WAITING_TICK_NS;
            watcher.next_look_ns = (on_time ? watcher.next_look_ns : now_ns) + SC_WAITING_TICK_NS;
            if (control->recording)
                thin(&watcher, now_ns);
            if (on_time && !sc_output_is_busy())
                look_for_waiting(&watcher);
        }
        sc_semaphore_wait(&sampler.wake, sampler.active ? watcher.next_look_ns : watcher.next_chores_ns);
        if (sampler.pending && !sampler.stopping && !(other_holder() && has_handler()))
            sample_with_lock(&watcher, 0);
    }
    set_timer(false);
    PyEval_RestoreThread(watcher.python);
    PyGILState_Release(gil);
    return unused;
}

static void aim_at_this_thread(void) {
    sampler.state = PyThreadState_Get();
    sampler.main_state = sc_thread_is_main() ? sampler.state : NULL;
    sampler.python_thread = (unsigned long)pthread_self();
    sampler.cpu_clock = sc_thread_own_clock();
    sampler.thread = sc_thread_own_id();
}

/* A forked child inherits neither the thread nor the timer. */
static void start_watcher(void) {
    if (sampler.process == getpid())
        return;
    memset(&sampler, 0, sizeof sampler);
    interrupting[FROM_WATCHER] = 0;
    pthread_mutex_init(&timer_lock, NULL);
    sc_holders_reset();
    sampler.process = getpid();
    sampler.weight = 1;
    sc_semaphore_init(&sampler.wake);
    aim_at_this_thread();
    sampler.has_watcher = sc_thread_start(&sampler.watcher, watch, NULL) == 0;
}

void sc_sampler_prepare(void) {
    struct sigaction action = {.sa_sigaction = on_tick, .sa_flags = SA_SIGINFO | SA_RESTART | SA_ONSTACK};
    prepared = sigaction(SIGURG, &action, &earlier_action) == 0;
    why_gil_is_unseen = sc_gil_find();
    if (prepared)
        start_watcher();
}

void sc_sampler_activate(void) {
    if (!prepared)
        return;
    start_watcher();
    aim_at_this_thread();
    sampler.active = true;
    sc_semaphore_post(&sampler.wake);
}

void sc_sampler_stop(void) {
    prepared = false;
    if (sampler.process != getpid() || !sampler.has_watcher)
        return;
    sampler.stopping = true;
    sampler.has_watcher = false;
    sc_semaphore_post(&sampler.wake);
    PyThreadState *state = PyEval_SaveThread();
    pthread_join(sampler.watcher, NULL);
    PyEval_RestoreThread(state);
}

void sc_sampler_release(void) {
    if (signal_is_ours())
        sigaction(SIGURG, &earlier_action, NULL);
    if (has_tried_sparing)
        redirect_writes((uintptr_t)write);
    sampler.process = 0;
    signal_given_up = has_tried_sparing = false;
    may_interrupt = true;
}
