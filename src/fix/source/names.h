/* Definitions and uses, within one file. The answers err on the safe side: a use that might see a binding counts as
 * seeing it, and a name that might have two values has none. Every function accepts NULL for a node. */
#ifndef SC_FIX_SOURCE_NAMES_H
#define SC_FIX_SOURCE_NAMES_H

#include "fix/source/tree.h"

/* The function, comprehension, class or module whose variable a name is. Built-in names are the module's. */
const sc_ast *sc_name_scope(const sc_ast *name);

/* Every node that binds the same variable as `name`. */
sc_nodes sc_name_bindings(sc_arena *arena, const sc_ast *name);

/* The one binding that a use sees: a target, a parameter, an import or a definition. */
const sc_ast *sc_name_definition(const sc_ast *use);

/* The uses that may see a binding. `del x` and `x += 1` are uses too. */
sc_nodes sc_name_uses(sc_arena *arena, const sc_ast *binding);

/* What a target is given by `a = value` or `a, b = value, other`. */
const sc_ast *sc_target_value(const sc_ast *target);

/* Whether it is `self.name`, in a method. */
bool sc_node_is_own_attribute(const sc_ast *node);

/* What a variable was given; or `self.name`, if its class sets that once, by assignment or `register_buffer`. */
const sc_ast *sc_node_value(const sc_ast *node);

/* Follows `sc_node_value` as far as it goes, which may be nowhere. */
const sc_ast *sc_node_resolve(const sc_ast *node);

/* A dotted name with its import followed, as "torch.nn.functional.softmax"; NULL if it is not imported. */
const char *sc_node_origin(sc_arena *arena, const sc_ast *node);

/* Whether it calls something of PyTorch's with one of these names, as `nn.Dropout(p)` does, and no method. */
bool sc_node_calls_torch(sc_arena *arena, const sc_ast *call, const char *names);

/* Whether this mention assigns to the thing or to a part of it, or calls a method such as `add_` or `append` on it. */
bool sc_node_is_changed(const sc_ast *mention);

/* A mention between two offsets that changes something which `expression` reads. */
const sc_ast *sc_node_changed_within(const sc_ast *expression, sc_extent stretch);

#endif
