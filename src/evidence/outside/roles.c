#include "evidence/outside/roles.h"

#include "evidence/outside/errands.h"
#include "evidence/stacks/waits.h"

enum { DEEPEST_TREE = 64 };

typedef struct member {
    sc_process *process;
    const struct member *parent;
    int depth;
    bool is_worker, has_user_code, updates, awaits_child, launches;
    bool is_trainer;
} member;

typedef SC_VECTOR(member) members;

const sc_process *sc_outside_parent(const sc_evidence *evidence, const sc_process *process) {
    SC_EACH (other, &evidence->processes)
        if ((*other)->pid == process->parent_pid && (*other)->node == process->node && *other != process &&
            (*other)->facts.outside.noted.seen)
            return *other;
    return NULL;
}

/* A forked process's stack goes on into its parent's. */
static bool is_own_call(const sc_process *process, uint32_t frame, const char *path, const char *name) {
    return sc_stack_find(process, frame, path, name) >
           sc_stack_find(process, frame, "multiprocessing/process.py", "_bootstrap");
}

static member describe(sc_process *process) {
    member m = {process};
    SC_EACH (sample, &process->samples) {
        m.updates = m.updates || sc_sample_updates(sample);
        m.has_user_code = m.has_user_code || process->frames.items[sample->record.frame].user;
        m.is_worker = m.is_worker || sc_stack_worker_loop(process, sample->record.frame);
    }
    uint32_t last = process->samples.count ? process->samples.items[process->samples.count - 1].record.frame : 0;
    m.launches = is_own_call(process, last, "torch/distributed/launcher", "") ||
                 is_own_call(process, last, "accelerate/commands", "") ||
                 is_own_call(process, last, "deepspeed/launcher", "");
    m.awaits_child = is_own_call(process, last, "multiprocessing/process.py", ".join") ||
                     is_own_call(process, last, "torch/multiprocessing/spawn.py", ".join") ||
                     is_own_call(process, last, "subprocess.py", "");
    return m;
}

static members list_members(const sc_evidence *evidence) {
    members all = {0};
    SC_EACH (process, &evidence->processes)
        if ((*process)->facts.outside.noted.seen)
            *SC_PUSH(evidence->arena, &all) = describe(*process);
    SC_EACH (m, &all) {
        const sc_process *parent = sc_outside_parent(evidence, m->process);
        SC_EACH (other, &all) {
            m->parent = other->process == parent ? other : m->parent;
            other->launches |= other->process == parent && other->awaits_child && m->has_user_code && !m->is_worker;
        }
    }
    SC_EACH (m, &all)
        for (const member *above = m->parent; above && m->depth < DEEPEST_TREE; above = above->parent)
            m->depth++;
    return all;
}

static int rank_of(const member *m) {
    return m->process->facts.job.noted.seen ? m->process->facts.job.rank : -1;
}

static const member *trainer_above(const member *m) {
    for (int depth = m->depth; depth > 0; depth--)
        if ((m = m->parent)->is_trainer)
            return m;
    return NULL;
}

/* What a trainer starts is its helper, unless that has a rank of its own or is seen to train. */
static bool is_trainer(const member *m, bool needs_torch) {
    if (m->is_worker || m->updates)
        return !m->is_worker;
    const member *above = trainer_above(m);
    return m->has_user_code && !m->launches && (!needs_torch || m->process->facts.torch.folder) &&
           (!above || (rank_of(m) >= 0 && rank_of(m) != rank_of(above)));
}

static void add_worker(sc_arena *arena, sc_process *trainer, const sc_process *worker) {
    if (!trainer->facts.workers.count)
        *SC_PUSH(arena, &trainer->facts.workers) = (sc_workers_fact){.noted.seen = true, .loader = SC_OUTSIDE_LOADER};
    *SC_PUSH(arena, &trainer->facts.workers.items->pids) = worker->pid;
}

void sc_outside_find_roles(sc_evidence *evidence) {
    members all = list_members(evidence);
    bool needs_torch = false;
    SC_EACH (m, &all)
        needs_torch = needs_torch || (m->process->facts.torch.folder && m->has_user_code && !m->launches);
    for (int depth = 0; depth <= DEEPEST_TREE; depth++)
        SC_EACH (m, &all)
            if (m->depth == depth && (m->is_trainer = is_trainer(m, needs_torch)))
                *SC_PUSH(evidence->arena, &evidence->ranks) = (sc_rank){m->process, m->process->facts.job.rank};
    SC_EACH (m, &all) {
        const member *trainer = m->is_worker ? trainer_above(m) : NULL;
        if (trainer)
            add_worker(evidence->arena, trainer->process, m->process);
    }
    sc_evidence_order_ranks(evidence);
}

const char *sc_outside_role(const sc_evidence *evidence, const sc_process *process, int *rank) {
    SC_EACH (each, &evidence->ranks) {
        *rank = each->rank;
        if (each->process == process)
            return "trainer";
        if (sc_process_is_worker_of(process, each->process, 0))
            return "worker";
    }
    *rank = -1;
    return "other";
}
