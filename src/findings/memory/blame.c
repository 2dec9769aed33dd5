#include "findings/memory/blame.h"

#include <math.h>

#include "base/text.h"

enum { FEWEST_STEPS = 7, FEWEST_STEPS_AFTER_RUNNING_OUT = 4 };
static const double smallest_line_part = 0.05;

bool sc_memory_can_show_growth(const sc_memory_profile *run, const sc_memory_rank *rank) {
    return rank->steps.count >= (run->ran_out ? FEWEST_STEPS_AFTER_RUNNING_OUT : FEWEST_STEPS);
}

bool sc_memory_claim(const sc_case *c, sc_finding *f, double share) {
    f->score = fmax(0, fmin(1, share));
    f->score_is_of_memory = true;
    sc_json_add_int(f->numbers, "rank", sc_case_memory(c)->rank);
    if (c->ranks > 1)
        f->evidence = sc_format(c->arena, "Rank %d: %s", sc_case_memory(c)->rank, f->evidence);
    return sc_case_peak(c) > 0;
}

void sc_memory_blame(sc_finding *f, const sc_memory_lines *lines, sc_memory_part part) {
    double largest = 0;
    SC_EACH (line, lines) {
        if (part != SC_MEMORY_PART_COUNT && line->part != SC_MEMORY_PART_COUNT && line->part != part)
            continue;
        largest = fmax(largest, line->bytes);
        if (line->bytes >= smallest_line_part * largest)
            sc_finding_add_place(f, &line->place);
    }
}
