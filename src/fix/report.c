#include "fix/report.h"

#include <math.h>

#include "base/shell.h"
#include "base/text.h"
#include "compare/report.h"
#include "fix/record.h"
#include "run/manifest.h"

enum { MAX_PATCH_BYTES = 64 << 20, SUGGESTIONS_IN_TERMINAL = 3 };

typedef struct {
    sc_arena *arena;
    sc_search_record record;
    const char *cwd;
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
    all->cwd = sc_json_string(record->manifest, "cwd", ".");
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
    return sc_decision_name(trial->failed && trial->failed_arm == SC_CANDIDATE ? SC_DECISION_REJECT : trial->decision);
}

static const char *reason_of(sc_arena *arena, const sc_judgement *trial) {
    if (!trial->failed && trial->results.count < 2 && trial->decision == SC_DECISION_INCONCLUSIVE)
        return "--time-budget ran out before two pairs were finished.";
    sc_strings lines =
        sc_split(arena, sc_json_string(trial->failed ? trial->failed->failure : NULL, "stderr_tail", ""), '\n');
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

static const char *headline(const outcome *all) {
    const sc_search_record *record = &all->record;
    if (all->patch_path)
        return sc_format(all->arena, "Proven faster, %s: %s.", sc_judgement_say_ratio(all->arena, &all->proof),
                         patch_in_words(all, false));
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
    return record->suggestions.count ? "No patch: none of the findings could be tried." : "Nothing to fix was found.";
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
        return sc_format(arena, "Apply it with `patch -p1 -d %s -i %s`.", sc_shell_quote(arena, all->cwd),
                         sc_shell_quote(arena, all->patch_path));
    if (!record->finished)
        return "Run `stepscope fix` again.";
    if (!sc_arm_run_is_usable(&all->profile))
        return sc_format(arena, "See why with `stepscope diagnose %s`.",
                         sc_shell_quote(arena, path_of(all, SC_SEARCH_PROFILE)));
    for (size_t i = 0; i < record->attempts.count; i++)
        if (!sc_judgement_is_settled(&all->trials[i]) && all->trials[i].comparison->ending == SC_ENDED_BUDGET)
            return advice_on_budget(all, i);
    return record->suggestions.count
               ? "Make the first suggested change yourself, and prove it with `stepscope compare`."
               : "Nothing to do.";
}

static sc_strings patch_notes(const outcome *all) {
    sc_strings notes = {0};
    SC_EACH (attempt, &all->record.attempts)
        if (attempt->in_patch)
            SC_EACH (note, &attempt->notes)
                sc_strings_add_once(all->arena, &notes, *note);
    return notes;
}

static sc_strings limits(const outcome *all) {
    sc_strings list = {0}, of_proof = all->patch_path ? sc_judgement_limits(all->arena, &all->proof) : (sc_strings){0};
    SC_EACH (limit, &all->record.limits)
        *SC_PUSH(all->arena, &list) = *limit;
    if (all->profile.leftovers)
        *SC_PUSH(all->arena, &list) = all->profile.leftovers;
    SC_EACH (limit, &of_proof)
        *SC_PUSH(all->arena, &list) = *limit;
    return list;
}

/* The speed-up if the finding's whole share of the time went away. */
static double bound_of(const sc_suggestion *suggestion) {
    return suggestion->share < 1 ? 1 / (1 - suggestion->share) : NAN;
}

static void add_measures(sc_json json, const sc_judgement *judgement) {
    sc_judgement_add_ratio(json, "ratio", judgement);
    sc_same_work_add_json(json, "loss_check", &judgement->same_work);
    sc_json_add_string(json, "compare_dir", judgement->comparison->folder);
}

static void add_patch(sc_json json, const outcome *all) {
    if (!all->patch_path) {
        sc_json_add_null(json, "proven");
        sc_json_add_null(json, "patch");
        sc_json_add_null(json, "applied");
        return;
    }
    sc_json proven = sc_json_add_object(json, "proven");
    sc_json_add_string(proven, "candidate", patch_in_words(all, true));
    sc_json_add_string(proven, "describe", patch_in_words(all, false));
    add_measures(proven, &all->proof);
    sc_judgement_add_costs(proven, &all->proof);

    sc_json patch = sc_json_add_object(json, "patch");
    sc_strings notes = patch_notes(all);
    sc_json_add_string(patch, "patch_path", all->patch_path);
    sc_json_add_strings(patch, "targets", &all->record.targets);
    sc_json_add_string(patch, "diff", all->diff.bytes);
    sc_json_add_strings(patch, "notes", &notes);

    sc_json applied = sc_json_add_object(json, "applied");
    sc_json_add_bool(applied, "applied", all->record.backups.count > 0);
    sc_json_add_strings(applied, "backups", &all->record.backups);
}

static void add_candidates(sc_json list, const outcome *all) {
    for (size_t i = 0; i < all->record.attempts.count; i++) {
        const sc_attempt *attempt = &all->record.attempts.items[i];
        sc_json json = sc_json_add_object(list, NULL);
        sc_json_add_string(json, "candidate", attempt->id);
        sc_json_add_string(json, "title", attempt->title);
        sc_json_add_string(json, "from_finding", attempt->from_finding);
        sc_json_add_string(json, "describe", attempt->describe);
        sc_json_add_string(json, "decision", decision_of(&all->trials[i]));
        sc_json_add_string(json, "verdict", sc_verdict_name(all->trials[i].verdict));
        sc_json_add_string(json, "reason", reason_of(all->arena, &all->trials[i]));
        sc_json_add_bool(json, "in_patch", attempt->in_patch);
        add_measures(json, &all->trials[i]);
    }
}

static sc_json as_json(const outcome *all) {
    const sc_search_record *record = &all->record;
    sc_json json = sc_json_new(all->arena);
    sc_json_add_string(json, "kind", "fix");
    sc_json_add_int(json, "schema", SC_ANSWER_SCHEMA);
    sc_json_add_string(json, "headline", headline(all));
    sc_json_add_string(json, "next_step", next_step(all));
    sc_json_add_string(json, "run_dir", record->folder);
    sc_json_add_string(json, "fix_dir", record->folder);
    sc_json_add_string(json, "profile_dir", record->profiled ? path_of(all, SC_SEARCH_PROFILE) : NULL);
    sc_json_add_string(json, "label", sc_json_string(record->manifest, "label", NULL));
    sc_json_add_strings(json, "command", &record->command);
    sc_json_add_string(json, "cwd", all->cwd);
    sc_json_add_read(json, "error", all->profile.failure);
    add_patch(json, all);
    add_candidates(sc_json_add_array(json, "candidates"), all);
    sc_json suggestions = sc_json_add_array(json, "suggestions");
    SC_EACH (suggestion, &record->suggestions) {
        sc_json item = sc_json_add_object(suggestions, NULL);
        sc_suggestion_add_members(item, suggestion);
        sc_json_add_number(item, "speedup_at_most", bound_of(suggestion));
    }
    sc_comparison_settings_add_json(json, "settings", &record->settings);
    sc_json_add_read(json, "machine", sc_json_get(record->manifest, "machine"));
    sc_strings all_limits = limits(all);
    sc_json_add_strings(json, "limits", &all_limits);
    return json;
}

static void show_attempts(sc_document *document, const outcome *all) {
    sc_strings lines = {0};
    for (size_t i = 0; i < all->record.attempts.count; i++)
        *SC_PUSH(all->arena, &lines) = sc_format(all->arena, "%s: %s. %s", all->record.attempts.items[i].describe,
                                                 decision_of(&all->trials[i]), reason_of(all->arena, &all->trials[i]));
    sc_list_add_blocks(all->arena, document, "Candidates, each on top of the winners before it", "tried", lines);
}

static void show_suggestions(sc_document *document, const outcome *all) {
    sc_arena *arena = all->arena;
    sc_strings *full = SC_NEW(arena, sc_strings), *brief = SC_NEW(arena, sc_strings);
    SC_EACH (suggestion, &all->record.suggestions) {
        double bound = bound_of(suggestion);
        const char *head = sc_format(arena, "[%s] %s%s%s%s", suggestion->id, suggestion->title,
                                     suggestion->place ? " at " : "", suggestion->place ? suggestion->place : "",
                                     isfinite(bound) ? sc_format(arena, " (at most %.2fx)", bound) : "");
        const char *line = sc_format(arena, "%s. %s Not tried: %s.", head, suggestion->suggestion, suggestion->reason);
        *SC_PUSH(arena, full) = line;
        *SC_PUSH(arena, brief) = full->count <= (isfinite(bound) ? SUGGESTIONS_IN_TERMINAL : 1) ? line : head;
    }
    if (!full->count)
        return;
    sc_document_show(document, SC_SHOW_IN_TERMINAL);
    sc_document_list(document, "suggestion", brief);
    sc_document_show(document, SC_SHOW_IN_FILES);
    sc_document_heading(document, "Suggestions");
    sc_document_list(document, "suggestion", full);
    sc_document_show(document, SC_SHOW_EVERYWHERE);
}

static sc_document *as_document(const outcome *all) {
    sc_arena *arena = all->arena;
    const char *label = sc_json_string(all->record.manifest, "label", NULL);
    sc_document *document = sc_document_new(arena, label ? sc_format(arena, "Fix: %s", label) : "Fix", all->cwd);
    sc_document_verdict(document,
                        all->patch_path        ? SC_TONE_GOOD
                        : all->profile.failure ? SC_TONE_BAD
                                               : SC_TONE_NEUTRAL,
                        headline(all));
    sc_failure_add_blocks(document, all->profile.failure);
    if (all->patch_path) {
        sc_document_code(document, "diff", all->diff.bytes);
        sc_document_fact(document, "patch", all->patch_path);
        SC_EACH (backup, &all->record.backups)
            sc_document_fact(document, "backup", *backup);
        sc_judgement_add_facts(arena, document, &all->proof);
        sc_list_add_blocks(arena, document, "Before you keep it", "note", patch_notes(all));
        sc_document_show(document, SC_SHOW_IN_FILES);
        sc_judgement_add_pictures(arena, document, &all->proof);
        sc_document_show(document, SC_SHOW_EVERYWHERE);
    }
    show_attempts(document, all);
    show_suggestions(document, all);
    sc_list_add_blocks(arena, document, "Limits", "limit", limits(all));
    sc_document_fact(document, "next", next_step(all));
    return document;
}

sc_status sc_search_report_load(sc_arena *arena, const char *folder, sc_search_report *out, sc_error *err) {
    outcome all = {arena};
    sc_status status = load(&all, folder, err);
    if (status == SC_OK)
        *out = (sc_search_report){as_json(&all), as_document(&all), all.profile.failure != NULL};
    return status;
}
