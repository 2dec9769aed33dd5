/* A private pool's id means nothing outside its process, so across runs such pools pair only when the user says so, and
 * streams never do. Devices pair by the device map, then as the pool map implies, then by equal index. */
#include "memory/analysis/pairing.h"

#include <ctype.h>
#include <errno.h>

sc_usage sc_pairing_usage(const sc_pairing *pairing, int side, const sc_memory_point *point) {
    return pairing->has[side] ? sc_usage_sum(&point->observations, pairing->side[side]) : (sc_usage){0};
}

int64_t sc_pairing_used_bytes(const sc_pairing *pairing, int side, const sc_memory_point *point) {
    return pairing->has[side] ? sc_memory_point_used_bytes(point, pairing->side[side].pool.device) : -1;
}

/* In `pattern`, '#' is a number, and anything else stands for itself. Returns what follows, or NULL. */
static const char *scan(const char *text, const char *pattern, int64_t *numbers) {
    for (; text && *pattern; pattern++) {
        if (*pattern == '#' && isdigit((unsigned char)*text)) {
            char *end;
            errno = 0;
            *numbers++ = strtoll(text, &end, 10);
            text = errno ? NULL : end;
        } else {
            text = *pattern != '#' && *text == *pattern ? text + 1 : NULL;
        }
    }
    return text;
}

const sc_pairing *sc_pairing_find(const sc_pairings *pairings, int side, sc_selector wanted) {
    uint64_t place = sc_index_get(&pairings->places[side], sc_selector_key(wanted));
    return place ? &pairings->all.items[place - 1] : NULL;
}

typedef struct {
    sc_memory_analysis *a;
    sc_selectors present[SC_SCOPE_STREAM + 1][2];
    sc_pairings *pairings;
} pairer;

static bool is_present(const pairer *p, int side, sc_selector wanted) {
    return sc_index_get(&p->present[wanted.scope][side].places, sc_selector_key(wanted));
}

static void add(pairer *p, sc_pairing pairing) {
    *SC_PUSH(p->a->arena, &p->pairings->all) = pairing;
    for (int side = 0; side < 2; side++)
        if (pairing.has[side])
            *sc_index_at(&p->pairings->places[side], sc_selector_key(pairing.side[side])) = p->pairings->all.count;
}

/* False if either side is absent, or already paired with something else. */
static bool join(pairer *p, sc_selector reference, sc_selector candidate, const char *match) {
    const sc_pairing *left = sc_pairing_find(p->pairings, 0, reference),
                     *right = sc_pairing_find(p->pairings, 1, candidate);
    if (left || right)
        return left == right;
    if (!is_present(p, 0, reference) || !is_present(p, 1, candidate))
        return false;
    add(p, (sc_pairing){{reference, candidate}, {true, true}, match});
    return true;
}

static sc_status apply_map(pairer *p, const char *map, bool is_pool_map) {
    int64_t n[6] = {0}, rank = p->a->tags.rank, for_rank = -1;
    const char *rest = scan(rank < 0 ? map : scan(map, "#@", &for_rank), is_pool_map ? "#:#,#=#:#,#" : "#=#", n);
    if (!rest || *rest)
        return sc_fail(p->a->err, SC_ERR_USAGE, "the map %s is not of the form %s%s", map, rank < 0 ? "" : "RANK@",
                       is_pool_map ? "DEV:A,B=DEV:A,B" : "R=C");
    if (for_rank != rank)
        return SC_OK;
    sc_pool reference = {n[0], {n[1], n[2]}}, candidate = {is_pool_map ? n[3] : n[1], {n[4], n[5]}};
    if (is_pool_map && (sc_pool_is_default(reference) || sc_pool_is_default(candidate)))
        return sc_fail(p->a->err, SC_ERR_USAGE, "the map %s names a default pool; those pair with their devices", map);
    if (!join(p, (sc_selector){SC_SCOPE_DEVICE, reference}, (sc_selector){SC_SCOPE_DEVICE, candidate},
              is_pool_map ? "pool_mapping" : "mapped") ||
        (is_pool_map &&
         !join(p, (sc_selector){SC_SCOPE_POOL, reference}, (sc_selector){SC_SCOPE_POOL, candidate}, "mapped")))
        return sc_fail(p->a->err, SC_ERR_USAGE,
                       "the map %s names a device or pool that is not there, or that another map pairs differently",
                       map);
    return SC_OK;
}

static void pair_scope(pairer *p, sc_scope scope, bool same_run) {
    SC_EACH (own, &p->present[scope][0].all) {
        const sc_pairing *device = sc_pairing_find(p->pairings, 0, (sc_selector){SC_SCOPE_DEVICE, own->pool});
        if (same_run || scope <= SC_SCOPE_DEVICE)
            join(p, *own, *own, same_run ? "same_run" : "same_index");
        else if (scope == SC_SCOPE_POOL && sc_pool_is_default(own->pool) && device && device->has[1])
            join(p, *own, (sc_selector){scope, {.device = device->side[1].pool.device}}, "default");
    }
    for (int side = 0; side < 2; side++)
        SC_EACH (own, &p->present[scope][side].all) {
            if (sc_pairing_find(p->pairings, side, *own))
                continue;
            add(p, (sc_pairing){{*own, *own}, {!side, side}, side ? "candidate_only" : "reference_only"});
            if (!same_run && scope == SC_SCOPE_POOL && !sc_pool_is_default(own->pool))
                sc_analysis_limit(
                    p->a->out,
                    "Some private pools have no partner. They count in the totals; pair them with `--pool-map`.");
        }
}

sc_status sc_pair_up(sc_memory_analysis *a, sc_memory_point *const *points, size_t count, bool same_run,
                     sc_pairings *out) {
    *out = (sc_pairings){.places = {{a->arena}, {a->arena}}};
    pairer p = {a, .pairings = out};
    for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM; scope++)
        for (size_t i = 0; i < count; i++)
            sc_memory_point_list(a->arena, points[i], scope, &p.present[scope][i >= count / 2]);
    sc_status status = SC_OK;
    for (int is_pool_map = 0; is_pool_map < 2 && !same_run; is_pool_map++)
        SC_EACH (map, is_pool_map ? &a->request.pool_map : &a->request.device_map)
            if (status == SC_OK)
                status = apply_map(&p, *map, is_pool_map);
    for (sc_scope scope = SC_SCOPE_ALL; scope <= SC_SCOPE_STREAM && status == SC_OK; scope++)
        pair_scope(&p, scope, same_run);
    return status;
}
