/* A least-squares line through points that come one at a time, without keeping them. */
#ifndef SC_STATS_SLOPE_H
#define SC_STATS_SLOPE_H

/* Zeroed to begin. The last three are sums of products of distances from the means. */
typedef struct {
    double count, mean_x, mean_y, xx, xy, yy;
} sc_slope;

void sc_slope_add(sc_slope *slope, double x, double y);

/* The line's slope if a t test at `alpha` tells it from 0, and otherwise 0. */
double sc_slope_if_sure(const sc_slope *slope, double alpha);

#endif
