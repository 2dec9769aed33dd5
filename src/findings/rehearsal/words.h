/* What the rules of `check` share: the rank in hand, its lines, and the names of its modules and parameters. */
#ifndef SC_FINDINGS_REHEARSAL_WORDS_H
#define SC_FINDINGS_REHEARSAL_WORDS_H

#include "base/text.h"
#include "findings/rule.h"

typedef SC_VECTOR(uint32_t) sc_numbers;

static inline const sc_rehearsed *sc_case_rehearsed(const sc_case *c) {
    return &c->rehearsal->ranks.items[c->rank];
}

/* Adds a stack's innermost line of the user's. The second adds the line that called that too. */
void sc_finding_add_stack(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, uint32_t frame);
void sc_finding_add_calls(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, uint32_t frame);

/* " at train.py:12", or nothing. */
const char *sc_say_at(const sc_case *c, const sc_rehearsed *rank, uint32_t frame);

/* "`body.2` (Dropout)", or "the model". */
const char *sc_say_module(const sc_case *c, const sc_rehearsed *rank, uint32_t module);

/* "`head.weight`, `head.bias` and 4 more parameters". With a finding, they are listed as `numbers.parameters`. */
const char *sc_say_parameters(const sc_case *c, sc_finding *f, const sc_rehearsed *rank, const sc_numbers *parameters);

/* Whether the user's own line made the call, and not a library on its behalf. */
bool sc_is_users_call(const sc_rehearsed *rank, uint32_t frame);

/* The source of a stack's innermost line of the user's; empty if there is none. */
const char *sc_source_at(const sc_rehearsed *rank, uint32_t frame);

#endif
