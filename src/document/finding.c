#include "document/finding.h"

#include "base/file.h"
#include "base/text.h"

const char *sc_basis_name(sc_basis basis) {
    return basis == SC_BASIS_MEASURED ? "measured" : "prior";
}

const char *sc_risk_name(sc_risk risk) {
    static const char *const names[] = {"none", "low", "medium", "high"};
    return names[risk];
}

bool sc_place_is_same(const sc_place *a, const sc_place *b) {
    return a->line == b->line && sc_equal(a->file, b->file);
}

const char *sc_place_say(sc_arena *arena, const sc_place *place) {
    return sc_format(arena, "%s:%d", sc_path_name(place->file), place->line);
}

const char *sc_place_say_where(sc_arena *arena, const sc_place *place) {
    if (!place->part)
        return sc_format(arena, "at %s", sc_place_say(arena, place));
    return sc_format(arena, "in `%s`, %s %s", place->part, place->builds_part ? "built at" : "by way of",
                     sc_place_say(arena, place));
}

sc_json sc_place_add_json(sc_json list, const sc_place *place) {
    sc_json json = sc_json_add_object(list, NULL);
    sc_json_add_string(json, "file", place->file);
    sc_json_add_int(json, "line", place->line);
    sc_json_add_string(json, "function", place->function);
    sc_json_add_string(json, "source", place->source);
    sc_json_add_number(json, "share", place->share);
    sc_json_add_string(json, "inside", place->inside);
    sc_json_add_string(json, "builds", place->builds_part ? place->part : NULL);
    return json;
}

void sc_places_add_json(sc_json to, const char *key, const sc_places *places) {
    sc_json list = sc_json_add_array(to, key);
    SC_EACH (place, places)
        sc_place_add_json(list, place);
}

void sc_findings_add_json(sc_json to, const char *key, const sc_findings *findings) {
    sc_json list = sc_json_add_array(to, key);
    SC_EACH (finding, findings) {
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_string(json, "id", finding->id);
        sc_json_add_string(json, "title", finding->title);
        sc_json_add_string(json, "basis", sc_basis_name(finding->basis));
        sc_json_add_number(json, "score", finding->score);
        sc_json_add_string(json, "score_basis",
                           finding->basis != SC_BASIS_MEASURED ? "how much this often helps"
                           : finding->score_is_of_memory       ? "share of memory"
                                                               : "share of wall time");
        sc_json_add_string(json, "evidence", finding->evidence);
        sc_json_add_built(json, "numbers", finding->numbers);
        sc_places_add_json(json, "where", &finding->where);
        sc_json_add_string(json, "suggestion", finding->suggestion);
        sc_json_add_string(json, "expected_effect", finding->expected_effect);
        sc_json_add_string(json, "risk", sc_risk_name(finding->risk));
        sc_json_add_string(json, "risk_note", finding->risk_note);
        sc_json_add_strings(json, "tags", &finding->tags);
    }
}
