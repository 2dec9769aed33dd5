/* Whatever started a job may be a Python program too, such as a notebook's server or an agent. So the search goes up to
 * a parent only on a sign that it is the job's own. */
#include "launch/attach/job.h"

#include <string.h>
#include <unistd.h>

#include "base/text.h"

enum { HIGHEST_CLIMB = 16, PROGRAM_WORDS = 5 };

static bool is_launcher(sc_arena *arena, const sc_strings *words) {
    sc_strings launchers = sc_split(arena,
                                    "torchrun torch.distributed.run torch.distributed.launch accelerate "
                                    "accelerate.commands.launch deepspeed deepspeed.launcher.launch fabric mpirun "
                                    "mpiexec orterun orted prterun prted hydra_pmi_proxy",
                                    ' ');
    for (size_t i = 0; i < words->count && i < PROGRAM_WORDS; i++)
        if (sc_strings_have(&launchers, sc_path_name(words->items[i])))
            return true;
    return false;
}

static const char *script_of(const sc_strings *words) {
    for (size_t i = 1; i < words->count; i++)
        if (sc_ends_with(words->items[i], ".py") || sc_equal(words->items[i - 1], "-m"))
            return sc_path_name(words->items[i]);
    return NULL;
}

/* Every process in a Slurm job has SLURM_PROCID, a login shell too, so that tells only siblings apart. */
static const char *rank_of(sc_arena *arena, pid_t pid, bool among_siblings) {
    static const char *const names[] = {"RANK", "LOCAL_RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
    const char *rank = NULL;
    for (size_t i = 0; !rank && i < SC_COUNT(names) - !among_siblings; i++)
        rank = sc_process_variable(arena, pid, names[i]);
    return rank;
}

static bool was_started_by_job(sc_arena *arena, pid_t pid, pid_t parent) {
    sc_strings own = sc_remote_arguments(arena, pid), above = sc_remote_arguments(arena, parent);
    const char *line = sc_strings_join(arena, &own, " "), *program = sc_remote_path(arena, pid, "exe");
    bool is_python = program && sc_starts_with(sc_path_name(program), "python");
    bool is_fork = sc_equal(line, sc_strings_join(arena, &above, " "));
    if (is_python && (is_fork || sc_contains(line, "from multiprocessing.")))
        return true;
    const char *rank = rank_of(arena, pid, false);
    /* Lightning's first rank starts the others, by running its script again. */
    return rank && (is_launcher(arena, &above) || sc_equal(rank, rank_of(arena, parent, false)) ||
                    sc_equal(script_of(&own), script_of(&above)));
}

static const char *job_of(sc_arena *arena, pid_t pid) {
    static const char *const names[] = {"MASTER_ADDR",   "MASTER_PORT",  "TORCHELASTIC_RUN_ID",
                                        "SLURM_STEP_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE"};
    sc_text key = {.arena = arena};
    for (size_t i = 0; i < SC_COUNT(names); i++) {
        const char *value = sc_process_variable(arena, pid, names[i]);
        if (value)
            sc_text_format(&key, "%s=%s ", names[i], value);
    }
    return key.length ? sc_text_string(&key) : NULL;
}

static pid_t parent_of(pid_t pid) {
    sc_process_usage usage;
    return sc_process_read(pid, &usage) ? usage.parent : 0;
}

sc_pids sc_job_find_roots(sc_arena *arena, pid_t pid) {
    pid_t parent = parent_of(pid);
    for (int climbed = 0; parent && climbed < HIGHEST_CLIMB && was_started_by_job(arena, pid, parent); climbed++)
        parent = parent_of(pid = parent);
    sc_pids roots = {0};
    *SC_PUSH(arena, &roots) = pid;
    const char *rank = rank_of(arena, pid, true), *job = job_of(arena, pid);
    sc_pids siblings = parent && rank && job ? sc_remote_children(arena, parent) : (sc_pids){0};
    SC_EACH (sibling, &siblings) {
        const char *its_rank = rank_of(arena, *sibling, true);
        if (its_rank && !sc_equal(rank, its_rank) && sc_equal(job, job_of(arena, *sibling)))
            *SC_PUSH(arena, &roots) = *sibling;
    }
    return roots;
}

sc_pids sc_job_list(sc_arena *arena, const sc_pids *roots) {
    sc_pids all = {0};
    SC_EACH (root, roots) {
        *SC_PUSH(arena, &all) = *root;
        sc_pids below = sc_process_descendants(arena, *root);
        SC_EACH (pid, &below)
            if (*pid != getpid())
                *SC_PUSH(arena, &all) = *pid;
    }
    return all;
}
