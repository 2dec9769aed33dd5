/* Remedies that set an option of the training DataLoader. */
#include "fix/remedies/proposal.h"

enum { NUM_WORKERS_AT = 5, PIN_MEMORY_AT = 7 };

/* A library's own factory counts, if it is plainly given a number of workers. */
static bool builds_loader(const sc_source_call *call) {
    return sc_ends_with(call->name, "DataLoader") || sc_call_is_training_arguments(call) ||
           sc_source_argument(call, "num_workers", -1);
}

/* Where one line builds several loaders, the one for training is the only one that shuffles. */
static const sc_source_call *only_shuffled_loader(sc_proposal *proposal) {
    const sc_source_call *found = NULL;
    SC_EACH (call, &proposal->file->calls) {
        const sc_argument *shuffle = sc_source_argument(call, "shuffle", -1);
        if (call->line != proposal->line || !builds_loader(call) || !shuffle ||
            sc_equal(sc_proposal_text(proposal, shuffle), "False"))
            continue;
        if (found)
            return NULL;
        found = call;
    }
    return found;
}

static const sc_source_call *find_loader(sc_proposal *proposal) {
    const char *id = proposal->finding->id, *file = proposal->finding->facts.loader.file;
    if (!file && (sc_equal(id, "storage_bound") || sc_equal(id, "cpu_bound_preprocessing"))) {
        sc_proposal_set_refusal(proposal, "the line that builds the DataLoader is not known");
        return NULL;
    }
    if (file ? !sc_proposal_open(proposal, file, proposal->finding->facts.loader.line)
             : !sc_proposal_open_first(proposal))
        return NULL;
    const sc_source_call *shuffled = only_shuffled_loader(proposal);
    return shuffled ? shuffled : sc_proposal_find_call(proposal, builds_loader, "DataLoader");
}

static const char *spelling(sc_proposal *proposal, const sc_source_call *loader, const char *option) {
    return sc_call_is_training_arguments(loader) ? sc_format(proposal->arena, "dataloader_%s", option) : option;
}

/* Only PyTorch's own class is known to take an option at that position. */
static int position(const sc_source_call *loader, int in_pytorch) {
    return sc_starts_with(loader->origin, "torch.") ? in_pytorch : -1;
}

static bool set_option(sc_proposal *proposal, const char *option, int in_pytorch, const char *value) {
    const sc_source_call *loader = find_loader(proposal);
    return loader && sc_proposal_set_argument(proposal, loader, spelling(proposal, loader, option),
                                              position(loader, in_pytorch), value);
}

static bool propose_workers(sc_proposal *proposal) {
    const sc_remedy_facts *facts = &proposal->finding->facts;
    if (facts->loader.is_on_device)
        return sc_proposal_refuse(proposal, "the data is on the GPU already, where workers would crash");
    if (facts->loader.is_iterable && facts->loader.workers)
        return sc_proposal_refuse(proposal,
                                  "more workers on an IterableDataset repeat its samples, unless it shards them");
    int wanted = facts->loader.is_iterable ? 1 : facts->loader.suggested_workers;
    if (wanted <= facts->loader.workers)
        return sc_proposal_refuse(proposal, "more workers are not expected to help here");
    return set_option(proposal, "num_workers", NUM_WORKERS_AT, sc_format(proposal->arena, "%d", wanted));
}

/* PyTorch refuses persistent workers where there are none, and the script may be run that way another time. */
static bool propose_persistent_workers(sc_proposal *proposal) {
    const sc_source_call *loader = find_loader(proposal);
    if (!loader)
        return false;
    const sc_argument *workers =
        sc_source_argument(loader, spelling(proposal, loader, "num_workers"), position(loader, NUM_WORKERS_AT));
    const char *value = "True";
    if (workers && workers->is_name && sc_equal(proposal->finding->id, "worker_restart"))
        value = sc_format(proposal->arena, "%s > 0", sc_proposal_text(proposal, workers));
    return set_option(proposal, "persistent_workers", -1, value);
}

static bool ends_at(const sc_source_file *file, const sc_source_call *call, const sc_batch_copy *copy) {
    size_t start = call->span.end;
    while (start && file->content.bytes[start - 1] != '\n' && file->content.bytes[start - 1] != '\r')
        start--;
    return call->last_line == copy->last_line && call->span.end - start == (size_t)copy->end_column;
}

/* A copy to the host that does not wait gives wrong values, so `to` is edited only where it is sure to go one way. */
static bool stop_waiting(sc_proposal *proposal, const sc_batch_copy *copy) {
    if (!sc_proposal_open(proposal, copy->file, copy->last_line))
        return false;
    SC_EACH (call, &proposal->file->calls) {
        if (!ends_at(proposal->file, call, copy))
            continue;
        bool can_edit = sc_equal(call->name, "cuda") || (sc_equal(call->name, "to") && copy->is_in_loop);
        SC_EACH (argument, &call->arguments)
            can_edit &= !argument->starred && !sc_equal(argument->keyword, "**");
        return can_edit && sc_proposal_set_argument(proposal, call, "non_blocking", -1, "True");
    }
    return false;
}

static bool propose_pin_memory(sc_proposal *proposal) {
    if (!set_option(proposal, "pin_memory", PIN_MEMORY_AT, "True"))
        return false;
    SC_EACH (copy, &proposal->finding->facts.loader.copies)
        if (!stop_waiting(proposal, copy))
            sc_strings_add_once(
                proposal->arena, &proposal->notes,
                sc_format(proposal->arena,
                          "The copy at %s:%d still waits. Give it `non_blocking=True` if it never goes to the CPU.",
                          sc_path_name(copy->file), copy->last_line));
    return true;
}

const sc_remedy sc_input_remedies[] = {
    {
        .id = "dataloader_workers",
        .title = "Load data in worker processes",
        .findings = {"dataloader_bound", "storage_bound", "cpu_bound_preprocessing"},
        .caution = "Each worker has its own copy of the dataset, and its own random stream.",
        .follow_up = "worker_restart",
        .propose = propose_workers,
    },
    {
        .id = "persistent_workers",
        .title = "Keep the workers between epochs",
        .findings = {"worker_restart"},
        .caution = "Persistent workers do not see what is done to the dataset between epochs, such as `set_epoch`.",
        .propose = propose_persistent_workers,
    },
    {
        .id = "pin_memory",
        .title = "Pin the batches' memory",
        .findings = {"pin_memory_off"},
        .propose = propose_pin_memory,
    },
    {0},
};
