/* A change to one of an agent's files: worked out first, so that it can be shown, and then made. */
#ifndef SC_AGENTS_SETUP_CHANGE_H
#define SC_AGENTS_SETUP_CHANGE_H

#include "agents/setup/config.h"

typedef enum { SC_CHANGE_NONE, SC_CHANGE_CREATE, SC_CHANGE_EDIT, SC_CHANGE_DELETE, SC_CHANGE_REFUSED } sc_change_kind;

typedef struct {
    const char *agent, *path;
    sc_config_editor *editor; /* NULL for the skill, where the whole file is ours */
    /* Set by the functions below. */
    sc_change_kind kind;
    const char *before, *after; /* NULL where there is no file */
    const char *reason;         /* why it was refused */
    const char *backup;
} sc_change;

typedef SC_VECTOR(sc_change) sc_changes;

/* Works out what registers `command`, or with NULL what undoes that. Writes nothing. */
void sc_change_plan(sc_arena *arena, sc_change *change, const sc_strings *command);

/* Backs the file up and replaces it atomically. On failure the file is as it was, and the change becomes refused. */
void sc_change_apply(sc_arena *arena, sc_change *change);

#endif
