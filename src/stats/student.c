#include "stats/student.h"

#include <math.h>

/* P(|T| <= sqrt(degrees) tan(angle)), which for whole degrees is a finite series in cos(angle). */
static double central_probability(size_t degrees, double angle) {
    double cosine = cos(angle), term = degrees % 2 ? cosine : 1, sum = 0;
    for (size_t power = degrees % 2; power + 2 <= degrees; power += 2) {
        sum += term;
        term *= cosine * cosine * (double)(power + 1) / (double)(power + 2);
    }
    return degrees % 2 ? (angle + sin(angle) * sum) / M_PI_2 : sin(angle) * sum;
}

double sc_student_critical(size_t degrees, double alpha) {
    double low = 0, high = M_PI_2;
    for (int halving = 0; halving < 44; halving++) {
        double middle = (low + high) / 2;
        *(central_probability(degrees, middle) < 1 - alpha ? &low : &high) = middle;
    }
    return sqrt((double)degrees) * tan(high);
}
