#include "launch/installation.h"

#include <glob.h>
#include <string.h>

#include "base/file.h"
#include "base/text.h"
#include "platform/self.h"

/* Where installers put packages, from the parent of the folder that they put scripts in. */
static const char *const layouts[] = {
    "lib/python3*/site-packages/stepscope",   /* a virtual environment, conda, --user, pipx, uv */
    "lib64/python3*/site-packages/stepscope", /* Fedora */
    "lib/python3*/dist-packages/stepscope",   /* Debian's own Python */
    "lib/python/site-packages/stepscope",     /* --user on macOS */
    "stepscope",                              /* pip install --target */
};

static const char *escape_for_glob(sc_arena *arena, const char *path) {
    sc_text escaped = {.arena = arena};
    for (; *path; path++)
        sc_text_format(&escaped, "%s%c", strchr("*?[\\", *path) ? "\\" : "", *path);
    return sc_text_string(&escaped);
}

static const char *find_package(sc_arena *arena, const char *prefix) {
    const char *package = NULL;
    for (size_t i = 0; i < SC_COUNT(layouts) && !package; i++) {
        glob_t found = {0};
        glob(sc_format(arena, "%s/%s", escape_for_glob(arena, prefix), layouts[i]), 0, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc && !package; j++)
            if (sc_equal(sc_file_text(arena, sc_path_join(arena, found.gl_pathv[j], "VERSION")), SC_VERSION))
                package = sc_path_absolute(arena, found.gl_pathv[j]);
        globfree(&found);
    }
    return package;
}

sc_status sc_installation_find(sc_arena *arena, sc_installation *out, sc_error *err) {
    const char *executable = sc_self_executable(arena);
    if (!executable)
        return sc_fail(err, SC_ERR_SYSTEM,
                       "cannot tell where this program is; it may have been removed since it started");
    const char *package = find_package(arena, sc_path_parent(arena, sc_path_parent(arena, executable)));
    if (!package)
        return sc_fail(err, SC_ERR_SYSTEM,
                       "%s cannot find the Python package that it was installed with (version " SC_VERSION "); link to "
                       "the executable instead of copying it, or install stepscope again",
                       executable);
    *out = (sc_installation){executable, package, sc_path_join(arena, package, "_boot")};
#ifdef __linux__
    out->overlay = sc_path_join(arena, package, "libstepscope_overlay.so");
#endif
    return SC_OK;
}
