#include "report/operators.h"

#include "base/text.h"

enum { MOST_OPERATORS = 10, OPERATORS_SHOWN = 5 };

static void add_diagnosis(sc_result to, const sc_model_diagnosis *d) {
    static const char *const keys[] = {"shares.compute", "shares.memory", "shares.overhead"};
    const sc_share shares[] = {{"compute", d->compute_share},
                               {"memory traffic", d->memory_share},
                               {"starting small operators", d->overhead_share}};
    sc_strings ids = {0};
    SC_EACH (finding, &d->findings)
        *SC_PUSH(d->arena, &ids) = finding->id;
    bool has_fault = d->findings.count && d->findings.items[0].basis == SC_BASIS_MEASURED;
    sc_result_strings(to, "bottlenecks", NULL, &ids);
    sc_result_text(to, "primary_bottleneck", NULL, has_fault ? d->findings.items[0].id : NULL);
    sc_result_text(to, "dominant", NULL, d->dominant);
    for (size_t i = 0; i < SC_COUNT(shares); i++)
        sc_result_number(to, keys[i], NULL, shares[i].share, SC_UNIT_SHARE);
    if (d->dominant)
        sc_document_shares(to.document, "time", shares, SC_COUNT(shares));
}

sc_result sc_report_operators(const sc_model_diagnosis *diagnosis, const char *folder) {
    sc_arena *arena = diagnosis->arena;
    sc_result result = sc_result_new(arena, "profile_model", "Model", folder);
    sc_result_verdict(result, diagnosis->findings.count ? SC_TONE_WARNING : SC_TONE_GOOD, diagnosis->verdict);
    sc_result_text(result, "device", NULL, diagnosis->device);
    sc_summary_add_json(result.json, "step_time_ms", &diagnosis->step_ms);
    sc_result_number(result, "operators_per_step", NULL, (double)diagnosis->operator_count, SC_UNIT_COUNT);
    sc_result_say(result, "forward", "%s on %s (median of %zu), %s operators",
                  sc_say_seconds(arena, diagnosis->step_ms.median / 1e3), diagnosis->device, diagnosis->step_ms.n,
                  sc_say_number(arena, (double)diagnosis->operator_count));
    add_diagnosis(sc_result_object(result, "diagnosis"), diagnosis);
    sc_result_findings(result, &diagnosis->findings);
    sc_result list = sc_result_list(result, "top_operators", "Top operators");
    for (size_t i = 0; i < diagnosis->totals.count && i < MOST_OPERATORS; i++) {
        const sc_operator_total *total = &diagnosis->totals.items[i];
        sc_result row = sc_result_row(list, i < OPERATORS_SHOWN);
        sc_result_text(row, "name", "Operator", total->name);
        sc_result_number(row, "count", "Calls", (double)total->count, SC_UNIT_COUNT);
        sc_result_number(row, "share", "Time", total->share, SC_UNIT_SHARE);
    }
    sc_result_limits(result, &diagnosis->limits);
    return result;
}
