/* Remedies that set an option of the training DataLoader. */
#include "proof/remedies.h"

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

static bool find_loader(sc_draft *draft, loader *out) {
    const char *id = draft->finding->id, *file = sc_json_string(draft->numbers, "loader_file", NULL);
    if (!file && (sc_equal(id, "storage_bound") || sc_equal(id, "cpu_bound_preprocessing")))
        return sc_draft_refuse(draft, "the line that builds the DataLoader is not known");
    bool opened = file ? sc_draft_open(draft, file, (int)sc_json_int(draft->numbers, "loader_line", 0), &out->site)
                       : sc_draft_open_first(draft, &out->site);
    out->call = opened ? sc_draft_find_call(draft, out->site, builds_loader, "DataLoader") : NULL;
    return out->call != NULL;
}

static const char *spelling(sc_draft *draft, const loader *at, const char *option) {
    return sc_call_is_training_arguments(at->call) ? sc_format(draft->arena, "dataloader_%s", option) : option;
}

/* Only PyTorch's own class is known to take an option at that position. */
static int position(const loader *at, int in_pytorch) {
    return sc_starts_with(at->call->origin, "torch.") ? in_pytorch : -1;
}

static bool set_option(sc_draft *draft, const loader *at, const char *option, int in_pytorch, const char *value) {
    return sc_draft_set_argument(draft, at->site, at->call, spelling(draft, at, option), position(at, in_pytorch),
                                 value);
}

bool sc_remedy_workers(sc_draft *draft) {
    int64_t now = sc_json_int(draft->numbers, "num_workers", 0),
            wanted = sc_json_int(draft->numbers, "suggested_workers", 0);
    if (sc_json_bool(draft->numbers, "iterable", false)) {
        if (now)
            return sc_draft_refuse(draft,
                                   "more workers on an IterableDataset repeat its samples, unless it shards them");
        wanted = 1;
    }
    if (wanted <= now)
        return sc_draft_refuse(draft, "more workers are not expected to help here");
    loader at;
    return find_loader(draft, &at) &&
           set_option(draft, &at, "num_workers", NUM_WORKERS_AT, sc_format(draft->arena, "%lld", (long long)wanted));
}

/* PyTorch refuses persistent workers where there are none, and the script may be run that way another time. */
bool sc_remedy_persistent_workers(sc_draft *draft) {
    loader at;
    if (!find_loader(draft, &at))
        return false;
    const sc_argument *workers =
        sc_source_argument(at.call, spelling(draft, &at, "num_workers"), position(&at, NUM_WORKERS_AT));
    const char *value = "True";
    if (workers && workers->is_name && sc_equal(draft->finding->id, "worker_restart"))
        value = sc_format(draft->arena, "%s > 0", sc_source_text(draft->arena, at.site.file, workers->span));
    return set_option(draft, &at, "persistent_workers", -1, value);
}

bool sc_remedy_pin_memory(sc_draft *draft) {
    loader at;
    return find_loader(draft, &at) && set_option(draft, &at, "pin_memory", PIN_MEMORY_AT, "True");
}
