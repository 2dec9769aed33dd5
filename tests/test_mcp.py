"""`stepscope mcp`, driven by the official SDK and by raw bytes."""

import asyncio
import json
import os
import shutil
import subprocess

import jsonschema
import pytest
from mcp import Client, StdioServerParameters

EXECUTABLE = shutil.which("stepscope")
VERSION = subprocess.check_output([EXECUTABLE, "--version"], text=True).split()[1]
STATELESS = {"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}}


def with_client(folder, mode, work):
    async def run():
        server = StdioServerParameters(command=EXECUTABLE, args=["mcp"], cwd=folder, env=dict(os.environ))
        async with Client(server, mode=mode) as client:
            return await work(client)

    return asyncio.run(run())


def request(id, method, **params):
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


def encode(message):
    return (message if isinstance(message, bytes) else json.dumps(message).encode()) + b"\n"


def exchange(*messages):
    done = subprocess.run([EXECUTABLE, "mcp"], input=b"".join(map(encode, messages)), capture_output=True, check=True)
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.mark.parametrize(
    ("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28"), ("2026-07-28", "2026-07-28")]
)
def test_the_sdk_lists_and_calls_tools(tmp_path, mode, revision):
    async def work(client):
        return client.protocol_version, (await client.list_tools()).tools, await client.call_tool("version")

    negotiated, tools, version = with_client(tmp_path, mode, work)
    assert negotiated == revision
    for tool in tools:
        jsonschema.Draft202012Validator.check_schema(tool.input_schema)
    assert version.content[0].text == VERSION and version.structured_content == {"result": VERSION}


@pytest.mark.parametrize(("asked", "given"), [("2024-11-05",) * 2, ("2025-06-18",) * 2, ("1999", "2025-11-25")])
def test_the_handshake_agrees_on_a_revision(asked, given):
    started = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    hello, pong = exchange(request(0, "initialize", protocolVersion=asked), started, request("é", "ping"))
    assert hello["result"]["protocolVersion"] == given
    assert hello["result"]["serverInfo"] == {"name": "stepscope", "version": VERSION}
    assert pong == {"jsonrpc": "2.0", "id": "é", "result": {}}


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (b"{", -32700),
        (b'"\xff"', -32700),
        (b"\x00", -32700),
        (b"[" * 100_000 + b"]" * 100_000, -32700),
        (b'"' + b"x" * (5 << 20) + b'"', -32600),
        (b"[]", -32600),
        (b"7", -32600),
        ({"id": 1, "method": "ping"}, -32600),
        (request(None, "ping"), -32600),
        (request(1.5, "ping"), -32600),
        (request(1, "resources/list"), -32601),
        (request(1, "ping", _meta=STATELESS), -32601),
        ({**request(1, "ping"), "params": [1]}, -32602),
        (request(1, "tools/call"), -32602),
        (request(1, "tools/call", name="nothing"), -32602),
        (request(1, "tools/call", name="version", arguments=[]), -32602),
        (request(1, "tools/list", _meta={"io.modelcontextprotocol/protocolVersion": "2026-07-28"}), -32602),
        (request(1, "tools/list", _meta={**STATELESS, "io.modelcontextprotocol/protocolVersion": "2099"}), -32022),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_message_gets_an_error_and_the_server_goes_on(message, code):
    refusal, pong = exchange(message, request(2, "ping"))
    assert refusal["error"]["code"] == code
    assert pong["id"] == 2


def test_notifications_responses_and_blank_lines_get_no_answer():
    unknown = {"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": 9}}
    call = {"jsonrpc": "2.0", "method": "tools/call", "params": {"name": "version"}}
    assert exchange(unknown, call, [unknown], {"jsonrpc": "2.0", "id": 1, "result": {}}, b"", b" \r") == []


def test_a_batch_is_answered_as_one():
    (replies,) = exchange([request(2**63, "tools/call", name="version"), request(2, "ping"), 3])
    assert {reply["id"]: "result" in reply for reply in replies} == {2**63: True, 2: True, None: False}
