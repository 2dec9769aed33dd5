/* How long work talks to whoever asked for it. Any member may be NULL, and so may the observer. */
#ifndef SC_BASE_OBSERVER_H
#define SC_BASE_OBSERVER_H

#include <stdbool.h>
#include <stddef.h>

typedef struct {
    void *context;
    /* Passing state, which the next call replaces. Called up to about 20 times a second. */
    void (*progress)(void *context, const char *message);
    /* A line worth keeping: a warning, or a partial result. */
    void (*notice)(void *context, const char *message);
    /* The training command's own output, for --echo. May be called from another thread. */
    void (*output)(void *context, bool is_stderr, const char *bytes, size_t length);
    bool (*cancelled)(void *context);
    /* A notice that is shown even to someone who asked for quiet. May be called from another thread. */
    void (*alert)(void *context, const char *message);
} sc_observer;

static inline void sc_observer_progress(const sc_observer *observer, const char *message) {
    if (observer && observer->progress)
        observer->progress(observer->context, message);
}

static inline void sc_observer_notice(const sc_observer *observer, const char *message) {
    if (observer && observer->notice)
        observer->notice(observer->context, message);
}

static inline void sc_observer_alert(const sc_observer *observer, const char *message) {
    if (observer && observer->alert)
        observer->alert(observer->context, message);
}

static inline bool sc_observer_cancelled(const sc_observer *observer) {
    return observer && observer->cancelled && observer->cancelled(observer->context);
}

#endif
