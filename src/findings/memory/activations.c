#include "findings/memory/activations.h"

#include <math.h>

#include "base/text.h"
#include "evidence/stacks/sources.h"
#include "findings/memory/blame.h"

enum { MIB = 1 << 20 };
static const double smallest_part = 0.10;

typedef struct {
    const sc_case *c;
    sc_finding *f;
    double smallest_bytes; /* that a remedy must save */
    sc_text evidence, suggestion, effect;
} advice;

static const char *say_block(sc_arena *arena, const sc_repeated_block *block) {
    const sc_memory_module *sum = &block->sum;
    return block->modules > 1 ? sc_format(arena, "`%s` (%zu of `%s`)", sum->name, block->modules, sum->type)
           : *sum->name       ? sc_format(arena, "`%s`", sum->name)
                              : sc_format(arena, "`%s`", sum->type);
}

static const char *say_fusing(const sc_memory_attention *attention, bool dropout_forbids) {
    switch (attention->kind) {
    case SC_ATTENTION_HUGGING_FACE:
        return "Load the model with `attn_implementation=\"sdpa\"`";
    case SC_ATTENTION_MULTIHEAD:
        return "Call `MultiheadAttention` with `need_weights=False`";
    case SC_ATTENTION_FALLEN_BACK:
        return dropout_forbids ? "Let `scaled_dot_product_attention` use its fused kernel"
                               : "Find what keeps `scaled_dot_product_attention` from its fused kernels, such as the "
                                 "dtype, a mask that needs a gradient or `sdpa_kernel`";
    default:
        return "Compute the attention with `torch.nn.functional.scaled_dot_product_attention`";
    }
}

static void note_sites(advice *a, const sc_memory_attention *attention) {
    static const sc_unfused_cause causes[SC_ATTENTION_KIND_COUNT] = {SC_UNFUSED_BY_HAND, SC_UNFUSED_EAGER,
                                                                     SC_UNFUSED_NEED_WEIGHTS, SC_UNFUSED_FALLBACK};
    sc_arena *arena = a->c->arena;
    const sc_process *process = sc_case_memory(a->c)->process;
    SC_EACH (line, &attention->lines)
        *SC_PUSH(arena, &a->f->facts.graph.attention) =
            (sc_attention_site){line->place.file, line->place.line, attention->dimensions, causes[attention->kind]};
    SC_EACH (line, &attention->lines)
        sc_strings_add_once(arena, &a->f->facts.graph.files, line->place.file);
    for (size_t i = 1; process && i < process->functions.count; i++)
        if (process->functions.items[i]->is_user_code)
            sc_strings_add_once(arena, &a->f->facts.graph.files,
                                sc_sources_path(a->c->evidence, process->functions.items[i]->file));
}

static void advise_fusing(advice *a) {
    sc_arena *arena = a->c->arena;
    const sc_memory_attention *attention = &sc_case_memory(a->c)->activations.attention;
    if (attention->bytes < a->smallest_bytes)
        return;
    bool dropout_forbids = attention->has_dropout && !a->c->memory->on_accelerator;
    const char *bytes = sc_say_bytes(arena, attention->bytes);
    sc_text_format(&a->evidence, " %s of it is the score matrices of an unfused attention%s%s.", bytes,
                   attention->block ? ", the largest in " : "",
                   attention->block ? say_block(arena, attention->block) : "");
    sc_text_format(&a->suggestion, "%s%s. ", say_fusing(attention, dropout_forbids),
                   dropout_forbids ? "; on the CPU that saves memory only with the attention's dropout set to 0" : "");
    sc_text_format(&a->effect, "A fused attention saves about %s. ", bytes);
    sc_json_add_number(a->f->numbers, "attention_scores_mib", attention->bytes / MIB);
    sc_json_add_string(a->f->numbers, "attention_module", attention->block ? attention->block->sum.name : NULL);
    sc_memory_blame(a->f, &attention->lines, SC_MEMORY_PART_COUNT);
    if (!dropout_forbids)
        note_sites(a, attention);
}

/* The backward pass brings one call's activations back at a time. */
static double net_bytes(const sc_repeated_block *block) {
    return block->spared_bytes - block->recomputed_bytes;
}

static void advise_checkpointing(advice *a) {
    sc_arena *arena = a->c->arena;
    const sc_repeated_block *best = NULL;
    SC_EACH (block, &sc_case_memory(a->c)->activations.blocks)
        if (block->sum.calls > 1 && net_bytes(block) >= a->smallest_bytes &&
            (!best || net_bytes(block) > net_bytes(best)))
            best = block;
    if (!best)
        return;
    const char *name = say_block(arena, best), *spared = sc_say_bytes(arena, best->spared_bytes);
    sc_text_format(&a->evidence, " %s keeps %s.", name, sc_say_bytes(arena, best->sum.bytes));
    sc_text_format(&a->suggestion, "%s %s with %s, to keep %s less. ",
                   a->suggestion.length ? "For more room, checkpoint" : "Checkpoint", name,
                   best->has_switch ? "`model.gradient_checkpointing_enable()`" : "`torch.utils.checkpoint`", spared);
    sc_text_format(&a->effect, "Checkpointing alone saves %s, of which the backward pass brings back %s at a time. ",
                   spared, sc_say_bytes(arena, best->recomputed_bytes));
    sc_json_add_string(a->f->numbers, "block", best->sum.name);
    sc_json_add_string(a->f->numbers, "block_type", best->sum.type);
    sc_json_add_number(a->f->numbers, "block_mib", best->sum.bytes / MIB);
    sc_json_add_number(a->f->numbers, "checkpoint_saving_mib", best->spared_bytes / MIB);
    sc_json_add_number(a->f->numbers, "recomputed_mib", best->recomputed_bytes / MIB);
    const sc_places *optimizer = &sc_case_memory(a->c)->optimizer_at;
    a->f->facts.memory.optimizer = optimizer->count ? optimizer->items[0] : (sc_place){0};
    a->f->facts.memory.block = (__typeof__(a->f->facts.memory.block)){best->sum.name, best->sum.type, best->forward,
                                                                      best->has_switch, best->keeps_statistics};
}

void sc_memory_advise_on_activations(const sc_case *c, sc_finding *f, double bytes) {
    const sc_memory_activations *kept = &sc_case_memory(c)->activations;
    advice a = {c, f, fmax(1, smallest_part * bytes), {c->arena}, {c->arena}, {c->arena}};
    sc_text_add(&a.evidence, f->evidence);
    advise_fusing(&a);
    advise_checkpointing(&a);
    bool has_seen_inside = kept->is_known && !kept->is_partial && !kept->has_compiled_code;
    sc_text_format(
        &a.suggestion,
        "%s smaller batches and accumulate their gradients%s. An optimizer with less state does nothing for this part.",
        a.suggestion.length ? "If that is not enough, use" : "Use",
        a.suggestion.length || has_seen_inside ? ""
                                               : ", or recompute the largest blocks with `torch.utils.checkpoint`");
    sc_text_format(&a.effect, "Half the batch saves about %s.", sc_say_bytes(c->arena, bytes / 2));
    f->evidence = sc_text_string(&a.evidence);
    f->suggestion = sc_text_string(&a.suggestion);
    f->expected_effect = sc_text_string(&a.effect);
}
