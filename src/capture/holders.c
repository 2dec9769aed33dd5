#include "capture/holders.h"

#include <string.h>

bool sc_holders_read(const sc_record *record, sc_holder_record *out) {
    if (record->type != SC_RECORD_HOLDER)
        return false;
    sc_record_take(record, out, sizeof *out);
    return out->at_ns >= 0 && out->at_ns < (int64_t)1 << 60 && out->phase < SC_PHASE_COUNT && out->held_ticks >= 1 &&
           out->held_ticks <= 0x1p48 && out->blocking_ticks >= 0 && out->blocking_ticks <= out->held_ticks &&
           memchr(out->name, 0, sizeof out->name);
}

int sc_holders_order_names(const char *a, const char *b) {
    for (;; a++, b++) {
        a += strspn(a, "0123456789");
        b += strspn(b, "0123456789");
        if (*a != *b || !*a)
            return SC_ORDER((unsigned char)*a, (unsigned char)*b);
    }
}

static uint64_t key_of(const sc_holder_record *sum) {
    return (uint64_t)sum->frame << 32 | (uint64_t)sum->phase << 16 | (sum->flags & SC_HOLDER_ASLEEP);
}

static int by_kind(const sc_holder_record *left, const sc_holder_record *right) {
    int order = SC_ORDER(key_of(left), key_of(right));
    return order ? order : sc_holders_order_names(left->name, right->name);
}

static int by_kind_and_time(const void *a, const void *b) {
    const sc_holder_record *left = a, *right = b;
    int order = by_kind(left, right);
    return order ? order : SC_ORDER(left->at_ns, right->at_ns);
}

static int heaviest_first(const void *a, const void *b) {
    const sc_holder_record *left = a, *right = b;
    int order = SC_ORDER(right->held_ticks, left->held_ticks);
    return order ? order : by_kind_and_time(a, b);
}

static size_t add_alike(sc_holder_record *sums, size_t count, int64_t last_step_ns) {
    qsort(sums, count, sizeof *sums, by_kind_and_time);
    sc_holder_record *sum = sums;
    for (const sc_holder_record *next = sums + 1; next < sums + count; next++) {
        if (by_kind(next, sum) || (next->at_ns > last_step_ns) != (sum->at_ns > last_step_ns)) {
            *++sum = *next;
            continue;
        }
        sum->at_ns = next->at_ns;
        sum->flags |= next->flags | (strcmp(sum->name, next->name) != 0 ? SC_HOLDER_SEVERAL : 0);
        sum->held_ticks += next->held_ticks;
        sum->blocking_ticks += next->blocking_ticks;
    }
    return (size_t)(sum - sums) + 1;
}

size_t sc_holders_merge(sc_holder_record *sums, size_t count, int64_t last_step_ns) {
    count = count ? add_alike(sums, count, last_step_ns) : 0;
    if (count <= SC_MOST_HOLDER_SUMS)
        return count;
    qsort(sums, count, sizeof *sums, heaviest_first);
    for (sc_holder_record *sum = sums + SC_MOST_HOLDER_SUMS; sum < sums + count; sum++)
        *sum = (sc_holder_record){sum->at_ns, 0, sum->phase, 0, sum->held_ticks, sum->blocking_ticks};
    return add_alike(sums, count, last_step_ns);
}
