/* How far a rehearsal has come. The recorder follows its acts as they happen, to know when to end an epoch and when to
 * stop, and the evidence follows them again, so the two agree on what was training and what was evaluation. */
#ifndef SC_CAPTURE_COURSE_H
#define SC_CAPTURE_COURSE_H

#include <stdbool.h>

#include "capture/rehearsal_format.h"

/* A loader's present epoch. */
typedef struct {
    uint32_t batches;
    uint32_t trained, evaluated; /* batches that led to a backward pass, and those that had only calls without one */
    uint32_t first_update;
    bool is_open, is_counted;
    bool has_batch, has_call, has_grad_call, has_backward; /* since its last batch */
} sc_course_pass;

typedef struct {
    sc_course_pass passes[SC_REHEARSAL_LOADERS];
    uint32_t loader_epochs[SC_REHEARSAL_LOADERS];
    uint32_t loader; /* that gave the last batch, while its epoch lasts */

    uint32_t backwards;
    uint32_t updates; /* optimizer steps that followed a backward pass; without an optimizer, backward passes */
    uint32_t epochs;  /* of training, that have begun */
    uint32_t evaluations, late_evaluations; /* the late ones came after an update */
    uint32_t evaluated;                     /* rises with every batch or call of one */
    uint32_t updates_at_evaluation;         /* at the first late one */
    uint32_t optimizers, cuts;
    uint32_t last_plain_step; /* with a call without gradients */
    bool has_gradients, is_evaluating;
} sc_course;

/* Accepts any act. */
void sc_course_follow(sc_course *course, const sc_act_record *act);

static inline bool sc_course_pass_trains(const sc_course_pass *pass) {
    return pass->trained > pass->evaluated;
}

/* The updates that have followed an evaluation, which itself followed one. */
static inline uint32_t sc_course_updates_after_evaluation(const sc_course *course) {
    return course->late_evaluations ? course->updates - course->updates_at_evaluation : 0;
}

#endif
