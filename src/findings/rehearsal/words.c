#include "findings/rehearsal/words.h"

#include "evidence/graph/causes.h"
#include "evidence/stacks/samples.h"

enum { MOST_SAID = 2, MOST_LISTED = 50 };

void sc_finding_add_stack(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, uint32_t frame) {
    sc_place place;
    if (!sc_place_of(c->evidence, rank->process, frame, &place))
        return;
    place.inside = NULL;
    sc_finding_add_place(f, &place);
}

void sc_finding_add_calls(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, uint32_t frame) {
    const sc_frame *frames = rank->process->frames.items;
    sc_finding_add_stack(c, f, rank, frame);
    sc_finding_add_stack(c, f, rank, frames[frames[frame].user].caller);
}

const char *sc_say_at(const sc_case *c, const sc_rehearsed *rank, uint32_t frame) {
    sc_place place;
    return sc_place_of(c->evidence, rank->process, frame, &place)
               ? sc_format(c->arena, " at %s", sc_place_say(c->arena, &place))
               : "";
}

const char *sc_say_module(const sc_case *c, const sc_rehearsed *rank, uint32_t module) {
    const sc_rehearsed_module *it = &rank->modules.items[module];
    return it->parent ? sc_format(c->arena, "`%s` (%s)", it->name, it->type)
                      : sc_format(c->arena, "the `%s`", it->type);
}

const char *sc_say_parameters(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, const sc_numbers *parameters) {
    sc_text text = {.arena = c->arena};
    sc_json list = f ? sc_json_add_array(f->numbers, "parameters") : sc_json_nowhere(c->arena);
    for (size_t i = 0; i < parameters->count && i < MOST_LISTED; i++) {
        const sc_rehearsed_parameter *parameter = &rank->parameters.items[parameters->items[i]];
        sc_json_add_string(list, NULL, parameter->name);
        if (i < MOST_SAID)
            sc_text_format(&text, parameter->module ? "%s`%s`" : "%sa parameter of shape %s",
                           !i                               ? ""
                           : parameters->count == MOST_SAID ? " and "
                                                            : ", ",
                           parameter->name);
    }
    if (parameters->count > MOST_SAID)
        sc_text_format(&text, " and %zu more", parameters->count - MOST_SAID);
    if (f)
        sc_finding_number(f, "parameter_count", (double)parameters->count);
    return sc_text_string(&text);
}

bool sc_is_users_call(const sc_rehearsed *rank, uint32_t frame) {
    return sc_graph_site(rank->process, frame)->function->is_user_code;
}

const char *sc_source_at(const sc_rehearsed *rank, uint32_t frame) {
    const sc_frame *frames = rank->process->frames.items;
    const char *source = frames[frames[frame].user].source;
    return source ? source : "";
}
