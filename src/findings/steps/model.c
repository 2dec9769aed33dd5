/* Rules about the model's own code, and about torch.compile. */
#include <math.h>

#include "base/text.h"
#include "evidence/stacks/survey.h"
#include "findings/steps/real_work.h"

/* A loop that only shuffles data about is left to hot_line. */
static bool is_in_batch_loop(const sc_process *process, const sc_sample *sample, const void *context) {
    const sc_batch_loop_fact *loop = context;
    if (sample->record.phase != SC_PHASE_FORWARD && sample->record.phase != SC_PHASE_OTHER)
        return false;
    int first = loop->noted.line, last = loop->last_line;
    const char *file = loop->noted.file;
    for (uint32_t at = sample->record.frame; at; at = process->frames.items[at].caller) {
        const sc_frame *frame = &process->frames.items[at];
        if (frame->line >= first && frame->line <= last && sc_equal(frame->function->file, file))
            return sample->record.phase == SC_PHASE_FORWARD || sc_survey_has(process, "graph", file, first, last);
    }
    return false;
}

static bool check_batch_loop(const sc_case *c, sc_finding *f) {
    double rows = 0;
    SC_EACH (loop, &c->facts->batch_loops) {
        sc_finding own = {0};
        sc_finding_claim_samples(c, &own, is_in_batch_loop, loop);
        if (own.score < 0.05 || own.score <= f->score)
            continue;
        memcpy(f->claim, own.claim, sizeof own.claim);
        f->score = own.score;
        f->is_about_time = true;
        f->where.count = 0;
        rows = (double)loop->rows;
        sc_finding_blame_named(c, f, &loop->noted, own.score);
        sc_costs body = {0};
        sc_costs_add_samples(c->arena, &body, c->lead, is_in_batch_loop, loop);
        sc_finding_blame(c, f, &body, own.score);
    }
    if (!rows)
        return false;
    sc_finding_number(f, "rows", rows);
    sc_finding_number(f, "backward_share", c->share[SC_PHASE_BACKWARD]);
    f->title = "The model loops over the batch in Python";
    f->evidence = sc_format(
        c->arena, "A loop over the batch's %.0f rows takes %s. Backward, at %s, repeats each of its operators.", rows,
        sc_case_say_share(c, f->score), sc_say_share(c->arena, c->share[SC_PHASE_BACKWARD]));
    f->suggestion = "Pass the whole batch through at once; modules and most operators take a batch "
                    "dimension, and `torch.vmap` adds one.";
    f->expected_effect = "That is for the forward pass alone: backward gets faster too.";
    return true;
}

static bool check_recompiles(const sc_case *c, sc_finding *f) {
    double count = 0, in_window = 0, seconds = 0;
    const sc_compilation_fact *longest = NULL;
    SC_EACH (compilation, &c->facts->compilations) {
        if (!compilation->guard)
            continue;
        bool inside = compilation->noted.at_ns > c->evidence->window_start_ns &&
                      compilation->noted.at_ns <= c->evidence->window_end_ns;
        count++;
        in_window += inside;
        seconds += compilation->seconds;
        if (!longest || in_window == inside || (inside && compilation->seconds > longest->seconds))
            longest = compilation;
    }
    /* One or two are how dynamo learns which sizes vary. */
    if (!longest || (in_window ? c->share[SC_PHASE_COMPILE] < 0.01 : count < 4))
        return false;
    const char *guard = longest->guard;
    const char *after_id = strstr(guard, ": ");
    guard = after_id && after_id - guard < 12 ? after_id + 2 : guard; /* "0/3: " */
    guard = sc_shorten(c->arena, sc_trim(c->arena, sc_copy_bytes(c->arena, guard, strcspn(guard, "\n#"))), 200);
    sc_finding_claim(c, f, SC_PHASE_COMPILE, c->share[SC_PHASE_COMPILE]);
    sc_finding_blame_named(c, f, &longest->noted, NAN);
    sc_finding_blame_fact(c, f, &longest->noted);
    sc_finding_number(f, "recompiles", count);
    sc_finding_number(f, "recompiles_in_window", in_window);
    sc_finding_number(f, "recompile_seconds", seconds);
    sc_json_add_string(f->numbers, "guard", guard);
    f->title = "torch.compile keeps recompiling";
    f->evidence = sc_format(c->arena,
                            "%.0f recompile%s took %s, %.0f of them in the measured steps, where compiling is %s of "
                            "the time. The guard that failed in `%s`: %s",
                            count, count == 1 ? "" : "s", sc_say_seconds(c->arena, seconds), in_window,
                            sc_say_share(c->arena, c->share[SC_PHASE_COMPILE]), longest->noted.function, guard);
    f->suggestion =
        sc_contains(guard, "size mismatch") || sc_contains(guard, ".size()")
            ? "Compile with `dynamic=True`, or pad inputs to a few fixed shapes (`drop_last=True` removes the short "
              "last batch)."
            : "Pass the value that changes as a tensor, or keep it out of the compiled function.";
    if (count <= 2)
        f->expected_effect = "So few recompiles may be the last ones, and a long run would then not notice them.";
    return true;
}

static bool check_graph_breaks(const sc_case *c, sc_finding *f) {
    sc_strings seen = {0};
    const char *reason = NULL;
    SC_EACH (found, &c->facts->graph_breaks) {
        const char *file = found->noted.file, *why = found->text;
        /* A compiled training step always breaks at backward() and at the optimizer, whose words vary by version. */
        if (!file || sc_contains(why, "Tensor.backward") || sc_contains(why, "graph_break()") ||
            sc_contains(why, "skip function graph_break "))
            continue;
        sc_strings_add_once(c->arena, &seen, sc_format(c->arena, "%s:%d", file, found->noted.line));
        sc_finding_blame_named(c, f, &found->noted, NAN);
        reason = reason ? reason : why;
    }
    if (!reason)
        return false;
    double graphs = sc_evidence_per_step(c->evidence, SC_TALLY_COMPILED_CALLS);
    sc_finding_prior(f, fmin(0.3, 0.1 + 0.02 * (double)seen.count),
                     "Each break stops fusion and returns to Python; many can make a model slower than eager.");
    sc_finding_number(f, "graph_breaks", (double)seen.count);
    sc_finding_number(f, "graphs_per_step", graphs);
    f->title = "Graph breaks split the compiled model";
    f->evidence = sc_format(
        c->arena, "Dynamo breaks the graph at %zu line%s, and a step runs %s graphs. The first reason: %s", seen.count,
        seen.count == 1 ? "" : "s", sc_say_number(c->arena, graphs), sc_shorten(c->arena, reason, 200));
    f->suggestion = "Move `.item()`, prints and branches on tensor values out of the compiled code "
                    "(`torch.where` replaces a branch); `fullgraph=True` keeps it so.";
    return true;
}

static bool check_compile_not_running(const sc_case *c, sc_finding *f) {
    if (!c->facts->compile_calls.count || sc_evidence_per_step(c->evidence, SC_TALLY_COMPILED_CALLS) > 0 ||
        sc_strings_have(&c->facts->unhooked.parts, "calls of compiled graphs"))
        return false;
    size_t compilations = c->facts->compilations.count;
    const sc_compile_call_fact *call = &c->facts->compile_calls.items[c->facts->compile_calls.count - 1];
    bool disabled = call->disabled || sc_equal(c->facts->environment.torchdynamo_disable, "1");
    sc_finding_prior(f, 0.3, "Whatever compiling gains for this model, which it is not getting now.");
    sc_finding_blame_fact(c, f, &call->noted);
    sc_finding_number(f, "compilations", (double)compilations);
    sc_finding_number(f, "graphs_per_step", 0);
    f->title = "The model is compiled, but the compiled model never runs";
    f->evidence = sc_format(c->arena, "`torch.compile` was called, yet no compiled graph ran in %.0f steps.",
                            c->evidence->counted_steps);
    f->suggestion = disabled       ? "Compiling is disabled, by `disable=True` or TORCHDYNAMO_DISABLE=1. Remove that."
                    : compilations ? "Dynamo fell back to eager, or the compiled function is not the one "
                                     "that trains. Run with TORCH_LOGS=recompiles,graph_breaks to see why."
                                   : "Call what it returns, `model = torch.compile(model)`. Only `forward` "
                                     "is compiled, not the model's other methods.";
    return true;
}

static bool check_no_compile(const sc_case *c, sc_finding *f) {
    double compute =
        sc_case_model_share(c, c->share) + (sc_device_was_seen(c->device) ? 0 : c->share[SC_PHASE_HOST_SYNC]);
    if (compute < 0.3 || c->facts->compile_calls.count ||
        sc_evidence_per_step(c->evidence, SC_TALLY_COMPILED_CALLS) > 0)
        return false;
    const char *device = c->evidence->device;
    bool cuda = sc_equal(device, "cuda");
    sc_finding_prior(f,
                     compute * (cuda                      ? 0.15
                                : sc_equal(device, "cpu") ? 0.06
                                                          : 0.03),
                     cuda ? "Often 10 to 40% on a GPU, after a slower start."
                          : "Often little on this device, and the start is slower.");
    sc_finding_blame_fact(c, f, &c->facts->forward.noted);
    sc_finding_note_models(c, f);
    sc_json_add_string(f->numbers, "torch", c->facts->torch.version);
    sc_json_add_string(f->numbers, "device", device);
    sc_finding_number(f, "compute_share", compute);
    f->title = "The model is not compiled";
    f->evidence =
        sc_format(c->arena, "The model takes %s, and `torch.compile` is never called.", sc_case_say_share(c, compute));
    f->suggestion = "Try `model = torch.compile(model)`.";
    return true;
}

const sc_rule sc_model_rules[] = {
    {"python_batch_loop", SC_HAS_STACKS | SC_HAS_SURVEY, check_batch_loop, "compute", SC_RISK_LOW,
     "Rounding changes, and layers that use batch statistics then see the whole batch.", .explains = "padding_waste",
     .trigger = "A Python loop over the rows of a batch-sized tensor, by iterating or by indexing, takes 5% of the "
                "time or more.",
     .fix = "Pass the whole batch through at once."},
    {"recompiles", SC_HAS_TORCH, check_recompiles, "compile", SC_RISK_LOW,
     "A graph for varying shapes can be a little slower than one for a fixed shape.",
     .trigger = "Recompiling takes 1% of the measured steps' time or more, or there were at least four recompiles "
                "before those steps. The finding names the guard that failed.",
     .fix = "Compile with `dynamic=True`, and pass values that change as tensors."},
    {"graph_breaks", SC_HAS_TORCH, check_graph_breaks, "compile", SC_RISK_LOW,
     "`torch.where` computes both branches, so a NaN in the unused one can reach the gradients.",
     .trigger =
         "General advice. Dynamo breaks the graph at a line of your code, other than at `backward()` or the optimizer.",
     .fix = "Move `.item()`, prints and branches on tensor values out of the compiled code."},
    {"compile_not_running", SC_HAS_TORCH, check_compile_not_running, "compile", SC_RISK_LOW,
     "Once it runs, the start is slower, and rounding and random streams change.",
     .trigger = "General advice. `torch.compile` was called, but no compiled graph ran in the measured steps.",
     .fix = "Train with the model that `torch.compile` returns."},
    {"no_torch_compile", SC_HAS_TORCH, check_no_compile, "compute", SC_RISK_LOW,
     "The start is slower, and rounding and random streams change.",
     .trigger = "General advice. The model takes 30% of the time or more, not counting its hooks and sleeps, and is "
                "not compiled.",
     .fix = "Try `model = torch.compile(model)`."},
    {0},
};
