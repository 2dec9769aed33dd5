/* scheduler_mismatch. */
#include "findings/rehearsal/schedules.h"

#include <math.h>

#include "findings/rehearsal/words.h"

enum { FEWEST_STEPS = 3, MOST_JUDGED = 64 };
static const double as_good_as_zero = 1e-6; /* of the highest rate */

/* One optimizer's learning rate, from its scheduler's making on. */
typedef struct {
    uint32_t steps, schedules; /* of the optimizer, and of its busiest scheduler */
    double first, peak, last;
    bool has_moved;
    uint32_t zero_steps, zero_schedules, zero_since; /* at the end */
    const sc_rehearsed_scheduler *busiest;
} rates;

static rates follow_rates(const sc_rehearsed *rank, const sc_rehearsed_scheduler *scheduler) {
    rates seen = {.busiest = scheduler};
    SC_EACH (each, &rank->schedulers)
        if (each->optimizer == scheduler->optimizer && each->steps > seen.busiest->steps)
            seen.busiest = each;
    SC_EACH (act, &rank->acts) {
        const sc_act_record *r = &act->record;
        bool is_schedule = r->kind == SC_ACT_SCHEDULE && &rank->schedulers.items[r->subject] == seen.busiest;
        seen.schedules += is_schedule;
        seen.zero_schedules += is_schedule && seen.zero_steps;
        if (r->kind != SC_ACT_STEP || r->subject != scheduler->optimizer || !(r->value >= 0))
            continue;
        seen.first = seen.steps++ ? seen.first : r->value;
        seen.has_moved |= r->value != seen.first;
        seen.peak = fmax(seen.peak, seen.last = r->value);
        if (!seen.peak || r->value > as_good_as_zero * seen.peak)
            seen.zero_steps = seen.zero_schedules = 0;
        else if (!seen.zero_steps++)
            seen.zero_since = r->step;
    }
    return seen;
}

static bool had_its_turn(const sc_case *c, const sc_rehearsed *rank, const sc_rehearsed_scheduler *scheduler) {
    const sc_course *course = &rank->course;
    bool has_call = scheduler->flags & SC_ACT_HAS_CALL;
    if (c->rehearsal->has_ended && !course->cuts)
        return true;
    if (scheduler->flags & SC_ACT_HAS_LATE_CALL)
        return false;
    if (c->rehearsal->has_ended || course->epochs > 2)
        return !has_call || course->late_evaluations || c->rehearsal->has_ended;
    return !has_call && !rank->process->facts.framework.seen && sc_is_users_call(rank, scheduler->frame) &&
           (course->epochs > 1 || sc_course_updates_after_evaluation(course));
}

/* The steps of a whole epoch, if the script works in epochs, with an evaluation after each; else 0. */
static double steps_in_epoch(const sc_rehearsed *rank, const rates *seen) {
    const sc_course *course = &rank->course;
    double batches = 0, length = 0;
    SC_EACH (pass, &rank->passes) {
        const sc_loader_fact *loader = pass->trains ? sc_rehearsal_loader(rank, pass->loader) : NULL;
        batches += loader ? (double)pass->batches.count : 0;
        length = loader ? (double)loader->len : length;
    }
    return course->epochs > 1 && course->late_evaluations + 1 >= course->epochs
               ? length * seen->steps / fmax(1, batches)
               : 0;
}

/* What will become of a schedule for epochs that is stepped at every batch; or NULL. */
static const char *say_outcome(const sc_case *c, const sc_rehearsed *rank, const rates *seen) {
    const sc_rehearsed_scheduler *scheduler = seen->busiest;
    bool is_every_step = seen->schedules > 0.75 * seen->steps && seen->steps > rank->course.epochs * 1.5;
    double epoch = steps_in_epoch(rank, seen);
    if (seen->zero_steps >= FEWEST_STEPS && seen->zero_schedules > 1 && seen->zero_steps >= seen->steps / 10 &&
        (is_every_step || !seen->last))
        return sc_format(
            c->arena, "The learning rate fell from %.3g to %s by step %u, and %u steps followed at that rate.",
            seen->peak, seen->last ? "under a millionth of that" : "zero", seen->zero_since, seen->zero_steps);
    if (is_every_step && scheduler->half_period > 0 && epoch >= 2 * scheduler->half_period)
        return sc_format(c->arena,
                         "`T_max` is %.0f and an epoch has about %.0f steps, so the learning rate reaches its "
                         "floor within the first epoch, and then swings.",
                         scheduler->half_period, epoch);
    bool is_geometric = sc_equal(scheduler->type, "StepLR") || sc_equal(scheduler->type, "ExponentialLR");
    if (is_every_step && is_geometric && seen->peak &&
        pow(seen->last / seen->peak, epoch / seen->steps) < as_good_as_zero)
        return sc_format(c->arena,
                         "The learning rate fell from %.3g to %.3g in %u steps. An epoch has about %.0f, so it will be "
                         "almost zero within the first epoch.",
                         seen->peak, seen->last, seen->steps, epoch);
    return NULL;
}

/* The optimizer that has taken all its parameters, and steps at a constant rate with no scheduler; or 0. */
static uint32_t successor_of(const sc_rehearsed *rank, const sc_rehearsed_scheduler *scheduler) {
    uint32_t successor = 0;
    if (!scheduler->steps || rank->optimizers.items[scheduler->optimizer].steps ||
        (scheduler->flags & SC_ACT_SHARES_GROUPS))
        return 0;
    SC_EACH (parameter, &rank->parameters) {
        if (parameter->optimizer == scheduler->optimizer)
            return 0;
        successor = parameter->optimizer > scheduler->optimizer && parameter->steps ? parameter->optimizer : successor;
    }
    rates seen = follow_rates(rank, &(sc_rehearsed_scheduler){.optimizer = successor});
    return seen.steps >= FEWEST_STEPS && !seen.schedules && !seen.has_moved ? successor : 0;
}

static bool check_orphan(const sc_case *c, sc_finding *f, const sc_rehearsed_scheduler *scheduler) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    uint32_t successor = successor_of(rank, scheduler), frame = rank->optimizers.items[successor].frame;
    if (!successor)
        return false;
    sc_finding_add_stack(c, f, rank, frame);
    sc_finding_add_stack(c, f, rank, scheduler->frame);
    f->title = "The scheduler belongs to an optimizer that is no longer used";
    f->evidence = sc_format(c->arena,
                            "The `%s`%s is stepped, but its optimizer never is. The one that was built%s does the "
                            "training, at a constant rate.",
                            scheduler->type, sc_say_at(c, rank, scheduler->frame), sc_say_at(c, rank, frame));
    f->suggestion = "Build the scheduler again for the new optimizer.";
    return true;
}

static bool check_schedule(const sc_case *c, sc_finding *f) {
    const sc_rehearsed *rank = sc_case_rehearsed(c);
    f->expected_effect = "The learning rate follows the schedule through the whole run.";
    for (size_t i = 1; i < rank->schedulers.count && i <= MOST_JUDGED; i++) {
        const sc_rehearsed_scheduler *scheduler = &rank->schedulers.items[i];
        if (check_orphan(c, f, scheduler))
            return true;
        rates seen = follow_rates(rank, scheduler);
        const char *outcome = seen.schedules ? say_outcome(c, rank, &seen) : NULL;
        bool is_idle =
            !seen.schedules && !seen.has_moved && seen.steps >= FEWEST_STEPS && had_its_turn(c, rank, scheduler);
        if (!outcome && !is_idle)
            continue;
        sc_finding_add_stack(c, f, rank, seen.busiest->step_frame);
        sc_finding_add_stack(c, f, rank, seen.busiest->frame);
        sc_finding_number(f, "optimizer_steps", seen.steps);
        sc_finding_number(f, "scheduler_steps", seen.schedules);
        sc_finding_number(f, "last_rate", seen.last);
        const char *built =
            sc_format(c->arena, "The `%s`%s", seen.busiest->type, sc_say_at(c, rank, seen.busiest->frame));
        f->title = is_idle ? "The scheduler is never stepped" : "The schedule runs out long before training does";
        f->evidence = is_idle
                          ? sc_format(c->arena, "%s was not stepped in %u steps, and the learning rate stayed at %.3g.",
                                      built, seen.steps, seen.last)
                          : sc_format(c->arena, "%s was stepped %u times in %u steps. %s", built, seen.schedules,
                                      seen.steps, outcome);
        f->suggestion = is_idle
                            ? "Call `scheduler.step()` after each epoch or each optimizer step, whichever it counts."
                            : "Step it once in each epoch, or give it its length in optimizer steps.";
        return true;
    }
    return false;
}

const char *sc_schedules_doubt(const sc_case *c) {
    const sc_rehearsed *rank = c->rehearsal->ranks.items;
    for (size_t i = 1; i < rank->schedulers.count && i <= MOST_JUDGED; i++) {
        const sc_rehearsed_scheduler *scheduler = &rank->schedulers.items[i];
        if (!follow_rates(rank, scheduler).schedules && !had_its_turn(c, rank, scheduler))
            return sc_format(c->arena, "the `%s`%s was not stepped, but may be later", scheduler->type,
                             sc_say_at(c, rank, scheduler->frame));
    }
    return NULL;
}

const sc_rule sc_schedule_rules[] = {
    {"scheduler_mismatch", SC_HAS_REHEARSAL, check_schedule, "numbers", SC_RISK_MEDIUM,
     "Any fix changes what the model learns.", .each_rank = true, .is_fault = true,
     .needs_to_clear = SC_HAS_UPDATES | SC_HAS_SCHEDULE,
     .trigger = "A learning rate scheduler is never stepped, or belongs to an optimizer that was replaced. Or it is "
                "stepped so often that the learning rate has reached zero, or will within the first epoch.",
     .fix = "Step the scheduler once per epoch or once per optimizer step, whichever it counts, and build it for the "
            "optimizer that trains.",
     .not_reported = "Warm-up from zero, and a `step()` under a condition such as `epoch > warmup`."},
    {0},
};
