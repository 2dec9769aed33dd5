/* Rules about what the training loop does besides training. */
#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "findings/steps/real_work.h"

static double total(const sc_case *c, sc_tally tally) {
    return c->evidence->ranks.items[0].tally[tally];
}

static void blame_phase(const sc_case *c, sc_finding *f, sc_phase phase, sc_span_kind kind) {
    sc_finding_claim(c, f, phase, sc_case_own_share(c, phase));
    sc_finding_blame_calls(c, f, phase, kind);
}

static bool check_checkpoint(const sc_case *c, sc_finding *f) {
    double share = sc_case_own_share(c, SC_PHASE_CHECKPOINT);
    sc_frequency saves = sc_case_frequency(c, SC_TALLY_SAVES);
    if (share < 0.02 && !(saves.per_step >= 0.5))
        return false;
    blame_phase(c, f, SC_PHASE_CHECKPOINT, SC_SPAN_SAVE);
    sc_finding_number(f, "save_calls_per_step", saves.per_step);
    sc_finding_number(f, "save_share", share);
    double each_s = share * saves.seconds / fmax(1, saves.count);
    double steps_for_one_percent = ceil(100 * each_s * c->evidence->steps_per_s / fmax(1 - share, 0.01));
    sc_finding_number(f, "suggested_steps_between_saves", steps_for_one_percent);
    f->title = "Saving checkpoints slows training down";
    f->evidence = sc_format(c->arena, "Saving takes %s.", sc_finding_say_each(c, f, SC_TALLY_SAVES, share, each_s));
    f->suggestion =
        c->evidence->is_outside
            ? "Save less often, or in the background."
            : sc_format(c->arena, "Save every %s steps or more, which costs 1%%, or save in the background.",
                        sc_say_number(c->arena, steps_for_one_percent));
    return true;
}

static bool check_logging(const sc_case *c, sc_finding *f) {
    double share = sc_case_own_share(c, SC_PHASE_LOGGING),
           lines = sc_evidence_per_step(c->evidence, SC_TALLY_LOG_LINES);
    if (share < 0.02 && !(lines >= 0.99))
        return false;
    blame_phase(c, f, SC_PHASE_LOGGING, SC_SPAN_LOG);
    sc_finding_number(f, "log_lines_per_step", lines);
    sc_finding_number(f, "log_write_share", share);
    f->title = share < 0.02 ? "Something is logged on every step" : "Logging slows training down";
    f->evidence = sc_format(c->arena, "Formatting and writing logs takes %s, %s.", sc_case_say_share(c, share),
                            sc_finding_say_rate(c, f, lines > 0 ? SC_TALLY_LOG_LINES : SC_TALLY_LOG_CALLS));
    f->suggestion = "Log every 50 or 100 steps, and log numbers rather than whole tensors.";
    return true;
}

static bool check_evaluation(const sc_case *c, sc_finding *f) {
    double share = sc_case_own_share(c, SC_PHASE_EVALUATION);
    sc_frequency passes = sc_case_frequency(c, SC_TALLY_EVALUATIONS);
    if (share < 0.10)
        return false;
    blame_phase(c, f, SC_PHASE_EVALUATION, SC_SPAN_EVALUATION);
    sc_finding_number(f, "evaluation_share", share);
    sc_finding_number(f, "evaluations", passes.count);
    f->title = "Evaluation slows training down";
    double each_s = share * passes.seconds / fmax(1, passes.count);
    f->evidence =
        sc_format(c->arena, "Evaluating takes %s.", sc_finding_say_each(c, f, SC_TALLY_EVALUATIONS, share, each_s));
    f->suggestion = "Evaluate less often, or on a fixed part of the held-out set until the end.";
    return true;
}

static double longest_span_s(const sc_case *c, sc_span_kind kind) {
    int64_t longest_ns = 0;
    SC_EACH (span, &c->lead->spans)
        if (span->kind == kind && span->end_ns > c->evidence->window_start_ns && span->duration_ns > longest_ns)
            longest_ns = span->duration_ns;
    SC_EACH (calls, &c->lead->folded_calls)
        if (calls->kind == kind && calls->longest_ns > (double)longest_ns)
            longest_ns = (int64_t)calls->longest_ns;
    return sc_seconds(longest_ns);
}

static bool check_gc(const sc_case *c, sc_finding *f) {
    double seconds = c->evidence->seconds, collections = total(c, SC_TALLY_FORCED_COLLECTIONS);
    sc_costs forced = sc_costs_of_spans(c->evidence, SC_SPAN_FORCED_GC);
    double forced_share = forced.running_s / seconds, longest_s = longest_span_s(c, SC_SPAN_GC);
    double automatic_share = fmax(0, c->seen_share[SC_PHASE_GC] - forced_share -
                                         sc_costs_of_spans(c->evidence, SC_SPAN_EMPTY_CACHE).running_s / seconds);
    bool is_forced = forced_share >= 0.01 && forced_share >= automatic_share;
    /* One full collection is due soon after start-up in most programs, and then not for a long time. */
    if (!is_forced && automatic_share - longest_s / seconds < 0.03)
        return false;
    sc_finding_claim(c, f, SC_PHASE_GC, is_forced ? forced_share : automatic_share + forced_share);
    sc_costs costs = is_forced ? forced : sc_case_costs_in_phase(c, SC_PHASE_GC);
    sc_finding_blame(c, f, &costs, f->score);
    sc_json_add_bool(f->numbers, "forced", is_forced);
    f->facts.is_forced_collection = is_forced;
    sc_finding_number(f, "gc_share", f->score);
    sc_finding_number(f, "forced_collections_per_step", collections / c->evidence->counted_steps);
    if (is_forced) {
        f->title = "The loop forces garbage collections";
        f->evidence = sc_format(
            c->arena, "`gc.collect()` takes %s.",
            sc_finding_say_each(c, f, SC_TALLY_FORCED_COLLECTIONS, f->score, forced.running_s / fmax(1, collections)));
        f->suggestion = "Remove the call. Tensors are freed as soon as nothing refers to them.";
    } else {
        f->title = "Python's garbage collector keeps pausing the loop";
        f->evidence = sc_format(c->arena, "Automatic garbage collections take %s; the longest took %s.",
                                sc_case_say_share(c, f->score), sc_say_seconds(c->arena, longest_s));
        f->suggestion = "Make fewer long-lived Python objects at this line, or call `gc.freeze()` and "
                        "`gc.set_threshold(50_000)` before the loop.";
    }
    return true;
}

static bool check_empty_cache(const sc_case *c, sc_finding *f) {
    double calls = total(c, SC_TALLY_EMPTY_CACHES), per_step = calls / c->evidence->counted_steps;
    sc_costs costs = sc_costs_of_spans(c->evidence, SC_SPAN_EMPTY_CACHE);
    double share = costs.running_s / c->evidence->seconds;
    if (share < 0.01 && (per_step < 0.1 || calls < 2))
        return false;
    sc_finding_claim(c, f, SC_PHASE_GC, share);
    sc_finding_blame(c, f, &costs, f->score);
    f->tells_host = true;
    if (f->score < 0.01)
        sc_finding_prior(f, 0.1,
                         "On a GPU, the next step no longer has to allocate its memory again. Nothing on the CPU.");
    sc_finding_number(f, "calls_per_step", per_step);
    sc_finding_number(f, "empty_cache_share", share);
    f->title = "The loop empties the GPU's memory cache";
    f->evidence = sc_format(
        c->arena, "`empty_cache()` is called %s. The calls take %s, not counting the cost of allocating again.",
        sc_finding_say_rate(c, f, SC_TALLY_EMPTY_CACHES), sc_case_say_share(c, share));
    f->suggestion = "Remove the call. PyTorch frees its cache by itself before it runs out of memory.";
    return true;
}

static bool records_traceback(const sc_process *process, const sc_sample *sample, const void *unused) {
    (void)unused;
    return sc_stack_is_in(process, sample->record.frame, "traceback.py") && sample->record.phase != SC_PHASE_LOGGING;
}

static bool check_debug_mode(const sc_case *c, sc_finding *f) {
    if (c->facts->anomaly.seen) {
        sc_finding_claim_samples(c, f, records_traceback, NULL);
        sc_finding_blame_fact(c, f, &c->facts->anomaly);
        sc_json_add_string(f->numbers, "mode", "anomaly_detection");
        f->facts.is_anomaly_detection = true;
        f->title = "Anomaly detection is on";
        f->suggestion = "Switch it off, except while you hunt a NaN.";
        f->expected_effect = "The checks are not counted in that, so the gain can be larger.";
        f->evidence = sc_format(
            c->arena,
            "Recording a traceback for every operator takes %s, not counting the check of each gradient for NaN.",
            sc_case_say_share(c, f->score));
        if (f->score < 0.01) {
            f->evidence = "Autograd records a traceback for every operator, and checks each gradient for NaN.";
            sc_finding_prior(f, 0.5, "From a few percent to several times, depending on how small the operators are.");
        }
        return true;
    }
    const sc_environment_fact *environment = &c->facts->environment;
    bool blocking = sc_equal(c->evidence->device, "cuda") && sc_equal(environment->cuda_launch_blocking, "1");
    bool detailed = c->evidence->ranks.count > 1 && sc_equal(environment->torch_distributed_debug, "DETAIL");
    if (!blocking && !detailed)
        return false;
    const char *variable = blocking ? "CUDA_LAUNCH_BLOCKING" : "TORCH_DISTRIBUTED_DEBUG";
    sc_finding_prior(f, 0.5, "Often tens of percent.");
    sc_json_add_string(f->numbers, "mode", variable);
    f->title = "A debugging switch is on";
    f->evidence = blocking ? "CUDA_LAUNCH_BLOCKING=1 makes the CPU wait for every kernel."
                           : "TORCH_DISTRIBUTED_DEBUG=DETAIL adds a consistency check to every collective.";
    f->suggestion = sc_format(c->arena, "Unset %s.", variable);
    return true;
}

static bool check_threads(const sc_case *c, sc_finding *f) {
    static const sc_phase computing[] = {SC_PHASE_FORWARD, SC_PHASE_BACKWARD, SC_PHASE_OPTIMIZER};
    bool on_cpu = !sc_evidence_on_accelerator(c->evidence);
    double threads = (double)c->facts->torch.num_threads, queued = c->lead->run_queue_share;
    double workers = c->loader ? c->loader->num_workers : 0;
    bool too_many_threads = threads > 1.25 * ceil(c->cores),
         too_many_workers = workers > 1.5 * c->cores && queued >= 0.25;
    if (!too_many_threads && !too_many_workers)
        return false;
    /* The trainer loses the time in which it stands in the run queue, or sleeps until a thread that does has finished.
     */
    for (size_t i = 0; i < SC_COUNT(computing); i++) {
        sc_costs costs = sc_case_costs_in_phase(c, computing[i]);
        double lost_s = queued * costs.running_s + (on_cpu && too_many_threads ? costs.waiting_s : 0);
        sc_finding_claim_hosts(c, f, computing[i], lost_s / c->evidence->seconds);
    }
    int suggested = (int)fmax(1, floor(c->cores));
    const char *what = too_many_threads ? "intra-op threads" : "DataLoader workers";
    f->title = too_many_threads ? "There are more threads than cores" : "There are more busy workers than cores";
    f->evidence =
        sc_format(c->arena, "%.0f %s share %s cores%s, and the training thread is stalled inside the model for %s.",
                  too_many_threads ? threads : workers, what, sc_say_number(c->arena, c->cores),
                  c->evidence->ranks.count > 1 ? " in each rank" : "", sc_case_say_share(c, f->score));
    if (f->score < 0.05)
        sc_finding_prior(f, on_cpu ? 0.2 : 0.02,
                         "Little was lost in the measured steps, but more is lost with any other load.");
    sc_finding_blame_fact(c, f, too_many_threads ? &c->facts->threads : &c->loader->noted);
    sc_finding_number(f, "threads", threads);
    sc_finding_number(f, "num_workers", workers);
    sc_finding_number(f, "cores", c->cores);
    sc_finding_number(f, too_many_threads ? "suggested_threads" : "suggested_workers",
                      too_many_threads ? suggested : fmax(1, suggested - 1));
    f->facts.loader.workers = (int)workers;
    f->facts.suggested_threads = too_many_threads ? (int)suggested : 0;
    f->suggestion = !too_many_threads ? sc_format(c->arena, "Give the DataLoader `num_workers=%d`.",
                                                  suggested > 1 ? suggested - 1 : 1)
                    : f->where.count  ? sc_format(c->arena, "Write `torch.set_num_threads(%d)`.", suggested)
                                      : sc_format(c->arena, "Run with OMP_NUM_THREADS=%d.", suggested);
    return true;
}

static bool check_slow_optimizer(const sc_case *c, sc_finding *f) {
    const sc_optimizer_fact *chosen = NULL;
    SC_EACH (optimizer, &c->facts->optimizers) {
        bool lacks_foreach = optimizer->foreach == SC_SWITCH_OFF ||
                             (optimizer->foreach == SC_SWITCH_DEFAULT && !sc_equal(c->evidence->device, "cuda"));
        bool can_improve = optimizer->fused == SC_SWITCH_ABSENT ? lacks_foreach : optimizer->fused != SC_SWITCH_ON;
        if (can_improve && (!chosen || optimizer->tensors > chosen->tensors))
            chosen = optimizer;
    }
    double share = sc_case_real_share(c, c->share, SC_PHASE_OPTIMIZER) - c->claimed[SC_PHASE_OPTIMIZER];
    if (!chosen || share < 0.30)
        return false;
    const char *name = chosen->name, *suggested = chosen->fused == SC_SWITCH_ABSENT ? "foreach" : "fused";
    sc_finding_claim(c, f, SC_PHASE_OPTIMIZER, share);
    sc_finding_blame_fact(c, f, &chosen->noted);
    sc_json_add_string(f->numbers, "optimizer", name);
    sc_json_add_string(f->numbers, "suggested", suggested);
    f->facts.optimizer.is_adamw = sc_equal(name, "AdamW");
    f->facts.optimizer.suggests_fused = chosen->fused != SC_SWITCH_ABSENT;
    sc_finding_number(f, "optimizer_share", share);
    sc_finding_number(f, "tensors", (double)chosen->tensors);
    f->title = "The optimizer step is a large part of each step";
    f->evidence = sc_format(c->arena, "%s takes %s for %lld tensors, without its %s implementation.", name,
                            sc_case_say_share(c, share), (long long)chosen->tensors, suggested);
    f->suggestion = sc_format(c->arena, "Give the optimizer `%s=True`.", suggested);
    bool is_lightnings = sc_stack_is_in(c->lead, chosen->noted.frame, "lightning") ||
                         sc_stack_is_in(c->lead, chosen->noted.frame, "pytorch_lightning");
    if (is_lightnings && f->facts.optimizer.suggests_fused && c->facts->autocasts.count)
        f->suggestion =
            sc_format(c->arena, "%s In mixed precision, Lightning refuses that together with `gradient_clip_val`.",
                      f->suggestion);
    f->expected_effect = "The update still has to be made, so expect to save a part of it.";
    return true;
}

const sc_rule sc_loop_rules[] = {
    {"checkpoint_in_hot_loop", SC_HAS_HOOKS, check_checkpoint, "io", SC_RISK_NONE,
     "Training is unchanged, but a crash loses more steps.", .from_outside = true,
     .trigger =
         "Saving checkpoints takes 2% of the time or more, or takes 1% and happens on at least every second step.",
     .fix = "Save less often, or in the background."},
    {"logging_in_hot_loop", SC_HAS_HOOKS, check_logging, "io", SC_RISK_NONE,
     "Training is unchanged; the curves have fewer points.", .from_outside = true,
     .trigger = "Logging takes 2% of the time or more, or takes 1% and writes a line on every step.",
     .fix = "Log less often, and log numbers rather than whole tensors."},
    {"evaluation_in_hot_loop", SC_HAS_TORCH, check_evaluation, "loop", SC_RISK_LOW,
     "Early stopping and schedulers that follow a metric react later.", .from_outside = true,
     .trigger = "Evaluation takes 10% of the time or more.", .fix = "Evaluate less often, or on a subset of the data."},
    {"gc_pauses", SC_HAS_HOOKS, check_gc, "loop", SC_RISK_LOW,
     "Tensors held by reference cycles are freed later, so peak memory may rise.", .from_outside = true,
     .trigger = "Calls of `gc.collect()` take 1% of the time or more. Or automatic garbage collections take 3%, not "
                "counting the longest one.",
     .fix = "Remove the call. For automatic garbage collections, call `gc.freeze()` and raise the threshold."},
    {"empty_cache_in_loop", SC_HAS_TORCH, check_empty_cache, "loop memory", SC_RISK_LOW,
     "Reserved memory stays higher, which matters to other processes on the GPU.",
     .trigger = "`empty_cache()` takes 1% of the time or more. It is general advice if the calls take less, but happen "
                "on at least every tenth step.",
     .fix = "Remove the call."},
    {"debug_mode_on", SC_HAS_TORCH, check_debug_mode, "loop", SC_RISK_NONE,
     "The numbers stay the same; an error is reported with less detail.", .from_outside = true,
     .trigger = "Autograd's anomaly detection is on; the score counts only the tracebacks that it records. "
                "`CUDA_LAUNCH_BLOCKING=1` and `TORCH_DISTRIBUTED_DEBUG=DETAIL` are reported as general advice, but not "
                "by `attach`.",
     .fix = "Turn the setting off."},
    {"thread_oversubscription", SC_HAS_TORCH, check_threads, "cpu", SC_RISK_LOW,
     "Sums are added in another order, which changes rounding.", .explains = "python_batch_loop padding_waste",
     .trigger = "PyTorch has over 25% more intra-op threads than the rank has cores to use. Or there are over 50% more "
                "DataLoader workers than cores, and the training process has to queue for a core. It is general advice "
                "if under 5% of the time is lost.",
     .fix = "Use as many threads as there are cores, or fewer workers."},
    {"slow_optimizer", SC_HAS_TORCH, check_slow_optimizer, "compute", SC_RISK_LOW,
     "Rounding changes slightly, and `foreach` needs room for a second copy of the parameters.",
     .trigger = "The optimizer step takes 30% of the time or more, not counting its hooks, and the optimizer has a "
                "`fused` or `foreach` implementation that is not in use.",
     .fix = "Pass `fused=True`, or else `foreach=True`."},
    {0},
};
