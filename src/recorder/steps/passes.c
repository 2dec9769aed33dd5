#include "recorder/steps/passes.h"

#include <string.h>

void sc_amount_add(sc_amount *sum, const sc_amount *more) {
    sum->samples += more->samples;
    sum->tokens += more->tokens;
    sum->positions += more->positions;
    sum->values += more->values;
    sum->flags |= more->flags;
}

sc_amount sc_amount_in_layout(sc_amount amount, sc_layout layout) {
    if (layout == SC_LAYOUT_UNKNOWN || !amount.second_length)
        return amount;
    amount.samples = layout == SC_LAYOUT_TIME_FIRST ? amount.second_length : amount.samples;
    amount.flags &= ~(uint32_t)SC_WORK_GUESSED;
    return amount;
}

sc_layout sc_amount_layout(const sc_amount *amount, int64_t rows, int64_t length) {
    if (rows != length && amount->samples == rows && amount->second_length == length)
        return SC_LAYOUT_BATCH_FIRST;
    if (rows != length && amount->samples == length && amount->second_length == rows)
        return SC_LAYOUT_TIME_FIRST;
    return SC_LAYOUT_UNKNOWN;
}

void sc_passes_add(sc_passes *passes, const sc_pass *pass) {
    if (passes->count == SC_MOST_PASSES) {
        passes->count /= 2;
        memcpy(passes->items, passes->items + passes->count, passes->count * sizeof *pass);
    }
    passes->items[passes->count] = *pass;
    passes->items[passes->count++].end_node = pass->first_node;
}

void sc_passes_end(sc_passes *passes, int64_t end_node) {
    if (passes->count) /* unless it ran a backward pass of its own */
        passes->items[passes->count - 1].end_node = end_node;
}

bool sc_passes_reach(sc_passes *passes, int64_t node) {
    unsigned low = 0, high = passes->count;
    while (low < high) {
        unsigned middle = (low + high) / 2;
        if (passes->items[middle].end_node <= node)
            low = middle + 1;
        else
            high = middle;
    }
    if (low < passes->count && passes->items[low].first_node <= node && !passes->items[low].is_used) {
        passes->items[low].is_used = true;
        passes->used++;
    }
    return passes->used < passes->count;
}

sc_pass sc_passes_take(sc_passes *passes) {
    const sc_pass *largest = NULL, *end = passes->items + passes->count;
    for (const sc_pass *pass = passes->items; pass < end; pass++)
        if ((pass->is_used || !passes->used) && (!largest || pass->input.values > largest->input.values))
            largest = pass;
    if (!largest)
        return (sc_pass){0};
    sc_pass taken = *largest;
    for (const sc_pass *pass = passes->items; pass < end; pass++)
        if (pass->is_used && pass != largest && pass->module == largest->module)
            sc_amount_add(&taken.input, &pass->input);
    taken.input.samples = largest->input.samples; /* the others may be its further time steps, or views */
    passes->count = passes->used = 0;
    return taken;
}
