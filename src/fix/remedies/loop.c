/* Remedies for what a loop does, or has switched on, besides training. */
#include <string.h>

#include "fix/remedies/proposal.h"

static bool detects_anomalies(const sc_source_call *call) {
    return sc_equal(call->name, "set_detect_anomaly") || (sc_equal(call->name, "detect_anomaly") && call->is_context) ||
           sc_source_argument(call, "detect_anomaly", -1);
}

static bool is_trainer_that_detects_anomalies(const sc_source_call *call) {
    return sc_call_is_lightning_trainer(call) && detects_anomalies(call);
}

/* Lightning switches it on inside `fit`, so the line may be that call's rather than the Trainer's. */
static bool propose_anomaly_detection(sc_proposal *proposal) {
    if (!proposal->finding->facts.is_anomaly_detection)
        return sc_proposal_refuse(proposal, "only anomaly detection can be switched off by an edit");
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, detects_anomalies, "set_detect_anomaly");
    if (!call && !(call = sc_proposal_only_call(proposal, is_trainer_that_detects_anomalies)))
        return false;
    if (sc_equal(call->name, "set_detect_anomaly"))
        return sc_proposal_set_argument(proposal, call, "mode", 0, "False");
    if (!sc_equal(call->name, "detect_anomaly"))
        return sc_proposal_set_argument(proposal, call, "detect_anomaly", -1, "False");
    const char *torch = sc_proposal_name_torch(proposal, call->statement);
    if (!torch)
        return false;
    sc_proposal_replace(proposal, call->span,
                        sc_format(proposal->arena, "%s.autograd.set_detect_anomaly(False)", torch));
    sc_proposal_say(proposal, call->span.start, "set_detect_anomaly(False)");
    return true;
}

static bool sets_threads(const sc_source_call *call) {
    return sc_equal(call->name, "set_num_threads") && sc_source_argument(call, NULL, 0);
}

static bool propose_thread_count(sc_proposal *proposal) {
    int threads = proposal->finding->facts.suggested_threads;
    if (threads < 1)
        return sc_proposal_refuse(proposal, "no better thread count is known");
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, sets_threads, "set_num_threads");
    return call && sc_proposal_set_argument(proposal, call, "threads", 0, sc_format(proposal->arena, "%d", threads));
}

/* At each of the finding's places that has such a call; the rest are its callers, or cannot be edited. */
static bool remove_calls(sc_proposal *proposal, sc_call_test *test, const char *what) {
    sc_proposal_set_refusal(proposal, "no line of your code calls %s", what);
    SC_EACH (place, &proposal->finding->where) {
        const sc_source_call *call;
        if (!sc_proposal_open(proposal, place->file, place->line) ||
            !(call = sc_proposal_find_call(proposal, test, what)))
            continue;
        if (!call->is_statement) {
            sc_proposal_set_refusal(proposal, "%s:%d uses the result of %s", proposal->file->relative, proposal->line,
                                    what);
            continue;
        }
        *SC_PUSH(proposal->arena, &proposal->change) = (sc_change_part){proposal->file, .removed = call->statement};
        sc_proposal_say(proposal, call->span.start, sc_format(proposal->arena, "no %s", what));
    }
    return proposal->change.count > 0;
}

static bool collects_garbage(const sc_source_call *call) {
    return sc_equal(call->origin ? call->origin : call->callee, "gc.collect");
}

static bool propose_forced_gc(sc_proposal *proposal) {
    if (!proposal->finding->facts.is_forced_collection)
        return sc_proposal_refuse(proposal, "Python starts these garbage collections by itself");
    return remove_calls(proposal, collects_garbage, "gc.collect()");
}

static bool empties_cache(const sc_source_call *call) {
    return sc_equal(call->name, "empty_cache");
}

static bool propose_empty_cache(sc_proposal *proposal) {
    if (sc_equal(proposal->device, "cpu"))
        return sc_proposal_refuse(proposal, "the call does nothing on the CPU");
    return remove_calls(proposal, empties_cache, "empty_cache()");
}

static bool builds_optimizer(const sc_source_call *call) {
    return (sc_starts_with(call->origin, "torch.optim.") && !sc_contains(call->origin, "lr_scheduler") &&
            !sc_contains(call->origin, "swa_utils")) ||
           sc_source_argument(call, "foreach", -1) || sc_source_argument(call, "fused", -1);
}

static bool propose_optimizer(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    bool fused = proposal->finding->facts.optimizer.suggests_fused;
    const sc_source_call *call = sc_proposal_find_call(proposal, builds_optimizer, "a torch.optim optimizer");
    if (!call) {
        call = sc_proposal_only_call(proposal, sc_call_is_training_arguments);
        return call && fused && proposal->finding->facts.optimizer.is_adamw &&
               sc_proposal_set_argument(proposal, call, "optim", -1, "\"adamw_torch_fused\"");
    }
    /* PyTorch refuses both at once. */
    const char *other = fused ? "foreach" : "fused";
    const sc_argument *rival = sc_source_argument(call, other, -1);
    if (rival && !sc_equal(sc_proposal_text(proposal, rival), "False") &&
        !sc_proposal_set_argument(proposal, call, other, -1, "False"))
        return false;
    return sc_proposal_set_argument(proposal, call, fused ? "fused" : "foreach", -1, "True");
}

static bool names_the_search(const sc_source_call *call) {
    return sc_source_argument(call, "find_unused_parameters", -1);
}

static bool wraps_in_ddp(const sc_source_call *call) {
    return sc_equal(call->name, "DistributedDataParallel") || names_the_search(call);
}

static bool plain_lightning_strategy(sc_proposal *proposal) {
    static const char suffix[] = "_find_unused_parameters_true";
    const sc_source_call *call = sc_proposal_only_call(proposal, sc_call_is_lightning_trainer);
    const sc_argument *strategy = call ? sc_source_argument(call, "strategy", -1) : NULL;
    if (!strategy || !strategy->is_literal)
        return false;
    const char *text = sc_proposal_text(proposal, strategy), *at = strstr(text, suffix);
    return at &&
           sc_proposal_set_argument(proposal, call, "strategy", -1,
                                    sc_format(proposal->arena, "%.*s%s", (int)(at - text), text, at + strlen(suffix)));
}

/* A framework builds DDP later, from a strategy or from arguments that were made elsewhere in the file. */
static bool propose_unused_parameters(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *call = sc_proposal_find_call(proposal, wraps_in_ddp, "DistributedDataParallel");
    if (!call)
        call = sc_proposal_only_call(proposal, names_the_search);
    if (call)
        return sc_proposal_set_argument(proposal, call, "find_unused_parameters", -1, "False");
    if ((call = sc_proposal_only_call(proposal, sc_call_is_training_arguments)))
        return sc_proposal_set_argument(proposal, call, "ddp_find_unused_parameters", -1, "False");
    return plain_lightning_strategy(proposal);
}

const sc_remedy sc_loop_remedies[] = {
    {
        .id = "anomaly_detection",
        .title = "Switch anomaly detection off",
        .findings = {"debug_mode_on"},
        .propose = propose_anomaly_detection,
    },
    {
        .id = "thread_count",
        .title = "Use fewer threads",
        .findings = {"thread_oversubscription"},
        .caution = "The thread count suits this machine.",
        .propose = propose_thread_count,
    },
    {
        .id = "forced_gc",
        .title = "Stop forcing garbage collection",
        .findings = {"gc_pauses"},
        .caution = "If the garbage collection was there to free memory, watch the peak over a longer run.",
        .propose = propose_forced_gc,
    },
    {
        .id = "empty_cache",
        .title = "Stop emptying the allocator's cache",
        .findings = {"empty_cache_in_loop"},
        .caution = "More GPU memory stays reserved when the cache is not emptied.",
        .propose = propose_empty_cache,
    },
    {
        .id = "optimizer_kernels",
        .title = "Update all parameters at once",
        .findings = {"slow_optimizer"},
        .propose = propose_optimizer,
    },
    {
        .id = "ddp_unused_parameters",
        .title = "Stop DDP's search for unused parameters",
        .findings = {"ddp_unused_parameter_search"},
        .caution = "DDP now raises an error if a later step leaves a parameter unused.",
        .propose = propose_unused_parameters,
    },
    {0},
};
