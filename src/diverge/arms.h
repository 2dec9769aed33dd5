/* Two commands that are set against each other: what `tensors diverge`, `compare` and `fix` have in common. */
#ifndef SC_DIVERGE_ARMS_H
#define SC_DIVERGE_ARMS_H

#include "base/fields.h"
#include "document/result.h"
#include "evidence/evidence.h"
#include "run/manifest.h"

typedef enum { SC_BASELINE, SC_CANDIDATE, SC_ARMS } sc_arm;

/* "baseline" and "candidate"; SC_ARMS gives NULL. */
extern const char *const sc_arm_names[];

typedef struct {
    sc_strings of[SC_ARMS];
} sc_arm_commands;

/* For run.json, for a result, and for a command's arguments. */
extern const sc_field sc_arm_command_fields[];

/* What a run makes before its first step stays, so that downloads are not repeated. But some scripts refuse to start if
 * their output folder is there. Returns whether the last words of one that made no step sound so. Accepts NULL. */
bool sc_arm_refused_leftovers(const sc_failure *failure);

/* A result of the manifest's kind, with `run_dir` and `label`. */
sc_result sc_arms_report_begin(sc_arena *arena, const sc_manifest *manifest, const char *folder, const char *title);

/* `commands`, which people see in the report files. */
void sc_arms_report_commands(sc_result to, const sc_arm_commands *commands);

/* `error`: what a failed command said. Accepts NULL. */
void sc_arms_report_failure(sc_result to, const sc_failure *failure);

#endif
