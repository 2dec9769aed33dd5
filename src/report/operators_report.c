#include "base/text.h"
#include "findings/operators/operators.h"
#include "run/manifest.h"

enum { TOP_IN_JSON = 10, TOP_IN_TEXT = 5 };

static void add_diagnosis(sc_json json, const sc_model_diagnosis *d) {
    sc_json ids = sc_json_add_array(json, "bottlenecks");
    SC_EACH (finding, &d->findings)
        sc_json_add_string(ids, NULL, finding->id);
    bool has_fault = d->findings.count && d->findings.items[0].basis == SC_BASIS_MEASURED;
    sc_json_add_string(json, "primary_bottleneck", has_fault ? d->findings.items[0].id : NULL);
    sc_json_add_string(json, "dominant", d->dominant);
    sc_json shares = sc_json_add_object(json, "shares");
    sc_json_add_number(shares, "compute", d->compute_share);
    sc_json_add_number(shares, "memory", d->memory_share);
    sc_json_add_number(shares, "overhead", d->overhead_share);
}

sc_json sc_operators_json(const sc_model_diagnosis *diagnosis) {
    sc_json json = sc_json_new(diagnosis->arena);
    sc_json_add_string(json, "kind", "profile_model");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "verdict", diagnosis->verdict);
    add_diagnosis(sc_json_add_object(json, "diagnosis"), diagnosis);
    sc_findings_add_json(json, "findings", &diagnosis->findings);
    sc_json_add_string(json, "device", diagnosis->device);
    sc_summary_add_json(json, "step_time_ms", &diagnosis->step_ms);
    sc_json_add_int(json, "operators_per_step", (int64_t)diagnosis->operator_count);
    sc_json top = sc_json_add_array(json, "top_operators");
    for (size_t i = 0; i < diagnosis->totals.count && i < TOP_IN_JSON; i++) {
        sc_json item = sc_json_add_object(top, NULL);
        sc_json_add_string(item, "name", diagnosis->totals.items[i].name);
        sc_json_add_int(item, "count", (int64_t)diagnosis->totals.items[i].count);
        sc_json_add_number(item, "share", diagnosis->totals.items[i].share);
    }
    sc_json_add_strings(json, "limits", &diagnosis->limits);
    return json;
}

sc_document *sc_operators_document(const sc_model_diagnosis *diagnosis, const char *folder) {
    sc_arena *arena = diagnosis->arena;
    sc_document *document = sc_document_new(arena, "Model", folder);
    sc_document_verdict(document, diagnosis->findings.count ? SC_TONE_WARNING : SC_TONE_GOOD, diagnosis->verdict);
    sc_document_fact(document, "forward",
                     sc_format(arena, "%s on %s (median of %zu), %s operators",
                               sc_say_seconds(arena, diagnosis->step_ms.median / 1e3), diagnosis->device,
                               diagnosis->step_ms.n, sc_say_number(arena, (double)diagnosis->operator_count)));
    const sc_share shares[] = {{"compute", diagnosis->compute_share},
                               {"memory traffic", diagnosis->memory_share},
                               {"starting small operators", diagnosis->overhead_share}};
    if (diagnosis->dominant)
        sc_document_shares(document, "time", shares, SC_COUNT(shares));
    if (diagnosis->findings.count)
        sc_document_findings(document, &diagnosis->findings);
    if (diagnosis->totals.count) {
        sc_document_heading(document, "Top operators");
        sc_document_table(document, (const char *[]){"Operator", ">Calls", ">Time"}, 3);
    }
    for (size_t i = 0; i < diagnosis->totals.count && i < TOP_IN_TEXT; i++) {
        const sc_operator_total *total = &diagnosis->totals.items[i];
        sc_document_row(document, (const char *[]){total->name, sc_say_number(arena, (double)total->count),
                                                   sc_say_share(arena, total->share)});
    }
    sc_document_list(document, "limit", &diagnosis->limits);
    return document;
}
