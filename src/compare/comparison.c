#include "compare/comparison.h"

#include "base/text.h"

const char *sc_comparison_run_path(sc_arena *arena, bool is_warmup, sc_arm arm, size_t number) {
    return sc_format(arena, is_warmup ? "warmup/%s-%zu" : "%s/rep-%zu", sc_arm_name(arm), number);
}

sc_look sc_comparison_look(const sc_comparison *comparison) {
    if (comparison->settings.repeats)
        return SC_LOOK_ONLY;
    return comparison->ending == SC_ENDED_BUDGET ? SC_LOOK_LAST : SC_LOOK_INTERIM;
}

const char *sc_ending_name(sc_ending ending) {
    static const char *const names[] = {"interrupted", "decided", "repeats", "budget", "failure"};
    return names[ending];
}

void sc_comparison_settings_add_json(sc_json to, const char *key, const sc_comparison_settings *settings) {
    sc_json json = sc_json_add_object(to, key);
    if (settings->repeats)
        sc_json_add_int(json, "repeats", settings->repeats);
    else
        sc_json_add_null(json, "repeats");
    sc_json_add_int(json, "warmup_runs", settings->warmup_runs);
    sc_json_add_int(json, "warmup_steps", settings->window.warmup_steps);
    sc_json_add_int(json, "steps", settings->window.steps);
    sc_json_add_number(json, "seconds", settings->window.seconds);
    sc_json_add_int(json, "seed", settings->seed);
    sc_json_add_int(json, "order_seed", settings->order_seed);
    sc_json_add_number(json, "loss_tol", settings->loss_tolerance);
    sc_json_add_number(json, "min_effect", settings->min_effect);
    sc_json_add_number(json, "time_budget", settings->time_budget_s);
    sc_json_add_string(json, "protocol", sc_protocol_name(settings->protocol));
}

sc_comparison_settings sc_comparison_settings_read(yyjson_val *json) {
    return (sc_comparison_settings){
        .window = {sc_json_int(json, "warmup_steps", 0), sc_json_int(json, "steps", 0),
                   sc_json_number(json, "seconds", 0)},
        .repeats = sc_json_int(json, "repeats", 0),
        .warmup_runs = sc_json_int(json, "warmup_runs", 1) > 1 ? sc_json_int(json, "warmup_runs", 1) : 1,
        .seed = sc_json_int(json, "seed", 0),
        .order_seed = sc_json_int(json, "order_seed", 0),
        .loss_tolerance = sc_json_number(json, "loss_tol", 0),
        .min_effect = sc_json_number(json, "min_effect", 0),
        .time_budget_s = sc_json_number(json, "time_budget", 0),
        .protocol = sc_protocol_named(sc_json_string(json, "protocol", NULL)),
    };
}
