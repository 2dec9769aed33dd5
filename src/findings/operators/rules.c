/* What triggers a rule is counted, not timed, wherever that is possible: operators are timed one by one, which is good
 * enough to rank findings and no more. */
#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "findings/rule.h"

enum { FEWEST_TINY = 12 };

typedef bool operation_test(const sc_operator_log *log, const sc_operator *op);

static bool is_in_batch_loop(const sc_operator_log *log, const sc_operator *op) {
    return log->has_batch_loop && log->sites.items[op->place].growth > 0;
}

static bool is_tiny(const sc_operator_log *log, const sc_operator *op) {
    return sc_operator_is_small(log, op) && !op->is_view && !op->waits && !is_in_batch_loop(log, op);
}

static bool does_nothing(const sc_operator_log *log, const sc_operator *op) {
    (void)log;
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

static bool decides_branch(const sc_operator_log *log, const sc_operator *op) {
    (void)log;
    return op->waits && op->branches;
}

static bool only_waits(const sc_operator_log *log, const sc_operator *op) {
    (void)log;
    return op->waits && !op->branches;
}

static int by_share(const void *left, const void *right) {
    const sc_place *a = left, *b = right;
    return a->share != b->share ? SC_ORDER(b->share, a->share) : SC_ORDER(a->line, b->line);
}

/* Gives a finding the time and the lines of the operators that pass a test, and counts them. */
static size_t claim(const sc_case *c, sc_finding *f, operation_test *test) {
    sc_place *places = SC_NEW_ARRAY(c->arena, sc_place, c->operators->sites.count);
    size_t count = 0;
    SC_EACH (op, &c->operators->operators) {
        if (!test(c->operators, op))
            continue;
        double share = c->operators->total_ns > 0 ? op->ns / c->operators->total_ns : 0,
               before = places[op->place].share;
        places[op->place] = c->operators->sites.items[op->place].place;
        places[op->place].share = before + share;
        f->score = fmin(1, f->score + share);
        count++;
    }
    qsort(places, c->operators->sites.count, sizeof *places, by_share);
    for (size_t i = 0; i < c->operators->sites.count; i++)
        if (places[i].file)
            sc_finding_add_place(f, &places[i]);
    f->claim[SC_PHASE_FORWARD] = f->score;
    f->is_about_time = true;
    sc_json_add_int(f->numbers, "operators", (int64_t)count);
    return count;
}

static const char *say_times(const sc_case *c, size_t count) {
    return count == 1 ? "once a pass" : sc_format(c->arena, "%s times a pass", sc_say_number(c->arena, (double)count));
}

static bool check_batch_loop(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, is_in_batch_loop);
    sc_json_add_int(f->numbers, "rows", (int64_t)c->operators->rows);
    f->title = "The model loops over the batch in Python";
    f->evidence =
        sc_format(c->arena,
                  "These lines run %s operators for %.0f rows, and more with every row that is added. "
                  "They take about %s of the time.",
                  sc_say_number(c->arena, (double)count), c->operators->rows, sc_say_share(c->arena, f->score));
    f->suggestion = "Pass the whole batch through at once; modules and most operators take a batch dimension, "
                    "and `torch.vmap` adds one.";
    f->expected_effect = "Most of that time goes, and backward gets faster too.";
    return count > 0;
}

static bool check_tiny(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, is_tiny);
    f->title = "Many tiny operators run one by one";
    f->evidence = sc_format(c->arena, "%s operators a pass touch at most %s each, and take about %s of the time.",
                            sc_say_number(c->arena, (double)count),
                            sc_say_bytes(c->arena, sc_work_tiny_bytes(c->operators->on_accelerator)),
                            sc_say_share(c->arena, f->score));
    f->suggestion = "Fuse them with `torch.compile`, or give each more to do with a larger batch.";
    f->expected_effect = "Most of their time is launch overhead, which fusing removes.";
    return count >= FEWEST_TINY && f->score >= 0.3;
}

static bool check_redundant(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, does_nothing);
    f->title = "Some operators change nothing";
    f->evidence =
        sc_format(c->arena, "A tensor is shifted by 0, or scaled by or raised to 1, %s, for about %s of the time.",
                  say_times(c, count), sc_say_share(c->arena, f->score));
    f->suggestion = "Remove them, or skip them when the constant has that value.";
    f->expected_effect = "Each saves a pass over its tensor, and a copy of it.";
    return count > 0;
}

static bool check_branches(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, decides_branch);
    f->title = "Python branches on a tensor's value";
    f->evidence =
        sc_format(c->arena, "A value is read to decide a branch %s. Each read %s, and breaks a compiled graph.",
                  say_times(c, count), c->operators->on_accelerator ? "waits for the GPU" : "would wait for a GPU");
    f->suggestion = "Choose on the GPU, with `torch.where` or a mask; `torch.cond` keeps a real branch.";
    f->expected_effect = "On a GPU, more than the reads' own time: the CPU can run ahead again.";
    return count > 0;
}

static bool check_syncs(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, only_waits);
    if (!c->operators->on_accelerator)
        f->basis = SC_BASIS_PRIOR;
    f->title = c->operators->on_accelerator ? "The CPU waits for the GPU" : "The CPU would wait for a GPU";
    f->evidence =
        sc_format(c->arena, "A tensor's value, or a size that depends on its values, is read %s.", say_times(c, count));
    f->suggestion = "Keep values as tensors. `.item()`, `.cpu()`, `nonzero` and boolean indexing each wait.";
    f->expected_effect = c->operators->on_accelerator ? "More than the reads' own time: the CPU can run ahead again."
                                                      : "Next to nothing on a CPU.";
    return count > 0;
}

/* A sync, or a full launch queue, also keeps the call from returning early. */
static bool check_launches(const sc_case *c, sc_finding *f) {
    size_t count = claim(c, f, sc_operator_is_small);
    SC_EACH (op, &c->operators->operators)
        if (op->waits)
            return false;
    sc_json_add_number(f->numbers, "issue_share", c->operators->issue_share);
    f->title = "The GPU finishes operators faster than the CPU launches them";
    f->evidence = sc_format(c->arena, "Launching takes %s of a step, and %s of its %s operators are tiny.",
                            sc_say_share(c->arena, c->operators->issue_share), sc_say_number(c->arena, (double)count),
                            sc_say_number(c->arena, (double)c->operators->operators.count));
    f->suggestion = "Use a larger batch, or CUDA Graphs through `torch.compile(mode=\"reduce-overhead\")`.";
    f->expected_effect = "A larger batch costs almost no more time until the GPU is fully used.";
    return c->operators->on_accelerator && c->operators->issue_share >= 0.85 && f->score >= 0.5;
}

const sc_rule sc_operator_rules[] = {
    {"python_batch_loop", SC_HAS_LARGER_PASS, check_batch_loop, "compute", SC_RISK_LOW,
     "Rounding changes, and layers that use batch statistics then see the whole batch.",
     .explains = "redundant_ops data_dependent_branch host_sync_in_loop launch_bound", .stays_as_prior = true,
     .trigger = "A line runs more operators for every row that is added to the batch.",
     .fix = "Pass the whole batch through at once, or use `torch.vmap`."},
    {"redundant_ops", SC_HAS_EAGER_MODEL, check_redundant, "compute", SC_RISK_LOW,
     "The result is then the same tensor, not a copy: mind later in-place changes.", .stays_as_prior = true,
     .trigger = "Your code adds or subtracts the number 0, or multiplies by, divides by or raises to the number 1, and "
                "the dtype stays the same.",
     .fix = "Remove the operation."},
    {"data_dependent_branch", SC_HAS_OPERATORS, check_branches, "sync", SC_RISK_LOW,
     "`torch.where` computes both branches, so a NaN in the unused one can reach the gradients.",
     .stays_as_prior = true, .trigger = "A tensor's value goes straight into an `if`, a `while` or an `assert`.",
     .fix = "Use `torch.where` or a mask."},
    {"host_sync_in_loop", SC_HAS_OPERATORS, check_syncs, "sync", SC_RISK_LOW,
     "Masks in place of indexing compute more elements.", .stays_as_prior = true,
     .trigger = "The forward pass reads a tensor's value, or a size that depends on values, other than to branch on "
                "it. On the CPU this is general advice.",
     .fix = "Keep values as tensors."},
    {"tiny_ops", SC_HAS_EAGER_MODEL, check_tiny, "compute", SC_RISK_LOW,
     "The start is slower, and rounding and random streams change.", .explains = "launch_bound",
     .trigger = "12 or more tiny operators, outside any loop over the batch, take 30% of the forward pass or more. An "
                "operator is tiny if it touches at most 128 KiB and does at most a million FLOPs; on a GPU, 4 MiB and "
                "100 million.",
     .fix = "Use `torch.compile`, or a larger batch."},
    {"launch_bound", SC_HAS_OPERATORS, check_launches, "compute", SC_RISK_MEDIUM,
     "A larger batch changes training, and CUDA Graphs need fixed shapes.",
     .trigger = "On a GPU, in a forward pass without synchronizations, launching kernels takes 85% of the pass or "
                "more, and tiny operators take half of the time.",
     .fix = "Use a larger batch, or CUDA Graphs."},
    {0},
};
