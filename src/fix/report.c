#include "fix/report.h"

#include <math.h>

#include "base/shell.h"
#include "base/text.h"
#include "compare/report.h"
#include "fix/verdicts.h"

enum { MIB = 1 << 20, MAX_PATCH_BYTES = 64 << 20, SUGGESTIONS_IN_TERMINAL = 3 };

typedef struct {
    sc_arena *arena;
    sc_search_record record;
    sc_footprint profile;       /* for speed, only its `run` */
    sc_attempt_verdict *trials; /* one for each attempt */
    sc_attempt_verdict proof;   /* if the record has one */
    const char *patch_path;
    sc_bytes diff; /* both NULL unless a patch was proven */
} outcome;

static bool is_for_memory(const outcome *all) {
    return all->record.goal == SC_GOAL_MEMORY;
}

static const char *path_of(const outcome *all, const char *relative) {
    return sc_path_join(all->arena, all->record.folder, relative);
}

static sc_status load(outcome *all, const char *folder, sc_error *err) {
    const sc_search_record *record = &all->record;
    sc_status status = sc_search_record_load(all->arena, folder, &all->record, err);
    if (status != SC_OK)
        return status;
    all->trials = SC_NEW_ARRAY(all->arena, sc_attempt_verdict, record->attempts.count);
    if (record->profiled && is_for_memory(all))
        status = sc_footprint_load(all->arena, path_of(all, SC_SEARCH_PROFILE), &all->profile, err);
    else if (record->profiled)
        status = sc_arm_run_load(all->arena, path_of(all, SC_SEARCH_PROFILE), &all->profile.run, err);
    for (size_t i = 0; i < record->attempts.count && status == SC_OK; i++)
        status = sc_attempt_judge(all->arena, record, &record->attempts.items[i], &all->trials[i], err);
    if (status == SC_OK)
        status = sc_proof_judge(all->arena, record, &all->proof, err);
    if (status != SC_OK || !(is_for_memory(all) ? record->leanest : record->proof) || !record->targets.count)
        return status;
    all->patch_path = path_of(all, SC_SEARCH_PATCH);
    return sc_file_read(all->arena, all->patch_path, MAX_PATCH_BYTES, &all->diff, err);
}

/* An edit that makes the command fail is no open question. */
static const char *decision_of(const sc_judgement *trial) {
    return sc_decision_names[trial->failed && trial->failed_arm == SC_CANDIDATE ? SC_DECISION_REJECT : trial->decision];
}

static const char *reason_of(sc_arena *arena, const sc_judgement *trial) {
    const sc_failure *failure = trial->failed ? trial->failed->failure : NULL;
    sc_strings lines = sc_split(arena, failure ? failure->stderr_tail : "", '\n');
    return lines.count ? sc_format(arena, "%s %s", trial->reason, sc_shorten(arena, lines.items[lines.count - 1], 200))
                       : trial->reason;
}

static const char *patch_in_words(const outcome *all, bool by_id) {
    sc_strings parts = {0};
    SC_EACH (attempt, &all->record.attempts)
        if (attempt->in_patch)
            *SC_PUSH(all->arena, &parts) = by_id ? attempt->id : attempt->describe;
    return sc_strings_join(all->arena, &parts, by_id ? "+" : ", ");
}

static sc_coverage coverage_of_profile(const outcome *all) {
    sc_arm_stretch window = sc_arm_run_stretch(&all->profile.run, false, INFINITY);
    sc_coverage coverage = sc_coverage_of(all->profile.run.warmup, window.steps);
    sc_coverage_leave_out(all->arena, &coverage, &all->profile.run.cycles, window.steps,
                          window.seconds / (double)window.steps);
    return coverage;
}

static const char *say_saving(const outcome *all) {
    sc_arena *arena = all->arena;
    const sc_judgement *proof = &all->proof.judgement;
    const char *speed = proof->results.count
                            ? sc_format(arena, "Its speed is %s.", sc_judgement_say_ratio(arena, proof))
                            : "Its cost in speed is unknown, since the original could not be timed.";
    return sc_format(arena, "%s: %s. %s %s",
                     sc_footprint_say(arena, all->proof.memory, all->record.settings.min_effect),
                     patch_in_words(all, false), speed, sc_judgement_say_first_step(arena, proof));
}

static const char *say_no_saving(const outcome *all) {
    const sc_search_record *record = &all->record;
    const char *state = all->profile.ran_out
                            ? "The command runs out of memory."
                            : sc_format(all->arena, "The peak of %zu steps is %s.", all->profile.run.steps.count,
                                        sc_say_bytes(all->arena, all->profile.peak_bytes));
    if (record->proof)
        return sc_format(all->arena, "No patch: what lowered the peak did not hold up beside the original. %s",
                         all->proof.judgement.reason);
    if (record->attempts.count)
        return sc_format(all->arena, "No patch: %zu tried, and none %s at the same work. %s", record->attempts.count,
                         all->profile.ran_out ? "was enough" : "lowered the peak", state);
    return sc_format(all->arena, "%s %s",
                     record->suggestions.count ? "No patch: none of the findings could be tried."
                                               : "Nothing to fix was found.",
                     state);
}

static bool has_profile(const outcome *all) {
    return all->profile.ran_out || (sc_arm_run_is_usable(&all->profile.run) && !isnan(all->profile.peak_bytes));
}

static const char *headline(const outcome *all) {
    const sc_search_record *record = &all->record;
    if (is_for_memory(all) && (all->patch_path || (record->finished && has_profile(all))))
        return all->patch_path ? say_saving(all) : say_no_saving(all);
    if (all->patch_path)
        return sc_format(all->arena, "Proven faster, %s: %s. That is in %s. %s",
                         sc_judgement_say_ratio(all->arena, &all->proof.judgement), patch_in_words(all, false),
                         sc_coverage_say(all->arena, &all->proof.judgement.coverage),
                         sc_judgement_say_first_step(all->arena, &all->proof.judgement));
    if (!record->finished)
        return "The search was interrupted before a patch was proven.";
    if (all->profile.run.failure)
        return "The command failed, so nothing was tried.";
    if (!has_profile(all))
        return "No training step was seen, so nothing was tried.";
    if (record->proof)
        return sc_format(all->arena, "No patch: what won its trial did not hold up on fresh pairs. %s",
                         all->proof.judgement.reason);
    if (record->attempts.count)
        return sc_format(all->arena, "No patch: %zu tried, and none proved faster at the same work.",
                         record->attempts.count);
    sc_coverage coverage = coverage_of_profile(all);
    return record->suggestions.count
               ? "No patch: none of the findings could be tried."
               : sc_format(all->arena, "Nothing to fix was found in %s.", sc_coverage_say(all->arena, &coverage));
}

/* Most verdicts are in by twice the pairs of the first look. Each edit needs them, and so does the proof. */
static const char *advice_on_budget(const outcome *all, size_t attempt) {
    const sc_judgement *trial = &all->trials[attempt].judgement;
    double pair_s = trial->comparison->wall_s / (double)(trial->results.count + trial->comparison->warmups.count);
    const char *advice = sc_format(all->arena, "Raise --time-budget, which ran out before %s was settled.",
                                   all->record.attempts.items[attempt].id);
    return trial->results.count ? sc_format(all->arena, "%s Allow about %.0f s for each candidate, and for the proof.",
                                            advice, 10 * ceil(0.1 * pair_s * 2 * SC_INTERVAL_FIRST_LOOK))
                                : advice;
}

static const char *next_step(const outcome *all) {
    sc_arena *arena = all->arena;
    const sc_search_record *record = &all->record;
    if (record->backups.count)
        return "The patch is applied. Run `stepscope fix` again for the next cause.";
    if (all->patch_path)
        return sc_format(arena, "Apply it with `patch -p1 -d %s -i %s`.", sc_shell_quote(arena, record->manifest.cwd),
                         sc_shell_quote(arena, all->patch_path));
    if (!record->finished)
        return "Run `stepscope fix` again.";
    if (!has_profile(all) || (is_for_memory(all) && !record->suggestions.count))
        return sc_format(arena, "See %s with `stepscope diagnose %s`.",
                         has_profile(all) ? "what fills the peak" : "why",
                         sc_shell_quote(arena, path_of(all, SC_SEARCH_PROFILE)));
    if (is_for_memory(all))
        return "Make the first suggested change yourself, and check it with `stepscope memory profile`.";
    for (size_t i = 0; i < record->attempts.count; i++) {
        const sc_judgement *trial = &all->trials[i].judgement;
        if (!sc_judgement_is_settled(trial) && trial->comparison->ending == SC_ENDED_BUDGET)
            return advice_on_budget(all, i);
    }
    if (record->suggestions.count)
        return "Make the first suggested change yourself, and prove it with `stepscope compare`.";
    sc_coverage coverage = coverage_of_profile(all);
    return coverage.left_out.count ? sc_coverage_advice(arena, &coverage) : "Nothing to do.";
}

static sc_strings limits(const outcome *all) {
    sc_strings list = {0},
               of_proof = all->patch_path ? sc_judgement_limits(all->arena, &all->proof.judgement) : (sc_strings){0};
    sc_strings_append(all->arena, &list, &all->record.limits);
    if (all->profile.run.leftovers)
        *SC_PUSH(all->arena, &list) = all->profile.run.leftovers;
    sc_strings_append(all->arena, &list, &of_proof);
    if (is_for_memory(all) && all->patch_path && all->proof.judgement.same_work.status == SC_LOSS_UNAVAILABLE)
        *SC_PUSH(all->arena, &list) =
            sc_format(all->arena, "The losses were not checked against the original's, because %s.",
                      all->proof.judgement.same_work.reason);
    if (is_for_memory(all) && has_profile(all))
        *SC_PUSH(all->arena, &list) =
            "Validation, a checkpoint or a larger batch after these steps may need more; --steps looks further.";
    return list;
}

/* A list for people, under a heading in the files. */
static void show_list(sc_document *document, const char *heading, const char *prefix, const sc_strings *items) {
    sc_document_show(document, SC_SHOW_IN_FILES);
    if (items->count)
        sc_document_heading(document, heading);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
    sc_document_list(document, prefix, items);
}

static void report_measures(sc_result to, const outcome *all, const sc_attempt_verdict *verdict) {
    sc_judgement_report_measures(to, &verdict->judgement);
    sc_result_text(to, "compare_dir", NULL, verdict->judgement.comparison->folder);
    for (sc_arm arm = 0; arm < SC_ARMS && is_for_memory(all); arm++) {
        sc_result own = sc_result_object(sc_result_object(to, "memory"), sc_arm_names[arm]);
        sc_result_number(own, "peak_mib", NULL, verdict->memory[arm].peak_bytes / MIB, SC_UNIT_MIB);
        sc_result_flag(own, "out_of_memory", NULL, verdict->memory[arm].ran_out);
        sc_result_text(own, "run_dir", NULL, verdict->memory[arm].run.folder);
    }
}

static void report_patch(sc_result to, const outcome *all) {
    const sc_search_record *record = &all->record;
    if (!all->patch_path) {
        sc_result_raw(to, "patch", NULL);
        sc_result_raw(to, "applied", NULL);
        sc_result_raw(to, "proven", NULL);
        return;
    }
    sc_result_text(to, "patch.diff", NULL, all->diff.bytes);
    sc_document_code(to.document, "diff", all->diff.bytes);
    sc_result_text(to, "patch.patch_path", "patch", all->patch_path);
    sc_result_strings(to, "patch.targets", NULL, &record->targets);
    sc_result_flag(to, "applied.applied", NULL, record->backups.count);
    sc_result_strings(to, "applied.backups", NULL, &record->backups);
    SC_EACH (backup, &record->backups)
        sc_result_text(to, NULL, "backup", *backup);

    sc_result proven = sc_result_object(to, "proven");
    sc_result_text(proven, "candidate", NULL, patch_in_words(all, true));
    sc_result_text(proven, "describe", NULL, patch_in_words(all, false));
    report_measures(proven, all, &all->proof);
    sc_judgement_report_costs(proven, &all->proof.judgement);

    sc_strings notes = {0};
    SC_EACH (attempt, &record->attempts)
        if (attempt->in_patch)
            SC_EACH (note, &attempt->notes)
                sc_strings_add_once(all->arena, &notes, *note);
    sc_result_strings(to, "patch.notes", NULL, &notes);
    show_list(to.document, "Before you keep it", "note", &notes);
    sc_judgement_report_pictures(to, &all->proof.judgement);
}

static void report_candidates(sc_result to, const outcome *all) {
    sc_result list = sc_result_list(to, "candidates", NULL);
    sc_strings lines = {0};
    SC_EACH (attempt, &all->record.attempts) {
        const sc_attempt_verdict *verdict = &all->trials[attempt - all->record.attempts.items];
        const sc_judgement *trial = &verdict->judgement;
        const char *reason = reason_of(all->arena, trial);
        sc_result row = sc_result_row(list, false);
        sc_result_text(row, "candidate", NULL, attempt->id);
        sc_result_text(row, "title", NULL, attempt->title);
        sc_result_text(row, "from_finding", NULL, attempt->from_finding);
        sc_result_text(row, "describe", NULL, attempt->describe);
        sc_result_text(row, "decision", NULL, decision_of(trial));
        sc_result_text(row, "verdict", NULL, sc_verdict_names[trial->verdict]);
        sc_result_text(row, "reason", NULL, reason);
        sc_result_flag(row, "in_patch", NULL, attempt->in_patch);
        report_measures(row, all, verdict);
        *SC_PUSH(all->arena, &lines) =
            sc_format(all->arena, "%s: %s. %s", attempt->describe, decision_of(trial), reason);
    }
    show_list(to.document, "Candidates, each on top of the winners before it", "tried", &lines);
}

/* Findings with no remedy of their own whose advice includes one. */
static bool advises(const sc_suggestion *suggestion, const sc_attempt *attempt) {
    static const char *const pairs[][2] = {
        {"hot_model_line", "torch_compile"},     {"tiny_ops", "torch_compile"},
        {"launch_bound", "torch_compile"},       {"dataloader_bound", "dataloader_workers"},
        {"storage_bound", "dataloader_workers"}, {"cpu_bound_preprocessing", "dataloader_workers"},
    };
    bool found = sc_equal(suggestion->id, attempt->from_finding);
    for (size_t i = 0; i < SC_COUNT(pairs); i++)
        found |= sc_equal(suggestion->id, pairs[i][0]) && sc_equal(attempt->id, pairs[i][1]);
    return found;
}

/* NULL if nothing that it advises was tried. */
static const char *say_tried(const outcome *all, const sc_suggestion *suggestion) {
    sc_strings parts = {0};
    SC_EACH (attempt, &all->record.attempts) {
        const sc_judgement *trial = &all->trials[attempt - all->record.attempts.items].judgement;
        if (advises(suggestion, attempt))
            *SC_PUSH(all->arena, &parts) =
                sc_format(all->arena, "Already tried, %s: %s. %s", attempt->describe,
                          attempt->in_patch ? "in the patch" : decision_of(trial), reason_of(all->arena, trial));
    }
    return parts.count ? sc_strings_join(all->arena, &parts, " ") : NULL;
}

static void report_suggestions(sc_result to, const outcome *all) {
    sc_arena *arena = all->arena;
    sc_result list = sc_result_list(to, "suggestions", NULL);
    sc_strings full = {0}, brief = {0};
    SC_EACH (suggestion, &all->record.suggestions) {
        /* If all of its share went away. */
        double bound = suggestion->share < 1 && !is_for_memory(all) ? 1 / (1 - suggestion->share) : NAN;
        const char *tried = say_tried(all, suggestion);
        sc_result row = sc_result_row(list, false);
        sc_fields_write(row.json, sc_suggestion_fields, suggestion);
        sc_result_number(row, "speedup_at_most", NULL, bound, SC_UNIT_NONE);
        sc_result_text(row, "tried", NULL, tried);
        const char *head = sc_format(arena, "[%s] %s%s%s%s", suggestion->id, suggestion->title,
                                     suggestion->place ? " at " : "", suggestion->place ? suggestion->place : "",
                                     isfinite(bound) ? sc_format(arena, " (at most %.2fx)", bound) : "");
        const char *line =
            tried && sc_equal(suggestion->reason, SC_SUGGESTION_WAS_TRIED)
                ? sc_format(arena, "%s. %s %s", head, suggestion->suggestion, tried)
            : tried ? sc_format(arena, "%s. %s %s The rest was not tried: %s.", head, suggestion->suggestion, tried,
                                suggestion->reason)
                    : sc_format(arena, "%s. %s Not tried: %s.", head, suggestion->suggestion, suggestion->reason);
        *SC_PUSH(arena, &full) = line;
        *SC_PUSH(arena, &brief) = full.count <= (isfinite(bound) ? SUGGESTIONS_IN_TERMINAL : 1) ? line : head;
    }
    if (!full.count)
        return;
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    sc_document_list(to.document, "suggestion", &brief);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    sc_document_heading(to.document, "Suggestions");
    sc_document_list(to.document, "suggestion", &full);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}

sc_status sc_fix_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed, sc_error *err) {
    outcome all = {arena};
    const sc_search_record *record = &all.record;
    sc_status status = load(&all, folder, err);
    if (status != SC_OK)
        return status;
    *failed = all.profile.run.failure && !all.patch_path;
    sc_result to = *out = sc_arms_report_begin(arena, &record->manifest, folder, "Fix");
    const char *verdict = headline(&all);
    sc_result_text(to, "headline", NULL, verdict);
    sc_document_verdict(to.document, all.patch_path ? SC_TONE_GOOD : *failed ? SC_TONE_BAD : SC_TONE_NEUTRAL, verdict);
    sc_result_text(to, "goal", NULL, sc_goal_names[record->goal]);
    sc_arms_report_failure(to, *failed ? all.profile.run.failure : NULL);
    report_patch(to, &all);
    report_candidates(to, &all);
    report_suggestions(to, &all);
    sc_strings all_limits = limits(&all);
    sc_result_limits(to, &all_limits);
    sc_result_text(to, "next_step", "next", next_step(&all));

    sc_result_text(to, "fix_dir", NULL, folder);
    sc_result_text(to, "profile_dir", NULL, record->profiled ? path_of(&all, SC_SEARCH_PROFILE) : NULL);
    sc_result_strings(to, "command", NULL, &record->command);
    sc_result_text(to, "cwd", NULL, record->manifest.cwd);
    sc_comparison_settings_report(to, &record->settings);
    sc_result_raw(to, "machine", record->manifest.raw.machine);
    return SC_OK;
}
