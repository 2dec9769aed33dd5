/* The six commands that read tensor bundles and safetensors checkpoints. */
#include "commands/analysis.h"

#define POINT_MAP {"point_map", SC_OPTION_STRINGS, "Pair two points whose labels differ.", "R=C"}

#define LIMIT                                                                                                          \
    {"limit",                                                                                                          \
     SC_OPTION_INTEGER,                                                                                                \
     "How many rows of each table to show. JSON and CSV have them all.",                                               \
     "N",                                                                                                              \
     "20",                                                                                                             \
     .traits = SC_OPTION_CLI_ONLY,                                                                                     \
     .minimum = 1}

static const sc_option rule_options[] = {
    {"mode", SC_OPTION_STRING, "Compare within a tolerance (allclose), or bit for bit (exact).", .fallback = "allclose",
     .choices = "allclose|exact"},
    {"rtol", SC_OPTION_NUMBER, "Relative tolerance for every float dtype; by default, each dtype has its own.", "X"},
    {"atol", SC_OPTION_NUMBER, "Absolute tolerance for every float dtype; by default, each dtype has its own.", "X"},
    {"equal_nan", SC_OPTION_FLAG, "Let NaN match NaN."},
    {"promote_dtypes", SC_OPTION_FLAG, "Compare values even where the dtypes differ."},
    {"ignore_layout", SC_OPTION_FLAG, "Compare values even where the strides differ."},
    {"only_changed", SC_OPTION_FLAG, "Hide the rows that match.", .traits = SC_OPTION_CLI_ONLY},
    LIMIT,
    {0},
};

static const sc_option summary_options[] = {
    SC_INPUT_OPTION("bundle", SC_OPTION_REQUIRED, "SOURCE", "A bundle, a .safetensors file, or a folder of shards."),
    LIMIT,
    {0},
};

static const sc_option point_options[] = {
    SC_INPUT_OPTION("reference", SC_OPTION_REQUIRED, "REFERENCE",
                    "A bundle, a .safetensors file, or a folder of shards."),
    SC_INPUT_OPTION("candidate", 0, "CANDIDATE", "The file or bundle to compare with; by default, the same one."),
    SC_LABEL_OPTION("reference_point", 0, "The point to compare against, if the reference has several."),
    {0},
};

static const sc_option second_point_options[] = {
    SC_LABEL_OPTION("candidate_point", 0, "The point to compare, if the candidate has several."),
    {0},
};

static const sc_option run_pair_options[] = {
    SC_INPUT_OPTION("reference", SC_OPTION_REQUIRED, "REFERENCE", "A bundle: the folder that a TensorRecorder wrote."),
    SC_INPUT_OPTION("candidate", SC_OPTION_REQUIRED, "CANDIDATE", "Another run's bundle."),
    POINT_MAP,
    {0},
};

static const sc_option group_options[] = {
    SC_INPUT_OPTION("group", SC_OPTION_REQUIRED, "DIR", "A folder with one bundle for each rank."),
    LIMIT,
    {0},
};

static const sc_option group_pair_options[] = {
    SC_INPUT_OPTION("reference", SC_OPTION_REQUIRED, "REFERENCE", "A folder with one bundle for each rank."),
    SC_INPUT_OPTION("candidate", SC_OPTION_REQUIRED, "CANDIDATE", "The other job's folder of bundles."),
    POINT_MAP,
    {0},
};

#define COMPARISON_KEYS                                                                                                \
    "status verdict matched_count mismatched_count inconclusive_count first_issue reference_only_points "              \
    "candidate_only_points reference_only_ranks candidate_only_ranks warnings limits"

const sc_command sc_tensors_summary_command = {
    .name = "tensors summary",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Show what a tensor bundle or a checkpoint holds",
    .description = "Gives each tensor's shape, dtype, range, mean and spread, and names the first with a NaN or an "
                   "infinity. Reads a TensorRecorder's bundle or a safetensors checkpoint, and needs no PyTorch.",
    .example = "stepscope tensors summary model.safetensors",
    .options = {summary_options, sc_analysis_options},
    .tool_keys = "verdict bundle observation_count total_bytes nan_count inf_count point_labels warnings limits",
    .run = sc_analysis_answer,
};

const sc_command sc_tensors_compare_points_command = {
    .name = "tensors compare-points",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Compare two recorded points, or two checkpoints",
    .description = "Compares tensors of the same name, element by element, at two points of tensor bundles or in two "
                   "safetensors checkpoints of any size. Names the first that differs, and where. Exits with 1 unless "
                   "they match.",
    .example = "stepscope tensors compare-points before.safetensors after.safetensors --only-changed",
    .options = {point_options, second_point_options, rule_options, sc_analysis_options},
    .tool_keys = COMPARISON_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_tensors_compare_runs_command = {
    .name = "tensors compare-runs",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Compare the tensors of two runs, point by point",
    .description = "Pairs the points of two tensor bundles by label, and names the first point and tensor that differ. "
                   "Exits with 1 unless they match.",
    .example = "stepscope tensors compare-runs eager.tensors graph.tensors --output report",
    .options = {run_pair_options, rule_options, sc_analysis_options},
    .tool_keys = COMPARISON_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_tensors_compare_point_series_command = {
    .name = "tensors compare-point-series",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Compare one point with every point of a run",
    .description = "Compares each point of a tensor bundle with one reference point, to find the replay or step at "
                   "which values start to drift. Exits with 1 unless all match.",
    .example = "stepscope tensors compare-point-series eager.tensors graph.tensors --reference-point forward",
    .options = {point_options, rule_options, sc_analysis_options},
    .tool_keys = COMPARISON_KEYS,
    .run = sc_analysis_answer,
};

const sc_command sc_tensors_group_summary_command = {
    .name = "tensors group-summary",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Show what each rank's tensor bundle holds",
    .description = "Reads one tensor bundle for each rank, and names the first point and rank with a NaN or an "
                   "infinity. Missing and crashed ranks are warnings.",
    .example = "stepscope tensors group-summary job",
    .options = {group_options, sc_analysis_options},
    .tool_keys = "verdict ranks missing_ranks world_size complete rank_points warnings limits",
    .run = sc_analysis_answer,
};

const sc_command sc_tensors_compare_run_groups_command = {
    .name = "tensors compare-run-groups",
    .group = SC_GROUP_TENSOR_TOOLS,
    .summary = "Compare the tensors of two jobs, rank by rank",
    .description = "Does what compare-runs does for each rank of two jobs. With a missing or crashed rank the result "
                   "is at best inconclusive. Exits with 1 unless they match.",
    .example = "stepscope tensors compare-run-groups before after --only-changed",
    .options = {group_pair_options, rule_options, sc_analysis_options},
    .tool_keys = COMPARISON_KEYS,
    .run = sc_analysis_answer,
};
