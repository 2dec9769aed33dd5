#include "agents/mcp/message.h"

#include "base/text.h"

#define META_KEY(name) "io.modelcontextprotocol/" name

enum { CACHE_MS = 3600 * 1000 };

static const char stateless_version[] = "2026-07-28";
static const char *const handshake_versions[] = {"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"};

static sc_json new_message(sc_arena *arena) {
    sc_json message = sc_json_new(arena);
    sc_json_add_string(message, "jsonrpc", "2.0");
    return message;
}

/* A response, and its `result` or `error` object. */
typedef struct {
    sc_json message, body;
} response;

static response new_response(sc_arena *arena, yyjson_val *id, const char *key) {
    sc_json message = new_message(arena);
    sc_json_add_read(message, "id", id);
    return (response){message, sc_json_add_object(message, key)};
}

static response new_error(sc_arena *arena, yyjson_val *id, int code, const char *message) {
    response error = new_response(arena, id, "error");
    sc_json_add_int(error.body, "code", code);
    sc_json_add_string(error.body, "message", sc_shorten(arena, message, 300));
    return error;
}

const char *sc_mcp_error(sc_arena *arena, yyjson_val *id, int code, const char *message) {
    return sc_json_write(new_error(arena, id, code, message).message, false);
}

static void add_server_info(sc_json to, const char *key, const sc_mcp_server *server) {
    sc_json info = sc_json_add_object(to, key);
    sc_json_add_string(info, "name", server->name);
    sc_json_add_string(info, "version", server->version);
}

static response new_result(const sc_mcp_request *request) {
    response result = new_response(request->arena, request->id, "result");
    if (request->stateless) {
        sc_json_add_string(result.body, "resultType", "complete");
        add_server_info(sc_json_add_object(result.body, "_meta"), META_KEY("serverInfo"), request->server);
    }
    return result;
}

static response new_text_result(const sc_mcp_request *request, const char *text, bool is_error) {
    response result = new_result(request);
    sc_json content = sc_json_add_object(sc_json_add_array(result.body, "content"), NULL);
    sc_json_add_string(content, "type", "text");
    sc_json_add_string(content, "text", text);
    sc_json_add_bool(result.body, "isError", is_error);
    return result;
}

const char *sc_mcp_tool_result(const sc_mcp_request *request, sc_json result) {
    const char *string = yyjson_mut_get_str(result.value);
    response reply = new_text_result(request, string ? string : sc_json_write(result, false), false);
    if (string)
        sc_json_add_string(sc_json_add_object(reply.body, "structuredContent"), "result", string);
    else
        sc_json_add_built(reply.body, "structuredContent", result);
    return sc_json_write(reply.message, false);
}

const char *sc_mcp_tool_failure(const sc_mcp_request *request, const char *message) {
    return sc_json_write(new_text_result(request, message, true).message, false);
}

const char *sc_mcp_progress(sc_arena *arena, yyjson_val *token, int64_t count, const char *message) {
    sc_json notification = new_message(arena);
    sc_json_add_string(notification, "method", "notifications/progress");
    sc_json params = sc_json_add_object(notification, "params");
    sc_json_add_read(params, "progressToken", token);
    sc_json_add_int(params, "progress", count);
    sc_json_add_string(params, "message", message);
    return sc_json_write(notification, false);
}

static void add_versions(sc_json to, const char *key) {
    sc_json versions = sc_json_add_array(to, key);
    sc_json_add_string(versions, NULL, stateless_version);
    for (size_t i = 0; i < SC_COUNT(handshake_versions); i++)
        sc_json_add_string(versions, NULL, handshake_versions[i]);
}

static void add_capabilities(sc_json to, const sc_mcp_server *server) {
    sc_json_add_object(sc_json_add_object(to, "capabilities"), "tools");
    sc_json_add_string(to, "instructions", server->instructions);
}

static void add_caching(sc_json to) {
    sc_json_add_int(to, "ttlMs", CACHE_MS);
    sc_json_add_string(to, "cacheScope", "public");
}

static void describe_handshake(sc_json to, const sc_mcp_server *server, const char *wanted) {
    const char *version = handshake_versions[0];
    for (size_t i = 0; i < SC_COUNT(handshake_versions); i++)
        if (sc_equal(wanted, handshake_versions[i]))
            version = handshake_versions[i];
    sc_json_add_string(to, "protocolVersion", version);
    add_server_info(to, "serverInfo", server);
    add_capabilities(to, server);
}

static void describe_server(sc_json to, const sc_mcp_server *server) {
    add_versions(to, "supportedVersions");
    add_capabilities(to, server);
    add_caching(to);
}

static void describe_tools(sc_json to, const sc_mcp_request *request) {
    sc_json tools = sc_json_add_array(to, "tools");
    SC_EACH (tool, &request->server->tools) {
        sc_json entry = sc_json_add_object(tools, NULL);
        sc_json_add_string(entry, "name", tool->name);
        sc_json_add_string(entry, "description", tool->description);
        sc_json_add_built(entry, "inputSchema", tool->input_schema);
        sc_json hints = sc_json_add_object(entry, "annotations");
        sc_json_add_bool(hints, "readOnlyHint", !tool->runs_training);
        sc_json_add_bool(hints, "openWorldHint", tool->runs_training);
    }
    if (request->stateless)
        add_caching(to);
}

static void refuse(sc_mcp_request *request, int code, const char *message) {
    request->reply = sc_mcp_error(request->arena, request->id, code, message);
}

static yyjson_val *as_id(yyjson_val *value) {
    return yyjson_is_str(value) || yyjson_is_int(value) ? value : NULL;
}

static void read_tool_call(sc_mcp_request *request, yyjson_val *params) {
    const char *name = sc_json_string(params, "name", NULL);
    yyjson_val *arguments = yyjson_obj_get(params, "arguments");
    if (!name || (arguments && !yyjson_is_null(arguments) && !yyjson_is_obj(arguments))) {
        refuse(request, SC_RPC_BAD_PARAMS, "tools/call needs a tool's `name`, and its `arguments` as an object");
        return;
    }
    request->arguments = yyjson_is_obj(arguments) ? arguments : NULL;
    request->progress_token = as_id(sc_json_get(params, "_meta.progressToken"));
    SC_EACH (tool, &request->server->tools)
        if (sc_equal(tool->name, name))
            request->tool = tool;
    if (!request->tool)
        refuse(request, SC_RPC_BAD_PARAMS, sc_format(request->arena, "there is no tool %s", name));
}

static void read_method(sc_mcp_request *request, const char *method, yyjson_val *params) {
    if (sc_equal(method, "tools/call")) {
        read_tool_call(request, params);
        return;
    }
    response result = new_result(request);
    if (sc_equal(method, "tools/list")) {
        describe_tools(result.body, request);
    } else if (sc_equal(method, "server/discover")) {
        describe_server(result.body, request->server);
    } else if (sc_equal(method, "initialize")) {
        describe_handshake(result.body, request->server, sc_json_string(params, "protocolVersion", NULL));
    } else if (!sc_equal(method, "ping") || request->stateless) {
        refuse(request, SC_RPC_UNKNOWN_METHOD, sc_format(request->arena, "there is no method %s", method));
        return;
    }
    request->reply = sc_json_write(result.message, false);
}

/* Refuses a stateless request that lacks what the handshake used to say. */
static void read_revision(sc_mcp_request *request, const char *method, yyjson_val *params) {
    yyjson_val *meta = yyjson_obj_get(params, "_meta"), *version = yyjson_obj_get(meta, META_KEY("protocolVersion"));
    request->stateless = (version && !sc_equal(method, "initialize")) || sc_equal(method, "server/discover");
    if (!request->stateless)
        return;
    if (yyjson_is_str(version) && !yyjson_equals_str(version, stateless_version)) {
        response error = new_error(request->arena, request->id, SC_RPC_UNKNOWN_VERSION, "unsupported protocol version");
        sc_json data = sc_json_add_object(error.body, "data");
        add_versions(data, "supported");
        sc_json_add_read(data, "requested", version);
        request->reply = sc_json_write(error.message, false);
    } else if (!yyjson_is_str(version) || !yyjson_is_obj(yyjson_obj_get(meta, META_KEY("clientCapabilities")))) {
        refuse(request, SC_RPC_BAD_PARAMS,
               "`_meta` needs " META_KEY("protocolVersion") " and " META_KEY("clientCapabilities"));
    }
}

sc_mcp_request sc_mcp_read(sc_arena *arena, const sc_mcp_server *server, yyjson_val *message) {
    yyjson_val *id = yyjson_obj_get(message, "id"), *params = yyjson_obj_get(message, "params");
    sc_mcp_request request = {.server = server, .arena = arena, .id = as_id(id)};
    const char *method = sc_json_string(message, "method", NULL);
    bool is_response = !method && (yyjson_obj_get(message, "result") || yyjson_obj_get(message, "error"));
    if (is_response)
        return request;
    if (!method || !sc_equal(sc_json_string(message, "jsonrpc", NULL), "2.0") || id != request.id) {
        refuse(&request, SC_RPC_BAD_REQUEST,
               "a request needs `jsonrpc` \"2.0\", a `method`, and a string or integer `id`");
    } else if (!id) {
        if (sc_equal(method, "notifications/cancelled"))
            request.cancelled_id = as_id(yyjson_obj_get(params, "requestId"));
    } else if (params && !yyjson_is_null(params) && !yyjson_is_obj(params)) {
        refuse(&request, SC_RPC_BAD_PARAMS, "`params` must be an object");
    } else {
        read_revision(&request, method, params);
        if (!request.reply)
            read_method(&request, method, params);
    }
    return request;
}
