#include "findings/graph/parts.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/causes.h"
#include "evidence/graph/patterns.h"
#include "evidence/graph/times.h"
#include "evidence/stacks/samples.h"
#include "findings/steps/blame.h"

static const double smallest_line = 0.05; /* of the finding */
static const double least_s = 100e-6;     /* less is lost in what logging costs */

double *sc_parts_new(const sc_case *c) {
    return SC_NEW_ARRAY(c->arena, double, c->model->graph.events.count);
}

void sc_parts_add_backward(const sc_case *c, double *parts) {
    const sc_step_graph *graph = &c->model->graph;
    SC_EACH_EVENT (event, graph)
        if (event->pass == SC_PASS_BACKWARD && event->cause && !event->record.accumulates)
            parts[sc_graph_index(graph, event)] = fmax(parts[sc_graph_index(graph, event)], parts[event->cause]);
}

static double free_part(const sc_case *c, const double *parts, const sc_graph_event *event) {
    size_t i = sc_graph_index(&c->model->graph, event);
    return parts[i] * (1 - c->taken[i]);
}

double sc_parts_share(const sc_case *c, const double *parts) {
    double seconds = 0;
    SC_EACH_EVENT (event, &c->model->graph)
        seconds += free_part(c, parts, event) * sc_graph_seconds(event);
    return seconds / c->model->step_s;
}

bool sc_finding_claim_parts(const sc_case *c, sc_finding *f, double *parts, double least_share) {
    const sc_model *model = c->model;
    if (!(sc_parts_share(c, parts) >= fmax(least_share, least_s / model->step_s)))
        return false;
    SC_EACH_EVENT (event, &model->graph) {
        size_t i = sc_graph_index(&model->graph, event);
        parts[i] = free_part(c, parts, event);
        c->taken[i] = fmin(1, c->taken[i] + parts[i]);
        sc_finding_claim(c, f, sc_graph_phase(event), parts[i] * sc_graph_seconds(event) / model->step_s);
    }
    sc_model_lines lines = sc_model_lines_of(model, parts);
    SC_EACH (line, &lines) {
        sc_place place = sc_model_line_place(model, line);
        place.share = fmin(place.share, f->score);
        if (line == lines.items || place.share >= smallest_line * f->score)
            sc_finding_add_place(f, &place);
    }
    return true;
}

const sc_graph_event *sc_parts_heaviest(const sc_case *c, const double *parts) {
    const sc_step_graph *graph = &c->model->graph;
    const sc_graph_event *heaviest[2] = {graph->events.items, graph->events.items};
    SC_EACH_EVENT (event, graph) {
        const sc_graph_event **known = &heaviest[event->pass == SC_PASS_BACKWARD];
        double part = parts[sc_graph_index(graph, event)];
        if (part > 0 && event->tensors &&
            part * event->work_s >= parts[sc_graph_index(graph, *known)] * (*known)->work_s)
            *known = event;
    }
    return heaviest[0]->tensors ? heaviest[0] : &graph->events.items[heaviest[1]->cause];
}

void sc_finding_blame_first(const sc_case *c, sc_finding *f, uint32_t frame) {
    sc_place first;
    if (!sc_place_of(c->model->evidence, c->model->evidence->lead, frame, &first))
        return;
    sc_places others = f->where;
    first.inside = NULL;
    f->where = (sc_places){0};
    sc_finding_add_place(f, &first);
    SC_EACH (place, &others)
        sc_finding_add_place(f, place);
}

void sc_finding_note_files(const sc_case *c, sc_finding *f) {
    SC_EACH (frame, &c->model->evidence->lead->frames)
        if (frame->function->is_user_code)
            sc_strings_add_once(c->arena, &f->facts.graph.files, frame->function->file);
}

/* Counted from 1; 0 if the stack has none of the user's. */
static size_t note_line(const sc_case *c, sc_finding *f, uint32_t stack, size_t *known) {
    const sc_frame *frames = c->model->evidence->lead->frames.items, *user = &frames[frames[stack].user];
    size_t *number = &known[frames[stack].user];
    if (user == frames || *number)
        return *number;
    SC_EACH (line, &f->facts.graph.lines)
        if (line->line == user->line && sc_equal(line->file, user->function->file))
            return *number = (size_t)(line - f->facts.graph.lines.items) + 1;
    *SC_PUSH(c->arena, &f->facts.graph.lines) = (sc_working_line){user->function->file, user->line};
    return *number = f->facts.graph.lines.count;
}

static bool has_effects(const sc_step_graph *graph, const sc_graph_event *event) {
    bool found = (sc_graph_traits(graph, event) & SC_TRAIT_RANDOM) || sc_contains(event->name, "batch_norm");
    SC_EACH_TENSOR (tensor, graph, event)
        found |= tensor->is_value && tensor->is_older;
    return found;
}

void sc_finding_note_lines(const sc_case *c, sc_finding *f, bool (*is_marked)(const sc_graph_event *event)) {
    const sc_step_graph *graph = &c->model->graph;
    const sc_frame *frames = c->model->evidence->lead->frames.items;
    size_t *known = SC_NEW_ARRAY(c->arena, size_t, c->model->evidence->lead->frames.count);
    SC_EACH_EVENT (event, graph) {
        if (event->step != 1 || !event->tensors || !sc_graph_goes_forward(event))
            continue;
        for (uint32_t at = frames[event->frame].user; at; at = frames[frames[at].caller].user) {
            size_t number = note_line(c, f, at, known), caller = note_line(c, f, frames[at].caller, known);
            sc_working_line *line = &f->facts.graph.lines.items[number - 1];
            line->caller = caller;
            line->seconds += is_marked(event) ? sc_graph_seconds(event) : 0;
            line->has_marked |= is_marked(event);
            line->has_others |= !is_marked(event);
            line->has_effects |= has_effects(graph, event);
        }
    }
}

const char *sc_case_module_name(const sc_case *c, uint32_t module) {
    const sc_step_graph *graph = &c->model->graph;
    const sc_graph_module *own = &graph->modules.items[module];
    const char *pattern = sc_module_pattern(c->arena, own->name);
    SC_EACH (other, &graph->modules)
        if (other != own && sc_equal(other->type, own->type) &&
            sc_equal(sc_module_pattern(c->arena, other->name), pattern))
            return *pattern ? pattern : own->type;
    return *own->name ? own->name : own->type;
}

const char *sc_finding_say_module(const sc_case *c, sc_finding *f, const sc_graph_event *event) {
    const sc_step_graph *graph = &c->model->graph;
    const sc_process *process = c->model->evidence->lead;
    const sc_frame *site = sc_graph_site(process, event->frame);
    uint32_t module = graph->calls.items[event->call].module;
    const char *name = module ? sc_case_module_name(c, module) : NULL, *type = graph->modules.items[module].type;
    const char *inside =
        site == process->frames.items || site->function->is_user_code
            ? NULL
            : sc_format(c->arena, "%s, line %d", sc_function_say(c->arena, site->function), site->line);
    sc_json_add_string(f->numbers, "module", name);
    sc_json_add_string(f->numbers, "inside", inside);
    sc_text text = {.arena = c->arena};
    if (name)
        sc_text_format(&text, " in `%s`", name);
    if (inside || (name && !sc_equal(name, type)))
        sc_text_format(&text, " (%s)", inside ? inside : type);
    return sc_text_string(&text);
}

const char *sc_say_shape(sc_arena *arena, const sc_graph_tensor *tensor) {
    sc_text text = {.arena = arena};
    for (unsigned i = 0; i < tensor->record.dimensions; i++)
        sc_text_format(&text, "%s%u", i ? " x " : "", tensor->record.shape[i]);
    return text.length ? sc_text_string(&text) : "1";
}

const sc_graph_tensor *sc_graph_result(const sc_step_graph *graph, const sc_graph_event *event) {
    SC_EACH_TENSOR (tensor, graph, event)
        if (tensor->is_value)
            return tensor;
    return graph->tensors.items;
}
