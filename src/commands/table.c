#include "commands/command.h"

extern const sc_command sc_profile_command, sc_diagnose_command, sc_report_command, sc_compare_command, sc_fix_command,
    sc_trace_command, sc_memory_profile_command, sc_memory_table_command, sc_memory_summary_command,
    sc_memory_timeline_command, sc_memory_allocation_lifetimes_command, sc_memory_compare_points_command,
    sc_memory_compare_phases_command, sc_memory_group_summary_command, sc_memory_compare_run_group_phases_command,
    sc_setup_command, sc_mcp_command;

/* In the order of the help and of the tool list. */
const sc_command *const sc_commands[] = {
    &sc_profile_command,
    &sc_diagnose_command,
    &sc_report_command,
    &sc_compare_command,
    &sc_fix_command,
    &sc_trace_command,
    &sc_memory_profile_command,
    &sc_memory_table_command,
    &sc_memory_summary_command,
    &sc_memory_timeline_command,
    &sc_memory_allocation_lifetimes_command,
    &sc_memory_compare_points_command,
    &sc_memory_compare_phases_command,
    &sc_memory_group_summary_command,
    &sc_memory_compare_run_group_phases_command,
    &sc_setup_command,
    &sc_mcp_command,
    NULL,
};
