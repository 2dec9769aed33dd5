#include "compare/unit.h"

#include <math.h>

#include "base/text.h"

/* Below this, the choice of unit changes the ratio by less than a comparison can see. */
static const double ALIKE = 0.01;

static bool differ(double baseline, double candidate) {
    return baseline > 0 && candidate > 0 && fabs(log(candidate / baseline)) > ALIKE;
}

sc_work_unit sc_unit_choose(const sc_arm_run *baseline, const sc_arm_run *candidate) {
    const sc_arm_sample_size *b = &baseline->sample, *c = &candidate->sample;
    if (b->is_marked || c->is_marked)
        return SC_UNIT_OF_SAMPLES;
    /* Less padding is a gain, so tokens will not do where padding cannot be told from them. */
    if (b->tokens > 0 && c->tokens > 0)
        return differ(b->tokens, c->tokens) && !b->may_be_padded && !c->may_be_padded ? SC_UNIT_OF_TOKENS
                                                                                      : SC_UNIT_OF_SAMPLES;
    bool may_be_time_first = (b->is_guessed || c->is_guessed) && differ(b->values, c->values);
    return may_be_time_first && differ(b->positions, c->positions) ? SC_UNIT_OF_POSITIONS : SC_UNIT_OF_SAMPLES;
}

static const char *say_both(sc_arena *arena, const char *what, double baseline, double candidate, const char *so) {
    return sc_format(arena, "A sample has %s %s in the baseline and %s in the candidate%s.",
                     sc_say_number(arena, baseline), what, sc_say_number(arena, candidate), so);
}

const char *sc_unit_limit(sc_arena *arena, const sc_arm_run *baseline, const sc_arm_run *candidate) {
    const sc_arm_sample_size *b = &baseline->sample, *c = &candidate->sample;
    sc_work_unit unit = sc_unit_choose(baseline, candidate);
    if (unit == SC_UNIT_OF_TOKENS)
        return say_both(arena, "tokens", b->tokens, c->tokens, ", so tokens were counted");
    if (unit == SC_UNIT_OF_POSITIONS)
        return "The model's input changed shape, and which dimension is its batch is not known. So positions (batch "
               "times length) were counted; `stepscope.step(samples=n)` overrides that.";
    if (differ(b->environment_steps, c->environment_steps))
        return say_both(arena, "environment steps behind it", b->environment_steps, c->environment_steps,
                        ". Samples were counted, so environment steps a second changed by another ratio");
    if (differ(b->tokens, c->tokens))
        return say_both(arena, "tokens and padding", b->tokens, c->tokens,
                        ". Samples were counted, which is right if only the padding changed");
    if (!(b->tokens > 0 && c->tokens > 0) && differ(b->values, c->values))
        return say_both(arena, "values", b->values, c->values, ". Samples were counted all the same");
    return NULL;
}
