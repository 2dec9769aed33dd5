/* Which frames are the user's own code, and what their lines say. */
#ifndef SC_EVIDENCE_STACKS_SOURCES_H
#define SC_EVIDENCE_STACKS_SOURCES_H

#include "evidence/evidence.h"

typedef struct {
    const char *file;
    SC_VECTOR(int) lines;
} sc_wanted_file;

typedef SC_VECTOR(sc_wanted_file) sc_wanted_files;

/* Adds the content of a sources.json to `quoted`. Where both have a line, the one that was there stays. */
void sc_sources_add(sc_evidence *evidence, yyjson_val *sources);

/* Fills in `libraries`, each function's `origin` and `is_user_code`, and each frame's `user` and `source`, for every
 * process. */
void sc_sources_attach(sc_evidence *evidence);

/* The lines of user code that a report could quote. */
sc_wanted_files sc_sources_wanted(const sc_evidence *evidence);

/* How a place names a frame's file: by its whole path or, for a notebook's cell, as "In[3]". */
const char *sc_sources_path(const sc_evidence *evidence, const char *file);

/* The line as it was when the run ended, or NULL. */
const char *sc_sources_line(const sc_evidence *evidence, const char *file, int line);

#endif
