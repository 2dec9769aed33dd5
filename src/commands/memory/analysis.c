/* The seven commands that read allocator snapshots and bundles. */
#include "commands/analysis.h"

#define STACK_DEPTH(frames)                                                                                            \
    {"stack_depth", SC_OPTION_INTEGER, "How many frames of each stack to show. JSON and CSV have them all.",           \
     "N",           (frames),          .minimum = 1}
#define LIMIT(rows)                                                                                                    \
    {"limit", SC_OPTION_INTEGER, "How many rows of each ranking to show. JSON and CSV have them all.", "N",            \
     (rows),  .minimum = 1}
#define DEPTH                                                                                                          \
    {"depth", SC_OPTION_STRING, "The finest level of detail to show.", .fallback = "stream",                           \
     .choices = "device|pool|stream"}
#define MAPS(prefix)                                                                                                   \
    {"pool_map", SC_OPTION_STRINGS, "Pair a private pool of the first run with one of the second.",                    \
     prefix "DEV:A,B=DEV:A,B"},                                                                                        \
        {"device_map", SC_OPTION_STRINGS, "Pair a device of the first run with one of the second.", prefix "R=C"}

static const sc_option attribution_options[] = {
    {"stacks", SC_OPTION_FLAG, "Group live blocks by the stack that allocated them."},
    {"events", SC_OPTION_FLAG, "Group the events between the points by action and stack."},
    {"lifetimes", SC_OPTION_FLAG, "Follow each allocation between the points."},
    {"only_changed", SC_OPTION_FLAG, "Hide the rows that did not change."},
    STACK_DEPTH("2"),
    LIMIT("20"),
    {0},
};

static const sc_option phase_options[] = {
    SC_LABEL_OPTION("baseline_start", SC_OPTION_REQUIRED, "The point where the phase starts in the baseline."),
    SC_LABEL_OPTION("baseline_end", SC_OPTION_REQUIRED, "The point where the phase ends in the baseline."),
    SC_LABEL_OPTION("candidate_start", SC_OPTION_REQUIRED, "The point where the phase starts in the candidate."),
    SC_LABEL_OPTION("candidate_end", SC_OPTION_REQUIRED, "The point where the phase ends in the candidate."),
    {0},
};

static const sc_option summary_options[] = {
    SC_INPUT_OPTION("bundle", SC_OPTION_REQUIRED, "SOURCE",
                    "A pickle from torch.cuda.memory._dump_snapshot(), or a bundle."),
    STACK_DEPTH("2"),
    LIMIT("5"),
    {0},
};

static const sc_option timeline_options[] = {
    SC_INPUT_OPTION("bundle", SC_OPTION_REQUIRED, "SOURCE", "A bundle, or a pickle with history."),
    DEPTH,
    {0},
};

static const sc_option lifetime_options[] = {
    SC_INPUT_OPTION("bundle", SC_OPTION_REQUIRED, "BUNDLE", "A bundle recorded with history on."),
    SC_LABEL_OPTION("born_by", SC_OPTION_POSITIONAL | SC_OPTION_HIDDEN,
                    "Point B of born_between, which then names only point A."),
    SC_LABEL_OPTION("active_at", 0, "Follow only what is active at this point."),
    {"born_between", SC_OPTION_STRING, "Follow only what is allocated after point A, up to point B.", "A B"},
    SC_LABEL_OPTION("through", 0, "Follow up to this point; by default the last."),
    STACK_DEPTH("4"),
    LIMIT("20"),
    {0},
};

static const sc_option points_options[] = {
    SC_INPUT_OPTION("reference", SC_OPTION_REQUIRED, "REFERENCE", "A bundle or a pickle."),
    SC_INPUT_OPTION("candidate", 0, "CANDIDATE", "The file or bundle to compare with; by default, the same one."),
    SC_LABEL_OPTION("reference_point", 0, "The point to compare from. A pickle needs none."),
    SC_LABEL_OPTION("candidate_point", 0, "The point to compare to."),
    MAPS(""),
    DEPTH,
    {0},
};

static const sc_option run_pair_options[] = {
    SC_INPUT_OPTION("baseline", SC_OPTION_REQUIRED, "BASELINE", "A bundle: the folder that a MemoryRecorder wrote."),
    SC_INPUT_OPTION("candidate", SC_OPTION_REQUIRED, "CANDIDATE", "Another run's bundle."),
    MAPS(""),
    {0},
};

static const sc_option group_options[] = {
    SC_INPUT_OPTION("group", SC_OPTION_REQUIRED, "DIR", "A folder with one bundle for each rank."),
    {0},
};

static const sc_option group_pair_options[] = {
    SC_INPUT_OPTION("baseline", SC_OPTION_REQUIRED, "BASELINE", "A folder with one bundle for each rank."),
    SC_INPUT_OPTION("candidate", SC_OPTION_REQUIRED, "CANDIDATE", "The other job's folder of bundles."),
    MAPS("RANK@"),
    {0},
};

#define PHASE_EXAMPLE                                                                                                  \
    " before after --baseline-start warm --baseline-end step --candidate-start warm --candidate-end step"

/* The JSON's rows are too wide and too many for a model, so a tool keeps the main ones. */
#define LEVELS "reserved_bytes,allocated_bytes,delta_reserved_bytes,delta_allocated_bytes"
#define MAIN_METRICS "scope=all,metric=reserved_bytes|allocated_bytes"
#define EXTREMES "minimum_bytes,minimum_rank,maximum_bytes,maximum_rank"
#define GAPS "baseline_change_bytes,candidate_change_bytes,start_gap_bytes,change_gap_bytes,end_gap_bytes"
#define COHORT_KEYS                                                                                                    \
    " cohorts:where,pool_id,born_count,freed_count,end_active_bytes,peak_active_bytes,event_owner_peak_bytes"
#define ATTRIBUTION_KEYS                                                                                               \
    " allocation_stack_comparisons:rank,point,comparison,where,delta_size_bytes,delta_count "                          \
    "events:rank,point,comparison,where,action,count,size_bytes" COHORT_KEYS " warnings limits"

const sc_command sc_memory_summary_command = {
    .name = "memory summary",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Show what an allocator snapshot holds, and what made its peak",
    .description =
        "Gives reserved, allocated and inactive memory by device, pool and stream, the lines that hold it, the peak of "
        "the recorded history, and whether fragmentation is to blame. For a bundle it describes the last point. It "
        "needs neither PyTorch nor a GPU, and refuses a pickle that holds anything but plain data.",
    .example = "stepscope memory summary snapshot.pickle --output report",
    .options = {summary_options, sc_analysis_options},
    .tool_keys = "findings totals history out_of_memory peak_stacks allocation_stacks warnings limits",
    .run = sc_analysis_answer,
};

const sc_command sc_memory_timeline_command = {
    .name = "memory timeline",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Show memory at each recorded point",
    .description = "Gives each point of a bundle and its change from the one before, by device, pool and stream. The "
                   "HTML report plots it. For a pickle it plots the recorded history.",
    .example = "stepscope memory timeline run.memory --only-changed --output report",
    .options = {timeline_options, attribution_options, sc_analysis_options},
    .tool_keys = "bundle allocator_scopes:point,scope=all," LEVELS ATTRIBUTION_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_memory_allocation_lifetimes_command = {
    .name = "memory allocation-lifetimes",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Follow allocations from the line that made them until freed",
    .description = "Replays a bundle's events, and groups allocations by pool and stack. Says how much each group held "
                   "at each point and at its peak, and what is still active at the end.",
    .example = "stepscope memory allocation-lifetimes run.memory --born-between warm step",
    .options = {lifetime_options, sc_analysis_options},
    .tool_keys = "bundle start through" COHORT_KEYS " warnings limits",
    .run = sc_analysis_answer,
};

const sc_command sc_memory_compare_points_command = {
    .name = "memory compare-points",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Compare memory at two points, of one run or two",
    .description = "Gives both sides and the change by device, pool and stream. Within a run it also says which "
                   "addresses came and went. Across runs, private pools pair only by --pool-map.",
    .example = "stepscope memory compare-points run.memory --reference-point warm --candidate-point step --stacks",
    .options = {points_options, attribution_options, sc_analysis_options},
    .tool_keys = "reference_point candidate_point delta pools:reference_pool_id,candidate_pool_id,match," LEVELS
                 " lifecycle_confidence" ATTRIBUTION_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_memory_compare_phases_command = {
    .name = "memory compare-phases",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Compare what one phase adds in two runs",
    .description = "Splits the gap between two runs at the end of a phase into the gap that was there at its start and "
                   "the gap that the phase made.",
    .example = "stepscope memory compare-phases" PHASE_EXAMPLE,
    .options = {run_pair_options, phase_options, attribution_options, sc_analysis_options},
    .tool_keys = "baseline candidate allocator_scope_decomposition:" MAIN_METRICS "," GAPS ATTRIBUTION_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_memory_group_summary_command = {
    .name = "memory group-summary",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Show the smallest and largest rank at each point",
    .description = "Reads one bundle for each rank. Ranks are never summed, since each has its own GPU. Missing and "
                   "crashed ranks are warnings.",
    .example = "stepscope memory group-summary job",
    .options = {group_options, sc_analysis_options},
    .tool_keys = "group point_aggregates:point," MAIN_METRICS "," EXTREMES " warnings limits",
    .run = sc_analysis_answer,
};

const sc_command sc_memory_compare_run_group_phases_command = {
    .name = "memory compare-run-group-phases",
    .group = SC_GROUP_MEMORY_TOOLS,
    .summary = "Compare what one phase adds in two jobs, rank by rank",
    .description = "Does what compare-phases does for each rank of two groups, and gives the smallest and largest. A "
                   "rank that stopped before the end of the phase is left out, with a warning.",
    .example = "stepscope memory compare-run-group-phases" PHASE_EXAMPLE,
    .options = {group_pair_options, phase_options, attribution_options, sc_analysis_options},
    .tool_keys = "baseline candidate phase_aggregates:quantity," MAIN_METRICS "," EXTREMES
                 " rank_decomposition:rank," MAIN_METRICS "," GAPS ATTRIBUTION_KEYS,
    .run = sc_analysis_answer,
};
