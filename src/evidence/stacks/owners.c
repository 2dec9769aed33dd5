#include "evidence/stacks/owners.h"

#include "base/text.h"
#include "evidence/stacks/calls.h"

static const sc_frame *user_of(const sc_process *process, uint32_t frame) {
    return &process->frames.items[process->frames.items[frame].user];
}

uint32_t sc_stack_charged(const sc_process *process, uint32_t frame, sc_phase phase) {
    uint32_t errand = process->frames.items[frame].errand;
    return phase == SC_PHASE_EVALUATION && errand ? errand : frame;
}

const sc_frame *sc_stack_owner(const sc_process *process, uint32_t frame) {
    const sc_library_part *part = process->frames.items[frame].part;
    return part && part->owner ? part->owner : user_of(process, frame);
}

/* ---- Parts ---- */

static bool is_fetcher(const sc_function *function) {
    return sc_origin_is_in(function->origin, "torch/utils/data/_utils/fetch.py");
}

/* Whether all it does is call what it was given. */
static bool hands_on(const sc_function *function) {
    static const char *const names[] = {"Compose.", "MetricCollection.", "CallbackHandler.",     "_call_callback_hooks",
                                        "Subset.",  "ConcatDataset.",    "BaseCallback.on_step", NULL};
    for (const char *const *name = names; *name; name++)
        if (function->origin.module && sc_starts_with(function->name, *name))
            return true;
    return is_fetcher(function);
}

static bool is_importing(const sc_process *process, uint32_t frame) {
    const sc_frame *frames = process->frames.items;
    for (uint32_t at = frame; at != frames[frame].user; at = frames[at].caller)
        if (sc_starts_with(frames[at].function->file, "<frozen importlib"))
            return true;
    return false;
}

/* What a framework builds, it builds from its settings. NULL without a line of the user's. */
static const sc_frame *line_behind(const sc_process *lead, const sc_fact *fact) {
    const sc_fact *framework = &lead->facts.framework;
    bool by_framework = framework->seen && sc_stack_is_in_framework_loop(lead, fact->frame);
    const sc_frame *user = user_of(lead, by_framework ? framework->frame : fact->frame);
    return user->function->is_user_code && !is_importing(lead, fact->frame) ? user : NULL;
}

static const sc_loader_fact *latest_loader(const sc_process *lead) {
    SC_EACH (loader, &lead->facts.loaders)
        if (lead->steps.count && loader->id == lead->steps.items[lead->steps.count - 1].record.loader)
            return loader;
    return NULL;
}

/* 2 if the training loader holds it, 0 if only others do, and otherwise 1. */
static int nearness(const sc_part_fact *fact, const sc_loader_fact *training) {
    SC_EACH (id, &fact->loaders)
        if (training && *id == training->id)
            return 2;
    return !fact->loaders.count;
}

/* The object that a method ran on. Its name is NULL if no class is known to have that method, or several do, and its
 * owner is NULL unless one line built them all. */
static sc_library_part find_part(sc_arena *arena, const sc_process *lead, const sc_function *method) {
    const char *class_name = sc_copy_bytes(arena, method->name, strcspn(method->name, "."));
    const sc_loader_fact *training = latest_loader(lead);
    sc_library_part part = {.function = method};
    int nearest = 0;
    SC_EACH (fact, &lead->facts.parts) {
        int near = nearness(fact, training);
        const sc_frame *line = sc_strings_have(&fact->classes, class_name) ? line_behind(lead, &fact->noted) : NULL;
        if (!line || !near || near < nearest)
            continue;
        bool is_first = near > nearest;
        part.name = is_first || sc_equal(part.name, fact->classes.items[0]) ? fact->classes.items[0] : NULL;
        part.owner = is_first || (part.owner && sc_frames_share_line(part.owner, line)) ? line : NULL;
        part.is_built_there = part.owner && !sc_stack_is_in_framework_loop(lead, fact->noted.frame);
        nearest = near;
    }
    return part;
}

/* "ColorJitter" for its `forward`, and "torch.default_collate". */
static const char *name_of(sc_arena *arena, const sc_function *function) {
    size_t length = strcspn(function->name, ".");
    return function->name[length] ? sc_copy_bytes(arena, function->name, length) : sc_function_say(arena, function);
}

/* A framework's `fit` says nothing, nor does a worker's stack without the user's code. Their settings do. */
static const sc_frame *settings_behind(const sc_process *lead, const sc_process *process, uint32_t frame) {
    const sc_loader_fact *loader = latest_loader(lead);
    if (process->frames.items[frame].user && !sc_stack_is_in_framework_loop(process, frame))
        return NULL;
    if (loader && sc_stack_is_in(process, frame, "torch/utils/data/_utils/fetch.py"))
        return line_behind(lead, &loader->noted);
    return process->frames.items[frame].user ? line_behind(lead, &lead->facts.framework) : NULL;
}

static bool starts_evaluation(const sc_function *function) {
    return sc_equal(function->name, "_EvaluationLoop.run") || sc_equal(function->name, "Trainer.evaluate") ||
           sc_equal(function->name, "evaluate_policy");
}

/* What a stack's library frames, below its innermost line of the user's, have done so far. */
typedef struct {
    bool is_handed_on; /* they have left the function that the user's line called */
    bool is_between;   /* and have not yet reached the next that does work of its own */
} handing;

static void find_parts(sc_arena *arena, const sc_process *lead, sc_process *process) {
    handing *states = SC_NEW_ARRAY(arena, handing, process->frames.count);
    for (uint32_t id = 1; id < process->frames.count; id++) {
        sc_frame *frame = &process->frames.items[id];
        const sc_function *function = frame->function;
        if (function->is_user_code)
            continue;
        handing before = states[id] = states[frame->caller];
        const sc_library_part *outer = frame->part = process->frames.items[frame->caller].part;
        if (sc_function_is_plumbing(function))
            continue;
        bool hands = hands_on(function);
        states[id] = (handing){before.is_handed_on || hands || sc_function_is_framework_loop(function), hands};
        if (!states[id].is_handed_on)
            continue;
        sc_library_part part = find_part(arena, lead, function);
        if (!outer && before.is_handed_on && starts_evaluation(function))
            part.name = function->name;
        if (!part.name && (hands || !before.is_between))
            continue;
        part.name = part.name ? part.name : name_of(arena, function);
        if (!part.owner)
            part.owner = outer && outer->owner ? outer->owner : settings_behind(lead, process, id);
        frame->part = memcpy(SC_NEW(arena, sc_library_part), &part, sizeof part);
    }
}

/* ---- Evaluation ---- */

static void mark_stack(const sc_process *process, uint32_t frame, bool *marks) {
    for (; frame && !marks[frame]; frame = process->frames.items[frame].caller)
        marks[frame] = true;
}

/* The call that starts evaluation is the outermost one that no backward pass or optimizer step lies below. */
static void find_errands(sc_arena *arena, sc_process *process) {
    bool *trains = SC_NEW_ARRAY(arena, bool, process->frames.count), is_known = false;
    SC_EACH (sample, &process->samples) {
        if (sample->record.phase != SC_PHASE_BACKWARD && sample->record.phase != SC_PHASE_OPTIMIZER)
            continue;
        mark_stack(process, sample->record.frame, trains);
        is_known = true;
    }
    uint32_t backward = process->facts.memory_evaluation_peak.training_frame; /* of a memory profile */
    if (backward && backward < process->frames.count) {
        mark_stack(process, backward, trains);
        is_known = true;
    }
    const sc_fact *forward = &process->facts.forward.noted;
    if (!is_known && forward->seen)
        mark_stack(process, user_of(process, forward->frame)->caller, trains);
    for (uint32_t id = 1; id < process->frames.count && (is_known || forward->seen); id++) {
        sc_frame *frame = &process->frames.items[id];
        bool starts = frame->function->is_user_code ? !trains[id] : starts_evaluation(frame->function);
        uint32_t outer = process->frames.items[frame->caller].errand;
        frame->errand = outer ? outer : starts ? id : 0;
    }
}

void sc_owners_attach(sc_evidence *evidence) {
    SC_EACH (process, &evidence->processes) {
        find_parts(evidence->arena, evidence->lead, *process);
        find_errands(evidence->arena, *process);
    }
}
