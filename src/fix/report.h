/* The answer of `fix`, from its run directory. */
#ifndef SC_FIX_REPORT_H
#define SC_FIX_REPORT_H

#include "document/result.h"

/* It has `failed` if the command did, unedited, and no patch cures that. */
SC_MUST_USE sc_status sc_fix_report(sc_arena *arena, const char *folder, sc_result *out, bool *failed, sc_error *err);

#endif
