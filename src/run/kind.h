/* What a run directory can hold. */
#ifndef SC_RUN_KIND_H
#define SC_RUN_KIND_H

#include <stdbool.h>

typedef enum {
    SC_KIND_UNKNOWN, /* from a newer stepscope */
    SC_KIND_PROFILE,
    SC_KIND_RECORD,
    SC_KIND_MEMORY,
    SC_KIND_COMPARE,
    SC_KIND_FIX,
    SC_KIND_DIVERGE,
    SC_KIND_CHECK,
    SC_KIND_ATTACH,
    SC_KIND_ARM, /* one launch within a comparison, a search for fixes or a divergence */
    SC_KINDS,
} sc_run_kind;

typedef struct {
    const char *name;       /* in run.json, and in the folder's name */
    bool is_launch;         /* its folder holds the captures of one job, not other runs */
    bool notes_git_changes; /* in a large checkout, this is too slow for every repeat */
} sc_run_kind_info;

extern const sc_run_kind_info sc_run_kinds[SC_KINDS];

sc_run_kind sc_run_kind_named(const char *name);

#endif
