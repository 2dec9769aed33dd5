/* A whole run of one process, in a fixed amount of room. Records are added in the order in which they were written.
 *
 * A recording's writer keeps one of these in place of the segments that it deletes, and a reader goes on from there
 * with those that are left, so the result does not depend on when folding happened. It is stored as it lies in memory:
 * any change to these structs needs a new SC_HISTORY_VERSION, and a reader for the old. Sums are doubles, which hold
 * whole nanoseconds for 104 days and cannot overflow. */
#ifndef SC_CAPTURE_HISTORY_H
#define SC_CAPTURE_HISTORY_H

#include "capture/reader.h"

enum {
    SC_HISTORY_VERSION = 1,
    SC_HISTORY_WARMUP_STEPS = 5,
    SC_HISTORY_PERIODS = 128,
    SC_HISTORY_LEVELS = 128,
    SC_HISTORY_EPOCHS = 256, /* the first half, and the latest */
    SC_HISTORY_STALLS = 256,
    SC_HISTORY_FIRST_STALLS = 50, /* always kept; the others are the longest */
    SC_HISTORY_RECENT = 64,
    SC_HISTORY_STACKS = 32,
    SC_HISTORY_CAUSES = 64,
    SC_HISTORY_LOSSES = 64,
    SC_HISTORY_BUCKETS = 48 * 32, /* 32 for each doubling of a step's time */
};

/* Neighbouring steps, summed. */
typedef struct {
    double steps, samples, start_ns, end_ns, total_ns, longest_ns;
    double phase_ns[SC_PHASE_COUNT];
    double stall_ns[SC_PHASE_COUNT]; /* the part of that by which stalls exceeded the usual */
    double saves, evaluations;
} sc_period;

/* A pass over the training loader, with the validation and checkpoint that follow it. */
typedef struct {
    double number, steps, samples, total_ns, evaluation_ns, checkpoint_ns;
} sc_epoch;

/* The highest readings of a stretch of time. */
typedef struct {
    double at_ns, readings, tree_rss_bytes, device_bytes;
} sc_level;

typedef struct {
    uint32_t frame, phase;
    double running_ns, waiting_ns;
} sc_stack_time;

/* The heaviest stacks among many. A new stack adds its time to the lightest entry, and takes that entry over with a
 * chance in proportion to its part, so a line that has many stacks gets its due on average. */
typedef struct {
    uint64_t count;
    sc_stack_time items[SC_HISTORY_STACKS];
} sc_heavy_stacks;

enum { SC_BLAME_WAITING = 1, SC_BLAME_UNSEEN = 2 /* for most of the time it was seen neither running nor waiting */ };

/* Where one phase of a step spent most of its time. */
typedef struct {
    uint32_t frame;
    uint16_t call; /* an sc_span_kind plus 1, if one call took most of it */
    uint16_t traits;
} sc_blame;

typedef struct {
    sc_step_record record;
    sc_blame blame[SC_PHASE_COUNT];
} sc_recent_step;

/* One stall or, as a cause, all those with the same phase and blame. */
typedef struct {
    double step, end_ns; /* of the longest */
    double count, excess_ns, longest_ns;
    sc_blame blame;
    uint32_t phase, reserved;
} sc_past_stall;

typedef struct {
    int64_t steps, judged_steps; /* the latter have been searched for stalls */
    int64_t period_steps, level_readings;
    uint32_t period_count, level_count, epoch_count, stall_count, cause_count, reserved;

    sc_period first, warmup, tail; /* step 1; the warm-up, which includes it; what came after the last step */
    sc_period periods[SC_HISTORY_PERIODS];
    double shortest_ns, squares_ns2, buckets[SC_HISTORY_BUCKETS]; /* of the steps after the warm-up */
    sc_epoch open_epoch, epochs[SC_HISTORY_EPOCHS];
    double stall_total;
    sc_past_stall stalls[SC_HISTORY_STALLS], causes[SC_HISTORY_CAUSES];
    sc_past_stall longest[SC_PHASE_COUNT]; /* the step that spent most in each phase */
    sc_level levels[SC_HISTORY_LEVELS];

    sc_heavy_stacks startup, open_stacks;
    uint64_t loss_count;
    sc_loss_record first_losses[SC_HISTORY_LOSSES];
    uint64_t open_call_count;
    sc_span_record open_calls[SC_PHASE_COUNT]; /* the longest of each phase since the last step */
    sc_recent_step recent[SC_HISTORY_RECENT];  /* step n is at n % SC_HISTORY_RECENT */
} sc_history;

/* A history begins zeroed. Records that it has no use for, or that cannot be right, are skipped. */
void sc_history_add(sc_history *history, const sc_record *record);

/* Looks for stalls among the latest steps too, without waiting for their neighbours. For when the reading is over. */
void sc_history_settle(sc_history *history);

/* Takes an SC_RECORD_HISTORY. False if it cannot be right. */
bool sc_history_restore(sc_history *history, const sc_record *piece);

/* Whether a restored history is safe to use. Its frames and doubles may still be anything. */
bool sc_history_is_sound(const sc_history *history);

/* Whether its times are in range and its phases add up. */
bool sc_step_is_sound(const sc_step_record *step);

/* Moves it to another clock. */
void sc_history_shift(sc_history *history, double by_ns);

void sc_period_add(sc_period *sum, const sc_period *later);

/* The time of the step at a quantile, after the warm-up, to within about 2%. */
double sc_history_quantile_ns(const sc_history *history, double quantile);

#endif
