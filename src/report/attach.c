#include "report/attach.h"

#include <math.h>

#include "base/shell.h"
#include "base/text.h"
#include "evidence/outside/roles.h"
#include "report/device_time.h"
#include "report/gpus.h"
#include "report/profile.h"
#include "report/run.h"
#include "report/stacks.h"

static void add_phases(sc_result to, const sc_evidence *evidence, bool is_shown) {
    if (!evidence->ranks.count) {
        sc_result_raw(to, "phases", NULL);
        return;
    }
    sc_result phases = sc_result_object(to, "phases");
    sc_share shares[SC_PHASE_COUNT];
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        shares[phase] = (sc_share){sc_phase_name(phase), evidence->phase_share[phase]};
        sc_result_number(phases, shares[phase].name, NULL, shares[phase].share, SC_UNIT_SHARE);
    }
    if (is_shown)
        sc_document_shares(to.document, "phases", shares, SC_PHASE_COUNT);
}

static const char *say_count(sc_arena *arena, size_t count, const char *thing) {
    return sc_format(arena, "%zu %s%s", count, thing, count == 1 ? "" : "s");
}

static void add_extent(sc_result to, const sc_evidence *evidence) {
    sc_arena *arena = evidence->arena;
    size_t workers = 0;
    int rank;
    SC_EACH (process, &evidence->processes)
        workers += sc_equal(sc_outside_role(evidence, *process, &rank), "worker");
    sc_result_text(to, "device", NULL, evidence->device);
    sc_result_number(to, "window.duration_s", NULL, evidence->seconds, SC_UNIT_SECONDS);
    sc_result_say(to, "watched", "%s%s%s, for %s", say_count(arena, evidence->ranks.count, "trainer"),
                  workers ? sc_format(arena, " and %s", say_count(arena, workers, "DataLoader worker")) : "",
                  evidence->nodes > 1 ? sc_format(arena, " in %zu nodes", evidence->nodes) : "",
                  sc_say_seconds(arena, evidence->seconds));
}

static void add_run(sc_result to, const sc_evidence *evidence) {
    const sc_manifest *manifest = &evidence->run;
    sc_result run = sc_result_object(to, "run");
    sc_document_heading(to.document, "The job");
    sc_result_strings(run, "cmd", NULL, &manifest->command);
    sc_document_code(to.document, "sh", sc_shell_join(evidence->arena, &manifest->command));
    sc_result_text(run, "cwd", "folder", manifest->cwd);
    sc_result_text(run, "started_at", "attached", manifest->started_at);
    sc_result_text(run, "label", NULL, manifest->label);
    sc_result_text(run, "run_id", NULL, manifest->run_id);
    sc_result_raw(run, "nodes", manifest->raw.nodes);
    sc_result_text(to, "config.python", "Python", evidence->lead->facts.python.version);
    sc_result_raw(to, "machine", manifest->raw.machine);
    sc_result_text(to, "stepscope", NULL, manifest->version);
}

sc_result sc_report_attach(const sc_diagnosis *diagnosis) {
    const sc_evidence *evidence = diagnosis->evidence;
    bool is_stuck = diagnosis->standstill.is_stuck;
    sc_result result = sc_report_new(evidence, "attach", "stepscope attach");
    sc_result_verdict(result, diagnosis->tone, diagnosis->verdict);
    sc_report_state(result, evidence, &diagnosis->standstill);
    sc_result_text(result, "next_step", NULL, diagnosis->next_step);
    add_extent(result, evidence);
    add_phases(result, evidence, !is_stuck);
    sc_report_device_time(result, &diagnosis->device);
    sc_report_ranks(sc_result_if(result, !is_stuck), evidence);
    sc_report_gpus(result, evidence);
    sc_document_show(result.document, SC_SHOW_EVERYWHERE);
    sc_result_findings(result, &diagnosis->findings);
    sc_document_show(result.document, SC_SHOW_IN_FILES);
    sc_result_text(result, NULL, "next", diagnosis->next_step);
    sc_report_processes(result, evidence, is_stuck || !evidence->ranks.count);
    sc_report_where_time_goes(result, evidence);
    sc_result_limits(result, &diagnosis->limits);
    add_run(result, evidence);
    sc_report_end_in_terminal(result, diagnosis);
    return result;
}
