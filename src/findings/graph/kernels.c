/* Rules about work that is needed, and done in a costly way. */
#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "evidence/graph/causes.h"
#include "findings/graph/parts.h"
#include "findings/steps/blame.h"

enum { FEWEST_PASSES = 3, BROADCAST = 8, MOST_NAMED = 6 };
static const double least_wide_share = 0.05, least_chain_share = 0.08, least_slow_share = 0.15;
static const double least_library_share = 0.2; /* the user cannot simply edit its code */
static const double slowness = 10;

static double peak_of(const sc_step_graph *graph, const char *dtype) {
    SC_EACH (name, &graph->names)
        if (name->peak_per_s > 0 && sc_equal(name->text, dtype))
            return name->peak_per_s;
    return NAN;
}

static bool has_dtype(const sc_step_graph *graph, const sc_graph_tensor *tensor, const char *dtype) {
    return sc_equal(graph->names.items[tensor->record.dtype].text, dtype);
}

/* In float32 a product would run at that dtype's peak, and anything else would move half the bytes. */
static bool check_wide(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    double *parts = sc_parts_new(c), wide_s = 0, ratio = peak_of(graph, "float32") / peak_of(graph, "float64");
    const sc_graph_event *first = NULL;
    bool has_wide_parameters = false;
    SC_EACH_EVENT (event, graph) {
        if (!has_dtype(graph, sc_graph_result(graph, event), "float64") || event->pass == SC_PASS_ELSEWHERE)
            continue;
        wide_s += event->work_s;
        if (!sc_model_is_small(c->model, event))
            parts[sc_graph_index(graph, event)] = event->flops > 0 && ratio > 0 ? fmax(0, 1 - 1 / ratio) : 0.5;
        first = first || !sc_graph_goes_forward(event) ? first : event;
        SC_EACH_TENSOR (tensor, graph, event)
            has_wide_parameters |= (graph->storages.items[tensor->record.storage].held & SC_HELD_AS_PARAMETER) &&
                                   has_dtype(graph, tensor, "float64");
    }
    if (!sc_finding_claim_parts(c, f, parts, least_wide_share))
        return false;
    sc_finding_blame_first(c, f, has_wide_parameters ? graph->widened_frame : first ? first->line : 0);
    sc_finding_number(f, "float64_share", wide_s / c->model->step_s);
    sc_finding_number(f, "float32_speedup", ratio);
    f->title = "The model computes in float64";
    f->evidence = sc_format(c->arena, "Operators in float64 take %s of the time. Float32 would save %s.",
                            sc_say_share(c->arena, fmin(1, wide_s / c->model->step_s)), sc_case_say_share(c, f->score));
    f->suggestion =
        has_wide_parameters
            ? "Leave the model in float32, and convert the data instead: NumPy's default is float64, so call "
              "`.float()` on what comes from it."
            : "One float64 tensor, such as one from NumPy, promotes every result that it takes part in. Call "
              "`.float()` on it.";
    return true;
}

/* ---- Lines ---- */

typedef struct {
    const sc_case *c;
    const sc_step_graph *graph;
    const sc_process *process;
} view;

/* Whether the line itself asked for it, and not for one of PyTorch's layers or functions that is made of several. */
static bool is_own_operator(const view *v, const sc_graph_event *event) {
    const sc_frame *frames = v->process->frames.items, *site = sc_graph_site(v->process, event->frame);
    for (const sc_frame *at = &frames[event->frame]; at != site; at = &frames[at->caller])
        if (sc_origin_is_in(at->function->origin, "torch") &&
            !sc_origin_is_in(at->function->origin, "torch/_tensor.py"))
            return false;
    return site != frames && sc_graph_is_operator(event) && sc_graph_goes_forward(event) &&
           sc_starts_with(event->name, "aten::") && event->flops <= 0 && !sc_work_is_heavy(event->name);
}

static const sc_function *function_of(const view *v, const sc_graph_event *event) {
    return sc_graph_site(v->process, event->frame)->function;
}

/* A result far larger than its operands counts as two passes. */
static unsigned passes_of(const view *v, const sc_graph_event *event) {
    double largest = 0;
    SC_EACH_TENSOR (tensor, v->graph, event)
        largest = fmax(largest, tensor->record.flags & SC_TENSOR_IS_GIVEN ? sc_graph_values(tensor) : 0);
    bool can_fuse = (sc_graph_traits(v->graph, event) & SC_TRAIT_POINTWISE) ||
                    sc_graph_is(event, "sum mean var std amax amin max min repeat");
    if (!can_fuse || sc_model_is_small(v->c->model, event) || !is_own_operator(v, event))
        return 0;
    return sc_graph_values(sc_graph_result(v->graph, event)) >= BROADCAST * largest ? 2 : 1;
}

/* Marks elementwise operators that one function chains, each writing out what the next reads in. */
static double *find_chains(const view *v) {
    const sc_step_graph *graph = v->graph;
    unsigned *depths = SC_NEW_ARRAY(graph->arena, unsigned, graph->events.count);
    double *parts = sc_parts_new(v->c);
    SC_EACH_EVENT (event, graph) {
        unsigned own = passes_of(v, event), before = 0;
        SC_EACH_TENSOR (tensor, graph, event) {
            const sc_graph_event *maker = sc_graph_maker(graph, tensor);
            unsigned depth = depths[sc_graph_index(graph, maker)];
            if (own && depth > before && maker->call == event->call && function_of(v, maker) == function_of(v, event))
                before = depth;
        }
        depths[sc_graph_index(graph, event)] = own + before;
    }
    for (size_t i = graph->events.count - 1; i; i--) {
        const sc_graph_event *event = &graph->events.items[i];
        parts[i] = parts[i] || depths[i] >= FEWEST_PASSES;
        SC_EACH_TENSOR (tensor, graph, event) {
            const sc_graph_event *maker = sc_graph_maker(graph, tensor);
            if (parts[i] && depths[sc_graph_index(graph, maker)] && function_of(v, maker) == function_of(v, event))
                parts[sc_graph_index(graph, maker)] = 1;
        }
    }
    return parts;
}

typedef struct {
    const sc_frame *site;
    double seconds, bytes;
} suspect;

static bool is_same_site(const sc_frame *a, const sc_frame *b, bool by_line) {
    return a->function == b->function && (!by_line || a->line == b->line);
}

/* Keeps only the costliest function, or the costliest line that is far slower than its bytes. Returns its share. */
static double keep_worst(const view *v, double *parts, bool by_line) {
    const sc_step_graph *graph = v->graph;
    SC_VECTOR(suspect) all = {0};
    sc_parts_add_backward(v->c, parts);
    SC_EACH_EVENT (event, graph) {
        size_t i = sc_graph_index(graph, event);
        if (!parts[i])
            continue;
        const sc_frame *site = sc_graph_site(v->process, event->frame);
        suspect *known = NULL;
        SC_EACH (each, &all)
            known = is_same_site(each->site, site, by_line) ? each : known;
        if (!known)
            *(known = SC_PUSH(graph->arena, &all)) = (suspect){site};
        bool sums_gradients = by_line && event->pass == SC_PASS_BACKWARD && sc_graph_is(event, "add"); /* of any line */
        known->seconds +=
            sums_gradients || sc_model_is_small(v->c->model, event) ? 0 : (1 - v->c->taken[i]) * event->work_s;
        known->bytes += event->pass == SC_PASS_BACKWARD ? 0 : 3 * event->bytes; /* backward moves twice as much */
    }
    const suspect *worst = NULL;
    SC_EACH (each, &all) {
        double least = !each->site->function->is_user_code ? least_library_share
                       : by_line                           ? least_slow_share
                                                           : least_chain_share;
        bool is_slow = !by_line || each->seconds * graph->peak_bytes_per_s > slowness * each->bytes;
        if (is_slow && each->seconds >= least * v->c->model->step_s && (!worst || each->seconds > worst->seconds))
            worst = each;
    }
    SC_EACH_EVENT (event, graph)
        if (!worst || !is_same_site(worst->site, sc_graph_site(v->process, event->frame), by_line))
            parts[sc_graph_index(graph, event)] = 0;
    return sc_parts_share(v->c, parts);
}

/* In the order of their running. */
static const char *say_operators(const view *v, const double *parts, bool with_backward) {
    sc_strings names = {0};
    SC_EACH_EVENT (event, v->graph) {
        bool is_costly = !with_backward || !sc_model_is_small(v->c->model, event);
        if (parts[sc_graph_index(v->graph, event)] > 0 && sc_starts_with(event->name, "aten::") && event->tensors &&
            is_costly && (with_backward || event->pass != SC_PASS_BACKWARD) && names.count < MOST_NAMED)
            sc_strings_add_once(v->c->arena, &names, event->name + strlen("aten::"));
    }
    return sc_strings_join(v->c->arena, &names, ", ");
}

static bool check_line(const sc_case *c, sc_finding *f) {
    view v = {c, &c->model->graph, c->model->evidence->lead};
    double *chains = find_chains(&v), *slow = sc_parts_new(c);
    SC_EACH_EVENT (event, v.graph)
        slow[sc_graph_index(v.graph, event)] = is_own_operator(&v, event);
    double chain_share = keep_worst(&v, chains, false), slow_share = keep_worst(&v, slow, true);
    double *parts = slow_share > 1.5 * chain_share ? slow : chains;
    if (!sc_finding_claim_parts(c, f, parts, least_chain_share))
        return false;
    const sc_graph_event *heaviest = sc_parts_heaviest(c, parts);
    const sc_graph_tensor *result = sc_graph_result(v.graph, heaviest);
    const char *shape = result->event ? sc_say_shape(c->arena, result) : NULL;
    const char *operators = say_operators(&v, parts, parts == slow), *module = sc_finding_say_module(c, f, heaviest);
    sc_json_add_string(f->numbers, "shape", shape);
    sc_json_add_string(f->numbers, "operators", operators);
    f->title = "A line of the model takes far more time than its arithmetic explains";
    if (parts == chains) {
        f->evidence = sc_format(c->arena,
                                "A chain of elementwise operators (%s)%s takes %s with its backward pass. Each writes "
                                "out a tensor, of up to %s, for the next to read.",
                                operators, module, sc_case_say_share(c, f->score), shape ? shape : "1");
        f->suggestion = "Use one operator that does it all, such as `F.gelu`, `F.layer_norm`, `F.rms_norm` or a "
                        "matmul, or give that function to `torch.compile`.";
        f->expected_effect =
            "The function still has to be computed, and a fused operator is not always faster on a CPU.";
    } else {
        f->evidence = sc_format(c->arena,
                                "One line%s takes %s with its backward pass, over %.0f times what reading and writing "
                                "its tensors would. It runs %s%s%s.",
                                module, sc_case_say_share(c, f->score), slowness, operators,
                                shape ? ", and makes " : "", shape ? shape : "");
        f->suggestion =
            "Look for another way to write it. Indexing or slicing one tensor in a loop makes a gradient of "
            "its whole size each time, which `unbind` or `split` avoids.";
    }
    return true;
}

const sc_rule sc_kernel_rules[] = {
    {"wide_dtype", SC_HAS_GRAPH, check_wide, "compute", SC_RISK_MEDIUM,
     "Rounding changes, and some models, as in physics, need the precision.",
     .explains = "slow_optimizer padding_waste",
     .trigger =
         "Using float64 instead of float32 costs 5% of the time or more, going by the measured peak speed of each. The "
         "finding names the line that converted the model, or else the first line that made a float64 tensor.",
     .fix = "Keep the model in float32, and convert the data."},
    {"hot_model_line", SC_HAS_GRAPH, check_line, "compute", SC_RISK_LOW,
     "Rounding changes; `stepscope compare` checks that the loss stays the same.",
     .trigger = "Chains of three or more large elementwise operators in one function take 8% of the time or more. Or "
                "one line takes 15%, and over ten times as long as reading and writing its tensors would. In a "
                "library's code, both thresholds are 20%.",
     .fix = "Use one fused operator, or apply `torch.compile` to that function.",
     .not_reported = "PyTorch's own layers, matmuls and convolutions."},
    {0},
};
