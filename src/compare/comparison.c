/* Its run.json is the usual manifest, with the record under "comparison". */
#include "compare/comparison.h"

#include "base/text.h"
#include "compare/unit.h"

const char *const sc_ending_names[] = {"interrupted", "decided", "repeats", "budget", "failure", NULL};

const sc_field sc_comparison_settings_fields[] = {
    {SC_FIELD(sc_comparison_settings, repeats), .is_optional = true},
    {SC_FIELD(sc_comparison_settings, warmup_runs)},
    {SC_FIELD_AS("warmup_steps", sc_comparison_settings, window.warmup_steps)},
    {SC_FIELD_AS("steps", sc_comparison_settings, window.steps)},
    {SC_FIELD_AS("seconds", sc_comparison_settings, window.seconds)},
    {SC_FIELD_AS("look_ahead", sc_comparison_settings, window.look_ahead_s), SC_OR(0)},
    {SC_FIELD(sc_comparison_settings, seed)},
    {SC_FIELD(sc_comparison_settings, order_seed)},
    {SC_FIELD_AS("loss_tol", sc_comparison_settings, loss_tolerance), SC_OR(0)},
    {SC_FIELD(sc_comparison_settings, min_effect), SC_OR(0)},
    {SC_FIELD_AS("time_budget", sc_comparison_settings, time_budget_s)},
    {SC_FIELD(sc_comparison_settings, protocol), .names = sc_protocol_names},
    {SC_FIELD(sc_comparison_settings, no_first_step_check)},
    {SC_FIELD(sc_comparison_settings, fresh_starts), .is_optional = true},
    {0},
};

const sc_field sc_file_change_fields[] = {
    {SC_FIELD(sc_file_change, against)}, {SC_FIELD(sc_file_change, commit)}, {SC_FIELD(sc_file_change, patch)},
    {SC_FIELD(sc_file_change, root)},    {SC_FIELD(sc_file_change, files)},  {0},
};

static const sc_field pair_fields[] = {
    {SC_FIELD(sc_pair, number)},
    {SC_FIELD(sc_pair, protocol), .names = sc_protocol_names},
    {SC_FIELD(sc_pair, first), .names = sc_arm_names},
    {SC_FIELD_AS("baseline", sc_pair, has_run[SC_BASELINE])},
    {SC_FIELD_AS("candidate", sc_pair, has_run[SC_CANDIDATE])},
    {SC_FIELD(sc_pair, parent), .is_optional = true},
    {0},
};

static const sc_field record_fields[] = {
    {SC_OBJECT("commands", sc_comparison, commands, sc_arm_command_fields)},
    {SC_OBJECT("change", sc_comparison, change, sc_file_change_fields)},
    {SC_OBJECT("settings", sc_comparison, settings, sc_comparison_settings_fields)},
    {SC_FIELD(sc_comparison, plan.protocol), .names = sc_protocol_names},
    {SC_FIELD(sc_comparison, plan.reason)},
    {SC_FIELD(sc_comparison, plan.by_samples)},
    {SC_FIELD(sc_comparison, plan.work)},
    {SC_FIELD(sc_comparison, plan.slice)},
    {SC_FIELD(sc_comparison, start.is_forked)},
    {SC_FIELD(sc_comparison, start.reason)},
    {SC_LIST("warmups", sc_comparison, warmups, pair_fields)},
    {SC_LIST("pairs", sc_comparison, pairs, pair_fields)},
    {SC_FIELD_AS("ended", sc_comparison, ending), .names = sc_ending_names},
    {SC_FIELD(sc_comparison, wall_s), SC_OR(0)},
    {0},
};

void sc_comparison_settings_report(sc_result to, const sc_comparison_settings *settings) {
    sc_fields_write(sc_result_object(to, "settings").json, sc_comparison_settings_fields, settings);
    if (!settings->repeats)
        sc_result_raw(to, "settings.repeats", NULL);
}

const char *sc_comparison_run_path(sc_arena *arena, bool is_warmup, sc_arm arm, size_t number) {
    return sc_format(arena, is_warmup ? "warmup/%s-%zu" : "%s/rep-%zu", sc_arm_names[arm], number);
}

const sc_pair *sc_comparison_scouts(const sc_comparison *comparison) {
    size_t index = comparison->settings.warmup_runs > 1 ? (size_t)comparison->settings.warmup_runs - 1 : 0;
    return index < comparison->warmups.count ? &comparison->warmups.items[index] : NULL;
}

sc_look sc_comparison_look(const sc_comparison *comparison) {
    if (comparison->settings.repeats)
        return SC_LOOK_ONLY;
    return comparison->ending == SC_ENDED_BUDGET ? SC_LOOK_LAST : SC_LOOK_INTERIM;
}

static void count_in(const sc_pairs *pairs, sc_work_unit unit) {
    SC_EACH (pair, pairs)
        for (sc_arm arm = 0; arm < SC_ARMS; arm++)
            if (pair->runs[arm])
                sc_arm_run_count_in(pair->runs[arm], unit);
}

void sc_comparison_count_work(sc_comparison *comparison) {
    const sc_pair *first = comparison->warmups.items;
    if (!comparison->warmups.count || !first->runs[SC_BASELINE] || !first->runs[SC_CANDIDATE])
        return;
    comparison->unit = sc_unit_choose(first->runs[SC_BASELINE], first->runs[SC_CANDIDATE]);
    count_in(&comparison->warmups, comparison->unit);
    count_in(&comparison->pairs, comparison->unit);
}

sc_status sc_comparison_save(const sc_comparison *comparison, sc_error *err) {
    sc_arena *scratch = sc_arena_new();
    sc_json json = sc_manifest_json(scratch, &comparison->manifest);
    sc_fields_write(sc_json_add_object(json, "comparison"), record_fields, comparison);
    sc_status status = sc_manifest_save(json, comparison->folder, err);
    sc_arena_free(scratch);
    return status;
}

sc_status sc_comparison_load_run(sc_arena *arena, const char *folder, sc_pair *pair, sc_arm arm, sc_error *err) {
    pair->has_run[arm] = true;
    pair->runs[arm] = SC_NEW(arena, sc_arm_run);
    return sc_arm_run_load(arena, folder, pair->runs[arm], err);
}

static const char *warm_up_folder(const sc_comparison *comparison, size_t from_last, sc_arm arm) {
    const sc_pairs *warmups = &comparison->warmups;
    const sc_arm_run *run =
        from_last < warmups->count ? warmups->items[warmups->count - 1 - from_last].runs[arm] : NULL;
    return run ? run->folder : NULL;
}

/* A script may draw from a generator that is neither seeded nor watched. Its baseline then differs from itself. */
sc_status sc_comparison_check_first_step(sc_arena *arena, sc_comparison *comparison, sc_error *err) {
    const char *baseline = warm_up_folder(comparison, 0, SC_BASELINE);
    const char *candidate = warm_up_folder(comparison, 0, SC_CANDIDATE);
    const char *earlier = warm_up_folder(comparison, 1, SC_BASELINE);
    sc_first_step *check = &comparison->first_step, itself;
    *check = sc_first_step_not_checked(comparison->settings.no_first_step_check ? "that was turned off"
                                                                                : SC_WARM_UP_UNFINISHED);
    if (comparison->settings.no_first_step_check || !baseline || !candidate)
        return SC_OK;
    sc_status status = sc_first_step_check(arena, baseline, candidate, check, err);
    if (status != SC_OK || check->status != SC_FIRST_STEP_DIFFERENT || !earlier)
        return status;
    status = sc_first_step_check(arena, earlier, baseline, &itself, err);
    if (status == SC_OK && itself.status == SC_FIRST_STEP_DIFFERENT)
        *check = sc_first_step_not_checked("two runs of the baseline differ as well");
    return status;
}

static sc_status load_runs(sc_arena *arena, const sc_comparison *comparison, bool is_warmup, sc_error *err) {
    sc_status status = SC_OK;
    SC_EACH (pair, is_warmup ? &comparison->warmups : &comparison->pairs) {
        for (sc_arm arm = 0; arm < SC_ARMS && status == SC_OK; arm++) {
            const char *path = sc_comparison_run_path(arena, is_warmup, arm, pair->number);
            if (pair->has_run[arm])
                status = sc_comparison_load_run(arena, sc_path_join(arena, comparison->folder, path), pair, arm, err);
        }
    }
    return status;
}

sc_status sc_comparison_load(sc_arena *arena, const char *folder, sc_comparison **out, sc_error *err) {
    sc_comparison *comparison = *out = SC_NEW(arena, sc_comparison);
    comparison->folder = folder;
    sc_status status = sc_manifest_read(arena, folder, &comparison->manifest, err);
    if (status != SC_OK)
        return status;
    yyjson_val *record = sc_json_get(comparison->manifest.raw.all, "comparison");
    if (!yyjson_is_obj(record))
        return sc_fail(err, SC_ERR_INPUT, "%s/run.json: holds no comparison; the file is damaged", folder);
    sc_fields_read(arena, record_fields, record, comparison);
    if ((status = load_runs(arena, comparison, true, err)) != SC_OK ||
        (status = load_runs(arena, comparison, false, err)) != SC_OK)
        return status;
    sc_comparison_count_work(comparison);
    return sc_comparison_check_first_step(arena, comparison, err);
}
