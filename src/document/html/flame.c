/* A flame graph, with callers on top, as nested boxes. The style sheet widens the one that is clicked. */
#include <math.h>

#include "base/file.h"
#include "document/html/html.h"

enum { MOST_ROWS = 120 }; /* browsers stop nesting at a few hundred */

#define SMALLEST_BOX 0.002  /* of the whole */
#define PASSES_THROUGH 0.95 /* of a frame's time, in one callee */

typedef SC_VECTOR(const sc_flame_node *) node_list;

typedef struct {
    sc_text *out;
    const sc_document *document;
    const sc_flame_node *nodes;
    node_list *children; /* by index, widest first */
    double total_s;
} flame;

static int widest_first(const void *a, const void *b) {
    const sc_flame_node *p = *(const sc_flame_node *const *)a, *q = *(const sc_flame_node *const *)b;
    return p->seconds != q->seconds ? SC_ORDER(q->seconds, p->seconds) : SC_ORDER(p, q);
}

static bool has_time(const sc_flame_node *node) {
    return isfinite(node->seconds) && node->seconds > 0;
}

/* Frameworks stack many wrappers. A library frame that only calls on to another says nothing of its own. */
static bool only_passes_through(const flame *f, const sc_flame_node *node) {
    const node_list *callees = &f->children[node - f->nodes];
    return !node->is_user_code && callees->count && callees->items[0]->seconds >= PASSES_THROUGH * node->seconds;
}

/* A narrow box shows only its first words: for the user's code that is the line, and for a library's the function. */
static void write_label(const flame *f, const sc_flame_node *node) {
    sc_arena *arena = f->out->arena;
    const char *name = sc_html_escape(arena, node->name), *place = sc_document_path(f->document, node->place);
    const char *share = sc_say_share(arena, node->seconds / f->total_s);
    bool by_line = node->is_user_code && *place;
    sc_text_format(f->out, "<a tabindex=\"-1\"%s title=\"%s\n%s\n%s, %s\">%s <span>%s %s</span></a>",
                   node->is_user_code ? " class=\"user\"" : "", name, sc_html_escape(arena, place), share,
                   sc_say_seconds(arena, node->seconds), by_line ? sc_html_escape(arena, sc_path_name(place)) : name,
                   by_line && !sc_equal(node->name, "<module>") ? name : "", share);
}

/* The first library frame under the user's code always shows, since it is what they called. */
static void write_boxes(const flame *f, const node_list *nodes, double parent_s, bool under_library, int row) {
    SC_EACH (each, nodes) {
        const sc_flame_node *node = *each;
        if (node->seconds < SMALLEST_BOX * f->total_s || row == MOST_ROWS)
            return;
        while (under_library && only_passes_through(f, node))
            node = f->children[node - f->nodes].items[0];
        sc_text_format(f->out, "<div style=\"width:%.2f%%\">", floor(1e4 * fmin(1, node->seconds / parent_s)) / 100);
        write_label(f, node);
        write_boxes(f, &f->children[node - f->nodes], node->seconds, !node->is_user_code, row + 1);
        sc_text_add(f->out, "</div>");
    }
}

void sc_html_flame(sc_text *out, const sc_document *document, const sc_block *block) {
    sc_arena *arena = out->arena;
    flame f = {out, document, block->nodes.items, SC_NEW_ARRAY(arena, node_list, block->nodes.count)};
    node_list roots = {0};
    SC_EACH (node, &block->nodes) {
        if (!has_time(node))
            continue;
        node_list *siblings = node->parent < 0 ? &roots : &f.children[node->parent];
        *SC_PUSH(arena, siblings) = node;
        f.total_s += node->parent < 0 ? node->seconds : 0;
    }
    if (!roots.count)
        return;
    /* NOLINTBEGIN(bugprone-sizeof-expression) */
    SC_SORT(&roots, widest_first);
    for (size_t i = 0; i < block->nodes.count; i++)
        SC_SORT(&f.children[i], widest_first);
    /* NOLINTEND(bugprone-sizeof-expression) */
    sc_text_format(out,
                   "<figure>\n<figcaption><b>%s</b> <span class=\"key user\">your code</span> "
                   "<span class=\"key library\">libraries</span></figcaption>\n<div class=\"flame\">",
                   sc_html_escape(arena, block->text));
    write_boxes(&f, &roots, f.total_s, false, 0);
    sc_text_add(out, "</div>\n<p class=\"hint\">Width is time, and callers are on top. Click a box to widen it, and "
                     "outside to go back. Library frames that only call on are left out.</p>\n</figure>\n");
}
