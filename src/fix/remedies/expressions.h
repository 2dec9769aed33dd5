/* What can be told of an expression's value from the source alone. Each function accepts NULL for a node. */
#ifndef SC_FIX_REMEDIES_EXPRESSIONS_H
#define SC_FIX_REMEDIES_EXPRESSIONS_H

#include "fix/source/names.h"

/* Of a number, `float("-inf")`, `finfo(...).min` and the like, or of a tensor that is full of one; else NaN. */
double sc_expression_constant(const sc_ast *node);

/* Whether it is a number of Python's, and no tensor. */
bool sc_expression_is_number(sc_arena *arena, const sc_ast *node);

/* Whether it is that, or else a temperature that may be a tensor. */
bool sc_expression_is_scale(sc_arena *arena, const sc_ast *node);

/* 1 for a mask that is true on its diagonal and below, -1 for one that is true above it; else 0. */
int sc_expression_triangle(sc_arena *arena, const sc_ast *node);

/* The subscripts of an `einsum` of two tensors that sums over one dimension. An ellipsis is one dot. */
typedef struct {
    const char *left, *right, *result; /* of at least two letters each */
    char summed;
} sc_einsum;

bool sc_einsum_read(sc_arena *arena, const sc_ast *call, sc_einsum *out);

/* What turns one order of dimensions into another, as ".permute(0, 2, 1)". Empty if they agree; NULL if nothing does.
 */
const char *sc_einsum_reordering(sc_arena *arena, const char *from, const char *to);

#endif
