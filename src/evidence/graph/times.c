#include "evidence/graph/times.h"

#include <math.h>

#include "stats/summary.h"

enum { MOST_MATCHED_STEPS = 16 };
static const double least_operator_s = 1e-6;
static const double longest_python_gap_s = 200e-6; /* in a custom function, more than this is its own work */
static const double longest_loose_gap_s = 20e-6;   /* outside the model, more than this is the script's other work */

sc_phase sc_graph_phase(const sc_graph_event *event) {
    static const sc_phase phases[] = {
        [SC_PASS_FORWARD] = SC_PHASE_FORWARD,    [SC_PASS_BACKWARD] = SC_PHASE_BACKWARD,
        [SC_PASS_RECOMPUTE] = SC_PHASE_BACKWARD, [SC_PASS_OPTIMIZER] = SC_PHASE_OPTIMIZER,
        [SC_PASS_BETWEEN] = SC_PHASE_OTHER,
    };
    return event->pass == SC_PASS_ELSEWHERE ? event->record.phase : phases[event->pass];
}

typedef struct {
    double gap_s, work_s, device_s;
} logging_cost;

static logging_cost cost_of_logging(const sc_step_graph *graph) {
    sc_doubles gaps = {0}, works = {0}, devices = {0};
    SC_EACH (event, &graph->idle) {
        *SC_PUSH(graph->arena, &gaps) = 1e-9 * (double)event->record.gap_ns;
        *SC_PUSH(graph->arena, &works) = 1e-9 * (double)event->record.ns;
        *SC_PUSH(graph->arena, &devices) = event->device_s;
    }
    if (!gaps.count)
        return (logging_cost){0};
    return (logging_cost){sc_summary_of(graph->arena, gaps.items, gaps.count).median,
                          sc_summary_of(graph->arena, works.items, works.count).median,
                          sc_summary_of(graph->arena, devices.items, devices.count).median};
}

static bool hides_work(const sc_graph_event *scope) {
    return scope->record.kind == SC_GRAPH_FUNCTION || scope->record.kind == SC_GRAPH_NODE ||
           scope->record.kind == SC_GRAPH_COMPILED;
}

static bool touches_device(const sc_step_graph *graph, const sc_graph_event *event) {
    SC_EACH_TENSOR (tensor, graph, event)
        if (tensor->record.flags & SC_TENSOR_ON_DEVICE)
            return true;
    return false;
}

static void take_times(const sc_step_graph *graph, sc_graph_event *event, const logging_cost *cost, bool on_device) {
    sc_graph_event *scope = &graph->events.items[event->scope];
    double gap_s = 1e-9 * (double)event->record.gap_ns, work_s = 0;
    if (sc_graph_is_operator(event)) {
        gap_s = fmax(0, gap_s - cost->gap_s);
        work_s = fmax(0, 1e-9 * (double)event->record.ns - cost->work_s) + least_operator_s;
    }
    bool follows_collective =
        event->pass == SC_PASS_BACKWARD && !event->cause && scope->record.kind == SC_GRAPH_BACKWARD;
    if ((!event->scope && event->pass != SC_PASS_OPTIMIZER) || follows_collective)
        gap_s = sc_graph_is_operator(event) ? fmin(gap_s, longest_loose_gap_s) : 0;
    event->host_s = gap_s + work_s;
    if (on_device) {
        bool was_launched = event->record.marks == 2 && touches_device(graph, event);
        work_s = was_launched ? fmax(0, event->device_s - cost->device_s) + least_operator_s : 0;
        gap_s = hides_work(scope) ? fmax(0, event->gap_device_s - cost->device_s) : 0;
    }
    event->work_s += work_s;
    bool is_kernel = on_device || scope->record.kind == SC_GRAPH_COMPILED || gap_s > longest_python_gap_s;
    *(!hides_work(scope) ? &event->gap_s : is_kernel ? &scope->work_s : &scope->gap_s) += gap_s;
}

/* A region that held a backward pass tells of it at its end. */
static void take_compiled_backward(sc_graph_event *end) {
    end->pass = SC_PASS_BACKWARD;
    end->work_s = 1e-9 * (double)end->record.ns;
}

static double lower_median(double *values, size_t count) {
    for (size_t i = 1; i < count; i++) {
        for (size_t j = i; j && values[j] < values[j - 1]; j--) {
            double larger = values[j - 1];
            values[j - 1] = values[j];
            values[j] = larger;
        }
    }
    return values[(count - 1) / 2];
}

/* The number of events in a step, if every step has the same ones; else 0. */
static size_t common_length(const sc_step_graph *graph) {
    size_t length = (graph->events.count - 1) / graph->steps;
    if (length * graph->steps != graph->events.count - 1 || graph->steps > MOST_MATCHED_STEPS)
        return 0;
    for (size_t i = 1 + length; i < graph->events.count; i++) {
        const sc_graph_event *event = &graph->events.items[i], *earlier = event - length;
        if (event->record.kind != earlier->record.kind || event->record.subject != earlier->record.subject ||
            event->bytes != earlier->bytes)
            return 0;
    }
    return length;
}

static void take_medians(const sc_step_graph *graph) {
    size_t length = common_length(graph);
    for (sc_graph_event *first = graph->events.items + 1; first <= graph->events.items + length; first++) {
        double work[MOST_MATCHED_STEPS] = {0}, gaps[MOST_MATCHED_STEPS] = {0}, host[MOST_MATCHED_STEPS] = {0};
        for (size_t step = 0; step < graph->steps; step++) {
            work[step] = first[step * length].work_s;
            gaps[step] = first[step * length].gap_s;
            host[step] = first[step * length].host_s;
        }
        for (size_t step = 0; step < graph->steps; step++) {
            first[step * length].work_s = lower_median(work, graph->steps);
            first[step * length].gap_s = lower_median(gaps, graph->steps);
            first[step * length].host_s = lower_median(host, graph->steps);
        }
    }
}

static void sum_phases(const sc_step_graph *graph, double *seconds) {
    SC_EACH_EVENT (event, graph)
        seconds[sc_graph_phase(event)] += sc_graph_seconds(event) / graph->steps;
}

/* Logging a real operator costs more than logging an idle one. So an excess over the window is first put down to that,
 * as far as it can be, and does not shrink the large operators. */
static void take_excess_off(const sc_step_graph *graph, const logging_cost *cost, const double *window_s,
                            const double *logged_s) {
    double operators[SC_PHASE_COUNT] = {0};
    SC_EACH_EVENT (event, graph)
        operators[sc_graph_phase(event)] += (double)sc_graph_is_operator(event) / graph->steps;
    SC_EACH_EVENT (event, graph) {
        sc_phase phase = sc_graph_phase(event);
        if (!sc_graph_is_operator(event) || event->pass == SC_PASS_ELSEWHERE || !(logged_s[phase] > window_s[phase]))
            continue;
        double excess_s =
            fmin((logged_s[phase] - window_s[phase]) / operators[phase], 2 * (cost->gap_s + cost->work_s));
        double from_gap_s = fmin(excess_s, event->gap_s);
        event->gap_s -= from_gap_s;
        event->work_s = fmax(event->work_s / 2, event->work_s - (excess_s - from_gap_s));
    }
}

void sc_graph_find_times(sc_step_graph *graph, bool on_device, const double *window_s, double *logged_s) {
    logging_cost cost = cost_of_logging(graph);
    SC_EACH_EVENT (event, graph) {
        if (event->pass != SC_PASS_ELSEWHERE)
            take_times(graph, event, &cost, on_device);
        if (event->record.kind == SC_GRAPH_END && event->record.ns && !on_device)
            take_compiled_backward(event);
    }
    take_medians(graph);
    double factors[SC_PHASE_COUNT], left_s[SC_PHASE_COUNT] = {0};
    sum_phases(graph, logged_s);
    if (!on_device)
        take_excess_off(graph, &cost, window_s, logged_s);
    sum_phases(graph, left_s);
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++)
        factors[phase] = left_s[phase] > 0 && window_s[phase] > 0 ? window_s[phase] / left_s[phase] : 1;
    /* The phase `other` has much besides operators, so those follow the backward pass, which has nothing else. */
    factors[SC_PHASE_OTHER] =
        fmin(factors[SC_PHASE_BACKWARD], window_s[SC_PHASE_OTHER] > 0 ? factors[SC_PHASE_OTHER] : INFINITY);
    SC_EACH_EVENT (event, graph) {
        event->work_s *= factors[sc_graph_phase(event)] / graph->steps;
        event->gap_s *= factors[sc_graph_phase(event)] / graph->steps;
        event->host_s /= graph->steps;
    }
}
