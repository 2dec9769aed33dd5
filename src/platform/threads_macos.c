/* A thread's id and its clock are both its Mach port. */
#include "platform/threads.h"

#include <mach/mach.h>
#include <pthread/qos.h>

#include "base/clock.h"
#include "base/thread.h"

enum { TICK_NS = 4000000 };

sc_thread_id sc_thread_own_id(void) {
    return (sc_thread_id)pthread_mach_thread_np(pthread_self());
}

sc_thread_clock sc_thread_own_clock(void) {
    return sc_thread_own_id();
}

bool sc_thread_is_main(void) {
    return pthread_main_np();
}

void sc_thread_become_watcher(const char *name) {
    pthread_setname_np(name);
    pthread_set_qos_class_self_np(QOS_CLASS_USER_INTERACTIVE, 0);
}

static bool read_thread(sc_thread_id thread, thread_basic_info_data_t *info) {
    mach_msg_type_number_t count = THREAD_BASIC_INFO_COUNT;
    return thread_info((thread_act_t)thread, THREAD_BASIC_INFO, (thread_info_t)info, &count) == KERN_SUCCESS;
}

int64_t sc_thread_cpu_ns(sc_thread_clock clock) {
    thread_basic_info_data_t info;
    if (!read_thread(clock, &info))
        return 0;
    return ((int64_t)info.user_time.seconds + info.system_time.seconds) * 1000000000 +
           ((int64_t)info.user_time.microseconds + info.system_time.microseconds) * 1000;
}

int64_t sc_thread_run_queue_ns(sc_thread_id thread) {
    (void)thread;
    return 0;
}

bool sc_thread_is_runnable(sc_thread_id thread) {
    thread_basic_info_data_t info;
    return !read_thread(thread, &info) || info.run_state == TH_STATE_RUNNING;
}

bool sc_thread_shows_sleeps(void) {
    return false;
}

bool sc_thread_sleeps_on(sc_thread_id thread, uintptr_t *address) {
    (void)thread;
    *address = 0;
    return false;
}

void sc_thread_read_name(sc_thread_id thread, char *name, size_t capacity) {
    (void)thread, (void)capacity;
    *name = '\0';
}

void sc_semaphore_init(sc_semaphore *semaphore) {
    if (semaphore_create(mach_task_self(), semaphore, SYNC_POLICY_FIFO, 0) != KERN_SUCCESS)
        *semaphore = SEMAPHORE_NULL;
}

void sc_semaphore_post(sc_semaphore *semaphore) {
    semaphore_signal(*semaphore);
}

void sc_semaphore_wait(sc_semaphore *semaphore, int64_t deadline_ns) {
    int64_t left_ns = deadline_ns - sc_clock_ns();
    if (left_ns <= 0)
        return;
    mach_timespec_t timeout = {(unsigned)(left_ns / 1000000000), (clock_res_t)(left_ns % 1000000000)};
    if (semaphore_timedwait(*semaphore, timeout) == KERN_INVALID_ARGUMENT)
        sc_clock_sleep(left_ns);
}

/* A real signal could arrive just after the thread went to sleep, and end that sleep with EINTR. */
static void *tick(void *argument) {
    sc_cpu_timer *timer = argument;
    sc_thread_become_watcher("stepscope timer");
    for (thread_basic_info_data_t info; !timer->stopping && read_thread(timer->thread, &info); sc_clock_sleep(TICK_NS))
        if (info.run_state == TH_STATE_RUNNING && !timer->is_paused)
            timer->handler(timer->signal_number, &(siginfo_t){.si_code = SI_TIMER}, NULL);
    return NULL;
}

bool sc_cpu_timer_start(sc_cpu_timer *timer, sc_thread_id thread, sc_thread_clock clock, int signal_number) {
    (void)clock;
    struct sigaction current;
    if (sigaction(signal_number, NULL, &current) != 0 || !(current.sa_flags & SA_SIGINFO))
        return false;
    *timer = (sc_cpu_timer){.thread = thread, .signal_number = signal_number, .handler = current.sa_sigaction};
    return sc_thread_start(&timer->ticker, tick, timer) == 0;
}

unsigned sc_cpu_timer_rings_in(int64_t period_ns) {
    return period_ns > TICK_NS ? (unsigned)(period_ns / TICK_NS) : 1;
}

void sc_cpu_timer_pause(sc_cpu_timer *timer, bool is_paused) {
    timer->is_paused = is_paused;
}

void sc_cpu_timer_stop(sc_cpu_timer *timer) {
    timer->stopping = true;
    pthread_join(timer->ticker, NULL);
}
