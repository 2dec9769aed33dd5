#include "stats/slope.h"

#include <math.h>

#include "stats/student.h"

void sc_slope_add(sc_slope *slope, double x, double y) {
    double dx = x - slope->mean_x, dy = y - slope->mean_y;
    slope->count++;
    slope->mean_x += dx / slope->count;
    slope->mean_y += dy / slope->count;
    slope->xx += dx * (x - slope->mean_x);
    slope->xy += dx * (y - slope->mean_y);
    slope->yy += dy * (y - slope->mean_y);
}

double sc_slope_if_sure(const sc_slope *slope, double alpha) {
    if (slope->count < 3 || slope->xx <= 0)
        return 0;
    double rate = slope->xy / slope->xx, degrees = slope->count - 2;
    double error = sqrt(fmax(0, slope->yy - rate * slope->xy) / degrees / slope->xx);
    return fabs(rate) > sc_student_critical((size_t)degrees, alpha) * error ? rate : 0;
}
