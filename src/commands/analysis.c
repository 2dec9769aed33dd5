#include "commands/analysis.h"

#include "base/file.h"
#include "base/text.h"
#include "commands/options.h"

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
    SC_TOOL_CWD_OPTION,
    {0},
};

yyjson_val *sc_analysis_arguments(const sc_call *call) {
    if (!call->from_tool)
        return call->arguments;
    sc_strings paths = sc_split(call->arena, "bundle group reference baseline candidate", ' ');
    const char *cwd = sc_json_string(call->arguments, "cwd", ".");
    sc_json arguments = sc_json_new(call->arena);
    yyjson_val *key, *value;
    size_t i, n;
    yyjson_obj_foreach (call->arguments, i, n, key, value) {
        if (sc_strings_have(&paths, yyjson_get_str(key)) && yyjson_is_str(value))
            sc_json_add_string(arguments, yyjson_get_str(key), sc_path_join(call->arena, cwd, yyjson_get_str(value)));
        else
            sc_json_add_read(arguments, yyjson_get_str(key), value);
    }
    return sc_json_freeze(arguments);
}

void sc_analysis_show_written(const sc_call *call, sc_answer *answer, const sc_strings *written) {
    sc_strings *kept = SC_NEW(call->arena, sc_strings);
    *kept = *written;
    sc_document_show(answer->document, SC_SHOW_IN_TERMINAL);
    sc_document_list(answer->document, "Wrote", kept);
}
