#include "evidence/graph/operators.h"

#include <math.h>

#include "base/fields.h"
#include "base/text.h"
#include "evidence/graph/arithmetic.h"

typedef struct {
    sc_operator_log log;
    sc_doubles step_ns, issue_ns;
    SC_VECTOR(sc_operators) passes;
    sc_operators larger_pass;
} recorded;

static const sc_field operator_fields[] = {
    {SC_FIELD(sc_operator, name), .text = "?"}, {SC_FIELD(sc_operator, place), SC_OR(-1)},
    {SC_FIELD(sc_operator, ns), SC_OR(0)},      {SC_FIELD(sc_operator, bytes), SC_OR(0)},
    {SC_FIELD(sc_operator, flops), SC_OR(0)},   {SC_FIELD(sc_operator, operand)},
    {SC_FIELD(sc_operator, is_view)},           {SC_FIELD(sc_operator, is_direct)},
    {SC_FIELD(sc_operator, keeps_type)},        {SC_FIELD(sc_operator, waits)},
    {SC_FIELD(sc_operator, branches)},          {0},
};
static const sc_field site_fields[] = {
    {SC_FIELD_AS("file", sc_operator_site, place.file)},
    {SC_FIELD_AS("line", sc_operator_site, place.line)},
    {SC_FIELD_AS("function", sc_operator_site, place.function), .text = "?"},
    {SC_FIELD_AS("source", sc_operator_site, place.source)},
    {0},
};
static const sc_field pass_fields[] = {{"", 0, SC_FIELD_LIST, operator_fields, sizeof(sc_operator)}, {0}};
static const sc_field time_fields[] = {{"", 0, SC_FIELD_NUMBER, SC_OR(0)}, {0}};
static const sc_field recorded_fields[] = {
    {SC_FIELD_AS("device", recorded, log.device), .text = "cpu"},
    {SC_FIELD_AS("is_compiled", recorded, log.is_compiled)},
    {SC_FIELD_AS("rows", recorded, log.rows), SC_OR(0)},
    {SC_FIELD_AS("extra_rows", recorded, log.extra_rows), SC_OR(0)},
    {SC_LIST("places", recorded, log.sites, site_fields)},
    {SC_LIST("step_ns", recorded, step_ns, time_fields)},
    {SC_LIST("issue_ns", recorded, issue_ns, time_fields)},
    {SC_LIST("passes", recorded, passes, pass_fields)},
    {SC_LIST("larger_pass", recorded, larger_pass, operator_fields)},
    {0},
};

static size_t site_of(const sc_operator_log *log, const sc_operator *op) {
    return op->place < log->sites.count ? op->place : log->sites.count - 1;
}

/* Noise only adds time, so each keeps its shortest, for as long as the passes agree. */
static void keep_shortest(sc_operators *known, const sc_operators *pass) {
    for (size_t i = 0; i < known->count && i < pass->count && sc_equal(known->items[i].name, pass->items[i].name); i++)
        known->items[i].ns = fmin(known->items[i].ns, pass->items[i].ns);
}

/* A line loops over the batch if each extra row makes it run another operator. Layers and time steps do not. */
static void find_growth(sc_operator_log *log, const sc_operators *larger_pass) {
    SC_EACH (op, larger_pass)
        log->sites.items[site_of(log, op)].growth++;
    SC_EACH (op, &log->operators)
        log->sites.items[op->place].growth--;
    SC_EACH (site, &log->sites)
        log->has_batch_loop |= site->growth >= log->extra_rows;
}

static sc_summary summary_ms(sc_arena *arena, sc_doubles ns) {
    SC_EACH (value, &ns)
        *value /= 1e6;
    return sc_summary_of(arena, ns.items, ns.count);
}

const sc_operator_log *sc_operator_log_read(sc_arena *arena, yyjson_val *recording) {
    recorded *read = SC_NEW(arena, recorded);
    sc_fields_read(arena, recorded_fields, recording, read);
    sc_operator_log *log = &read->log;
    *SC_PUSH(arena, &log->sites) = (sc_operator_site){0};
    log->operators = read->passes.count ? read->passes.items[0] : (sc_operators){0};
    SC_EACH (pass, &read->passes)
        keep_shortest(&log->operators, pass);
    SC_EACH (op, &log->operators) {
        op->place = site_of(log, op);
        log->total_ns += op->ns;
    }
    log->step_ms = summary_ms(arena, read->step_ns);
    log->issue_share = summary_ms(arena, read->issue_ns).median / log->step_ms.median;
    log->on_accelerator = !sc_starts_with(log->device, "cpu");
    log->has_larger_pass = yyjson_is_arr(sc_json_get(recording, "larger_pass"));
    if (log->has_larger_pass && log->extra_rows >= 1)
        find_growth(log, &read->larger_pass);
    return log;
}

bool sc_operator_is_small(const sc_operator_log *log, const sc_operator *op) {
    return op->is_view || sc_work_is_small(log->on_accelerator, op->bytes, op->flops);
}
