/* Remedies that set an option of the training DataLoader. */
#include "fix/remedies/remedies.h"

enum { NUM_WORKERS_AT = 5, PIN_MEMORY_AT = 7 };

typedef struct {
    sc_site site;
    const sc_source_call *call;
} loader;

/* A library's own factory counts, if it is plainly given a number of workers. */
static bool builds_loader(const sc_source_call *call) {
    return sc_ends_with(call->name, "DataLoader") || sc_call_is_training_arguments(call) ||
           sc_source_argument(call, "num_workers", -1);
}

/* Where one line builds several loaders, the one for training is the only one that shuffles. */
static const sc_source_call *only_shuffled_loader(sc_proposal *proposal, sc_site site) {
    const sc_source_call *found = NULL;
    SC_EACH (call, &site.file->calls) {
        const sc_argument *shuffle = sc_source_argument(call, "shuffle", -1);
        if (call->line != site.line || !builds_loader(call) || !shuffle ||
            sc_equal(sc_source_text(proposal->arena, site.file, shuffle->span), "False"))
            continue;
        if (found)
            return NULL;
        found = call;
    }
    return found;
}

static bool find_loader(sc_proposal *proposal, loader *out) {
    const char *id = proposal->finding->id, *file = sc_json_string(proposal->numbers, "loader_file", NULL);
    if (!file && (sc_equal(id, "storage_bound") || sc_equal(id, "cpu_bound_preprocessing")))
        return sc_proposal_refuse(proposal, "the line that builds the DataLoader is not known");
    bool opened =
        file ? sc_proposal_open(proposal, file, (int)sc_json_int(proposal->numbers, "loader_line", 0), &out->site)
             : sc_proposal_open_first(proposal, &out->site);
    if (!opened)
        return false;
    if (!(out->call = only_shuffled_loader(proposal, out->site)))
        out->call = sc_proposal_find_call(proposal, out->site, builds_loader, "DataLoader");
    return out->call != NULL;
}

static const char *spelling(sc_proposal *proposal, const loader *at, const char *option) {
    return sc_call_is_training_arguments(at->call) ? sc_format(proposal->arena, "dataloader_%s", option) : option;
}

/* Only PyTorch's own class is known to take an option at that position. */
static int position(const loader *at, int in_pytorch) {
    return sc_starts_with(at->call->origin, "torch.") ? in_pytorch : -1;
}

static bool set_option(sc_proposal *proposal, const loader *at, const char *option, int in_pytorch, const char *value) {
    return sc_proposal_set_argument(proposal, at->site, at->call, spelling(proposal, at, option),
                                    position(at, in_pytorch), value);
}

bool sc_remedy_workers(sc_proposal *proposal) {
    int64_t now = sc_json_int(proposal->numbers, "num_workers", 0),
            wanted = sc_json_int(proposal->numbers, "suggested_workers", 0);
    if (sc_json_bool(proposal->numbers, "iterable", false)) {
        if (now)
            return sc_proposal_refuse(proposal,
                                      "more workers on an IterableDataset repeat its samples, unless it shards them");
        wanted = 1;
    }
    if (wanted <= now)
        return sc_proposal_refuse(proposal, "more workers are not expected to help here");
    loader at;
    return find_loader(proposal, &at) && set_option(proposal, &at, "num_workers", NUM_WORKERS_AT,
                                                    sc_format(proposal->arena, "%lld", (long long)wanted));
}

/* PyTorch refuses persistent workers where there are none, and the script may be run that way another time. */
bool sc_remedy_persistent_workers(sc_proposal *proposal) {
    loader at;
    if (!find_loader(proposal, &at))
        return false;
    const sc_argument *workers =
        sc_source_argument(at.call, spelling(proposal, &at, "num_workers"), position(&at, NUM_WORKERS_AT));
    const char *value = "True";
    if (workers && workers->is_name && sc_equal(proposal->finding->id, "worker_restart"))
        value = sc_format(proposal->arena, "%s > 0", sc_source_text(proposal->arena, at.site.file, workers->span));
    return set_option(proposal, &at, "persistent_workers", -1, value);
}

bool sc_remedy_pin_memory(sc_proposal *proposal) {
    loader at;
    return find_loader(proposal, &at) && set_option(proposal, &at, "pin_memory", PIN_MEMORY_AT, "True");
}
