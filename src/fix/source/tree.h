/* Questions about a file's syntax tree. Kinds and roles are named as in Python's `ast`, and a list of alternatives is
 * one string with spaces: "For While". Unless it gives text, a function accepts NULL for a node, and finds nothing. */
#ifndef SC_FIX_SOURCE_TREE_H
#define SC_FIX_SOURCE_TREE_H

#include "base/text.h"
#include "fix/source/layout.h"

typedef SC_VECTOR(const sc_ast *) sc_nodes;

/* NOLINTBEGIN(bugprone-macro-parentheses) */
/* `root`, and all that is inside it. */
#define SC_EACH_NODE(node, root) for (const sc_ast *node = (root); node && node < (root)->end; node++)
#define SC_EACH_CHILD(child, of)                                                                                       \
    for (const sc_ast *child = (of) ? (of) + 1 : NULL; child && child < (of)->end; child = child->end)
/* NOLINTEND(bugprone-macro-parentheses) */

bool sc_word_is_among(const char *word, const char *words);

bool sc_nodes_have(const sc_nodes *nodes, const sc_ast *node);

bool sc_node_is(const sc_ast *node, const char *kinds);
bool sc_node_is_named(const sc_ast *node, const char *kinds, const char *names);

/* Whether it has that role in a parent of one of those kinds. */
bool sc_node_serves(const sc_ast *node, const char *kinds, const char *role);

/* A node holds itself. */
bool sc_node_holds(const sc_ast *outer, const sc_ast *inner);
bool sc_node_is_on_line(const sc_ast *node, int line);

/* Whether two expressions are alike but for their spacing. */
bool sc_node_equals(const sc_ast *a, const sc_ast *b);

/* The first child in that role, the one at `index`, and how many there are. */
const sc_ast *sc_node_child(const sc_ast *node, const char *role);
const sc_ast *sc_node_child_at(const sc_ast *node, const char *role, size_t index);
size_t sc_node_count(const sc_ast *node, const char *role);

/* The nearest of its ancestors that has one of these kinds. */
const sc_ast *sc_node_around(const sc_ast *node, const char *kinds);

/* The function that it is in, or else the module. */
const sc_ast *sc_node_function(const sc_ast *node);

/* The innermost loop around it in its function. */
const sc_ast *sc_node_loop(const sc_ast *node);

/* The node, or the ancestor of it, that is a statement in the same block as `statement`. */
const sc_ast *sc_node_beside(const sc_ast *node, const sc_ast *statement);

/* The first variable, attribute, keyword or definition in `root` with one of these names. */
const sc_ast *sc_node_mention(const sc_ast *root, const char *names);

/* The `a` of `a.b[0].c()`. */
const sc_ast *sc_node_root(const sc_ast *node);

/* The innermost statement on a line. */
const sc_ast *sc_node_statement_on(const sc_source_file *file, int line);

/* Whether it is a call of a function or method with one of these names, as they are written. */
bool sc_node_calls(const sc_ast *node, const char *names);

/* The `a` of `a.b(c)`. */
const sc_ast *sc_node_receiver(const sc_ast *call);

/* The call `a.b(c)`, given its `a`. */
const sc_ast *sc_node_method_call(const sc_ast *receiver);

/* A call's argument, by keyword or else at `position` (-1 for none). */
const sc_ast *sc_node_argument(const sc_ast *call, const char *keyword, int position);

/* The same call, as a change takes it. */
const sc_source_call *sc_node_as_call(const sc_ast *call);

/* The value of a number that is written out, with its sign; else NaN. */
double sc_node_number(const sc_ast *node);

/* As it is written; in brackets if it needs them to stand as an argument, or before a dot. */
const char *sc_node_text(sc_arena *arena, const sc_ast *node);
const char *sc_node_as_argument(sc_arena *arena, const sc_ast *node);
const char *sc_node_as_operand(sc_arena *arena, const sc_ast *node);

/* The comments in a stretch of the file that has no strings but those of `node`. */
sc_strings sc_node_comments(sc_arena *arena, const sc_ast *node, sc_extent stretch);

#endif
