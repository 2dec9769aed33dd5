#include "evidence/earlier.h"

#include "base/file.h"
#include "base/text.h"
#include "evidence/load.h"
#include "evidence/steps/cycles.h"

enum { MOST_EARLIER_RUNS = 3, MOST_FOLDERS_TRIED = 200 };

static bool is_run_of(sc_arena *arena, const char *folder, const char *cwd, const sc_strings *command) {
    sc_manifest run;
    if (sc_manifest_read(arena, folder, &run, NULL) != SC_OK || !sc_equal(run.cwd, cwd) ||
        (run.kind != SC_KIND_PROFILE && run.kind != SC_KIND_RECORD))
        return false;
    return sc_equal(sc_strings_join(arena, &run.command, "\n"), sc_strings_join(arena, command, "\n"));
}

static int64_t period_seen_in(sc_arena *arena, const char *folder) {
    sc_evidence *evidence;
    if (sc_evidence_load(arena, folder, &evidence, NULL) != SC_OK)
        return 0;
    evidence->run.settings.earlier_period = 0; /* or it would be handed on for ever */
    sc_cycles cycles = sc_cycles_find(arena, evidence);
    return sc_cycles_longest_costly(&cycles);
}

int64_t sc_earlier_period(const char *out, const char *cwd, const sc_strings *command) {
    sc_arena *arena = sc_arena_new();
    sc_strings names = sc_file_list(arena, out); /* which sort by their time */
    int64_t longest = 0;
    for (size_t i = 1, read = 0; i <= names.count && i <= MOST_FOLDERS_TRIED && read < MOST_EARLIER_RUNS; i++) {
        sc_arena *own = sc_arena_new();
        const char *folder = sc_path_join(own, out, names.items[names.count - i]);
        if (is_run_of(own, folder, cwd, command)) {
            int64_t period = period_seen_in(own, folder);
            longest = period > longest ? period : longest;
            read++;
        }
        sc_arena_free(own);
    }
    sc_arena_free(arena);
    return longest;
}
