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

const char *sc_finding_ranks(sc_finding *f, const sc_doubles *ranks) {
    enum { MOST_SAID = 6 };
    sc_json list = sc_json_add_array(f->numbers, "ranks");
    sc_text text = {.arena = list.arena};
    sc_text_add(&text, ranks->count > 1 ? "ranks" : "rank");
    for (size_t i = 0; i < ranks->count; i++) {
        sc_json_add_int(list, NULL, (int64_t)ranks->items[i]);
        if (i < MOST_SAID)
            sc_text_format(&text, "%s %.0f", !i ? "" : i + 1 == ranks->count ? " and" : ",", ranks->items[i]);
    }
    if (ranks->count > MOST_SAID)
        sc_text_format(&text, " and %zu more", ranks->count - MOST_SAID);
    return sc_text_string(&text);
}

void sc_finding_add_place(sc_finding *f, const sc_place *place) {
    SC_EACH (known, &f->where)
        if (sc_place_is_same(known, place))
            return;
    if (f->where.count < MOST_PLACES)
        *SC_PUSH(f->numbers.arena, &f->where) = *place;
}
