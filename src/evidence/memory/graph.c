#include "evidence/memory/graph.h"

#include "base/text.h"
#include "capture/reader.h"

enum { DEEPEST_CALL = 1000 };
static const double most_bytes = 0x1p60;

static const sc_field module_fields[] = {
    {SC_FIELD(sc_saved_module, name), .text = "?"},
    {SC_FIELD(sc_saved_module, type), .text = "?"},
    {SC_FIELD(sc_saved_module, file)},
    {SC_FIELD(sc_saved_module, line)},
    {SC_FIELD(sc_saved_module, keeps_statistics)},
    {SC_FIELD(sc_saved_module, is_multihead)},
    {SC_FIELD(sc_saved_module, is_hugging_face)},
    {SC_FIELD(sc_saved_module, offers_sdpa)},
    {SC_FIELD(sc_saved_module, offers_checkpointing)},
    {0},
};
static const sc_field call_fields[] = {
    {SC_FIELD(sc_saved_call, module), SC_OR(-1)},
    {SC_FIELD(sc_saved_call, caller), SC_OR(-1)},
    {SC_FIELD(sc_saved_call, first)},
    {SC_FIELD(sc_saved_call, end)},
    {0},
};
static const sc_field input_fields[] = {{SC_FIELD(sc_saved_input, call)},
                                        {SC_FIELD(sc_saved_input, storage)},
                                        {SC_FIELD(sc_saved_input, bytes), SC_OR(0)},
                                        {0}};
static const sc_field index_fields[] = {{"", 0, SC_FIELD_INT64, SC_OR(-1)}, {0}};
static const sc_field node_fields[] = {
    {SC_FIELD(sc_saved_node, name), .text = "?"},
    {SC_FIELD(sc_saved_node, sequence), SC_OR(-1)},
    {SC_LIST("inputs", sc_saved_node, inputs, index_fields)},
    {SC_FIELD(sc_saved_node, uses)},
    {SC_FIELD(sc_saved_node, is_over_last_dim)},
    {SC_FIELD(sc_saved_node, dimensions)},
    {0},
};
static const sc_field save_fields[] = {
    {SC_FIELD(sc_saved_tensor, node)},
    {SC_FIELD(sc_saved_tensor, is_weight)},
    {SC_FIELD(sc_saved_tensor, storage)},
    {SC_FIELD(sc_saved_tensor, elements)},
    {SC_FIELD(sc_saved_tensor, bytes), SC_OR(0)},
    {SC_FIELD(sc_saved_tensor, site.frame)},
    {SC_FIELD(sc_saved_tensor, site.file)},
    {SC_FIELD(sc_saved_tensor, site.line)},
    {SC_FIELD(sc_saved_tensor, site.function), .text = "?"},
    {0},
};
static const sc_field part_fields[] = {
    {SC_FIELD(sc_saved_graph, is_partial)},
    {SC_FIELD(sc_saved_graph, unknown)},
    {SC_LIST("modules", sc_saved_graph, modules, module_fields)},
    {SC_LIST("calls", sc_saved_graph, calls, call_fields)},
    {SC_LIST("inputs", sc_saved_graph, inputs, input_fields)},
    {SC_LIST("nodes", sc_saved_graph, nodes, node_fields)},
    {SC_LIST("saves", sc_saved_graph, saves, save_fields)},
    {0},
};

static void add_part(sc_arena *arena, sc_saved_graph *graph, yyjson_val *data) {
    sc_saved_graph part = {0};
    sc_fields_read(arena, part_fields, data, &part);
    if (sc_json_get(data, "begins"))
        *graph = (sc_saved_graph){0};
    SC_EACH (module, &part.modules)
        *SC_PUSH(arena, &graph->modules) = *module;
    SC_EACH (call, &part.calls)
        *SC_PUSH(arena, &graph->calls) = *call;
    SC_EACH (input, &part.inputs)
        *SC_PUSH(arena, &graph->inputs) = *input;
    SC_EACH (node, &part.nodes)
        *SC_PUSH(arena, &graph->nodes) = *node;
    SC_EACH (save, &part.saves)
        *SC_PUSH(arena, &graph->saves) = *save;
    size_t items =
        graph->modules.count + graph->calls.count + graph->inputs.count + graph->nodes.count + graph->saves.count;
    graph->is_whole = sc_json_number(data, "items", -1) == (double)items;
    graph->is_partial = part.is_partial;
    graph->unknown = part.unknown;
}

/* NULL for any other record. */
static yyjson_val *part_in(sc_arena *arena, const sc_record *record) {
    static const char opening[] = "{\"topic\":\"memory_graph\"";
    if (record->type != SC_RECORD_FACT)
        return NULL;
    sc_fact_record fixed;
    sc_bytes text = sc_record_take(record, &fixed, sizeof fixed);
    yyjson_val *data;
    bool is_part = text.length >= strlen(opening) && memcmp(text.bytes, opening, strlen(opening)) == 0;
    return is_part && sc_json_parse(arena, text.bytes, text.length, "", &data, NULL) == SC_OK ? data : NULL;
}

static bool is_index(int64_t index, size_t count) {
    return index >= 0 && (size_t)index < count;
}

static bool is_size(double bytes) {
    return bytes >= 0 && bytes <= most_bytes;
}

static bool has_sound_calls(sc_arena *arena, const sc_saved_graph *graph) {
    int *depths = SC_NEW_ARRAY(arena, int, graph->calls.count);
    for (size_t i = 0; i < graph->calls.count; i++) {
        const sc_saved_call *call = &graph->calls.items[i];
        if ((call->module != -1 && !is_index(call->module, graph->modules.count)) ||
            (call->caller != -1 && !is_index(call->caller, i)))
            return false;
        depths[i] = call->caller < 0 ? 0 : depths[call->caller] + 1;
        if (depths[i] > DEEPEST_CALL)
            return false;
    }
    return true;
}

static bool is_sound(sc_arena *arena, const sc_saved_graph *graph) {
    bool sound = has_sound_calls(arena, graph);
    SC_EACH (input, &graph->inputs)
        sound &= is_index(input->call, graph->calls.count) && is_size(input->bytes);
    SC_EACH (node, &graph->nodes)
        SC_EACH (input, &node->inputs)
            sound &= *input == -1 || is_index(*input, graph->nodes.count);
    SC_EACH (save, &graph->saves)
        sound &= is_index(save->node, graph->nodes.count) && is_size(save->bytes) &&
                 (save == graph->saves.items || save[-1].node <= save->node);
    return sound;
}

/* It is the last call that began before the node, or one of that call's callers. */
static int call_around(const sc_saved_graph *graph, int64_t sequence) {
    size_t low = 0, high = graph->calls.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (graph->calls.items[middle].first <= sequence)
            low = middle + 1;
        else
            high = middle;
    }
    int call = (int)low - 1;
    while (call >= 0 && graph->calls.items[call].end <= sequence)
        call = graph->calls.items[call].caller;
    return call;
}

static void link_nodes(sc_saved_graph *graph) {
    size_t save = 0;
    SC_EACH (node, &graph->nodes) {
        node->call = call_around(graph, node->sequence);
        node->first_save = save;
        while (save < graph->saves.count && graph->saves.items[save].node == node - graph->nodes.items)
            save++;
        node->end_save = save;
    }
}

sc_saved_graph sc_saved_graph_load(sc_arena *arena, const sc_process *process) {
    sc_saved_graph graph = {0}, next = {0};
    for (size_t segment = 0; process->stem && segment <= process->segment; segment++) {
        sc_reader reader;
        const char *path = sc_format(arena, "%s.%zu" SC_CAPTURE_SUFFIX, process->stem, segment);
        if (sc_reader_open_file(arena, &reader, path, NULL) != SC_OK)
            break;
        for (sc_record record; sc_reader_next(&reader, &record);) {
            yyjson_val *part = part_in(arena, &record);
            if (!part)
                continue;
            add_part(arena, &next, part);
            if (next.is_whole) {
                graph = next;
                next = (sc_saved_graph){0};
            }
        }
    }
    if (!is_sound(arena, &graph))
        return (sc_saved_graph){.unknown = "the log of the autograd graph is damaged"};
    link_nodes(&graph);
    return graph;
}
