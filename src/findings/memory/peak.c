/* What fills the peak, and the ranking of the whole Memory family. */
#include "findings/memory/peak.h"

#include <math.h>

#include "base/text.h"
#include "findings/memory/rule.h"

enum { MOST_PLACES = 5, MIB = 1 << 20, PASSES_WITHOUT_BACKWARD = 8 };
static const double smallest_line_part = 0.05, large_share = 0.25;
static const double smallest_stranded_bytes = 256 * MIB, smallest_imbalance = 1.2, smallest_imbalance_bytes = 16 * MIB;

void sc_memory_blame(const sc_memory_case *c, sc_finding *finding, const sc_memory_lines *lines, sc_memory_part part) {
    double largest = 0;
    SC_EACH (line, lines) {
        if (part != SC_MEMORY_PART_COUNT && line->part != SC_MEMORY_PART_COUNT && line->part != part)
            continue;
        largest = fmax(largest, line->bytes);
        if (finding->where.count < MOST_PLACES && line->bytes >= smallest_line_part * largest)
            *SC_PUSH(c->arena, &finding->where) = line->place;
    }
}

static const char *say_of_peak(const sc_memory_case *c, double bytes) {
    return sc_format(c->arena, "%s, %s of the %s peak", sc_say_bytes(c->arena, bytes),
                     sc_say_share(c->arena, bytes / c->peak), sc_say_bytes(c->arena, c->peak));
}

static bool has_unused_graphs(const sc_memory_case *c) {
    const sc_memory_evaluation *seen = &c->rank->evaluation;
    bool died_in_it = c->run->ran_out && seen->was_trained;
    return seen->passes && (seen->proven || died_in_it || seen->passes >= PASSES_WITHOUT_BACKWARD);
}

static bool check_grad_in_evaluation(const sc_memory_case *c, sc_finding *finding) {
    const sc_memory_evaluation *seen = &c->rank->evaluation;
    if (!has_unused_graphs(c))
        return false;
    finding->title = "Evaluation builds graphs that are never used";
    finding->score = (c->run->ran_out && !seen->proven ? c->peak : seen->bytes) / c->peak;
    finding->evidence =
        sc_format(c->arena, "`%s` ran in eval mode with gradients on, and no backward pass followed. One pass kept %s.",
                  seen->module, say_of_peak(c, fmax(0, seen->bytes)));
    sc_json_add_number(finding->numbers, "kept_mib", seen->bytes / MIB);
    sc_json_add_int(finding->numbers, "passes", seen->passes);
    finding->where = seen->where;
    finding->suggestion = "Run the evaluation under `torch.no_grad()`; `model.eval()` does not switch gradients off.";
    finding->expected_effect = "Each layer's output is freed as soon as the next has run.";
    return true;
}

static bool check_activation_memory(const sc_memory_case *c, sc_finding *finding) {
    /* By the peak, the backward pass has usually freed some. Without a step, the peak is all there is to go by. */
    double bytes = c->rank->indicators[SC_LARGEST_FORWARD_INCREASE];
    if (isnan(bytes) || (c->run->ran_out && !has_unused_graphs(c)))
        bytes = fmax(bytes, c->rank->parts[SC_MEMORY_ACTIVATIONS]);
    else if (c->rank->parts_are_exact) /* accumulated gradients are in the increase too */
        bytes = fmin(bytes, c->rank->parts[SC_MEMORY_ACTIVATIONS] + c->rank->parts[SC_MEMORY_TEMPORARIES]);
    if (!(bytes >= large_share * c->peak))
        return false;
    finding->title = "Activations fill much of the peak";
    finding->score = bytes / c->peak;
    finding->evidence = sc_format(c->arena, "The forward pass keeps %s, for the backward pass.", say_of_peak(c, bytes));
    sc_json_add_number(finding->numbers, "activations_mib", bytes / MIB);
    sc_memory_blame(c, finding, &c->rank->peak_lines, SC_MEMORY_ACTIVATIONS);
    finding->suggestion = "Use smaller batches and accumulate their gradients, or recompute the largest blocks with "
                          "`torch.utils.checkpoint`. A leaner optimizer does nothing for this part.";
    finding->expected_effect = sc_format(c->arena, "Half the batch saves about %s.", sc_say_bytes(c->arena, bytes / 2));
    return true;
}

static bool check_optimizer_state(const sc_memory_case *c, sc_finding *finding) {
    const sc_memory_rank *rank = c->rank;
    double bytes = rank->parts[SC_MEMORY_OPTIMIZER_STATE], parameters = rank->parts[SC_MEMORY_PARAMETERS];
    if (!(bytes >= large_share * c->peak))
        return false;
    finding->title = "Optimizer state fills much of the peak";
    finding->score = bytes / c->peak;
    finding->evidence =
        sc_format(c->arena, "%s keeps %s, for %s of parameters.", rank->optimizer ? rank->optimizer : "The optimizer",
                  say_of_peak(c, bytes), sc_say_bytes(c->arena, parameters));
    sc_json_add_number(finding->numbers, "optimizer_state_mib", bytes / MIB);
    sc_json_add_number(finding->numbers, "parameters_mib", parameters / MIB);
    finding->where = rank->optimizer_at;
    finding->suggestion =
        sc_format(c->arena,
                  "%s an optimizer with less state (8-bit Adam, Adafactor), or train fewer parameters. A smaller batch "
                  "does nothing for this part.",
                  c->run->ranks.count > 1 ? "Shard it with `ZeroRedundancyOptimizer` or FSDP, use" : "Use");
    finding->expected_effect = sc_format(c->arena, "Up to %s less.", sc_say_bytes(c->arena, bytes));
    return true;
}

/* A cache as large as the peak is an allocator doing its job. Only what is reserved beyond the peak was never usable.
 */
static bool check_fragmentation(const sc_memory_case *c, sc_finding *finding) {
    double reserved = c->rank->latest.reserved;
    SC_EACH (step, &c->rank->steps)
        for (sc_memory_boundary boundary = 0; boundary < SC_AFTER_COUNT; boundary++)
            reserved = fmax(reserved, step->after[boundary].reserved);
    double stranded = reserved - c->peak;
    bool has_caching_allocator = c->run->on_accelerator && !sc_equal(c->run->device, "mps");
    if (!has_caching_allocator || !(stranded >= fmax(smallest_stranded_bytes, large_share * reserved)))
        return false;
    finding->title = "The allocator reserves far more than is ever used";
    finding->score = stranded / reserved;
    finding->evidence = sc_format(c->arena,
                                  "%s is reserved, but at most %s was allocated at once. It is cached, in "
                                  "pieces that later requests did not fit.",
                                  sc_say_bytes(c->arena, reserved), sc_say_bytes(c->arena, c->peak));
    sc_json_add_number(finding->numbers, "reserved_mib", reserved / MIB);
    sc_json_add_number(finding->numbers, "unused_mib", stranded / MIB);
    finding->suggestion =
        sc_equal(c->run->device, "cuda") && !c->run->has_expandable_segments
            ? "Set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`, or pad batches to a few shapes."
            : "Pad batches to a few shapes, and run the largest first.";
    finding->expected_effect = sc_format(c->arena, "Up to %s less is reserved.", sc_say_bytes(c->arena, stranded));
    return true;
}

static int ascending(const void *a, const void *b) {
    return SC_ORDER(*(const double *)a, *(const double *)b);
}

static bool check_rank_memory_imbalance(const sc_memory_case *c, sc_finding *finding) {
    sc_doubles peaks = {0};
    SC_EACH (other, &c->run->ranks)
        if (other != c->rank && other->indicators[SC_MAXIMUM_PEAK] > 0)
            *SC_PUSH(c->arena, &peaks) = other->indicators[SC_MAXIMUM_PEAK];
    SC_SORT(&peaks, ascending);
    double usual = peaks.count ? peaks.items[peaks.count / 2] : NAN;
    if (!(c->peak >= smallest_imbalance * usual && c->peak - usual >= smallest_imbalance_bytes))
        return false;
    finding->title = "One rank needs more memory than the others";
    finding->score = (c->peak - usual) / c->peak;
    finding->evidence = sc_format(c->arena, "Its peak is %s, against %s for a typical other rank.",
                                  sc_say_bytes(c->arena, c->peak), sc_say_bytes(c->arena, usual));
    sc_json_add_number(finding->numbers, "peak_mib", c->peak / MIB);
    sc_json_add_number(finding->numbers, "other_ranks_peak_mib", usual / MIB);
    sc_memory_blame(c, finding, &c->rank->excess_lines, SC_MEMORY_PART_COUNT);
    finding->suggestion = "Move what only this rank keeps (an average of the weights, evaluation, gathered outputs, a "
                          "loaded checkpoint) off its device, or share it out; balance batches by their tokens.";
    finding->expected_effect =
        sc_format(c->arena, "The job needs up to %s less on each device.", sc_say_bytes(c->arena, c->peak - usual));
    return true;
}

static const sc_memory_rule peak_rules[] = {
    {"grad_in_evaluation", SC_RISK_NONE, "The outputs are the same.", check_grad_in_evaluation},
    {"activation_memory", SC_RISK_MEDIUM, "Smaller batches change BatchNorm's statistics, and recomputing takes time.",
     check_activation_memory},
    {"optimizer_state", SC_RISK_HIGH, "Another optimizer trains differently; sharding does not.",
     check_optimizer_state},
    {"fragmentation", SC_RISK_LOW, "Expandable segments are not available everywhere; padding must be masked.",
     check_fragmentation},
    {"rank_memory_imbalance", SC_RISK_LOW, "Batches that are dealt out anew change the order of samples.",
     check_rank_memory_imbalance},
    {0},
};

static bool check_rank(const sc_memory_profile *run, const sc_memory_rank *rank, const sc_memory_rule *rule,
                       sc_finding *finding) {
    sc_memory_case c = {run->arena, run, rank, rank->indicators[SC_MAXIMUM_PEAK]};
    *finding = (sc_finding){.id = rule->id,
                            .score_is_of_memory = true,
                            .numbers = sc_json_new(run->arena),
                            .risk = rule->risk,
                            .risk_note = rule->risk_note};
    if (!(c.peak > 0) || !rule->check(&c, finding))
        return false;
    finding->score = fmax(0, fmin(1, finding->score));
    *SC_PUSH(run->arena, &finding->tags) = "memory";
    sc_json_add_int(finding->numbers, "rank", rank->rank);
    if (run->ranks.count > 1)
        finding->evidence = sc_format(run->arena, "Rank %d: %s", rank->rank, finding->evidence);
    return true;
}

static void check_family(const sc_memory_profile *run, const sc_memory_rule *rules, sc_findings *findings) {
    size_t first = findings->count;
    for (const sc_memory_rule *rule = rules; rule->id; rule++) {
        sc_finding worst = {0}, found;
        SC_EACH (rank, &run->ranks)
            if (check_rank(run, rank, rule, &found) && (!worst.id || found.score > worst.score))
                worst = found;
        if (!worst.id)
            continue;
        sc_finding *slot = SC_PUSH(run->arena, findings);
        for (; slot > findings->items + first && slot[-1].score < worst.score; slot--)
            *slot = slot[-1];
        *slot = worst;
    }
}

sc_memory_diagnosis sc_memory_diagnose(const sc_memory_profile *run) {
    sc_memory_diagnosis diagnosis = {0};
    check_family(run, sc_memory_growth_rules, &diagnosis.findings);
    diagnosis.grows = diagnosis.findings.count;
    check_family(run, peak_rules, &diagnosis.findings);
    SC_EACH (rank, &run->ranks)
        diagnosis.growth_was_checked |= sc_memory_can_show_growth(run, rank);
    if (run->ranks.count && !diagnosis.growth_was_checked)
        *SC_PUSH(run->arena, &diagnosis.limits) =
            "Not checked, because there were too few steps: retained_graph, memory_leak, worker_memory_growth.";
    else if (run->ranks.count && !run->ran_out)
        *SC_PUSH(run->arena, &diagnosis.limits) =
            "Validation, a checkpoint or a larger batch after these steps may need more; --steps looks further.";
    return diagnosis;
}
