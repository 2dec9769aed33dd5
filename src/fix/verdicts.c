#include "fix/verdicts.h"

#include <math.h>

#include "base/text.h"
#include "evidence/load.h"
#include "findings/memory/diagnosis.h"

static const char *path_of(sc_arena *arena, const sc_search_record *record, const char *relative) {
    return sc_path_join(arena, record->folder, relative);
}

static bool has_run(sc_arena *arena, const char *folder) {
    return sc_file_exists(sc_path_join(arena, folder, "run.json"));
}

bool sc_first_step_admits_rewrite(const sc_comparison *comparison) {
    return comparison->settings.no_first_step_check || comparison->first_step.status >= SC_FIRST_STEP_ROUNDING;
}

sc_status sc_attempt_check_without_dropout(sc_arena *arena, const sc_search_record *record, const char *folder,
                                           sc_first_step *check, sc_error *err) {
    const char *baseline = path_of(arena, record, sc_attempt_no_dropout_path(arena, folder, SC_BASELINE));
    const char *candidate = path_of(arena, record, sc_attempt_no_dropout_path(arena, folder, SC_CANDIDATE));
    if (check->status != SC_FIRST_STEP_RANDOMNESS || !has_run(arena, candidate))
        return SC_OK;
    sc_status status = sc_first_step_check(arena, baseline, candidate, check, err);
    if (status == SC_OK)
        check->reason = sc_format(arena, "with dropout switched off, %s", check->reason);
    return status;
}

static void conclude(sc_judgement *judgement, sc_decision decision, const char *reason) {
    judgement->decision = decision;
    judgement->reason = reason;
}

/* ---- Speed ---- */

static sc_status judge_trial(sc_arena *arena, const sc_search_record *record, const char *folder, bool is_rewrite,
                             sc_judgement *out, sc_error *err) {
    sc_comparison *comparison;
    sc_status status = sc_comparison_load(arena, path_of(arena, record, folder), &comparison, err);
    if (status != SC_OK ||
        (status = sc_attempt_check_without_dropout(arena, record, folder, &comparison->first_step, err)) != SC_OK)
        return status;
    *out = sc_judge(arena, comparison);
    const sc_first_step *check = &comparison->first_step;
    if (out->failed || out->results.count >= 2)
        return SC_OK;
    if (check->status == SC_FIRST_STEP_DIFFERENT)
        conclude(out, SC_DECISION_REJECT,
                 sc_format(arena, "Not the same work, so it was not timed: %s.", check->reason));
    else if (is_rewrite && comparison->ending == SC_ENDED_DECIDED)
        out->reason = sc_format(arena, "Not timed, since a rewrite must first be seen to compute the same. %s",
                                sc_judgement_say_first_step(arena, out));
    else if (out->decision == SC_DECISION_INCONCLUSIVE)
        out->reason = "--time-budget ran out before two pairs were finished.";
    return SC_OK;
}

/* ---- Memory ---- */

sc_status sc_footprint_load(sc_arena *arena, const char *folder, sc_footprint *out, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_evidence *evidence;
    sc_status status = sc_evidence_load(scratch, folder, &evidence, err);
    if (status == SC_OK) {
        sc_memory_diagnosis d =
            sc_memory_diagnose(evidence, sc_memory_run_load(evidence), (sc_memory_bounds){NAN, NAN});
        *out = (sc_footprint){.peak_bytes = d.fullest ? d.fullest->indicators[SC_MAXIMUM_PEAK] : NAN,
                              .ran_out = d.run->ran_out};
        SC_EACH (finding, &d.findings)
            out->keeps_graphs |= sc_equal(finding->id, "retained_graph");
        status = sc_arm_run_load(arena, folder, &out->run, err);
    }
    sc_arena_free(scratch);
    return status;
}

static double peak_ratio(const sc_footprint memory[SC_ARMS]) {
    return memory[SC_CANDIDATE].peak_bytes / memory[SC_BASELINE].peak_bytes;
}

/* A graph whose tensors the backward pass has freed still fills main memory, which the peak does not show. */
static bool stops_growing(const sc_footprint memory[SC_ARMS]) {
    return memory[SC_BASELINE].keeps_graphs && !memory[SC_CANDIDATE].keeps_graphs && peak_ratio(memory) <= 1.001;
}

bool sc_footprint_is_lower(const sc_footprint memory[SC_ARMS], double min_effect) {
    if (!sc_arm_run_is_usable(&memory[SC_CANDIDATE].run))
        return false;
    bool is_as_long = memory[SC_CANDIDATE].run.steps.count >= memory[SC_BASELINE].run.steps.count;
    return is_as_long && (memory[SC_BASELINE].ran_out || peak_ratio(memory) < 1 - min_effect || stops_growing(memory));
}

const char *sc_footprint_say(sc_arena *arena, const sc_footprint memory[SC_ARMS], double min_effect) {
    const char *before = sc_say_bytes(arena, memory[SC_BASELINE].peak_bytes);
    const char *after = sc_say_bytes(arena, memory[SC_CANDIDATE].peak_bytes);
    size_t steps = memory[SC_CANDIDATE].run.steps.count;
    if (memory[SC_BASELINE].ran_out)
        return sc_format(arena, "It no longer runs out of memory in %zu steps, and its peak is %s", steps, after);
    if (peak_ratio(memory) < 1 - min_effect)
        return sc_format(arena, "The peak of %zu steps falls from %s to %s (%+.0f%%)", steps, before, after,
                         100 * (peak_ratio(memory) - 1));
    return stops_growing(memory)
               ? sc_format(arena, "Past steps' graphs no longer pile up in main memory; the peak of tensors stays %s",
                           after)
               : sc_format(arena, "The peak goes from %s to %s", before, after);
}

static sc_status check_first_step(sc_arena *arena, const sc_search_record *record, const sc_attempt *attempt,
                                  const sc_footprint *before, sc_first_step *check, sc_error *err) {
    const char *baseline = path_of(arena, record, sc_attempt_first_step_path(arena, attempt->before));
    const char *candidate = path_of(arena, record, sc_attempt_first_step_path(arena, attempt->folder));
    *check = sc_first_step_not_checked(record->settings.no_first_step_check ? "that was turned off"
                                       : !before->run.steps.count ? "the script ran out of memory in that step"
                                                                  : "the edit was dropped before that");
    if (!has_run(arena, baseline) || !has_run(arena, candidate))
        return SC_OK;
    sc_status status = sc_first_step_check(arena, baseline, candidate, check, err);
    return status == SC_OK ? sc_attempt_check_without_dropout(arena, record, attempt->folder, check, err) : status;
}

/* An edit that is meant to change no number gets no tolerance, where kernels give the same bits every time. */
static const char *why_other_work(const sc_attempt *attempt, const sc_attempt_verdict *verdict) {
    const sc_same_work *work = &verdict->judgement.same_work;
    const sc_first_step *check = &verdict->judgement.comparison->first_step;
    if (check->status == SC_FIRST_STEP_DIFFERENT)
        return check->reason;
    if (work->status == SC_LOSS_OUTSIDE)
        return work->reason;
    bool repeats_exactly = check->status == SC_FIRST_STEP_IDENTICAL && !verdict->memory[SC_BASELINE].run.on_accelerator;
    return !attempt->is_rewrite && repeats_exactly && work->status == SC_LOSS_WITHIN
               ? "the first step is identical, but later losses are not"
               : NULL;
}

static void decide_on_saving(sc_arena *arena, const sc_attempt *attempt, sc_attempt_verdict *verdict) {
    sc_judgement *judgement = &verdict->judgement;
    const sc_comparison *comparison = judgement->comparison;
    const sc_footprint *before = &verdict->memory[SC_BASELINE], *after = &verdict->memory[SC_CANDIDATE];
    const char *peak = sc_footprint_say(arena, verdict->memory, comparison->settings.min_effect);
    const char *first_step = sc_judgement_say_first_step(arena, judgement), *other = why_other_work(attempt, verdict);
    bool still_runs_out = before->ran_out && after->ran_out;
    if (!sc_arm_run_is_usable(&after->run) && !still_runs_out) {
        judgement->failed = &after->run;
        judgement->failed_arm = SC_CANDIDATE;
        judgement->verdict = SC_VERDICT_ERROR;
        conclude(judgement, SC_DECISION_REJECT, "The edited script failed.");
    } else if (other) {
        conclude(judgement, SC_DECISION_REJECT, sc_format(arena, "Not the same work: %s.", other));
    } else if (!still_runs_out && !sc_footprint_is_lower(verdict->memory, comparison->settings.min_effect)) {
        conclude(judgement, SC_DECISION_REJECT, sc_format(arena, "%s, which is no gain.", peak));
    } else if (attempt->is_rewrite && !sc_first_step_admits_rewrite(comparison)) {
        conclude(judgement, SC_DECISION_REJECT,
                 sc_format(arena, "A rewrite must be seen to compute the same. %s", first_step));
    } else if (still_runs_out) {
        judgement->reason =
            sc_format(arena, "By itself it still runs out of memory, after %zu steps.", after->run.steps.count);
    } else {
        const sc_same_work *work = &judgement->same_work;
        const char *losses = work->status == SC_LOSS_UNAVAILABLE
                                 ? sc_format(arena, "the losses were not checked, because %s", work->reason)
                                 : work->reason;
        conclude(judgement, SC_DECISION_KEEP, sc_format(arena, "%s, and %s. %s", peak, losses, first_step));
    }
}

static sc_status judge_saving(sc_arena *arena, const sc_search_record *record, const sc_attempt *attempt,
                              sc_attempt_verdict *out, sc_error *err) {
    sc_comparison *comparison = SC_NEW(arena, sc_comparison);
    *comparison = (sc_comparison){.settings = record->settings, .ending = SC_ENDED_DECIDED};
    sc_footprint *before = &out->memory[SC_BASELINE], *after = &out->memory[SC_CANDIDATE];
    sc_status status;
    if ((status = sc_footprint_load(arena, path_of(arena, record, attempt->before), before, err)) != SC_OK ||
        (status = sc_footprint_load(arena, path_of(arena, record, attempt->folder), after, err)) != SC_OK ||
        (status = check_first_step(arena, record, attempt, before, &comparison->first_step, err)) != SC_OK)
        return status;
    out->judgement = sc_judge(arena, comparison);
    sc_run_pair pair = {{&before->run, &after->run}};
    out->judgement.same_work =
        sc_same_work_check(arena, &(sc_run_pairs){&pair, 1}, pair, record->settings.loss_tolerance);
    decide_on_saving(arena, attempt, out);
    return SC_OK;
}

sc_status sc_attempt_judge(sc_arena *arena, const sc_search_record *record, const sc_attempt *attempt,
                           sc_attempt_verdict *out, sc_error *err) {
    return record->goal == SC_GOAL_MEMORY
               ? judge_saving(arena, record, attempt, out, err)
               : judge_trial(arena, record, attempt->folder, attempt->is_rewrite, &out->judgement, err);
}

sc_status sc_proof_judge(sc_arena *arena, const sc_search_record *record, sc_attempt_verdict *out, sc_error *err) {
    sc_status status = SC_OK;
    if (record->leanest) {
        sc_attempt whole = {.folder = record->leanest, .before = SC_SEARCH_PROFILE, .is_rewrite = true};
        status = judge_saving(arena, record, &whole, out, err);
    }
    if (status != SC_OK || !record->proof)
        return status;
    sc_judgement timed;
    if ((status = judge_trial(arena, record, record->proof, false, &timed, err)) != SC_OK)
        return status;
    bool original_failed = timed.failed && timed.failed_arm == SC_BASELINE;
    if (!record->leanest ||
        (!original_failed && (timed.results.count || timed.failed || sc_judgement_is_of_other_work(&timed))))
        out->judgement = timed;
    return SC_OK;
}
