/* A judged comparison as JSON and as a document. */
#ifndef SC_COMPARE_REPORT_H
#define SC_COMPARE_REPORT_H

#include "compare/judgement.h"
#include "document/document.h"

/* The answer of `compare`. */
sc_json sc_judgement_json(sc_arena *arena, const sc_judgement *judgement);
sc_document *sc_judgement_document(sc_arena *arena, const sc_judgement *judgement);

/* Parts of those, which the answer of `fix` shares. */
sc_strings sc_judgement_limits(sc_arena *arena, const sc_judgement *judgement);
void sc_judgement_add_ratio(sc_json to, const char *key, const sc_judgement *judgement);
void sc_judgement_add_costs(sc_json to, const sc_judgement *judgement);
void sc_judgement_add_facts(sc_arena *arena, sc_document *document, const sc_judgement *judgement);
void sc_judgement_add_pictures(sc_arena *arena, sc_document *document, const sc_judgement *judgement);

/* What a failed command said. `failure` is as in a profile's answer, and may be NULL. */
void sc_failure_add_blocks(sc_document *document, yyjson_val *failure);

/* A list, under a heading in files. Adds nothing if it is empty. */
void sc_list_add_blocks(sc_arena *arena, sc_document *document, const char *heading, const char *prefix,
                        sc_strings items);

#endif
