/* Remedies that change how the model's arithmetic is done. Where a trainer class runs the loop, its option is set. */
#include "fix/remedies/scopes.h"

static const sc_statement *statement_on_line(sc_proposal *proposal) {
    SC_EACH (call, &proposal->file->calls)
        if (sc_call_is_on_line(call, proposal->line))
            return call->statement;
    sc_proposal_set_refusal(proposal, "%s:%d has no call", proposal->file->relative, proposal->line);
    return NULL;
}

/* A switch that the script sets itself was left off on purpose, most likely for the sake of repeatable results. */
static bool switch_on(sc_proposal *proposal, const char *setting, const char *ending) {
    SC_EACH (statement, &proposal->file->statements)
        SC_EACH (target, &statement->targets)
            if (sc_ends_with(*target, ending))
                return sc_proposal_refuse(proposal, "%s sets %s itself", proposal->file->relative, *target);
    const sc_statement *before = statement_on_line(proposal);
    const char *torch = before ? sc_proposal_name_torch(proposal, before) : NULL;
    if (!torch)
        return false;
    const char *code = sc_format(proposal->arena, "%s.%s = True", torch, setting);
    sc_proposal_say(proposal, before->span.start, code);
    return sc_proposal_insert(proposal, before, code);
}

static bool propose_cudnn_benchmark(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *trainer = sc_proposal_only_call(proposal, sc_call_is_lightning_trainer);
    if (trainer && (sc_source_argument(trainer, "deterministic", -1) || sc_source_argument(trainer, "benchmark", -1)))
        return sc_proposal_refuse(proposal, "the Trainer at %s:%d settles it on purpose", proposal->file->relative,
                                  trainer->line);
    return trainer ? sc_proposal_set_argument(proposal, trainer, "benchmark", -1, "True")
                   : switch_on(proposal, "backends.cudnn.benchmark", "cudnn.benchmark");
}

/* The older switch sets `fp32_precision` too. The newer one alone makes PyTorch refuse those who read the older, as
 * Lightning does; and so does the older, if the script later sets the newer against it. */
static bool propose_tf32(sc_proposal *proposal) {
    if (proposal->finding->facts.has_chosen_full_precision)
        return sc_proposal_refuse(proposal, "the script turns TF32 off itself");
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *arguments = sc_proposal_only_call(proposal, sc_call_is_training_arguments);
    return arguments ? sc_proposal_set_argument(proposal, arguments, "tf32", -1, "True")
                     : switch_on(proposal, "backends.cuda.matmul.allow_tf32", "matmul.allow_tf32");
}

static bool calls_backward(const sc_source_file *file, const sc_statement *statement) {
    SC_EACH (call, &file->calls)
        if (call->statement == statement && sc_equal(call->name, "backward"))
            return true;
    return false;
}

static bool can_be_indented(const sc_source_file *file, const sc_statement *statement) {
    return statement->indent && statement->line_end && !statement->compound && !statement->has_long_string &&
           !calls_backward(file, statement);
}

/* The assignments that follow the forward call go inside too: they compute the loss, which autocast keeps in float32.
 */
static bool wrap_in_autocast(sc_proposal *proposal) {
    const sc_source_file *file = proposal->file;
    const sc_statement *first = statement_on_line(proposal), *last = first;
    if (!first)
        return false;
    if (!can_be_indented(file, first))
        return sc_proposal_refuse(proposal, "the forward pass at %s:%d is not a statement of its own", file->relative,
                                  proposal->line);
    while (last + 1 < file->statements.items + file->statements.count && last[1].block == first->block &&
           last[1].assigns && can_be_indented(file, last + 1))
        last++;
    const char *torch = sc_proposal_name_torch(proposal, first);
    const char *context =
        sc_format(proposal->arena, "%s.autocast(\"%s\", dtype=%s.bfloat16)", torch, proposal->device, torch);
    sc_proposal_say(proposal, first->span.start, context);
    return sc_proposal_wrap(proposal, first, last, sc_format(proposal->arena, "with %s:", context));
}

static bool propose_autocast(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    bool bfloat = proposal->finding->facts.suggests_bfloat16;
    const sc_source_call *call = sc_proposal_only_call(proposal, sc_call_is_training_arguments);
    if (call)
        return sc_proposal_set_argument(proposal, call, bfloat ? "bf16" : "fp16", -1, "True");
    if ((call = sc_proposal_only_call(proposal, sc_call_is_lightning_trainer)))
        return sc_proposal_set_argument(proposal, call, "precision", -1, bfloat ? "\"bf16-mixed\"" : "\"16-mixed\"");
    if (!bfloat)
        return sc_proposal_refuse(proposal, "float16 needs a GradScaler around the backward pass and the optimizer");
    return wrap_in_autocast(proposal);
}

static bool fits_a_model(const sc_source_call *call) {
    return sc_equal(call->name, "fit") && call->is_variable && sc_source_argument(call, "model", 0);
}

static bool compile_for_lightning(sc_proposal *proposal, const sc_source_call *fit) {
    const char *torch = sc_proposal_name_torch(proposal, fit->statement);
    if (!torch)
        return false;
    sc_extent model = sc_source_argument(fit, "model", 0)->span;
    sc_proposal_replace(proposal, (sc_extent){model.start, model.start},
                        sc_format(proposal->arena, "%s.compile(", torch));
    sc_proposal_replace(proposal, (sc_extent){model.end, model.end}, ")");
    sc_proposal_say(proposal, model.start, "torch.compile");
    return true;
}

/* `model.compile()` works in place, so unlike torch.compile(model) it leaves the keys of checkpoints as they were. */
static bool compile_in_place(sc_proposal *proposal) {
    const sc_model_variables *model = sc_main_model(proposal->finding);
    for (size_t i = model ? model->scopes.count : 0; i--;) {
        const sc_model_scope *scope = &model->scopes.items[i];
        const sc_ast *anchor = scope->model ? sc_scope_anchor(proposal, scope, NULL) : NULL;
        if (!anchor || (!i && !sc_node_is(anchor, "For While")))
            continue;
        const char *code = sc_format(proposal->arena, "%s.compile()", scope->model);
        sc_proposal_say(proposal, anchor->span.start, code);
        return sc_proposal_insert(proposal, anchor->statement, code);
    }
    return sc_proposal_refuse(
        proposal, "no variable holds the model before the training loop, so there is no place to compile once");
}

static bool propose_compile(sc_proposal *proposal) {
    if (!sc_proposal_open_first(proposal))
        return false;
    const sc_source_call *call = sc_proposal_only_call(proposal, sc_call_is_training_arguments);
    if (call)
        return sc_proposal_set_argument(proposal, call, "torch_compile", -1, "True");
    call = sc_proposal_only_call(proposal, fits_a_model);
    if (call && sc_proposal_only_call(proposal, sc_call_is_lightning_trainer))
        return compile_for_lightning(proposal, call);
    return compile_in_place(proposal);
}

const sc_remedy sc_model_remedies[] = {
    {
        .id = "cudnn_benchmark",
        .title = "Let cuDNN tune its convolutions",
        .findings = {"cudnn_benchmark_off"},
        .caution = "cuDNN tunes again for each new input shape, and may choose differently from run to run.",
        .propose = propose_cudnn_benchmark,
    },
    {
        .id = "tf32",
        .title = "Multiply matrices in TF32",
        .findings = {"tf32_off"},
        .caution = "TF32 rounds more coarsely: check the final result of a full run.",
        .propose = propose_tf32,
    },
    {
        .id = "amp",
        .title = "Run the forward pass in mixed precision",
        .findings = {"no_mixed_precision"},
        .caution = "Mixed precision rounds more coarsely: check the final result of a full run.",
        .propose = propose_autocast,
    },
    {
        .id = "torch_compile",
        .title = "Compile the model",
        .findings = {"no_torch_compile"},
        .caution = "The model is compiled again for evaluation, and for some new input shapes.",
        .propose = propose_compile,
    },
    {0},
};
