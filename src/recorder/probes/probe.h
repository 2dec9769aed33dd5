/* Keeps copies of tensors in host memory, as they were at a place in the user's code, eagerly or in CUDA graphs.
 *
 * Each call fills a slot. Under capture it makes a new one, and captures a copy into it, and a host function if there
 * is something to print or check. Replays then fill the slot with no help from us.
 *
 * A graph holds raw addresses. So slots are counted references, held by the probe, by each graph (through a CUDA user
 * object) and by eager work that is still queued. Closing drops only the probe's: a graph may be replayed afterwards.
 *
 * The caller makes one call at a time on a probe. Host functions may run meanwhile. */
#ifndef SC_RECORDER_PROBES_PROBE_H
#define SC_RECORDER_PROBES_PROBE_H

#include "platform/gpu/cuda_driver.h"
#include "recorder/probes/actions.h"

typedef struct sc_probe sc_probe;

enum { SC_PROBE_HOST = -1 };

/* Where a tensor's values are. */
typedef struct {
    int device; /* a CUDA device, or SC_PROBE_HOST */
    sc_cuda_stream stream;
} sc_probe_source;

typedef enum {
    /* Eager calls overwrite one slot for each name. Reading gives each name from whichever had it last: the eager
     * calls, or one of the graphs. */
    SC_PROBE_NEWEST,
    /* Reading gives every eager call since sc_probe_restart, and every graph replayed since, in the order they ran. */
    SC_PROBE_EVERY_CALL,
} sc_probe_keeping;

/* Takes `actions`, even on failure. The caller closes or releases *out. */
SC_MUST_USE sc_status sc_probe_new(sc_probe **out, sc_probe_keeping keeping, sc_probe_actions *actions, sc_error *err);

/* Neither calls CUDA, so both are safe at any time. After sc_probe_release, graphs go on printing. */
void sc_probe_close(sc_probe *probe);
void sc_probe_release(sc_probe *probe);

SC_MUST_USE sc_status sc_probe_is_capturing(int device, sc_cuda_stream stream, bool *out, sc_error *err);

/* A tensor that the actions refuse is SC_ERR_USAGE, and changes nothing. */
SC_MUST_USE sc_status sc_probe_observe(sc_probe *probe, const sc_probe_tensor *tensor, sc_probe_source source,
                                       sc_error *err);

/* Forgets the eager calls and replays so far. For SC_PROBE_EVERY_CALL. */
void sc_probe_restart(sc_probe *probe);

/* Of all the probe's graphs together. */
int64_t sc_probe_replays(const sc_probe *probe);
bool sc_probe_was_captured(const sc_probe *probe);

/* The first check that failed, or NULL. */
const sc_probe_failure *sc_probe_first_failure(const sc_probe *probe);

typedef struct {
    sc_probe_sample sample;
    int64_t overwrites; /* of an eager slot */
} sc_probe_reading;

/* The caller has waited for the device, and frees *out. What it points to is valid until the next call on `probe`. */
SC_MUST_USE sc_status sc_probe_read(sc_probe *probe, sc_probe_reading **out, size_t *count, sc_error *err);

#endif
