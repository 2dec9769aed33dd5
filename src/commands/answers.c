#include "commands/answers.h"

#include <string.h>

#include "base/text.h"
#include "compare/report.h"
#include "diverge/report.h"
#include "evidence/load.h"
#include "fix/report.h"
#include "launch/provenance.h"
#include "report/memory.h"
#include "report/profile.h"
#include "report/record.h"
#include "run/manifest.h"

#define GATE_FILE "gate.json"

static const sc_field gate_fields[] = {
    {SC_FIELD_AS("max_peak_bytes", sc_memory_bounds, most_bytes)},
    {SC_FIELD(sc_memory_bounds, capacity_bytes)},
    {0},
};

sc_status sc_answer_save_gate(sc_arena *arena, const char *folder, sc_memory_bounds bounds, sc_error *err) {
    sc_json gate = sc_json_new(arena);
    sc_fields_write(gate, gate_fields, &bounds);
    return sc_json_save(gate, sc_path_join(arena, folder, GATE_FILE), err);
}

static sc_status answer_profile(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    (void)err;
    answer->result = sc_report_profile(sc_diagnose(evidence));
    answer->exit_code = evidence->failure ? SC_EXIT_COMMAND_FAILED : SC_EXIT_DONE;
    return SC_OK;
}

static sc_status answer_record(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    (void)err;
    sc_provenance_quote_unfinished(evidence);
    answer->result = sc_report_record(sc_diagnose(evidence));
    answer->exit_code = evidence->failure ? evidence->failure->exit_code : SC_EXIT_DONE;
    return SC_OK;
}

static sc_status answer_memory(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    sc_arena *arena = evidence->arena;
    yyjson_val *gate = NULL;
    const char *gate_path = sc_path_join(arena, evidence->folder, GATE_FILE);
    sc_status status = sc_file_exists(gate_path) ? sc_json_load(arena, gate_path, &gate, err) : SC_OK;
    if (status != SC_OK)
        return status;
    sc_memory_bounds bounds;
    sc_fields_read(arena, gate_fields, gate, &bounds);
    sc_memory_diagnosis diagnosis = sc_memory_diagnose(evidence, sc_memory_run_load(evidence), bounds);
    answer->result = sc_report_memory(&diagnosis);
    answer->exit_code = evidence->failure ? SC_EXIT_COMMAND_FAILED : diagnosis.is_over ? SC_EXIT_GATE : SC_EXIT_DONE;
    return SC_OK;
}

/* A launch is answered from its evidence. A kind that is made of other runs reads its own folder. */
static const struct {
    sc_status (*from_evidence)(sc_evidence *evidence, sc_answer *answer, sc_error *err);
    sc_status (*from_folder)(sc_arena *arena, const char *folder, sc_result *out, bool *failed, sc_error *err);
} readers[SC_KINDS] = {
    [SC_KIND_PROFILE] = {answer_profile},
    [SC_KIND_ARM] = {answer_profile},
    [SC_KIND_RECORD] = {answer_record},
    [SC_KIND_MEMORY] = {answer_memory},
    [SC_KIND_COMPARE] = {.from_folder = sc_comparison_report},
    [SC_KIND_FIX] = {.from_folder = sc_fix_report},
    [SC_KIND_DIVERGE] = {.from_folder = sc_divergence_report},
};

sc_status sc_answer_for_run(sc_arena *arena, const char *folder, sc_answer *answer, sc_error *err) {
    sc_manifest manifest;
    sc_status status = sc_manifest_read(arena, folder, &manifest, err);
    if (status != SC_OK)
        return status;
    if (manifest.kind == SC_KIND_UNKNOWN)
        return sc_fail(err, SC_ERR_INPUT, "%s: a `%s` run, which this stepscope does not know; upgrade to read it",
                       folder, manifest.kind_name);
    if (readers[manifest.kind].from_evidence) {
        sc_evidence *evidence;
        status = sc_evidence_load(arena, folder, &evidence, err);
        return status == SC_OK ? readers[manifest.kind].from_evidence(evidence, answer, err) : status;
    }
    bool failed = false;
    status = readers[manifest.kind].from_folder(arena, folder, &answer->result, &failed, err);
    answer->exit_code = failed ? SC_EXIT_COMMAND_FAILED : SC_EXIT_DONE;
    return status;
}

sc_status sc_answer_write_reports(const char *folder, sc_answer *answer, sc_error *err) {
    sc_arena *arena = answer->result.json.arena;
    const char *markdown = sc_path_join(arena, folder, "report.md"), *html = sc_path_join(arena, folder, "report.html");
    const char *json = sc_path_join(arena, folder, "report.json");
    sc_json_add_string(answer->result.json, "report", markdown);
    sc_json_add_string(answer->result.json, "report_json", json);
    sc_json_add_string(answer->result.json, "report_html", html);
    const char *const files[][2] = {
        {markdown, sc_document_markdown(answer->result.document)},
        {html, sc_document_html(answer->result.document)},
        {json, sc_format(arena, "%s\n", sc_path_hide_home(arena, sc_json_write(answer->result.json, true)))},
    };
    for (size_t i = 0; i < SC_COUNT(files); i++) {
        sc_status status = sc_file_write(files[i][0], files[i][1], strlen(files[i][1]), err);
        if (status != SC_OK)
            return status;
    }
    const char *nearby = sc_path_below(html, sc_path_absolute(arena, "."));
    sc_document_show(answer->result.document, SC_SHOW_IN_TERMINAL);
    sc_document_fact(answer->result.document, "report", nearby ? nearby : html);
    return SC_OK;
}
