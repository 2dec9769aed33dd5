/* The run directory of `compare`, or of `fix`, through the judgement to the reports.
 *
 * The input's parts are the comparison's run.json, the run.json of every launch, and two captures, which the arms'
 * folders share between them. With two more parts, a search's run.json and its patch, the comparison is each of that
 * search's trials. */
#include "support.h"

enum { COMPARISON, LAUNCH, FIRST, SECOND, SEARCH, PATCH, PARTS };

static void write_launch(sc_arena *arena, const char *folder, sc_bytes manifest, sc_bytes capture) {
    fuzz_write(arena, sc_path_join(arena, folder, "run.json"), manifest);
    fuzz_write(arena, sc_path_join(arena, folder, "captures/1.0.capture"), fuzz_capture(arena, capture, 1));
}

void fuzz_one(sc_arena *arena, sc_bytes input) {
    static const char *const links[][2] = {
        {"compare/warmup/baseline-0", "a"}, {"compare/baseline/rep-0", "a"},     {"compare/baseline/rep-1", "a"},
        {"compare/baseline/rep-2", "b"},    {"compare/warmup/candidate-0", "b"}, {"compare/candidate/rep-0", "b"},
        {"compare/candidate/rep-1", "b"},   {"compare/candidate/rep-2", "a"},    {"fix/profile", "a"},
        {"fix/trials/1", "compare"},        {"fix/proof-1", "compare"},
    };
    sc_bytes parts[PARTS];
    size_t count = fuzz_split(arena, input, parts, PARTS);
    if (count <= SECOND)
        return;
    write_launch(arena, "a", parts[LAUNCH], parts[FIRST]);
    write_launch(arena, "b", parts[LAUNCH], parts[SECOND]);
    fuzz_write(arena, "compare/run.json", parts[COMPARISON]);
    for (size_t i = 0; i < SC_COUNT(links); i++)
        fuzz_link(arena, links[i][0], links[i][1]);
    if (count > SEARCH)
        fuzz_write(arena, "fix/run.json", parts[SEARCH]);
    if (count > PATCH)
        fuzz_write(arena, "fix/fix.patch", parts[PATCH]);
    fuzz_answer(arena, count > SEARCH ? "fix" : "compare");
}
