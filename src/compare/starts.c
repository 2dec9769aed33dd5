#include "compare/starts.h"

#include <math.h>
#include <unistd.h>

#include "base/text.h"
#include "platform/machine.h"

enum { FEWEST_PARENTS = 2 };

/* A device may choose other kernels from one run to the next, and its later steps then drift. */
static const double SAME_LOSS = 1e-3;

static const double LARGEST_PARENT_BYTES = 1 << 30, MEMORY_MARGIN = 1.2;

void sc_starts_read_imports(sc_starts *starts, sc_arm arm, const char *folder) {
    const char *path = sc_path_join(starts->arena, folder, SC_RUN_IMPORTS);
    yyjson_val *json = NULL;
    bool is_there = sc_json_load(starts->arena, path, &json, NULL) == SC_OK;
    starts->lists[arm] = sc_import_list_read(starts->arena, is_there ? json : NULL);
    unlink(path);
}

void sc_starts_go_fresh(sc_starts *starts, const char *reason) {
    if (!starts->comparison->start.is_forked)
        return;
    sc_parents_stop(&starts->parents);
    starts->wants_more = false;
    starts->comparison->start = (sc_start){false, reason};
    sc_observer_notice(starts->observer, sc_format(starts->arena, "going on with fresh starts: %s", reason));
}

/* They start side by side, so up to one for each core costs no more time than one. They must not take the memory that
 * the arms need. */
static size_t count_parents(const sc_starts *starts, const sc_scout *scouts) {
    double baseline = scouts[SC_BASELINE].run->host_peak_bytes, candidate = scouts[SC_CANDIDATE].run->host_peak_bytes;
    double spare = sc_machine_free_bytes(starts->arena, "") - MEMORY_MARGIN * (baseline + candidate);
    double count = fmax(FEWEST_PARENTS, fmin(SC_MOST_PARENTS, starts->comparison->manifest.machine.cores_usable));
    int64_t repeats = starts->comparison->settings.repeats;
    count = fmin(repeats ? fmin(count, (double)repeats) : count, spare / fmin(baseline, LARGEST_PARENT_BYTES));
    return count < FEWEST_PARENTS ? 0 : (size_t)count;
}

static sc_start start_of(const sc_starts *starts) {
    const sc_preload *preload = &starts->parents.preload;
    if (!starts->parents.alive)
        return (sc_start){false, preload->stopped};
    const char *rest = preload->stopped ? sc_format(starts->arena, "; no more, since %s", preload->stopped) : "";
    return (sc_start){true, sc_format(starts->arena, "a parent can import %s for both sides%s",
                                      sc_preload_say(starts->arena, preload), rest)};
}

sc_status sc_starts_choose(sc_starts *starts, const sc_run_spec *launch, const sc_scout scouts[SC_ARMS],
                           sc_error *err) {
    const sc_comparison *comparison = starts->comparison;
    sc_parents *parents = &starts->parents;
    *parents = (sc_parents){starts->arena, *launch, .count = count_parents(starts, scouts),
                            .deadline_ns = starts->deadline_ns ? starts->deadline_ns : INT64_MAX};
    parents->launch.kind = SC_KIND_ARM;
    parents->launch.keeps = SC_KEEPS_NOTHING;
    parents->launch.seeded = true;
    parents->launch.seed = comparison->settings.seed;
    if (comparison->settings.fresh_starts)
        parents->preload.stopped = "they were asked for";
    else if (scouts[SC_BASELINE].run->ranks > 1 || scouts[SC_CANDIDATE].run->ranks > 1)
        parents->preload.stopped = "there are several ranks";
    else if (!parents->count)
        parents->preload.stopped = "there is no memory to spare for parents";
    else
        parents->preload = sc_preload_choose(starts->arena, &comparison->commands, starts->lists, starts->placed);
    sc_status status = sc_parents_start(parents, err);
    starts->comparison->start = start_of(starts);
    return status;
}

double sc_starts_seconds(const sc_starts *starts, const sc_scout scouts[SC_ARMS]) {
    double saved_s = starts->parents.alive ? sc_preload_seconds(&starts->parents.preload) : 0;
    /* The lesser, since the first to run may have filled caches. */
    return fmin(scouts[SC_BASELINE].run->time_to_first_step_s - saved_s,
                scouts[SC_CANDIDATE].run->time_to_first_step_s - saved_s);
}

bool sc_starts_are_on_trial(const sc_starts *starts) {
    return starts->comparison->start.is_forked && !starts->is_proven;
}

static bool begin_alike(const sc_arm_run *fresh, const sc_arm_run *forked) {
    size_t steps = fresh->on_accelerator ? 1 : fresh->warmup;
    for (size_t i = 0; i < steps && i < fresh->steps.count && i < forked->steps.count; i++) {
        const sc_arm_step *a = &fresh->steps.items[i], *b = &forked->steps.items[i];
        if (a->has_loss != b->has_loss || fabs(a->loss - b->loss) > SAME_LOSS * fabs(a->loss))
            return false;
    }
    return true;
}

void sc_starts_judge_fork(sc_starts *starts, const sc_pair *pair) {
    starts->is_proven = true;
    for (sc_arm arm = 0; arm < SC_ARMS; arm++) {
        bool is_alike = false;
        SC_EACH (warm_up, &starts->comparison->warmups)
            is_alike |= begin_alike(warm_up->runs[arm], pair->runs[arm]);
        if (!is_alike)
            sc_starts_go_fresh(starts, sc_format(starts->arena, "a fork of the %s had other losses than a fresh start",
                                                 sc_arm_names[arm]));
    }
}

bool sc_starts_seek_more_parents(sc_starts *starts, double left_s) {
    const sc_parents *parents = &starts->parents;
    if (!parents->alive)
        return false;
    starts->wants_more = parents->started < SC_MOST_PARENTS && sc_parents_could_repay(parents, left_s);
    return starts->wants_more || parents->turn < parents->count;
}

sc_status sc_starts_renew(sc_starts *starts, double left_s, sc_error *err) {
    if (!starts->wants_more && !sc_parents_are_due(&starts->parents, left_s))
        return SC_OK;
    starts->wants_more = false;
    sc_status status = sc_parents_start(&starts->parents, err);
    starts->comparison->start = start_of(starts);
    return status;
}
