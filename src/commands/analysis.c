#include "commands/analysis.h"

#include <string.h>

#include "base/text.h"
#include "memory/analysis/analysis.h"
#include "tensors/compare/analysis.h"

const sc_option sc_analysis_options[] = {
    {"output", SC_OPTION_STRING, "Also write report.txt, report.json, report.html and CSV files to this folder.", "DIR",
     .traits = SC_OPTION_CLI_ONLY},
    {"overwrite", SC_OPTION_FLAG,
     "Allow an --output folder that is not empty. Only an earlier report's files are replaced or removed.",
     .traits = SC_OPTION_CLI_ONLY},
    {0},
};

sc_status sc_analysis_answer(const sc_call *call, sc_answer *answer, sc_error *err) {
    const char *name = strchr(call->command->name, ' ') + 1, *folder = sc_json_string(call->arguments, "output", NULL);
    bool overwrite = sc_json_bool(call->arguments, "overwrite", false);
    sc_status status = folder ? sc_analysis_check_folder(call->arena, folder, overwrite, err) : SC_OK;
    if (status != SC_OK)
        return status;
    sc_analysis analysis;
    status = sc_starts_with(call->command->name, "memory")
                 ? sc_memory_analyse(call->arena, name, call->arguments, &analysis, err)
                 : sc_tensor_analyse(call->arena, name, call->arguments, NULL, call->observer, &analysis, err);
    sc_strings written = {0};
    if (status != SC_OK ||
        (folder && (status = sc_analysis_write(&analysis, folder, overwrite, &written, err)) != SC_OK))
        return status;
    *answer =
        (sc_answer){.result = analysis.result, .exit_code = analysis.differs ? SC_EXIT_COMMAND_FAILED : SC_EXIT_DONE};
    sc_document_show(analysis.result.document, SC_SHOW_IN_TERMINAL);
    sc_document_list(analysis.result.document, "Wrote", &written);
    return SC_OK;
}
