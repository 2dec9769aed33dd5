/* Remedies for what a loop does, or has switched on, besides training. */
#include <string.h>

#include "proof/remedies.h"

static bool detects_anomalies(const sc_source_call *call) {
    return sc_equal(call->name, "set_detect_anomaly") || (sc_equal(call->name, "detect_anomaly") && call->is_context) ||
           sc_source_argument(call, "detect_anomaly", -1);
}

static bool is_trainer_that_detects_anomalies(const sc_source_call *call) {
    return sc_call_is_lightning_trainer(call) && detects_anomalies(call);
}

/* Lightning switches it on inside `fit`, so the line may be that call's rather than the Trainer's. */
bool sc_remedy_anomaly_detection(sc_draft *draft) {
    if (!sc_equal(sc_json_string(draft->numbers, "mode", NULL), "anomaly_detection"))
        return sc_draft_refuse(draft, "only anomaly detection can be switched off by an edit");
    sc_site site;
    if (!sc_draft_open_first(draft, &site))
        return false;
    const sc_source_call *call = sc_draft_find_call(draft, site, detects_anomalies, "set_detect_anomaly");
    if (!call && !(call = sc_site_only_call(site, is_trainer_that_detects_anomalies)))
        return false;
    if (sc_equal(call->name, "set_detect_anomaly"))
        return sc_draft_set_argument(draft, site, call, "mode", 0, "False");
    if (!sc_equal(call->name, "detect_anomaly"))
        return sc_draft_set_argument(draft, site, call, "detect_anomaly", -1, "False");
    const char *torch = sc_draft_name_torch(draft, site, call->statement);
    if (!torch)
        return false;
    sc_draft_replace(draft, site, call->span, sc_format(draft->arena, "%s.autograd.set_detect_anomaly(False)", torch));
    sc_draft_say(draft, site, call->span.start, "set_detect_anomaly(False)");
    return true;
}

static bool sets_threads(const sc_source_call *call) {
    return sc_equal(call->name, "set_num_threads") && sc_source_argument(call, NULL, 0);
}

bool sc_remedy_thread_count(sc_draft *draft) {
    int64_t threads = sc_json_int(draft->numbers, "suggested_threads", 0);
    if (threads < 1)
        return sc_draft_refuse(draft, "no better thread count is known");
    sc_site site;
    if (!sc_draft_open_first(draft, &site))
        return false;
    const sc_source_call *call = sc_draft_find_call(draft, site, sets_threads, "set_num_threads");
    return call &&
           sc_draft_set_argument(draft, site, call, "threads", 0, sc_format(draft->arena, "%lld", (long long)threads));
}

/* At each of the finding's places that has such a call; the rest are its callers, or cannot be edited. */
static bool remove_calls(sc_draft *draft, sc_call_test *test, const char *what) {
    sc_draft_set_refusal(draft, "no line of your code calls %s", what);
    SC_EACH (place, &draft->finding->where) {
        sc_site site;
        const sc_source_call *call;
        if (!sc_draft_open(draft, place->file, place->line, &site) ||
            !(call = sc_draft_find_call(draft, site, test, what)))
            continue;
        if (!call->is_statement) {
            sc_draft_set_refusal(draft, "%s:%d uses the result of %s", site.file->relative, site.line, what);
            continue;
        }
        *SC_PUSH(draft->arena, &draft->change) = (sc_change_part){site.file, .removed = call->statement};
        sc_draft_say(draft, site, call->span.start, sc_format(draft->arena, "no %s", what));
    }
    return draft->change.count > 0;
}

static bool collects_garbage(const sc_source_call *call) {
    return sc_equal(call->origin ? call->origin : call->callee, "gc.collect");
}

bool sc_remedy_forced_gc(sc_draft *draft) {
    if (!sc_json_bool(draft->numbers, "forced", false))
        return sc_draft_refuse(draft, "Python starts these collections by itself");
    return remove_calls(draft, collects_garbage, "gc.collect()");
}

static bool empties_cache(const sc_source_call *call) {
    return sc_equal(call->name, "empty_cache");
}

bool sc_remedy_empty_cache(sc_draft *draft) {
    return remove_calls(draft, empties_cache, "empty_cache()");
}

static bool builds_optimizer(const sc_source_call *call) {
    return (sc_starts_with(call->origin, "torch.optim.") && !sc_contains(call->origin, "lr_scheduler") &&
            !sc_contains(call->origin, "swa_utils")) ||
           sc_source_argument(call, "foreach", -1) || sc_source_argument(call, "fused", -1);
}

bool sc_remedy_optimizer(sc_draft *draft) {
    sc_site site;
    if (!sc_draft_open_first(draft, &site))
        return false;
    bool fused = sc_equal(sc_json_string(draft->numbers, "suggested", NULL), "fused");
    const sc_source_call *call = sc_draft_find_call(draft, site, builds_optimizer, "a torch.optim optimizer");
    if (!call) {
        call = sc_site_only_call(site, sc_call_is_training_arguments);
        return call && fused && sc_equal(sc_json_string(draft->numbers, "optimizer", NULL), "AdamW") &&
               sc_draft_set_argument(draft, site, call, "optim", -1, "\"adamw_torch_fused\"");
    }
    /* PyTorch refuses both at once. */
    const char *other = fused ? "foreach" : "fused";
    const sc_argument *rival = sc_source_argument(call, other, -1);
    if (rival && !sc_equal(sc_source_text(draft->arena, site.file, rival->span), "False") &&
        !sc_draft_set_argument(draft, site, call, other, -1, "False"))
        return false;
    return sc_draft_set_argument(draft, site, call, fused ? "fused" : "foreach", -1, "True");
}

static bool names_the_search(const sc_source_call *call) {
    return sc_source_argument(call, "find_unused_parameters", -1);
}

static bool wraps_in_ddp(const sc_source_call *call) {
    return sc_equal(call->name, "DistributedDataParallel") || names_the_search(call);
}

static bool plain_lightning_strategy(sc_draft *draft, sc_site site) {
    static const char suffix[] = "_find_unused_parameters_true";
    const sc_source_call *call = sc_site_only_call(site, sc_call_is_lightning_trainer);
    const sc_argument *strategy = call ? sc_source_argument(call, "strategy", -1) : NULL;
    if (!strategy || !strategy->is_literal)
        return false;
    const char *text = sc_source_text(draft->arena, site.file, strategy->span), *at = strstr(text, suffix);
    return at && sc_draft_set_argument(draft, site, call, "strategy", -1,
                                       sc_format(draft->arena, "%.*s%s", (int)(at - text), text, at + strlen(suffix)));
}

/* A framework builds DDP later, from a strategy or from arguments that were made elsewhere in the file. */
bool sc_remedy_unused_parameters(sc_draft *draft) {
    sc_site site;
    if (!sc_draft_open_first(draft, &site))
        return false;
    const sc_source_call *call = sc_draft_find_call(draft, site, wraps_in_ddp, "DistributedDataParallel");
    if (!call)
        call = sc_site_only_call(site, names_the_search);
    if (call)
        return sc_draft_set_argument(draft, site, call, "find_unused_parameters", -1, "False");
    if ((call = sc_site_only_call(site, sc_call_is_training_arguments)))
        return sc_draft_set_argument(draft, site, call, "ddp_find_unused_parameters", -1, "False");
    return plain_lightning_strategy(draft, site);
}
