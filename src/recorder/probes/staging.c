/* Fills a probe's slots: at once, behind queued work, or from inside a graph. */
#include <stdlib.h>
#include <string.h>

#include "recorder/probes/slots.h"

sc_status sc_probe_new(sc_probe **out, sc_probe_keeping keeping, sc_probe_actions *actions, sc_error *err) {
    sc_probe *probe = calloc(1, sizeof *probe);
    if (!probe) {
        sc_probe_actions_free(actions);
        return sc_fail_errno(err, "a probe could not allocate");
    }
    probe->references = 1;
    probe->keeping = keeping;
    probe->actions = actions;
    *out = probe;
    return SC_OK;
}

void sc_probe_close(sc_probe *probe) {
    probe->is_closed = true;
    sc_probe_release(probe);
}

void sc_probe_release(sc_probe *probe) {
    sc_slots_truncate(&probe->eager, 0);
    for (sc_slot_capture *capture; (capture = probe->captures); sc_slot_capture_release(capture))
        probe->captures = capture->next;
    sc_slot_probe_release(probe);
}

void sc_probe_restart(sc_probe *probe) {
    sc_slots_truncate(&probe->eager, probe->eager_used);
    probe->eager_used = 0;
    probe->restarted_at = sc_probe_replays(probe);
}

int64_t sc_probe_replays(const sc_probe *probe) {
    const sc_pinned *total = probe->total;
    return total ? *(_Atomic int64_t *)total->bytes : 0;
}

bool sc_probe_was_captured(const sc_probe *probe) {
    return probe->captures;
}

const sc_probe_failure *sc_probe_first_failure(const sc_probe *probe) {
    return sc_probe_actions_failure(probe->actions);
}

/* These three may run as host functions. */

static void act(const sc_slot *slot, int64_t replay, int64_t turn) {
    sc_probe_sample sample = {&slot->tensor, slot->order, slot->invocation, replay};
    if (!slot->probe->is_closed)
        sc_probe_actions_run(slot->probe->actions, &sample, turn);
}

static void on_replay(void *argument) {
    const sc_slot *slot = argument;
    const sc_replay_count *count = sc_slot_capture_count(slot->capture);
    act(slot, count->latest, count->replays);
}

static void on_eager_copy(void *argument) {
    sc_slot *slot = argument;
    slot->filled_at = sc_probe_replays(slot->probe);
    act(slot, 0, ++slot->probe->eager_visits);
    sc_slot_release(slot);
}

static sc_cuda_result enqueue_copy(const sc_cuda *cuda, const sc_slot *slot, const sc_tensor *from,
                                   sc_cuda_stream stream) {
    size_t length = sc_tensor_bytes(from);
    return length ? cuda->cuMemcpyDtoHAsync_v2(slot->bytes, (uintptr_t)from->data, length, stream) : 0;
}

/* Puts a slot that fits at `order`. Work on one stream is ordered, so only another stream needs another slot. */
static sc_status place_eager_slot(sc_probe *probe, const sc_cuda *cuda, sc_slot_name *name, size_t order,
                                  const sc_probe_tensor *tensor, sc_probe_source source, sc_error *err) {
    sc_slot *old = order < probe->eager.count ? probe->eager.items[order] : NULL, *slot;
    if (old && sc_slot_fits(old, name, tensor) && old->source.device == source.device &&
        old->source.stream == source.stream)
        return SC_OK;
    sc_status status = sc_slots_reserve(&probe->eager, err);
    if (status != SC_OK || (status = sc_slot_new(probe, cuda, name, tensor, &slot, err)) != SC_OK)
        return status;
    slot->order = order;
    slot->source = source;
    probe->eager.items[order] = slot;
    probe->eager.count += !old;
    if (old) {
        slot->overwrites = old->overwrites;
        sc_slot_release(old);
    }
    return SC_OK;
}

static sc_status observe_eagerly(sc_probe *probe, const sc_cuda *cuda, sc_slot_name *name,
                                 const sc_probe_tensor *tensor, sc_probe_source source, sc_error *err) {
    bool overwrites = probe->keeping == SC_PROBE_NEWEST && name->eager_position;
    size_t order = overwrites ? name->eager_position - 1 : probe->eager_used;
    sc_status status = sc_probe_actions_admit(probe->actions, &(sc_probe_sample){tensor, .order = order}, err);
    if (status != SC_OK || (status = place_eager_slot(probe, cuda, name, order, tensor, source, err)) != SC_OK)
        return status;
    sc_slot *slot = probe->eager.items[order];
    slot->references++;
    if (cuda) {
        sc_cuda_result result = enqueue_copy(cuda, slot, &tensor->values, source.stream);
        if (result)
            slot->references--;
        else /* If this fails the copy is still queued, and the reference stays for good. */
            result = cuda->cuLaunchHostFunc(source.stream, on_eager_copy, slot);
        if (result)
            return sc_cuda_check(cuda, result, "queue a probe's copy", err);
    } else if (sc_tensor_count(&tensor->values)) {
        memcpy(slot->bytes, tensor->values.data, sc_tensor_bytes(&tensor->values));
    }
    slot->overwrites += overwrites;
    probe->eager_used += !overwrites;
    name->eager_position = order + 1;
    if (!cuda)
        on_eager_copy(slot);
    return SC_OK;
}

/* The eager slots were a warm-up's, and a capture whose graph is gone will never be filled again. */
static void forget_the_past(sc_probe *probe) {
    for (size_t i = 0; i < probe->eager.count; i++)
        probe->eager.items[i]->name->eager_position = 0;
    sc_slots_truncate(&probe->eager, probe->eager_used = 0);
    for (sc_slot_capture **link = &probe->captures, *capture; (capture = *link);) {
        if (capture->references > 1) {
            link = &capture->next;
        } else {
            *link = capture->next;
            sc_slot_capture_release(capture);
        }
    }
}

/* Gives the graph a reference, which its executables inherit. */
static sc_status tie_to_graph(const sc_cuda *cuda, sc_slot_capture *capture, sc_cuda_graph graph, sc_error *err) {
    sc_cuda_object object;
    sc_cuda_result result =
        cuda->cuUserObjectCreate(&object, capture, sc_slot_capture_release, 1, SC_CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
    capture->references += !result;
    if (!result && (result = cuda->cuGraphRetainUserObject(graph, object, 1, SC_CU_GRAPH_USER_OBJECT_MOVE)))
        cuda->cuUserObjectRelease(object, 1);
    return sc_cuda_check(cuda, result, "tie a probe's memory to the graph", err);
}

static sc_status begin_capture(sc_probe *probe, const sc_cuda *cuda, sc_cuda_stream stream, uint64_t id,
                               sc_cuda_graph graph, sc_error *err) {
    sc_pinned *total = probe->total;
    sc_status status = total ? SC_OK : sc_pinned_new(cuda, sizeof(int64_t), &total, err);
    if (status != SC_OK)
        return status;
    probe->total = total;
    if (total->device != cuda->device)
        return sc_fail(err, SC_ERR_USAGE, "its graphs are on cuda:%d, so cuda:%d needs another probe", total->device,
                       cuda->device);
    sc_slot_capture *capture = calloc(1, sizeof *capture);
    if (!capture)
        return sc_fail_errno(err, "a probe could not allocate");
    capture->references = 1;
    capture->id = id;
    capture->probe = probe;
    probe->references++;
    if ((status = sc_pinned_new(cuda, sizeof(sc_replay_count), &capture->count, err)) != SC_OK ||
        (status = tie_to_graph(cuda, capture, graph, err)) != SC_OK ||
        (status = sc_counter_capture(cuda, stream, total, capture->count, err)) != SC_OK) {
        sc_slot_capture_release(capture);
        return status;
    }
    forget_the_past(probe);
    capture->next = probe->captures;
    probe->captures = capture;
    return SC_OK;
}

static sc_status observe_in_capture(sc_probe *probe, const sc_cuda *cuda, uint64_t id, sc_cuda_graph graph,
                                    sc_slot_name *name, const sc_probe_tensor *tensor, sc_probe_source source,
                                    sc_error *err) {
    sc_slot_capture *capture = probe->captures;
    while (capture && capture->id != id)
        capture = capture->next;
    sc_probe_sample sample = {tensor, .order = capture ? capture->slots.count : 0};
    for (size_t i = 0; i < sample.order; i++)
        sample.invocation += capture->slots.items[i]->name == name;
    sc_status status = sc_probe_actions_admit(probe->actions, &sample, err);
    if (status == SC_OK && !capture && (status = begin_capture(probe, cuda, source.stream, id, graph, err)) == SC_OK)
        capture = probe->captures;
    sc_slot *slot;
    if (status != SC_OK || (status = sc_slots_reserve(&capture->slots, err)) != SC_OK ||
        (status = sc_slot_new(probe, cuda, name, tensor, &slot, err)) != SC_OK)
        return status;
    slot->capture = capture;
    slot->order = sample.order;
    slot->invocation = sample.invocation;
    if ((status = sc_cuda_check(cuda, enqueue_copy(cuda, slot, &tensor->values, source.stream),
                                "capture a probe's copy", err)) != SC_OK) {
        sc_slot_release(slot);
        return status;
    }
    capture->slots.items[capture->slots.count++] = slot;
    if (!sc_probe_actions_any(probe->actions) ||
        (status = sc_counter_await(cuda, source.stream, capture->count, err)) != SC_OK)
        return status;
    return sc_cuda_check(cuda, cuda->cuLaunchHostFunc(source.stream, on_replay, slot), "capture a host function", err);
}

/* `*graph` is NULL outside capture. */
static sc_status ask_stream(const sc_cuda *cuda, sc_cuda_stream stream, uint64_t *id, sc_cuda_graph *graph,
                            sc_error *err) {
    unsigned state;
    sc_cuda_result result = cuda->cuStreamGetCaptureInfo_v2(stream, &state, id, graph, NULL, NULL);
    if (result || state == SC_CU_STREAM_CAPTURE_STATUS_NONE)
        *graph = NULL;
    else if (state != SC_CU_STREAM_CAPTURE_STATUS_ACTIVE)
        return sc_fail(err, SC_ERR_SYSTEM, "an earlier error has spoilt this CUDA graph capture");
    return sc_cuda_check(cuda, result, "tell whether the stream is being captured", err);
}

sc_status sc_probe_is_capturing(int device, sc_cuda_stream stream, bool *out, sc_error *err) {
    sc_cuda cuda;
    uint64_t id;
    sc_cuda_graph graph;
    sc_status status = sc_cuda_enter(&cuda, device, err);
    if (status != SC_OK)
        return status;
    status = ask_stream(&cuda, stream, &id, &graph, err);
    *out = status == SC_OK && graph;
    sc_cuda_leave(&cuda);
    return status;
}

sc_status sc_probe_observe(sc_probe *probe, const sc_probe_tensor *tensor, sc_probe_source source, sc_error *err) {
    sc_slot_name *name = sc_slot_name_find(probe, tensor->name);
    if (!name)
        return sc_fail_errno(err, "a probe could not allocate");
    if (source.device == SC_PROBE_HOST)
        return observe_eagerly(probe, NULL, name, tensor, source, err);
    sc_cuda cuda;
    uint64_t id;
    sc_cuda_graph graph;
    sc_status status = sc_cuda_enter(&cuda, source.device, err);
    if (status != SC_OK)
        return status;
    if ((status = ask_stream(&cuda, source.stream, &id, &graph, err)) == SC_OK)
        status = graph ? observe_in_capture(probe, &cuda, id, graph, name, tensor, source, err)
                       : observe_eagerly(probe, &cuda, name, tensor, source, err);
    sc_cuda_leave(&cuda);
    return status;
}
