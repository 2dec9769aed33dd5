/* What remedies are made of: finding the call that a line stands for, and adding parts to a draft. A function that
 * returns false or NULL here has put the reason in the draft, unless it says otherwise. */
#ifndef SC_PROOF_DRAFT_H
#define SC_PROOF_DRAFT_H

#include "proof/remedy.h"

typedef struct {
    const sc_source_file *file;
    int line;
} sc_site;

typedef bool sc_call_test(const sc_source_call *call);

SC_PRINTF(2, 3) void sc_draft_set_refusal(sc_draft *draft, const char *format, ...);

/* Gives false, for `return sc_draft_refuse(...)`. A macro, so that analysers see the value. */
#define sc_draft_refuse(draft, ...) (sc_draft_set_refusal((draft), __VA_ARGS__), false)

bool sc_draft_open(sc_draft *draft, const char *path, int line, sc_site *site);

/* The finding's first place. */
bool sc_draft_open_first(sc_draft *draft, sc_site *site);

/* The one call on the line that passes `test`; `what` names such a call. */
const sc_source_call *sc_draft_find_call(sc_draft *draft, sc_site site, sc_call_test *test, const char *what);

/* The file's only call that passes `test`. Gives no reason for NULL. */
const sc_source_call *sc_site_only_call(sc_site site, sc_call_test *test);

bool sc_call_is_on_line(const sc_source_call *call, int line);

/* Hugging Face's TrainingArguments, or a relative of it such as SFTConfig. */
bool sc_call_is_training_arguments(const sc_source_call *call);
bool sc_call_is_lightning_trainer(const sc_source_call *call);

/* `position` is where the callee also takes the argument, or -1. */
bool sc_draft_set_argument(sc_draft *draft, sc_site site, const sc_source_call *call, const char *keyword, int position,
                           const char *value);

void sc_draft_replace(sc_draft *draft, sc_site site, sc_span span, const char *text);

/* Adds a line of code above a statement. */
bool sc_draft_insert(sc_draft *draft, sc_site site, const sc_statement *before, const char *code);

/* What torch is called at a statement. If it is not imported there, an import is added above. */
const char *sc_draft_name_torch(sc_draft *draft, sc_site site, const sc_statement *at);

/* Records one step of the change, in words. */
void sc_draft_say(sc_draft *draft, sc_site site, size_t offset, const char *what);

#endif
