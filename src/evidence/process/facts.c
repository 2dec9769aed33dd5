#include "evidence/process/facts.h"

#include <string.h>

#include "base/fields.h"
#include "base/text.h"

static const sc_field no_fields[] = {{0}};
static const sc_field integer_fields[] = {{"", 0, SC_FIELD_INT64}, {0}};
static const sc_field fact_fields[] = {
    {SC_FIELD(sc_fact, file)},
    {SC_FIELD(sc_fact, function), .text = "?"},
    {SC_FIELD(sc_fact, line)},
    {SC_FIELD_AS("", sc_fact, raw)},
    {0},
};
static const sc_field python_fields[] = {
    {SC_FIELD(sc_python_fact, executable)},
    {SC_FIELD(sc_python_fact, version)},
    {SC_FIELD(sc_python_fact, rank)},
    {SC_FIELD(sc_python_fact, cores)},
    {0},
};
static const sc_field outside_fields[] = {
    {SC_FIELD(sc_outside_fact, watched_ns)},  {SC_FIELD(sc_outside_fact, has_ended)},
    {SC_FIELD(sc_outside_fact, workers)},     {SC_FIELD(sc_outside_fact, local_world_size)},
    {SC_FIELD(sc_outside_fact, device)},      {SC_FIELD(sc_outside_fact, stacks_read)},
    {SC_FIELD(sc_outside_fact, stacks_torn)}, {0},
};
static const sc_field outside_thread_fields[] = {
    {SC_FIELD(sc_outside_thread_fact, native_id)},         {SC_FIELD(sc_outside_thread_fact, name), .text = ""},
    {SC_FIELD(sc_outside_thread_fact, state), .text = ""}, {SC_FIELD(sc_outside_thread_fact, is_sampled)},
    {SC_FIELD(sc_outside_thread_fact, running_share)},     {0},
};
static const sc_field torch_fields[] = {
    {SC_FIELD(sc_torch_fact, version)},
    {SC_FIELD(sc_torch_fact, folder)},
    {SC_FIELD(sc_torch_fact, device)},
    {SC_FIELD(sc_torch_fact, hip_version)},
    {SC_FIELD(sc_torch_fact, fp32_precision)},
    {SC_FIELD(sc_torch_fact, num_threads), SC_OR(1)},
    {SC_FIELD(sc_torch_fact, cuda_available)},
    {SC_FIELD(sc_torch_fact, mps_available)},
    {SC_FIELD(sc_torch_fact, mps_autocast_supported)},
    {SC_FIELD(sc_torch_fact, tf32_matmul), SC_OR(true)},
    {SC_FIELD(sc_torch_fact, cudnn_benchmark), SC_OR(true)},
    {SC_LIST("cuda_capability", sc_torch_fact, cuda_capability, integer_fields)},
    {SC_FIELD(sc_torch_fact, cuda_uuids)},
    {0},
};
static const sc_field environment_fields[] = {
    {SC_FIELD_AS("CUDA_LAUNCH_BLOCKING", sc_environment_fact, cuda_launch_blocking)},
    {SC_FIELD_AS("TORCH_DISTRIBUTED_DEBUG", sc_environment_fact, torch_distributed_debug)},
    {SC_FIELD_AS("TORCHDYNAMO_DISABLE", sc_environment_fact, torchdynamo_disable)},
    {0},
};
static const sc_field job_fields[] = {
    {SC_FIELD(sc_job_fact, rank)}, {SC_FIELD(sc_job_fact, world_size), SC_OR(1)}, {0}};
static const sc_field ddp_fields[] = {
    {SC_FIELD(sc_ddp_fact, find_unused_parameters)},
    {SC_FIELD(sc_ddp_fact, static_graph)},
    {SC_FIELD(sc_ddp_fact, parameters_without_gradient), SC_OR(1)},
    {0},
};
static const sc_field parameters_fields[] = {{SC_FIELD(sc_parameters_fact, count)},
                                             {SC_FIELD(sc_parameters_fact, trained)},
                                             {SC_FIELD(sc_parameters_fact, total)},
                                             {SC_FIELD(sc_parameters_fact, dtypes)},
                                             {0}};
static const sc_field forward_fields[] = {{SC_FIELD(sc_forward_fact, conv_modules)}, {0}};
static const sc_field model_scope_fields[] = {
    {SC_FIELD(sc_model_scope, file), .text = ""},
    {SC_FIELD(sc_model_scope, line)},
    {SC_FIELD(sc_model_scope, model)},
    {SC_FIELD(sc_model_scope, optimizers)},
    {0},
};
static const sc_field model_variables_fields[] = {
    {SC_LIST("scopes", sc_model_variables_fact, variables.scopes, model_scope_fields)},
    {SC_FIELD_AS("tensors", sc_model_variables_fact, variables.tensors)},
    {SC_FIELD_AS("idle_tensors", sc_model_variables_fact, variables.idle_tensors)},
    {0},
};
static const sc_field grad_scaler_fields[] = {{SC_FIELD(sc_grad_scaler_fact, enabled)}, {0}};
static const sc_field autocast_fields[] = {
    {SC_FIELD(sc_autocast_fact, device)}, {SC_FIELD(sc_autocast_fact, dtype)}, {0}};
static const sc_field mixed_precision_fields[] = {
    {SC_FIELD(sc_mixed_precision_fact, library), .text = "?"},
    {SC_FIELD(sc_mixed_precision_fact, dtype), .text = "?"},
    {0},
};
static const sc_field optimizer_fields[] = {
    {SC_FIELD(sc_optimizer_fact, name)}, {SC_FIELD(sc_optimizer_fact, tensors)}, {0}};
static const sc_field loader_fields[] = {
    {SC_FIELD(sc_loader_fact, id), SC_OR(-1)},
    {SC_FIELD(sc_loader_fact, dataset), .text = "?"},
    {SC_FIELD(sc_loader_fact, batch_size)},
    {SC_FIELD(sc_loader_fact, len)},
    {SC_FIELD(sc_loader_fact, prefetch_factor)},
    {SC_FIELD(sc_loader_fact, num_workers)},
    {SC_FIELD(sc_loader_fact, iterable)},
    {SC_FIELD(sc_loader_fact, persistent_workers)},
    {SC_FIELD(sc_loader_fact, pin_memory)},
    {SC_FIELD_AS("pin_memory", sc_loader_fact, may_pin_memory), SC_OR(true)},
    {SC_FIELD(sc_loader_fact, on_device)},
    {0},
};
static const sc_field batch_copy_fields[] = {
    {SC_FIELD(sc_batch_copy_fact, loader)},
    {SC_FIELD(sc_batch_copy_fact, end_column)},
    {SC_FIELD(sc_batch_copy_fact, is_in_loop)},
    {0},
};
static const sc_field workers_fields[] = {
    {SC_FIELD(sc_workers_fact, loader)}, {SC_LIST("pids", sc_workers_fact, pids, integer_fields)}, {0}};
static const sc_field simulation_fields[] = {{SC_FIELD(sc_simulation_fact, functions)}, {0}};
static const sc_field part_fields[] = {
    {SC_FIELD(sc_part_fact, classes)}, {SC_LIST("loaders", sc_part_fact, loaders, integer_fields)}, {0}};
static const sc_field interval_fields[] = {{SC_FIELD_AS("id", sc_interval_fact, phase)}, {0}};
static const sc_field cell_fields[] = {
    {SC_FIELD(sc_cell_fact, file)},
    {SC_FIELD(sc_cell_fact, number)},
    {SC_FIELD(sc_cell_fact, first_line)},
    {SC_FIELD(sc_cell_fact, lines)},
    {0},
};
static const sc_field tokens_fields[] = {
    {SC_FIELD(sc_tokens_fact, loader)},           {SC_FIELD(sc_tokens_fact, rows), SC_OR(0)},
    {SC_FIELD(sc_tokens_fact, width), SC_OR(0)},  {SC_FIELD(sc_tokens_fact, longest), SC_OR(0)},
    {SC_FIELD(sc_tokens_fact, tokens), SC_OR(0)}, {0},
};
static const sc_field period_fields[] = {
    {SC_FIELD(sc_period_fact, steps)}, {SC_FIELD(sc_period_fact, what), .text = "something"}, {0}};
static const sc_field batch_loop_fields[] = {
    {SC_FIELD(sc_batch_loop_fact, last_line)}, {SC_FIELD(sc_batch_loop_fact, rows)}, {0}};
static const sc_field surveyed_file_fields[] = {
    {SC_FIELD_AS("id", sc_surveyed_file_fact, file)},
    {SC_LIST("graph", sc_surveyed_file_fact, graph, integer_fields)},
    {SC_LIST("loop", sc_surveyed_file_fact, loop, integer_fields)},
    {0},
};
static const sc_field compile_call_fields[] = {{SC_FIELD(sc_compile_call_fact, disabled)}, {0}};
static const sc_field compilation_fields[] = {
    {SC_FIELD(sc_compilation_fact, seconds), SC_OR(0)}, {SC_FIELD(sc_compilation_fact, guard)}, {0}};
static const sc_field device_memory_fields[] = {
    {SC_FIELD(sc_device_memory_fact, allocated)},
    {SC_FIELD(sc_device_memory_fact, peak_allocated_max)},
    {SC_FIELD(sc_device_memory_fact, reserved_max)},
    {SC_FIELD(sc_device_memory_fact, total)},
    {0},
};
static const sc_field unhooked_fields[] = {{SC_FIELD(sc_unhooked_fact, parts)}, {0}};
static const sc_field hook_cost_fields[] = {
    {SC_FIELD(sc_hook_cost_fact, ns), SC_OR(0)}, {SC_FIELD(sc_hook_cost_fact, step_ns), SC_OR(0)}, {0}};
static const sc_field trace_fields[] = {
    {SC_FIELD(sc_trace_fact, name)},
    {SC_FIELD(sc_trace_fact, failure)},
    {SC_FIELD(sc_trace_fact, steps)},
    {0},
};
static const sc_field exception_fields[] = {
    {SC_FIELD(sc_exception_fact, type), .text = "Exception"}, {SC_FIELD(sc_exception_fact, message), .text = ""}, {0}};
static const sc_field figures_fields[] = {
    {SC_FIELD(sc_span_figures, calls), SC_OR(0)},
    {SC_FIELD(sc_span_figures, total_s), SC_OR(0)},
    {SC_FIELD(sc_span_figures, self_s), SC_OR(0)},
    {SC_FIELD(sc_span_figures, mean_s)},
    {SC_FIELD(sc_span_figures, min_s)},
    {SC_FIELD(sc_span_figures, p50_s)},
    {SC_FIELD(sc_span_figures, p90_s)},
    {SC_FIELD(sc_span_figures, p99_s)},
    {SC_FIELD(sc_span_figures, max_s)},
    {0},
};
static const sc_field span_fields[] = {
    {SC_FIELD(sc_span_fact, id), SC_OR(-1)},
    {SC_FIELD(sc_span_fact, name), .text = "?"},
    {SC_FIELD(sc_span_fact, category), .text = "overall"},
    {SC_OBJECT("", sc_span_fact, all, figures_fields)},
    {SC_OBJECT("window", sc_span_fact, window, figures_fields)},
    {SC_FIELD_AS("window.ended", sc_span_fact, window_has_ended)},
    {0},
};
static const sc_field alert_fields[] = {
    {SC_FIELD(sc_alert_fact, type), .text = "?"},
    {SC_FIELD(sc_alert_fact, message), .text = ""},
    {SC_FIELD(sc_alert_fact, metric)},
    {SC_FIELD(sc_alert_fact, value)},
    {SC_FIELD(sc_alert_fact, threshold)},
    {0},
};
const sc_field sc_gpu_fact_fields[] = {
    {SC_FIELD(sc_gpu_fact, id)},
    {SC_FIELD(sc_gpu_fact, index)},
    {SC_FIELD(sc_gpu_fact, name)},
    {SC_FIELD(sc_gpu_fact, uuid)},
    {SC_FIELD(sc_gpu_fact, parent_uuid)},
    {SC_FIELD(sc_gpu_fact, backend)},
    {SC_FIELD(sc_gpu_fact, driver)},
    {SC_FIELD(sc_gpu_fact, total_mib)},
    {SC_FIELD(sc_gpu_fact, power_limit_w)},
    {SC_FIELD(sc_gpu_fact, max_clock_mhz)},
    {SC_FIELD(sc_gpu_fact, in_container)},
    {SC_FIELD(sc_gpu_fact, visible)},
    {SC_FIELD(sc_gpu_fact, has_job_process)},
    {SC_FIELD(sc_gpu_fact, other_processes)},
    {SC_FIELD(sc_gpu_fact, shared_since_ns)},
    {SC_FIELD(sc_gpu_fact, shared_until_ns)},
    {0},
};
static const sc_field graph_break_fields[] = {{SC_FIELD_AS("reason", sc_text_fact, text), .text = ""}, {0}};
static const sc_field marker_fields[] = {{SC_FIELD_AS("device", sc_text_fact, text)}, {0}};
static const sc_field bad_marker_fields[] = {{SC_FIELD_AS("samples", sc_text_fact, text)}, {0}};
static const sc_field module_mode_fields[] = {
    {SC_FIELD(sc_module_mode_fact, name)}, {SC_FIELD(sc_module_mode_fact, training)}, {0}};
static const sc_field unaveraged_fields[] = {{SC_FIELD(sc_unaveraged_fact, bypasses)}, {0}};
static const sc_field unread_tensor_fields[] = {{SC_FIELD_AS("name", sc_text_fact, text), .text = ""}, {0}};
static const sc_field why_fields[] = {{SC_FIELD_AS("why", sc_text_fact, text)}, {0}};

const char *const sc_memory_part_names[] = {"parameters", "gradients",  "optimizer_state", "activations", "temporaries",
                                            "held_over",  "evaluation", "other",           NULL};

static const sc_field reading_fields[] = {
    {SC_FIELD(sc_memory_reading, allocated)},
    {SC_FIELD(sc_memory_reading, reserved)},
    {SC_FIELD(sc_memory_reading, peak)},
    {SC_FIELD(sc_memory_reading, used)},
    {0},
};
static const sc_field site_fields[] = {
    {SC_FIELD(sc_memory_site, frame)},
    {SC_FIELD(sc_memory_site, file)},
    {SC_FIELD(sc_memory_site, function), .text = "?"},
    {SC_FIELD(sc_memory_site, line)},
    {SC_FIELD(sc_memory_site, part), .names = sc_memory_part_names, SC_OR(SC_MEMORY_PART_COUNT)},
    {SC_FIELD(sc_memory_site, bytes), SC_OR(0)},
    {SC_FIELD(sc_memory_site, count), SC_OR(0)},
    {0},
};
static const sc_field holder_fields[] = {
    {SC_FIELD(sc_memory_holder, count), SC_OR(0)},
    {SC_FIELD(sc_memory_holder, bytes), SC_OR(0)},
    {SC_FIELD(sc_memory_holder, nodes), SC_OR(0)},
    {SC_FIELD(sc_memory_holder, viewed)},
    {0},
};
static const sc_field memory_setup_fields[] = {
    {SC_FIELD(sc_memory_setup_fact, rank)},
    {SC_FIELD(sc_memory_setup_fact, device), .text = "cpu"},
    {SC_FIELD(sc_memory_setup_fact, inexact)},
    {SC_FIELD(sc_memory_setup_fact, allocator_settings)},
    {SC_FIELD(sc_memory_setup_fact, has_stacks)},
    {SC_FIELD(sc_memory_setup_fact, total)},
    {0},
};
static const sc_field memory_latest_fields[] = {
    {SC_FIELD(sc_memory_latest_fact, phase)},
    {SC_OBJECT("now", sc_memory_latest_fact, now, reading_fields)},
    {SC_OBJECT("after_input", sc_memory_latest_fact, after_input, reading_fields)},
    {SC_FIELD(sc_memory_latest_fact, parameters)},
    {SC_FIELD(sc_memory_latest_fact, optimizer_state)},
    {SC_FIELD(sc_memory_latest_fact, overflowed)},
    {0},
};
static const sc_field memory_step_fields[] = {
    {SC_FIELD(sc_memory_step_fact, id), SC_OR(-1)},
    {SC_OBJECT("after_forward", sc_memory_step_fact, after_forward, reading_fields)},
    {SC_OBJECT("after_backward", sc_memory_step_fact, after_backward, reading_fields)},
    {SC_OBJECT("after_optimizer_step", sc_memory_step_fact, after_optimizer_step, reading_fields)},
    {SC_FIELD(sc_memory_step_fact, gradients_before)},
    {SC_FIELD(sc_memory_step_fact, gradients)},
    {SC_FIELD(sc_memory_step_fact, heap)},
    {SC_FIELD(sc_memory_step_fact, worker_bytes)},
    {SC_FIELD(sc_memory_step_fact, workers)},
    {0},
};
static const sc_field memory_alive_fields[] = {
    {SC_FIELD(sc_memory_alive_fact, id)},
    {SC_FIELD(sc_memory_alive_fact, bytes)},
    {SC_FIELD(sc_memory_alive_fact, host_room)},
    {SC_LIST("sites", sc_memory_alive_fact, sites, site_fields)},
    {0},
};
static const sc_field memory_holders_fields[] = {
    {SC_FIELD(sc_memory_holders_fact, id)},
    {SC_FIELD(sc_memory_holders_fact, collects), SC_OR(true)},
    {SC_FIELD(sc_memory_holders_fact, room)},
    {SC_LIST("sites", sc_memory_holders_fact, sites, site_fields)},
    {0},
};
static const sc_field memory_refused_fields[] = {{SC_FIELD(sc_memory_refused_fact, bytes)}, {0}};
static const sc_field memory_evaluation_fields[] = {
    {SC_FIELD(sc_memory_evaluation_fact, passes)},
    {SC_FIELD(sc_memory_evaluation_fact, bytes), SC_OR(0)},
    {SC_FIELD(sc_memory_evaluation_fact, module), .text = "?"},
    {SC_FIELD(sc_memory_evaluation_fact, proven)},
    {SC_FIELD(sc_memory_evaluation_fact, was_trained)},
    {0},
};
static const sc_field memory_evaluation_peak_fields[] = {
    {SC_FIELD(sc_memory_evaluation_peak_fact, start_bytes)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, high_bytes)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, gradient_bytes)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, gathered_bytes)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, other_high_bytes)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, has_gradients)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, has_failed)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, loader)},
    {SC_FIELD(sc_memory_evaluation_peak_fact, training_frame)},
    {0},
};
static const sc_field memory_store_fields[] = {{SC_FIELD(sc_memory_store_fact, holder)}, {0}};
static const sc_field untouched_fields[] = {
    {SC_FIELD(sc_memory_untouched, name), .text = "?"},
    {SC_FIELD(sc_memory_untouched, bytes), SC_OR(0)},
    {SC_FIELD(sc_memory_untouched, is_checkpoint)},
    {SC_LIST("sites", sc_memory_untouched, sites, site_fields)},
    {0},
};
const char *const sc_memory_phase_names[] = {"other", "forward", "backward", "optimizer", "evaluation", NULL};
static const sc_field memory_events_fields[] = {
    {SC_FIELD(sc_memory_events_fact, log)},
    {SC_FIELD(sc_memory_events_fact, phase), .names = sc_memory_phase_names},
    {SC_LIST("addresses", sc_memory_events_fact, addresses, integer_fields)},
    {SC_LIST("sizes", sc_memory_events_fact, sizes, integer_fields)},
    {0},
};
static const sc_field memory_timeline_fields[] = {
    {SC_FIELD(sc_memory_timeline_fact, unknown)},
    {SC_FIELD(sc_memory_timeline_fact, log)},
    {SC_FIELD(sc_memory_timeline_fact, events)},
    {SC_FIELD(sc_memory_timeline_fact, earlier_events)},
    {SC_FIELD(sc_memory_timeline_fact, start_bytes)},
    {SC_FIELD(sc_memory_timeline_fact, end_bytes)},
    {SC_LIST("weights", sc_memory_timeline_fact, weights, integer_fields)},
    {SC_LIST("batched", sc_memory_timeline_fact, batched, integer_fields)},
    {SC_LIST("paired", sc_memory_timeline_fact, paired, integer_fields)},
    {SC_FIELD(sc_memory_timeline_fact, is_opaque)},
    {0},
};
static const sc_field memory_untouched_fields[] = {
    {SC_FIELD(sc_memory_untouched_fact, steps)},
    {SC_FIELD(sc_memory_untouched_fact, failure)},
    {SC_FIELD(sc_memory_untouched_fact, sees_every_reader)},
    {SC_LIST("holders", sc_memory_untouched_fact, holders, untouched_fields)},
    {0},
};

/* What the functions below, which read what a table cannot describe, are given. */
typedef struct {
    sc_arena *arena;
    yyjson_val *data;
} source;

static void finish_autocast(void *fact, source from) {
    ((sc_autocast_fact *)fact)->is_compiled = yyjson_equals_str(sc_json_get(from.data, "id"), "compiled");
}

static sc_optimizer_switch switch_of(yyjson_val *value) {
    if (yyjson_is_bool(value))
        return yyjson_get_bool(value) ? SC_SWITCH_ON : SC_SWITCH_OFF;
    return value ? SC_SWITCH_DEFAULT : SC_SWITCH_ABSENT;
}

static void finish_optimizer(void *fact, source from) {
    sc_optimizer_fact *optimizer = fact;
    optimizer->foreach = switch_of(sc_json_get(from.data, "foreach"));
    optimizer->fused = switch_of(sc_json_get(from.data, "fused"));
}

static void finish_span(void *fact, source from) {
    ((sc_span_fact *)fact)->has_window = sc_json_get(from.data, "window");
}

static void finish_peak(void *fact, source from) {
    sc_memory_alive_fact *peak = fact;
    yyjson_val *parts = sc_json_get(from.data, "parts");
    peak->has_parts = parts;
    for (sc_memory_part part = 0; part < SC_MEMORY_PART_COUNT; part++)
        peak->parts[part] = sc_json_number(parts, sc_memory_part_names[part], 0);
}

static void finish_holders(void *fact, source from) {
    sc_memory_holders holders = {0};
    yyjson_val *by_name = sc_json_get(from.data, "holders"), *name, *figures;
    size_t i, n;
    yyjson_obj_foreach (by_name, i, n, name, figures) {
        sc_memory_holder *holder = SC_PUSH(from.arena, &holders);
        holder->name = yyjson_get_str(name);
        sc_fields_read(from.arena, holder_fields, figures, holder);
    }
    ((sc_memory_holders_fact *)fact)->holders = holders;
}

typedef struct {
    const char *name;
    size_t offset;
    size_t item_bytes; /* 0 unless it is kept as a list */
    const sc_field *fields;
    void (*finish)(void *fact, source from); /* may be NULL */
} topic;

#define ONE(member) #member, offsetof(sc_facts, member), 0
#define LIST(name, member) name, offsetof(sc_facts, member), sizeof *((sc_facts *)0)->member.items

static const topic topics[] = {
    {ONE(python), python_fields},
    {ONE(torch), torch_fields},
    {ONE(environment), environment_fields},
    {ONE(job), job_fields},
    {ONE(ddp), ddp_fields},
    {ONE(parameters), parameters_fields},
    {ONE(forward), forward_fields},
    {LIST("model_variables", model_variables), model_variables_fields},
    {ONE(grad_scaler), grad_scaler_fields},
    {ONE(framework), no_fields},
    {ONE(threads), no_fields},
    {ONE(anomaly), no_fields},
    {LIST("autocast", autocasts), autocast_fields, finish_autocast},
    {ONE(mixed_precision), mixed_precision_fields},
    {LIST("optimizer", optimizers), optimizer_fields, finish_optimizer},
    {LIST("loader", loaders), loader_fields},
    {LIST("batch_copy", batch_copies), batch_copy_fields},
    {LIST("workers", workers), workers_fields},
    {LIST("tokens", tokens), tokens_fields},
    {LIST("padding_call", padding_calls), no_fields},
    {ONE(simulation), simulation_fields},
    {LIST("part", parts), part_fields},
    {LIST("interval", intervals), interval_fields},
    {LIST("cell", cells), cell_fields},
    {LIST("period", periods), period_fields},
    {ONE(survey), no_fields},
    {LIST("surveyed_file", surveyed_files), surveyed_file_fields},
    {LIST("batch_loop", batch_loops), batch_loop_fields},
    {LIST("batch_source", batch_sources), no_fields},
    {LIST("compile_call", compile_calls), compile_call_fields},
    {LIST("compilation", compilations), compilation_fields},
    {LIST("graph_break", graph_breaks), graph_break_fields},
    {ONE(device_memory), device_memory_fields},
    {ONE(device_memory_at_start), device_memory_fields},
    {ONE(marker), marker_fields},
    {ONE(bad_marker), bad_marker_fields},
    {ONE(unhooked), unhooked_fields},
    {ONE(hook_cost), hook_cost_fields},
    {ONE(gil_watch), why_fields},
    {ONE(only_last_loss), no_fields},
    {ONE(untimed_device), why_fields},
    {ONE(training_graph), no_fields},
    {ONE(trace), trace_fields},
    {ONE(exception), exception_fields},
    {LIST("unread_tensor", unread_tensors), unread_tensor_fields},
    {LIST("module_mode", module_modes), module_mode_fields},
    {ONE(unaveraged), unaveraged_fields},
    {LIST("span", spans), span_fields, finish_span},
    {LIST("alert", alerts), alert_fields},
    {LIST("gpu", gpus), sc_gpu_fact_fields},
    {ONE(gpu_fault), why_fields},
    {ONE(outside), outside_fields},
    {LIST("outside_thread", outside_threads), outside_thread_fields},
    {ONE(memory_setup), memory_setup_fields},
    {ONE(memory_latest), memory_latest_fields},
    {LIST("memory_step", memory_steps), memory_step_fields},
    {ONE(memory_peak), memory_alive_fields, finish_peak},
    {ONE(memory_forward_lines), memory_alive_fields},
    {LIST("memory_census", memory_censuses), memory_alive_fields},
    {LIST("memory_holders", memory_holders), memory_holders_fields, finish_holders},
    {ONE(memory_refused), memory_refused_fields},
    {ONE(memory_evaluation), memory_evaluation_fields},
    {ONE(memory_evaluation_peak), memory_evaluation_peak_fields},
    {LIST("memory_store", memory_stores), memory_store_fields},
    {ONE(memory_untouched), memory_untouched_fields},
    {LIST("memory_events", memory_events), memory_events_fields},
    {ONE(memory_timeline), memory_timeline_fields},
};

void sc_facts_init(sc_facts *facts) {
    *facts = (sc_facts){0};
    for (const topic *t = topics; t < topics + SC_COUNT(topics); t++) {
        if (t->item_bytes)
            continue;
        sc_fields_read(NULL, fact_fields, NULL, (char *)facts + t->offset);
        sc_fields_read(NULL, t->fields, NULL, (char *)facts + t->offset);
    }
}

typedef SC_VECTOR(char) any_list;

void sc_facts_shift(sc_facts *facts, int64_t by_ns) {
    for (const topic *t = topics; t < topics + SC_COUNT(topics); t++) {
        any_list list = {(char *)facts + t->offset, 1};
        if (t->item_bytes)
            memcpy(&list, (char *)facts + t->offset, sizeof list);
        for (size_t i = 0; i < list.count; i++) {
            sc_fact *fact = (void *)(list.items + i * t->item_bytes);
            fact->at_ns = (int64_t)((uint64_t)fact->at_ns + (uint64_t)by_ns); /* wraps, since it is unchecked */
        }
    }
}

/* The item that a fact with this id replaces, or else a new one. */
static void *place_in_list(sc_arena *arena, void *member, size_t item_bytes, yyjson_val *id) {
    any_list list;
    memcpy(&list, member, sizeof list);
    for (size_t i = 0; i < list.count; i++) {
        void *known = list.items + i * item_bytes;
        if (!id || yyjson_equals(id, sc_json_get(((sc_fact *)known)->raw, "id")))
            return known;
    }
    list.items = sc_vector_reserve(arena, list.items, list.count++, &list.capacity, item_bytes);
    memcpy(member, &list, sizeof list);
    return list.items + (list.count - 1) * item_bytes;
}

void sc_facts_add(sc_arena *arena, sc_facts *facts, int64_t at_ns, uint32_t frame, yyjson_val *data) {
    const char *name = sc_json_string(data, "topic", "");
    sc_fact noted = {.at_ns = at_ns, .frame = frame, .seen = true};
    sc_fields_read(arena, fact_fields, data, &noted);
    if (noted.file && noted.line)
        *SC_PUSH(arena, &facts->with_lines) = noted;
    for (const topic *t = topics; t < topics + SC_COUNT(topics); t++) {
        if (!sc_equal(t->name, name))
            continue;
        void *member = (char *)facts + t->offset;
        void *fact = t->item_bytes ? place_in_list(arena, member, t->item_bytes, sc_json_get(data, "id")) : member;
        *(sc_fact *)fact = noted;
        sc_fields_read(arena, t->fields, data, fact);
        if (t->finish)
            t->finish(fact, (source){arena, data});
    }
}
