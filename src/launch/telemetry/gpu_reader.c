/* The driver lists each GPU's processes, and a GPU that lists one of the job's is the job's. Until one does, every GPU
 * is read: in a container the driver may give the host's process ids, which never match. The facts then say which GPUs
 * CUDA_VISIBLE_DEVICES allows, and evidence/steps/gpus.c chooses, knowing also what the trainers said. */
#include "launch/telemetry/gpu_reader.h"

#include <math.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/fields.h"
#include "base/file.h"
#include "base/text.h"
#include "evidence/process/facts.h"
#include "platform/gpu/visible.h"
#include "platform/process_tree.h"

enum {
    OPENING_LIMIT_S = 120, /* without persistence mode, each GPU takes seconds to wake */
    READING_LIMIT_S = 30,
    ROUNDS_FOR_A_SURVEY = 4, /* of the GPUs that are not the job's */
    MOST_REMEMBERED = 64,
    MOST_ENVIRONMENTS = 256,
};

/* Readings thin out as a run goes on, so that one of days stays small. */
static const double ages_for_a_period = 200, longest_period_s = 10;

typedef struct {
    const sc_gpu *gpu;
    sc_gpu_fact now;
    sc_gpu_message sent; /* the fact as the launcher has it */
    bool is_lost;
    pid_t job_pids[MOST_REMEMBERED]; /* of the last round: one that is exiting leaves the tree before the GPU */
    size_t job_pid_count;
    sc_gpu_users users; /* in this round's arena */
    int64_t job_bytes;
} watched_gpu;

typedef struct {
    pid_t root;
    int socket;
    sc_gpu_driver driver;
    SC_VECTOR(watched_gpu) gpus;
    bool has_own_setting; /* of CUDA_VISIBLE_DEVICES, in some process of the job */
    int64_t found_ns;     /* when a process of the job was first listed */
} reader;

static sc_gpu_message fact_message(sc_json fact) {
    sc_gpu_message message = {.header.type = SC_RECORD_FACT, .fact.fixed.at_ns = sc_clock_ns()};
    const char *json = sc_json_write(fact, false);
    if (strlen(json) >= sizeof message.fact.json)
        json = "{\"topic\":\"gpu_fault\",\"why\":\"the driver's names are too long\"}";
    memcpy(message.fact.json, json, strlen(json) + 1);
    message.header.bytes = (uint32_t)(sizeof message.fact.fixed + strlen(json));
    return message;
}

sc_gpu_message sc_gpu_message_fault(const char *why) {
    sc_arena *arena = sc_arena_new();
    sc_json fact = sc_json_new(arena);
    sc_json_add_string(fact, "topic", "gpu_fault");
    sc_json_add_string(fact, "why", sc_shorten(arena, why, 150));
    sc_gpu_message message = fact_message(fact);
    sc_arena_free(arena);
    return message;
}

/* A launcher that is slow to listen is not a driver that hangs. */
static void send_message(const reader *r, sc_gpu_message message) {
    alarm(0);
    if (!sc_file_write_all(r->socket, &message, sizeof message))
        _exit(0);
    alarm(READING_LIMIT_S);
}

static sc_gpu_fact describe(const sc_gpu_driver *driver, const sc_gpu *gpu) {
    return (sc_gpu_fact){
        .id = gpu->id,
        .index = gpu->index,
        .name = gpu->name,
        .uuid = *gpu->uuid ? gpu->uuid : NULL,
        .parent_uuid = gpu->parent_uuid,
        .backend = driver->backend,
        .driver = driver->version,
        .total_mib = gpu->total_bytes / (1 << 20),
        .power_limit_w = gpu->power_limit_w,
        .max_clock_mhz = gpu->max_clock_mhz,
        .in_container = sc_process_ids_are_private(),
    };
}

static void send_changes(const reader *r, sc_arena *arena, watched_gpu *watched) {
    sc_json fact = sc_json_new(arena);
    sc_json_add_string(fact, "topic", "gpu");
    sc_fields_write(fact, sc_gpu_fact_fields, &watched->now);
    sc_gpu_message message = fact_message(fact);
    if (!sc_equal(message.fact.json, watched->sent.fact.json))
        send_message(r, watched->sent = message);
}

static void note_sharing(sc_gpu_fact *now, int others) {
    if (others) {
        now->other_processes = fmax(others, now->other_processes);
        now->shared_since_ns = now->shared_since_ns ? now->shared_since_ns : sc_clock_ns();
        now->shared_until_ns = 0;
    } else if (now->shared_since_ns && !now->shared_until_ns) {
        now->shared_until_ns = sc_clock_ns();
    }
}

static void sort_users(sc_arena *arena, watched_gpu *watched, const sc_pids *tree) {
    sc_pids before = {watched->job_pids, watched->job_pid_count}, job = {0};
    int others = 0;
    watched->job_bytes = -1;
    SC_EACH (user, &watched->users) {
        if (sc_pids_have(tree, user->pid) || sc_pids_have(&before, user->pid)) {
            *SC_PUSH(arena, &job) = user->pid;
            if (user->bytes >= 0)
                watched->job_bytes = (watched->job_bytes < 0 ? 0 : watched->job_bytes) + user->bytes;
        } else {
            others += !sc_contains(sc_process_command_line(arena, user->pid), "nvidia-cuda-mps-server");
        }
    }
    watched->job_pid_count = 0;
    SC_EACH (pid, &job)
        if (watched->job_pid_count < MOST_REMEMBERED)
            watched->job_pids[watched->job_pid_count++] = *pid;
    watched->now.has_job_process |= job.count > 0;
    note_sharing(&watched->now, job.count ? others : 0);
}

static void allow(reader *r, sc_arena *arena, const char *devices, const char *order, bool is_first) {
    SC_EACH (watched, &r->gpus)
        watched->now.visible = (!is_first && watched->now.visible) ||
                               sc_gpu_may_be_visible(arena, &r->driver.gpus, watched->gpu, devices, order);
}

/* Shells and launchers keep stepscope's own setting while they give each rank another, so those others come first. */
static void find_visible(reader *r, sc_arena *arena, const sc_pids *tree) {
    const char *own = getenv("CUDA_VISIBLE_DEVICES"), *own_order = getenv("CUDA_DEVICE_ORDER");
    for (size_t i = 0; i < tree->count && i < MOST_ENVIRONMENTS; i++) {
        const char *devices = sc_process_variable(arena, tree->items[i], "CUDA_VISIBLE_DEVICES");
        if (!devices || sc_equal(devices, own))
            continue;
        allow(r, arena, devices, sc_process_variable(arena, tree->items[i], "CUDA_DEVICE_ORDER"), !r->has_own_setting);
        r->has_own_setting = true;
    }
    if (!r->has_own_setting)
        allow(r, arena, own, own_order, true);
}

static void read_gpu(const reader *r, sc_arena *arena, watched_gpu *watched) {
    sc_gpu_message message = {.header = {SC_RECORD_DEVICE, sizeof message.device}};
    sc_gpu_reading now;
    sc_error err;
    send_changes(r, arena, watched);
    if (sc_gpu_read(&r->driver, watched->gpu, &now, &err) == SC_OK) {
        message.device =
            (sc_device_record){now.at_ns,         now.used_bytes,         watched->job_bytes, now.throttle_reasons,
                               now.utilisation,   now.memory_utilisation, now.power_w,        now.clock_mhz,
                               now.temperature_c, watched->gpu->id};
        send_message(r, message);
        watched->is_lost = false;
    } else if (!watched->is_lost) {
        send_message(r, sc_gpu_message_fault(err.message));
        watched->is_lost = true;
    }
}

static void read_round(reader *r, bool is_survey) {
    sc_arena *arena = sc_arena_new();
    SC_EACH (watched, &r->gpus)
        watched->users = is_survey || !r->found_ns || watched->now.has_job_process
                             ? sc_gpu_list_users(arena, &r->driver, watched->gpu)
                             : (sc_gpu_users){0};
    sc_pids tree = sc_process_descendants(arena, r->root); /* second, so that it has every process that was listed */
    *SC_PUSH(arena, &tree) = r->root;
    SC_EACH (watched, &r->gpus) {
        sort_users(arena, watched, &tree);
        r->found_ns = !r->found_ns && watched->now.has_job_process ? sc_clock_ns() : r->found_ns;
    }
    if (!r->found_ns)
        find_visible(r, arena, &tree);
    SC_EACH (watched, &r->gpus)
        if (!r->found_ns || watched->now.has_job_process)
            read_gpu(r, arena, watched);
    sc_arena_free(arena);
}

void sc_gpu_reader_run(pid_t root, int socket) {
    sc_arena *arena = sc_arena_new();
    reader r = {.root = root, .socket = socket};
    sc_error err;
    alarm(OPENING_LIMIT_S);
    if (sc_gpu_driver_open(arena, &r.driver, &err) != SC_OK)
        send_message(&r, sc_gpu_message_fault(err.message));
    else if (!r.driver.gpus.count)
        send_message(&r, sc_gpu_message_fault("the driver shows no GPU that may be opened"));
    SC_EACH (gpu, &r.driver.gpus)
        *SC_PUSH(arena, &r.gpus) = (watched_gpu){gpu, describe(&r.driver, gpu)};
    int64_t began_ns = sc_clock_ns();
    for (unsigned round = 0; r.gpus.count; round++) {
        alarm(READING_LIMIT_S);
        read_round(&r, round % ROUNDS_FOR_A_SURVEY == 0);
        alarm(0);
        double age_s = sc_seconds(sc_clock_ns() - (r.found_ns ? r.found_ns : began_ns));
        double period_s = fmax(sc_seconds(r.driver.period_ns), fmin(age_s / ages_for_a_period, longest_period_s));
        if (poll(&(struct pollfd){socket, POLLIN, 0}, 1, (int)(1e3 * period_s)) > 0)
            break;
    }
    _exit(0);
}
