#include "support.h"

#include <math.h>

#include "base/text.h"
#include "evidence/steps/log_line.h"

static void training_losses_are_found(void **state) {
    static const struct {
        const char *text;
        double loss;
        int64_t step;
    } lines[] = {
        {"loss=0.5", 0.5, -1},
        {"step\u00a07\u00a0loss:\u00a00.5", 0.5, 7},
        {"\ufeffstep\u20097 loss\u3000=\u2003\u200b\u22120.5", -0.5, 7},
        {"step 1\u202f200\u202f000 loss\uff1a0.5\u00a0100 tok/s", 0.5, 1200000},
        {"step\xa0"
         "7 d\xc3\xa9j\xc3\xa0 loss\xa0"
         "0.5",
         0.5, 7},
        {"train_loss 0.5", 0.5, -1},
        {"step 3, loss: 0,25, lr: 0,001", 0.25, 3},
        {"loss -1,5e-01", -0.15, -1},
        {"loss=1,234.5", 1234.5, -1},
        {"loss=0.5,0.7", 0.5, -1},
        {"loss=2,step=4", 2, 4},
        {"loss: [3,5]", 3, -1},
        {"{'loss': '2.25', 'grad_norm': '6.8', 'epoch': '0.01'}", 2.25, -1},
        {"{\"global_step\": 7, \"train/loss\": 1e-3}", 1e-3, 7},
        {"Epoch 2 Loss: tensor(0.75, grad_fn=<NllLossBackward0>)", 0.75, -1},
        {"step:12/900 val_loss:9.0 train_loss:8.5 train_time:80ms", 8.5, 12},
        {"step 40: train loss 4.25, val loss 4.5", 4.25, 40},
        {"iteration   3/  5 | lm loss: 1.25E+01 | loss scale: 2048.0", 12.5, 3},
        {"kl_loss: 0.1 total_loss: 0.7", 0.7, -1},
        {" 30%|###   | 30/100 [00:03<00:07, 9.9it/s, loss=1.5]", 1.5, 30},
        {"\x1b[1mloss\x1b[0m: \x1b[32m3\x1b[0m", 3, -1},
        {"90/90 [======] - 2s 20ms/step - loss: 0.25 - val_loss: 0.5", 0.25, -1},
    };
    for (size_t i = 0; i < SC_COUNT(lines); i++) {
        sc_log_line line;
        char *text = sc_copy(*state, lines[i].text);
        sc_log_strip_escapes(text);
        if (!sc_log_line_parse(text, &line) || line.loss != lines[i].loss || line.step != lines[i].step)
            fail_msg("misread: %s", text);
    }
    sc_log_line line;
    assert_true(sc_log_line_parse("loss nan", &line) && isnan(line.loss));
}

static void other_numbers_are_not(void **state) {
    static const char *const lines[] = {
        "val loss=0.5",
        "eval_loss: 0.5",
        "Test set: Average loss: 0.04",
        "Validation: [10/50] loss 0.3",
        "best loss 0.1",
        "loss_scale: 2048",
        "loss scale: 2048.0",
        "aux_loss_weight=0.1",
        "lossless: 1",
        "loss information",
        "loss 3 of 7",
        "moe_loss_coeff ........ 0.1",
        "glossary: 0.5",
        "loss",
        "",
    };
    (void)state;
    for (size_t i = 0; i < SC_COUNT(lines); i++) {
        sc_log_line line;
        if (sc_log_line_parse(lines[i], &line))
            fail_msg("taken for a loss: %s", lines[i]);
    }
}

static const char *follow(sc_arena *arena, const char *log) {
    sc_log_follower follower = {0};
    sc_text seen = {.arena = arena};
    sc_strings lines = sc_split(arena, log, '\n');
    SC_EACH (line, &lines) {
        sc_logged_loss_record losses[2];
        size_t count = sc_log_follow(&follower, *line, 0, losses);
        for (size_t i = 0; i < count; i++)
            sc_text_format(&seen, "%lld:%g ", (long long)losses[i].step, losses[i].value);
    }
    return sc_text_string(&seen);
}

static void a_log_becomes_steps(void **state) {
    assert_string_equal(follow(*state, "z_loss: 0.1\nloss: 3\nloss: 2\ntrain_loss: 2.5"), "1:3 2:2 ");
    assert_string_equal(follow(*state, "step 10 loss: 3\nstep 20 loss: 2\nstep 20 loss: 9\nstep 0 loss: 1"),
                        "1:3 11:2 12:1 ");
    assert_string_equal(follow(*state, "d_loss: 1\ng_loss: 7\nd_loss: 2\ng_loss: 8"), "1:1 2:2 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {ARENA_TEST(training_losses_are_found), ARENA_TEST(other_numbers_are_not),
                                       ARENA_TEST(a_log_becomes_steps)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
