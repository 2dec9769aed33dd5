/* Counts the tokens in a tensor of ids, less its padding. It reads the host's memory and runs no operator. */
#ifndef SC_EXTENSION_HOOKS_TOKENS_H
#define SC_EXTENSION_HOOKS_TOKENS_H

#include "extension/extension.h"

/* How one source pads where it gives no mask. Zeroed, it has not been seen to. */
typedef struct {
    bool is_known, is_time_first, is_leading;
    int64_t value;
} sc_padding_habit;

typedef struct {
    int64_t rows, width, tokens, longest;
    bool is_read; /* if not, as on a device, `tokens` includes any padding */
} sc_token_count;

/* `ids` has these two `lengths`. `mask` may be NULL, and otherwise has the same. False if they are not token ids. */
bool sc_tokens_count(PyObject *ids, PyObject *mask, const int64_t lengths[2], sc_padding_habit *habit,
                     sc_token_count *out);

#endif
