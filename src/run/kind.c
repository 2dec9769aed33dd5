#include "run/kind.h"

#include "base/text.h"

const sc_run_kind_info sc_run_kinds[SC_KINDS] = {
    [SC_KIND_UNKNOWN] = {"unknown"},
    [SC_KIND_PROFILE] = {"profile", .is_launch = true, .notes_git_changes = true},
    [SC_KIND_RECORD] = {"record", .is_launch = true, .notes_git_changes = true},
    [SC_KIND_MEMORY] = {"memory", .is_launch = true},
    [SC_KIND_COMPARE] = {"compare"},
    [SC_KIND_FIX] = {"fix"},
    [SC_KIND_DIVERGE] = {"diverge"},
    [SC_KIND_CHECK] = {"check", .is_launch = true},
    [SC_KIND_ATTACH] = {"attach", .is_launch = true},
    [SC_KIND_ARM] = {"compare-run", .is_launch = true},
};

sc_run_kind sc_run_kind_named(const char *name) {
    for (sc_run_kind kind = 0; kind < SC_KINDS; kind++)
        if (sc_equal(sc_run_kinds[kind].name, name))
            return kind;
    return SC_KIND_UNKNOWN;
}
