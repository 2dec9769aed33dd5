#include "fix/remedies/remedy.h"

#include "fix/remedies/remedies.h"

const sc_remedy sc_remedies[] = {
    {
        .id = "dataloader_workers",
        .title = "Load data in worker processes",
        .findings = {"dataloader_bound", "storage_bound", "cpu_bound_preprocessing"},
        .caution = "Each worker has its own copy of the dataset, and its own random stream.",
        .propose = sc_remedy_workers,
    },
    {
        .id = "persistent_workers",
        .title = "Keep the workers between epochs",
        .findings = {"worker_restart"},
        .caution = "Persistent workers do not see what is done to the dataset between epochs, such as `set_epoch`.",
        .follows = "dataloader_workers",
        .propose = sc_remedy_persistent_workers,
    },
    {
        .id = "pin_memory",
        .title = "Pin the batches' memory",
        .findings = {"pin_memory_off"},
        .propose = sc_remedy_pin_memory,
    },
    {
        .id = "anomaly_detection",
        .title = "Switch anomaly detection off",
        .findings = {"debug_mode_on"},
        .propose = sc_remedy_anomaly_detection,
    },
    {
        .id = "thread_count",
        .title = "Use fewer threads",
        .findings = {"thread_oversubscription"},
        .caution = "The thread count suits this machine.",
        .propose = sc_remedy_thread_count,
    },
    {
        .id = "forced_gc",
        .title = "Stop forcing garbage collection",
        .findings = {"gc_pauses"},
        .caution = "If the collection was there to free memory, watch the peak over a longer run.",
        .propose = sc_remedy_forced_gc,
    },
    {
        .id = "empty_cache",
        .title = "Stop emptying the allocator's cache",
        .findings = {"empty_cache_in_loop"},
        .caution = "More device memory stays reserved when the cache is not emptied.",
        .propose = sc_remedy_empty_cache,
    },
    {
        .id = "optimizer_kernels",
        .title = "Update all parameters at once",
        .findings = {"slow_optimizer"},
        .propose = sc_remedy_optimizer,
    },
    {
        .id = "ddp_unused_parameters",
        .title = "Stop DDP's search for unused parameters",
        .findings = {"ddp_unused_parameter_search"},
        .caution = "DDP now raises an error if a later step leaves a parameter unused.",
        .propose = sc_remedy_unused_parameters,
    },
    {
        .id = "cudnn_benchmark",
        .title = "Let cuDNN tune its convolutions",
        .findings = {"cudnn_benchmark_off"},
        .caution = "cuDNN tunes again for each new input shape, and may choose differently from run to run.",
        .propose = sc_remedy_cudnn_benchmark,
    },
    {
        .id = "tf32",
        .title = "Multiply matrices in TF32",
        .findings = {"tf32_off"},
        .caution = "TF32 rounds more coarsely: check the final result of a full run.",
        .propose = sc_remedy_tf32,
    },
    {
        .id = "amp",
        .title = "Run the forward pass in mixed precision",
        .findings = {"no_mixed_precision"},
        .caution = "Mixed precision rounds more coarsely: check the final result of a full run.",
        .propose = sc_remedy_autocast,
    },
    {
        .id = "torch_compile",
        .title = "Compile the model",
        .findings = {"no_torch_compile"},
        .caution = "The model is compiled again for evaluation, and for some new input shapes.",
        .propose = sc_remedy_compile,
    },
    {0},
};

const sc_remedy *sc_remedy_for(const char *finding_id) {
    for (const sc_remedy *remedy = sc_remedies; remedy->id; remedy++)
        for (size_t i = 0; i < SC_COUNT(remedy->findings); i++)
            if (sc_equal(remedy->findings[i], finding_id))
                return remedy;
    return NULL;
}

bool sc_remedy_would_change_intent(const char *finding_id) {
    static const char *const ids[] = {
        "small_batch",
        "grad_accumulation_small_micro_batch",
        "checkpoint_in_hot_loop",
        "logging_in_hot_loop",
        "evaluation_in_hot_loop",
        "cpu_with_accelerator_available",
    };
    for (size_t i = 0; i < SC_COUNT(ids); i++)
        if (sc_equal(ids[i], finding_id))
            return true;
    return false;
}

sc_proposal sc_remedy_propose(const sc_remedy *remedy, sc_sources *sources, const sc_finding *finding,
                              const char *device) {
    sc_proposal proposal = {sources->arena, sources, finding, sc_json_freeze(finding->numbers),
                            device ? device : "cpu"};
    if (remedy->caution)
        *SC_PUSH(proposal.arena, &proposal.notes) = remedy->caution;
    sc_rendering unused;
    if (!remedy->propose(&proposal) || sc_change_render(sources, &proposal.change, &unused, &proposal.refusal) != SC_OK)
        proposal.change.count = 0;
    return proposal;
}
