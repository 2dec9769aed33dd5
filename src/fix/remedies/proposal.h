/* What remedies are made of: finding the call that a line stands for, and adding parts to a proposal. A function that
 * returns false or NULL here has put the reason in the proposal, unless it says otherwise. */
#ifndef SC_FIX_REMEDIES_PROPOSAL_H
#define SC_FIX_REMEDIES_PROPOSAL_H

#include "document/finding.h"
#include "fix/source/change.h"
#include "fix/source/names.h"

/* A remedy's change, as it is put together. */
typedef struct {
    sc_arena *arena;
    sc_sources *sources;
    const sc_finding *finding;
    const char *device;

    /* The place that was opened last, to which the functions below apply. */
    const sc_source_file *file;
    int line;

    sc_source_change change;
    sc_strings steps; /* the change in words, such as "num_workers=2 at train.py:40" */
    sc_strings notes; /* what to know before keeping it */
    sc_error refusal; /* why there is no change */
} sc_proposal;

typedef struct {
    const char *id, *title;
    const char *findings[3]; /* those that it answers */
    const char *caution;     /* what a short trial cannot show; may be NULL */
    const char *follow_up;   /* a finding whose remedy is worth trying once this one is kept, if epochs are short */
    bool (*propose)(sc_proposal *proposal);
} sc_remedy;

/* One table for each file of remedies, ended by a row with no id. */
extern const sc_remedy sc_input_remedies[], sc_loop_remedies[], sc_model_remedies[], sc_memory_remedies[];
extern const sc_remedy sc_attention_remedies[], sc_update_remedies[], sc_waste_remedies[];

typedef bool sc_call_test(const sc_source_call *call);

SC_PRINTF(2, 3) void sc_proposal_set_refusal(sc_proposal *proposal, const char *format, ...);

/* Gives false, for `return sc_proposal_refuse(...)`. A macro, so that analysers see the value. */
#define sc_proposal_refuse(proposal, ...) (sc_proposal_set_refusal((proposal), __VA_ARGS__), false)

/* The same, with a reason that starts with the node's place: "train.py:12 " and `why`. */
SC_PRINTF(3, 4) void sc_proposal_set_refusal_at(sc_proposal *proposal, const sc_ast *node, const char *why, ...);
#define sc_proposal_refuse_at(proposal, ...) (sc_proposal_set_refusal_at((proposal), __VA_ARGS__), false)

/* Adds something to know before keeping the change, once. */
SC_PRINTF(2, 3) void sc_proposal_note(sc_proposal *proposal, const char *format, ...);

bool sc_proposal_open(sc_proposal *proposal, const char *path, int line);

/* The finding's first place. */
bool sc_proposal_open_first(sc_proposal *proposal);

/* The first node that passes `test` in the user's files that ran. Gives no reason for NULL. */
const sc_ast *sc_proposal_search(sc_proposal *proposal, bool (*test)(sc_arena *arena, const sc_ast *node));

/* The one call on the line that passes `test`; `what` names such a call. */
const sc_source_call *sc_proposal_find_call(sc_proposal *proposal, sc_call_test *test, const char *what);

/* The file's only call that passes `test`. Gives no reason for NULL. */
const sc_source_call *sc_proposal_only_call(const sc_proposal *proposal, sc_call_test *test);

bool sc_call_is_on_line(const sc_source_call *call, int line);

/* Hugging Face's TrainingArguments, or a relative of it such as SFTConfig. */
bool sc_call_is_training_arguments(const sc_source_call *call);
bool sc_call_is_lightning_trainer(const sc_source_call *call);

/* The argument's value, as it is written. */
const char *sc_proposal_text(const sc_proposal *proposal, const sc_argument *argument);

/* `position` is where the callee also takes the argument, or -1. */
bool sc_proposal_set_argument(sc_proposal *proposal, const sc_source_call *call, const char *keyword, int position,
                              const char *value);

void sc_proposal_replace(sc_proposal *proposal, sc_extent span, const char *text);

/* Adds a line of code above a statement. */
bool sc_proposal_insert(sc_proposal *proposal, const sc_statement *before, const char *code);

/* Puts lines of code, or none, in a statement's place. Its comments stay. */
bool sc_proposal_rewrite(sc_proposal *proposal, const sc_statement *statement, const sc_strings *code);

/* Puts `first` to `last`, which are of one block, under a new line such as "with torch.no_grad():". */
bool sc_proposal_wrap(sc_proposal *proposal, const sc_statement *first, const sc_statement *last, const char *header);

/* One level of indentation, in the style of the file. */
const char *sc_proposal_indent_step(const sc_proposal *proposal);

/* `wanted`, with a number after it if the node's function has that name already. */
const char *sc_proposal_new_name(const sc_proposal *proposal, const sc_ast *near, const char *wanted);

/* Adds a definition after the imports that come before `user` at the top of the file. A leading tab is a level of
 * indentation.
 */
bool sc_proposal_add_to_top(sc_proposal *proposal, const sc_ast *user, const char *lines);

/* What a module of Python's is called at `user`. If it is not imported, that is added to the top. */
const char *sc_proposal_import(sc_proposal *proposal, const sc_ast *user, const char *module);

/* What torch is called at a statement. If it is not imported there, an import is added above. */
const char *sc_proposal_name_torch(sc_proposal *proposal, const sc_statement *at);

/* Drops what was added since `before`, a copy of the proposal. */
void sc_proposal_take_back(sc_proposal *proposal, const sc_proposal *before);

/* Records one step of the change, in words. */
void sc_proposal_say(sc_proposal *proposal, size_t offset, const char *what);

#endif
