#include "platform/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"
#include "platform/proc.h"

enum { ALWAYS_DUE_NS = 20000, WATCHER_SLICE_NS = 100000 };

sc_thread_id sc_thread_own_id(void) {
    return (sc_thread_id)syscall(SYS_gettid);
}

sc_thread_clock sc_thread_own_clock(void) {
    clockid_t clock = CLOCK_THREAD_CPUTIME_ID;
    pthread_getcpuclockid(pthread_self(), &clock);
    return clock;
}

bool sc_thread_is_main(void) {
    return sc_thread_own_id() == getpid();
}

/* From Linux 6.12, a thread that asks for short slices runs as soon as it wakes, even when no core is free. Otherwise a
 * native call is often over before the watcher has seen it. Older kernels ignore the request. */
void sc_thread_become_watcher(const char *name) {
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime_ns, deadline_ns, period_ns;
    } attributes = {0};
    pthread_setname_np(pthread_self(), name);
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0 || attributes.policy != SCHED_OTHER)
        return;
    attributes.runtime_ns = WATCHER_SLICE_NS;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

int64_t sc_thread_cpu_ns(sc_thread_clock clock) {
    return sc_clock_read_ns(clock);
}

static void read_task(sc_thread_id thread, const char *name, char *text, size_t capacity) {
    char path[96];
    snprintf(path, sizeof path, "/proc/self/task/%ld/%s", (long)thread, name);
    sc_proc_read(path, text, capacity);
}

int64_t sc_thread_run_queue_ns(sc_thread_id thread) {
    char text[128];
    read_task(thread, "schedstat", text, sizeof text);
    const char *second = strchr(text, ' ');
    return second ? strtoll(second, NULL, 10) : 0;
}

bool sc_thread_is_runnable(sc_thread_id thread) {
    char text[96];
    read_task(thread, "stat", text, sizeof text);
    const char *name_end = strrchr(text, ')');
    return !name_end || !name_end[1] || name_end[2] == 'R';
}

/* Other C libraries wait on the stack, and not inside the condition variable. */
bool sc_thread_shows_sleeps(void) {
#ifdef __GLIBC__
    uintptr_t unused;
    return sc_thread_sleeps_on(sc_thread_own_id(), &unused); /* a thread finds itself in the call that reads the file */
#else
    return false;
#endif
}

/* The file holds "running", or a system call's number and arguments. A futex's address is the first of those. */
bool sc_thread_sleeps_on(sc_thread_id thread, uintptr_t *address) {
    char text[48];
    read_task(thread, "syscall", text, sizeof text);
    const char *argument = strchr(text, ' ');
    *address = argument ? strtoull(argument, NULL, 16) : 0;
    return argument;
}

void sc_thread_read_name(sc_thread_id thread, char *name, size_t capacity) {
    read_task(thread, "comm", name, capacity);
    name[strcspn(name, "\n")] = '\0';
}

void sc_semaphore_init(sc_semaphore *semaphore) {
    sem_init(semaphore, 0, 0);
}

void sc_semaphore_post(sc_semaphore *semaphore) {
    sem_post(semaphore);
}

/* sem_timedwait knows only the wall clock. A jump in it moves one wake-up, which does no harm. */
void sc_semaphore_wait(sc_semaphore *semaphore, int64_t deadline_ns) {
    int64_t wall_ns = sc_clock_read_ns(CLOCK_REALTIME) + deadline_ns - sc_clock_ns();
    sem_timedwait(semaphore, &(struct timespec){wall_ns / 1000000000, wall_ns % 1000000000});
}

/* The kernel looks at CPU timers only on its own clock tick. This one is always due, so it rings on each. */
bool sc_cpu_timer_start(sc_cpu_timer *timer, sc_thread_id thread, sc_thread_clock clock, int signal_number) {
    struct sigevent event = {.sigev_notify = SIGEV_THREAD_ID, .sigev_signo = signal_number};
    event._sigev_un._tid = thread;
    if (timer_create(clock, &event, timer) != 0)
        return false;
    sc_cpu_timer_pause(timer, false);
    return true;
}

void sc_cpu_timer_pause(sc_cpu_timer *timer, bool is_paused) {
    struct timespec due = {0, is_paused ? 0 : ALWAYS_DUE_NS};
    timer_settime(*timer, 0, &(struct itimerspec){due, due}, NULL);
}

unsigned sc_cpu_timer_rings_in(int64_t period_ns) {
    struct timespec tick = {0};
    clock_getres(CLOCK_MONOTONIC_COARSE, &tick);
    return tick.tv_nsec > 0 && tick.tv_nsec < period_ns ? (unsigned)(period_ns / tick.tv_nsec) : 1;
}

void sc_cpu_timer_stop(sc_cpu_timer *timer) {
    timer_delete(*timer);
}
