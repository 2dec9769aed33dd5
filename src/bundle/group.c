#include "bundle/group.h"

#include "base/text.h"

static int by_rank(const void *a, const void *b) {
    return SC_ORDER((*(sc_bundle *const *)a)->rank, (*(sc_bundle *const *)b)->rank);
}

static bool labels_fit(const sc_bundle *member, const sc_bundle *longest) {
    for (size_t i = 0; i < member->points.count; i++)
        if (!sc_equal(member->points.items[i].label, longest->points.items[i].label))
            return false;
    return !member->complete || member->points.count == longest->points.count;
}

static const char *conflict(const sc_bundle_group *group, size_t at, const char *group_id) {
    const sc_bundle *member = group->members.items[at];
    if (member->rank < 0)
        return "it has no rank; give its recorder rank=, or set RANK";
    if (at && member->rank == group->members.items[at - 1]->rank)
        return "another run has the same rank";
    if (!sc_equal(member->name, group->longest->name) || !sc_equal(member->schema, group->longest->schema))
        return "its name or kind differs from the others'";
    if (member->execution != group->longest->execution && !sc_equal(member->execution, group->longest->execution))
        return "its execution differs from the others'";
    if (member->group_id && !sc_equal(member->group_id, group_id))
        return "its group id differs from the others'";
    if (member->world_size >= 0 && member->world_size != group->world_size)
        return "its world size differs from the others'";
    if (group->world_size > SC_GROUP_MAX_RANKS || (group->world_size >= 0 && member->rank >= group->world_size))
        return "its rank does not fit the world size";
    return labels_fit(member, group->longest) ? NULL : "its labels differ from the others'";
}

static void note_differences(sc_arena *arena, sc_bundle_group *group, const sc_bundle *member) {
    static const char *const shared[] = {"run_metadata", "provenance.producer", "provenance.runtime.torch",
                                         "provenance.runtime.cuda"};
    sc_strings_append(arena, &group->warnings, &member->warnings);
    if (!member->group_id || member->world_size < 0)
        sc_strings_add_once(arena, &group->warnings,
                            "Some ranks have no group id or world size, so they may come from different jobs.");
    for (size_t i = 0; i < SC_COUNT(shared); i++) {
        yyjson_val *mine = sc_json_get(member->manifest, shared[i]),
                   *theirs = sc_json_get(group->longest->manifest, shared[i]);
        if (mine != theirs && !yyjson_equals(mine, theirs))
            sc_strings_add_once(arena, &group->warnings, sc_format(arena, "The ranks differ in %s.", shared[i]));
    }
}

static void find_missing(sc_arena *arena, sc_bundle_group *group) {
    size_t at = 0;
    for (int64_t rank = 0; rank < group->world_size; rank++)
        if (at < group->members.count && group->members.items[at]->rank == rank)
            at++;
        else
            *SC_PUSH(arena, &group->missing_ranks) = rank;
    if (group->missing_ranks.count)
        *SC_PUSH(arena, &group->warnings) =
            sc_format(arena, "Ranks are missing: %zu of %lld, starting with rank %lld.", group->missing_ranks.count,
                      (long long)group->world_size, (long long)group->missing_ranks.items[0]);
}

static sc_status check(sc_arena *arena, sc_bundle_group *group, sc_error *err) {
    if (!group->members.count)
        return sc_fail(err, SC_ERR_INPUT, "a group needs at least one run");
    SC_SORT(&group->members, by_rank); // NOLINT(bugprone-sizeof-expression)
    const char *group_id = NULL;
    group->longest = group->members.items[0];
    group->world_size = -1;
    group->complete = true;
    SC_EACH (member, &group->members) {
        group->longest = (*member)->points.count > group->longest->points.count ? *member : group->longest;
        group->world_size = group->world_size < 0 ? (*member)->world_size : group->world_size;
        group_id = group_id ? group_id : (*member)->group_id;
        group->complete &= (*member)->complete;
    }
    for (size_t i = 0; i < group->members.count; i++) {
        const char *why = conflict(group, i, group_id);
        if (why)
            return sc_fail(err, SC_ERR_INPUT, "%s does not fit the group: %s", group->members.items[i]->origin, why);
        note_differences(arena, group, group->members.items[i]);
    }
    find_missing(arena, group);
    group->origin = group->origin ? group->origin : group->longest->name;
    group->complete &= group->world_size >= 0 && !group->missing_ranks.count;
    return SC_OK;
}

sc_status sc_bundle_group_open(sc_arena *arena, const sc_bundle_source *source, sc_bundle_group *out, sc_error *err) {
    *out = (sc_bundle_group){source->path};
    sc_bundle_source all = *source;
    sc_strings names = source->path ? sc_file_list(arena, source->path) : (sc_strings){0};
    SC_EACH (name, &names) {
        const char *folder = sc_path_join(arena, source->path, *name);
        if (sc_file_exists(sc_path_join(arena, folder, "manifest.json")))
            *SC_PUSH(arena, &all.members) = (sc_bundle_source){folder};
    }
    if (source->path && !all.members.count)
        return sc_fail(err, SC_ERR_INPUT, "%s holds no bundles; name the folder that has one for each rank",
                       source->path);
    SC_EACH (member, &all.members) {
        sc_status status = sc_bundle_open(arena, member, SC_PUSH(arena, &out->members), err);
        if (status != SC_OK)
            return status;
    }
    return check(arena, out, err);
}

void sc_bundle_group_add_json(sc_json to, const sc_bundle_group *group) {
    sc_json ranks = sc_json_add_array(to, "ranks"), missing = sc_json_add_array(to, "missing_ranks");
    SC_EACH (member, &group->members)
        sc_json_add_int(ranks, NULL, (*member)->rank);
    SC_EACH (rank, &group->missing_ranks)
        sc_json_add_int(missing, NULL, *rank);
    if (group->world_size < 0)
        sc_json_add_null(to, "world_size");
    else
        sc_json_add_int(to, "world_size", group->world_size);
    sc_json_add_bool(to, "complete", group->complete);
}
