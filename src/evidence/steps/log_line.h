/* Finds the training loss, and the step number, in what a program prints. */
#ifndef SC_EVIDENCE_STEPS_LOG_LINE_H
#define SC_EVIDENCE_STEPS_LOG_LINE_H

#include <stdbool.h>
#include <stddef.h>

#include "capture/format.h"

enum { SC_LOG_KEY_BYTES = 48, SC_LOG_KEYS = 16 };

typedef struct {
    char key[SC_LOG_KEY_BYTES]; /* in lower case: "train_loss" */
    double loss;
    int64_t step; /* -1 if the line has none */
} sc_log_line;

/* Removes a terminal's escape sequences and invisible characters, and makes Unicode's spaces plain ones, in place. */
void sc_log_strip_escapes(char *text);

/* False if the line has no training loss. Of several, the total is preferred. */
bool sc_log_line_parse(const char *text, sc_log_line *out);

/* Follows a log. Zeroed to begin. */
typedef struct {
    struct {
        sc_log_line line;
        int64_t at_ns;
    } firsts[SC_LOG_KEYS];
    size_t keys;
    char key[SC_LOG_KEY_BYTES]; /* the first to come twice: a setting or a summary is printed once */
    int64_t last_number, steps;
    bool numbers_advance;
} sc_log_follower;

/* Returns how many losses this line adds to `out`: two when it confirms an earlier line. */
size_t sc_log_follow(sc_log_follower *follower, const char *text, int64_t at_ns, sc_logged_loss_record out[2]);

#endif
