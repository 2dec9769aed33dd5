/* A history is stored as it lies in memory: any change to these structs needs a new SC_HISTORY_VERSION, and a reader
 * for the old. Sums are doubles, which hold whole nanoseconds for 104 days and cannot overflow. */
#ifndef SC_CAPTURE_HISTORY_FORMAT_H
#define SC_CAPTURE_HISTORY_FORMAT_H

#include "capture/format.h"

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

_Static_assert(sizeof(sc_period) == 256, "stored as it lies");
_Static_assert(sizeof(sc_epoch) == 48, "stored as it lies");
_Static_assert(sizeof(sc_level) == 32, "stored as it lies");
_Static_assert(sizeof(sc_stack_time) == 24, "stored as it lies");
_Static_assert(sizeof(sc_heavy_stacks) == 776, "stored as it lies");
_Static_assert(sizeof(sc_blame) == 8, "stored as it lies");
_Static_assert(sizeof(sc_recent_step) == 304, "stored as it lies");
_Static_assert(sizeof(sc_past_stall) == 56, "stored as it lies");
_Static_assert(sizeof(sc_history) == 103776, "stored as it lies");

#endif
