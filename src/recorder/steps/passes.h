/* The forward passes that await a backward pass, and how much work those that it uses hold. */
#ifndef SC_RECORDER_STEPS_PASSES_H
#define SC_RECORDER_STEPS_PASSES_H

#include <stdbool.h>

#include "capture/format.h"

enum { SC_MOST_PASSES = 1024 };

/* What a batch, or a model's input, holds. 0 where unknown; the last four are as in sc_step_work. */
typedef struct {
    int64_t samples;
    int64_t second_length; /* if `samples` is a guess that may be time, what the batch size would then be */
    int64_t tokens, positions, values;
    uint32_t flags;
} sc_amount;

typedef enum { SC_LAYOUT_UNKNOWN, SC_LAYOUT_BATCH_FIRST, SC_LAYOUT_TIME_FIRST } sc_layout;

/* An outermost call with gradients on, and the autograd nodes that it made: from `first_node` to before `end_node`. */
typedef struct {
    const void *module;
    sc_amount input;
    int64_t first_node, end_node;
    bool is_used;
} sc_pass;

/* Zeroed to begin. */
typedef struct {
    sc_pass items[SC_MOST_PASSES]; /* in order */
    unsigned count, used;
} sc_passes;

void sc_amount_add(sc_amount *sum, const sc_amount *more);

/* Gives it the samples that it has in a known layout. */
sc_amount sc_amount_in_layout(sc_amount amount, sc_layout layout);

/* The layout that it must have, if a module took it as `rows` sequences of this `length`. */
sc_layout sc_amount_layout(const sc_amount *amount, int64_t rows, int64_t length);

/* As a pass begins, and once it has made its nodes. */
void sc_passes_add(sc_passes *passes, const sc_pass *pass);
void sc_passes_end(sc_passes *passes, int64_t end_node);

/* The backward pass reaches this node. Returns whether some passes are still not known to be used. */
bool sc_passes_reach(sc_passes *passes, int64_t node);

/* Forgets them all, and returns the largest of those that were reached, or of all if none was. Its amounts, but for its
 * samples, include the other reached passes of its module. Its input has no samples if there was no pass. */
sc_pass sc_passes_take(sc_passes *passes);

#endif
