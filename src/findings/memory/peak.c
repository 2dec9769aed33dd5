/* What fills the peak. */
#include <math.h>

#include "base/text.h"
#include "findings/memory/activations.h"
#include "findings/memory/blame.h"
#include "findings/steps/blame.h"

enum { MIB = 1 << 20, PASSES_WITHOUT_BACKWARD = 8, MOST_UNUSED_HOLDERS = 5 };
static const double large_share = 0.25, notable_share = 0.10, smallest_notable_bytes = 4 * MIB;
static const double smallest_stranded_bytes = 256 * MIB, smallest_imbalance = 1.2, smallest_imbalance_bytes = 16 * MIB;

static const char *say_of_peak(const sc_case *c, double bytes) {
    return sc_format(c->arena, "%s, %s of the %s peak", sc_say_bytes(c->arena, bytes),
                     sc_say_share(c->arena, bytes / sc_case_peak(c)), sc_say_bytes(c->arena, sc_case_peak(c)));
}

static bool is_notable(const sc_case *c, double bytes) {
    return bytes >= fmax(smallest_notable_bytes, notable_share * sc_case_peak(c));
}

static bool has_unused_graphs(const sc_case *c) {
    const sc_memory_evaluation *seen = &sc_case_memory(c)->evaluation;
    bool died_in_it = c->memory->ran_out && seen->was_trained;
    return seen->passes && (seen->proven || died_in_it || seen->passes >= PASSES_WITHOUT_BACKWARD);
}

static bool check_grad_in_evaluation(const sc_case *c, sc_finding *f) {
    const sc_memory_evaluation *seen = &sc_case_memory(c)->evaluation;
    if (!has_unused_graphs(c))
        return false;
    const sc_memory_evaluation_peak *whole = &sc_case_memory(c)->evaluation_peak;
    bool fills_peak = whole->makes_peak && whole->has_gradients && whole->bytes > seen->bytes;
    double bytes = fills_peak ? whole->bytes : seen->bytes;
    f->title = "Evaluation builds graphs that are never used";
    f->evidence =
        sc_format(c->arena, "`%s` ran in eval mode with gradients on, and no backward pass followed. %s kept %s.",
                  seen->module, fills_peak ? "The evaluation" : "One pass", say_of_peak(c, fmax(0, bytes)));
    sc_json_add_number(f->numbers, "kept_mib", seen->bytes / MIB);
    sc_json_add_int(f->numbers, "passes", seen->passes);
    f->where = seen->where;
    f->facts.memory.evaluation = seen->calls.count ? seen->calls : seen->where;
    f->suggestion = "Run the evaluation under `torch.no_grad()`; `model.eval()` does not switch gradients off.";
    f->expected_effect = "Each layer's output is freed as soon as the next has run.";
    return sc_memory_claim(c, f, (c->memory->ran_out && !seen->proven ? sc_case_peak(c) : bytes) / sc_case_peak(c));
}

/* Where a framework evaluates, its settings stand for a loader that it built, and `fit()` is only context. */
static void blame_evaluation(const sc_case *c, sc_finding *f, bool batch_matters) {
    const sc_memory_rank *rank = sc_case_memory(c);
    const sc_memory_evaluation_peak *seen = &rank->evaluation_peak;
    if (!rank->process)
        return;
    sc_case own = {c->arena, .evidence = c->evidence, .lead = rank->process, .facts = &rank->process->facts};
    if (seen->loader && batch_matters)
        sc_finding_blame_fact(&own, f, &seen->loader->noted);
    sc_finding_blame_fact(&own, f, &(sc_fact){.seen = true, .frame = seen->frame});
    if (rank->parts_are_exact)
        sc_memory_blame(f, &rank->peak_lines, SC_MEMORY_EVALUATION);
}

static bool check_evaluation_peak(const sc_case *c, sc_finding *f) {
    const sc_memory_evaluation_peak *seen = &sc_case_memory(c)->evaluation_peak;
    double excess = sc_case_peak(c) - seen->other_peak, batch_size = seen->loader ? seen->loader->batch_size : NAN;
    if (!seen->makes_peak || (seen->has_gradients && has_unused_graphs(c)) || !(seen->ran_out || is_notable(c, excess)))
        return false;
    bool gathers = seen->gathered_bytes >= large_share * seen->bytes && seen->gathered_bytes > 0;
    sc_text text = {.arena = c->arena};
    sc_text_format(&text, "Evaluation%s %s. Outside it, the most that was seen is %s.",
                   batch_size > 0 ? sc_format(c->arena, ", in batches of %s,", sc_say_number(c->arena, batch_size))
                                  : "",
                   seen->ran_out ? "was under way when memory ran out"
                                 : sc_format(c->arena, "adds %s", say_of_peak(c, seen->bytes)),
                   sc_say_bytes(c->arena, seen->other_peak));
    if (gathers)
        sc_text_format(&text, " It keeps the outputs of its batches, %s or more.",
                       sc_say_bytes(c->arena, seen->gathered_bytes));
    f->title = seen->ran_out ? "Evaluation needs more memory than training" : "Evaluation sets the memory peak";
    f->evidence = sc_text_string(&text);
    sc_json_add_number(f->numbers, "evaluation_mib", seen->bytes / MIB);
    sc_json_add_number(f->numbers, "gathered_mib", seen->gathered_bytes / MIB);
    sc_json_add_number(f->numbers, "peak_without_evaluation_mib", seen->other_peak / MIB);
    sc_finding_number(f, "batch_size", batch_size);
    blame_evaluation(c, f, !gathers);
    f->suggestion = gathers ? "Reduce each batch's outputs to what the metric needs, such as `argmax` or a sum, before "
                              "keeping them. Hugging Face's Trainer takes `preprocess_logits_for_metrics` for that."
                            : "Evaluate in smaller batches. A smaller training batch does nothing for this peak.";
    f->expected_effect = excess > 0 ? sc_format(c->arena, "The peak falls by up to %s.", sc_say_bytes(c->arena, excess))
                                    : "Evaluation fits where training does.";
    return sc_memory_claim(c, f, seen->ran_out ? 1 : seen->bytes / sc_case_peak(c));
}

static bool check_unused_tensors(const sc_case *c, sc_finding *f) {
    const sc_memory_rank *rank = sc_case_memory(c);
    double bytes = 0;
    sc_strings names = {0};
    SC_EACH (holder, &rank->unused) {
        if (names.count == MOST_UNUSED_HOLDERS)
            break;
        bytes += holder->bytes;
        *SC_PUSH(c->arena, &f->facts.memory.holders) = holder->name;
        *SC_PUSH(c->arena, &names) = sc_format(c->arena, "`%s`", holder->name);
        sc_memory_blame(f, &holder->lines, SC_MEMORY_PART_COUNT);
    }
    if (!is_notable(c, bytes))
        return false;
    const char *holders = sc_strings_join(c->arena, &names, ", ");
    f->title = "Tensors that no step uses stay in memory";
    f->evidence = sc_format(c->arena, "%s %s %s. No operator read or wrote any of it in %lld steps.", holders,
                            names.count > 1 ? "hold" : "holds", say_of_peak(c, bytes), (long long)rank->unused_steps);
    sc_json_add_string(f->numbers, "holder", rank->unused.items[0].name);
    sc_json_add_number(f->numbers, "unused_mib", bytes / MIB);
    sc_json_add_int(f->numbers, "watched_steps", rank->unused_steps);
    f->suggestion =
        sc_format(c->arena, "Free %s before training, with `del`. What is needed later can be loaded then%s.", holders,
                  c->memory->on_accelerator ? ", or kept on the CPU" : "");
    f->expected_effect = sc_format(c->arena, "%s less while training.", sc_say_bytes(c->arena, bytes));
    return sc_memory_claim(c, f, bytes / sc_case_peak(c));
}

static bool check_activation_memory(const sc_case *c, sc_finding *f) {
    /* By the peak, the backward pass has usually freed some. Without a step, the peak is all there is to go by. */
    double bytes = sc_case_memory(c)->indicators[SC_LARGEST_FORWARD_INCREASE];
    if (isnan(bytes) || (c->memory->ran_out && !has_unused_graphs(c)))
        bytes = fmax(bytes, sc_case_memory(c)->parts[SC_MEMORY_ACTIVATIONS]);
    else if (sc_case_memory(c)->parts_are_exact) /* accumulated gradients are in the increase too */
        bytes = fmin(bytes,
                     sc_case_memory(c)->parts[SC_MEMORY_ACTIVATIONS] + sc_case_memory(c)->parts[SC_MEMORY_TEMPORARIES]);
    if (!(bytes >= large_share * sc_case_peak(c)))
        return false;
    f->title = "Activations fill much of the peak";
    f->evidence = sc_format(c->arena, "The forward pass keeps %s, for the backward pass.", say_of_peak(c, bytes));
    sc_json_add_number(f->numbers, "activations_mib", bytes / MIB);
    sc_memory_advise_on_activations(c, f, bytes);
    sc_memory_blame(f, &sc_case_memory(c)->peak_lines, SC_MEMORY_ACTIVATIONS);
    return sc_memory_claim(c, f, bytes / sc_case_peak(c));
}

static bool check_optimizer_state(const sc_case *c, sc_finding *f) {
    const sc_memory_rank *rank = sc_case_memory(c);
    double bytes = rank->parts[SC_MEMORY_OPTIMIZER_STATE], parameters = rank->parts[SC_MEMORY_PARAMETERS];
    if (!(bytes >= large_share * sc_case_peak(c)))
        return false;
    f->title = "Optimizer state fills much of the peak";
    f->evidence =
        sc_format(c->arena, "%s keeps %s, for %s of parameters.", rank->optimizer ? rank->optimizer : "The optimizer",
                  say_of_peak(c, bytes), sc_say_bytes(c->arena, parameters));
    sc_json_add_number(f->numbers, "optimizer_state_mib", bytes / MIB);
    sc_json_add_number(f->numbers, "parameters_mib", parameters / MIB);
    f->where = rank->optimizer_at;
    f->suggestion =
        sc_format(c->arena,
                  "%s an optimizer with less state (8-bit Adam, Adafactor), or train fewer parameters. A smaller batch "
                  "does nothing for this part.",
                  c->memory->ranks.count > 1 ? "Shard it with `ZeroRedundancyOptimizer` or FSDP, use" : "Use");
    f->expected_effect = sc_format(c->arena, "Up to %s less.", sc_say_bytes(c->arena, bytes));
    return sc_memory_claim(c, f, bytes / sc_case_peak(c));
}

/* A cache as large as the peak is an allocator doing its job. Only what is reserved beyond the peak was never usable.
 */
static bool check_fragmentation(const sc_case *c, sc_finding *f) {
    double reserved = sc_case_memory(c)->latest.reserved;
    SC_EACH (step, &sc_case_memory(c)->steps)
        for (sc_memory_boundary boundary = 0; boundary < SC_AFTER_COUNT; boundary++)
            reserved = fmax(reserved, step->after[boundary].reserved);
    double stranded = reserved - sc_case_peak(c);
    bool has_caching_allocator = c->memory->on_accelerator && !sc_equal(c->memory->device, "mps");
    if (!has_caching_allocator || !(stranded >= fmax(smallest_stranded_bytes, large_share * reserved)))
        return false;
    f->title = "The allocator reserves far more than is ever used";
    f->evidence = sc_format(c->arena,
                            "%s is reserved, but at most %s was allocated at once. It is cached, in "
                            "pieces that later requests did not fit.",
                            sc_say_bytes(c->arena, reserved), sc_say_bytes(c->arena, sc_case_peak(c)));
    sc_json_add_number(f->numbers, "reserved_mib", reserved / MIB);
    sc_json_add_number(f->numbers, "unused_mib", stranded / MIB);
    f->suggestion = sc_equal(c->memory->device, "cuda") && !c->memory->has_expandable_segments
                        ? "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or pad batches to a few shapes."
                        : "Pad batches to a few shapes, and run the largest first.";
    f->expected_effect = sc_format(c->arena, "Up to %s less is reserved.", sc_say_bytes(c->arena, stranded));
    return sc_memory_claim(c, f, stranded / reserved);
}

static int ascending(const void *a, const void *b) {
    return SC_ORDER(*(const double *)a, *(const double *)b);
}

static bool check_rank_memory_imbalance(const sc_case *c, sc_finding *f) {
    sc_doubles peaks = {0};
    SC_EACH (other, &c->memory->ranks)
        if (other != sc_case_memory(c) && other->indicators[SC_MAXIMUM_PEAK] > 0)
            *SC_PUSH(c->arena, &peaks) = other->indicators[SC_MAXIMUM_PEAK];
    SC_SORT(&peaks, ascending);
    double usual = peaks.count ? peaks.items[peaks.count / 2] : NAN;
    if (!(sc_case_peak(c) >= smallest_imbalance * usual && sc_case_peak(c) - usual >= smallest_imbalance_bytes))
        return false;
    f->title = "One rank needs more memory than the others";
    f->evidence = sc_format(c->arena, "Its peak is %s, against %s for a typical other rank.",
                            sc_say_bytes(c->arena, sc_case_peak(c)), sc_say_bytes(c->arena, usual));
    sc_json_add_number(f->numbers, "peak_mib", sc_case_peak(c) / MIB);
    sc_json_add_number(f->numbers, "other_ranks_peak_mib", usual / MIB);
    sc_memory_blame(f, &sc_case_memory(c)->excess_lines, SC_MEMORY_PART_COUNT);
    f->suggestion = "Move what only this rank keeps (an average of the weights, evaluation, gathered outputs, a loaded "
                    "checkpoint) off its GPU, or spread it over the ranks; balance batches by their tokens.";
    f->expected_effect = sc_format(c->arena, "The job needs up to %s less on each GPU.",
                                   sc_say_bytes(c->arena, sc_case_peak(c) - usual));
    return sc_memory_claim(c, f, (sc_case_peak(c) - usual) / sc_case_peak(c));
}

const sc_rule sc_peak_rules[] = {
    {"grad_in_evaluation", SC_HAS_MEMORY, check_grad_in_evaluation, "memory", SC_RISK_NONE, "The outputs are the same.",
     .each_rank = true, .trigger = "A module in eval mode builds autograd graphs that no backward pass uses.",
     .fix = "Run the evaluation under `torch.no_grad()`."},
    {"evaluation_peak", SC_HAS_MEMORY, check_evaluation_peak, "memory", SC_RISK_LOW,
     "A mean of batch means changes with the batch size, if the last batch is smaller.", .each_rank = true,
     .trigger = "Evaluation accounts for the top 10% of the peak and at least 4 MiB, or memory runs out during "
                "evaluation. The finding names the line that sets the batch size and the call that starts the "
                "evaluation. Evaluation means a framework's evaluation loop, passes of a trained model in eval mode, "
                "or passes over a DataLoader that never feeds training.",
     .fix = "Evaluate in smaller batches, or keep less of each batch's outputs.",
     .not_reported = "A frozen teacher model, and rollouts."},
    {"unused_tensors", SC_HAS_MEMORY | SC_HAS_TOUCHES, check_unused_tensors, "memory", SC_RISK_LOW,
     "Code that runs after these steps may still need them.", .each_rank = true,
     .trigger = "Tensors that no operator reads or writes make up 10% of the peak or more, and at least 4 MiB.",
     .fix = "Free them before training, with `del`.",
     .not_reported = "A `Dataset`, and a variable that holds any tensor that is in use."},
    {"activation_memory", SC_HAS_MEMORY, check_activation_memory, "memory", SC_RISK_MEDIUM,
     "Smaller batches change BatchNorm's statistics, and recomputing takes time.", .each_rank = true,
     .trigger = "Activations make up 25% of the peak or more.",
     .fix = "Use fused attention, apply activation checkpointing to a block, or accumulate gradients over smaller "
            "batches."},
    {"optimizer_state", SC_HAS_MEMORY, check_optimizer_state, "memory", SC_RISK_HIGH,
     "Another optimizer trains differently; sharding does not.", .each_rank = true,
     .trigger = "Optimizer state makes up 25% of the peak or more.",
     .fix = "Shard the state, or use an optimizer that keeps less of it."},
    {"fragmentation", SC_HAS_MEMORY, check_fragmentation, "memory", SC_RISK_LOW,
     "Expandable segments are not available everywhere; padding must be masked.", .each_rank = true,
     .trigger = "On a GPU with a caching allocator, reserved memory exceeds the allocated peak by at least 256 MiB and "
                "25% of what is reserved.",
     .fix = "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or pad batches to a few shapes."},
    {"rank_memory_imbalance", SC_HAS_MEMORY, check_rank_memory_imbalance, "memory", SC_RISK_LOW,
     "Redistributing batches changes the order of samples.", .each_rank = true,
     .trigger = "One rank's peak is at least 20% and 16 MiB above the median of the other ranks.",
     .fix = "Move what only that rank keeps off its GPU, or spread it over the ranks."},
    {0},
};
