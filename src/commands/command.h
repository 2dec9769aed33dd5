/* A command, described once. The CLI's parser, its help and the MCP tools are all made from these descriptions. */
#ifndef SC_COMMANDS_COMMAND_H
#define SC_COMMANDS_COMMAND_H

#include "base/json.h"
#include "base/observer.h"
#include "document/result.h"

enum { SC_EXIT_DONE = 0, SC_EXIT_COMMAND_FAILED = 1, SC_EXIT_USAGE = 2, SC_EXIT_GATE = 3 };

typedef enum {
    SC_OPTION_FLAG,
    SC_OPTION_INTEGER,
    SC_OPTION_NUMBER,
    SC_OPTION_SIZE, /* typed as "512MiB", and read as an integer of bytes */
    SC_OPTION_STRING,
    SC_OPTION_STRINGS, /* may be repeated */
    SC_OPTION_COMMAND, /* one shell-style string; for a tool, also an array of words */
} sc_option_type;

enum {
    SC_OPTION_REQUIRED = 1,
    SC_OPTION_POSITIONAL = 2, /* a positional command takes all remaining words, after an optional "--" */
    SC_OPTION_CLI_ONLY = 4,
    SC_OPTION_TOOL_ONLY = 8,
    SC_OPTION_HIDDEN = 16, /* accepted, but not in the CLI's help */
    SC_OPTION_PATH = 32,   /* a tool's arrives joined to its `cwd` argument, which every tool has */
};

/* A row of a table gives the first five in this order, and names any others that it needs. */
typedef struct {
    const char *name; /* the tool's argument, and the key in sc_call.arguments: "warmup_steps" */
    sc_option_type type;
    const char *help;
    const char *value;    /* the placeholder in help: "N" */
    const char *fallback; /* the default, as it would be typed; NULL leaves the argument absent */
    unsigned traits;
    const char *flag;    /* only where it is not `name` with dashes: "out" for "out_dir" */
    const char *choices; /* "keep|no-regression"; NULL allows anything */
    double minimum;      /* for numbers and sizes */
    double maximum;      /* 0 means 2^31 - 1 for an integer, and no limit for a number */
} sc_option;

/* The user's question that a command answers, in the order of the help: the everyday ones first. */
typedef enum {
    SC_GROUP_SLOW,
    SC_GROUP_FASTER,
    SC_GROUP_MEMORY,
    SC_GROUP_STUCK,
    SC_GROUP_NUMBERS,
    SC_GROUP_LONG_RUNS,
    SC_GROUP_EARLIER_RUNS,
    SC_GROUP_SETUP,
    SC_GROUP_MEMORY_TOOLS,
    SC_GROUP_TENSOR_TOOLS,
    SC_GROUP_COUNT,
} sc_command_group;

typedef struct sc_command sc_command;

typedef struct {
    sc_arena *arena;
    const sc_command *command;
    yyjson_val *arguments; /* an object by option name: checked, with defaults; a command is an array of words */
    const sc_observer *observer;
    bool from_tool; /* called through MCP */
} sc_call;

typedef struct {
    sc_result result; /* its JSON has `kind`, `schema` and `limits` */
    const char *text; /* printed in place of the document if set, as `report` does with its Markdown */
    int exit_code;
} sc_answer;

struct sc_command {
    const char *name; /* one word or two: "memory profile" */
    sc_command_group group;
    const char *summary;     /* one line */
    const char *description; /* a paragraph, for --help and for a model */
    const char *example;
    /* Up to four lists, each ended by an option with no name. Lists can be shared between commands. */
    const sc_option *options[4];
    bool is_cli_only;   /* every other command that gives an answer is also a tool */
    bool runs_training; /* a tool that is not read-only */
    /* The keys that a tool's answer keeps, in order, separated by spaces; NULL keeps all. */
    const char *tool_keys;
    /* A failure is bad usage or unreadable input. A training command that fails is an answer. */
    sc_status (*run)(const sc_call *call, sc_answer *answer, sc_error *err);
    bool owns_stdout;   /* it gives no answer, and so has no --json */
    bool wraps_command; /* stdout and signals are its training command's, so the answer goes to stderr */
};

static inline bool sc_command_is_tool(const sc_command *command) {
    return !command->is_cli_only && !command->owns_stdout;
}

/* An argument; if it is absent, false, 0, NaN, NULL or empty. A name that the command does not have is a bug, and fails
 * an assertion. */
bool sc_call_has(const sc_call *call, const char *name);
bool sc_call_flag(const sc_call *call, const char *name);
int64_t sc_call_integer(const sc_call *call, const char *name);
double sc_call_number(const sc_call *call, const char *name);
const char *sc_call_text(const sc_call *call, const char *name);
sc_strings sc_call_words(const sc_call *call, const char *name);

/* Every command, ended by NULL. */
extern const sc_command *const sc_commands[];

#endif
