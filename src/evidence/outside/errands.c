/* An errand is a call that was never seen to lead to training. It is part of a validation or a rollout if a third of
 * its samples lie between two signs of one, with no training between those. */
#include "evidence/outside/errands.h"

#include "base/text.h"

enum { VOTES_FOR = 3 };

typedef struct {
    bool has_updates, has_environment;
} overview;

/* A policy may act in training mode. */
static bool trains(const overview *all, const sc_sample *sample) {
    unsigned mode = sample->record.flags & (SC_SAMPLE_TRAINED_MODULE | SC_SAMPLE_EVAL_MODE);
    return sc_sample_updates(sample) ||
           (sample->record.phase == SC_PHASE_FORWARD && mode == SC_SAMPLE_TRAINED_MODULE && !all->has_environment);
}

/* A teacher or a frozen backbone is in eval mode all the time. */
static bool is_sign(const overview *all, const sc_sample *sample) {
    const sc_sample_record *r = &sample->record;
    return (r->flags & SC_SAMPLE_ENVIRONMENT) || (r->phase == SC_PHASE_FORWARD && (r->flags & SC_SAMPLE_EVAL_MODE) &&
                                                  ((r->flags & SC_SAMPLE_TRAINED_MODULE) || !all->has_updates));
}

/* For each frame, the outermost errand on its stack; or 0. */
static uint32_t *errands_by_frame(sc_arena *arena, const sc_process *process, const overview *all) {
    bool *leads_there = SC_NEW_ARRAY(arena, bool, process->frames.count);
    uint32_t *errands = SC_NEW_ARRAY(arena, uint32_t, process->frames.count);
    SC_EACH (sample, &process->samples)
        for (uint32_t at = trains(all, sample) ? sample->record.frame : 0; at && !leads_there[at];
             at = process->frames.items[at].caller)
            leads_there[at] = true;
    for (uint32_t id = 1; id < process->frames.count; id++) {
        uint32_t outer = errands[process->frames.items[id].caller];
        errands[id] = outer ? outer : leads_there[id] ? 0 : id;
    }
    return errands;
}

static double *count_votes(sc_arena *arena, const sc_process *process, const overview *all, const uint32_t *errands) {
    double *votes = SC_NEW_ARRAY(arena, double, process->frames.count);
    const sc_sample *since = NULL;
    SC_EACH (sample, &process->samples) {
        votes[errands[sample->record.frame]] -= sample->record.running_ticks + sample->record.waiting_ticks;
        since = trains(all, sample) ? NULL : since;
        if (!is_sign(all, sample))
            continue;
        for (since = since ? since : sample; since <= sample; since++)
            votes[errands[since->record.frame]] +=
                VOTES_FOR * (since->record.running_ticks + since->record.waiting_ticks);
    }
    return votes;
}

/* Whether a function of the user's, called within the errand, has one of these words in its name. */
static bool calls_named(const sc_process *process, uint32_t frame, uint32_t errand, const char *const *words) {
    for (; errand && frame >= errand; frame = process->frames.items[frame].caller) {
        const sc_function *function = process->frames.items[frame].function;
        if (function->is_user_code && sc_contains_any(function->name, words))
            return true;
    }
    return false;
}

void sc_outside_find_errands(sc_arena *arena, sc_process *process) {
    static const char *const scoring[] = {"eval", "valid", "test", NULL};
    static const char *const batching[] = {"get_batch",    "next_batch", "make_batch", "load_batch",
                                           "sample_batch", "batches",    NULL};
    overview all = {0};
    SC_EACH (sample, &process->samples) {
        all.has_updates = all.has_updates || sc_sample_updates(sample);
        all.has_environment = all.has_environment || (sample->record.flags & SC_SAMPLE_ENVIRONMENT);
    }
    const uint32_t *errands = errands_by_frame(arena, process, &all);
    const double *votes = count_votes(arena, process, &all, errands);
    SC_EACH (sample, &process->samples) {
        sc_sample_record *r = &sample->record;
        uint32_t errand = errands[r->frame];
        bool is_movable = r->phase == SC_PHASE_OTHER || r->phase == SC_PHASE_DATA || r->phase == SC_PHASE_FORWARD ||
                          r->phase == SC_PHASE_HOST_SYNC;
        if (is_movable && ((errand && votes[errand] > 0) || is_sign(&all, sample)))
            r->phase = all.has_environment && !calls_named(process, r->frame, errand, scoring) ? SC_PHASE_DATA
                                                                                               : SC_PHASE_EVALUATION;
        else if (r->phase == SC_PHASE_OTHER && calls_named(process, r->frame, errand, batching))
            r->phase = SC_PHASE_DATA;
    }
}
