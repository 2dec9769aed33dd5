#include "commands/analysis.h"

#include <string.h>

const sc_option sc_analysis_options[] = {
    {.name = "output",
     .type = SC_OPTION_STRING,
     .traits = SC_OPTION_CLI_ONLY,
     .value = "DIR",
     .help = "Also write report.txt, report.json, report.html and CSV files there."},
    {.name = "overwrite",
     .type = SC_OPTION_FLAG,
     .traits = SC_OPTION_CLI_ONLY,
     .help = "Replace an earlier report in DIR. Other files stay."},
    {0},
};

const char *sc_analysis_name(const sc_call *call) {
    return strchr(call->command->name, ' ') + 1;
}

void sc_analysis_show_written(const sc_call *call, sc_answer *answer, const sc_strings *written) {
    sc_strings *kept = SC_NEW(call->arena, sc_strings);
    *kept = *written;
    sc_document_show(answer->result.document, SC_SHOW_IN_TERMINAL);
    sc_document_list(answer->result.document, "Wrote", kept);
}
