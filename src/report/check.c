#include "report/check.h"

#include <math.h>

#include "base/text.h"
#include "report/run.h"

static const char *say_count(sc_arena *arena, uint32_t count, const char *thing) {
    return sc_format(arena, "%s %s%s", sc_say_number(arena, count), thing, count == 1 ? "" : "s");
}

static void add_reach(sc_result to, const sc_reach *reach, int64_t epoch_batches) {
    sc_arena *arena = to.json.arena;
    const char *epochs = say_count(arena, reach->epochs, reach->has_short_epochs ? "short epoch" : "epoch");
    const struct {
        const char *key;
        bool is_reached;
        const char *reached, *missed;
    } stages[] = {
        {"training", reach->steps, say_count(arena, reach->steps, "step"), "training"},
        {"second_epoch", reach->epochs > 1, epochs, "a second epoch"},
        {"evaluation", reach->evaluations, say_count(arena, reach->evaluations, "evaluation"), "an evaluation"},
        {"training_after_evaluation", reach->has_returned, "the training after one", "training after an evaluation"},
        {"scheduler", reach->scheduler_steps, say_count(arena, reach->scheduler_steps, "scheduler step"),
         "a scheduler's step"},
        {"checkpoint", reach->checkpoints, say_count(arena, reach->checkpoints, "checkpoint"), "a checkpoint"},
        {"end", reach->has_ended, "the script's end", "the script's end"},
    };
    sc_strings reached = {0}, missed = {0};
    sc_result flags = sc_result_object(to, "reached");
    for (size_t i = 0; i < SC_COUNT(stages); i++) {
        sc_strings *list = stages[i].is_reached ? &reached : &missed;
        sc_result_flag(flags, stages[i].key, NULL, stages[i].is_reached);
        *SC_PUSH(arena, list) = stages[i].is_reached ? stages[i].reached : stages[i].missed;
    }
    sc_result_number(to, "steps", NULL, reach->steps, SC_UNIT_COUNT);
    sc_result_number(to, "epochs", NULL, reach->epochs, SC_UNIT_COUNT);
    sc_result_number(to, "evaluations", NULL, reach->evaluations, SC_UNIT_COUNT);
    sc_result_number(to, "epoch_batches", NULL, reach->has_short_epochs ? (double)epoch_batches : NAN, SC_UNIT_COUNT);
    sc_result_text(to, NULL, "reached", reached.count ? sc_strings_join(arena, &reached, ", ") : NULL);
    sc_result_text(to, NULL, "not seen", missed.count ? sc_strings_join(arena, &missed, ", ") : NULL);
}

static void add_error(sc_result to, const sc_check_failure *failure) {
    sc_report_error(to, failure ? &failure->common : NULL);
    if (!failure)
        return;
    sc_result error = sc_result_object(to, "error");
    sc_result_text(error, "exception", NULL, failure->exception);
    sc_places_add_json(error.json, "where", &failure->where);
    sc_result_flag(error, "may_be_from_rehearsal", NULL, failure->may_be_from_rehearsal);
    const sc_place *place = failure->where.items;
    if (place)
        sc_result_say(error, "at", "%s%s%s%s", sc_place_say(to.json.arena, place), place->source ? " `" : "",
                      place->source ? place->source : "", place->source ? "`" : "");
}

sc_result sc_report_check(const sc_evidence *evidence, const sc_check_diagnosis *diagnosis) {
    static const char *const statuses[] = {"clean", "faults", "error"};
    sc_result result = sc_report_new(evidence, "check", "stepscope check");
    sc_result_verdict(result, diagnosis->tone, diagnosis->verdict);
    sc_result_text(result, "status", NULL, statuses[diagnosis->status]);
    add_error(result, diagnosis->failure);
    add_reach(result, &diagnosis->reach, evidence->run.settings.epoch_batches);
    sc_result_findings(result, &diagnosis->findings);
    sc_findings_add_json(result.json, "ignored", &diagnosis->ignored);
    sc_result_strings(result, "checked", diagnosis->checked.count ? "checked" : NULL, &diagnosis->checked);
    sc_result_limits(result, &diagnosis->limits);
    sc_result_text(result, "next_step", "next", diagnosis->next_step);
    sc_document_show(result.document, SC_SHOW_IN_FILES);
    sc_report_run(result, evidence, NULL, NAN);
    sc_document_show(result.document, SC_SHOW_EVERYWHERE);
    return result;
}
