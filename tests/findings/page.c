/* Writes the part of docs/reference/findings.md that lies between its two marks, from the rule tables.
 *
 * findings_page --write PAGE rewrites it, and findings_page --check PAGE fails if that would change it. */
#include <stdio.h>

#include "base/file.h"
#include "base/text.h"
#include "findings/engine.h"
#include "memory/analysis/rules.h"

enum { WIDTH = 120, MOST_FAMILIES = 10 };

static const char first_mark[] =
    "<!-- Generated from the rule tables by `make docs`. Edit the rules, not this part. -->\n";
static const char last_mark[] = "<!-- End of the generated part. -->\n";

typedef struct {
    const char *title;
    const sc_rule *families[MOST_FAMILIES];
    const char *introduction; /* may be NULL */
} section;

/* An id stands under the first section that has a rule with it. One that has no id of its own is left out. */
static const section sections[] = {
    {"Is training waiting for data?",
     {sc_input_rules},
     "`cpu_bound_preprocessing` and `storage_bound` each score their own part of the wait for batches, or the whole "
     "wait if their part is 85% or more. See also [how many workers are suggested](#how-many-workers-are-suggested)."},
    {"Is training waiting for rollouts?",
     {sc_rollout_rules},
     "These findings are about training data that the model helps to produce, as in reinforcement learning."},
    {"Is the training loop doing other work?",
     {sc_loop_rules, sc_thread_rules, sc_line_rules},
     "See also [which lines `hot_line` ignores](#which-lines-hot_line-ignores)."},
    {"Is the GPU kept busy?", {sc_wait_rules, sc_launch_rules}},
    {"Is the model batched and compiled?", {sc_model_rules}},
    {"Is the model doing needless work?",
     {sc_attention_rules, sc_flow_rules, sc_update_rules, sc_kernel_rules},
     "These findings come from the [per-module breakdown](../how-it-works/model.md), which logs every operator of a "
     "few steps. They depend on the data flow, never on how the source is written. Their shares include the backward "
     "pass. An operator counts only toward the first finding that claims it, in the order below. Operators that take "
     "under 0.1 ms of a step in all are not reported."},
    {"Would another setting be faster?", {sc_setting_rules}},
    {"Are the ranks waiting for each other?", {sc_rank_rules}},
    {"What else does a trace show?", {sc_trace_rules}},
    {"Is the forward pass wasteful?",
     {sc_operator_rules},
     "[`profile_model()`](python.md) times operators one by one, so its shares of the forward pass are estimates. They "
     "rank the findings, and do not promise a gain."},
    {"Is memory leaking?",
     {sc_leak_rules},
     "[`memory profile`](../how-it-works/memory.md) judges growth by allocated memory, so it never calls cached memory "
     "a leak. It needs 7 steps, or 4 if the run then ran out of memory."},
    {"What fills memory at its peak?", {sc_peak_rules}},
    {"Why is the job stuck?",
     {sc_stuck_rules},
     "Every hang that [`attach`](../how-it-works/attach.md) or [`record`](../how-it-works/record.md) sees gets at "
     "least one of these findings."},
    {"Is training computing the wrong thing?",
     {sc_loss_rules, sc_loss_graph_rules, sc_gradient_rules, sc_parameter_rules, sc_schedule_rules, sc_origin_rules,
      sc_replica_rules, sc_mode_rules, sc_repeat_rules, sc_overlap_rules},
     "[`check`](../how-it-works/check.md) treats a false alarm as worse than a miss, so it misses a bug that looks "
     "like something under \"Not reported\"."},
};

typedef struct {
    sc_rule rule;
    const char *commands;
    const section *section; /* NULL if it has none */
} row;

typedef SC_VECTOR(row) rows;

/* The bits of each kind of case lie together, in this order. */
static const char *commands_of(const sc_rule *rule) {
    static const struct {
        unsigned first_need;
        const char *commands;
    } kinds[] = {
        {SC_HAS_STANDSTILL, "`attach` and `record`"},
        {SC_HAS_REHEARSAL, "`check`"},
        {SC_HAS_MEMORY, "`memory profile`"},
        {SC_HAS_OPERATORS, "`profile_model()`"},
        {SC_HAS_TRACES, "`trace`"},
        {SC_HAS_SURVEY, "`profile`"},
    };
    for (size_t i = 0; i < SC_COUNT(kinds); i++)
        if (rule->needs >= kinds[i].first_need)
            return kinds[i].commands;
    return rule->from_outside ? "`profile`, `record` and `attach`" : "`profile` and `record`";
}

static const section *section_of(const sc_rule *family) {
    for (size_t i = 0; i < SC_COUNT(sections); i++)
        for (size_t j = 0; j < MOST_FAMILIES; j++)
            if (sections[i].families[j] == family)
                return &sections[i];
    return NULL;
}

/* In the order of checking. */
static rows all_rows(sc_arena *arena) {
    rows all = {0};
    for (const sc_rule *const *family = sc_rule_families; *family; family++)
        for (const sc_rule *rule = *family; rule->id; rule++)
            *SC_PUSH(arena, &all) = (row){*rule, commands_of(rule), section_of(*family)};
    const sc_snapshot_rule *snapshot = &sc_snapshot_fragmentation;
    sc_rule rule = {snapshot->id, .risk = snapshot->risk, .risk_note = snapshot->risk_note,
                    .trigger = snapshot->trigger, .fix = snapshot->fix};
    *SC_PUSH(arena, &all) = (row){rule, "`memory summary`", section_of(sc_peak_rules)};
    return all;
}

static bool are_complete(const rows *all) {
    bool is_complete = true;
    SC_EACH (each, all) {
        const char *lack = !sc_ends_with(each->rule.trigger, ".")     ? "a sentence as its .trigger"
                           : !sc_ends_with(each->rule.fix, ".")       ? "a sentence as its .fix"
                           : !sc_ends_with(each->rule.risk_note, ".") ? "a sentence as its risk note"
                           : !each->section ? "its table to be in `sections` of tests/findings/page.c"
                                            : NULL;
        if (lack)
            fprintf(stderr, "The rule `%s` of %s needs %s.\n", each->rule.id, each->commands, lack);
        is_complete = is_complete && !lack;
    }
    return is_complete;
}

static sc_strings ids_under(sc_arena *arena, const rows *all, const section *own) {
    sc_strings ids = {0};
    SC_EACH (each, all) {
        bool is_own = each->section == own;
        SC_EACH (other, all)
            is_own = is_own && !(other->section < own && sc_equal(other->rule.id, each->rule.id));
        if (is_own)
            sc_strings_add_once(arena, &ids, each->rule.id);
    }
    return ids;
}

/* A line breaks neither inside code nor inside a link. */
static size_t word_length(const char *word) {
    bool in_code = false, in_link = false;
    size_t length = 0;
    for (; word[length] && (word[length] != ' ' || in_code || in_link); length++) {
        in_code ^= word[length] == '`';
        in_link = in_code ? in_link : word[length] == '[' || (in_link && word[length] != ']');
    }
    return length;
}

static void add_wrapped(sc_text *page, const char *text) {
    const char *indent = sc_starts_with(text, "- ") ? "  " : "";
    size_t column = 0;
    for (const char *word = text; *word;) {
        size_t length = word_length(word);
        bool fits = column + 1 + length <= WIDTH;
        if (column) {
            sc_text_format(page, "%s%s", fits ? " " : "\n", fits ? "" : indent);
            column = fits ? column + 1 : strlen(indent);
        }
        sc_text_add_bytes(page, word, length);
        column += length;
        word += length + (word[length] == ' ');
    }
    sc_text_add(page, "\n");
}

static void add_index(sc_text *page, const rows *all) {
    sc_text_add(page, "\n## All findings\n\n");
    for (size_t i = 0; i < SC_COUNT(sections); i++) {
        sc_strings links = ids_under(page->arena, all, &sections[i]);
        SC_EACH (id, &links)
            *id = sc_format(page->arena, "[`%s`](#%s)", *id, *id);
        if (links.count)
            add_wrapped(page, sc_format(page->arena, "- **%s** %s", sections[i].title,
                                        sc_strings_join(page->arena, &links, ", ")));
    }
}

static void add_row(sc_text *page, const row *own) {
    const sc_rule *rule = &own->rule;
    sc_text_format(page, "\nReported by %s.\n\n", own->commands);
    add_wrapped(page, sc_format(page->arena, "- **When:** %s", rule->trigger));
    if (rule->not_reported)
        add_wrapped(page, sc_format(page->arena, "- **Not reported:** %s", rule->not_reported));
    add_wrapped(page, sc_format(page->arena, "- **Fix:** %s", rule->fix));
    add_wrapped(page, sc_format(page->arena, "- **Risk:** %s. %s", sc_risk_name(rule->risk), rule->risk_note));
}

static void add_section(sc_text *page, const rows *all, const section *own) {
    sc_strings ids = ids_under(page->arena, all, own);
    if (!ids.count)
        return;
    sc_text_format(page, "\n## %s\n", own->title);
    if (own->introduction) {
        sc_text_add(page, "\n");
        add_wrapped(page, own->introduction);
    }
    SC_EACH (id, &ids) {
        sc_text_format(page, "\n### `%s`\n", *id);
        SC_EACH (each, all)
            if (sc_equal(each->rule.id, *id))
                add_row(page, each);
    }
}

/* NULL if the old page lacks its marks. */
static const char *renew(sc_arena *arena, const char *old, const rows *all) {
    const char *first = strstr(old, first_mark), *last = first ? strstr(first, last_mark) : NULL;
    if (!last)
        return NULL;
    sc_text page = {.arena = arena};
    sc_text_add_bytes(&page, old, (size_t)(first - old) + strlen(first_mark));
    add_index(&page, all);
    for (size_t i = 0; i < SC_COUNT(sections); i++)
        add_section(&page, all, &sections[i]);
    sc_text_format(&page, "\n%s", last);
    return sc_text_string(&page);
}

static bool update(sc_arena *arena, const char *path, bool writes) {
    rows all = all_rows(arena);
    if (!are_complete(&all))
        return false;
    const char *old = sc_file_text(arena, path), *page = old ? renew(arena, old, &all) : NULL;
    sc_error err;
    if (!page)
        fprintf(stderr, "%s must be a page with these two lines:\n%s%s", path, first_mark, last_mark);
    else if (sc_equal(old, page) || (writes && sc_file_write(path, page, strlen(page), &err) == SC_OK))
        return true;
    else if (writes)
        fprintf(stderr, "%s\n", err.message);
    else
        fprintf(stderr, "%s differs from the rule tables. Run `make docs` to rewrite it.\n", path);
    return false;
}

int main(int argc, char **argv) {
    if (argc != 3 || !(sc_equal(argv[1], "--write") || sc_equal(argv[1], "--check"))) {
        fputs("usage: findings_page --write|--check PAGE\n", stderr);
        return 2;
    }
    sc_arena *arena = sc_arena_new();
    bool is_done = update(arena, argv[2], sc_equal(argv[1], "--write"));
    sc_arena_free(arena);
    return !is_done;
}
