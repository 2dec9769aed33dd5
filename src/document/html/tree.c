/* A tree as nested `details`, each with a bar, so that it opens level by level without a script. */
#include <math.h>

#include "document/html/html.h"

enum { DEEPEST_LEVEL = 64, MOST_CHILDREN = 100 };

#define OPENS_AT 0.5 /* of the roots' time */

typedef SC_VECTOR(const sc_tree_node *) node_list;

typedef struct {
    sc_text *out;
    const sc_tree *tree;
    node_list *children; /* by index */
    double roots_s;
} drawing;

static double total_of(const sc_tree_node *node) {
    double seconds = 0;
    for (size_t i = 0; i < SC_TREE_PARTS; i++)
        seconds += fmax(0, node->seconds[i]);
    return seconds;
}

static void write_row(const drawing *d, const sc_tree_node *node, const char *tag, int level) {
    sc_arena *arena = d->out->arena;
    sc_text_format(d->out,
                   "<%s class=\"row\"><span class=\"label\" style=\"padding-left:%dpx\"><code>%s</code> "
                   "<small>%s</small></span><span class=\"parts\">",
                   tag, 12 * level, sc_html_escape(arena, node->name), sc_html_escape(arena, node->detail));
    for (size_t i = 0; i < SC_TREE_PARTS; i++)
        if (node->seconds[i] > 0)
            sc_text_format(d->out, "<i class=\"part%zu\" style=\"width:%.2f%%\" title=\"%s %s\"></i>", i,
                           100 * node->seconds[i] / d->roots_s, sc_html_escape(arena, d->tree->parts[i]),
                           sc_say_seconds(arena, node->seconds[i]));
    sc_text_format(d->out, "</span><span class=\"amount\">%s <small>%s</small></span></%s>\n",
                   sc_say_share(arena, total_of(node) / d->tree->whole_s), sc_say_seconds(arena, total_of(node)), tag);
}

static int widest_first(const void *a, const void *b) {
    const sc_tree_node *p = *(const sc_tree_node *const *)a, *q = *(const sc_tree_node *const *)b;
    return total_of(p) != total_of(q) ? SC_ORDER(total_of(q), total_of(p)) : SC_ORDER(p, q);
}

static void write_level(const drawing *d, node_list *nodes, int level) {
    SC_SORT(nodes, widest_first); /* NOLINT(bugprone-sizeof-expression) */
    for (size_t i = 0; i < nodes->count && i < MOST_CHILDREN; i++) {
        const sc_tree_node *node = nodes->items[i];
        node_list *children = &d->children[node - d->tree->nodes.items];
        if (!children->count || level == DEEPEST_LEVEL) {
            write_row(d, node, "div", level);
            continue;
        }
        sc_text_format(d->out, "<details%s>", total_of(node) > OPENS_AT * d->roots_s ? " open" : "");
        write_row(d, node, "summary", level);
        write_level(d, children, level + 1);
        sc_text_add(d->out, "</details>\n");
    }
    if (nodes->count > MOST_CHILDREN)
        sc_text_format(d->out, "<p class=\"hint\">And %zu smaller ones.</p>\n", nodes->count - MOST_CHILDREN);
}

void sc_html_tree(sc_text *out, const sc_block *block) {
    const sc_tree *tree = &block->tree;
    drawing d = {out, tree, SC_NEW_ARRAY(out->arena, node_list, tree->nodes.count)};
    node_list roots = {0};
    bool has_part[SC_TREE_PARTS] = {0};
    SC_EACH (node, &tree->nodes) {
        node_list *siblings = node->parent < 0 ? &roots : &d.children[node->parent];
        *SC_PUSH(out->arena, siblings) = node;
        d.roots_s += node->parent < 0 ? total_of(node) : 0;
        for (size_t i = 0; i < SC_TREE_PARTS; i++)
            has_part[i] |= node->seconds[i] > 0;
    }
    if (!(d.roots_s > 0))
        return;
    sc_text_format(out, "<figure class=\"tree\">\n<figcaption><b>%s</b>", sc_html_escape(out->arena, tree->title));
    for (size_t i = 0; i < SC_TREE_PARTS; i++)
        if (has_part[i])
            sc_text_format(out, " <span class=\"key part%zu\">%s</span>", i,
                           sc_html_escape(out->arena, tree->parts[i]));
    sc_text_add(out, "</figcaption>\n");
    write_level(&d, &roots, 0);
    sc_text_add(out,
                "<p class=\"hint\">Each row includes its children. Click one to open or close it.</p>\n</figure>\n");
}
