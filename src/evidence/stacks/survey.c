#include "evidence/stacks/survey.h"

#include "base/text.h"

bool sc_survey_has(const sc_process *process, const char *kind, const char *file, int64_t first, int64_t last) {
    SC_EACH (surveyed, &process->facts.surveyed_files)
        if (sc_equal(surveyed->file, file))
            SC_EACH (line, sc_equal(kind, "graph") ? &surveyed->graph : &surveyed->loop)
                if (*line >= first && *line <= last)
                    return true;
    return false;
}

bool sc_stack_makes_batch(const sc_process *process, uint32_t frame) {
    SC_EACH (source, &process->facts.batch_sources) {
        for (uint32_t at = frame; at; at = process->frames.items[at].caller) {
            const sc_function *function = process->frames.items[at].function;
            if (sc_equal(function->name, source->function) && sc_equal(function->file, source->file))
                return true;
        }
    }
    return false;
}
