#include "commands/compare.h"

#include "base/text.h"
#include "commands/options.h"
#include "commands/runs.h"
#include "compare/report.h"
#include "compare/trial.h"

const sc_option sc_comparison_options[] = {
    {.name = "repeats",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .minimum = 2,
     .help = "Run exactly this many pairs, instead of as many as the answer needs."},
    {.name = "warmup_runs",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "1",
     .help = "Untimed runs of each arm before the pairs; one is always made."},
    {.name = "seed",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "0",
     .help = "Seeds both arms of the first pair; each later pair takes the next number."},
    {.name = "loss_tol",
     .type = SC_OPTION_NUMBER,
     .value = "X",
     .fallback = "0.05",
     .help = "Relative difference allowed between the losses, beyond their own noise."},
    {.name = "min_effect",
     .type = SC_OPTION_NUMBER,
     .value = "X",
     .fallback = "0.02",
     .help = "Smallest change in throughput that counts."},
    {.name = "order_seed",
     .type = SC_OPTION_INTEGER,
     .value = "N",
     .fallback = "0",
     .help = "Seeds the order in which the arms take turns."},
    {.name = "protocol",
     .type = SC_OPTION_STRING,
     .value = "NAME",
     .fallback = "auto",
     .choices = "auto|lockstep|long-slices|whole-runs",
     .help = "How the two arms share the machine."},
    {0},
};

static const sc_option own_options[] = {
    SC_BASELINE_OPTION,
    SC_CANDIDATE_OPTION,
    {.name = "time_budget",
     .type = SC_OPTION_NUMBER,
     .value = "T",
     .fallback = "180",
     .help = "Seconds in which pairs are added; two are always run."},
    {.name = "require",
     .type = SC_OPTION_STRING,
     .traits = SC_OPTION_CLI_ONLY,
     .value = "GATE",
     .choices = "keep|no-regression",
     .help = "Exit with 3 unless the decision is keep, or (no-regression) if it is reject."},
    {0},
};

sc_status sc_compare_answer(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    sc_comparison *comparison;
    sc_status status = sc_comparison_load(arena, folder, &comparison, err);
    if (status != SC_OK)
        return status;
    sc_judgement judgement = sc_judge(arena, comparison);
    *answer = (sc_answer){
        .json = sc_judgement_json(arena, &judgement),
        .document = sc_judgement_document(arena, &judgement),
        .exit_code = judgement.failed ? SC_EXIT_COMMAND_FAILED : SC_EXIT_DONE,
    };
    return SC_OK;
}

static void apply_gate(sc_arena *arena, const char *gate, sc_answer *answer) {
    const char *decision = yyjson_mut_get_str(yyjson_mut_obj_get(answer->json.value, "decision"));
    bool passed = answer->exit_code == SC_EXIT_DONE &&
                  (sc_equal(gate, "keep") ? sc_equal(decision, "keep") : !sc_equal(decision, "reject"));
    sc_json json = sc_json_add_object(answer->json, "gate");
    sc_json_add_string(json, "require", gate);
    sc_json_add_bool(json, "passed", passed);
    sc_document_fact(answer->document, "gate", sc_format(arena, "%s %s", gate, passed ? "passed" : "failed"));
    if (!passed && answer->exit_code == SC_EXIT_DONE)
        answer->exit_code = SC_EXIT_GATE;
}

static sc_status run_compare(const sc_call *call, sc_answer *answer, sc_error *err) {
    sc_arena *arena = call->arena;
    sc_trial trial = {
        .commands = {sc_json_strings(arena, call->arguments, "baseline"),
                     sc_json_strings(arena, call->arguments, "candidate")},
        .settings = sc_comparison_settings_read(call->arguments),
    };
    sc_comparison *comparison;
    sc_status status = sc_runs_prepare(call, "compare", &trial.launch, err);
    if (status == SC_OK)
        status = sc_trial_run(arena, &trial, &comparison, err);
    if (status == SC_OK)
        status = sc_compare_answer(arena, trial.launch.folder, answer, err);
    if (status != SC_OK)
        return status;
    const char *gate = sc_json_string(call->arguments, "require", NULL);
    if (gate)
        apply_gate(arena, gate, answer);
    return sc_runs_write_reports(trial.launch.folder, answer, err);
}

const sc_command sc_compare_command = {
    .name = "compare",
    .summary = "Prove whether a change made training faster",
    .description = "Runs two training commands in fresh pairs, taking short turns on the machine, until a 95% interval "
                   "on their ratio of throughputs gives an answer. The decision is `keep` only if the candidate is "
                   "faster and does the same work: its loss follows the baseline's, and it repeats no samples. Each "
                   "run is stopped after a short window, and cannot change existing files.",
    .example = "stepscope compare --baseline \"python train.py\" --candidate \"python train.py --workers 4\"",
    .options = {own_options, sc_comparison_options, sc_window_options, sc_launch_options},
    .is_tool = true,
    .runs_training = true,
    .tool_keys = "kind schema decision verdict reason next_step error ratio metric loss_check time_to_first_step_s "
                 "payback_steps peak_memory_bytes protocol protocol_reason limits run_dir root report",
    .run = run_compare,
};
