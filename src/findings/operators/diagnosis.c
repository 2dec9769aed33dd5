#include "findings/operators/diagnosis.h"

#include <math.h>

#include "base/text.h"
#include "evidence/graph/arithmetic.h"
#include "findings/engine.h"
#include "trace/names.h"

static const double least_flops_per_byte = 8;

/* Fused attention and recurrent kernels come without a count of their arithmetic. */
static bool is_compute(const sc_operator *op) {
    return op->flops > 0 ? op->flops >= least_flops_per_byte * op->bytes : sc_work_is_heavy(op->name);
}

static int by_total(const void *left, const void *right) {
    const sc_operator_total *a = left, *b = right;
    return a->share != b->share ? SC_ORDER(b->share, a->share) : strcmp(a->name, b->name);
}

static void add_totals(const sc_operator_log *log, sc_model_diagnosis *d) {
    sc_trace_names names = {.arena = d->arena};
    SC_EACH (op, &log->operators) {
        const char *name = *op->name ? op->name : "?";
        size_t index = sc_trace_names_add(&names, name, strlen(name)) - 1; /* id 0 is the empty name */
        if (index >= d->totals.count)
            *SC_PUSH(d->arena, &d->totals) = (sc_operator_total){name};
        double share = log->total_ns > 0 ? op->ns / log->total_ns : 0;
        d->totals.items[index].count++;
        d->totals.items[index].share += share;
        *(sc_operator_is_small(log, op) ? &d->overhead_share
          : is_compute(op)              ? &d->compute_share
                                        : &d->memory_share) += share;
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
                           : "Its operators are so small that launch overhead dominates.";
    bool has_fault = d->findings.count && d->findings.items[0].basis == SC_BASIS_MEASURED;
    d->verdict = sc_format(d->arena, "%s. %s", has_fault ? d->findings.items[0].title : "No problem was found", kind);
}

sc_model_diagnosis sc_operators_diagnose(sc_arena *arena, yyjson_val *recording) {
    const sc_operator_log *log = sc_operator_log_read(arena, recording);
    sc_case c = {arena, SC_HAS_OPERATORS, .operators = log};
    sc_case_expect(&c, SC_HAS_LARGER_PASS, log->has_larger_pass,
                   log->rows ? "the model failed on the same input with more rows"
                             : "the input holds no tensor with a batch dimension");
    sc_case_expect(&c, SC_HAS_EAGER_MODEL, !log->is_compiled,
                   "the model is compiled, so step time is the compiled model's, but operators are its eager code's");
    sc_model_diagnosis d = {arena, log->device, .operator_count = log->operators.count, .step_ms = log->step_ms,
                            .findings = sc_engine_find(&c)};
    add_totals(log, &d);
    conclude(&d);
    *SC_PUSH(arena, &d.limits) = "Only the forward pass is run. Shares are estimates, from operators timed one by one.";
    sc_engine_add_unchecked(&c, &d.limits);
    return d;
}
