#include "findings/rule.h"

#include "base/text.h"

#include <assert.h>
#include <math.h>

enum { MOST_PLACES = 5 };

static_assert((int)SC_PHASE_COUNT <= (int)SC_MOST_CLAIMS, "a finding has a claim for each phase");

void sc_case_expect(sc_case *c, unsigned needs, bool is_there, const char *reason) {
    if (is_there)
        c->has |= needs;
    else
        *SC_PUSH(c->arena, &c->lacks) = (sc_lack){needs, reason};
}

void sc_finding_prior(sc_finding *f, double weight, const char *expected_effect) {
    memset(f->claim, 0, sizeof f->claim);
    f->basis = SC_BASIS_PRIOR;
    f->score = weight;
    f->expected_effect = expected_effect;
}

void sc_finding_number(sc_finding *f, const char *key, double value) {
    if (value == rint(value) && fabs(value) < 1e15)
        sc_json_add_int(f->numbers, key, (int64_t)value);
    else
        sc_json_add_number(f->numbers, key, value);
}

const char *sc_say_ranks(sc_arena *arena, const sc_doubles *ranks) {
    enum { MOST_SAID = 6, SHORTEST_RANGE = 4 };
    sc_text text = {.arena = arena};
    sc_text_add(&text, ranks->count > 1 ? "ranks" : "rank");
    size_t at = 0;
    for (size_t said = 0; at < ranks->count && said < MOST_SAID; said++) {
        size_t length = 1;
        while (at + length < ranks->count && ranks->items[at + length] == ranks->items[at] + (double)length)
            length++;
        length = length < SHORTEST_RANGE ? 1 : length;
        sc_text_format(&text, "%s %.0f", !at ? "" : at + length == ranks->count ? " and" : ",", ranks->items[at]);
        at += length;
        if (length > 1)
            sc_text_format(&text, " to %.0f", ranks->items[at - 1]);
    }
    if (at < ranks->count)
        sc_text_format(&text, " and %zu more", ranks->count - at);
    return sc_text_string(&text);
}

const char *sc_finding_ranks(sc_finding *f, const sc_doubles *ranks) {
    sc_json list = sc_json_add_array(f->numbers, "ranks");
    SC_EACH (rank, ranks)
        sc_json_add_int(list, NULL, (int64_t)*rank);
    return sc_say_ranks(list.arena, ranks);
}

void sc_finding_add_place(sc_finding *f, const sc_place *place) {
    SC_EACH (known, &f->where)
        if (sc_place_is_same(known, place))
            return;
    if (f->where.count < MOST_PLACES)
        *SC_PUSH(f->numbers.arena, &f->where) = *place;
}
