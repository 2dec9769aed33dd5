/* Counts a graph's replays from inside the graph, in pinned memory, where the host reads the count without CUDA.
 *
 * A kernel of one thread does it, given to the driver as PTX text, so nothing is compiled when stepscope is built. If
 * the driver will not load it, a host function counts instead, which stalls the stream on each replay. */
#ifndef SC_RECORDER_PROBES_COUNTER_H
#define SC_RECORDER_PROBES_COUNTER_H

#include <stdatomic.h>

#include "recorder/probes/pinned.h"

/* What a counter's block holds. The kernel knows the first two members by their offsets. */
typedef struct {
    _Atomic int64_t latest;  /* the total just after this graph's newest replay; 0 before the first */
    _Atomic int64_t replays; /* of this graph alone */
    _Atomic int64_t *total;  /* of all the graphs that share it */
    sc_cuda_stream stream;   /* that the counting was captured on */
} sc_replay_count;

/* Captures the counting on `stream`. `total` holds one int64_t and `count` an sc_replay_count, and both must outlive
 * the graph. */
SC_MUST_USE sc_status sc_counter_capture(const sc_cuda *cuda, sc_cuda_stream stream, sc_pinned *total, sc_pinned *count,
                                         sc_error *err);

/* Makes what is captured next on `stream`, which may be another branch of the graph, come after the counting. */
SC_MUST_USE sc_status sc_counter_await(const sc_cuda *cuda, sc_cuda_stream stream, const sc_pinned *count,
                                       sc_error *err);

#endif
