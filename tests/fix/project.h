/* A folder of source files for remedies to edit, read by the real locator. */
#ifndef SC_TESTS_FIX_PROJECT_H
#define SC_TESTS_FIX_PROJECT_H

#include <string.h>

#include "fix/remedies/remedy.h"
#include "support.h"

static inline sc_sources *project(sc_arena *arena) {
    sc_sources *sources = SC_NEW(arena, sc_sources);
    const char *folder = sc_path_absolute(arena, scratch_folder(arena));
    *sources = (sc_sources){arena,
                            "python3",
                            SC_SOURCE_ROOT "/python/stepscope/_locate.py",
                            folder,
                            sc_path_join(arena, folder, "scratch"),
                            INT64_MAX};
    return sources;
}

static inline const char *write_file(sc_sources *sources, const char *name, const char *text) {
    const char *path = sc_path_join(sources->arena, sources->cwd, name);
    assert_int_equal(sc_file_write(path, text, strlen(text), NULL), SC_OK);
    return path;
}

static inline sc_rendering stacked(sc_sources *sources, const sc_proposal *proposals, size_t count) {
    sc_source_change change = {0};
    for (size_t i = 0; i < count; i++)
        SC_EACH (part, &proposals[i].change)
            *SC_PUSH(sources->arena, &change) = *part;
    sc_rendering rendering;
    assert_int_equal(sc_change_render(sources, &change, &rendering, NULL), SC_OK);
    return rendering;
}

#endif
