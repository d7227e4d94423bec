import asyncio
import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.harness import POSTBELL

NODE_MODULES = os.environ.get("POSTBELL_TEST_NODE_MODULES")


@pytest.mark.parametrize("transport", ["http", "stdio"])
@pytest.mark.parametrize(("mode", "revision"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_python_client_finishes_a_task_that_a_heartbeat_cannot(hub, li, transport, mode, revision):
    # Every worker collects this module, and only one needs this slow import.
    import httpx2
    from mcp import Client, StdioServerParameters, stdio_client
    from mcp.client.streamable_http import streamable_http_client

    task = hub.owner.send("li", "Ship it").id

    async def finish(token):
        async with httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60
        ) as http:
            if transport == "http":
                server = streamable_http_client(f"{hub.url}/mcp", http_client=http)
            else:
                shim = StdioServerParameters(
                    command=POSTBELL[0], args=[*POSTBELL[1:], "mcp"], env=hub.environment(token)
                )
                # Its default is whatever `sys.stderr` was at the first import, which may be another test's capture.
                server = stdio_client(shim, errlog=sys.__stderr__)
            async with Client(server, mode=mode) as client:
                names = [tool.name for tool in (await client.list_tools()).tools]
                result = await client.call_tool("done", {"id": task, "summary": "Shipped"})
                return client.protocol_version, "done" in names, result.is_error

    assert asyncio.run(finish(hub.session("li", "heartbeat").token)) == (revision, False, True)
    assert hub.delivery(task).state == "pending" and hub.events(action="denied", message=task)
    assert asyncio.run(finish(li.token)) == (revision, True, False)
    assert hub.delivery(task).summary == "Shipped"


@pytest.mark.skipif(
    not NODE_MODULES, reason="POSTBELL_TEST_NODE_MODULES names no node_modules that holds @modelcontextprotocol/sdk"
)
@pytest.mark.parametrize("server", [[], [*POSTBELL, "mcp"]], ids=["http", "stdio"])
def test_the_typescript_sdk_finishes_a_task_that_a_heartbeat_cannot(hub, li, server):
    task = hub.owner.send("li", "Ship it").id

    def finish(token):
        command = ["node", Path(__file__).with_name("client.cjs"), *server]
        return json.loads(subprocess.check_output(command, env=hub.environment(token, NODE_PATH=NODE_MODULES)))

    assert finish(hub.session("li", "heartbeat").token) == {"offered": False, "refused": True}
    assert finish(li.token) == {"offered": True, "refused": False}
    assert hub.delivery(task).summary == "From TypeScript"


def test_stdio_never_falls_back_to_the_owners_token(hub):
    result = hub.cli("mcp")
    assert result.returncode == 3 and "POSTBELL_TOKEN is not set" in result.stderr


def test_stdio_answers_bad_lines_and_goes_on(hub, li):
    lines = 'not json\n{"id": 1}\n{"jsonrpc": "2.0", "id": 2, "method": "ping"}\n'
    answers = {it["id"]: it for it in map(json.loads, hub.cli("mcp", token=li.token, input=lines).stdout.splitlines())}
    assert answers[None]["error"]["code"] == -32700 and "error" in answers[1] and answers[2]["result"] == {}


def test_stdio_says_when_the_hub_is_down(hub, li):
    request = '{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}\n'
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        result = hub.cli("mcp", token=li.token, input=request, POSTBELL_URL=url)
    assert "No hub answered" in json.loads(result.stdout)["error"]["message"]
