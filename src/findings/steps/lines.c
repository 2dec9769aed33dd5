/* Rules for what no other rule knows: a costly line, a step time that climbs, and stalls that keep coming. */
#include <math.h>

#include "base/text.h"
#include "evidence/stacks/survey.h"
#include "evidence/steps/stalls.h"
#include "evidence/steps/trend.h"
#include "findings/steps/real_work.h"

enum { FEWEST_TICKS = 8 };
static const double hot_share = 0.10, warm_share = 0.05;

static const char *advice_for(const sc_case *c, const sc_line_cost *line, const sc_place *place) {
    static const struct {
        const char *sign, *advice;
    } advice[] = {
        {"sleep(", "Remove the sleep, or wait in another thread."},
        {"deepcopy", "Copy less often, or copy only the tensors, in place, with `copy_`."},
        {"subprocess", "Do not start a program in the loop; run it rarely, or in another thread."},
        {"matplotlib", "Plot less often, or after training."},
        {"sklearn", "Gather the predictions, and compute the metric once an epoch."},
        {"pandas", "Append to a list in the loop, and build the table once, afterwards."},
        {"json.", "Parse or write this once, outside the loop, or far less often."},
        {"pickle", "Write this less often, or in another thread."},
        {"fsync", "Let the system flush the file, or flush far less often."},
        {"torch.cat(", "If this grows a tensor, append to a list instead and join it once."},
        {"torch.tensor(", "Do not go through Python numbers: index or stack the tensors directly."},
        {".tolist()", "Keep the values in a tensor, and use tensor operations on it."},
        {"torchmetrics.", "Only update the metric in each step, and compute it once an epoch."},
        {"Logger", "Log less often, or log fewer values."},
    };
    const char *text =
        sc_format(c->arena, "%s %s", place->source ? place->source : "", place->inside ? place->inside : "");
    for (size_t i = 0; i < SC_COUNT(advice); i++)
        if (sc_contains(text, advice[i].sign))
            return advice[i].advice;
    if (place->part && sc_stack_is_in_framework_loop(line->process, line->frame))
        return sc_format(c->arena, "Have `%s` run less often, or do without it.", place->part);
    if (line->waiting_s > line->running_s)
        return "The line mostly waits: do it less often, or in another thread, so that training goes on meanwhile.";
    if (sc_stack_makes_batch(line->process, line->frame))
        return "This makes the batches: use tensor operations on the whole batch, or move it into a DataLoader with "
               "workers.";
    return "Do this once before the loop, do it less often, or replace Python loops with tensor operations.";
}

typedef struct {
    const sc_case *c;
    sc_costs costs;
} hot_lines;

static bool is_on_hot_line(const sc_process *process, const sc_sample *sample, const void *context) {
    const hot_lines *hot = context;
    return sc_costs_find(&hot->costs, &(sc_line_cost){process, sample->record.frame}) &&
           sc_sample_is_side_work(process, sample, hot->c);
}

/* A slow function spreads its time over several lines, so smaller ones count if they share one. */
static double function_seconds(const sc_costs *costs, const sc_line_cost *of) {
    const sc_frame *frames = of->process->frames.items;
    const sc_function *function = frames[frames[of->frame].user].function;
    double seconds = 0;
    SC_EACH (line, &costs->lines)
        seconds += frames[frames[line->frame].user].function == function ? sc_line_seconds(line) : 0;
    return seconds;
}

static bool check_hot_line(const sc_case *c, sc_finding *f) {
    sc_costs all = {0};
    sc_costs_add_samples(c->arena, &all, c->lead, sc_sample_is_side_work, c);
    double seconds = c->evidence->seconds;
    hot_lines hot = {c};
    SC_EACH (line, &all.lines) {
        if (sc_line_seconds(line) < warm_share * seconds || line->count < FEWEST_TICKS)
            break;
        *SC_PUSH(c->arena, &hot.costs.lines) = *line;
        hot.costs.running_s += line->running_s;
        hot.costs.waiting_s += line->waiting_s;
    }
    const sc_line_cost *top = hot.costs.lines.items;
    if (!top || (sc_line_seconds(top) < hot_share * seconds && function_seconds(&all, top) < 2 * hot_share * seconds))
        return false;
    sc_finding_claim_samples(c, f, is_on_hot_line, &hot);
    sc_finding_blame(c, f, &hot.costs, f->score);
    if (f->score < warm_share || !f->where.count)
        return false;
    const sc_place *place = f->where.items;
    double waiting_part = top->waiting_s / sc_line_seconds(top);
    sc_finding_number(f, "line_share", place->share);
    sc_finding_number(f, "line_ms_per_step", 1e3 * place->share * seconds / c->evidence->counted_steps);
    sc_finding_number(f, "waiting_share_of_line", waiting_part);
    f->title = hot.costs.lines.count > 1 ? "A few lines outside the model take much of the time"
                                         : "One line outside the model takes much of the time";
    f->evidence = sc_format(c->arena, "%s takes %s, %s%s%s%s.", sc_place_say(c->arena, f->where.items),
                            sc_case_say_share(c, place->share), waiting_part > 0.5 ? "mostly waiting" : "computing",
                            place->inside ? " in `" : "", place->inside ? place->inside : "", place->inside ? "`" : "");
    if (place->part) {
        f->title = "Code that a library runs for you takes much of the time";
        f->evidence = sc_format(c->arena, "Training spends %s %s%s.", sc_case_say_share(c, place->share),
                                sc_place_say_where(c->arena, place), waiting_part > 0.5 ? ", mostly waiting" : "");
    }
    double leads_share = sc_line_seconds(top) / seconds;
    if (c->evidence->ranks.count > 1 && !sc_device_was_seen(c->device) && leads_share > 1.1 * place->share)
        f->evidence =
            sc_format(c->arena, "%s That is spread over all ranks: the first spends %s of its own time there.",
                      f->evidence, sc_say_share(c->arena, leads_share));
    if (f->where.count > 1)
        f->evidence = sc_format(c->arena, "%s With %s, that makes %s.", f->evidence,
                                f->where.count > 2 ? "the other lines" : sc_place_say(c->arena, place + 1),
                                sc_say_share(c->arena, f->score));
    if (!c->facts->survey.seen && !place->part)
        f->evidence = sc_format(
            c->arena, "%s No step was traced line by line, so check that the line is not the model's own work.",
            f->evidence);
    f->suggestion = advice_for(c, top, place);
    return true;
}

typedef struct {
    int64_t from_ns, to_ns;
    sc_phase phase;
} period;

static bool is_in_period(const sc_process *process, const sc_sample *sample, const void *context) {
    const period *p = context;
    return sample->record.at_ns > p->from_ns && sample->record.at_ns <= p->to_ns &&
           sc_sample_in_phase(process, sample, &p->phase);
}

static bool check_drift(const sc_case *c, sc_finding *f) {
    sc_trend trend = sc_trend_of(c->evidence);
    if (!trend.parts)
        return false;
    const double *first = trend.usual_s[0], *last = trend.usual_s[trend.parts - 1];
    period late = {trend.last_part_ns, c->evidence->window_end_ns, SC_PHASE_OTHER};
    double growth_s = 0;
    for (sc_phase phase = 0; phase < SC_PHASE_COUNT; phase++) {
        late.phase = last[phase] - first[phase] > growth_s ? phase : late.phase;
        growth_s = fmax(growth_s, last[phase] - first[phase]);
    }
    double first_s = first[SC_PHASE_COUNT], last_s = last[SC_PHASE_COUNT], early_s = first[late.phase], excess_s = 0;
    /* A machine that slows down stretches every phase alike, so the one that grew must have gained in share too. */
    bool gained = early_s > 0.8 * first_s || (early_s + growth_s) / last_s > early_s / first_s + 0.05;
    if (growth_s < 0.2 * first_s || last_s < 1.1 * first_s || !gained)
        return false;
    /* And it must grow in every part of the run. A busy neighbour makes a step or a hump, not a slope. */
    for (size_t i = 1; i < trend.parts; i++) {
        if (trend.usual_s[i][late.phase] < trend.usual_s[i - 1][late.phase] + 0.025 * first_s)
            return false;
        excess_s += (trend.usual_s[i][late.phase] - early_s) * trend.part_steps;
    }
    double steps = trend.part_steps * ((double)trend.parts - 1);
    double share = fmin(excess_s, (last_s - first_s) * steps) / trend.seconds;
    bool is_devices = sc_device_was_seen(c->device) && c->device->idle[late.phase] < 0.5 * share;
    sc_costs costs = {0};
    if (is_devices) { /* the host only waits longer for it, wherever it happens to */
        sc_finding_claim(c, f, SC_PHASE_BACKWARD, share);
        sc_finding_claim(c, f, SC_PHASE_FORWARD, share - f->score);
    } else {
        sc_finding_claim_hosts(c, f, late.phase, excess_s / trend.seconds);
        sc_costs_add_samples(c->arena, &costs, c->lead, is_in_period, &late);
    }
    if (c->folded && costs.lines.count) /* only the very end is left, which says little of smaller lines */
        costs.lines.count = 1;
    sc_finding_blame(c, f, &costs, f->score);
    sc_finding_number(f, "first_ms", 1e3 * first_s);
    sc_finding_number(f, "last_ms", 1e3 * last_s);
    sc_finding_number(f, "growth_ms_per_1000_steps", 1e6 * growth_s / steps);
    sc_json_add_string(f->numbers, "phase", sc_phase_name(late.phase));
    f->title = "Each step is slower than the last";
    f->evidence =
        sc_format(c->arena,
                  "The median step climbs from %s to %s within %.0f steps, mostly %s. The "
                  "climb costs %s of the time.",
                  sc_say_seconds(c->arena, first_s), sc_say_seconds(c->arena, last_s), steps,
                  is_devices ? "on the GPU" : sc_format(c->arena, "in the phase `%s`", sc_phase_name(late.phase)),
                  sc_say_share(c->arena, f->score));
    f->suggestion = "Look for something that grows with each step and is traversed each time: a list of results, a "
                    "retained graph, or hooks that are added again.";
    f->expected_effect = "If it keeps climbing, a long run gains far more than the measured steps show.";
    return true;
}

static bool is_in_stall(const sc_process *process, const sc_sample *sample, const void *context) {
    const sc_evidence *evidence = context;
    SC_EACH (stall, &evidence->stalls) {
        const sc_step_record *step = &process->steps.items[stall->step].record;
        if (is_in_period(process, sample, &(period){step->start_ns, step->end_ns, stall->phase}))
            return true;
    }
    return false;
}

static bool check_periodic_stall(const sc_case *c, sc_finding *f) {
    const sc_evidence *evidence = c->evidence;
    sc_stall_pattern stalls = sc_stalls_pattern(evidence);
    sc_phase phase = stalls.phase;
    double share = stalls.share;
    if (!stalls.period || share < 0.03 || c->claimed[phase] > 0.5 * share)
        return false;
    sc_finding_claim_hosts(c, f, phase, share);
    if (f->score < 0.03)
        return false;
    sc_costs costs = {0};
    sc_costs_add_samples(c->arena, &costs, c->lead, is_in_stall, evidence);
    sc_finding_blame(c, f, &costs, f->score);
    for (size_t i = 0; c->folded && !f->where.count && i < c->folded->causes.count; i++)
        if (c->folded->causes.items[i].phase == phase && c->folded->causes.items[i].has_place)
            sc_finding_add_place(f, &c->folded->causes.items[i].place);
    sc_finding_number(f, "period_steps", stalls.period);
    sc_finding_number(f, "stall_ms", 1e3 * stalls.each_s);
    sc_json_add_string(f->numbers, "phase", sc_phase_name(phase));
    f->title = "Training stalls at regular intervals";
    f->evidence =
        sc_format(c->arena, "Stalls of %s in the phase `%s` take %s.", sc_say_seconds(c->arena, stalls.each_s),
                  sc_phase_name(phase), sc_case_say_share(c, f->score));
    f->suggestion = "Find what runs at that interval, and run it less often or in the background.";
    return true;
}

const sc_rule sc_line_rules[] = {
    {"hot_line", SC_HAS_STACKS, check_hot_line, "loop", SC_RISK_LOW,
     "It depends on the line; `stepscope compare` checks that the loss stays the same.",
     .explains = "python_batch_loop padding_waste slow_optimizer", .from_outside = true,
     .trigger = "A line of your code that is not the model's own work, or a framework's callback, logger or metric, "
                "takes 10% of the time or more. 5% is enough if the line is in a function that takes 20%.",
     .fix =
         "It depends on the line. The finding has specific advice for common cases, such as `deepcopy` or plotting."},
    {"step_time_drift", SC_HAS_STEPS, check_drift, "loop", SC_RISK_LOW,
     "A curriculum that lengthens its inputs climbs on purpose.",
     .explains = "hot_line logging_in_hot_loop checkpoint_in_hot_loop gc_pauses dataloader_bound "
                 "cpu_bound_preprocessing storage_bound slow_optimizer",
     .trigger = "One phase of the step gets slower in each fifth of the measured steps (each quarter of a long "
                "recording). In all it grows by 20% of a step or more, and by more than the other phases.",
     .fix =
         "Find what grows with each step, such as a list of results, a retained graph or hooks that are added again."},
    {"periodic_stall", SC_HAS_STEPS, check_periodic_stall, "loop", SC_RISK_LOW,
     "Whatever it does is then done less often.",
     .trigger =
         "Three or more stalls at a regular interval take 3% of the time or more, and no other finding explains them.",
     .fix = "Find what runs at that interval, and run it less often or in the background."},
    {0},
};
