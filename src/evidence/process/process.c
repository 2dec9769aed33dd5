#include "evidence/process/process.h"

#include <math.h>

sc_process *sc_process_new(sc_arena *arena, const char *name) {
    sc_process *process = SC_NEW(arena, sc_process);
    sc_function *unknown = SC_NEW(arena, sc_function);
    *unknown = (sc_function){.name = "?", .file = "<unknown>"};
    process->name = name;
    process->first_loss = NAN;
    sc_facts_init(&process->facts);
    process->history = SC_NEW(arena, sc_history);
    *SC_PUSH(arena, &process->functions) = unknown;
    *SC_PUSH(arena, &process->frames) = (sc_frame){.function = unknown};
    return process;
}

bool sc_process_is_worker_of(const sc_process *process, const sc_process *trainer, int64_t loader_id) {
    SC_EACH (workers, &trainer->facts.workers)
        SC_EACH (pid, &workers->pids)
            if (*pid == process->pid && process->node == trainer->node && (!loader_id || workers->loader == loader_id))
                return true;
    return false;
}
