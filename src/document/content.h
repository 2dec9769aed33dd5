/* What a document can hold, besides text. */
#ifndef SC_DOCUMENT_CONTENT_H
#define SC_DOCUMENT_CONTENT_H

#include "document/finding.h"

typedef struct sc_document sc_document;

typedef enum { SC_TONE_NEUTRAL, SC_TONE_GOOD, SC_TONE_WARNING, SC_TONE_BAD } sc_tone;

/* Who is shown a block. The terminal gets one screen; the report files get everything else. */
typedef enum { SC_SHOW_EVERYWHERE, SC_SHOW_IN_FILES, SC_SHOW_IN_TERMINAL } sc_audience;

typedef struct {
    const char *name;
    double share;       /* of the whole, 0 to 1 */
    const char *detail; /* such as "1.2 ms a step"; may be NULL */
    size_t colour;      /* set by the document: its place in the list, so that two bars of the same parts agree */
} sc_share;

typedef struct {
    const char *name;
    const double *x, *y; /* x ascends; y may hold NaN and infinities */
    size_t count;
} sc_series;

typedef struct {
    double x, y;
    const char *label;
} sc_mark;

typedef struct {
    const char *title, *x_label, *y_label;
    SC_VECTOR(sc_series) series;
    SC_VECTOR(sc_mark) marks;
} sc_plot;

/* An estimate with its interval. `low` and `high` are NaN for a bare point. */
typedef struct {
    const char *label;
    double point, low, high;
} sc_estimate;

/* One box of a flame graph. Parents come before their children. */
typedef struct {
    int parent;        /* an index, or -1 for a root */
    const char *name;  /* the function */
    const char *place; /* "file:line"; may be NULL */
    double seconds;    /* with its children */
    bool is_user_code;
} sc_flame_node;

enum { SC_TREE_PARTS = 3 };

/* Parents come before their children, and include them. */
typedef struct {
    int parent; /* an index, or -1 for a root */
    const char *name, *detail;
    double seconds[SC_TREE_PARTS];
} sc_tree_node;

typedef struct {
    const char *title, *parts[SC_TREE_PARTS];
    double whole_s; /* that shares are of */
    SC_VECTOR(sc_tree_node) nodes;
} sc_tree;

#endif
