/* Which slots a reading shows, and in what order. */
#include "recorder/probes/slots.h"

#include <stdlib.h>

#include "base/vector.h"

typedef struct {
    const sc_slot *slot;
    int64_t replay; /* that filled it; for an eager slot, the last one before */
} filled;

static int by_time(const void *first, const void *second) {
    const filled *a = first, *b = second;
    if (a->replay != b->replay)
        return SC_ORDER(a->replay, b->replay);
    if (!a->slot->capture != !b->slot->capture)
        return a->slot->capture ? -1 : 1;
    return SC_ORDER(a->slot->order, b->slot->order);
}

/* A graph that has never run holds zeros, which are shown only while there is nothing else. */
static bool is_shown(const sc_probe *probe, const sc_slot_capture *capture, int64_t latest) {
    if (probe->keeping == SC_PROBE_EVERY_CALL)
        return latest > probe->restarted_at;
    return latest || (capture == probe->captures && !probe->eager_used && !sc_probe_replays(probe));
}

static size_t gather(const sc_probe *probe, filled *found) {
    size_t count = 0;
    for (const sc_slot_capture *capture = probe->captures; capture; capture = capture->next) {
        int64_t latest = sc_slot_capture_count(capture)->latest;
        for (size_t i = 0; i < capture->slots.count && is_shown(probe, capture, latest); i++)
            found[count++] = (filled){capture->slots.items[i], latest};
    }
    for (size_t i = 0; i < probe->eager_used; i++)
        found[count++] = (filled){probe->eager.items[i], probe->eager.items[i]->filled_at};
    qsort(found, count, sizeof *found, by_time);
    return count;
}

sc_status sc_probe_read(sc_probe *probe, sc_probe_reading **out, size_t *count, sc_error *err) {
    size_t room = probe->eager_used + 1;
    for (const sc_slot_capture *capture = probe->captures; capture; capture = capture->next)
        room += capture->slots.count;
    filled *found = calloc(room, sizeof *found);
    *out = found ? calloc(room, sizeof **out) : NULL;
    if (!*out) {
        free(found);
        return sc_fail_errno(err, "a probe could not allocate");
    }
    size_t found_count = gather(probe, found);
    for (size_t i = 0; i < found_count; i++) {
        found[i].slot->name->owner = found[i].slot->capture;
        found[i].slot->name->seen = 0;
    }
    *count = 0;
    for (size_t i = 0; i < found_count; i++) {
        const sc_slot *slot = found[i].slot;
        if (probe->keeping == SC_PROBE_NEWEST && slot->name->owner != slot->capture)
            continue;
        sc_probe_sample sample = {&slot->tensor, *count, slot->name->seen++, found[i].replay};
        (*out)[(*count)++] = (sc_probe_reading){sample, slot->overwrites};
    }
    free(found);
    return SC_OK;
}
