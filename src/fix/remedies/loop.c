/* Remedies for what a loop does, or has switched on, besides training. */
#include <string.h>

#include "fix/remedies/remedies.h"

static bool detects_anomalies(const sc_source_call *call) {
    return sc_equal(call->name, "set_detect_anomaly") || (sc_equal(call->name, "detect_anomaly") && call->is_context) ||
           sc_source_argument(call, "detect_anomaly", -1);
}

static bool is_trainer_that_detects_anomalies(const sc_source_call *call) {
    return sc_call_is_lightning_trainer(call) && detects_anomalies(call);
}

/* Lightning switches it on inside `fit`, so the line may be that call's rather than the Trainer's. */
bool sc_remedy_anomaly_detection(sc_proposal *proposal) {
    if (!sc_equal(sc_json_string(proposal->numbers, "mode", NULL), "anomaly_detection"))
        return sc_proposal_refuse(proposal, "only anomaly detection can be switched off by an edit");
    sc_site site;
    if (!sc_proposal_open_first(proposal, &site))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, site, detects_anomalies, "set_detect_anomaly");
    if (!call && !(call = sc_site_only_call(site, is_trainer_that_detects_anomalies)))
        return false;
    if (sc_equal(call->name, "set_detect_anomaly"))
        return sc_proposal_set_argument(proposal, site, call, "mode", 0, "False");
    if (!sc_equal(call->name, "detect_anomaly"))
        return sc_proposal_set_argument(proposal, site, call, "detect_anomaly", -1, "False");
    const char *torch = sc_proposal_name_torch(proposal, site, call->statement);
    if (!torch)
        return false;
    sc_proposal_replace(proposal, site, call->span,
                        sc_format(proposal->arena, "%s.autograd.set_detect_anomaly(False)", torch));
    sc_proposal_say(proposal, site, call->span.start, "set_detect_anomaly(False)");
    return true;
}

static bool sets_threads(const sc_source_call *call) {
    return sc_equal(call->name, "set_num_threads") && sc_source_argument(call, NULL, 0);
}

bool sc_remedy_thread_count(sc_proposal *proposal) {
    int64_t threads = sc_json_int(proposal->numbers, "suggested_threads", 0);
    if (threads < 1)
        return sc_proposal_refuse(proposal, "no better thread count is known");
    sc_site site;
    if (!sc_proposal_open_first(proposal, &site))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, site, sets_threads, "set_num_threads");
    return call && sc_proposal_set_argument(proposal, site, call, "threads", 0,
                                            sc_format(proposal->arena, "%lld", (long long)threads));
}

/* At each of the finding's places that has such a call; the rest are its callers, or cannot be edited. */
static bool remove_calls(sc_proposal *proposal, sc_call_test *test, const char *what) {
    sc_proposal_set_refusal(proposal, "no line of your code calls %s", what);
    SC_EACH (place, &proposal->finding->where) {
        sc_site site;
        const sc_source_call *call;
        if (!sc_proposal_open(proposal, place->file, place->line, &site) ||
            !(call = sc_proposal_find_call(proposal, site, test, what)))
            continue;
        if (!call->is_statement) {
            sc_proposal_set_refusal(proposal, "%s:%d uses the result of %s", site.file->relative, site.line, what);
            continue;
        }
        *SC_PUSH(proposal->arena, &proposal->change) = (sc_change_part){site.file, .removed = call->statement};
        sc_proposal_say(proposal, site, call->span.start, sc_format(proposal->arena, "no %s", what));
    }
    return proposal->change.count > 0;
}

static bool collects_garbage(const sc_source_call *call) {
    return sc_equal(call->origin ? call->origin : call->callee, "gc.collect");
}

bool sc_remedy_forced_gc(sc_proposal *proposal) {
    if (!sc_json_bool(proposal->numbers, "forced", false))
        return sc_proposal_refuse(proposal, "Python starts these collections by itself");
    return remove_calls(proposal, collects_garbage, "gc.collect()");
}

static bool empties_cache(const sc_source_call *call) {
    return sc_equal(call->name, "empty_cache");
}

bool sc_remedy_empty_cache(sc_proposal *proposal) {
    if (sc_equal(proposal->device, "cpu"))
        return sc_proposal_refuse(proposal, "the call does nothing on the CPU");
    return remove_calls(proposal, empties_cache, "empty_cache()");
}

static bool builds_optimizer(const sc_source_call *call) {
    return (sc_starts_with(call->origin, "torch.optim.") && !sc_contains(call->origin, "lr_scheduler") &&
            !sc_contains(call->origin, "swa_utils")) ||
           sc_source_argument(call, "foreach", -1) || sc_source_argument(call, "fused", -1);
}

bool sc_remedy_optimizer(sc_proposal *proposal) {
    sc_site site;
    if (!sc_proposal_open_first(proposal, &site))
        return false;
    bool fused = sc_equal(sc_json_string(proposal->numbers, "suggested", NULL), "fused");
    const sc_source_call *call = sc_proposal_find_call(proposal, site, builds_optimizer, "a torch.optim optimizer");
    if (!call) {
        call = sc_site_only_call(site, sc_call_is_training_arguments);
        return call && fused && sc_equal(sc_json_string(proposal->numbers, "optimizer", NULL), "AdamW") &&
               sc_proposal_set_argument(proposal, site, call, "optim", -1, "\"adamw_torch_fused\"");
    }
    /* PyTorch refuses both at once. */
    const char *other = fused ? "foreach" : "fused";
    const sc_argument *rival = sc_source_argument(call, other, -1);
    if (rival && !sc_equal(sc_source_text(proposal->arena, site.file, rival->span), "False") &&
        !sc_proposal_set_argument(proposal, site, call, other, -1, "False"))
        return false;
    return sc_proposal_set_argument(proposal, site, call, fused ? "fused" : "foreach", -1, "True");
}

static bool names_the_search(const sc_source_call *call) {
    return sc_source_argument(call, "find_unused_parameters", -1);
}

static bool wraps_in_ddp(const sc_source_call *call) {
    return sc_equal(call->name, "DistributedDataParallel") || names_the_search(call);
}

static bool plain_lightning_strategy(sc_proposal *proposal, sc_site site) {
    static const char suffix[] = "_find_unused_parameters_true";
    const sc_source_call *call = sc_site_only_call(site, sc_call_is_lightning_trainer);
    const sc_argument *strategy = call ? sc_source_argument(call, "strategy", -1) : NULL;
    if (!strategy || !strategy->is_literal)
        return false;
    const char *text = sc_source_text(proposal->arena, site.file, strategy->span), *at = strstr(text, suffix);
    return at &&
           sc_proposal_set_argument(proposal, site, call, "strategy", -1,
                                    sc_format(proposal->arena, "%.*s%s", (int)(at - text), text, at + strlen(suffix)));
}

/* A framework builds DDP later, from a strategy or from arguments that were made elsewhere in the file. */
bool sc_remedy_unused_parameters(sc_proposal *proposal) {
    sc_site site;
    if (!sc_proposal_open_first(proposal, &site))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, site, wraps_in_ddp, "DistributedDataParallel");
    if (!call)
        call = sc_site_only_call(site, names_the_search);
    if (call)
        return sc_proposal_set_argument(proposal, site, call, "find_unused_parameters", -1, "False");
    if ((call = sc_site_only_call(site, sc_call_is_training_arguments)))
        return sc_proposal_set_argument(proposal, site, call, "ddp_find_unused_parameters", -1, "False");
    return plain_lightning_strategy(proposal, site);
}
