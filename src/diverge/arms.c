#include "diverge/arms.h"

#include "base/shell.h"
#include "base/text.h"
#include "report/run.h"

const char *const sc_arm_names[] = {"baseline", "candidate", NULL};

const sc_field sc_arm_command_fields[] = {
    {SC_FIELD_AS("baseline", sc_arm_commands, of[SC_BASELINE])},
    {SC_FIELD_AS("candidate", sc_arm_commands, of[SC_CANDIDATE])},
    {0},
};

bool sc_arm_refused_leftovers(const sc_failure *failure) {
    return failure && (sc_contains(failure->stderr_tail, "exists") || sc_contains(failure->stderr_tail, "not empty"));
}

sc_result sc_arms_report_begin(sc_arena *arena, const sc_manifest *manifest, const char *folder, const char *title) {
    title = manifest->label ? sc_format(arena, "%s: %s", title, manifest->label) : title;
    sc_result result = sc_result_new(arena, manifest->kind_name, title, manifest->cwd);
    sc_result_text(result, "run_dir", NULL, folder);
    sc_result_text(result, "label", NULL, manifest->label);
    return result;
}

void sc_arms_report_commands(sc_result to, const sc_arm_commands *commands) {
    sc_fields_write(sc_result_object(to, "commands").json, sc_arm_command_fields, commands);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    for (sc_arm arm = 0; arm < SC_ARMS; arm++)
        sc_result_text(to, NULL, sc_arm_names[arm], sc_shell_join(to.json.arena, &commands->of[arm]));
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}

void sc_arms_report_failure(sc_result to, const sc_failure *failure) {
    if (failure && *failure->hint)
        sc_result_text(to, NULL, "error", failure->hint);
    sc_report_error(to, failure);
}
