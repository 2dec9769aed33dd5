/* What the locator says of a source file, through every remedy to a diff. The input's parts are the two of them. */
#include "fix/remedies/remedy.h"
#include "support.h"

enum { MOST_LINES = 12 };

static void try_remedy(sc_sources *sources, const sc_remedy *remedy, int line) {
    sc_arena *arena = sources->arena;
    const sc_source_file *file = sources->files.items[0];
    sc_finding finding = {
        .id = remedy->findings[0],
        .where = {&(sc_place){file->path, line}, 1},
        .facts = {{.suggested_workers = 2}, {true, true}, 2, true, true, true},
    };
    sc_strings optimizers = {&(const char *){"opt"}, 1};
    sc_model_variables *model = SC_PUSH(arena, &finding.facts.models);
    *model = (sc_model_variables){.idle_tensors = 1};
    *SC_PUSH(arena, &model->scopes) = (sc_model_scope){file->path, line, "net", optimizers};
    *SC_PUSH(arena, &finding.facts.graph.files) = file->path;
    *SC_PUSH(arena, &finding.facts.memory.holders) = "t";
    finding.facts.memory.block.name = finding.facts.memory.block.type = "Block";
    finding.facts.memory.block.forward = finding.facts.memory.optimizer = finding.where.items[0];
    for (sc_unfused_cause cause = SC_UNFUSED_BY_HAND; cause < SC_UNFUSED_FALLBACK; cause++)
        *SC_PUSH(arena, &finding.facts.graph.attention) = (sc_attention_site){file->path, line, 3 + line % 2, cause};
    *SC_PUSH(arena, &finding.facts.graph.lines) = (sc_working_line){file->path, line, 2, 1, true};
    *SC_PUSH(arena, &finding.facts.graph.lines) = (sc_working_line){file->path, MOST_LINES, .has_others = true};
    sc_proposal proposal = {arena, sources, &finding, "cuda"};
    if (!remedy->propose(&proposal)) {
        PROMISE(*proposal.refusal.message);
        return;
    }
    sc_edits edits = sc_change_edits(arena, &proposal.change, file);
    if (!sc_edits_arrange(&edits, file->content.length))
        return;
    sc_edits_apply(arena, file->content, &edits);
    sc_edits_add_diff(&(sc_text){.arena = arena}, file->relative, file->content, &edits);
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    sc_bytes parts[2];
    yyjson_val *layout;
    if (fuzz_split(arena, input, parts, 2) < 2 ||
        sc_json_parse(arena, parts[1].bytes, parts[1].length, "", &layout, NULL) != SC_OK)
        return;
    sc_source_file file = {sc_path_absolute(arena, "train.py"), "train.py", parts[0]};
    if (sc_source_read_layout(arena, &file, layout, NULL) != SC_OK)
        return;
    sc_sources sources = {arena};
    *SC_PUSH(arena, &sources.files) = &file;
    for (const sc_remedy *const *table = sc_remedy_tables; *table; table++)
        for (const sc_remedy *remedy = *table; remedy->id; remedy++)
            for (int line = 1; line <= MOST_LINES; line++)
                try_remedy(&sources, remedy, line);
}
