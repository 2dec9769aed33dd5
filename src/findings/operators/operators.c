/* What triggers a rule is counted, not timed, wherever that is possible: operators are timed one by one, which is good
 * enough to rank findings and no more. */
#include "findings/operators/operators.h"

#include <math.h>

#include "base/text.h"
#include "trace/names.h"

enum { MOST_PLACES = 5, FEWEST_TINY = 12 };

/* Below these, starting an operator costs about as much as its work. */
static const double tiny_bytes[] = {128 << 10, 4 << 20}, tiny_flops[] = {1e6, 1e8}; /* on a CPU, on an accelerator */
static const double least_flops_per_byte = 8;

typedef struct {
    const char *name;
    size_t place; /* the last place stands for none */
    double ns, bytes, flops, operand;
    bool is_view, is_direct, keeps_type, waits, branches;
} operation;

typedef struct {
    sc_place place;
    double growth; /* operators more, given the extra rows */
} site;

typedef struct {
    sc_arena *arena;
    SC_VECTOR(operation) operations;
    SC_VECTOR(site) sites;
    double total_ns, rows, extra_rows, issue_share;
    bool on_accelerator, is_compiled, has_batch_loop;
} model_case;

typedef bool operation_test(const model_case *c, const operation *op);

static size_t place_of(const model_case *c, yyjson_val *op) {
    int64_t place = sc_json_int(op, "place", -1);
    return place >= 0 && (size_t)place < c->sites.count ? (size_t)place : c->sites.count - 1;
}

static void read_operations(model_case *c, yyjson_val *passes) {
    size_t i, count, p, pass_count;
    yyjson_val *op, *pass;
    yyjson_arr_foreach (yyjson_arr_get_first(passes), i, count, op) {
        *SC_PUSH(c->arena, &c->operations) = (operation){
            .name = sc_json_string(op, "name", "?"),
            .place = place_of(c, op),
            .ns = sc_json_number(op, "ns", 0),
            .bytes = sc_json_number(op, "bytes", 0),
            .flops = sc_json_number(op, "flops", 0),
            .operand = sc_json_number(op, "operand", NAN),
            .is_view = sc_json_bool(op, "is_view", false),
            .is_direct = sc_json_bool(op, "is_direct", false),
            .keeps_type = sc_json_bool(op, "keeps_type", false),
            .waits = sc_json_bool(op, "waits", false),
            .branches = sc_json_bool(op, "branches", false),
        };
    }
    /* Noise only adds time, so each keeps its shortest, for as long as the passes agree. */
    yyjson_arr_foreach (passes, p, pass_count, pass) {
        yyjson_arr_foreach (pass, i, count, op) {
            operation *known = i < c->operations.count ? &c->operations.items[i] : NULL;
            if (!known || !sc_equal(known->name, sc_json_string(op, "name", "?")))
                break;
            known->ns = fmin(known->ns, sc_json_number(op, "ns", 0));
        }
    }
    SC_EACH (each, &c->operations)
        c->total_ns += each->ns;
}

static void read_sites(model_case *c, yyjson_val *places) {
    size_t i, count;
    yyjson_val *place;
    yyjson_arr_foreach (places, i, count, place) {
        *SC_PUSH(c->arena, &c->sites) =
            (site){{sc_json_string(place, "file", NULL), (int)sc_json_int(place, "line", 0),
                    sc_json_string(place, "function", "?"), sc_json_string(place, "source", NULL)}};
    }
    *SC_PUSH(c->arena, &c->sites) = (site){0};
}

/* A line loops over the batch if each extra row makes it run another operator. Layers and time steps do not. */
static void read_growth(model_case *c, yyjson_val *larger_pass) {
    size_t i, count;
    yyjson_val *op;
    if (!yyjson_is_arr(larger_pass) || c->extra_rows < 1)
        return;
    yyjson_arr_foreach (larger_pass, i, count, op) {
        c->sites.items[place_of(c, op)].growth++;
    }
    SC_EACH (each, &c->operations)
        c->sites.items[each->place].growth--;
    SC_EACH (each, &c->sites)
        c->has_batch_loop |= each->growth >= c->extra_rows;
}

static bool is_in_batch_loop(const model_case *c, const operation *op) {
    return c->has_batch_loop && c->sites.items[op->place].growth > 0;
}

static bool is_small(const model_case *c, const operation *op) {
    return op->is_view || (op->bytes <= tiny_bytes[c->on_accelerator] && op->flops <= tiny_flops[c->on_accelerator]);
}

static bool is_tiny(const model_case *c, const operation *op) {
    return is_small(c, op) && !op->is_view && !op->waits && !is_in_batch_loop(c, op);
}

static bool does_nothing(const model_case *c, const operation *op) {
    (void)c;
    static const struct {
        const char *name;
        double operand;
    } identities[] = {{"aten::add", 0},  {"aten::add_", 0}, {"aten::sub", 0},  {"aten::sub_", 0}, {"aten::mul", 1},
                      {"aten::mul_", 1}, {"aten::div", 1},  {"aten::div_", 1}, {"aten::pow", 1},  {"aten::pow_", 1}};
    for (size_t i = 0; op->is_direct && op->keeps_type && i < SC_COUNT(identities); i++)
        if (op->operand == identities[i].operand && sc_equal(op->name, identities[i].name))
            return true;
    return false;
}

static bool decides_branch(const model_case *c, const operation *op) {
    (void)c;
    return op->waits && op->branches;
}

static bool only_waits(const model_case *c, const operation *op) {
    (void)c;
    return op->waits && !op->branches;
}

/* Fused attention and recurrent kernels come without a count of their arithmetic. */
static bool is_compute(const operation *op) {
    if (op->flops > 0)
        return op->flops >= least_flops_per_byte * op->bytes;
    return sc_contains(op->name, "attention") || sc_contains(op->name, "rnn") || sc_contains(op->name, "transformer") ||
           sc_contains(op->name, "linalg") || sc_contains(op->name, "fft");
}

static int by_share(const void *left, const void *right) {
    const sc_place *a = left, *b = right;
    return a->share != b->share ? SC_ORDER(b->share, a->share) : SC_ORDER(a->line, b->line);
}

/* Gives a finding the time and the lines of the operators that pass a test, and counts them. */
static size_t claim(const model_case *c, sc_finding *finding, operation_test *test) {
    sc_place *places = SC_NEW_ARRAY(c->arena, sc_place, c->sites.count);
    size_t count = 0;
    SC_EACH (op, &c->operations) {
        if (!test(c, op))
            continue;
        double share = c->total_ns > 0 ? op->ns / c->total_ns : 0, before = places[op->place].share;
        places[op->place] = c->sites.items[op->place].place;
        places[op->place].share = before + share;
        finding->score = fmin(1, finding->score + share);
        count++;
    }
    qsort(places, c->sites.count, sizeof *places, by_share);
    for (size_t i = 0; i < c->sites.count && finding->where.count < MOST_PLACES; i++)
        if (places[i].file)
            *SC_PUSH(c->arena, &finding->where) = places[i];
    sc_json_add_int(finding->numbers, "operators", (int64_t)count);
    return count;
}

static const char *say_times(const model_case *c, size_t count) {
    return count == 1 ? "once a pass" : sc_format(c->arena, "%s times a pass", sc_say_number(c->arena, (double)count));
}

static bool check_batch_loop(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, is_in_batch_loop);
    sc_json_add_int(finding->numbers, "rows", (int64_t)c->rows);
    finding->title = "The model walks over the batch in Python";
    finding->evidence =
        sc_format(c->arena,
                  "These lines run %s operators for %.0f rows, and more with every row that is added. "
                  "They take about %s of the time.",
                  sc_say_number(c->arena, (double)count), c->rows, sc_say_share(c->arena, finding->score));
    finding->suggestion = "Pass the whole batch through at once; modules and most operators take a batch dimension, "
                          "and `torch.vmap` adds one.";
    finding->expected_effect = "Most of that time goes, and backward gets faster too.";
    return count > 0;
}

static bool check_tiny(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, is_tiny);
    finding->title = "Many tiny operators run one by one";
    finding->evidence =
        sc_format(c->arena, "%s operators a pass touch at most %s each, and take about %s of the time.",
                  sc_say_number(c->arena, (double)count), sc_say_bytes(c->arena, tiny_bytes[c->on_accelerator]),
                  sc_say_share(c->arena, finding->score));
    finding->suggestion = "Fuse them with `torch.compile`, or give each more to do with a larger batch.";
    finding->expected_effect = "Most of their time is the cost of starting them, which fusing removes.";
    return !c->is_compiled && count >= FEWEST_TINY && finding->score >= 0.3;
}

static bool check_redundant(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, does_nothing);
    finding->title = "Some operators change nothing";
    finding->evidence =
        sc_format(c->arena, "A tensor is shifted by 0, or scaled by or raised to 1, %s, for about %s of the time.",
                  say_times(c, count), sc_say_share(c->arena, finding->score));
    finding->suggestion = "Remove them, or skip them when the constant has that value.";
    finding->expected_effect = "Each saves a pass over its tensor, and a copy of it.";
    return !c->is_compiled && count > 0;
}

static bool check_branches(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, decides_branch);
    finding->title = "Python branches on a tensor's value";
    finding->evidence =
        sc_format(c->arena, "A value is read to decide a branch %s. Each read %s, and breaks a compiled graph.",
                  say_times(c, count), c->on_accelerator ? "waits for the device" : "would wait for an accelerator");
    finding->suggestion = "Choose on the device, with `torch.where` or a mask; `torch.cond` keeps a real branch.";
    finding->expected_effect = "On an accelerator, more than the reads' own time: the host can run ahead again.";
    return count > 0;
}

static bool check_syncs(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, only_waits);
    if (!c->on_accelerator)
        finding->basis = SC_BASIS_PRIOR;
    finding->title = c->on_accelerator ? "The host waits for the device" : "The host would wait for an accelerator";
    finding->evidence =
        sc_format(c->arena, "A tensor's value, or a size that depends on its values, is read %s.", say_times(c, count));
    finding->suggestion = "Keep values as tensors. `.item()`, `.cpu()`, `nonzero` and boolean indexing each wait.";
    finding->expected_effect = c->on_accelerator ? "More than the reads' own time: the host can run ahead again."
                                                 : "Next to nothing on a CPU.";
    return count > 0;
}

/* A sync, or a full launch queue, also keeps the call from returning early. */
static bool check_launches(const model_case *c, sc_finding *finding) {
    size_t count = claim(c, finding, is_small);
    SC_EACH (op, &c->operations)
        if (op->waits)
            return false;
    sc_json_add_number(finding->numbers, "issue_share", c->issue_share);
    finding->title = "The device finishes operators faster than the host launches them";
    finding->evidence = sc_format(c->arena, "Launching takes %s of a step, and %s of its %s operators are tiny.",
                                  sc_say_share(c->arena, c->issue_share), sc_say_number(c->arena, (double)count),
                                  sc_say_number(c->arena, (double)c->operations.count));
    finding->suggestion = "Use a larger batch, or CUDA graphs through `torch.compile(mode=\"reduce-overhead\")`.";
    finding->expected_effect = "A larger batch costs almost no more time until the device is full.";
    return c->on_accelerator && c->issue_share >= 0.85 && finding->score >= 0.5;
}

static const struct {
    const char *id;
    sc_risk risk;
    const char *risk_note, *tag;
    bool (*check)(const model_case *c, sc_finding *finding);
    const char *explained_by; /* the more specific findings, which stay ahead of it */
} operator_rules[] = {
    {"python_batch_loop", SC_RISK_LOW,
     "Rounding changes, and layers that use batch statistics then see the whole batch.", "compute", check_batch_loop},
    {"redundant_ops", SC_RISK_LOW, "The result is then the same tensor, not a copy: mind later in-place changes.",
     "compute", check_redundant, "python_batch_loop"},
    {"data_dependent_branch", SC_RISK_LOW,
     "`torch.where` computes both branches, so a NaN in the unused one can reach the gradients.", "sync",
     check_branches, "python_batch_loop"},
    {"host_sync_in_loop", SC_RISK_LOW, "Masks in place of indexing compute more elements.", "sync", check_syncs,
     "python_batch_loop"},
    {"tiny_ops", SC_RISK_LOW, "The start is slower, and rounding and random streams change.", "compute", check_tiny},
    {"launch_bound", SC_RISK_MEDIUM, "A larger batch changes training, and CUDA graphs need fixed shapes.", "compute",
     check_launches, "python_batch_loop tiny_ops"},
};

static void check_rules(const model_case *c, sc_findings *findings) {
    for (size_t i = 0; i < SC_COUNT(operator_rules); i++) {
        sc_finding finding = {.id = operator_rules[i].id,
                              .numbers = sc_json_new(c->arena),
                              .risk = operator_rules[i].risk,
                              .risk_note = operator_rules[i].risk_note};
        if (!operator_rules[i].check(c, &finding))
            continue;
        *SC_PUSH(c->arena, &finding.tags) = operator_rules[i].tag;
        sc_finding *at = SC_PUSH(c->arena, findings);
        for (; at > findings->items && !sc_contains(operator_rules[i].explained_by, at[-1].id); at--) {
            if (at[-1].basis != finding.basis ? at[-1].basis == SC_BASIS_MEASURED : at[-1].score >= finding.score)
                break;
            *at = at[-1];
        }
        *at = finding;
    }
}

static int by_total(const void *left, const void *right) {
    const sc_operator_total *a = left, *b = right;
    return a->share != b->share ? SC_ORDER(b->share, a->share) : strcmp(a->name, b->name);
}

static void add_totals(const model_case *c, sc_model_diagnosis *d) {
    sc_trace_names names = {.arena = c->arena};
    SC_EACH (op, &c->operations) {
        const char *name = *op->name ? op->name : "?";
        uint32_t id = sc_trace_names_add(&names, name, strlen(name));
        if (id > d->totals.count)
            *SC_PUSH(c->arena, &d->totals) = (sc_operator_total){name};
        double share = c->total_ns > 0 ? op->ns / c->total_ns : 0;
        d->totals.items[id - 1].count++;
        d->totals.items[id - 1].share += share;
        *(is_small(c, op) ? &d->overhead_share : is_compute(op) ? &d->compute_share : &d->memory_share) += share;
    }
    SC_SORT(&d->totals, by_total);
}

static void conclude(sc_model_diagnosis *d) {
    double most = fmax(d->overhead_share, fmax(d->compute_share, d->memory_share));
    if (most <= 0) {
        d->verdict = "The model ran no operators.";
        return;
    }
    d->dominant = most == d->compute_share ? "compute" : most == d->memory_share ? "memory" : "overhead";
    const char *kind = most == d->compute_share
                           ? "Compute dominates: lower precision or a smaller model would make it faster."
                       : most == d->memory_share
                           ? "Memory traffic dominates: fusing operators or lower precision would make it faster."
                           : "Its operators are so small that starting them dominates.";
    bool has_fault = d->findings.count && d->findings.items[0].basis == SC_BASIS_MEASURED;
    d->verdict = sc_format(d->arena, "%s. %s", has_fault ? d->findings.items[0].title : "No fault was found", kind);
}

static sc_summary summary_ms(sc_arena *arena, yyjson_val *list_ns) {
    sc_doubles values = {0};
    size_t i, count;
    yyjson_val *ns;
    yyjson_arr_foreach (list_ns, i, count, ns) {
        *SC_PUSH(arena, &values) = yyjson_get_num(ns) / 1e6;
    }
    return sc_summary_of(arena, values.items, values.count);
}

static void add_limits(const model_case *c, bool has_larger_pass, sc_model_diagnosis *d) {
    *SC_PUSH(c->arena, &d->limits) =
        "Only the forward pass is run. Shares are estimates, from operators timed one by one.";
    if (!has_larger_pass)
        *SC_PUSH(c->arena, &d->limits) =
            c->rows ? "python_batch_loop was not checked: the model failed on the same input with more rows."
                    : "python_batch_loop was not checked: the input holds no tensor with a batch dimension.";
    if (c->is_compiled)
        *SC_PUSH(c->arena, &d->limits) = "The model is compiled. Step time is the compiled model's, but operators are "
                                         "its eager code's, so tiny_ops and redundant_ops were not checked.";
}

sc_model_diagnosis sc_operators_diagnose(sc_arena *arena, yyjson_val *recording) {
    sc_model_diagnosis d = {.arena = arena,
                            .device = sc_json_string(recording, "device", "cpu"),
                            .step_ms = summary_ms(arena, sc_json_get(recording, "step_ns"))};
    model_case c = {
        .arena = arena,
        .rows = (double)sc_json_int(recording, "rows", 0),
        .extra_rows = (double)sc_json_int(recording, "extra_rows", 0),
        .issue_share = summary_ms(arena, sc_json_get(recording, "issue_ns")).median / d.step_ms.median,
        .on_accelerator = !sc_starts_with(d.device, "cpu"),
        .is_compiled = sc_json_bool(recording, "is_compiled", false),
    };
    read_sites(&c, sc_json_get(recording, "places"));
    read_operations(&c, sc_json_get(recording, "passes"));
    read_growth(&c, sc_json_get(recording, "larger_pass"));
    d.operator_count = c.operations.count;
    check_rules(&c, &d.findings);
    add_totals(&c, &d);
    conclude(&d);
    add_limits(&c, yyjson_is_arr(sc_json_get(recording, "larger_pass")), &d);
    return d;
}
