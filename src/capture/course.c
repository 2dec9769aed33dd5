#include "capture/course.h"

/* A target network or a teacher runs at every step or so, and an evaluation more rarely. */
enum { FEWEST_STEPS_BETWEEN_EVALUATIONS = 4 };

static void evaluate(sc_course *course) {
    course->evaluated++;
    if (course->is_evaluating)
        return;
    course->is_evaluating = true;
    course->evaluations++;
    if (course->updates && !course->late_evaluations++)
        course->updates_at_evaluation = course->updates;
}

/* The batch has had its use. One that was given to a model with gradients may yet have a backward pass. */
static void settle(sc_course *course, sc_course_pass *pass, bool is_over) {
    if (!pass->has_batch || !(is_over || (pass->has_call && !pass->has_grad_call)))
        return;
    if (pass->has_call && !pass->has_backward && (!pass->has_grad_call || !pass->is_open)) {
        pass->evaluated++;
        if (!pass->trained)
            evaluate(course);
    }
    pass->has_batch = pass->has_call = pass->has_grad_call = pass->has_backward = false;
}

/* Taking a single batch from a new iterator makes no epoch. */
static void count_epoch(sc_course *course, uint32_t loader) {
    sc_course_pass *pass = &course->passes[loader];
    if (pass->is_counted || !sc_course_pass_trains(pass) || (pass->is_open && pass->batches < 2))
        return;
    pass->is_counted = true;
    if (++course->loader_epochs[loader] > course->epochs)
        course->epochs = course->loader_epochs[loader];
}

static void follow_loader(sc_course *course, const sc_act_record *act) {
    sc_course_pass *pass = &course->passes[act->subject];
    if (act->kind == SC_ACT_PASS_END)
        pass->is_open = false;
    settle(course, &course->passes[course->loader], false);
    settle(course, pass, true);
    course->loader = act->kind == SC_ACT_BATCH ? act->subject : 0;
    if (act->kind == SC_ACT_PASS)
        *pass = (sc_course_pass){.first_update = course->updates, .is_open = true};
    pass->has_batch = act->kind == SC_ACT_BATCH;
    pass->batches += pass->has_batch;
    count_epoch(course, act->subject);
}

static void follow_call(sc_course *course, const sc_act_record *act) {
    sc_course_pass *pass = &course->passes[course->loader];
    bool with_grad = act->flags & SC_ACT_WITH_GRAD;
    if (act->flags & SC_ACT_IN_ROLLOUT)
        return;
    pass->has_call = true;
    pass->has_grad_call |= with_grad;
    bool is_rare = act->step >= course->last_plain_step + FEWEST_STEPS_BETWEEN_EVALUATIONS;
    bool is_switched = (act->flags & SC_ACT_WAS_TRAINED) && !(act->flags & SC_ACT_IN_TRAIN_MODE);
    if ((act->flags & SC_ACT_IN_EVALUATION) || (!with_grad && (is_rare || is_switched)))
        evaluate(course);
    course->last_plain_step = with_grad ? course->last_plain_step : act->step;
}

/* A step may follow gradients that no backward pass has left, as from `torch.func.grad`. */
static void train(sc_course *course, bool is_step) {
    course->is_evaluating = false;
    for (uint32_t loader = 1; loader < SC_REHEARSAL_LOADERS; loader++) {
        sc_course_pass *pass = &course->passes[loader];
        if (!pass->has_batch || pass->has_backward || (is_step && !pass->has_grad_call))
            continue;
        pass->trained++;
        pass->has_backward = true;
        count_epoch(course, loader);
    }
}

static void follow_backward(sc_course *course) {
    course->backwards++;
    course->updates += !course->optimizers;
    course->has_gradients = course->optimizers > 0;
    train(course, false);
}

void sc_course_follow(sc_course *course, const sc_act_record *act) {
    bool is_of_loader = act->kind == SC_ACT_PASS || act->kind == SC_ACT_BATCH || act->kind == SC_ACT_PASS_END;
    if (is_of_loader && act->subject && act->subject < SC_REHEARSAL_LOADERS)
        follow_loader(course, act);
    if (act->kind == SC_ACT_CALL)
        follow_call(course, act);
    if (act->kind == SC_ACT_BACKWARD)
        follow_backward(course);
    if (act->kind == SC_ACT_STEP) {
        course->updates += course->has_gradients || !course->backwards;
        course->has_gradients = false;
        train(course, true);
    }
    course->optimizers += act->kind == SC_ACT_OPTIMIZER;
    course->cuts += act->kind == SC_ACT_PASS_END && (act->flags & SC_ACT_IS_CUT);
}
