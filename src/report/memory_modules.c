#include "report/memory_modules.h"

#include <math.h>

#include "base/text.h"

enum { MIB = 1 << 20, MOST_BLOCKS = 30, BLOCKS_IN_TERMINAL = 8 };
static const double smallest_share = 0.01;

static void add_module(sc_result row, const sc_memory_module *module) {
    sc_result_text(row, "name", NULL, module->name);
    sc_result_text(row, NULL, "Module", *module->name ? module->name : "(the model)");
    sc_result_text(row, "type", "Type", module->type);
    sc_result_number(row, "calls", "Calls", module->calls, SC_UNIT_COUNT);
    sc_result_number(row, "activation_mib", "Keeps", module->bytes / MIB, SC_UNIT_MIB);
}

void sc_report_memory_modules(sc_result to, const sc_memory_activations *kept) {
    sc_result list = sc_result_list(to, "modules", NULL);
    SC_EACH (module, &kept->modules)
        add_module(sc_result_row(list, false), module);
    sc_result_number(to, "outside_modules_mib", NULL, kept->is_known ? kept->outside_bytes / MIB : NAN, SC_UNIT_MIB);
}

static int largest_first(const void *a, const void *b) {
    const sc_memory_module *left = a, *right = b;
    int order = left->bytes != right->bytes ? SC_ORDER(right->bytes, left->bytes) : strcmp(left->name, right->name);
    return order ? order : strcmp(left->type, right->type);
}

static void add_table(sc_result to, const sc_memory_activations *kept, size_t most) {
    SC_VECTOR(sc_memory_module) rows = {0};
    SC_EACH (block, &kept->blocks)
        if (block->sum.bytes > smallest_share * kept->bytes)
            *SC_PUSH(to.json.arena, &rows) = block->sum;
    SC_SORT(&rows, largest_first);
    sc_result list = sc_result_list(to, "blocks", "Activations, by module");
    for (size_t i = 0; i < rows.count && i < most; i++)
        add_module(sc_result_row(list, true), &rows.items[i]);
    if (rows.count && kept->outside_bytes > smallest_share * kept->bytes)
        add_module(sc_result_row(sc_result_again(list), true),
                   &(sc_memory_module){"(outside modules)", NULL, NAN, kept->outside_bytes});
}

void sc_report_memory_blocks(sc_result to, const sc_memory_activations *kept) {
    sc_document_show(to.document, SC_SHOW_IN_TERMINAL);
    add_table(sc_result_again(to), kept, BLOCKS_IN_TERMINAL);
    sc_document_show(to.document, SC_SHOW_IN_FILES);
    add_table(to, kept, MOST_BLOCKS);
    sc_document_show(to.document, SC_SHOW_EVERYWHERE);
}
