/* stepscope setup: registers the MCP server with coding agents, and installs the skill. */
#include <stdio.h>
#include <strings.h>
#include <unistd.h>

#include "agents/setup/agents.h"
#include "base/file.h"
#include "base/shell.h"
#include "commands/cli/console.h"
#include "commands/command.h"
#include "platform/self.h"

typedef struct {
    sc_arena *arena;
    sc_strings command;
    bool removing, applied;
    sc_changes changes;
} setup;

static sc_status find_command(const sc_call *call, sc_strings *command, sc_error *err) {
    *command = sc_call_words(call, "command");
    if (!command->count) {
        const char *executable = sc_self_executable(call->arena);
        if (!executable)
            return sc_fail(err, SC_ERR_SYSTEM, "cannot tell where this program is; name it with --command");
        *command = sc_agents_server_command(call->arena, executable);
    }
    SC_EACH (word, command)
        if (!sc_equal(*word, sc_utf8_repair(call->arena, *word)))
            return sc_fail(err, SC_ERR_USAGE, "a config file cannot hold %s, which is not UTF-8; use --command", *word);
    return SC_OK;
}

static sc_status find_files(const sc_call *call, sc_changes *changes, sc_error *err) {
    sc_strings agents = sc_call_words(call, "agent");
    const char *project = sc_call_text(call, "project");
    if (project && !sc_file_is_folder(project))
        return sc_fail(err, SC_ERR_USAGE, "--project: %s is not a folder", project);
    if (project)
        *SC_PUSH(call->arena, changes) = sc_agents_project_file(call->arena, sc_path_absolute(call->arena, project));
    return project && !agents.count ? SC_OK : sc_agents_list_files(call->arena, &agents, changes, err);
}

static size_t count_kind(const setup *s, sc_change_kind kind) {
    size_t count = 0;
    SC_EACH (change, &s->changes)
        count += change->kind == kind;
    return count;
}

static size_t count_changed(const setup *s) {
    return s->changes.count - count_kind(s, SC_CHANGE_NONE) - count_kind(s, SC_CHANGE_REFUSED);
}

static const char *files(const setup *s, size_t count) {
    return sc_format(s->arena, "%zu file%s", count, count == 1 ? "" : "s");
}

static const char *verdict_of(const setup *s) {
    size_t changed = count_changed(s), refused = count_kind(s, SC_CHANGE_REFUSED);
    const char *problem = refused ? sc_format(s->arena, " %s cannot be changed.", files(s, refused)) : "";
    if (!s->changes.count)
        return "Found none of Claude Code, Codex and Cursor.";
    if (changed)
        return sc_format(s->arena, "%s %s.%s", s->applied ? "Changed" : "Setup would change", files(s, changed),
                         problem);
    return refused ? problem + 1 : s->removing ? "Nothing to remove." : "Already set up.";
}

static const char *next_step_of(const setup *s) {
    if (!s->changes.count)
        return "Name an agent with --agent, or a project with --project.";
    if (count_changed(s) && !s->applied)
        return "Run it again with --yes to make these changes.";
    if (count_kind(s, SC_CHANGE_REFUSED))
        return "Fix the problem with the file that was left alone and run it again, or edit that file yourself.";
    if (s->removing)
        return count_changed(s) ? "Restart the agent." : NULL;
    return "Restart the agent, and ask it why your training is slow.";
}

static const char *describe(const setup *s, const sc_change *change) {
    static const char *const verbs[][2] = {[SC_CHANGE_CREATE] = {"create", "created"},
                                           [SC_CHANGE_EDIT] = {"edit", "edited"},
                                           [SC_CHANGE_DELETE] = {"delete", "deleted"}};
    const char *path = sc_path_hide_home(s->arena, change->path), *what = change->editor ? "server" : "skill";
    if (change->kind == SC_CHANGE_REFUSED)
        return sc_format(s->arena, "%s is left alone: %s", path, change->reason);
    if (change->kind == SC_CHANGE_NONE)
        return sc_format(s->arena, "the %s is %s in %s", what, s->removing ? "not" : "already", path);
    const char *backup = change->backup ? sc_format(s->arena, " (backup: %s)", sc_path_name(change->backup)) : "";
    return sc_format(s->arena, "%s %s to %s the %s%s", verbs[change->kind][s->applied], path,
                     s->removing ? "remove" : "add", what, backup);
}

static sc_result result_of(const setup *s) {
    static const char *const actions[] = {[SC_CHANGE_NONE] = "none",
                                          [SC_CHANGE_CREATE] = "create",
                                          [SC_CHANGE_EDIT] = "edit",
                                          [SC_CHANGE_DELETE] = "delete",
                                          [SC_CHANGE_REFUSED] = "refused"};
    sc_result result = sc_result_new(s->arena, "setup", "stepscope setup", NULL);
    bool troubled = count_kind(s, SC_CHANGE_REFUSED) || !s->changes.count;
    sc_document_verdict(result.document, troubled ? SC_TONE_WARNING : SC_TONE_NEUTRAL, verdict_of(s));
    sc_result_flag(result, "applied", NULL, s->applied);
    sc_json_add_strings(result.json, "command", &s->command);
    sc_result_text(result, NULL, "server", s->removing ? NULL : sc_shell_join(s->arena, &s->command));
    sc_result changes = sc_result_list(result, "changes", NULL);
    sc_json limits = sc_json_add_array(result.json, "limits");
    SC_EACH (change, &s->changes) {
        sc_result row = sc_result_row(changes, false);
        sc_result_text(row, "agent", NULL, change->agent);
        sc_result_text(row, "path", NULL, change->path);
        sc_result_text(row, "action", NULL, actions[change->kind]);
        sc_result_text(row, "reason", NULL, change->reason);
        sc_result_text(row, "backup", NULL, change->backup);
        sc_result_text(result, NULL, change->agent, describe(s, change));
        if (change->kind == SC_CHANGE_REFUSED)
            sc_json_add_string(limits, NULL, describe(s, change));
    }
    return result;
}

static void plan(setup *s, bool and_apply) {
    s->applied = and_apply;
    SC_EACH (change, &s->changes) {
        sc_change_plan(s->arena, change, s->removing ? NULL : &s->command);
        if (and_apply)
            sc_change_apply(s->arena, change);
    }
}

static bool person_agrees(const setup *s) {
    fprintf(stderr, "%s\nMake these changes? [y/N] ",
            sc_document_text(result_of(s).document, sc_console_columns(STDERR_FILENO),
                             sc_console_has_colour(STDERR_FILENO)));
    char line[16];
    const char *reply = fgets(line, sizeof line, stdin) ? sc_trim(s->arena, line) : "";
    return strcasecmp(reply, "y") == 0 || strcasecmp(reply, "yes") == 0;
}

static sc_status run_setup(const sc_call *call, sc_answer *answer, sc_error *err) {
    setup s = {.arena = call->arena, .removing = sc_call_flag(call, "remove")};
    sc_status status = find_command(call, &s.command, err);
    if (status == SC_OK)
        status = find_files(call, &s.changes, err);
    if (status != SC_OK)
        return status;
    plan(&s, sc_call_flag(call, "yes"));
    bool can_ask = isatty(STDIN_FILENO) && isatty(STDERR_FILENO) && !sc_json_bool(call->arguments, "json", false);
    if (!s.applied && can_ask && count_changed(&s)) {
        /* A running agent may rewrite its file while the question waits, so the changes are worked out afresh. */
        if (person_agrees(&s))
            plan(&s, true);
        else
            answer->text = "Nothing was changed.\n";
    }
    answer->result = result_of(&s);
    sc_result_text(answer->result, "next_step", "next", next_step_of(&s));
    answer->exit_code = s.applied && count_kind(&s, SC_CHANGE_REFUSED) ? SC_EXIT_COMMAND_FAILED : SC_EXIT_DONE;
    return SC_OK;
}

static const sc_option options[] = {
    {"yes", SC_OPTION_FLAG, "Make the changes without asking."},
    {"agent", SC_OPTION_STRINGS,
     "Set up only this agent; may be repeated. By default, every agent whose folder exists or whose program is on "
     "PATH.",
     .choices = SC_AGENT_NAMES},
    {"project", SC_OPTION_STRING, "Write DIR/.mcp.json, and no other file unless --agent is given too.", "DIR"},
    {"command", SC_OPTION_COMMAND,
     "The command that the agent should start, instead of this program with `mcp`. Use it for a .mcp.json that other "
     "machines will read.",
     "CMD"},
    {"remove", SC_OPTION_FLAG, "Remove the MCP server and the skill."},
    {0},
};

const sc_command sc_setup_command = {
    .name = "setup",
    .group = SC_GROUP_SETUP,
    .summary = "Give Claude Code, Codex or Cursor the stepscope tools",
    .description = "Finds your coding agents, shows what it would change, and with --yes registers the MCP server and "
                   "installs a skill that teaches them to use it. Each file is backed up, and keeps everything else "
                   "that is in it.",
    .example = "stepscope setup --agent claude --yes",
    .options = {options},
    .is_cli_only = true,
    .run = run_setup,
};
