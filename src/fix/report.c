#include "fix/report.h"

#include <math.h>

#include "base/shell.h"
#include "base/text.h"
#include "compare/report.h"
#include "fix/record.h"

enum { MAX_PATCH_BYTES = 64 << 20, SUGGESTIONS_IN_TERMINAL = 3 };

typedef struct {
    sc_arena *arena;
    sc_search_record record;
    sc_arm_run profile;
    sc_judgement *trials; /* one for each attempt */
    sc_judgement proof;   /* if the record has one */
    const char *patch_path;
    sc_bytes diff; /* both NULL unless a patch was proven */
} outcome;

static const char *path_of(const outcome *all, const char *relative) {
    return sc_path_join(all->arena, all->record.folder, relative);
}

static sc_status judge(const outcome *all, const char *relative, sc_judgement *out, sc_error *err) {
    if (*relative == '/' || sc_contains(relative, ".."))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: names a trial outside the run, %s; the file is damaged",
                       all->record.folder, relative);
    sc_comparison *comparison;
    sc_status status = sc_comparison_load(all->arena, path_of(all, relative), &comparison, err);
    if (status == SC_OK)
        *out = sc_judge(all->arena, comparison);
    return status;
}

static sc_status load(outcome *all, const char *folder, sc_error *err) {
    const sc_search_record *record = &all->record;
    sc_status status = sc_search_record_load(all->arena, folder, &all->record, err);
    if (status != SC_OK)
        return status;
    all->trials = SC_NEW_ARRAY(all->arena, sc_judgement, record->attempts.count);
    if (record->profiled)
        status = sc_arm_run_load(all->arena, path_of(all, SC_SEARCH_PROFILE), &all->profile, err);
    for (size_t i = 0; i < record->attempts.count && status == SC_OK; i++)
        status = judge(all, record->attempts.items[i].folder, &all->trials[i], err);
    if (status == SC_OK && record->proof)
        status = judge(all, record->proof, &all->proof, err);
    if (status != SC_OK || !record->proof || !record->targets.count)
        return status;
    all->patch_path = path_of(all, SC_SEARCH_PATCH);
    return sc_file_read(all->arena, all->patch_path, MAX_PATCH_BYTES, &all->diff, err);
}

/* An edit that makes the command fail is no open question. */
static const char *decision_of(const sc_judgement *trial) {
    return sc_decision_names[trial->failed && trial->failed_arm == SC_CANDIDATE ? SC_DECISION_REJECT : trial->decision];
}

static const char *reason_of(sc_arena *arena, const sc_judgement *trial) {
    if (!trial->failed && trial->results.count < 2 && trial->decision == SC_DECISION_INCONCLUSIVE)
        return "--time-budget ran out before two pairs were finished.";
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
    sc_arm_stretch window = sc_arm_run_stretch(&all->profile, false, INFINITY);
    sc_coverage coverage = sc_coverage_of(all->profile.warmup, window.steps);
    sc_coverage_leave_out(all->arena, &coverage, &all->profile.cycles, window.steps,
                          window.seconds / (double)window.steps);
    return coverage;
}

static const char *headline(const outcome *all) {
    const sc_search_record *record = &all->record;
    if (all->patch_path)
        return sc_format(all->arena, "Proven faster, %s: %s. That is in %s. %s",
                         sc_judgement_say_ratio(all->arena, &all->proof), patch_in_words(all, false),
                         sc_coverage_say(all->arena, &all->proof.coverage),
                         sc_judgement_say_first_step(all->arena, &all->proof));
    if (!record->finished)
        return "The search was interrupted before a patch was proven.";
    if (all->profile.failure)
        return "The command failed, so nothing was tried.";
    if (!sc_arm_run_is_usable(&all->profile))
        return "No training step was seen, so nothing was tried.";
    if (record->proof)
        return sc_format(all->arena, "No patch: what won its trial did not hold up on fresh pairs. %s",
                         all->proof.reason);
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
    const sc_judgement *trial = &all->trials[attempt];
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
    if (!sc_arm_run_is_usable(&all->profile))
        return sc_format(arena, "See why with `stepscope diagnose %s`.",
                         sc_shell_quote(arena, path_of(all, SC_SEARCH_PROFILE)));
    for (size_t i = 0; i < record->attempts.count; i++)
        if (!sc_judgement_is_settled(&all->trials[i]) && all->trials[i].comparison->ending == SC_ENDED_BUDGET)
            return advice_on_budget(all, i);
    if (record->suggestions.count)
        return "Make the first suggested change yourself, and prove it with `stepscope compare`.";
    sc_coverage coverage = coverage_of_profile(all);
    return coverage.left_out.count ? sc_coverage_advice(arena, &coverage) : "Nothing to do.";
}

static sc_strings limits(const outcome *all) {
    sc_strings list = {0}, of_proof = all->patch_path ? sc_judgement_limits(all->arena, &all->proof) : (sc_strings){0};
    sc_strings_append(all->arena, &list, &all->record.limits);
    if (all->profile.leftovers)
        *SC_PUSH(all->arena, &list) = all->profile.leftovers;
    sc_strings_append(all->arena, &list, &of_proof);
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

static void report_measures(sc_result to, const sc_judgement *judgement) {
    sc_judgement_report_measures(to, judgement);
    sc_result_text(to, "compare_dir", NULL, judgement->comparison->folder);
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
    report_measures(proven, &all->proof);
    sc_judgement_report_costs(proven, &all->proof);

    sc_strings notes = {0};
    SC_EACH (attempt, &record->attempts)
        if (attempt->in_patch)
            SC_EACH (note, &attempt->notes)
                sc_strings_add_once(all->arena, &notes, *note);
    sc_result_strings(to, "patch.notes", NULL, &notes);
    show_list(to.document, "Before you keep it", "note", &notes);
    sc_judgement_report_pictures(to, &all->proof);
}

static void report_candidates(sc_result to, const outcome *all) {
    sc_result list = sc_result_list(to, "candidates", NULL);
    sc_strings lines = {0};
    SC_EACH (attempt, &all->record.attempts) {
        const sc_judgement *trial = &all->trials[attempt - all->record.attempts.items];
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
        report_measures(row, trial);
        *SC_PUSH(all->arena, &lines) =
            sc_format(all->arena, "%s: %s. %s", attempt->describe, decision_of(trial), reason);
    }
    show_list(to.document, "Candidates, each on top of the winners before it", "tried", &lines);
}

static void report_suggestions(sc_result to, const outcome *all) {
    sc_arena *arena = all->arena;
    sc_result list = sc_result_list(to, "suggestions", NULL);
    sc_strings full = {0}, brief = {0};
    SC_EACH (suggestion, &all->record.suggestions) {
        double bound = suggestion->share < 1 ? 1 / (1 - suggestion->share) : NAN; /* if all of its share went away */
        sc_result row = sc_result_row(list, false);
        sc_fields_write(row.json, sc_suggestion_fields, suggestion);
        sc_result_number(row, "speedup_at_most", NULL, bound, SC_UNIT_NONE);
        const char *head = sc_format(arena, "[%s] %s%s%s%s", suggestion->id, suggestion->title,
                                     suggestion->place ? " at " : "", suggestion->place ? suggestion->place : "",
                                     isfinite(bound) ? sc_format(arena, " (at most %.2fx)", bound) : "");
        const char *line = sc_format(arena, "%s. %s Not tried: %s.", head, suggestion->suggestion, suggestion->reason);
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
    *failed = all.profile.failure;
    sc_result to = *out = sc_arms_report_begin(arena, &record->manifest, folder, "Fix");
    const char *verdict = headline(&all);
    sc_result_text(to, "headline", NULL, verdict);
    sc_document_verdict(to.document, all.patch_path ? SC_TONE_GOOD : *failed ? SC_TONE_BAD : SC_TONE_NEUTRAL, verdict);
    sc_arms_report_failure(to, all.profile.failure);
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
