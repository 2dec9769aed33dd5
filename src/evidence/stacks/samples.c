#include "evidence/stacks/samples.h"

#include <math.h>

#include "base/clock.h"
#include "base/text.h"
#include "evidence/stacks/owners.h"
#include "evidence/stacks/sources.h"

/* A thread's clocks at a moment, between the readings on either side of it. */
static sc_clocks_record clocks_at(const sc_process *process, int64_t at_ns) {
    const sc_clocks_record *before = NULL, *after = NULL;
    SC_EACH (reading, &process->clocks) {
        if (reading->at_ns <= at_ns && (!before || reading->at_ns > before->at_ns))
            before = reading;
        if (reading->at_ns > at_ns && (!after || reading->at_ns < after->at_ns))
            after = reading;
    }
    if (!before || !after)
        return before ? *before : after ? *after : (sc_clocks_record){0};
    double part = (double)(at_ns - before->at_ns) / (double)(after->at_ns - before->at_ns);
    return (sc_clocks_record){at_ns, before->cpu_ns + (int64_t)(part * (double)(after->cpu_ns - before->cpu_ns)),
                              before->run_queue_ns +
                                  (int64_t)(part * (double)(after->run_queue_ns - before->run_queue_ns))};
}

static bool in_range(const sc_sample *sample, int64_t start_ns, int64_t end_ns) {
    return sample->record.at_ns > start_ns && sample->record.at_ns <= end_ns;
}

double sc_samples_weigh(sc_process *process, int64_t start_ns, int64_t end_ns, double seconds) {
    /* A worker may live for only a part of the window. A held trainer uses no processor between its steps. */
    sc_clocks_record first = clocks_at(process, start_ns), last = clocks_at(process, end_ns);
    double covered_s = fmin(seconds, sc_seconds(last.at_ns - first.at_ns));
    double cpu_s = fmax(0, sc_seconds(last.cpu_ns - first.cpu_ns));
    double queued_s = fmax(0, sc_seconds(last.run_queue_ns - first.run_queue_ns));
    double running_ticks = 0, waiting_ticks = 0;
    SC_EACH (sample, &process->samples) {
        running_ticks += in_range(sample, start_ns, end_ns) ? sample->record.running_ticks : 0;
        waiting_ticks += in_range(sample, start_ns, end_ns) ? sample->record.waiting_ticks : 0;
    }
    double waiting_share = covered_s > 0 ? fmax(0, 1 - (cpu_s + queued_s) / covered_s) : NAN;
    process->run_queue_share = cpu_s > 0 ? queued_s / (cpu_s + queued_s) : 0;

    /* Time that is neither running nor seen waiting (a hypervisor's, say) must not inflate a few waiting ticks. */
    static const double running_tick_s = SC_RUNNING_TICK_NS / 1e9, longest_kernel_tick_s = 0.01, waiting_tick_s = 0.005,
                        largest_stretch = 2;
    double total_s =
        process->steps.count
            ? seconds
            : fmin(seconds, fmax(covered_s, running_ticks * running_tick_s + waiting_ticks * waiting_tick_s));
    double waiting_s = isnan(waiting_share) ? waiting_ticks * waiting_tick_s : waiting_share * total_s;
    waiting_s = fmin(fmin(waiting_s, total_s), waiting_ticks * waiting_tick_s * largest_stretch);
    double running_s = fmin(total_s - waiting_s, running_ticks * longest_kernel_tick_s * largest_stretch /
                                                     (1.001 - process->run_queue_share));
    SC_EACH (sample, &process->samples) {
        if (!in_range(sample, start_ns, end_ns))
            continue;
        sample->running_s = running_ticks ? running_s * sample->record.running_ticks / running_ticks : 0;
        sample->waiting_s = waiting_ticks ? waiting_s * sample->record.waiting_ticks / waiting_ticks : 0;
    }
    return waiting_share;
}

/* A gap that sampling cannot explain is time that was moved to another phase after its samples were taken. */
void sc_samples_fit_phases(const sc_rank *rank) {
    static const double widest_gap = 0.1, largest_factor = 2;
    double sampled[SC_PHASE_COUNT] = {0};
    SC_EACH (sample, &rank->process->samples)
        sampled[sample->record.phase] += (sample->running_s + sample->waiting_s) / rank->seconds;
    SC_EACH (sample, &rank->process->samples) {
        double seen = sampled[sample->record.phase], timed = rank->phase_share[sample->record.phase];
        if (fabs(seen - timed) > widest_gap || fmax(seen, timed) >= largest_factor * fmin(seen, timed))
            continue;
        sample->running_s *= timed / seen;
        sample->waiting_s *= timed / seen;
    }
}

static uint16_t add_ticks(uint16_t a, uint16_t b) {
    return a + b < UINT16_MAX ? a + b : UINT16_MAX;
}

void sc_samples_merge(const sc_evidence *evidence, sc_process *process) {
    enum { MOST_UNMERGED = 20000, PARTS = 32 };
    if (process->samples.count <= MOST_UNMERGED || !evidence->measured)
        return;
    sc_sample **latest = SC_NEW_ARRAY(evidence->arena, sc_sample *, 2 * process->frames.count);
    const sc_step *steps = evidence->lead->steps.items;
    const sc_stall *stall = evidence->stalls.items, *stalls_end = stall ? stall + evidence->stalls.count : NULL;
    int64_t part_ns = (evidence->window_end_ns - evidence->window_start_ns) / PARTS, part_start_ns = 0;
    sc_sample *kept = process->samples.items;
    SC_EACH (sample, &process->samples) {
        int64_t at_ns = sample->record.at_ns;
        if (at_ns > evidence->window_end_ns) /* these say where it is now */
            *kept++ = *sample;
        if (!in_range(sample, evidence->window_start_ns, evidence->window_end_ns))
            continue;
        part_start_ns = at_ns > part_start_ns + part_ns ? at_ns : part_start_ns;
        while (stall != stalls_end && steps[stall->step].record.end_ns < at_ns)
            stall++;
        bool is_in_stall =
            stall != stalls_end && steps[stall->step].record.start_ns < at_ns && stall->phase == sample->record.phase;
        sc_sample **same = &latest[2 * sample->record.frame + is_in_stall], *sum = *same;
        if (!sum || sum->record.phase != sample->record.phase || sum->record.at_ns < part_start_ns) {
            *(*same = kept++) = *sample;
            continue;
        }
        sum->running_s += sample->running_s;
        sum->waiting_s += sample->waiting_s;
        sum->gil_s += sample->gil_s;
        sum->record.running_ticks = add_ticks(sum->record.running_ticks, sample->record.running_ticks);
        sum->record.waiting_ticks = add_ticks(sum->record.waiting_ticks, sample->record.waiting_ticks);
    }
    process->samples.count = (size_t)(kept - process->samples.items);
}

static const char *part_name(const sc_line_cost *line) {
    const sc_library_part *part = line->process->frames.items[line->frame].part;
    return part ? part->name : "";
}

sc_line_cost *sc_costs_find(const sc_costs *costs, const sc_line_cost *line) {
    const sc_frame *owner = sc_stack_owner(line->process, line->frame);
    SC_EACH (known, &costs->lines)
        if (sc_frames_share_line(sc_stack_owner(known->process, known->frame), owner) &&
            sc_equal(part_name(known), part_name(line)))
            return known;
    return NULL;
}

static void charge(sc_arena *arena, sc_costs *costs, const sc_line_cost *stack) {
    costs->running_s += stack->running_s;
    costs->waiting_s += stack->waiting_s;
    if (!sc_stack_owner(stack->process, stack->frame)->function->is_user_code)
        return;
    sc_line_cost *line = sc_costs_find(costs, stack);
    if (!line)
        *(line = SC_PUSH(arena, &costs->lines)) = (sc_line_cost){stack->process, stack->frame};
    line->running_s += stack->running_s;
    line->waiting_s += stack->waiting_s;
    line->count += stack->count;
    if (sc_line_seconds(stack) > line->heaviest) {
        line->heaviest = sc_line_seconds(stack);
        line->process = stack->process;
        line->frame = stack->frame;
    }
}

static int most_costly_first(const void *a, const void *b) {
    const sc_line_cost *left = a, *right = b;
    int order = SC_ORDER(sc_line_seconds(right), sc_line_seconds(left));
    return order ? order : SC_ORDER(left->frame, right->frame);
}

void sc_costs_sort(sc_costs *costs) {
    SC_SORT(&costs->lines, most_costly_first);
}

/* `stacks` is indexed by frame. */
static void charge_all(sc_arena *arena, sc_costs *costs, const sc_process *process, sc_line_cost *stacks) {
    for (uint32_t frame = 0; frame < process->frames.count; frame++) {
        stacks[frame].process = process;
        stacks[frame].frame = frame;
        if (stacks[frame].count)
            charge(arena, costs, &stacks[frame]);
    }
    sc_costs_sort(costs);
}

void sc_costs_add_samples(sc_arena *arena, sc_costs *costs, const sc_process *process, sc_sample_filter filter,
                          const void *context) {
    sc_line_cost *stacks = SC_NEW_ARRAY(arena, sc_line_cost, process->frames.count);
    SC_EACH (sample, &process->samples) {
        if (sample->running_s + sample->waiting_s <= 0 || !filter(process, sample, context))
            continue;
        sc_line_cost *stack = &stacks[sc_stack_charged(process, sample->record.frame, sample->record.phase)];
        stack->running_s += sample->running_s;
        stack->waiting_s += sample->waiting_s;
        stack->count += sample->record.running_ticks + sample->record.waiting_ticks;
    }
    charge_all(arena, costs, process, stacks);
}

bool sc_sample_in_phase(const sc_process *process, const sc_sample *sample, const void *phase) {
    (void)process;
    return sample->record.phase == *(const sc_phase *)phase;
}

static bool any_sample(const sc_process *process, const sc_sample *sample, const void *unused) {
    (void)process;
    (void)sample;
    (void)unused;
    return true;
}

sc_costs sc_costs_of_process(const sc_evidence *evidence, const sc_process *process) {
    sc_costs costs = {0};
    sc_costs_add_samples(evidence->arena, &costs, process, any_sample, NULL);
    return costs;
}

sc_costs sc_costs_of_spans(const sc_evidence *evidence, sc_span_kind kind) {
    const sc_process *process = evidence->lead;
    sc_line_cost *stacks = SC_NEW_ARRAY(evidence->arena, sc_line_cost, process->frames.count);
    SC_EACH (span, &process->spans) {
        if (span->kind != kind || span->end_ns <= evidence->window_start_ns || span->end_ns > evidence->window_end_ns)
            continue;
        stacks[span->frame].running_s += sc_seconds(span->duration_ns);
        stacks[span->frame].count++;
    }
    SC_EACH (calls, &process->folded_calls) {
        if (calls->kind != kind || calls->at_ns > evidence->window_end_ns)
            continue;
        stacks[calls->frame].running_s += calls->ns * 1e-9;
        stacks[calls->frame].count += (size_t)calls->calls;
    }
    sc_costs costs = {0};
    charge_all(evidence->arena, &costs, process, stacks);
    return costs;
}

static sc_place place_at(const sc_evidence *evidence, const sc_frame *user, const sc_function *inside) {
    return (sc_place){
        .file = sc_sources_path(evidence, user->function->file),
        .line = user->line,
        .function = user->function->name,
        .source = user->source,
        .share = NAN,
        .inside = inside ? sc_function_say(evidence->arena, inside) : NULL,
    };
}

bool sc_place_of(const sc_evidence *evidence, const sc_process *process, uint32_t frame, sc_place *out) {
    const sc_frame *frames = process->frames.items, *user = &frames[frames[frame].user],
                   *entry = sc_library_entry(process, frame);
    if (user->function->is_user_code)
        *out = place_at(evidence, user, entry ? entry->function : NULL);
    return user->function->is_user_code;
}

sc_place sc_place_of_cost(const sc_evidence *evidence, const sc_line_cost *line) {
    const sc_library_part *part = line->process->frames.items[line->frame].part;
    const sc_frame *entry = sc_library_entry(line->process, line->frame);
    sc_place place = place_at(evidence, sc_stack_owner(line->process, line->frame),
                              part    ? part->function
                              : entry ? entry->function
                                      : NULL);
    place.part = part ? part->name : NULL;
    place.builds_part = part && part->is_built_there;
    return place;
}
