#include "stats/running.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

enum {
    LEAST_EXPONENT = -32,
    SIDE = SC_RUNNING_OCTAVES * SC_RUNNING_BINS, /* bins for each sign */
    FIRST_BIN = (1023 + LEAST_EXPONENT) * SC_RUNNING_BINS,
};

/* A double's exponent and the first five bits of its fraction, read as one number, rise with its magnitude. */
static unsigned bin_of(double value) {
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    int magnitude = (int)((bits >> 47) & 0xffff) - FIRST_BIN;
    magnitude = magnitude < 0 ? 0 : magnitude >= SIDE ? SIDE - 1 : magnitude;
    return (unsigned)(value < 0 ? SIDE - 1 - magnitude : SIDE + magnitude);
}

static double middle_of(int bin) {
    int magnitude = bin < SIDE ? SIDE - 1 - bin : bin - SIDE;
    double fraction = 1 + (magnitude % SC_RUNNING_BINS + 0.5) / SC_RUNNING_BINS;
    double middle = magnitude ? ldexp(fraction, magnitude / SC_RUNNING_BINS + LEAST_EXPONENT) : 0;
    return bin < SIDE ? -middle : middle;
}

void sc_running_add(sc_running *running, double value) {
    if (!running->count++)
        running->min = running->max = value;
    running->sum += value;
    running->min = value < running->min ? value : running->min;
    running->max = value > running->max ? value : running->max;
    unsigned bin = bin_of(value);
    int64_t **row = &running->rows[bin / SC_RUNNING_BINS];
    if (*row || (*row = calloc(SC_RUNNING_BINS, sizeof **row)))
        (*row)[bin % SC_RUNNING_BINS]++;
}

double sc_running_mean(const sc_running *running) {
    return running->count ? running->sum / (double)running->count : 0;
}

double sc_running_quantile(const sc_running *running, double share) {
    int64_t left = (int64_t)ceil(share * (double)running->count - 1e-9);
    if (left <= 1 || left >= running->count)
        return left <= 1 ? running->min : running->max;
    for (int octave = 0; octave < 2 * SC_RUNNING_OCTAVES; octave++)
        for (int bin = 0; running->rows[octave] && bin < SC_RUNNING_BINS; bin++)
            if ((left -= running->rows[octave][bin]) <= 0)
                return fmin(running->max, fmax(running->min, middle_of(octave * SC_RUNNING_BINS + bin)));
    return running->max;
}

void sc_running_clear(sc_running *running) {
    for (int octave = 0; octave < 2 * SC_RUNNING_OCTAVES; octave++)
        free(running->rows[octave]);
    *running = (sc_running){0};
}
