/* Reads attention that is written out by hand: from the product of queries and keys, operation by operation and through
 * whatever variables hold it, to the product with the values. */
#ifndef SC_FIX_REMEDIES_ATTENTION_CHAIN_H
#define SC_FIX_REMEDIES_ATTENTION_CHAIN_H

#include "fix/remedies/proposal.h"

typedef enum {
    SC_LINK_MULTIPLY,
    SC_LINK_DIVIDE,
    SC_LINK_HIDE, /* the scores where the operand is true */
    SC_LINK_KEEP, /* only those */
    SC_LINK_ADD,
    SC_LINK_SOFTMAX,
    SC_LINK_DROP,          /* the operand is the rate */
    SC_LINK_DROP_MODULE,   /* the operand is an nn.Dropout */
    SC_LINK_DROP_OPTIONAL, /* or it may be an nn.Identity */
    SC_LINK_CAST,
} sc_link_kind;

typedef struct {
    sc_link_kind kind;
    const sc_ast *node, *operand;
    const sc_ast *training; /* of SC_LINK_DROP; may be NULL */
    const sc_ast *guard;    /* an `if` that has nothing else in it; may be NULL */
    bool is_conditional;    /* with a guard or, if it is a mask, in any other way */
    bool is_finite;         /* what a hidden score is set to */
} sc_link;

typedef struct {
    const sc_ast *node;
    const char *reordering; /* what puts it in the fused kernel's order, as ".permute(0, 2, 1, 3)"; or empty */
} sc_attention_part;

typedef struct {
    const sc_ast *scores;
    sc_attention_part query, key, value, result;
    SC_VECTOR(sc_link) links;
    sc_nodes statements; /* that do nothing else; the result's is not among them */
    sc_nodes borrowers;  /* uses of an intermediate for its dtype or device */
    int dimensions;      /* of the scores; 0 if unknown */
} sc_attention_chain;

/* The chain that has a part on the proposal's line. */
bool sc_attention_chain_read(sc_proposal *proposal, int dimensions, sc_attention_chain *out);

static inline bool sc_link_is_mask(const sc_link *link) {
    return link->kind == SC_LINK_HIDE || link->kind == SC_LINK_KEEP || link->kind == SC_LINK_ADD;
}

#endif
