/* What counts as an epoch, an update and an evaluation in a rehearsal. */
#include "support.h"

#include <string.h>

#include "capture/course.h"

/* A letter for each act. For the training loader: P starts a pass, B is a batch and E its end; p, b and e are those of
 * another loader. G is a call with gradients, N one without, K a backward pass and S a step. */
static sc_course follow(const char *letters) {
    static const char names[] = "PBEpbeGNKS";
    static const sc_act_record acts[] = {
        {.kind = SC_ACT_PASS, .subject = 2},
        {.kind = SC_ACT_BATCH, .subject = 2},
        {.kind = SC_ACT_PASS_END, .subject = 2},
        {.kind = SC_ACT_PASS, .subject = 3},
        {.kind = SC_ACT_BATCH, .subject = 3},
        {.kind = SC_ACT_PASS_END, .subject = 3},
        {.kind = SC_ACT_CALL, .flags = SC_ACT_WITH_GRAD},
        {.kind = SC_ACT_CALL},
        {.kind = SC_ACT_BACKWARD},
        {.kind = SC_ACT_STEP},
    };
    sc_course course = {.optimizers = 1};
    for (uint32_t step = 1; *letters; step += *letters++ == 'S') {
        if (*letters == ' ')
            continue;
        sc_act_record act = acts[strchr(names, *letters) - names];
        act.step = step;
        sc_course_follow(&course, &act);
    }
    return course;
}

static void loops_are_told_apart(void **state) {
    (void)state;
    static const struct {
        const char *letters;
        uint32_t epochs, updates, evaluations, updates_after;
    } loops[] = {
        {"P BGKS BGKS E p bN bN e P BGKS BGKS E", 2, 4, 1, 2},
        {"P BGKS BGKS E p bG bG e P BGKS BGKS E", 2, 4, 1, 2}, /* it forgets no_grad */
        {"p bN bN e P BGKS BGKS E", 1, 2, 1, 0},               /* a sanity check comes first */
        {"P BNGKS BNGKS BNGKS BNGKS BNGKS E", 1, 5, 0, 0},     /* a teacher */
        {"P BGK BGKS BGK BGKS E", 1, 2, 0, 0},                 /* accumulation */
        {"P BB GK GKS p bN bN e BB GK GKS E", 1, 2, 1, 1},     /* fetched ahead */
        {"P p Bb GGKS Bb GGKS E", 1, 2, 0, 0},                 /* two loaders that both train */
        {"P BGKS P BGKS P BGKS", 0, 3, 0, 0},                  /* a new iterator for each batch */
        {"GKS GKS GKS GKS N GKS GKS", 0, 6, 1, 2},             /* no loader */
        {"P BGS BGS E", 1, 2, 0, 0},                           /* gradients from torch.func */
    };
    for (size_t i = 0; i < sizeof loops / sizeof *loops; i++) {
        sc_course course = follow(loops[i].letters);
        print_message("%s\n", loops[i].letters);
        assert_int_equal(course.epochs, loops[i].epochs);
        assert_int_equal(course.updates, loops[i].updates);
        assert_int_equal(course.evaluations, loops[i].evaluations);
        assert_int_equal(sc_course_updates_after_evaluation(&course), loops[i].updates_after);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(loops_are_told_apart)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
