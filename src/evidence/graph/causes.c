#include "evidence/graph/causes.h"

#include "base/text.h"

enum { MOST_REGIONS = 256, DEEPEST_SCOPE = 1024 };

/* An event made the nodes from `first` up to the next entry's. */
typedef struct {
    int64_t first;
    uint32_t event;
} maker;

typedef struct {
    SC_VECTOR(maker) makers;
    int64_t next;
    uint32_t last_event;
} numbering;

/* What holds inside a scope. */
typedef struct {
    uint32_t event, call;
    uint32_t backward_line; /* the user's frame that began the outermost backward pass */
    unsigned backward_depth;
    bool recomputes, creates_graph;
} scope;

typedef struct {
    sc_step_graph *graph;
    const sc_process *process;
    numbering threads[2]; /* the training thread's, and autograd's */
    SC_VECTOR(scope) scopes;
    size_t too_deep;
    SC_VECTOR(uint32_t) regions; /* modules */
    uint32_t last_cause;
} walk;

const sc_frame *sc_graph_site(const sc_process *process, uint32_t frame) {
    const sc_frame *at = &process->frames.items[frame];
    while (at != process->frames.items && !at->function->is_user_code &&
           (at->function->origin.owner != SC_OWNER_LIBRARY || sc_origin_is_in(at->function->origin, "torch")))
        at = &process->frames.items[at->caller];
    return at;
}

/* An operator's node is made before it runs, and a custom function's after its scope has begun. */
static void number_nodes(walk *w, const sc_graph_event *event) {
    numbering *thread = &w->threads[(event->record.flags & SC_GRAPH_OTHER_THREAD) != 0];
    uint32_t index = (uint32_t)sc_graph_index(w->graph, event);
    const sc_graph_event *before = &w->graph->events.items[thread->last_event];
    if (event->record.next_node < thread->next) /* another thread than before */
        thread->makers.count = 0;
    if (event->record.next_node > thread->next) {
        bool is_earlier = before->record.kind == SC_GRAPH_FUNCTION || before->record.kind == SC_GRAPH_COMPILED ||
                          (sc_graph_is_operator(before) && !sc_graph_is_operator(event));
        int64_t first = thread->last_event ? thread->next : event->record.next_node - sc_graph_is_operator(event);
        *SC_PUSH(w->graph->arena, &thread->makers) = (maker){first, is_earlier ? thread->last_event : index};
    }
    thread->next = event->record.next_node;
    thread->last_event = index;
}

static uint32_t maker_of(const numbering *thread, int64_t node) {
    size_t low = 0, high = node < thread->next ? thread->makers.count : 0;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (thread->makers.items[middle].first <= node)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? thread->makers.items[low - 1].event : 0;
}

/* Both threads count from 0. A nested pass is checkpointing's, and runs what its own thread has just made. */
static uint32_t cause_of(walk *w, const sc_graph_event *event, const scope *in) {
    bool is_nested = in->backward_depth > 1;
    if (event->record.node < 0) /* a leaf's node runs right after the one that feeds it */
        return event->record.accumulates || !sc_graph_is_operator(event) ? w->last_cause : 0;
    uint32_t cause = maker_of(&w->threads[is_nested], event->record.node);
    return w->last_cause = cause ? cause : maker_of(&w->threads[!is_nested], event->record.node);
}

static bool is_checkpointed(const walk *w, const sc_graph_call *call) {
    uint32_t frame = w->graph->events.items[call->event].frame;
    const sc_frame *frames = w->process->frames.items;
    for (int depth = 0; frame && depth < DEEPEST_SCOPE; frame = frames[frame].caller, depth++)
        if (sc_origin_is_in(frames[frame].function->origin, "torch/utils/checkpoint.py"))
            return true;
    return false;
}

/* Any node of a checkpointed function may set its recomputation off, which belongs to the module that called it. */
static uint32_t checkpointing_call(const walk *w, uint32_t call) {
    while (call && is_checkpointed(w, &w->graph->calls.items[call]))
        call = w->graph->calls.items[call].caller;
    return call;
}

static uint32_t region_module(walk *w, const sc_graph_event *event) {
    sc_step_graph *graph = w->graph;
    uint32_t parent = graph->calls.items[event->call].module;
    const sc_frame *site = sc_graph_site(w->process, event->frame);
    const char *outer = graph->modules.items[parent].name;
    const char *name = sc_format(graph->arena, "%s%s<%s:%d>", outer, *outer ? "." : "",
                                 sc_utf8_repair(graph->arena, sc_path_name(site->function->file)), site->line);
    SC_EACH (known, &w->regions)
        if (sc_equal(graph->modules.items[*known].name, name))
            return *known;
    if (w->regions.count == MOST_REGIONS)
        return parent;
    *SC_PUSH(graph->arena, &graph->modules) = (sc_graph_module){name, "compiled function", parent};
    return *SC_PUSH(graph->arena, &w->regions) = (uint32_t)graph->modules.count - 1;
}

static uint32_t add_call(sc_step_graph *graph, const sc_graph_event *event, uint32_t module) {
    bool counts = event->pass == SC_PASS_FORWARD && graph->calls.items[event->call].module != module;
    *SC_PUSH(graph->arena, &graph->calls) =
        (sc_graph_call){module, event->call, (uint32_t)sc_graph_index(graph, event), counts};
    return (uint32_t)graph->calls.count - 1;
}

static sc_graph_pass pass_of(const sc_graph_event *event, const scope *in) {
    const sc_graph_event_record *e = &event->record;
    bool makes_graph = (e->flags & SC_GRAPH_WITH_GRAD) && !in->creates_graph && e->kind != SC_GRAPH_BACKWARD;
    if (e->phase == SC_PHASE_OPTIMIZER)
        return SC_PASS_OPTIMIZER;
    if (in->backward_depth)
        return in->recomputes || makes_graph || e->kind == SC_GRAPH_CALL ? SC_PASS_RECOMPUTE : SC_PASS_BACKWARD;
    if (e->phase != SC_PHASE_FORWARD && e->phase != SC_PHASE_OTHER && e->phase != SC_PHASE_HOST_SYNC)
        return SC_PASS_ELSEWHERE;
    return in->call || e->kind == SC_GRAPH_CALL || e->kind == SC_GRAPH_COMPILED ? SC_PASS_FORWARD : SC_PASS_BETWEEN;
}

/* What runs in no node, such as DDP's copying of the averaged gradients, is the whole model's. */
static uint32_t outermost_call(const sc_step_graph *graph, uint32_t call) {
    while (graph->calls.items[call].caller)
        call = graph->calls.items[call].caller;
    return call;
}

static void place_in_backward(walk *w, sc_graph_event *event, const scope *in) {
    sc_graph_event *cause = &w->graph->events.items[event->cause = cause_of(w, event, in)];
    if (event->pass == SC_PASS_RECOMPUTE) {
        event->call = in->recomputes ? in->call : checkpointing_call(w, cause->call);
        uint32_t user = w->process->frames.items[event->frame].user;
        event->frame = event->frame ? event->frame : w->graph->events.items[in->event].frame;
        event->line = user && user != in->backward_line ? event->frame
                      : in->recomputes                  ? w->graph->events.items[in->event].line
                                                        : cause->line;
        return;
    }
    event->call = event->cause ? cause->call : outermost_call(w->graph, w->graph->events.items[w->last_cause].call);
    event->frame = cause->frame;
    event->line = cause->line;
    cause->has_backward |= event->record.node >= 0 && event->cause;
}

static void begin_scope(walk *w, sc_graph_event *event, scope in) {
    sc_step_graph *graph = w->graph;
    const sc_graph_event *outer = &graph->events.items[in.event];
    sc_graph_kind kind = event->record.kind;
    if (w->scopes.count > DEEPEST_SCOPE) {
        w->too_deep++;
        return;
    }
    bool is_whole_module = outer->record.kind == SC_GRAPH_CALL && (outer->record.flags & SC_GRAPH_IS_COMPILED);
    if (kind == SC_GRAPH_COMPILED && !is_whole_module)
        event->call = add_call(graph, event, region_module(w, event));
    if (kind == SC_GRAPH_COMPILED)
        graph->modules.items[graph->calls.items[event->call].module].is_compiled = true;
    in.event = (uint32_t)sc_graph_index(graph, event);
    bool is_own_row = kind == SC_GRAPH_CALL && !(event->call && graph->modules.items[event->record.subject].is_loose);
    in.call = is_own_row ? add_call(graph, event, event->record.subject) : event->call;
    in.recomputes = event->pass == SC_PASS_RECOMPUTE && kind != SC_GRAPH_BACKWARD && kind != SC_GRAPH_NODE;
    if (kind == SC_GRAPH_BACKWARD) {
        in.backward_line = in.backward_depth++ ? in.backward_line : w->process->frames.items[event->frame].user;
        in.creates_graph = event->record.flags & SC_GRAPH_WITH_GRAD;
        w->last_cause = 0;
    }
    *SC_PUSH(graph->arena, &w->scopes) = in;
}

static void end_scope(walk *w, sc_graph_event *event, const scope *in) {
    sc_graph_event *beginning = &w->graph->events.items[in->event];
    if (w->too_deep || w->scopes.count == 1) {
        w->too_deep -= w->too_deep > 0;
        event->pass = SC_PASS_ELSEWHERE;
        return;
    }
    if (beginning->record.kind == SC_GRAPH_CALL && event->record.phase == SC_PHASE_EVALUATION)
        w->graph->calls.items[in->call].counts = false; /* which shows only once it has begun */
    event->pass = beginning->record.kind == SC_GRAPH_BACKWARD ? SC_PASS_ELSEWHERE : beginning->pass;
    event->frame = beginning->frame;
    event->line = beginning->line;
    event->cause = beginning->cause;
    w->scopes.count--;
}

void sc_graph_find_causes(sc_step_graph *graph, const sc_process *process) {
    walk w = {graph, process};
    *SC_PUSH(graph->arena, &w.scopes) = (scope){0};
    *SC_PUSH(graph->arena, &graph->calls) = (sc_graph_call){0};
    SC_EACH_EVENT (event, graph) {
        scope in = w.scopes.items[w.scopes.count - 1];
        event->scope = in.event;
        event->call = in.call;
        event->frame = event->line = event->record.frame;
        number_nodes(&w, event);
        if (event->record.kind == SC_GRAPH_END) {
            end_scope(&w, event, &in);
            continue;
        }
        event->pass = pass_of(event, &in);
        if (in.backward_depth && event->pass != SC_PASS_OPTIMIZER)
            place_in_backward(&w, event, &in);
        if (!sc_graph_is_operator(event))
            begin_scope(&w, event, in);
    }
}
