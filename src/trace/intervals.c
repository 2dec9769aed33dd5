#include "trace/intervals.h"

int64_t sc_stretches_total_ns(const sc_stretches *set) {
    const sc_stretch *last = set->count ? &set->items[set->count - 1] : NULL;
    return last ? last->before_ns + (last->end_ns - last->start_ns) : 0;
}

void sc_stretches_add(sc_arena *arena, sc_stretches *set, int64_t start_ns, int64_t end_ns) {
    sc_stretch *last = set->count ? &set->items[set->count - 1] : NULL;
    if (last && start_ns <= last->end_ns) {
        last->end_ns = end_ns > last->end_ns ? end_ns : last->end_ns;
        return;
    }
    sc_stretch next = {start_ns, end_ns, sc_stretches_total_ns(set)};
    *SC_PUSH(arena, set) = next;
}

static int by_start(const void *a, const void *b) {
    return SC_ORDER(((const sc_stretch *)a)->start_ns, ((const sc_stretch *)b)->start_ns);
}

sc_stretches sc_stretches_unite(sc_arena *arena, sc_stretches *loose) {
    sc_stretches set = {0};
    SC_SORT(loose, by_start);
    SC_EACH (each, loose)
        sc_stretches_add(arena, &set, each->start_ns, each->end_ns);
    return set;
}

static int64_t until_ns(const sc_stretches *set, int64_t at_ns) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (set->items[middle].start_ns <= at_ns)
            low = middle + 1;
        else
            high = middle;
    }
    const sc_stretch *last = low ? &set->items[low - 1] : NULL;
    return last ? last->before_ns + ((at_ns < last->end_ns ? at_ns : last->end_ns) - last->start_ns) : 0;
}

int64_t sc_stretches_within_ns(const sc_stretches *set, int64_t start_ns, int64_t end_ns) {
    return end_ns > start_ns ? until_ns(set, end_ns) - until_ns(set, start_ns) : 0;
}
