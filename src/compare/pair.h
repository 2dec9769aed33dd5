/* Runs the two arms of one pair, and leaves a finished run folder for each that was started. */
#ifndef SC_COMPARE_PAIR_H
#define SC_COMPARE_PAIR_H

#include "compare/protocol.h"
#include "stats/random.h"

typedef struct {
    sc_run_spec specs[SC_ARMS];
    sc_arm first;
    const sc_observer *observer;
    const char *status;  /* what progress messages start with */
    int64_t deadline_ns; /* on sc_clock_ns; the pair is given up then */
} sc_pair_request;

typedef enum {
    SC_PAIR_RAN,         /* its folders say how well */
    SC_PAIR_BLOCKED,     /* side by side, an arm made no headway */
    SC_PAIR_OUT_OF_TIME, /* the deadline passed */
} sc_pair_end;

typedef struct {
    sc_pair_end end;
    bool started[SC_ARMS];
    sc_run_progress progress[SC_ARMS];
} sc_pair_outcome;

/* Runs one arm alone, for its spec's window. */
SC_MUST_USE sc_status sc_pair_run_alone(const sc_pair_request *request, sc_arm arm, sc_pair_outcome *outcome,
                                        sc_error *err);

/* Starts both, holds each at the end of its warm-up, and lets them do the plan's work a slice at a time, in an order
 * that `order` draws afresh for each round. An arm that takes over `patience_s` to start, or for a turn, is blocked. */
SC_MUST_USE sc_status sc_pair_run_in_turns(const sc_pair_request *request, const sc_plan *plan, double patience_s,
                                           sc_random *order, sc_pair_outcome *outcome, sc_error *err);

#endif
