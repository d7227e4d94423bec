import json
from types import SimpleNamespace

import pytest

HEADERS = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}


@pytest.fixture
def li(hub):
    return hub.agent("li")


@pytest.fixture
def rpc(hub):
    def post(token, method, params=None, **headers):
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params or {}}
        return hub.http("POST", "/mcp", message, token, HEADERS | {k.replace("_", "-"): v for k, v in headers.items()})

    return post


@pytest.fixture
def call(rpc):
    """call(client, tool, **arguments) gives the answer's `text`, `error` and decoded `data`."""

    def call_tool(client, tool, /, **arguments):
        result = rpc(client.token, "tools/call", {"name": tool, "arguments": arguments}).json["result"]
        text, error = result["content"][0]["text"], result["isError"]
        return SimpleNamespace(text=text, error=error, data=None if error else json.loads(text.split("\n")[-1]))

    return call_tool
