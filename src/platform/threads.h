/* What the sampler needs of the system, about threads of its own process. Nothing here allocates from an arena. */
#ifndef SC_PLATFORM_THREADS_H
#define SC_PLATFORM_THREADS_H

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>
#include <time.h>

/* Both are valid in any thread of the process. */
typedef pid_t sc_thread_id;
typedef int sc_thread_clock;

#ifdef __APPLE__
#include <mach/mach_types.h>

typedef semaphore_t sc_semaphore;
typedef struct {
    pthread_t ticker;
    sc_thread_id thread;
    int signal_number;
    void (*handler)(int, siginfo_t *, void *);
    atomic_bool stopping, is_paused;
} sc_cpu_timer;
#else
#include <semaphore.h>

typedef sem_t sc_semaphore;
typedef timer_t sc_cpu_timer;
#endif

sc_thread_id sc_thread_own_id(void);
sc_thread_clock sc_thread_own_clock(void);
bool sc_thread_is_main(void);

/* Names the calling thread, and asks that it run as soon as it wakes. */
void sc_thread_become_watcher(const char *name);

/* Its processor time; 0 if it is gone. */
int64_t sc_thread_cpu_ns(sc_thread_clock clock);

/* How long it has been ready without a processor; 0 if unknown, as on macOS. */
int64_t sc_thread_run_queue_ns(sc_thread_id thread);

/* Also true if unknown. */
bool sc_thread_is_runnable(sc_thread_id thread);

/* Whether sc_thread_sleeps_on can tell which mutex or condition variable a thread waits for. Never true on macOS. */
bool sc_thread_shows_sleeps(void);

/* False if it is runnable, or that is unknown. For a wait on such an object, *address lies inside it. */
bool sc_thread_sleeps_on(sc_thread_id thread, uintptr_t *address);

/* The system's name for it; empty if unknown. */
void sc_thread_read_name(sc_thread_id thread, char *name, size_t capacity);

void sc_semaphore_init(sc_semaphore *semaphore);

/* May be called from a signal handler. */
void sc_semaphore_post(sc_semaphore *semaphore);

/* Until a post, or `deadline_ns` on the monotonic clock. May return early. */
void sc_semaphore_wait(sc_semaphore *semaphore, int64_t deadline_ns);

/* Rings the SA_SIGINFO handler that `signal_number` has now, with SI_TIMER, while the thread runs, and never interrupts
 * a sleep. It rings at the system's own pace: keep one ring in sc_cpu_timer_rings_in(period_ns). On macOS, which has no
 * such timer, another thread calls the handler. */
bool sc_cpu_timer_start(sc_cpu_timer *timer, sc_thread_id thread, sc_thread_clock clock, int signal_number);
unsigned sc_cpu_timer_rings_in(int64_t period_ns);
void sc_cpu_timer_pause(sc_cpu_timer *timer, bool is_paused);
void sc_cpu_timer_stop(sc_cpu_timer *timer);

#endif
