#include "commands/answers.h"

#include "base/text.h"
#include "compare/report.h"
#include "diverge/report.h"
#include "evidence/load.h"
#include "fix/report.h"
#include "launch/provenance.h"
#include "report/attach.h"
#include "report/check.h"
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

static const sc_field check_gate_fields[] = {
    {SC_FIELD(sc_check_gate, ignored)}, {SC_FIELD(sc_check_gate, requires_clean)}, {0}};

static sc_status save_gate(sc_arena *arena, const char *folder, const sc_field *fields, const void *from,
                           sc_error *err) {
    sc_json gate = sc_json_new(arena);
    sc_fields_write(gate, fields, from);
    return sc_json_save(gate, sc_path_join(arena, folder, GATE_FILE), err);
}

static sc_status load_gate(const sc_evidence *evidence, const sc_field *fields, void *out, sc_error *err) {
    yyjson_val *gate = NULL;
    const char *path = sc_path_join(evidence->arena, evidence->folder, GATE_FILE);
    sc_status status = sc_file_exists(path) ? sc_json_load(evidence->arena, path, &gate, err) : SC_OK;
    sc_fields_read(evidence->arena, fields, status == SC_OK ? gate : NULL, out);
    return status;
}

sc_status sc_answer_save_gate(sc_arena *arena, const char *folder, sc_memory_bounds bounds, sc_error *err) {
    return save_gate(arena, folder, gate_fields, &bounds, err);
}

sc_status sc_answer_save_check_gate(sc_arena *arena, const char *folder, const sc_check_gate *gate, sc_error *err) {
    return save_gate(arena, folder, check_gate_fields, gate, err);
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

static sc_status answer_attach(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    (void)err;
    answer->result = sc_report_attach(sc_diagnose(evidence));
    return SC_OK;
}

static sc_status answer_memory(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    sc_memory_bounds bounds;
    sc_status status = load_gate(evidence, gate_fields, &bounds, err);
    if (status != SC_OK)
        return status;
    sc_memory_diagnosis diagnosis = sc_memory_diagnose(evidence, sc_memory_run_load(evidence), bounds);
    answer->result = sc_report_memory(&diagnosis);
    answer->exit_code = evidence->failure ? SC_EXIT_COMMAND_FAILED : diagnosis.is_over ? SC_EXIT_GATE : SC_EXIT_DONE;
    return SC_OK;
}

static sc_status answer_check(sc_evidence *evidence, sc_answer *answer, sc_error *err) {
    sc_check_gate gate;
    sc_evidence *again = NULL;
    const char *again_folder = sc_path_join(evidence->arena, evidence->folder, SC_RUN_WHOLE_EPOCHS);
    sc_status status = load_gate(evidence, check_gate_fields, &gate, err);
    if (status == SC_OK && sc_file_is_folder(again_folder))
        status = sc_evidence_load(evidence->arena, again_folder, &again, err);
    if (status != SC_OK)
        return status;
    sc_check_diagnosis diagnosis =
        sc_check_diagnose(sc_rehearsal_load(evidence), again ? sc_rehearsal_load(again) : NULL, &gate.ignored);
    answer->result = sc_report_check(evidence, &diagnosis);
    if (gate.requires_clean) {
        sc_result_text(answer->result, "gate.require", NULL, "clean");
        sc_result_flag(answer->result, "gate.passed", NULL, diagnosis.status == SC_CHECK_CLEAN);
    }
    answer->exit_code = diagnosis.status == SC_CHECK_ERROR                           ? SC_EXIT_COMMAND_FAILED
                        : diagnosis.status == SC_CHECK_FAULTS && gate.requires_clean ? SC_EXIT_GATE
                                                                                     : SC_EXIT_DONE;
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
    [SC_KIND_CHECK] = {answer_check},
    [SC_KIND_ATTACH] = {answer_attach},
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
