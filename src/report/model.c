#include "report/model.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/blocks.h"
#include "report/run.h"

enum { BLOCKS_IN_TERMINAL = 4, LINES_IN_TERMINAL = 3, BLOCKS_IN_FILES = 60, LINES_IN_FILES = 15, MOST_LINES = 200 };
static const double least_in_terminal = 0.03, least_in_files = 0.005;

static const char *say_flops(sc_arena *arena, double flops, const char *after) {
    static const char *const prefixes[] = {"", "k", "M", "G", "T", "P"};
    size_t at = 0;
    for (; flops >= 999.5 && at + 1 < SC_COUNT(prefixes); at++)
        flops /= 1000;
    return isnan(flops) ? NULL : sc_format(arena, "%.3g %sFLOP%s", flops, prefixes[at], after);
}

static double share_of(const sc_model *model, const sc_model_cost *cost) {
    return sc_model_cost_seconds(cost) / model->step_s;
}

static void add_cost(sc_result row, const sc_model *model, const sc_model_cost *cost) {
    const double *seconds = cost->seconds;
    sc_result_number(row, NULL, "Share", share_of(model, cost), SC_UNIT_SHARE);
    sc_result_number(row, "forward_ms", "Forward", 1e3 * seconds[SC_PASS_FORWARD], SC_UNIT_MILLISECONDS);
    sc_result_number(row, "backward_ms", "Backward", 1e3 * seconds[SC_PASS_BACKWARD], SC_UNIT_MILLISECONDS);
    sc_result_number(row, "recompute_ms", model->recomputes ? "Recompute" : NULL, 1e3 * seconds[SC_PASS_RECOMPUTE],
                     SC_UNIT_MILLISECONDS);
    sc_result_number(row, "flops", NULL, rint(cost->flops), SC_UNIT_NONE);
}

static void add_modules(sc_result to, const sc_model *model) {
    sc_result list = sc_result_list(to, "modules", NULL);
    for (const sc_model_row *each = model->rows + 1; each < model->rows + model->graph.modules.count; each++) {
        if (!each->was_used)
            continue;
        sc_result row = sc_result_row(list, false);
        sc_result_text(row, "name", NULL, each->module->name);
        sc_result_text(row, "type", NULL, each->module->type);
        sc_result_number(row, "calls", NULL, each->calls, SC_UNIT_NONE);
        add_cost(row, model, &each->cost);
        sc_result_flag(row, "compiled", NULL, each->module->is_compiled);
    }
}

static const char *say_name(const sc_model_block *block) {
    return *block->name ? block->name : "(the model)";
}

static const char *say_type(sc_arena *arena, const sc_model_block *block) {
    return sc_format(arena, "%s%s%s", block->modules > 1 ? sc_format(arena, "%.0f x ", block->modules) : "",
                     block->type, block->is_compiled && !sc_starts_with(block->type, "compiled") ? ", compiled" : "");
}

static void add_blocks(sc_result list, const sc_model *model, const sc_model_blocks *blocks, double least,
                       size_t most) {
    sc_arena *arena = model->graph.arena;
    size_t shown = 0;
    SC_EACH (block, blocks) {
        sc_result row = sc_result_row(list, share_of(model, &block->cost) >= least && shown++ < most);
        sc_result_text(row, "name", NULL, block->name);
        sc_result_text(row, NULL, "Module", say_name(block));
        sc_result_text(row, "type", NULL, block->type);
        sc_result_text(row, NULL, "Type", say_type(arena, block));
        sc_result_number(row, "modules", NULL, block->modules, SC_UNIT_COUNT);
        sc_result_number(row, "calls", NULL, block->calls, SC_UNIT_NONE);
        add_cost(row, model, &block->cost);
        sc_result_text(row, NULL, ">Arithmetic",
                       block->cost.flops > 0 ? say_flops(arena, block->cost.flops, "") : NULL);
        sc_result_flag(row, "compiled", NULL, block->is_compiled);
    }
}

static void add_lines(sc_result to, const sc_model *model, const sc_model_lines *lines, bool is_brief) {
    sc_result list = sc_result_list(to, is_brief ? NULL : "lines", is_brief ? NULL : "The model's lines");
    for (size_t i = 0; i < lines->count && i < MOST_LINES; i++) {
        sc_place place = sc_model_line_place(model, &lines->items[i]);
        bool is_shown = is_brief ? i < LINES_IN_TERMINAL && place.share >= least_in_terminal
                                 : i < LINES_IN_FILES && place.share >= least_in_files;
        sc_result row = is_brief ? sc_result_row(list, is_shown) : sc_result_place_row(list, &place, is_shown);
        add_cost(row, model, &lines->items[i].cost);
        sc_report_line(row, &place);
    }
}

/* Its place in the tree says the rest. A compiled function's name has dots of its own. */
static const char *say_last_name(const sc_model_block *block) {
    const char *last = say_name(block);
    for (const char *at = last; *at && *at != '<'; at++)
        last = *at == '.' ? at + 1 : last;
    return last;
}

static void add_tree(sc_result to, const sc_model *model, const sc_model_blocks *blocks) {
    sc_arena *arena = model->graph.arena;
    sc_tree tree = {"The modules", {"forward", "backward", "recompute"}, model->step_s};
    SC_EACH (block, blocks) {
        sc_tree_node *node = SC_PUSH(arena, &tree.nodes);
        *node = (sc_tree_node){block->parent, say_last_name(block), say_type(arena, block)};
        memcpy(node->seconds, block->cost.seconds, sizeof node->seconds);
    }
    sc_document_tree(to.document, &tree);
}

static void add_arithmetic(sc_result to, const sc_model *model) {
    static const char *const keys[SC_BOUNDS] = {"arithmetic", "memory", "launches", "unseen"};
    sc_arena *arena = model->graph.arena;
    sc_result_number(to, "flops_per_step", NULL, rint(model->flops), SC_UNIT_NONE);
    sc_result_number(to, "uncounted_flops_per_step", NULL, rint(model->uncounted_flops), SC_UNIT_NONE);
    sc_result_number(to, "flops_per_s", NULL, model->flops / model->step_s, SC_UNIT_NONE);
    sc_result_number(to, "peak_flops_per_s", NULL, model->peak_flops_per_s, SC_UNIT_NONE);
    sc_result_number(to, "peak_bytes_per_s", NULL,
                     model->graph.peak_bytes_per_s > 0 ? model->graph.peak_bytes_per_s : NAN, SC_UNIT_NONE);
    sc_result_number(to, "utilization", NULL, model->utilisation, SC_UNIT_SHARE);
    sc_result_text(to, "dtype", NULL, model->dtype);
    sc_result_text(to, "bound", NULL, keys[model->bound]);
    sc_result shares = sc_result_object(to, "bound_shares");
    sc_strings parts = {0};
    for (sc_model_bound bound = 0; bound < SC_BOUNDS; bound++) {
        sc_result_number(shares, keys[bound], NULL, model->bound_share[bound], SC_UNIT_SHARE);
        if (model->bound_share[bound] >= 0.01)
            *SC_PUSH(arena, &parts) =
                sc_format(arena, "%s %s", sc_model_say_bound(bound), sc_say_share(arena, model->bound_share[bound]));
    }
    if (!isnan(model->utilisation))
        sc_result_say(
            to, "model", "%s a step, at %s: %s of the measured peak in %s%s", say_flops(arena, model->flops, ""),
            say_flops(arena, model->flops / model->step_s, "/s"), sc_say_share(arena, model->utilisation), model->dtype,
            model->uncounted_flops > 0.05 * model->flops
                ? sc_format(arena, ", without fused attention's %s", say_flops(arena, model->uncounted_flops, ""))
                : "");
    sc_result_say(to, "bound by", "%s", sc_strings_join(arena, &parts, ", "));
}

static void add_method(sc_result to, const sc_model *model) {
    sc_result inspected = sc_result_object(to, "inspected");
    sc_result_number(inspected, "steps", NULL, model->graph.steps, SC_UNIT_COUNT);
    sc_result_text(inspected, "clock", NULL, model->on_device ? "device" : "host");
    sc_result_number(inspected, "forward_ms", NULL, 1e3 * model->logged_s[SC_PHASE_FORWARD], SC_UNIT_MILLISECONDS);
    sc_result_number(inspected, "backward_ms", NULL, 1e3 * model->logged_s[SC_PHASE_BACKWARD], SC_UNIT_MILLISECONDS);
    sc_result_number(inspected, "took_s", NULL, model->graph.took_s > 0 ? model->graph.took_s : NAN, SC_UNIT_SECONDS);
}

void sc_report_model(sc_result to, const sc_model *model) {
    if (!model || model->absence) {
        sc_result_raw(to, "model", NULL);
        return;
    }
    sc_model_blocks blocks = sc_model_blocks_of(model), chosen = sc_model_main_blocks(model->graph.arena, &blocks);
    sc_model_lines lines = sc_model_lines_of(model, NULL);
    sc_result inside = sc_result_object(to, "model");
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    add_arithmetic(inside, model);
    add_blocks(sc_result_list(inside, "costliest", NULL), model, &chosen, least_in_terminal, BLOCKS_IN_TERMINAL);
    add_lines(sc_result_again(inside), model, &lines, true);
}

void sc_report_model_details(sc_result to, const sc_model *model) {
    if (!model || model->absence)
        return;
    sc_model_blocks blocks = sc_model_blocks_of(model);
    sc_model_lines lines = sc_model_lines_of(model, NULL);
    sc_result inside = sc_result_object(to, "model");
    sc_document_heading(to.document, "Per-module breakdown");
    add_arithmetic(sc_result_again(inside), model);
    add_method(inside, model);
    add_tree(inside, model, &blocks);
    add_blocks(sc_result_list(inside, "blocks", NULL), model, &blocks, least_in_files, BLOCKS_IN_FILES);
    add_lines(inside, model, &lines, false);
    add_modules(inside, model);
}
