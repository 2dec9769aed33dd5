/* The parts of a probe, and who keeps each alive. Private to the files that implement probe.h.
 *
 *     the user -> probe     graph -> capture     queued eager work -> slot
 *     probe -> its captures and eager slots, until it is closed
 *     capture -> its slots, and the probe        slot -> the probe
 *
 * A release may come on any thread, so none calls CUDA. */
#ifndef SC_RECORDER_PROBES_SLOTS_H
#define SC_RECORDER_PROBES_SLOTS_H

#include "recorder/probes/counter.h"
#include "recorder/probes/probe.h"

typedef struct sc_slot sc_slot;
typedef struct sc_slot_capture sc_slot_capture;

typedef struct {
    sc_slot **items;
    size_t count, capacity;
} sc_slots;

typedef struct sc_slot_name {
    struct sc_slot_name *next; /* in its bucket */
    size_t eager_position;     /* counted from 1; 0 if it has no eager slot */
    size_t seen;               /* scratch for one reading: slots so far, */
    const void *owner;         /* and the capture that had the name last, or NULL for an eager call */
    char text[];
} sc_slot_name;

struct sc_slot {
    atomic_size_t references;
    sc_probe *probe;
    const sc_slot_capture *capture; /* NULL for an eager slot */
    sc_slot_name *name;
    sc_probe_tensor tensor;
    size_t order, invocation;
    sc_probe_source source;
    void *bytes;
    sc_pinned *pinned;         /* NULL if `bytes` is from malloc */
    _Atomic int64_t filled_at; /* eager: the probe's replays at that time */
    int64_t overwrites;
    int64_t storage[]; /* for what `tensor` points to */
};

struct sc_slot_capture {
    atomic_size_t references;
    sc_probe *probe;
    uint64_t id;
    sc_pinned *count; /* an sc_replay_count */
    sc_slots slots;
    sc_slot_capture *next; /* an earlier one */
};

enum { SC_SLOT_NAME_BUCKETS = 256 };

struct sc_probe {
    atomic_size_t references;
    atomic_bool is_closed;
    sc_probe_keeping keeping;
    sc_probe_actions *actions;
    _Atomic(sc_pinned *) total; /* of replays; NULL before the first capture */
    _Atomic int64_t eager_visits;
    sc_slot_capture *captures;
    sc_slots eager;
    size_t eager_used;    /* the rest are left from before a restart, to be used again */
    int64_t restarted_at; /* in replays */
    sc_slot_name *names[SC_SLOT_NAME_BUCKETS];
};

/* The probe's one copy of `text`. NULL if memory runs out. */
sc_slot_name *sc_slot_name_find(sc_probe *probe, const char *text);

/* A zeroed slot with one reference. `cuda` is NULL for a source in host memory. */
SC_MUST_USE sc_status sc_slot_new(sc_probe *probe, const sc_cuda *cuda, sc_slot_name *name,
                                  const sc_probe_tensor *tensor, sc_slot **out, sc_error *err);

/* Whether `slot` describes this tensor already. */
bool sc_slot_fits(const sc_slot *slot, const sc_slot_name *name, const sc_probe_tensor *tensor);

/* Makes room for one more. */
SC_MUST_USE sc_status sc_slots_reserve(sc_slots *slots, sc_error *err);

/* Releases all but the first `count`. */
void sc_slots_truncate(sc_slots *slots, size_t count);

void sc_slot_release(sc_slot *slot);
void sc_slot_capture_release(void *capture);
void sc_slot_probe_release(sc_probe *probe);

static inline const sc_replay_count *sc_slot_capture_count(const sc_slot_capture *capture) {
    return capture->count->bytes;
}

#endif
