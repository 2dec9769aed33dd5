#include "evidence/stacks/survey.h"

#include "base/text.h"

bool sc_survey_has(const sc_process *process, const char *kind, const char *file, int64_t first, int64_t last) {
    SC_EACH_FACT (surveyed, process, "surveyed_file") {
        if (!sc_equal(sc_json_string(surveyed->data, "id", NULL), file))
            continue;
        yyjson_val *lines = sc_json_get(surveyed->data, kind), *line;
        size_t i, n;
        yyjson_arr_foreach (lines, i, n, line)
            if (yyjson_get_sint(line) >= first && yyjson_get_sint(line) <= last)
                return true;
    }
    return false;
}

bool sc_stack_makes_batch(const sc_process *process, uint32_t frame) {
    SC_EACH_FACT (source, process, "batch_source") {
        for (uint32_t at = frame; at; at = process->frames.items[at].caller) {
            const sc_function *function = process->frames.items[at].function;
            if (sc_equal(function->name, sc_json_string(source->data, "function", NULL)) &&
                sc_equal(function->file, sc_json_string(source->data, "file", NULL)))
                return true;
        }
    }
    return false;
}
