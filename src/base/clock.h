/* The clocks. Every timestamp in a capture is on the monotonic one, which all processes of a machine share. */
#ifndef SC_BASE_CLOCK_H
#define SC_BASE_CLOCK_H

#include <stdint.h>
#include <time.h>

static inline int64_t sc_clock_read_ns(clockid_t clock) {
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline int64_t sc_clock_ns(void) {
#ifdef __APPLE__
    return sc_clock_read_ns(CLOCK_UPTIME_RAW); /* Python's too; CLOCK_MONOTONIC there has whole microseconds */
#else
    return sc_clock_read_ns(CLOCK_MONOTONIC);
#endif
}

static inline double sc_seconds(int64_t ns) {
    return (double)ns * 1e-9;
}

/* Saturates at about 30 years, so that sums of two stay in range. */
static inline int64_t sc_nanoseconds(double seconds) {
    return seconds < 1e9 ? (int64_t)(seconds * 1e9) : 1000000000000000000;
}

/* May return early, on a signal. */
static inline void sc_clock_sleep(int64_t ns) {
    nanosleep(&(struct timespec){ns / 1000000000, ns % 1000000000}, NULL);
}

#endif
