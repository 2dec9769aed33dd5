#include "evidence/graph/arithmetic.h"

#include <math.h>

#include "base/text.h"

typedef struct {
    const sc_step_graph *graph;
    const sc_graph_event *event;
} operation;

static const sc_graph_tensor *given(operation op, unsigned position) {
    return sc_graph_tensor_at(op.graph, op.event, SC_TENSOR_IS_GIVEN, position);
}

static double returned_values(operation op, unsigned position) {
    return sc_graph_values(sc_graph_tensor_at(op.graph, op.event, SC_TENSOR_IS_RETURNED, position));
}

/* In inference mode, `linear` and the like arrive before they are broken into their parts. */
int sc_graph_product_at(const sc_graph_event *event) {
    return sc_graph_is(event, "mm bmm _scaled_mm matmul linear") ? 0 : sc_graph_is(event, "addmm baddbmm") ? 1 : -1;
}

/* Each value on the side that has the weight's first dimension meets one of its filters. */
static double convolution_flops(double values, const sc_graph_tensor *weight) {
    return 2 * values * sc_graph_values(weight) / fmax(1, weight->record.shape[0]);
}

/* Backward makes the scores again, and then four more products. */
static double attention_flops(operation op) {
    unsigned query = sc_ends_with(op.event->name, "_backward");
    double width = sc_graph_length(given(op, query), 0), value_width = sc_graph_length(given(op, query + 2), 0);
    double scores = sc_graph_values(given(op, query)) / fmax(1, width) * sc_graph_length(given(op, query + 1), 1);
    return 2 * scores * (query ? 3 * width + 2 * value_width : width + value_width);
}

static double flops_of(operation op) {
    const sc_graph_event *event = op.event;
    int left = sc_graph_product_at(event);
    if (left >= 0)
        return 2 * returned_values(op, 0) * sc_graph_length(given(op, (unsigned)left), 0);
    if (sc_graph_is(event, "convolution _convolution convolution_overrideable"))
        return convolution_flops(event->record.truths >> 6 & 1 ? sc_graph_values(given(op, 0)) : returned_values(op, 0),
                                 given(op, 1));
    if (sc_graph_is(event, "conv1d conv2d conv3d cudnn_convolution _slow_conv2d_forward"))
        return convolution_flops(returned_values(op, 0), given(op, 1));
    if (sc_graph_is(event, "convolution_backward"))
        return ((returned_values(op, 0) > 0) + (returned_values(op, 1) > 0)) *
               convolution_flops(sc_graph_values(given(op, event->record.truths >> 7 & 1)), given(op, 2));
    return sc_starts_with(event->name, "aten::") && sc_contains(event->name, "scaled_dot_product") ? attention_flops(op)
                                                                                                   : 0;
}

bool sc_graph_is_uncounted(const sc_graph_event *event) {
    return sc_contains(event->name, "scaled_dot_product") &&
           (sc_contains(event->name, "_for_") || sc_contains(event->name, "overrideable"));
}

void sc_graph_count(sc_step_graph *graph) {
    SC_EACH_EVENT (event, graph) {
        if (!sc_graph_is_operator(event) || (sc_graph_traits(graph, event) & SC_TRAIT_VIEW))
            continue;
        event->flops = flops_of((operation){graph, event}) / graph->steps;
        SC_EACH_TENSOR (tensor, graph, event)
            event->bytes += sc_graph_values(tensor) * tensor->record.element_bytes / graph->steps;
    }
}

bool sc_work_is_heavy(const char *name) {
    static const char *const parts[] = {"attention", "rnn", "transformer", "linalg", "fft", "cdist", "ctc_loss", "_mm"};
    for (size_t i = 0; i < SC_COUNT(parts); i++)
        if (sc_contains(name, parts[i]))
            return !sc_ends_with(name, "vector_norm");
    return false;
}

double sc_work_tiny_bytes(bool on_accelerator) {
    return on_accelerator ? 4 << 20 : 128 << 10;
}

bool sc_work_is_small(bool on_accelerator, double bytes, double flops) {
    return bytes <= sc_work_tiny_bytes(on_accelerator) && flops <= (on_accelerator ? 1e8 : 1e6);
}
