/* Rules about how the parameters get their updates. */
#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "findings/graph/parts.h"
#include "findings/steps/blame.h"

enum { FEWEST_GROUPS = 16, GROUPS_PER_SETTING = 4, MOST_TABLES = 256 };
static const double least_share = 0.05, most_rows_used = 0.05;

typedef struct {
    const sc_graph_tensor *weight;
    double lookups; /* in all steps */
    bool has_dense_gradient, is_dense_anyway;
} table;

typedef SC_VECTOR(table) tables;

static bool looks_up(const sc_graph_event *event) {
    return sc_graph_is(event, "embedding _embedding_bag");
}

static table *table_of(const tables *all, const sc_step_graph *graph, const sc_graph_event *lookup) {
    SC_EACH (known, all)
        if (known->weight->record.storage == sc_graph_tensor_at(graph, lookup, SC_TENSOR_IS_GIVEN, 0)->record.storage)
            return known;
    return NULL;
}

static bool has_shape_of(const sc_graph_tensor *tensor, const table *of) {
    return tensor->record.storage && tensor->record.dimensions == 2 &&
           memcmp(tensor->record.shape, of->weight->record.shape, 2 * sizeof *tensor->record.shape) == 0;
}

/* A model that scores every row of a table, as a language model does its vocabulary, has that much dense work anyway.
 */
static void note_use(const sc_step_graph *graph, const sc_graph_event *event, table *of) {
    bool is_product = sc_graph_goes_forward(event) && sc_graph_product_at(event) >= 0;
    of->is_dense_anyway |=
        is_product && sc_graph_length(sc_graph_result(graph, event), 0) == of->weight->record.shape[0];
    SC_EACH_TENSOR (tensor, graph, event) {
        of->is_dense_anyway |=
            event->has_backward && !looks_up(event) && tensor->record.storage == of->weight->record.storage;
        of->has_dense_gradient |= event->pass == SC_PASS_BACKWARD && sc_contains(event->name, "embedding") &&
                                  tensor->is_value && has_shape_of(tensor, of);
    }
}

static tables find_tables(const sc_step_graph *graph) {
    tables all = {0};
    SC_EACH_EVENT (event, graph) {
        const sc_graph_tensor *weight = sc_graph_tensor_at(graph, event, SC_TENSOR_IS_GIVEN, 0);
        if (!event->has_backward || !looks_up(event) ||
            !(graph->storages.items[weight->record.storage].held & SC_HELD_AS_PARAMETER))
            continue;
        table *known = table_of(&all, graph, event);
        if (!known && all.count < MOST_TABLES)
            *(known = SC_PUSH(graph->arena, &all)) = (table){weight};
        if (known)
            known->lookups += sc_graph_values(sc_graph_tensor_at(graph, event, SC_TENSOR_IS_GIVEN, 1));
    }
    SC_EACH (each, &all)
        SC_EACH_EVENT (event, graph)
            note_use(graph, event, each);
    return all;
}

/* An operator on a list of tensors counts by the table's part in them. */
static void mark_table(const sc_step_graph *graph, const table *of, double *parts) {
    SC_EACH_EVENT (event, graph) {
        double values = 0, tables_values = 0;
        SC_EACH_TENSOR (tensor, graph, event) {
            values += sc_graph_values(tensor);
            tables_values += has_shape_of(tensor, of) ? sc_graph_values(tensor) : 0;
        }
        if (tables_values > 0 && event->pass != SC_PASS_FORWARD && !looks_up(event) && event->flops <= 0)
            parts[sc_graph_index(graph, event)] = fmax(parts[sc_graph_index(graph, event)], tables_values / values);
    }
}

static bool check_embedding(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    tables all = find_tables(graph);
    double *parts = sc_parts_new(c);
    const table *largest = NULL;
    SC_EACH (each, &all) {
        if (!each->has_dense_gradient || each->is_dense_anyway ||
            each->lookups / graph->steps > most_rows_used * each->weight->record.shape[0])
            continue;
        mark_table(graph, each, parts);
        largest = !largest || sc_graph_values(each->weight) > sc_graph_values(largest->weight) ? each : largest;
    }
    if (!largest || !sc_finding_claim_parts(c, f, parts, least_share))
        return false;
    uint32_t module = graph->storages.items[largest->weight->record.storage].module;
    double rows = largest->weight->record.shape[0], lookups = rint(largest->lookups / graph->steps);
    sc_finding_blame_first(c, f, graph->modules.items[module].frame);
    sc_json_add_string(f->numbers, "module", sc_case_module_name(c, module));
    sc_finding_number(f, "rows", rows);
    sc_finding_number(f, "lookups", lookups);
    f->title = "An embedding's whole table is updated for a few rows";
    f->evidence = sc_format(
        c->arena,
        "A step looks up at most %s of the %s rows of `%s`. Making a dense gradient and applying it takes %s.",
        sc_say_number(c->arena, lookups), sc_say_number(c->arena, rows), sc_case_module_name(c, module),
        sc_case_say_share(c, f->score));
    f->suggestion = "Build it with `sparse=True`, and train it with SGD, `SparseAdam` or Adagrad.";
    return true;
}

/* Each call of an operator on a list has a cost of its own, which shows where the lists are short. */
static bool check_groups(const sc_case *c, sc_finding *f) {
    const sc_step_graph *graph = &c->model->graph;
    const sc_graph_optimizer_record *most = NULL;
    SC_EACH (optimizer, &graph->optimizers)
        if (optimizer->groups >= FEWEST_GROUPS &&
            optimizer->groups / GROUPS_PER_SETTING >= optimizer->different_groups &&
            (!most || optimizer->groups > most->groups))
            most = optimizer;
    double calls = 0, overhead_s = 0, host_s = 0;
    SC_EACH_EVENT (event, graph) {
        if (event->pass != SC_PASS_OPTIMIZER)
            continue;
        bool is_on_list =
            sc_starts_with(event->name, "aten::_foreach_") || sc_starts_with(event->name, "aten::_fused_");
        calls += is_on_list;
        host_s += event->host_s;
        overhead_s += c->model->on_device || sc_model_is_small(c->model, event)
                          ? event->host_s
                          : event->host_s * event->gap_s / fmax(1e-12, event->gap_s + event->work_s);
    }
    if (!most || calls / graph->steps < most->groups / 2.0 || host_s <= 0)
        return false;
    double needless = 1 - (double)most->different_groups / most->groups;
    sc_finding_claim_hosts(c, f, SC_PHASE_OPTIMIZER,
                           c->evidence->phase_share[SC_PHASE_OPTIMIZER] * needless * overhead_s / host_s);
    sc_finding_blame_first(c, f, most->frame);
    sc_finding_note_files(c, f);
    sc_finding_number(f, "groups", most->groups);
    sc_finding_number(f, "different_groups", most->different_groups);
    sc_finding_number(f, "calls", calls / graph->steps);
    f->title = "The optimizer has many groups with the same settings";
    f->evidence = sc_format(c->arena,
                            "The optimizer has %u parameter groups, where %u would do. It updates each group "
                            "separately, in %s calls a step, and those small updates take %s.",
                            most->groups, most->different_groups, sc_say_number(c->arena, rint(calls / graph->steps)),
                            sc_case_say_share(c, f->score));
    f->suggestion = "Put the parameters that share their settings in one group, so that they are updated together.";
    f->expected_effect =
        c->model->on_device ? NULL : "Each tensor still has to be updated, so expect to save a part of it.";
    return f->score >= least_share;
}

const sc_rule sc_update_rules[] = {
    {"dense_embedding_gradient", SC_HAS_GRAPH, check_embedding, "compute", SC_RISK_MEDIUM,
     "With plain SGD the results are the same. Momentum and weight decay then reach only the rows that a step uses.",
     .explains = "slow_optimizer",
     .trigger = "A step uses at most 5% of an embedding's rows, and the dense gradient and its update take 5% of the "
                "time or more.",
     .fix = "Build the embedding with `sparse=True`.",
     .not_reported = "Tied weights, and a language model's vocabulary."},
    {"many_optimizer_groups", SC_HAS_GRAPH, check_groups, "compute", SC_RISK_LOW,
     "A saved optimizer state no longer fits, and a scheduler may tell the groups apart later.",
     .explains = "slow_optimizer launch_bound",
     .trigger = "A `foreach` or fused optimizer has at least 16 parameter groups, and at least four times as many "
                "groups as distinct settings. Their small updates take 5% of the time or more.",
     .fix = "Use one parameter group for each distinct setting."},
    {0},
};
